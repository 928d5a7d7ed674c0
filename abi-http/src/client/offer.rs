//! Reads a 402 of either version, and makes the payment that answers it.

use std::time::Duration;

use abi_core::{Account, Amount, B256, Timestamp};
use abi_x402::wire::{
    EXACT, PAYMENT_REQUIRED, PAYMENT_SIGNATURE, PaymentRequirements, X_PAYMENT, decode_header,
    encode_header,
};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Error,
    payer::{Medium, Payer},
};

/// However long a seller asks for, it cannot cash a payment later than this.
const MAX_LIFETIME_SECONDS: u64 = 60 * 60;
const USUAL_LIFETIME_SECONDS: u64 = 300;
/// Far beyond the 200 blocks of a minute each for which a node takes a transfer.
const ANM_LIFETIME: Duration = Duration::from_hours(6);

/// Kept as it came, since a version 2 payment must echo it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Challenge {
    x402_version: u64,
    accepts: Vec<Value>,
    resource: Option<Value>,
    extensions: Option<Value>,
}

/// One way to pay that is understood.
pub(super) struct Offer<'a> {
    accepted: &'a Value,
    pub(super) medium: Medium,
    pub(super) price: Amount,
    pub(super) pay_to: Account,
    /// What binds the payment to what it is for, if the seller says.
    memo: Option<B256>,
    lifetime: Duration,
}

impl Offer<'_> {
    /// How long the seller could cash a payment of it.
    pub(super) fn life(&self) -> Duration {
        if self.medium.signing.is_some() { ANM_LIFETIME } else { self.lifetime }
    }
}

impl Challenge {
    pub(super) fn read(response: &Response<Bytes>) -> Result<Self, Error> {
        let read = match response.headers().get(PAYMENT_REQUIRED) {
            Some(header) => decode_header::<Self>(header).ok(),
            None => abi_core::json::parse(response.body()).ok(),
        };
        read.filter(|it| (1..=2).contains(&it.x402_version)).ok_or_else(|| Error::refused(response))
    }

    /// In the seller's order.
    pub(super) fn offers(&self) -> impl Iterator<Item = Offer<'_>> {
        self.accepts.iter().filter_map(|accepted| {
            let terms = PaymentRequirements::deserialize(accepted).ok()?;
            let extra = |name: &str| accepted["extra"][name].as_str();
            let is_plain = terms.scheme == EXACT
                && extra("assetTransferMethod").is_none_or(|it| it == "eip3009");
            let medium = Medium::of(&terms).filter(|_| is_plain)?;
            let price =
                if self.x402_version == 1 { terms.max_amount_required } else { terms.amount };
            let lifetime = terms
                .max_timeout_seconds
                .unwrap_or(USUAL_LIFETIME_SECONDS)
                .min(MAX_LIFETIME_SECONDS);
            Some(Offer {
                accepted,
                price: price?.parse().ok()?,
                pay_to: terms.pay_to.parse().ok().filter(|it| medium.asset.network.has(*it))?,
                memo: extra("memo")
                    .filter(|_| medium.signing.is_some())
                    .and_then(|it| it.parse().ok()),
                lifetime: Duration::from_secs(lifetime),
                medium,
            })
        })
    }

    /// Signs a new authorization, and returns the header that carries it.
    pub(super) async fn pay(
        &self,
        offer: &Offer<'_>,
        payer: &Payer,
        now: Timestamp,
    ) -> Result<(HeaderName, HeaderValue), Error> {
        let nonce = offer.memo.unwrap_or_else(|| rand::random::<[u8; 32]>().into());
        let payload = payer
            .sign(&offer.medium, offer.pay_to, offer.price, nonce, now + offer.lifetime)
            .await?;
        if self.x402_version == 1 {
            let network = &offer.accepted["network"];
            let payment = json!({ "x402Version": 1, "scheme": EXACT, "network": network, "payload": payload });
            return Ok((X_PAYMENT, encode_header(&payment)));
        }
        let mut payment =
            json!({ "x402Version": 2, "accepted": offer.accepted, "payload": payload });
        for (name, echoed) in [("resource", &self.resource), ("extensions", &self.extensions)] {
            echoed.iter().for_each(|echoed| payment[name] = echoed.clone());
        }
        Ok((PAYMENT_SIGNATURE, encode_header(&payment)))
    }
}
