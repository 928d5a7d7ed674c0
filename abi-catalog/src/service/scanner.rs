//! Scans each endpoint when it is due.

use std::{collections::HashSet, pin::pin, time::Duration};

use abi_core::{B256, Timestamp};
use futures_util::{
    FutureExt, StreamExt,
    future::{BoxFuture, select},
    stream::FuturesUnordered,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Catalog, probe::TIMEOUT, revise};
use crate::{
    Error,
    health::Observation,
    listing::{Listing, ResourceId, State},
    store::Edit,
};

const TICK: Duration = Duration::from_millis(125);
const IDLE_TICK: Duration = Duration::from_secs(1);
/// Up to 384 a second, which covers 100,000 endpoints in five minutes and leaves the CPU to readers.
const STARTS_PER_TICK: usize = 48;
const PER_ORIGIN: usize = 2;
pub(super) const IN_ALL: usize = 1024;
const TERM: Duration = Duration::from_secs(15);
const SILENCE: Duration = Duration::from_secs(60);

impl Catalog {
    /// Whether the scanner has lately been able to read the catalog.
    pub fn is_scanning(&self) -> bool {
        self.now().since(*self.0.scanned_at.lock()) < SILENCE
    }

    pub(super) async fn keep_scanning(self) {
        let (holder, busy) = (B256::new(rand::random()), Mutex::default());
        let (mut scans, mut leased_until) = (FuturesUnordered::new(), Timestamp(0));
        loop {
            let mut started = Vec::new();
            let round = async {
                match self.begin_scans(holder, &mut leased_until, &busy).await {
                    Ok(begun) => started = begun,
                    Err(error) => tracing::warn!(%error, "could not begin scans"),
                }
                if started.is_empty() {
                    self.0
                        .settler
                        .clock()
                        .sleep(if busy.lock().is_empty() { IDLE_TICK } else { TICK })
                        .await;
                }
            };
            // The scans go on while the next are chosen.
            select(pin!(round), pin!(drain(&mut scans))).await;
            if !started.is_empty() {
                scans.extend(started);
                self.0.settler.clock().timeout(TICK, drain(&mut scans)).await;
            }
        }
    }

    /// Among replicas one scans, so that no origin is asked by many at once.
    async fn begin_scans<'a>(
        &'a self,
        holder: B256,
        leased_until: &mut Timestamp,
        busy: &'a Mutex<HashSet<ResourceId>>,
    ) -> Result<Vec<BoxFuture<'a, ()>>, Error> {
        // Noted first: a scan that ends after this may not be in the index yet.
        let (under_way, mut begun) = (busy.lock().clone(), Vec::new());
        self.catch_up().await?;
        let now = self.now();
        *self.0.scanned_at.lock() = now;
        let due = self.0.index.read().due(now);
        if let Some(leases) = self
            .0
            .settler
            .store()
            .leases()
            .filter(|_| !due.is_empty() && now + TERM / 2 >= *leased_until)
        {
            if leases.acquire("scanner", holder, TERM).await?.is_none() {
                return Ok(begun);
            }
            *leased_until = now + TERM;
        }
        for next in due.into_iter().filter(|it| !under_way.contains(&it.id)) {
            let Some(place) = self.0.scans.take(next.origin, PER_ORIGIN, IN_ALL) else { continue };
            busy.lock().insert(next.id);
            let scanning = async move {
                match self.scan(next.id).await {
                    Ok(_) | Err(Error::NotFound(_)) => {}
                    Err(error) => {
                        tracing::warn!(%error, "could not record a scan");
                        // It is still due, and its endpoint should not pay for that.
                        self.0.settler.clock().sleep(TIMEOUT).await;
                    }
                }
                drop(place);
                busy.lock().remove(&next.id);
            };
            begun.push(scanning.boxed());
            if begun.len() == STARTS_PER_TICK {
                break;
            }
        }
        Ok(begun)
    }

    pub(super) async fn details(&self, listing: &Listing) -> Result<Value, Error> {
        let stored = if listing.has_details {
            self.store().listing_details(listing.id).await?
        } else {
            None
        };
        Ok(serde_json::from_str(stored.as_deref().unwrap_or("{}"))
            .map_err(|_| abi_core::StoreError::Corrupt("listing's details"))?)
    }

    pub(super) async fn scan(&self, id: ResourceId) -> Result<Edit, Error> {
        let listing = self.listing(id).await?;
        let seen = self
            .probe(&listing, self.details(&listing).await?.get("example_request"), TIMEOUT)
            .await;
        revise(self.store(), id, |edit| {
            // It would be read as terms in the wrong currency.
            let currencies =
                [&edit.listing, &listing].map(|it| it.price.as_ref().map(|price| &price.currency));
            if currencies[0] == currencies[1] {
                self.record(edit, &seen);
            }
            Ok(())
        })
        .await
    }

    /// For when a buyer has met other terms than the last scan saw.
    pub(crate) async fn scan_soon(&self, id: ResourceId) -> Result<(), Error> {
        let hasten = |edit: &mut Edit| {
            edit.listing.health.next_scan_at = self.now();
            Ok(())
        };
        revise(self.store(), id, hasten).await.map(drop)
    }

    pub(super) fn record(&self, Edit { listing, history, .. }: &mut Edit, seen: &Observation) {
        listing.health.record(history, seen, self.0.config.scan_interval, self.now());
        if listing.provider.is_none() {
            listing.adopt_live_terms();
        }
        if listing.state == State::Listed && listing.is_abandoned(self.now()) {
            listing.state = State::Removed;
        }
    }
}

/// Never completes.
async fn drain(scans: &mut FuturesUnordered<BoxFuture<'_, ()>>) {
    while scans.next().await.is_some() {}
    std::future::pending().await
}
