//! Gets an overdue transaction moving: it was dropped, is underpriced, waits behind a gap, or lost
//! its slot. Every remedy is safe to apply in vain, because a slot takes effect only once.

use std::time::Duration;

use abi_core::chain::{self, Broadcast, Draft};

use super::{Lane, Open, Stale, send::MAX_OPEN};
use crate::settlement::{Dispatch, write::Step};

/// A transaction that the pool has held through this long and this many blocks offers too little.
const PASSED_OVER_FOR: Duration = Duration::from_secs(10);
const PASSED_OVER_BLOCKS: u64 = 3;
/// How far a node's receipts may trail its nonces. Closing a slot without one loses its fee.
const RECEIPT_LAG: Duration = Duration::from_secs(10);
/// How often the price is raised on that suspicion alone.
const MAX_SPECULATIVE_RAISES: usize = 8;
/// After this many refusals the slot is spent on nothing, so that those behind it can go.
const MAX_REJECTIONS: u8 = 3;

impl Lane {
    pub(super) async fn repair(&self) -> Result<(), Stale> {
        let now = self.desk.now();
        self.edit_window(|window| window.slots.values_mut().for_each(|open| open.tended_at = now));
        let Ok(status) = self.desk.refresh_market().await else { return Ok(()) };
        let Some(sender) = status.senders.iter().find(|s| s.account == self.sender) else {
            return Ok(());
        };
        // Read after the status, so that no receipt is missed for a slot that it shows as used.
        self.collect(&self.open_slots()).await?;

        let slots = self.open_slots();
        let oldest = slots.first().map_or(0, |open| open.latest.slot.sequence);
        for sequence in (sender.next_sequence..oldest).take(MAX_OPEN) {
            self.fill_gap(sequence, sender, &status).await?;
        }
        for open in &slots {
            let sequence = open.latest.slot.sequence;
            let used = sequence < sender.next_sequence;
            let is_lost = used && matches!(self.receipt(open).await, Ok(None));
            let lost_since = is_lost.then(|| open.lost_since.unwrap_or(now));
            if lost_since.is_some_and(|since| now.since(since) >= RECEIPT_LAG) {
                self.close(open, Err(status.height)).await?;
                continue;
            }
            self.amend(sequence, |open| open.lost_since = lost_since);
            if !used {
                self.resend(open, sequence == sender.next_sequence, &status).await?;
            }
        }
        Ok(())
    }

    /// A reorg took away a transaction whose slot we had closed.
    async fn fill_gap(
        &self,
        sequence: u64,
        sender: &chain::SenderStatus,
        status: &chain::Status,
    ) -> Result<(), Stale> {
        let Some(price) = status.gas_price else { return Ok(()) };
        let draft =
            Draft { sender: self.sender, sequence, plans: &[], price, funds: sender.balance };
        let Ok((transaction, _)) = self.desk.chain.sign(draft).await else { return Ok(()) };
        let (slot, signed_at) = (self.slot(sequence), self.desk.now());
        self.dispatch(Dispatch { slot, revision: 0, transaction, payments: Vec::new(), signed_at })
            .await
    }

    async fn resend(
        &self,
        open: &Open,
        is_next: bool,
        status: &chain::Status,
    ) -> Result<(), Stale> {
        let (old, now) = (&*open.latest, self.desk.now());
        let Some(answer) = self.broadcast(old).await else { return Ok(()) };
        let rejections = match answer {
            Broadcast::Rejected(_) => open.rejections.saturating_add(1),
            _ => 0,
        };
        self.amend(old.slot.sequence, |open| open.rejections = rejections);

        let Some(market) = status.gas_price else { return Ok(()) };
        let give_up = rejections >= MAX_REJECTIONS && is_next;
        let passed_over = is_next
            && matches!(answer, Broadcast::Accepted | Broadcast::Pooled)
            && now.since(old.signed_at) >= PASSED_OVER_FOR
            && status.height >= open.height + PASSED_OVER_BLOCKS
            && open.replaced.len() < MAX_SPECULATIVE_RAISES;
        let underpriced = answer == Broadcast::Underpriced
            || (answer != Broadcast::Superseded
                && old.transaction.max_gas_price < market.current.into());
        if !(give_up || passed_over || underpriced) {
            return Ok(());
        }
        match self.desk.chain.replace(self.sender, &old.transaction, market, give_up).await {
            Ok(Some(transaction)) => {
                let revision = old.revision + 1;
                self.dispatch(Dispatch { revision, transaction, signed_at: now, ..old.clone() })
                    .await
            }
            // At the ceiling, it waits for the market to come down.
            Ok(None) => Ok(()),
            Err(error) => {
                tracing::error!(relayer = %self.sender, %error, "could not sign a replacement");
                Ok(())
            }
        }
    }

    async fn dispatch(&self, dispatch: Dispatch) -> Result<(), Stale> {
        let mut step = Step::default();
        step.change.dispatches.push(dispatch);
        for dispatch in self.store(step).await? {
            self.broadcast(&dispatch).await;
        }
        Ok(())
    }
}
