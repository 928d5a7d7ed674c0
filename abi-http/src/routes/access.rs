//! Who may call, and how often.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv6Addr},
    num::NonZeroU32,
};

use abi_core::{B256, Timestamp, digest};
use abi_x402::{RateLimit, Unavailable};
use http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts};
use parking_lot::Mutex;

use super::quotas::Quotas;
use crate::{problem::Problem, proxies::Proxies};

pub(crate) struct Access {
    /// Digests, so that the time of a comparison says nothing about a key.
    api_keys: HashSet<B256>,
    per_ip: Option<Mutex<RateLimit<IpAddr>>>,
    pub(super) quotas: Option<Quotas>,
    pub(super) proxies: Proxies,
}

impl Access {
    pub(crate) fn new(
        api_keys: &[String],
        per_ip: Option<NonZeroU32>,
        has_quotas: bool,
        proxies: Proxies,
    ) -> Self {
        Self {
            api_keys: api_keys.iter().map(|key| digest([key.trim().as_bytes()])).collect(),
            per_ip: per_ip.map(|limit| Mutex::new(RateLimit::per_minute(limit))),
            quotas: has_quotas.then(Quotas::default),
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

    pub(super) fn client(&self, request: &Parts) -> IpAddr {
        match self.proxies.client(request) {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        }
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.trim().split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}
