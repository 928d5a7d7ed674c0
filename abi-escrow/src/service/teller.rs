//! The background work. Every replica does all of it: each step is conditional, so only one takes effect.

use std::time::Duration;

use futures_util::{
    FutureExt, StreamExt, TryFutureExt,
    future::{BoxFuture, join_all},
    stream::{self, FuturesUnordered},
};
use tokio::sync::mpsc::Receiver;

use super::{Escrow, PURPOSE};
use crate::{
    Error,
    job::{Command, Errand, Job, JobId, Sighting},
};

const CONSUMER: &str = "escrow";
const PAGE: usize = 1024;
const SENDS_AT_ONCE: usize = 1024;
const ASKS_AT_ONCE: usize = 256;
const SECOND: Duration = Duration::from_secs(1);

impl Escrow {
    pub(super) async fn work(self, sends: Receiver<(Job, Errand)>, asks: Receiver<(Job, Errand)>) {
        let workers = [
            self.follow_feed().boxed(),
            self.run_errands(sends, SENDS_AT_ONCE).boxed(),
            self.run_errands(asks, ASKS_AT_ONCE).boxed(),
            self.repeat(SECOND, |it| it.tick().boxed()).boxed(),
            self.repeat(5 * SECOND, |it| it.send_withdrawals().map_ok(|()| false).boxed()).boxed(),
            self.repeat(60 * SECOND, |it| it.read_prices().boxed()).boxed(),
        ];
        FuturesUnordered::from_iter(workers).count().await;
    }

    async fn read_prices(&self) -> Result<bool, Error> {
        for till in &self.0.tills {
            till.refresh(&self.0.settler).await;
        }
        Ok(false)
    }

    /// Pauses after each round, unless that says that more is waiting.
    async fn repeat(
        &self,
        pause: Duration,
        round: fn(&Self) -> BoxFuture<'_, Result<bool, Error>>,
    ) {
        loop {
            if !round(self).await.unwrap_or_else(warn) {
                self.0.office.clock.sleep(pause).await;
            }
        }
    }

    async fn run_errands(&self, mut queue: Receiver<(Job, Errand)>, at_once: usize) {
        let errands = stream::poll_fn(|context| queue.poll_recv(context));
        errands
            .for_each_concurrent(at_once, |(job, errand)| async move {
                let done = match errand {
                    Errand::Verify => self.ask_verifier(job).await,
                    Errand::Send(proof) => self.send_payout(job, proof).await,
                };
                done.unwrap_or_else(warn);
            })
            .await;
    }

    async fn tick(&self) -> Result<bool, Error> {
        let due = self.store().due_jobs(self.now(), PAGE).await?;
        let is_full = due.len() == PAGE;
        let ticks = join_all(due.into_iter().map(|job| self.act(job, Command::Tick))).await;
        ticks.into_iter().try_fold(is_full, |is_full, ticked| ticked.map(|_| is_full))
    }

    /// Whichever replica settles a transfer hears of it at once. The others are there if that one dies.
    async fn follow_feed(&self) {
        loop {
            let news = self.0.settler.news();
            if !self.read_feed().await.unwrap_or_else(warn) {
                self.0.office.clock.timeout(2 * SECOND, news).await;
            }
        }
    }

    async fn read_feed(&self) -> Result<bool, Error> {
        let feed = self.0.settler.store();
        let page = feed.feed(CONSUMER, PAGE).await?;
        let Some(&(position, _)) = page.last() else { return Ok(false) };
        let (mut ids, mut sightings, mut seeing) = (Vec::<JobId>::new(), Vec::new(), Vec::new());
        for (_, settlement) in &page {
            if *settlement.purpose.kind == *PURPOSE
                && let Ok(job) = settlement.purpose.reference.parse()
            {
                ids.push(job);
                sightings.push(Sighting::from(settlement));
            }
        }
        for (job, sighting) in self.store().jobs(&ids).await?.into_iter().zip(sightings) {
            seeing.extend(job.map(|job| self.act(job, Command::Saw(sighting))));
        }
        join_all(seeing).await.into_iter().try_for_each(|seen| seen.map(drop))?;
        feed.acknowledge(CONSUMER, position).await?;
        Ok(page.len() == PAGE)
    }
}

fn warn<T: Default>(error: Error) -> T {
    tracing::warn!(%error, "a step of the escrow failed, and will be tried again");
    T::default()
}
