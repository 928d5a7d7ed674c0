//! One sender's transactions: the only place that hands out its sequence numbers.

mod confirm;
mod repair;
mod rhythm;
mod send;
mod tenure;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use abi_core::{Account, Amount, Commit, Lease, StoreError, Timestamp, chain::Broadcast};
use futures_util::future::try_join;
use parking_lot::Mutex;
use tokio::sync::{Notify, RwLock};

use super::{Dispatch, Settlement, Slot, desk::Desk, write::Step};
use crate::Unavailable;

/// This many payments are worth an RPC call of their own, to save them a round trip.
const CROWD: usize = 32;
const RESTART_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Lane {
    desk: Arc<Desk>,
    sender: Account,
    /// Fences its writes, while it holds one.
    lease: Mutex<Option<Lease>>,
    /// Shared by its writes in progress.
    writing: Arc<RwLock<()>>,
    window: Mutex<Window>,
    dispatched: Notify,
}

/// A copy of the store's open slots.
#[derive(Default)]
struct Window {
    slots: BTreeMap<u64, Open>,
    /// One more than the highest sequence number ever used. A lagging node cannot lower it.
    next_sequence: u64,
}

/// A slot that the chain has not been seen to use up.
#[derive(Clone)]
struct Open {
    latest: Arc<Dispatch>,
    replaced: Vec<Arc<Dispatch>>,
    /// Its payments as they were stored with it, which saves reading them. Empty after a restart.
    carried: Arc<[Settlement]>,
    /// The chain's height when `latest` was signed.
    height: u64,
    /// When it was last sent or looked into.
    tended_at: Timestamp,
    /// How often it may still be polled before it is the oldest.
    early_polls: usize,
    /// How often in a row the node has refused `latest` outright.
    rejections: u8,
    /// Since when it has seemed used up by none of its own transactions.
    lost_since: Option<Timestamp>,
}

/// The window may no longer match the store, and must be read again.
#[derive(Debug, thiserror::Error)]
enum Stale {
    #[error("another write came first")]
    Conflict,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl From<StoreError> for Stale {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.into())
    }
}

impl Lane {
    pub(super) fn new(desk: Arc<Desk>, sender: Account) -> Self {
        Self {
            desk,
            sender,
            lease: Mutex::default(),
            writing: Arc::default(),
            window: Mutex::default(),
            dispatched: Notify::new(),
        }
    }

    pub(super) async fn run(self) {
        match self.desk.store.leases() {
            Some(leases) => self.run_when_leased(leases).await,
            None => self.work().await,
        }
    }

    async fn write(&self, mut step: Step) -> Result<Commit, Unavailable> {
        step.change.fence = self.lease.lock().clone();
        step.guard = Some(self.writing.clone().read_owned().await);
        self.desk.write(step).await
    }

    async fn work(&self) {
        loop {
            let running = async {
                self.load().await?;
                try_join(self.keep_sending(), self.keep_confirming()).await
            };
            let Err(cause) = running.await;
            tracing::warn!(relayer = %self.sender, %cause, "reading the open transactions again");
            self.desk.clock.sleep(RESTART_PAUSE).await;
        }
    }

    async fn load(&self) -> Result<(), Stale> {
        drop(self.writing.write().await);
        let dispatches = self.desk.store.dispatches(&self.desk.network, self.sender).await?;
        self.edit_window(|window| window.slots.clear());
        // They may never have been broadcast, so they are overdue at once.
        dispatches
            .into_iter()
            .for_each(|dispatch| self.remember(dispatch, [].into(), Timestamp(0)));
        Ok(())
    }

    fn slot(&self, sequence: u64) -> Slot {
        Slot { network: self.desk.network.clone(), sender: self.sender, sequence }
    }

    fn open_slots(&self) -> Vec<Open> {
        self.window.lock().slots.values().cloned().collect()
    }

    fn edit_window(&self, edit: impl FnOnce(&mut Window)) {
        let mut window = self.window.lock();
        edit(&mut window);
        let committed: Amount = window.slots.values().map(|o| o.latest.transaction.max_fee).sum();
        drop(window);
        self.desk.market.lock().commit(self.sender, committed);
    }

    fn amend(&self, sequence: u64, change: impl FnOnce(&mut Open)) {
        self.window.lock().slots.get_mut(&sequence).map(change);
    }

    fn remember(&self, dispatch: Dispatch, carried: Arc<[Settlement]>, tended_at: Timestamp) {
        let (sequence, height) = (dispatch.slot.sequence, self.desk.market.lock().status.height);
        self.edit_window(|window| {
            let earlier = window.slots.remove(&sequence);
            let replaced =
                earlier.map(|e| [e.replaced, vec![e.latest]].concat()).unwrap_or_default();
            let latest = Arc::new(dispatch);
            let open = Open {
                early_polls: latest.payments.len() / CROWD,
                latest,
                replaced,
                carried,
                height,
                tended_at,
                rejections: 0,
                lost_since: None,
            };
            window.slots.insert(sequence, open);
            window.next_sequence = window.next_sequence.max(sequence + 1);
        });
    }

    /// Makes the step's transactions durable. Only then may they be broadcast.
    async fn store(&self, step: Step) -> Result<Vec<Dispatch>, Stale> {
        let dispatches = step.change.dispatches.clone();
        let mut sent = step.change.settlements.clone().into_iter();
        if self.write(step).await? == Commit::Conflict {
            return Err(Stale::Conflict);
        }
        for dispatch in &dispatches {
            let carried = sent.by_ref().take(dispatch.payments.len()).collect();
            self.remember(dispatch.clone(), carried, self.desk.now());
        }
        Ok(dispatches)
    }

    /// Returns the node's answer if there was one. Neither it nor its absence decides anything.
    async fn broadcast(&self, dispatch: &Dispatch) -> Option<Broadcast> {
        let (relayer, transaction) = (self.sender, dispatch.transaction.hash);
        let answer = self.desk.chain.broadcast(&dispatch.transaction).await;
        match &answer {
            Ok(Broadcast::Accepted | Broadcast::Pooled | Broadcast::Superseded) => {}
            answer => tracing::warn!(%relayer, %transaction, ?answer, "a broadcast was not taken"),
        }
        answer.ok()
    }
}
