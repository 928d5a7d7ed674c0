//! What a buyer presents: a payment, and whatever shows later that the buyer is the same one.

use abi_core::{Account, B256, Transfer, digest};
use http::HeaderMap;
use serde_json::Value;

use super::{
    Denial, Sale, Terms,
    terms::{ANSWER_KEY, PAYMENT_IDENTIFIER},
};
use crate::wire::{IDEMPOTENCY_KEY, PaymentPayload, decode_header, payment_header};

/// The payment that came with one request.
#[derive(Debug, Clone)]
pub struct Purchase {
    pub(super) payload: PaymentPayload,
    pub(super) transfer: Transfer,
    pub(super) keys: Vec<B256>,
    pub(super) name: Option<B256>,
}

impl Purchase {
    /// Whether the request carries a payment at all.
    pub(crate) fn is_in(headers: &HeaderMap) -> bool {
        payment_header(headers).is_some()
    }

    /// Reads the payment of either version from a request's headers.
    pub fn read(headers: &HeaderMap, terms: &Terms) -> Result<Self, Denial> {
        let payload: PaymentPayload = decode_header(payment_header(headers).ok_or(Denial::Unpaid)?)
            .map_err(|error| {
                Denial::Malformed(format!("the payment header is unreadable: {error}"))
            })?;
        let transfer = terms.signed(&payload)?;

        let name = identifier(&payload)?.map(|id| named(transfer.from, &id));
        let echoed = payload.accepted.as_ref().and_then(|accepted| accepted.extra_text(ANSWER_KEY));
        let idempotency_key = headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes());
        let secrets = [echoed.map(str::as_bytes), idempotency_key].into_iter().flatten();
        let keys =
            secrets.filter(|key| !key.is_empty()).map(|key| digest([key])).chain(name).collect();
        Ok(Self { payload, transfer, keys, name })
    }

    /// Whether this buyer knows something that only the buyer of `sale` does.
    pub(super) fn has_key_to(&self, sale: &Sale) -> bool {
        self.keys.iter().any(|key| sale.keys.contains(key))
    }
}

fn named(payer: Account, identifier: &str) -> B256 {
    digest([payer.as_bytes(), identifier.as_bytes()])
}

fn identifier(payload: &PaymentPayload) -> Result<Option<String>, Denial> {
    let Some(extensions) = &payload.extensions else { return Ok(None) };
    let extensions: Value = serde_json::from_str(extensions.get()).unwrap_or_default();
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    match &extensions[PAYMENT_IDENTIFIER]["info"]["id"] {
        Value::Null => Ok(None),
        Value::String(id) if (16..=128).contains(&id.len()) && id.bytes().all(is_allowed) => {
            Ok(Some(id.clone()))
        }
        _ => Err(Denial::Malformed(
            "a payment-identifier is 16 to 128 letters, digits, hyphens and underscores".to_owned(),
        )),
    }
}
