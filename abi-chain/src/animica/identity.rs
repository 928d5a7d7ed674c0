//! What tells one Animica chain from another. Every signature covers it.

use std::{fmt, time::Duration};

use abi_core::Network;
use alloy_primitives::{B256, b256};
use serde::Deserialize;

/// A chain's id and its first block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Identity {
    pub chain_id: u64,
    pub genesis_hash: B256,
}

impl Identity {
    /// The main network, `animica:1`.
    pub const MAINNET: Self = Self {
        chain_id: 1,
        genesis_hash: b256!("a0892158cf997c56e91d0aa12e60c36037dae34800a2b54111a8fa17ec88b7de"),
    };

    /// Its CAIP-2 id.
    pub fn network(&self) -> Network {
        Network::animica(self.chain_id)
    }

    /// The CRC-32 of the genesis hash.
    pub fn fork_id(&self) -> u32 {
        crc32fast::hash(&self.genesis_hash[..])
    }
}

/// An identity as a node gives it.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claimed {
    pub(super) chain_id: u64,
    pub(super) genesis_hash: B256,
    pub(super) fork_id: u32,
}

impl fmt::Display for Claimed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with genesis {}", self.chain_id, self.genesis_hash)
    }
}

impl crate::rpc::Identity for Claimed {
    const METHOD: &str = "chain.getChainIdentity";
    const STANDSTILL: Duration = Duration::from_mins(10);
}
