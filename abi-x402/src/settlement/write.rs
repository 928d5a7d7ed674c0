//! The one path to the store. A worker finishes each write and acts on it, even if its caller is gone.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Commit, StoreError, Timestamp,
    chain::{Need, Plan},
    ledger::{Entry, EntryKind},
};
use futures_util::{StreamExt, stream};
use tokio::sync::{OwnedRwLockReadGuard, mpsc, oneshot};

use super::{Change, Settlement, Status, desk::Desk};
use crate::Unavailable;

/// How long past its next review a hold lasts if nothing renews it.
pub(super) const HOLD_GRACE: Duration = Duration::from_secs(60);

/// A queued payment and how to send it.
pub(super) struct Ready {
    pub(super) settlement: Settlement,
    pub(super) plan: Plan,
    /// Another that the plan carries.
    pub(super) rider: Option<Settlement>,
}

impl Ready {
    pub(super) fn legs(&self) -> impl Iterator<Item = &Settlement> {
        [&self.settlement].into_iter().chain(&self.rider)
    }
}

/// A change, and what to send once it is durable.
#[derive(Default)]
pub(super) struct Step {
    pub(super) change: Change,
    pub(super) ready: Vec<Ready>,
    /// Held until the write has ended, even if whoever began it is gone.
    pub(super) guard: Option<OwnedRwLockReadGuard<()>>,
}

pub(super) struct Write {
    step: Step,
    done: oneshot::Sender<Result<Commit, StoreError>>,
}

impl Step {
    /// Replaces `old` with `new`, books what that means for the ledger, and returns what is stored.
    pub(super) fn put(&mut self, old: &Settlement, new: Settlement, now: Timestamp) -> &Settlement {
        match (old.booked, new.booked) {
            (false, true) => self.change.entries.push(Entry::payment(&new.transfer, now)),
            (true, false) => self.change.entries.push(Entry::reversal(&new.transfer, now)),
            _ => {}
        }
        if new.status != old.status && !new.status.is_in_flight() {
            self.change.announced.push(new.id);
        }
        self.change.settlements.push_mut(Settlement { version: old.version + 1, ..new })
    }

    /// A step of one [`Step::put`], which sends the payment by `plan` if there is one.
    pub(super) fn one(
        old: &Settlement,
        new: Settlement,
        plan: Option<Plan>,
        now: Timestamp,
    ) -> (Self, Settlement) {
        let mut step = Self::default();
        let stored = step.put(old, new, now).clone();
        step.ready.extend(plan.map(|plan| Ready { settlement: stored.clone(), plan, rider: None }));
        (step, stored)
    }
}

impl Desk {
    /// Starts the write at once, before the returned future is polled.
    pub(super) fn write(
        &self,
        step: Step,
    ) -> impl Future<Output = Result<Commit, Unavailable>> + use<> {
        let (done, result) = oneshot::channel();
        let _ = self.writes.send(Write { step, done });
        async { Ok(result.await.map_err(|_| Unavailable::Stopped)??) }
    }

    /// Stores `new` and returns it, or `None` if `old` is out of date.
    pub(super) async fn replace(
        &self,
        old: &Settlement,
        new: Settlement,
        plan: Option<Plan>,
    ) -> Result<Option<Settlement>, Unavailable> {
        let (step, stored) = Step::one(old, new, plan, self.now());
        Ok((self.write(step).await? == Commit::Applied).then_some(stored))
    }

    pub(super) async fn run_writer(self: Arc<Self>, mut writes: mpsc::UnboundedReceiver<Write>) {
        let desk = &*self;
        stream::poll_fn(|context| writes.poll_recv(context))
            .for_each_concurrent(None, |Write { step, done }| async move {
                let result = desk.store.commit(&step.change).await;
                desk.market.lock().failed_write = result.clone().err().map(|it| (it, desk.now()));
                match &result {
                    Ok(Commit::Applied) => desk.act_on(step),
                    Ok(Commit::Conflict) => {}
                    Err(error) => {
                        tracing::error!(%error, "a write failed");
                        // It may have happened all the same.
                        step.change.settlements.iter().for_each(|s| desk.track_block(s));
                    }
                }
                let _ = done.send(result);
            })
            .await;
    }

    fn act_on(&self, Step { change, ready, .. }: Step) {
        let now = self.now();
        for entry in &change.entries {
            match entry.kind {
                EntryKind::Gas => self.market.lock().spend(entry.amount, now),
                EntryKind::Reversal => {
                    self.market.lock().reversals += 1;
                    tracing::error!(
                        network = %entry.network,
                        recipient = %entry.from,
                        amount = %entry.amount,
                        proof = %entry.reference,
                        "a reorg undid a settled payment, and it could not be sent again"
                    );
                }
                _ => {}
            }
        }
        for settlement in &change.settlements {
            self.track_hold(settlement);
            self.track_block(settlement);
            if !settlement.status.is_in_flight() {
                self.waiters.tell(settlement);
            } else if settlement.review_at.is_some_and(|at| at <= now) {
                self.wake_reviewer.notify_one();
            }
        }
        if !change.announced.is_empty() {
            self.news.notify_waiters();
        }
        if !ready.is_empty() {
            self.outbox.lock().extend(ready);
            self.wake_market.notify_one();
            self.wake_lanes.notify_waiters();
        }
    }

    pub(super) fn track_hold(&self, settlement: &Settlement) {
        let Settlement { id, transfer, status, review_at, block, .. } = settlement;
        let now = self.now();
        if status.is_in_flight() {
            let until = review_at.unwrap_or(now).max(now) + HOLD_GRACE;
            self.holds.lock().hold(*id, transfer, until, || {
                let fee = self.own_transaction(transfer).map(|it| it.max_fee);
                (self.query(transfer, Need::Verdict), fee.unwrap_or_default())
            });
        } else {
            self.holds.lock().release(*id, transfer, block.map(|block| block.height), now);
        }
    }

    fn track_block(&self, settlement: &Settlement) {
        if let (Status::Settled, Some(block)) = (settlement.status, settlement.block) {
            self.unfinal.lock().entry(block).or_insert(false);
        }
    }
}
