//! The catalog: listing, finding and buying.

use abi_catalog::{
    Split,
    report::{
        IntentState, MarketStats, Provider, ResourceDetail, ResourcePage, RouteQuote, Routed,
        Score, Verified,
    },
    request::{Call, Purchase, SplitPayment, Submission, Wanted},
};
use abi_core::{Account, Amount, B256};
use abi_x402::wire::IDEMPOTENCY_KEY;
use bytes::Bytes;
use http::{Method, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Client, Error, Wallet, market::Market, offer::Challenge, payer::Medium, read, to_raw};

/// One server's catalog and router, as one provider or as nobody. Get it from [`Client::catalog`].
#[derive(Clone)]
pub struct Catalog(Market);

impl Client {
    /// Its catalog. Only editing a listing needs an `anmk_` key.
    pub fn catalog(&self, key: Option<&str>) -> Catalog {
        Catalog(Market::new(self, key))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Leg {
    pay_to: Account,
    amount: Amount,
    #[serde(alias = "memo")]
    nonce: B256,
}

/// What a quote asks to be signed, if its fee is the usual one and its total the one that it shows.
struct Terms {
    medium: Medium,
    seller: Leg,
    fee: Leg,
}

impl Terms {
    fn of(quote: &RouteQuote) -> Result<Self, Error> {
        let asked = &quote.payment_requirements;
        let read = || {
            let leg =
                |name: &str| Leg::deserialize(asked.extra.as_ref()?.get("legs")?.get(name)?).ok();
            let medium = Medium::of(asked).filter(Medium::is_signable)?;
            let (seller, fee) = (leg("seller")?, leg("fee")?);
            let split = Split::of(seller.amount);
            let is_sound = split.fee == fee.amount
                && quote.pricing.total_price_atomic.parse() == Ok(split.total);
            is_sound.then_some(Self { medium, seller, fee })
        };
        read().ok_or_else(|| {
            Error::Malformed("the quote's legs are not its price and half a percent".into())
        })
    }
}

impl Catalog {
    /// Lists resources or, with a capability, searches them.
    pub async fn resources(&self, wanted: &Wanted) -> Result<ResourcePage, Error> {
        self.0.get(&["resources"], wanted).await
    }

    /// One listing, with its schemas, its last 20 scans and 30 days of counts.
    pub async fn resource(&self, id: &str) -> Result<ResourceDetail, Error> {
        self.0.get(&["resources", id], &()).await
    }

    /// A listing's X402 Score, and its parts.
    pub async fn score(&self, id: &str) -> Result<Score, Error> {
        self.0.get(&["resources", id, "score"], &()).await
    }

    /// A provider's first 100 listings, and its token for verifying an origin.
    pub async fn provider(&self, id: &str) -> Result<Provider, Error> {
        self.0.get(&["providers", id], &()).await
    }

    /// The catalog's size, and what the ledger has booked.
    pub async fn stats(&self) -> Result<MarketStats, Error> {
        self.0.get(&["stats"], &()).await
    }

    /// Lists an endpoint. Without a key, the answer has that of a new provider: keep it.
    pub async fn submit(&self, submission: &Submission) -> Result<ResourceDetail, Error> {
        self.0.send(Method::POST, &["resources"], submission).await
    }

    /// Changes a listing, as its provider. Its URL and method cannot change.
    pub async fn edit(&self, id: &str, changes: &Submission) -> Result<ResourceDetail, Error> {
        self.0.send(Method::PATCH, &["resources", id], changes).await
    }

    /// Removes a listing, as its provider.
    pub async fn delist(&self, id: &str) -> Result<(), Error> {
        let response = self
            .0
            .client
            .transport
            .send(self.0.request(Method::DELETE, &["resources", id], &json!({}))?)
            .await?;
        if response.status().is_success() { Ok(()) } else { Err(Error::refused(&response)) }
    }

    /// Verifies that origin, or else those of the provider's listings.
    pub async fn verify(&self, provider: &str, origin: Option<&str>) -> Result<Verified, Error> {
        self.0
            .send(Method::POST, &["providers", provider, "verify"], &json!({ "origin": origin }))
            .await
    }

    /// Replaces the key. The answer has the new one.
    pub async fn rotate_key(&self) -> Result<Provider, Error> {
        self.0.send(Method::POST, &["providers", "me", "rotate-key"], &json!({})).await
    }

    /// Picks the best resource, and fixes its terms in an intent for five minutes. It pays nothing.
    pub async fn quote(&self, wanted: &Wanted) -> Result<RouteQuote, Error> {
        self.0.send(Method::POST, &["route", "quote"], wanted).await
    }

    /// What has become of a quote's intent, and of each of its payments.
    pub async fn intent(&self, id: &str) -> Result<IntentState, Error> {
        self.0.get(&["purchase", id], &()).await
    }

    /// Sends a call as it is, such as one to a free resource.
    pub async fn execute(&self, call: &Call) -> Result<Routed, Error> {
        self.0.send(Method::POST, &["route", "execute"], call).await
    }

    /// Calls a quote's resource: it pays the fee, and then the seller's own challenge. Their sum must be
    /// within the wallet's limits. Quote with `executable_only`.
    ///
    /// Until the seller has delivered, a repeat with this wallet and quote sends the same two payments.
    pub async fn buy(
        &self,
        wallet: &Wallet,
        quote: &RouteQuote,
        body: &impl Serialize,
    ) -> Result<Routed, Error> {
        #[derive(Deserialize)]
        struct Unpaid {
            seller_challenge: Challenge,
        }
        let Terms { medium, seller, fee } = Terms::of(quote)?;
        let slot = wallet.routed(&quote.intent_id);
        let mut slot = slot.lock().await;
        let call = match &mut *slot {
            Some(call) => call,
            empty => {
                wallet.draw(&medium, seller.amount.saturating_add(fee.amount))?;
                // With it, a seller can give a lost answer again to this buyer alone.
                let secret = B256::new(rand::random()).to_string();
                empty.insert(Call {
                    intent_id: Some(quote.intent_id.clone()),
                    fee_payment: Some(
                        wallet.authorize(&medium, fee.pay_to, fee.amount, fee.nonce).await?,
                    ),
                    headers: Some([(IDEMPOTENCY_KEY.to_string(), secret)].into()),
                    ..Call::default()
                })
            }
        };
        call.body = Some(to_raw(body)?);
        let mut response = self.insist(wallet, &["route", "execute"], call).await?;
        if let Ok(Unpaid { seller_challenge }) = abi_core::json::parse(response.body())
            && response.status() == StatusCode::PAYMENT_REQUIRED
            && call.seller_payment.is_none()
        {
            call.seller_payment = Some(
                wallet.answer(&seller_challenge, &medium, seller.pay_to, seller.amount).await?,
            );
            response = self.insist(wallet, &["route", "execute"], call).await?;
        }
        // The seller has had its payment, and may have settled it.
        let is_open = |payment: &String| match response.status() {
            StatusCode::PAYMENT_REQUIRED => !wallet.has_expired(payment),
            status => status.is_server_error(),
        };
        if call.seller_payment.as_ref().is_some_and(is_open) {
            return Err(Error::Unresolved(Error::refused(&response).to_string()));
        }
        let routed: Routed = read(&response)?;
        slot.take_if(|_| routed.delivered);
        Ok(routed)
    }

    /// Pays a quote's seller and fee, and calls nothing. It serves only a seller who looks the intent up.
    pub async fn purchase(
        &self,
        wallet: &Wallet,
        quote: &RouteQuote,
    ) -> Result<IntentState, Error> {
        let (Terms { medium, seller, fee }, mut payment) =
            (Terms::of(quote)?, SplitPayment::default());
        wallet.draw(&medium, seller.amount.saturating_add(fee.amount))?;
        for (name, Leg { pay_to, amount, nonce }) in [("seller", seller), ("fee", fee)] {
            payment
                .legs
                .insert(name.into(), wallet.authorize(&medium, pay_to, amount, nonce).await?);
        }
        read(
            &self
                .insist(
                    wallet,
                    &["purchase"],
                    &Purchase { intent_id: quote.intent_id.clone(), payment },
                )
                .await?,
        )
    }

    async fn insist(
        &self,
        wallet: &Wallet,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<Response<Bytes>, Error> {
        let mut exchange = self.0.request(Method::POST, path, body)?;
        // The same in a repeat, and as secret as the payments in the body.
        let key = abi_core::digest([&exchange.request.body()[..]]).to_string();
        exchange.request.headers_mut().extend(key.try_into().map(|key| (IDEMPOTENCY_KEY, key)));
        wallet.insist(&exchange).await
    }
}
