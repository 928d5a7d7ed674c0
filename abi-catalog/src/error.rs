//! Why a request of the catalog or the router was not carried out.

use std::fmt::Display;

use abi_core::{Refusal, StoreError, input::Invalid};
use abi_x402::Unavailable;
use http::StatusCode;

use crate::listing::ResourceId;

/// Its [`code`](Error::code) is stable, and its text says what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum Error {
    #[error(transparent)]
    BadRequest(#[from] Invalid),
    #[error("the URL is not on a public address; list an endpoint that anyone can reach")]
    UrlRefused,
    #[error("{0}")]
    VerificationFailed(String),
    #[error(
        "only the listing's provider may do this; if the origin is yours, verify it to take the listing over"
    )]
    NotOwner,
    #[error("another provider has verified this origin, and only that one may list on it")]
    OriginVerified,
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error("nothing that can be bought fits those constraints; loosen one, or search to see why")]
    NoMatch,
    #[error("this marketplace takes no payments in {0}; call such a resource directly")]
    #[strum(serialize = "no_match")]
    NoLane(String),
    #[error(
        "this endpoint and method are listed as {0}; if the origin is yours, verify it to take that over"
    )]
    DuplicateResource(ResourceId),
    #[error("the catalog is full; ask its operator")]
    CatalogFull,
    #[error(
        "the resource is disabled or removed, or has never worked; a fee that bought nothing goes back"
    )]
    ResourceUnavailable,
    #[error(
        "the seller's price or recipient is not the quote's; get a new quote. A fee that bought nothing goes back"
    )]
    QuoteMismatch,
    #[error("the quote has expired; get a new one")]
    QuoteExpired,
    #[error("the intent has been paid; look it up, or get a new quote")]
    AlreadyPaid,
    #[error(
        "the intent has been taken by another payment, or for the other of purchase and execute; get a new quote"
    )]
    IntentUsed,
    #[error("the seller has delivered for this intent; get a new quote")]
    AlreadyDelivered,
    #[error("a call for this intent is under way; wait for it")]
    ExecutionInProgress,
    #[error("this Idempotency-Key was used with another body")]
    IdempotencyConflict,
    #[error(
        "a nonce of this payment has been used on the chain; see whom it paid before you buy again"
    )]
    ProofConsumed,
    #[error("the payment did not verify: {0}")]
    InvalidPayment(String),
    #[error("the payment did not go through: {0}")]
    SettlementFailed(Refusal),
    #[error(
        "the payment has no outcome yet; repeat this request or look the intent up, and do not pay again"
    )]
    SettlementPending,
    #[error("the endpoint is no longer on a public address")]
    UnsafeEndpoint,
    #[error("the seller's answer is over {0} bytes")]
    ResponseTooLarge(usize),
    #[error(
        "the seller did not answer; a fee that is paid stays good. Repeat this very request, since its seller_payment may have been settled"
    )]
    UpstreamUnreachable,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl Error {
    pub(crate) fn bad(field: &'static str, cause: impl Display) -> Self {
        Invalid::new(field, cause).into()
    }

    /// What a program should branch on.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unavailable(cause) => cause.http_error().1,
            other => other.into(),
        }
    }

    /// The HTTP status that says so.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::BadRequest(_) | Self::UrlRefused | Self::VerificationFailed(_) => {
                StatusCode::BAD_REQUEST
            }
            Self::InvalidPayment(_) => StatusCode::PAYMENT_REQUIRED,
            Self::NotOwner | Self::OriginVerified => StatusCode::FORBIDDEN,
            Self::NotFound(_) | Self::NoMatch | Self::NoLane(_) => StatusCode::NOT_FOUND,
            Self::QuoteExpired => StatusCode::GONE,
            Self::SettlementFailed(_) | Self::UnsafeEndpoint | Self::ResponseTooLarge(_) => {
                StatusCode::BAD_GATEWAY
            }
            Self::SettlementPending | Self::CatalogFull => StatusCode::SERVICE_UNAVAILABLE,
            Self::UpstreamUnreachable => StatusCode::GATEWAY_TIMEOUT,
            Self::Unavailable(cause) => cause.http_error().0,
            _ => StatusCode::CONFLICT,
        }
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.into())
    }
}

impl From<abi_x402::Error> for Error {
    fn from(error: abi_x402::Error) -> Self {
        match error {
            abi_x402::Error::Refused(Refusal::NonceUsed) => Self::ProofConsumed,
            abi_x402::Error::Refused(refusal) => {
                Self::InvalidPayment(format!("{refusal} ({})", refusal.code()))
            }
            abi_x402::Error::Unavailable(cause) => cause.into(),
        }
    }
}
