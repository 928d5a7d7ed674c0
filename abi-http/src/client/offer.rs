//! Reads a 402 of either version, and makes the payment that answers it.

use abi_chain::evm::authorize;
use abi_core::{Address, Amount, Asset, Key, Timestamp, U256};
use abi_x402::wire::{
    EXACT, ExactPayload, PAYMENT_REQUIRED, PAYMENT_SIGNATURE, PaymentRequirements, X_PAYMENT,
    decode_header, encode_header, parse_network,
};
use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Error;

/// However long a seller asks for, it cannot cash a payment later than this.
const MAX_LIFETIME_SECONDS: u64 = 60 * 60;
const USUAL_LIFETIME_SECONDS: u64 = 300;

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
    pub(super) asset: Asset,
    pub(super) price: Amount,
    pub(super) pay_to: Address,
    pub(super) lifetime: u64,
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
            let price =
                if self.x402_version == 1 { terms.max_amount_required } else { terms.amount };
            // A wrong name or version only makes a signature that no token takes.
            let asset = Asset {
                network: Some(parse_network(&terms.network))
                    .filter(|it| is_plain && it.chain_id().is_some())?,
                address: terms.asset.trim().parse::<Address>().ok()?.into(),
                name: extra("name")?.into(),
                version: extra("version")?.into(),
                decimals: 0,
            };
            let lifetime = terms
                .max_timeout_seconds
                .unwrap_or(USUAL_LIFETIME_SECONDS)
                .min(MAX_LIFETIME_SECONDS);
            Some(Offer {
                accepted,
                asset,
                price: price?.parse().ok()?,
                pay_to: terms.pay_to.trim().parse().ok()?,
                lifetime,
            })
        })
    }

    /// Signs a new authorization, and returns the header that carries it.
    pub(super) async fn pay(
        &self,
        offer: &Offer<'_>,
        key: &dyn Key,
        now: Timestamp,
    ) -> Result<(HeaderName, HeaderValue), Error> {
        let (nonce, until) =
            (rand::random::<[u8; 32]>(), U256::from(now.seconds() + offer.lifetime));
        let signed =
            authorize(key, &offer.asset, offer.pay_to.into(), offer.price, nonce.into(), until);
        let payload = ExactPayload::from(&signed.await?);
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
