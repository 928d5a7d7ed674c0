//! Tells callers the moment that their payment has an outcome.

use std::collections::HashMap;

use abi_core::ProofId;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Settlement;

#[derive(Default)]
pub(super) struct Waiters(Mutex<HashMap<ProofId, watch::Sender<Option<Settlement>>>>);

pub(super) struct Waiter<'a> {
    waiters: &'a Waiters,
    id: ProofId,
    outcomes: Option<watch::Receiver<Option<Settlement>>>,
}

impl Waiters {
    /// Call this before reading the settlement, so that no outcome falls in between.
    pub(super) fn watch(&self, id: ProofId) -> Waiter<'_> {
        let outcomes = Some(self.0.lock().entry(id).or_default().subscribe());
        Waiter { waiters: self, id, outcomes }
    }

    pub(super) fn tell(&self, settlement: &Settlement) {
        if let Some(waiting) = self.0.lock().get(&settlement.id) {
            waiting.send_replace(Some(settlement.clone()));
        }
    }
}

impl Waiter<'_> {
    /// The first outcome that is newer than `version`.
    pub(super) async fn outcome_after(&mut self, version: u32) -> Option<Settlement> {
        let is_newer =
            |told: &Option<Settlement>| told.as_ref().is_some_and(|s| s.version > version);
        self.outcomes.as_mut()?.wait_for(is_newer).await.ok()?.clone()
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.0.lock();
        self.outcomes = None;
        if waiters.get(&self.id).is_some_and(watch::Sender::is_closed) {
            waiters.remove(&self.id);
        }
    }
}
