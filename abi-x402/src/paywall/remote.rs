//! A facilitator that is reached over HTTP. It cannot reserve, so the reservations are kept here.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Amount, Asset, Clock, Refusal, Timestamp, Transfer, Transport, transport::Exchange,
};
use async_trait::async_trait;
use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{Cashier, Denial};
use crate::{
    Unavailable,
    facilitator::assets_in,
    settlement::EXPIRY_MARGIN,
    wire::{
        FacilitatorRequest, IDEMPOTENCY_KEY, SETTLEMENT_KEY, SettleResponse, VerifyResponse,
        to_json,
    },
};

const READ_TIMEOUT: Duration = Duration::from_secs(15);
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 1024 * 1024;
const MAX_RESERVATIONS: usize = 4096;
/// How long a payment waits for its payer's earlier ones, when the balance may not cover them all.
const WAIT_FOR_EARLIER: Duration = Duration::from_secs(30);

/// Any x402 facilitator, as a paywall's [`Cashier`].
pub struct RemoteFacilitator {
    url: String,
    headers: HeaderMap,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
    /// In order of arrival, each with the time at which it lapses.
    reservations: Mutex<Vec<(Transfer, Timestamp)>>,
    released: watch::Sender<()>,
}

impl RemoteFacilitator {
    /// `url` is what comes before `/verify` and `/settle`, such as `https://pay.example/v1/x402`.
    pub fn new(url: &str, transport: Arc<dyn Transport>, clock: Arc<dyn Clock>) -> Self {
        Self {
            url: url.trim().trim_end_matches('/').to_owned(),
            headers: HeaderMap::from_iter([(
                CONTENT_TYPE,
                HeaderValue::from_static("application/json"),
            )]),
            transport,
            clock,
            reservations: Mutex::default(),
            released: watch::Sender::default(),
        }
    }

    /// Sends a header with every call, such as `Authorization`.
    pub fn header(mut self, name: HeaderName, mut value: HeaderValue) -> Self {
        value.set_sensitive(true);
        self.headers.insert(name, value);
        self
    }

    /// The assets that it lists. Only an `abi` facilitator lists any.
    pub async fn assets(&self) -> Result<Vec<Asset>, Unavailable> {
        Ok(assets_in(&self.call("supported", None, None).await?))
    }

    async fn call<T: DeserializeOwned>(
        &self,
        route: &str,
        payment: Option<&FacilitatorRequest>,
        settle_key: Option<&str>,
    ) -> Result<T, Unavailable> {
        let failed = |cause: &dyn std::fmt::Display| Unavailable::Facilitator(cause.to_string());
        let method = if payment.is_some() { Method::POST } else { Method::GET };
        let mut request = Request::builder().method(method).uri(format!("{}/{route}", self.url));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        if let Some(key) = settle_key {
            request = request.header(IDEMPOTENCY_KEY, key);
        }
        let body = payment.map(|payment| Bytes::from(to_json(payment))).unwrap_or_default();
        let request = request.body(body).map_err(|error| failed(&error))?;
        let timeout = if settle_key.is_some() { SETTLE_TIMEOUT } else { READ_TIMEOUT };
        let exchange = Exchange::new(request, timeout, MAX_REPLY_BYTES).operator_chosen();
        let response = self.transport.send(exchange).await.map_err(|error| failed(&error))?;
        match response.status() {
            // Some facilitators give their refusals a 400.
            StatusCode::OK | StatusCode::BAD_REQUEST => {
                abi_core::json::parse(response.body()).map_err(|error| failed(&error))
            }
            StatusCode::TOO_MANY_REQUESTS => {
                let wait = response.headers().get(RETRY_AFTER);
                let seconds = wait.and_then(|wait| wait.to_str().ok()?.parse::<u32>().ok());
                Err(Unavailable::RateLimited(Duration::from_secs(seconds.unwrap_or(1).into())))
            }
            status => Err(failed(&format_args!("HTTP {status}"))),
        }
    }

    /// What the same payer's earlier reservations add up to.
    fn ahead_of(&self, transfer: &Transfer) -> Amount {
        let (reservations, now) = (self.reservations.lock(), self.clock.now());
        let earlier = reservations.iter().take_while(|(other, _)| other != transfer);
        let same_balance = earlier.filter(|(other, until)| {
            (&other.network, other.asset, other.from)
                == (&transfer.network, transfer.asset, transfer.from)
                && *until > now
        });
        same_balance.map(|(other, _)| other.amount).sum()
    }

    fn enter(&self, transfer: &Transfer, until: Timestamp) -> Result<(), Unavailable> {
        let (mut reservations, now) = (self.reservations.lock(), self.clock.now());
        reservations.retain(|(other, until)| *until > now && other != transfer);
        if reservations.len() >= MAX_RESERVATIONS {
            return Err(Unavailable::Overloaded);
        }
        reservations.push((transfer.clone(), until));
        Ok(())
    }

    fn leave(&self, transfer: &Transfer) {
        self.reservations.lock().retain(|(other, _)| other != transfer);
        self.released.send_replace(());
    }

    /// Verifies until the balance is known to cover this payment and those ahead of it. A
    /// facilitator that does not say what is available vouches for this one alone.
    async fn verify_in_turn(
        &self,
        payment: &FacilitatorRequest,
        transfer: &Transfer,
    ) -> Result<(), Denial> {
        let mut released = self.released.subscribe();
        let give_up_at = self.clock.now() + WAIT_FOR_EARLIER;
        loop {
            // Counted before the balance is read, so that no payment slips between the two.
            let ahead = self.ahead_of(transfer);
            let verdict: VerifyResponse = self.call("verify", Some(payment), None).await?;
            if !verdict.is_valid {
                return Err(match verdict.invalid_reason {
                    Some(code) if !code.starts_with("unexpected_") => {
                        let message = verdict.invalid_message.unwrap_or_else(|| code.clone());
                        Denial::Refused { code, message }
                    }
                    code => Unavailable::Facilitator(format!("verify failed with {code:?}")).into(),
                });
            }
            let available = verdict.extra.and_then(|e| e.get("available")?.as_str()?.parse().ok());
            let spare =
                available.map_or(Amount::ZERO, |a: Amount| a.saturating_sub(transfer.amount));
            if ahead <= spare {
                return Ok(());
            }
            while self.ahead_of(transfer) > spare {
                let patience = give_up_at.since(self.clock.now());
                let changed = self.clock.timeout(patience, released.changed()).await;
                changed.ok_or(Unavailable::Overloaded)?.ok();
            }
        }
    }
}

/// A reservation that is not verified yet. It ends with its request, however that ends.
struct Entry<'a> {
    cashier: &'a RemoteFacilitator,
    transfer: Option<&'a Transfer>,
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.transfer.inspect(|transfer| self.cashier.leave(transfer));
    }
}

#[async_trait]
impl Cashier for RemoteFacilitator {
    async fn reserve(&self, payment: &FacilitatorRequest, until: Timestamp) -> Result<(), Denial> {
        let transfer = payment.transfer()?;
        let began = self.clock.now();
        let lasts = |until: Timestamp| match transfer.is_expired_at(until + EXPIRY_MARGIN) {
            true => Err(Denial::from(Refusal::Expired)),
            false => Ok(()),
        };
        lasts(until)?;
        self.enter(&transfer, until + WAIT_FOR_EARLIER + SETTLE_TIMEOUT)?;
        let mut entry = Entry { cashier: self, transfer: Some(&transfer) };
        self.verify_in_turn(payment, &transfer).await?;
        lasts(until + self.clock.now().since(began))?;
        entry.transfer = None;
        Ok(())
    }

    async fn release(&self, payment: &FacilitatorRequest) {
        if let Ok(transfer) = payment.transfer() {
            self.leave(&transfer);
        }
    }

    async fn settle(
        &self,
        payment: &FacilitatorRequest,
        key: &str,
        _: Timestamp,
    ) -> Result<SettleResponse, Unavailable> {
        let mut bound = payment.clone();
        let extra = bound.payment_requirements.extra.get_or_insert_default();
        extra.insert(SETTLEMENT_KEY.to_owned(), key.into());
        let response: SettleResponse = self.call("settle", Some(&bound), Some(key)).await?;
        if !response.is_pending() {
            self.release(payment).await;
        }
        Ok(response)
    }
}
