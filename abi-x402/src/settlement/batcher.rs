//! Lets concurrent callers share one round trip, with no timer: a round takes whatever is waiting.

use std::{future::poll_fn, task::Poll};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::sync::{mpsc, oneshot};

use crate::Unavailable;

/// Past this many waiting questions, callers are refused.
const MAX_WAITING: usize = 8192;
const CROWD: usize = 16;

type Question<Q, A> = (Q, oneshot::Sender<A>);

pub(super) struct Batcher<Q, A>(mpsc::Sender<Question<Q, A>>);

/// The answering end of a [`Batcher`].
pub(super) struct Rounds<Q, A>(mpsc::Receiver<Question<Q, A>>);

impl<Q, A> Batcher<Q, A> {
    pub(super) fn new() -> (Self, Rounds<Q, A>) {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        (Self(sender), Rounds(receiver))
    }

    pub(super) async fn ask(&self, question: Q) -> Result<A, Unavailable> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send((question, reply)).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => Unavailable::Overloaded,
            mpsc::error::TrySendError::Closed(_) => Unavailable::Stopped,
        })?;
        answer.await.map_err(|_| Unavailable::Stopped)
    }
}

/// How many rounds may run at once, and how large each may be.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    /// This many start for a single question.
    pub(super) eager: usize,
    /// Further ones, up to this many, start only for a crowd, which must be larger for each.
    pub(super) most: usize,
    pub(super) size: usize,
}

impl Pace {
    /// How many must be waiting for one more round to start beside those `running`.
    fn quorum(self, running: usize) -> usize {
        match running.checked_sub(self.eager) {
            None => 1,
            Some(extra) if running < self.most => (extra + 1) * CROWD,
            Some(_) => usize::MAX,
        }
    }
}

impl<Q, A> Rounds<Q, A> {
    /// Answers until the [`Batcher`] is gone. `answer` keeps the questions' order.
    pub(super) async fn serve<F: Future<Output = Vec<A>>>(
        mut self,
        pace: Pace,
        answer: impl Fn(Vec<Q>) -> F,
    ) {
        let round = async |waiting: Vec<Question<Q, A>>| {
            let (questions, replies): (Vec<_>, Vec<_>) =
                waiting.into_iter().filter(|(_, reply)| !reply.is_closed()).unzip();
            if !questions.is_empty() {
                for (reply, answer) in replies.into_iter().zip(answer(questions).await) {
                    let _ = reply.send(answer);
                }
            }
        };
        let (mut waiting, mut running) = (Vec::new(), FuturesUnordered::new());
        poll_fn(|context| {
            loop {
                while let Poll::Ready(Some(())) = running.poll_next_unpin(context) {}
                while let room @ 1.. = pace.size - waiting.len()
                    && let Poll::Ready(count) = self.0.poll_recv_many(context, &mut waiting, room)
                {
                    if count == 0 {
                        return Poll::Ready(());
                    }
                }
                if waiting.len() < pace.quorum(running.len()) {
                    return Poll::Pending;
                }
                running.push(round(std::mem::take(&mut waiting)));
            }
        })
        .await;
    }
}
