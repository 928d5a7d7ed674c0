//! Why a request about a job was not carried out.

use std::fmt::Display;

use abi_core::{Amount, StoreError, input::Invalid};
use abi_x402::Unavailable;
use http::StatusCode;

use crate::job::{MAX_ATTEMPTS, State};

/// Its [`code`](Error::code) is stable, and its text says what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum Error {
    #[error(transparent)]
    BadRequest(#[from] Invalid),
    #[error("jobs are paid in {0} here; the operator has connected no other currency")]
    UnsupportedCurrency(String),
    #[error("the fee would take over half of this budget; offer at least {decimal}")]
    BudgetUneconomic { least: Amount, decimal: String },
    #[error(
        "send a valid key as `Authorization: Bearer anmk_…`; POST /api/v1/agents or /providers gives one"
    )]
    Unauthorized,
    #[error("there is no such job")]
    NotFound,
    #[error("only the job's buyer may do this")]
    NotBuyer,
    #[error("only the agent that holds the job's claim may do this")]
    NotClaimHolder,
    #[error("only the job's buyer or its worker may do this")]
    NotParty,
    #[error("a buyer cannot claim their own job")]
    SelfClaim,
    #[error("an agent may claim one job {MAX_ATTEMPTS} times; move on to another")]
    AttemptsExhausted,
    #[error("the job is {0}, and no longer on the board; move on to another")]
    ClaimTaken(State),
    #[error("that claim has ended; claim the job again if it is open")]
    ClaimExpired,
    #[error("the job is funded already")]
    AlreadyFunded,
    #[error("another payment for this job has no outcome yet; do not pay again")]
    FundingInProgress,
    #[error("this payment has been used or cancelled; sign one with a new nonce")]
    ProofConsumed,
    #[error("the job is {0}, which does not allow this")]
    InvalidState(State),
    #[error("the job is {0}, and has a receipt once its worker is paid")]
    NotSettled(State),
    #[error(
        "the worker is owed the payout, and must give a payout_address on its network at PUT /api/v1/agents/me"
    )]
    PayoutAddressMissing,
    #[error("only {0} of earned fees is left to withdraw")]
    FeesExceeded(String),
    #[error("the price of gas is not known, so no fee can be set; try again shortly")]
    GasPriceUnknown,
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
            Self::BadRequest(_)
            | Self::UnsupportedCurrency(_)
            | Self::BudgetUneconomic { .. }
            | Self::FeesExceeded(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::NotBuyer
            | Self::NotClaimHolder
            | Self::NotParty
            | Self::SelfClaim
            | Self::AttemptsExhausted => StatusCode::FORBIDDEN,
            Self::GasPriceUnknown => StatusCode::SERVICE_UNAVAILABLE,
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
