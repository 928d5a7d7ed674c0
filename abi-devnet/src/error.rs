//! What can go wrong while driving a chain.

use abi_core::transport::TransportError;
use alloy_primitives::{Address, B256};

use crate::RpcError;

/// Why a [`Devnet`](crate::Devnet) could not do as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The node did not answer.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// The node answered with an HTTP status other than success.
    #[error("the node answered HTTP {0}")]
    Status(u16),
    /// The node refused the call.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The node's answer had the wrong shape.
    #[error("the node's answer is malformed: {0}")]
    Malformed(String),
    /// The node's URL does not parse.
    #[error("the node's URL is not valid")]
    InvalidUrl,
    /// The node runs another chain than the set-up is for.
    #[error("the node runs chain {actual}; start it with chain id {expected}")]
    WrongChain {
        /// The set-up's chain id.
        expected: u64,
        /// The node's chain id.
        actual: u64,
    },
    /// The bytes are not a secp256k1 private key.
    #[error("the private key is zero or beyond the curve's order")]
    InvalidKey,
    /// A token has so many decimals that its starting balances overflow.
    #[error("a token can have at most 32 decimals, not {0}")]
    TooManyDecimals(u8),
    /// The address is not that of a token like USDG.
    #[error("{0} is not a token with six decimals")]
    NotUsdg(Address),
    /// A helper's transaction reverted.
    #[error("transaction {0} reverted")]
    Reverted(B256),
    /// A transaction that should have been mined at once was not.
    #[error("transaction {0} was not mined")]
    NotMined(B256),
}

impl Error {
    pub(crate) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(cause.to_string())
    }
}
