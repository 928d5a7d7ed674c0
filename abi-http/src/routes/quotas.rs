//! What one client may take of what is free.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    sync::Arc,
    time::Duration,
};

use abi_core::Timestamp;
use abi_x402::RateLimit;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const DAY_SECONDS: u64 = 24 * 60 * 60;
const BLOB_BYTES: Most = Most { per_client: 4 << 20, in_all: 64 << 20 };
/// Members, listings and jobs. One client's dead listings are dropped before they can fill the catalog.
const RECORDS: Most = Most { per_client: 5_000, in_all: 500_000 };
/// What the smallest blob counts as.
const MIN_BYTES: u64 = 4 << 10;
const STREAMS_PER_CLIENT: usize = 256;

/// What a client may do only so often.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Act {
    Ask,
    PostBlob,
    Register,
    /// Posting a job, or listing or editing a resource.
    Publish,
    Verify,
    Search,
    CallFree,
    /// Any other change, a quote, or a paid call through the router.
    Write,
    /// Each costs a signature.
    ReadReceipt,
}

#[derive(Default)]
pub(super) struct Quotas {
    rates: Mutex<HashMap<Act, RateLimit<IpAddr>>>,
    uploads: Mutex<Daily>,
    records: Mutex<Daily>,
    streams: Mutex<HashMap<IpAddr, Arc<Semaphore>>>,
}

#[derive(Default)]
struct Daily {
    day: u64,
    in_all: u64,
    by_client: HashMap<IpAddr, u64>,
}

impl Daily {
    /// Counts that much, or says how long until the next UTC day.
    fn take(
        &mut self,
        client: IpAddr,
        amount: u64,
        most: Most,
        now: Timestamp,
    ) -> Result<(), Duration> {
        let day = now.seconds() / DAY_SECONDS;
        if self.day != day {
            *self = Self { day, ..Self::default() };
        }
        let own = self.by_client.get(&client).copied().unwrap_or_default() + amount;
        if own > most.per_client || self.in_all + amount > most.in_all {
            return Err(Timestamp::from_seconds((day + 1) * DAY_SECONDS).since(now));
        }
        self.in_all += amount;
        self.by_client.insert(client, own);
        Ok(())
    }
}

/// In a UTC day.
struct Most {
    per_client: u64,
    in_all: u64,
}

/// What is uploaded is kept for good, so a whole IPv6 site shares one quota.
fn site(client: IpAddr) -> IpAddr {
    match client {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 80 << 80).into(),
        address => address,
    }
}

impl Quotas {
    /// Counts an act, or says how long until there is room for it.
    pub(super) fn count(&self, act: Act, client: IpAddr, now: Timestamp) -> Result<(), Duration> {
        let (per_minute, client) = match act {
            Act::Ask => (20, client),
            Act::PostBlob | Act::Publish | Act::CallFree => (60, site(client)),
            Act::Register | Act::Verify => (10, site(client)),
            Act::Write | Act::ReadReceipt | Act::Search => (600, client),
        };
        let limit =
            || RateLimit::per_minute(NonZeroU32::new(per_minute).unwrap_or(NonZeroU32::MIN));
        self.rates.lock().entry(act).or_insert_with(limit).take(client, now)?;
        match act {
            Act::Register | Act::Publish => self.records.lock().take(client, 1, RECORDS, now),
            _ => Ok(()),
        }
    }

    /// The same, for the bytes of a blob that is new.
    pub(super) fn count_bytes(
        &self,
        client: IpAddr,
        bytes: usize,
        now: Timestamp,
    ) -> Result<(), Duration> {
        self.uploads.lock().take(site(client), MIN_BYTES.max(bytes as u64), BLOB_BYTES, now)
    }

    /// One of the client's places, for as long as it is kept. `None` if all are taken.
    pub(super) fn open_stream(&self, client: IpAddr) -> Option<OwnedSemaphorePermit> {
        let mut streams = self.streams.lock();
        if streams.len() == streams.capacity() {
            streams.retain(|_, places| Arc::strong_count(places) > 1);
        }
        let places =
            streams.entry(client).or_insert_with(|| Semaphore::new(STREAMS_PER_CLIENT).into());
        places.clone().try_acquire_owned().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_client_stores_only_so_many_records_in_a_day() {
        let (quotas, at) = (Quotas::default(), Timestamp::from_seconds);
        let publish =
            |client: u8, second| quotas.count(Act::Publish, [10, 0, 0, client].into(), at(second));
        assert!((0..5_000).all(|second| publish(1, second).is_ok()));
        assert_eq!(publish(1, DAY_SECONDS - 7), Err(Duration::from_secs(7)));
        assert_eq!((publish(2, DAY_SECONDS - 7), publish(1, DAY_SECONDS)), (Ok(()), Ok(())));
    }
}
