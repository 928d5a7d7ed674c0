//! One caller's way from ordering a payment to hearing its outcome.

use std::time::Duration;

use abi_core::{B256, Commit, Refusal, Timestamp, chain::Need};

use super::{
    Settlement, Status,
    admission::{Examined, Order},
    desk::Desk,
    waiters::Waiter,
};
use crate::{Error, Unavailable};

/// A caller also looks in the store this often, in case it was not told of an outcome.
const POLL: Duration = Duration::from_secs(1);
/// Where another replica sends, the store is all there is: the pause starts at this, and grows.
const FIRST_POLL: Duration = Duration::from_millis(50);
/// How long past its deadline a caller waits for a write that marks the success as its own.
const MARK_WAIT: Duration = Duration::from_secs(10);

/// A payment that is on its way, or past that.
pub(crate) struct Ticket<'a> {
    desk: &'a Desk,
    waiter: Waiter<'a>,
    pub(crate) settlement: Settlement,
}

impl<'a> Ticket<'a> {
    pub(super) fn new(desk: &'a Desk, waiter: Waiter<'a>, settlement: Settlement) -> Self {
        Self { desk, waiter, settlement }
    }

    /// Waits until the payment has an outcome, or until `deadline`.
    pub(crate) async fn wait(&mut self, deadline: Timestamp) {
        let Self { desk, waiter, settlement } = self;
        let began = desk.now();
        while settlement.status.is_in_flight() && desk.now() < deadline {
            let pause = if desk.sends() { POLL } else { desk.now().since(began) / 4 };
            let pause = pause.clamp(FIRST_POLL, POLL).min(deadline.since(desk.now()));
            let newer =
                match desk.clock.timeout(pause, waiter.outcome_after(settlement.version)).await {
                    None => desk.find(settlement.id).await.ok().flatten(),
                    told => told,
                };
            if let Some(newer) = newer.filter(|newer| newer.version > settlement.version) {
                if !newer.status.is_in_flight() {
                    desk.track_hold(&newer);
                }
                *settlement = newer;
            }
        }
    }

    /// Waits likewise, and durably marks a success as reported to `key` unless it is marked already.
    pub(crate) async fn report(
        &mut self,
        key: B256,
        deadline: Timestamp,
    ) -> Result<(), Unavailable> {
        self.waiter.will_report(key);
        self.wait(deadline).await;
        if self.waiter.withdraw() {
            self.wait(deadline + MARK_WAIT).await;
        }
        let Self { desk, settlement, .. } = self;
        while settlement.status.is_paid() && settlement.report_key.is_none() {
            let marked = Settlement { report_key: Some(key), ..settlement.clone() };
            let newer = match Box::pin(desk.replace(settlement, marked, None)).await {
                Ok(Some(marked)) => Some(marked),
                Ok(None) => desk.find(settlement.id).await?,
                // It may have happened, and no other replica could tell that the mark is ours.
                Err(error) if desk.now() >= deadline => return Err(error),
                Err(_) => {
                    desk.clock.sleep(POLL).await;
                    desk.find(settlement.id).await.unwrap_or_else(|_| Some(settlement.clone()))
                }
            };
            *settlement = newer.ok_or(abi_core::StoreError::Corrupt("settlement"))?;
        }
        Ok(())
    }
}

impl Desk {
    /// Makes sure that the payment is on its way, or past that.
    pub(super) async fn enqueue(&self, order: &Order<'_>) -> Result<Ticket<'_>, Error> {
        let waiter = self.waiters.watch(order.id);
        let settlement = loop {
            let (queued, written) = match self.examine(order, Need::Plan, self.now()).await? {
                Examined::Payable(payable) => self.admit(order, payable, None).await?,
                Examined::Known(known) if known.status == Status::Reserved => {
                    Box::pin(self.dispatch(&known)).await
                }
                Examined::Known(known) => break self.refreshed(known).await?,
            };
            if self.stands(&queued, written).await? {
                break queued;
            }
        };
        Ok(Ticket::new(self, waiter, settlement))
    }

    /// Whether a payment whose acceptance was `written` is in flight. If not, another write came first.
    pub(super) async fn stands(
        &self,
        queued: &Settlement,
        written: Result<Commit, Unavailable>,
    ) -> Result<bool, Error> {
        let error = match written {
            Ok(commit) => return Ok(commit == Commit::Applied),
            Err(error) => error,
        };
        // The write may have happened. Unless the store denies it, the payment is in flight.
        match self.find(queued.id).await {
            Ok(stored) if stored.as_ref().is_none_or(|it| it.version < queued.version) => {
                Err(error.into())
            }
            _ => Ok(true),
        }
    }

    /// Asks the chain again about a payment that failed and could still go through.
    pub(super) async fn refreshed(&self, known: Settlement) -> Result<Settlement, Unavailable> {
        let is_watched = !known.status.is_in_flight() && known.review_at.is_some();
        // Asking about a spent nonce takes a search of the logs, which strangers may not set off.
        if is_watched && known.reason != Some(Refusal::NonceUsed) {
            Box::pin(self.review(known, false)).await
        } else {
            Ok(known)
        }
    }
}
