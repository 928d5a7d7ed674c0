//! Reads receipts, and gives each payment its own verdict from the logs.

use std::time::Duration;

use abi_core::{
    Commit,
    chain::{ChainError, Receipt},
    ledger::Entry,
};
use futures_util::future::{join_all, try_join, try_join_all};

use super::{Lane, Open, Stale, rhythm::Rhythm};
use crate::settlement::{Settlement, Status, write::Step};

/// With no receipt after this long, the lane looks for the cause.
const OVERDUE: Duration = Duration::from_secs(2);
/// The pause between polls is a fraction of the wait so far, which suits any block time.
const POLL_FRACTION: u32 = 16;
const CROWDED_POLL_FRACTION: u32 = 128;
const MIN_POLL: Duration = Duration::from_millis(2);
const MAX_POLL: Duration = Duration::from_secs(1);
const CONFLICT_RETRIES: usize = 4;

impl Lane {
    /// A sender's transactions are mined in order, so the oldest is polled, and the others once it
    /// has a receipt. When a block is due, crowded ones are polled with it, to save a round trip.
    pub(super) async fn keep_confirming(&self) -> Result<!, Stale> {
        let mut rhythm = Rhythm::default();
        loop {
            let mut later = self.open_slots();
            if later.is_empty() {
                self.dispatched.notified().await;
                continue;
            }
            let oldest = later.remove(0);
            let is_due = rhythm.is_block_due(self.desk.now());
            let (crowded, rest): (Vec<_>, Vec<_>) =
                later.into_iter().partition(|open| is_due && open.early_polls > 0);
            for open in &crowded {
                self.amend(open.latest.slot.sequence, |open| {
                    open.early_polls = open.early_polls.saturating_sub(1)
                });
            }
            let first = async {
                let Ok(Some(receipt)) = self.receipt(&oldest).await else { return Ok(false) };
                rhythm.saw(receipt.block.height, self.desk.now());
                try_join(self.close(&oldest, Ok(&receipt)), self.collect(&rest)).await?;
                Ok(true)
            };
            if let (true, ()) = try_join(first, self.collect(&crowded)).await? {
                continue;
            }
            let now = self.desk.now();
            if now.since(oldest.tended_at) >= OVERDUE {
                self.repair().await?;
            }
            let fraction = if crowded.is_empty() { POLL_FRACTION } else { CROWDED_POLL_FRACTION };
            let pause = now.since(oldest.latest.signed_at) / fraction;
            self.desk.clock.sleep(pause.clamp(MIN_POLL, MAX_POLL)).await;
        }
    }

    /// Closes each of the slots that has a receipt.
    pub(super) async fn collect(&self, slots: &[Open]) -> Result<(), Stale> {
        let collect = async |open| match self.receipt(open).await {
            Ok(Some(receipt)) => self.close(open, Ok(&receipt)).await,
            Ok(None) | Err(_) => Ok(()),
        };
        try_join_all(slots.iter().map(collect)).await.map(drop)
    }

    /// The receipt of whichever of the slot's transactions was mined.
    pub(super) async fn receipt(&self, open: &Open) -> Result<Option<Receipt>, ChainError> {
        let rivals = open.replaced.iter().chain([&open.latest]);
        let receipts = join_all(rivals.map(|d| self.desk.chain.receipt(d.transaction.hash))).await;
        let known = receipts.into_iter().filter_map(Result::transpose);
        known.max_by_key(Result::is_ok).transpose()
    }

    /// Ends a slot by its receipt or, with none, at a height where it is known to be used up.
    /// What the receipt does not prove goes to review: only the chain's state can fail a payment.
    pub(super) async fn close(&self, open: &Open, end: Result<&Receipt, u64>) -> Result<(), Stale> {
        let (desk, slot) = (&self.desk, &open.latest.slot);
        let first_hash = open.replaced.first().unwrap_or(&open.latest).transaction.hash;
        let height = end.map_or_else(|height| height, |receipt| receipt.block.height);
        let mut carried = open.carried.clone();
        for attempt in 0..CONFLICT_RETRIES {
            if attempt > 0 || carried.is_empty() {
                carried =
                    desk.store.find(&open.latest.payments).await?.into_iter().flatten().collect();
            }
            let (mut step, now) = (Step::default(), desk.now());
            for old in carried.iter().filter(|old| !old.status.is_paid()) {
                if let Some(receipt) = end.ok().filter(|receipt| receipt.pays(&old.transfer)) {
                    let report_key = old.report_key.or_else(|| desk.waiters.report_key(old.id));
                    step.put(old, Settlement { report_key, ..old.paid(receipt) }, now);
                } else if old.status == Status::Sent && old.transaction == Some(first_hash) {
                    step.put(old, old.unproven(height, end.is_ok(), now), now);
                }
            }
            if let Ok(&Receipt { fee, transaction, .. }) = end {
                let gas = Entry::gas(desk.network.clone(), self.sender, fee, transaction, now);
                step.change.entries.push(gas);
            }
            step.change.closed.push(slot.clone());
            let paid = step.change.settlements.iter().filter(|new| new.status.is_paid()).count();
            if self.write(step).await? == Commit::Applied {
                tracing::info!(
                    network = %desk.network,
                    transaction = %end.map_or(first_hash, |receipt| receipt.transaction),
                    mined = end.is_ok(),
                    carried = carried.len(),
                    paid,
                    "a transaction ended"
                );
                self.edit_window(|window| drop(window.slots.remove(&slot.sequence)));
                desk.wake_lanes.notify_waiters();
                return Ok(());
            }
        }
        Err(Stale::Conflict)
    }
}
