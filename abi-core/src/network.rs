//! Networks and assets, named the same way on every kind of chain.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::Account;

/// A CAIP-2 network id, such as `eip155:8453`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Network(Arc<str>);

impl Network {
    /// The network with this CAIP-2 id.
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    /// The EVM network with this chain id.
    pub fn evm(chain_id: u64) -> Self {
        Self(format!("eip155:{chain_id}").into())
    }

    /// Its chain id, if it is an EVM network.
    pub fn chain_id(&self) -> Option<u64> {
        self.0.strip_prefix("eip155:")?.parse().ok()
    }

    /// The Animica network with this chain id. The main one has 1.
    pub fn animica(chain_id: u64) -> Self {
        Self(format!("animica:{chain_id}").into())
    }

    /// Whether `account` is of the kind that holds money here.
    pub fn has(&self, account: Account) -> bool {
        match account {
            Account::Evm(_) => self.chain_id().is_some(),
            Account::Animica(_) => self.is_animica(),
            Account::Anm => false,
        }
    }

    /// Whether it is an Animica network.
    pub fn is_animica(&self) -> bool {
        self.0.starts_with("animica:")
    }

    /// The CAIP-2 id.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A token or a coin on one network, with the signing domain that its payers use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asset {
    /// Where it lives.
    pub network: Network,
    /// Its contract, or [`Account::Anm`].
    pub address: Account,
    /// The name in its EIP-712 domain, or the coin's.
    pub name: String,
    /// The version in its EIP-712 domain. A coin has none.
    pub version: String,
    /// Atomic units per whole unit, as a power of ten.
    pub decimals: u8,
}
