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
/// The bytes of new blobs that one client, and all together, may upload in a UTC day.
const BYTES_PER_CLIENT: u64 = 4 << 20;
const BYTES_IN_ALL: u64 = 64 << 20;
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
    uploads: Mutex<Uploads>,
    streams: Mutex<HashMap<IpAddr, Arc<Semaphore>>>,
}

#[derive(Default)]
struct Uploads {
    day: u64,
    in_all: u64,
    by_client: HashMap<IpAddr, u64>,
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
        self.rates.lock().entry(act).or_insert_with(limit).take(client, now)
    }

    /// The same, for the bytes of a blob that is new.
    pub(super) fn count_bytes(
        &self,
        client: IpAddr,
        bytes: usize,
        now: Timestamp,
    ) -> Result<(), Duration> {
        let (client, bytes) = (site(client), MIN_BYTES.max(bytes as u64));
        let (mut uploads, day) = (self.uploads.lock(), now.seconds() / DAY_SECONDS);
        if uploads.day != day {
            *uploads = Uploads { day, ..Uploads::default() };
        }
        let own = uploads.by_client.get(&client).copied().unwrap_or_default() + bytes;
        if own > BYTES_PER_CLIENT || uploads.in_all + bytes > BYTES_IN_ALL {
            return Err(Timestamp::from_seconds((day + 1) * DAY_SECONDS).since(now));
        }
        uploads.in_all += bytes;
        uploads.by_client.insert(client, own);
        Ok(())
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
