//! What an operator chooses, and what can be wrong with it.

use std::fmt;

use abi_core::chain::ChainError;
use alloy_primitives::B256;

use super::identity::{Claimed, Identity};
use crate::rpc::Unconnected;

/// No node reorganises more blocks than this.
const DEEPEST_REORG: u64 = 100;

/// How to reach one Animica network.
#[derive(Clone)]
#[non_exhaustive]
pub struct AnmConfig {
    /// JSON-RPC endpoints, which end in `/rpc`. The first is used until it fails, then the next. They are never shown.
    pub rpc_urls: Vec<String>,
    /// The chain id that they must have. By default, that of the first to answer.
    pub chain_id: Option<u64>,
    /// The genesis hash that they must have. By default, chain 1 must have that of [`Identity::MAINNET`].
    pub genesis_hash: Option<B256>,
    /// How many blocks make a transfer count, its own included. By default 2, since forks of one block happen.
    pub confirmations: u64,
    /// How many make it final. By default 12, and at most 101, which no reorg reaches.
    pub final_confirmations: u64,
}

impl AnmConfig {
    /// One endpoint, with the defaults.
    pub fn new(rpc_url: impl Into<String>) -> Self {
        Self { rpc_urls: vec![rpc_url.into()], ..Self::default() }
    }

    pub(super) fn check(&self) -> Result<(), ConnectError> {
        let Self { confirmations, final_confirmations, .. } = *self;
        if self.rpc_urls.is_empty() {
            return Err(ConnectError::NoUrl);
        }
        (confirmations > 0 && (confirmations..=DEEPEST_REORG + 1).contains(&final_confirmations))
            .then_some(())
            .ok_or(ConnectError::Depths)
    }

    pub(super) fn accept(&self, claimed: Claimed) -> Result<Identity, ConnectError> {
        let found = Identity { chain_id: claimed.chain_id, genesis_hash: claimed.genesis_hash };
        let chain_id = self.chain_id.unwrap_or(found.chain_id);
        let usual = if chain_id == Identity::MAINNET.chain_id { Identity::MAINNET } else { found };
        let genesis_hash = self.genesis_hash.unwrap_or(usual.genesis_hash);
        let expected = Claimed { chain_id, genesis_hash, fork_id: claimed.fork_id };
        if claimed != expected {
            return Err(ConnectError::WrongChain {
                found: claimed.to_string(),
                expected: expected.to_string(),
            });
        }
        (claimed.fork_id == found.fork_id()).then_some(found).ok_or(ConnectError::ForkId)
    }
}

impl Default for AnmConfig {
    fn default() -> Self {
        Self {
            rpc_urls: Vec::new(),
            chain_id: None,
            genesis_hash: None,
            confirmations: 2,
            final_confirmations: 12,
        }
    }
}

impl fmt::Debug for AnmConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnmConfig")
            .field("rpc_urls", &format_args!("<{} hidden>", self.rpc_urls.len()))
            .field("chain_id", &self.chain_id)
            .field("confirmations", &self.confirmations)
            .field("final_confirmations", &self.final_confirmations)
            .finish_non_exhaustive()
    }
}

/// Why an Animica network cannot be served. An RPC URL is named only by its position, counted from 1.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum ConnectError {
    #[error("rpc_urls is empty; give at least one")]
    NoUrl,
    #[error("RPC URL {0} is not a URL that begins with http:// or https://")]
    Url(usize),
    #[error("confirmations must be at least 1, and final_confirmations from that to 101")]
    Depths,
    #[error(
        "a node serves chain {found}, not {expected}; correct the URL, chain_id or genesis_hash"
    )]
    WrongChain { found: String, expected: String },
    #[error(
        "the node's fork id is not that of its genesis, so it would refuse what is signed here"
    )]
    ForkId,
    #[error(
        "the node has no receipts of block {0}, so it could prove no payment; start it so that tx.getTransactionReceipt gives a status, as the manual says"
    )]
    NoReceipts(u64),
    #[error("{0}; an Animica node's URL ends in /rpc")]
    Chain(ChainError),
}

impl From<ChainError> for ConnectError {
    fn from(error: ChainError) -> Self {
        Self::Chain(error)
    }
}

impl From<Unconnected<Claimed>> for ConnectError {
    fn from(cause: Unconnected<Claimed>) -> Self {
        match cause {
            Unconnected::Url(position) => Self::Url(position),
            Unconnected::WrongChain { expected, found, .. } => {
                Self::WrongChain { found: found.to_string(), expected: expected.to_string() }
            }
            Unconnected::Silent(error) => error.into(),
        }
    }
}
