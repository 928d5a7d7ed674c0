//! Pays any x402 seller, within limits.

use std::{collections::HashMap, sync::Arc, time::Duration};

use abi_catalog::request::Call;
use abi_chain::animica::AnmSigner;
use abi_core::{
    Account, Address, Amount, Asset, B256, Clock, Key, Network, Refusal, Timestamp, Transport,
    digest, transport::Exchange,
};
use abi_x402::wire::{
    ExactPayload, IDEMPOTENCY_KEY, PAYMENT_RESPONSE, PaymentPayload, SettleResponse,
    X_PAYMENT_RESPONSE, decode_header,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::RETRY_AFTER};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    Error,
    offer::{Challenge, Offer},
    payer::{Medium, Payer},
};
use crate::{HttpTransport, SystemClock};

const PAUSE: Duration = Duration::from_secs(1);
const LEG_LIFE: Duration = Duration::from_secs(300);

/// What a [`Wallet`] may spend of one asset, in its atomic units.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allowance {
    /// Where the asset is.
    pub network: Network,
    /// Its contract. For ANM, which has none, the zero address.
    pub asset: Address,
    /// The most for one request.
    pub per_call: Amount,
    /// The most for all together.
    pub budget: Amount,
}

impl Allowance {
    fn is_for(&self, asset: &Asset) -> bool {
        asset.network == self.network && asset.address.evm().unwrap_or_default() == self.asset
    }

    /// Chain fees count against the budget, and not against the most for one request.
    fn draw(
        &mut self,
        price: Amount,
        chain_fees: Amount,
        max_price: Option<Amount>,
    ) -> Result<(), Error> {
        let limit = max_price.map_or(self.per_call, |most| most.min(self.per_call));
        if price > limit {
            return Err(Error::TooDear { price, limit });
        }
        let price = price.saturating_add(chain_fees);
        if price > self.budget {
            return Err(Error::OverBudget { price, left: self.budget });
        }
        self.budget = self.budget.saturating_sub(price);
        Ok(())
    }
}

/// A key, and what it may sign for.
///
/// Each authorization that it signs counts against the budget, whatever the seller answers, since the
/// seller can cash it. A request has one payment at a time: until that has bought an answer, or has
/// expired and been refused, the same request sends it again and signs no other. So equal requests
/// take turns. It remembers all this only for as long as it lives.
pub struct Wallet {
    payer: Payer,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
    patience: Duration,
    /// Each `budget` is what is left.
    allowances: Mutex<Vec<Allowance>>,
    is_pooled: bool,
    /// By request. Each that is not empty has cost some of the budget, which bounds them.
    payments: Mutex<HashMap<B256, Slot<Outstanding>>>,
    routed: Mutex<HashMap<B256, Slot<Call>>>,
}

type Slot<T> = Arc<tokio::sync::Mutex<Option<T>>>;

/// Where a request holds its payment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Carrier {
    Header,
    /// As the `proof` in its body. An ANM payment has 15 KB, which is more than proxies take in a header.
    Proof,
}

/// A payment that is out.
struct Outstanding {
    headers: HeaderMap,
    body: Option<Bytes>,
    expires_at: Timestamp,
}

impl Wallet {
    /// It pays in these assets, and no others. Of two that a seller takes, it prefers the earlier.
    pub fn new(key: impl Key, allowances: impl IntoIterator<Item = Allowance>) -> Self {
        Self::of(Payer::Evm(Arc::new(key)), allowances)
    }

    /// It pays in ANM on that network, and waits for up to half an hour. The chain's fees, 21,000 atomic
    /// units for each transfer, count against `budget`.
    pub fn animica(
        key: impl AnmSigner,
        network: Network,
        per_call: Amount,
        budget: Amount,
    ) -> Self {
        let allowance = Allowance { network, asset: Address::ZERO, per_call, budget };
        Self::of(Payer::Animica(Arc::new(key)), [allowance]).patience(Duration::from_mins(30))
    }

    fn of(payer: Payer, allowances: impl IntoIterator<Item = Allowance>) -> Self {
        Self {
            payer,
            transport: Arc::new(HttpTransport::new()),
            clock: Arc::new(SystemClock),
            patience: Duration::from_secs(120),
            allowances: Mutex::new(allowances.into_iter().collect()),
            is_pooled: false,
            payments: Mutex::default(),
            routed: Mutex::default(),
        }
    }

    /// Sends through this transport, and goes by this clock.
    #[must_use]
    pub fn through(self, transport: Arc<dyn Transport>, clock: Arc<dyn Clock>) -> Self {
        Self { transport, clock, ..self }
    }

    /// Sets how long it repeats a payment that gets no answer, or is told to wait. Default 2 minutes.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Makes all its allowances draw on one budget, the smallest. That suits assets with the same
    /// worth and decimals, such as two dollar tokens.
    #[must_use]
    pub fn pooled(self) -> Self {
        let pooled = Self { is_pooled: true, ..self };
        pooled.level(&mut pooled.allowances.lock());
        pooled
    }

    fn level(&self, allowances: &mut [Allowance]) {
        if let Some(left) = allowances.iter().map(|it| it.budget).min().filter(|_| self.is_pooled) {
            allowances.iter_mut().for_each(|it| it.budget = left);
        }
    }

    /// Who pays.
    pub fn account(&self) -> Account {
        self.payer.account()
    }

    /// The same, on an EVM network. It is zero for a wallet that pays in ANM.
    pub fn address(&self) -> Address {
        self.account().evm().unwrap_or_default()
    }

    /// Its allowances, each with what is left of its budget.
    pub fn allowances(&self) -> Vec<Allowance> {
        self.allowances.lock().clone()
    }

    /// Sends a request, and pays if it gets a 402 of version 1 or 2. `max_price` lowers the most for
    /// this call. It returns the seller's last response, whatever its status, and may be dropped.
    pub async fn fetch(
        &self,
        exchange: Exchange,
        max_price: Option<Amount>,
    ) -> Result<Response<Bytes>, Error> {
        self.fetch_with(exchange, max_price, Carrier::Header).await
    }

    pub(super) async fn fetch_with(
        &self,
        exchange: Exchange,
        max_price: Option<Amount>,
        carrier: Carrier,
    ) -> Result<Response<Bytes>, Error> {
        let slot = self.slot(&exchange);
        if let payment @ Some(_) = &mut *slot.lock().await {
            let response = self.present(&exchange, payment).await?;
            if payment.is_some() || !is_refusal(&response) {
                return Ok(response);
            }
        }
        let response = self.transport.send(exchange.clone()).await?;
        if response.status() != StatusCode::PAYMENT_REQUIRED {
            return Ok(response);
        }
        let payment = &mut *slot.lock().await;
        if payment.is_none() {
            *payment = Some(self.sign(&Challenge::read(&response)?, max_price, carrier).await?);
        }
        self.present(&exchange, payment).await
    }

    /// Whether a payment for this request is out.
    pub(super) async fn has_unresolved(&self, exchange: &Exchange) -> bool {
        self.slot(exchange).lock().await.is_some()
    }

    fn slot(&self, Exchange { request, .. }: &Exchange) -> Slot<Outstanding> {
        let (method, uri) = (request.method().as_str(), request.uri().to_string());
        let fingerprint = digest([method.as_bytes(), uri.as_bytes(), request.body()]);
        slot_in(&self.payments, fingerprint)
    }

    /// What has been signed for an intent whose seller has not delivered.
    pub(super) fn routed(&self, intent: &str) -> Slot<Call> {
        slot_in(&self.routed, digest([intent.as_bytes()]))
    }

    /// The offer to take, whose price has been drawn.
    fn choose<'a>(
        &self,
        challenge: &'a Challenge,
        max_price: Option<Amount>,
    ) -> Result<Offer<'a>, Error> {
        let (mut allowances, mut chosen) = (self.allowances.lock(), Err(Error::NoAsset));
        for allowance in allowances.iter_mut() {
            let offers = challenge
                .offers()
                .filter(|it| allowance.is_for(&it.medium.asset) && it.medium.is_signable());
            let Some(offer) = offers.min_by_key(|offer| offer.price) else { continue };
            chosen =
                allowance.draw(offer.price, offer.medium.chain_fees(1), max_price).map(|()| offer);
            if chosen.is_ok() {
                break;
            }
        }
        self.level(&mut allowances);
        chosen
    }

    async fn sign(
        &self,
        challenge: &Challenge,
        max_price: Option<Amount>,
        carrier: Carrier,
    ) -> Result<Outstanding, Error> {
        let (offer, now) = (self.choose(challenge, max_price)?, self.clock.now());
        let (name, payment) = challenge.pay(&offer, &self.payer, now).await?;
        let proof =
            || json!({ "proof": String::from_utf8_lossy(payment.as_bytes()) }).to_string().into();
        let body = (carrier == Carrier::Proof).then(proof);
        let payment = body.is_none().then_some((name, payment));
        // With this, a seller can give the answer again to this buyer, and to nobody who reads the chain.
        let secret = HeaderValue::try_from(B256::new(rand::random()).to_string());
        let headers = secret.map(|it| (IDEMPOTENCY_KEY, it)).into_iter().chain(payment).collect();
        Ok(Outstanding { headers, body, expires_at: now + offer.life() })
    }

    /// Whether a payment that it has signed can no longer be settled.
    pub(super) fn has_expired(&self, header: &str) -> bool {
        let valid_before = || {
            let payment: PaymentPayload = decode_header(&header.try_into().ok()?).ok()?;
            payment.payload.authorization?.valid_before.parse().ok()
        };
        valid_before().is_some_and(|seconds: u64| seconds <= self.clock.now().seconds())
    }

    /// Empties `slot` if the seller's answer resolves its payment.
    async fn present(
        &self,
        exchange: &Exchange,
        slot: &mut Option<Outstanding>,
    ) -> Result<Response<Bytes>, Error> {
        let mut exchange = exchange.clone();
        if let Some(Outstanding { headers, body, .. }) = slot {
            exchange.request.headers_mut().extend(headers.clone());
            *exchange.request.body_mut() = body.as_ref().unwrap_or(exchange.request.body()).clone();
        }
        let response = self.insist(&exchange).await?;
        let is_spent =
            response.status().is_success() || receipt(&response).is_some_and(|it| it.success);
        // Some sellers refuse a payment whose transaction is still on its way.
        slot.take_if(|it| is_spent || is_refusal(&response) && it.expires_at <= self.clock.now());
        // An escrow takes no such deposit again, and sends it back if it arrives after all.
        slot.take_if(|it| it.body.is_some() && has_failed(&response));
        Ok(response)
    }

    /// Repeats a request that carries a payment, until its outcome is no longer open.
    pub(super) async fn insist(&self, exchange: &Exchange) -> Result<Response<Bytes>, Error> {
        let deadline = self.clock.now() + self.patience;
        loop {
            let (pause, cause) = match self.transport.send(exchange.clone()).await {
                Err(error) => (PAUSE, error.to_string()),
                Ok(response) => match pause_for(&response) {
                    Some(pause) => (pause, Error::refused(&response).to_string()),
                    None => return Ok(response),
                },
            };
            if self.clock.now() + pause > deadline {
                return Err(Error::Unresolved(cause));
            }
            self.clock.sleep(pause).await;
        }
    }

    /// Counts the price of one call against its limits, for two payments that are then signed apart.
    pub(super) fn draw(&self, medium: &Medium, price: Amount) -> Result<(), Error> {
        let mut allowances = self.allowances.lock();
        let allowance = allowances.iter_mut().find(|it| it.is_for(&medium.asset));
        allowance.ok_or(Error::NoAsset)?.draw(price, medium.chain_fees(2), None)?;
        self.level(&mut allowances);
        Ok(())
    }

    /// Signs for money that has been drawn.
    pub(super) async fn authorize(
        &self,
        medium: &Medium,
        to: Account,
        amount: Amount,
        nonce: B256,
    ) -> Result<ExactPayload, Error> {
        self.payer.sign(medium, to, amount, nonce, self.clock.now() + LEG_LIFE).await
    }

    /// Likewise, as the header that answers a challenge with exactly those terms.
    pub(super) async fn answer(
        &self,
        challenge: &Challenge,
        Medium { asset, signing }: &Medium,
        to: Account,
        amount: Amount,
    ) -> Result<String, Error> {
        let wanted = (&asset.network, asset.address, to, amount);
        let offer = challenge.offers().find(|it| {
            (&it.medium.asset.network, it.medium.asset.address, it.pay_to, it.price) == wanted
        });
        let mut offer = offer.ok_or_else(|| {
            Error::Malformed("the seller's challenge is not what was quoted".into())
        })?;
        // Other sellers in ANM name no window of blocks, so the quote's serves.
        offer.medium.signing = offer.medium.signing.or(*signing);
        let (_, header) = challenge.pay(&offer, &self.payer, self.clock.now()).await?;
        Ok(String::from_utf8_lossy(header.as_bytes()).into())
    }
}

fn slot_in<T>(slots: &Mutex<HashMap<B256, Slot<T>>>, key: B256) -> Slot<T> {
    let mut slots = slots.lock();
    if slots.len() == slots.capacity() {
        slots.retain(|_, slot| Arc::get_mut(slot).is_none_or(|idle| idle.get_mut().is_some()));
    }
    slots.entry(key).or_default().clone()
}

fn is_refusal(response: &Response<Bytes>) -> bool {
    matches!(response.status(), StatusCode::PAYMENT_REQUIRED | StatusCode::CONFLICT)
}

fn has_failed(response: &Response<Bytes>) -> bool {
    let Error::Refused { status, code, .. } = Error::refused(response) else { return false };
    status == StatusCode::PAYMENT_REQUIRED
        && matches!(code.parse(), Ok(Refusal::Reverted | Refusal::Expired))
}

fn receipt(response: &Response<Bytes>) -> Option<SettleResponse> {
    let headers = response.headers();
    decode_header(headers.get(PAYMENT_RESPONSE).or_else(|| headers.get(X_PAYMENT_RESPONSE))?).ok()
}

/// How long to wait, if the outcome is still open: the seller says so, or a proxy has given up on it.
fn pause_for(response: &Response<Bytes>) -> Option<Duration> {
    let asked = response.headers().get(RETRY_AFTER);
    let is_proxys = matches!(response.status().as_u16(), 502..=504 | 520..=524)
        && matches!(Error::refused(response), Error::Refused { code, .. } if code.is_empty());
    let is_open =
        asked.is_some() || is_proxys || receipt(response).is_some_and(|it| it.is_pending());
    let seconds =
        asked.and_then(|value| value.to_str().ok()?.trim().parse().ok()).unwrap_or_default();
    (is_open && !response.status().is_success()).then(|| Duration::from_secs(seconds).max(PAUSE))
}
