//! What can go wrong for a client.

use abi_core::{Amount, chain::ChainError, transport::TransportError};
use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::Value;

/// Why a request has no answer. Text that a server wrote is quoted, so it is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The base URL, or a path made from it, is not a URL.
    #[error("write the URL as http://HOST or https://HOST")]
    Url,
    /// The key cannot go in a header.
    #[error("write the API key as anmk_ and 64 hex digits")]
    ApiKey,
    /// What was to be sent has no JSON form.
    #[error("the input cannot be written as JSON: {0}")]
    NotJson(String),
    /// No response came, and nothing was signed.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The server said no.
    #[error("the server answered {status} {code:?}: {message:?}")]
    Refused {
        /// The HTTP status.
        status: StatusCode,
        /// Its `error`, if it gave one.
        code: String,
        /// Its `message` or `detail`, if it gave one.
        message: String,
    },
    /// The answer has another shape than it should.
    #[error("the server's answer cannot be read: {0:?}")]
    Malformed(String),
    /// The seller takes nothing that the wallet may spend.
    #[error("the seller takes none of the assets that this wallet may pay in")]
    NoAsset,
    /// The price is over the most for one call. Nothing was signed.
    #[error("the seller asks {price} atomic units, and the most for one call is {limit}")]
    TooDear {
        /// What the seller asks.
        price: Amount,
        /// What is allowed.
        limit: Amount,
    },
    /// The price is over what is left of the budget. Nothing was signed.
    #[error("the seller asks {price} atomic units, and the budget has {left} left")]
    OverBudget {
        /// What the seller asks.
        price: Amount,
        /// What is left.
        left: Amount,
    },
    /// A payment is out, and the seller has not said what became of it.
    #[error(
        "the payment may have gone through ({0}); repeat the request with this wallet, which sends the same payment"
    )]
    Unresolved(String),
    /// The key did not sign.
    #[error(transparent)]
    Key(#[from] ChainError),
    /// The gateway has no key.
    #[error("this gateway has no signing key, so it forwards no call")]
    NoSigner,
    /// No skill fits, or none of its sellers can be called within the price.
    #[error("nothing was bought: {0:?}")]
    NoSeller(String),
}

impl Error {
    pub(super) fn refused(response: &Response<Bytes>) -> Self {
        let body: Value = abi_core::json::parse(response.body()).unwrap_or_default();
        let text =
            |field: &str| body[field].as_str().unwrap_or_default().chars().take(500).collect();
        let message = text(if body["detail"].is_string() { "detail" } else { "message" });
        Self::Refused { status: response.status(), code: text("error"), message }
    }
}
