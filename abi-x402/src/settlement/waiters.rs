//! Tells callers the moment that their payment has an outcome.

use std::{collections::HashMap, future::poll_fn, sync::Arc, task::Poll};

use abi_core::{B256, ProofId};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use super::Settlement;

#[derive(Default)]
pub(super) struct Waiters(Mutex<HashMap<ProofId, Vec<Arc<Seat>>>>);

#[derive(Default)]
struct Seat {
    outcome: Mutex<Option<Settlement>>,
    /// The caller's key, and whether a write has taken it.
    report_key: Mutex<Option<(B256, bool)>>,
    waker: AtomicWaker,
}

pub(super) struct Waiter<'a> {
    waiters: &'a Waiters,
    id: ProofId,
    seat: Arc<Seat>,
}

impl Waiters {
    /// Call this before reading the settlement, so that no outcome falls in between.
    pub(super) fn watch(&self, id: ProofId) -> Waiter<'_> {
        let seat = Arc::<Seat>::default();
        self.0.lock().entry(id).or_default().push(seat.clone());
        Waiter { waiters: self, id, seat }
    }

    pub(super) fn tell(&self, settlement: &Settlement) {
        for seat in self.0.lock().get(&settlement.id).into_iter().flatten() {
            *seat.outcome.lock() = Some(settlement.clone());
            seat.waker.wake();
        }
    }

    /// The key of a caller who is waiting to report this payment's success.
    pub(super) fn report_key(&self, id: ProofId) -> Option<B256> {
        self.0.lock().get(&id)?.iter().find_map(|seat| {
            let mut offer = seat.report_key.lock();
            let (key, is_taken) = offer.as_mut()?;
            *is_taken = true;
            Some(*key)
        })
    }
}

impl Waiter<'_> {
    /// While this waits, the write that proves the payment may also mark it as reported to `key`.
    pub(super) fn will_report(&self, key: B256) {
        *self.seat.report_key.lock() = Some((key, false));
    }

    /// Ends that, and says whether a write has taken the key already.
    pub(super) fn withdraw(&self) -> bool {
        self.seat.report_key.lock().take().is_some_and(|(_, is_taken)| is_taken)
    }

    /// The first outcome that is newer than `version`.
    pub(super) async fn outcome_after(&self, version: u32) -> Settlement {
        poll_fn(|context| {
            self.seat.waker.register(context.waker());
            let told = self.seat.outcome.lock().take_if(|told| told.version > version);
            told.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut waiters = self.waiters.0.lock();
        if let Some(seats) = waiters.get_mut(&self.id) {
            seats.retain(|seat| !Arc::ptr_eq(seat, &self.seat));
            if seats.is_empty() {
                waiters.remove(&self.id);
            }
        }
    }
}
