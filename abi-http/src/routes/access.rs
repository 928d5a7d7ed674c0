//! Who may call, and how often.

use std::{
    collections::{HashMap, HashSet},
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
    time::Duration,
};

use abi_core::{B256, Timestamp, digest};
use abi_x402::{RateLimit, Unavailable};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts};
use parking_lot::Mutex;

use crate::{problem::Problem, proxies::Proxies};

const DAY_SECONDS: u64 = 24 * 60 * 60;
/// The bytes of blobs that one client, and all together, may upload in a UTC day.
const UPLOADS_PER_CLIENT: u64 = 4 << 20;
const UPLOADS_IN_ALL: u64 = 64 << 20;
/// What the smallest blob counts as.
const MIN_UPLOAD: u64 = 4 << 10;

pub(crate) struct Access {
    /// Digests, so that the time of a comparison says nothing about a key.
    api_keys: HashSet<B256>,
    per_ip: Option<Mutex<RateLimit<IpAddr>>>,
    uploads: Option<Mutex<Uploads>>,
    pub(super) proxies: Proxies,
}

#[derive(Default)]
struct Uploads {
    day: u64,
    in_all: u64,
    by_client: HashMap<IpAddr, u64>,
}

impl Access {
    pub(crate) fn new(
        api_keys: &[String],
        per_ip: Option<NonZeroU32>,
        limits_uploads: bool,
        proxies: Proxies,
    ) -> Self {
        Self {
            api_keys: api_keys.iter().map(|key| digest([key.trim().as_bytes()])).collect(),
            per_ip: per_ip.map(|limit| Mutex::new(RateLimit::per_minute(limit))),
            uploads: limits_uploads.then(Mutex::default),
            proxies,
        }
    }

    pub(super) fn authorize(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let is_known = |key: &str| self.api_keys.contains(&digest([key.as_bytes()]));
        if self.api_keys.is_empty() || bearer(headers).is_some_and(is_known) {
            return Ok(());
        }
        let message = "send this facilitator's API key as `Authorization: Bearer KEY`";
        Err(Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", message))
    }

    /// Counts one settle against its client.
    pub(super) fn count(&self, request: &Parts, now: Timestamp) -> Result<(), Unavailable> {
        let Some(limit) = &self.per_ip else { return Ok(()) };
        limit.lock().take(self.client(request), now).map_err(Unavailable::RateLimited)
    }

    /// Counts a new blob against its client, or says how long until there is room for it.
    pub(super) fn count_upload(
        &self,
        request: &Parts,
        bytes: usize,
        now: Timestamp,
    ) -> Result<(), Duration> {
        let Some(uploads) = &self.uploads else { return Ok(()) };
        let (client, bytes) = (self.client(request), MIN_UPLOAD.max(bytes as u64));
        let (mut uploads, day) = (uploads.lock(), now.seconds() / DAY_SECONDS);
        if uploads.day != day {
            *uploads = Uploads { day, ..Uploads::default() };
        }
        let own = uploads.by_client.get(&client).copied().unwrap_or_default() + bytes;
        if own > UPLOADS_PER_CLIENT || uploads.in_all + bytes > UPLOADS_IN_ALL {
            return Err(Timestamp::from_seconds((day + 1) * DAY_SECONDS).since(now));
        }
        uploads.in_all += bytes;
        uploads.by_client.insert(client, own);
        Ok(())
    }

    fn client(&self, request: &Parts) -> IpAddr {
        match self.proxies.client(request) {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}
