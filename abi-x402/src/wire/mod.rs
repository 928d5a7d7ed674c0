//! The JSON of x402 versions 1 and 2.
//!
//! These types hold what was sent, right or wrong. A payment that is well-formed JSON and makes no
//! sense gets a [`Refusal`](abi_core::Refusal), not a parse error.

mod challenge;
mod networks;
mod payment;
mod replies;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Serialize, de::DeserializeOwned};

pub use challenge::{PaymentRequired, Resource};
pub use networks::{is_known_to_v1_clients, parse_network, split_scheme, v1_name};
pub use payment::{
    Authorization, ExactPayload, FacilitatorRequest, PaymentPayload, PaymentRequirements,
};
pub use replies::{
    PENDING, SettleResponse, SettlementView, Supported, SupportedKind, VerifyResponse,
};

/// A JSON object whose keys the protocol leaves open.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// The one scheme that is supported.
pub const EXACT: &str = "exact";
/// The key in the requirements' `extra` of a seller's secret. Every later call for that payment
/// must repeat it, so that nobody who copies the payment from the chain can take its success.
pub const SETTLEMENT_KEY: &str = "settlementKey";
/// Carries a version 2 challenge.
pub const PAYMENT_REQUIRED: HeaderName = HeaderName::from_static("payment-required");
/// Carries a version 2 payment.
pub const PAYMENT_SIGNATURE: HeaderName = HeaderName::from_static("payment-signature");
/// Carries a version 2 receipt.
pub const PAYMENT_RESPONSE: HeaderName = HeaderName::from_static("payment-response");
/// Carries a version 1 payment.
pub const X_PAYMENT: HeaderName = HeaderName::from_static("x-payment");
/// Carries a version 1 receipt.
pub const X_PAYMENT_RESPONSE: HeaderName = HeaderName::from_static("x-payment-response");
/// Marks a request as a retry of an earlier one.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A header that is not base64 of the expected JSON.
#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    /// Not base64.
    #[error("it is not padded standard base64: {0}")]
    Base64(#[from] base64::DecodeError),
    /// Not the expected JSON.
    #[error("it does not hold the expected JSON: {0}")]
    Json(#[from] serde_json::Error),
}

/// Writes a challenge, payment or receipt as a header: base64 of its UTF-8 JSON.
pub fn encode_header(value: &impl Serialize) -> HeaderValue {
    HeaderValue::try_from(STANDARD.encode(to_json(value))).expect("base64 is a valid header value")
}

/// The header that carries a request's payment, in either version.
pub fn payment_header(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(PAYMENT_SIGNATURE).or_else(|| headers.get(X_PAYMENT))
}

/// Reads what [`encode_header`] writes.
pub fn decode_header<T: DeserializeOwned>(header: &HeaderValue) -> Result<T, HeaderError> {
    Ok(abi_core::json::parse(&STANDARD.decode(header.as_bytes().trim_ascii())?)?)
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("wire types have string keys and no failing serializer")
}

/// A `Retry-After` value: whole seconds, rounded up so that a retry is never early.
pub fn retry_after(wait: std::time::Duration) -> HeaderValue {
    (wait.as_secs() + u64::from(wait.subsec_nanos() > 0)).into()
}
