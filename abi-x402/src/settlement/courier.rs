//! Broadcasts the transactions that payers have signed whole.
//!
//! They need no sequence numbers, and the same bytes may be sent any number of times. So there is
//! no lease, and every replica runs a courier.

use std::sync::Arc;

use abi_core::{
    Transfer,
    chain::{Broadcast, Receipt, SignedTransaction},
    ledger::Entry,
};
use futures_util::{StreamExt, future::join, stream};

use super::{
    Settlement, Status,
    desk::{Desk, MAX_IN_FLIGHT},
};
use crate::Unavailable;

const BROADCASTS_AT_ONCE: usize = 8;
const REVIEWS_AT_ONCE: usize = 512;

impl Desk {
    /// The transaction that the payer has signed, where payers do.
    pub(super) fn own_transaction(&self, transfer: &Transfer) -> Option<SignedTransaction> {
        self.chain.direct()?.transaction(transfer).ok()
    }

    /// Its payer can broadcast a whole transaction at any time, so that counts as sent.
    pub(super) fn exposed(&self, unsent: Settlement) -> Settlement {
        Settlement {
            transaction: self.own_transaction(&unsent.transfer).map(|it| it.hash),
            ..unsent
        }
    }

    /// What an account in custody has paid for a transaction of its own.
    pub(super) fn own_chain_fee(&self, receipt: &Receipt) -> Option<Entry> {
        let Receipt { sender, fee, transaction, .. } = *receipt;
        (self.chain.direct().is_some() && self.custody.contains(&sender))
            .then(|| Entry::gas(self.network.clone(), sender, fee, transaction, self.now()))
    }

    pub(super) async fn run_courier(self: Arc<Self>) {
        join(self.keep_broadcasting(), self.follow_heights()).await;
    }

    async fn keep_broadcasting(&self) {
        loop {
            let wake = self.wake_lanes.notified();
            let ready = std::mem::take(&mut *self.outbox.lock());
            let sending = stream::iter(ready).map(|ready| self.broadcast(ready.settlement));
            sending.buffer_unordered(BROADCASTS_AT_ONCE).count().await;
            wake.await;
        }
    }

    /// Whatever fails here, a review brings back.
    async fn broadcast(&self, settlement: Settlement) -> Option<()> {
        let transaction = self.own_transaction(&settlement.transfer)?;
        if settlement.status == Status::Queued {
            let sent = settlement.sent(transaction.hash, self.now());
            self.replace(&settlement, sent, None).await.ok()??;
        }
        match self.chain.broadcast(&transaction).await {
            Ok(Broadcast::Accepted | Broadcast::Pooled) => {}
            answer => tracing::warn!(%transaction.hash, ?answer, "a broadcast was not taken"),
        }
        Some(())
    }

    /// Looks at what is on its way after each block, so that no outcome waits until it is due.
    async fn follow_heights(&self) {
        let mut seen = 0;
        loop {
            let (wake, height) = (self.wake_lanes.notified(), self.market.lock().status.height);
            if height != seen && self.review_in_flight().await.is_ok() {
                seen = height;
            }
            wake.await;
        }
    }

    /// Riders come second, since they wait for their leads.
    async fn review_in_flight(&self) -> Result<(), Unavailable> {
        let mut in_flight = self.store.in_flight(&self.network, MAX_IN_FLIGHT).await?;
        in_flight.retain(|it| it.status != Status::Reserved);
        let (sent, queued): (Vec<_>, Vec<_>) =
            in_flight.into_iter().partition(|it| it.status == Status::Sent);
        for settlements in [sent, queued] {
            let reviews = stream::iter(settlements).map(|it| {
                let is_due = it.status == Status::Queued;
                self.review(it, is_due)
            });
            reviews.buffer_unordered(REVIEWS_AT_ONCE).count().await;
        }
        Ok(())
    }
}
