//! Lets concurrent callers share one round trip, with no timer: a round takes whatever is waiting.

use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};

use crate::Unavailable;

/// Past this many waiting questions, callers are refused.
const MAX_WAITING: usize = 8192;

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

impl<Q, A> Rounds<Q, A> {
    /// Runs up to `at_once` rounds of up to `size` questions. `answer` keeps their order.
    pub(super) async fn serve<F: Future<Output = Vec<A>>>(
        mut self,
        at_once: usize,
        size: usize,
        answer: impl Fn(Vec<Q>) -> F,
    ) {
        let answer = &answer;
        stream::poll_fn(move |context| self.0.poll_recv(context))
            .ready_chunks(size)
            .for_each_concurrent(at_once, |round| async move {
                let (questions, replies): (Vec<_>, Vec<_>) =
                    round.into_iter().filter(|(_, reply)| !reply.is_closed()).unzip();
                if questions.is_empty() {
                    return;
                }
                for (reply, answer) in replies.into_iter().zip(answer(questions).await) {
                    let _ = reply.send(answer);
                }
            })
            .await;
    }
}
