//! The two ways in which a payment is not taken: a verdict on it, or no verdict at all.

use std::time::Duration;

use abi_core::{Refusal, StoreError, chain::ChainError};
use http::StatusCode;

/// Why a payment was not taken.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Something is wrong with the payment.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// Nothing is known to be wrong with it.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.into())
    }
}

impl From<ChainError> for Error {
    fn from(error: ChainError) -> Self {
        Self::Unavailable(error.into())
    }
}

/// No verdict could be given. Present the same payment again after [`Unavailable::retry_after`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The chain could not be asked.
    #[error(transparent)]
    Chain(#[from] ChainError),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A remote facilitator gave no usable answer.
    #[error("the facilitator gave no usable answer: {0}")]
    Facilitator(String),
    /// A queue is full.
    #[error("too many payments are waiting; try again shortly")]
    Overloaded,
    /// A quota is used up for that long.
    #[error("too many settlements in the last minute; try again later")]
    RateLimited(Duration),
    /// The market is above the operator's ceiling.
    #[error("gas costs more than this facilitator pays; try again later")]
    GasPrice,
    /// The day's gas budget is used up.
    #[error("this facilitator has spent its gas budget for the day (UTC)")]
    GasBudget,
    /// No relayer key can pay for a transaction.
    #[error("this facilitator's relayer is out of gas; its operator must fund it")]
    RelayerFunds,
    /// The workers' future was dropped.
    #[error("the settler has stopped; keep its workers running")]
    Stopped,
}

impl Unavailable {
    /// How long to wait before trying again.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::RateLimited(wait) => *wait,
            Self::GasPrice | Self::GasBudget | Self::RelayerFunds => Duration::from_secs(60),
            _ => Duration::from_secs(1),
        }
    }

    /// The HTTP status and the error code that say so.
    pub fn http_error(&self) -> (StatusCode, &'static str) {
        match self {
            Self::RateLimited(_) => (StatusCode::TOO_MANY_REQUESTS, "rate_limited"),
            _ => (StatusCode::SERVICE_UNAVAILABLE, "unavailable"),
        }
    }

    /// What a stranger may be told. What a node or a database said stays in the operator's log.
    pub fn public_message(&self) -> String {
        match self {
            Self::Chain(_) => "the chain could not be asked; try again shortly".to_owned(),
            Self::Store(_) => "the database failed; try again shortly".to_owned(),
            Self::Facilitator(_) => "the facilitator did not answer; try again shortly".to_owned(),
            other => other.to_string(),
        }
    }
}
