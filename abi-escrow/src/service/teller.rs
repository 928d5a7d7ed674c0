//! The background work. Every replica does all of it: each step is conditional, so only one takes effect.

use std::time::Duration;

use abi_x402::settlement::Settlement;
use futures_util::{
    FutureExt, StreamExt, TryFutureExt,
    future::join_all,
    stream::{self, FuturesUnordered},
};
use tokio::sync::mpsc::Receiver;

use super::{Escrow, PURPOSE};
use crate::{
    Error,
    job::{Command, Errand, Job, JobId, Sighting},
};

const PAGE: usize = 1024;
const SENDS_AT_ONCE: usize = 1024;
const ASKS_AT_ONCE: usize = 256;
const SECOND: Duration = Duration::from_secs(1);

impl Escrow {
    pub(super) async fn work(self, sends: Receiver<(Job, Errand)>, asks: Receiver<(Job, Errand)>) {
        let settler = &self.0.settler;
        let workers = [
            settler.follow(PURPOSE, |news| self.hear(news).boxed()).boxed(),
            self.run_errands(sends, SENDS_AT_ONCE).boxed(),
            self.run_errands(asks, ASKS_AT_ONCE).boxed(),
            settler.repeat(SECOND, || self.tick().boxed()).boxed(),
            settler
                .repeat(5 * SECOND, || self.send_withdrawals().map_ok(|()| false).boxed())
                .boxed(),
            settler.repeat(60 * SECOND, || self.read_prices().boxed()).boxed(),
        ];
        FuturesUnordered::from_iter(workers).count().await;
    }

    async fn read_prices(&self) -> Result<bool, Error> {
        for till in &self.0.tills {
            till.refresh(&self.0.settler).await;
        }
        Ok(false)
    }

    async fn run_errands(&self, mut queue: Receiver<(Job, Errand)>, at_once: usize) {
        let errands = stream::poll_fn(|context| queue.poll_recv(context));
        errands
            .for_each_concurrent(at_once, |(job, errand)| async move {
                let done = match errand {
                    Errand::Verify => self.ask_verifier(job).await,
                    Errand::Send(proof) => self.send_payout(job, proof).await,
                };
                if let Err(error) = done {
                    tracing::warn!(%error, "a job's errand failed, and will be tried again");
                }
            })
            .await;
    }

    async fn tick(&self) -> Result<bool, Error> {
        let due = self.store().due_jobs(self.now(), PAGE).await?;
        let is_full = due.len() == PAGE;
        let ticks = join_all(due.into_iter().map(|job| self.act(job, Command::Tick))).await;
        ticks.into_iter().try_fold(is_full, |is_full, ticked| ticked.map(|_| is_full))
    }

    pub(super) async fn hear(&self, news: Vec<Settlement>) -> Result<(), Error> {
        let (mut ids, mut sightings, mut seeing) = (Vec::<JobId>::new(), Vec::new(), Vec::new());
        for settlement in &news {
            if let Ok(job) = settlement.purpose.subject().parse() {
                ids.push(job);
                sightings.push(Sighting::from(settlement));
            }
        }
        for (job, sighting) in self.store().jobs(&ids).await?.into_iter().zip(sightings) {
            seeing.extend(job.map(|job| self.act(job, Command::Saw(sighting))));
        }
        join_all(seeing).await.into_iter().try_for_each(|seen| seen.map(drop))
    }
}
