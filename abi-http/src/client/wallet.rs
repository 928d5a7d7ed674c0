//! Pays any x402 seller, within limits.

use std::{collections::HashMap, sync::Arc, time::Duration};

use abi_catalog::request::Call;
use abi_chain::evm::authorize;
use abi_core::{
    Account, Address, Amount, Asset, B256, Clock, Key, Network, Timestamp, Transport, U256, digest,
    transport::Exchange,
};
use abi_x402::wire::{
    ExactPayload, IDEMPOTENCY_KEY, PAYMENT_RESPONSE, SettleResponse, X_PAYMENT_RESPONSE,
    decode_header,
};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::RETRY_AFTER};
use parking_lot::Mutex;

use super::{Error, offer::Challenge};
use crate::{HttpTransport, SystemClock};

const PAUSE: Duration = Duration::from_secs(1);
const LEG_LIFE: Duration = Duration::from_secs(300);

/// What a [`Wallet`] may spend of one asset, in its atomic units.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Allowance {
    /// Where the asset is.
    pub network: Network,
    /// Its contract.
    pub asset: Address,
    /// The most for one request.
    pub per_call: Amount,
    /// The most for all together.
    pub budget: Amount,
}

impl Allowance {
    fn is_for(&self, asset: &Asset) -> bool {
        asset.network == self.network && asset.address == Account::from(self.asset)
    }

    fn draw(&mut self, price: Amount, max_price: Option<Amount>) -> Result<(), Error> {
        let limit = max_price.map_or(self.per_call, |most| most.min(self.per_call));
        if price > limit {
            return Err(Error::TooDear { price, limit });
        } else if price > self.budget {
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
    key: Arc<dyn Key>,
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
    patience: Duration,
    /// Each `budget` is what is left.
    allowances: Mutex<Vec<Allowance>>,
    /// By request. Each that is not empty has cost some of the budget, which bounds them.
    payments: Mutex<HashMap<B256, Slot<Outstanding>>>,
    routed: Mutex<HashMap<B256, Slot<Call>>>,
}

type Slot<T> = Arc<tokio::sync::Mutex<Option<T>>>;

/// A payment that is out.
struct Outstanding {
    headers: HeaderMap,
    expires_at: Timestamp,
}

impl Wallet {
    /// It pays in these assets, and no others. Of two that a seller takes, it prefers the earlier.
    pub fn new(key: impl Key, allowances: impl IntoIterator<Item = Allowance>) -> Self {
        Self {
            key: Arc::new(key),
            transport: Arc::new(HttpTransport::new()),
            clock: Arc::new(SystemClock),
            patience: Duration::from_secs(120),
            allowances: Mutex::new(allowances.into_iter().collect()),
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

    /// Who pays.
    pub fn address(&self) -> Address {
        self.key.address()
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
            *payment = Some(self.sign(&Challenge::read(&response)?, max_price).await?);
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

    async fn sign(
        &self,
        challenge: &Challenge,
        max_price: Option<Amount>,
    ) -> Result<Outstanding, Error> {
        let mut chosen = Err(Error::NoAsset);
        for allowance in self.allowances.lock().iter_mut() {
            let offers = challenge.offers().filter(|it| allowance.is_for(&it.asset));
            let Some(offer) = offers.min_by_key(|offer| offer.price) else { continue };
            chosen = allowance.draw(offer.price, max_price).map(|()| offer);
            if chosen.is_ok() {
                break;
            }
        }
        let (offer, now) = (chosen?, self.clock.now());
        let payment = challenge.pay(&offer, &*self.key, now).await?;
        // With this, a seller can give the answer again to this buyer, and to nobody who reads the chain.
        let secret = HeaderValue::try_from(B256::from(rand::random::<[u8; 32]>()).to_string());
        let headers = secret.map(|it| (IDEMPOTENCY_KEY, it)).into_iter().chain([payment]).collect();
        Ok(Outstanding { headers, expires_at: now + Duration::from_secs(offer.lifetime) })
    }

    /// Empties `slot` if the seller's answer resolves its payment.
    async fn present(
        &self,
        exchange: &Exchange,
        slot: &mut Option<Outstanding>,
    ) -> Result<Response<Bytes>, Error> {
        let mut exchange = exchange.clone();
        slot.iter().for_each(|it| exchange.request.headers_mut().extend(it.headers.clone()));
        let response = self.insist(&exchange).await?;
        let is_spent =
            response.status().is_success() || receipt(&response).is_some_and(|it| it.success);
        // Some sellers refuse a payment whose transaction is still on its way.
        slot.take_if(|it| is_spent || is_refusal(&response) && it.expires_at <= self.clock.now());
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

    /// Counts the price of one call against its limits, for payments that are then signed apart.
    pub(super) fn draw(&self, asset: &Asset, price: Amount) -> Result<(), Error> {
        let mut allowances = self.allowances.lock();
        allowances.iter_mut().find(|it| it.is_for(asset)).ok_or(Error::NoAsset)?.draw(price, None)
    }

    /// Signs for money that has been drawn.
    pub(super) async fn authorize(
        &self,
        asset: &Asset,
        to: Address,
        amount: Amount,
        nonce: B256,
    ) -> Result<ExactPayload, Error> {
        let until = U256::from((self.clock.now() + LEG_LIFE).seconds());
        Ok(ExactPayload::from(
            &authorize(&*self.key, asset, to.into(), amount, nonce, until).await?,
        ))
    }

    /// Likewise, as the header that answers a challenge with exactly those terms.
    pub(super) async fn answer(
        &self,
        challenge: &Challenge,
        asset: &Asset,
        to: Address,
        amount: Amount,
    ) -> Result<String, Error> {
        let wanted = (&asset.network, asset.address, to, amount);
        let offer = challenge
            .offers()
            .find(|it| (&it.asset.network, it.asset.address, it.pay_to, it.price) == wanted);
        let offer = offer.ok_or_else(|| {
            Error::Malformed("the seller's challenge is not what was quoted".into())
        })?;
        let (_, header) = challenge.pay(&offer, &*self.key, self.clock.now()).await?;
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
