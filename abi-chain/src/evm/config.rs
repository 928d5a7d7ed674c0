//! What an operator chooses, and what can be wrong with it.

use std::{collections::HashSet, fmt, hash::Hash, num::NonZeroU64, sync::Arc};

use abi_core::{Key, chain::ChainError};
use alloy_primitives::Address;

const DEFAULT_MAX_GAS_PRICE: u128 = 100_000_000_000;
const DEFAULT_WALLET_GAS: u64 = 1_000_000;

/// A failed rehearsal may use twice this, and must still fit in one `eth_call`.
const MAX_WALLET_GAS: u64 = 5_000_000;

/// How to reach one EVM network, and what to serve on it.
#[derive(Clone)]
#[non_exhaustive]
pub struct EvmConfig {
    /// JSON-RPC endpoints. The first is used until it fails, then the next. They are never shown.
    pub rpc_urls: Vec<String>,
    /// The EIP-3009 tokens to serve.
    pub assets: Vec<AssetConfig>,
    /// The keys that send transactions and pay for gas. Nothing else may use them.
    pub relayers: Vec<Arc<dyn Key>>,
    /// The chain id that every endpoint must have. By default, that of the first to answer.
    pub chain_id: Option<u64>,
    /// How many blocks make a transaction count, its own included. By default 1.
    pub confirmations: u64,
    /// How many blocks put a transaction beyond any reorg, its own included. By default the node's
    /// `finalized` tag decides. Set it only for a chain that cannot reorg deeper.
    pub final_confirmations: Option<NonZeroU64>,
    /// The most to offer for a unit of gas, in wei. By default 100 gwei.
    pub max_gas_price: u128,
    /// The factories that may deploy a payer's wallet (ERC-6492) at the relayer's cost. By default none.
    pub wallet_factories: Vec<Address>,
    /// The most gas for one wallet's payment, deployment included. By default 1,000,000; at most 5,000,000.
    pub max_wallet_gas: u64,
}

impl EvmConfig {
    /// One endpoint, one token and one relayer, with the defaults.
    pub fn new(rpc_url: impl Into<String>, asset: Address, relayer: impl Key) -> Self {
        Self {
            rpc_urls: vec![rpc_url.into()],
            assets: vec![asset.into()],
            relayers: vec![Arc::new(relayer)],
            ..Self::default()
        }
    }

    pub(super) fn check(&self) -> Result<(), ConnectError> {
        check_list("rpc_urls", self.rpc_urls.iter().map(|url| url.trim()))?;
        check_list("assets", self.assets.iter().map(|asset| asset.address))?;
        check_list("relayers", self.relayers.iter().map(|key| key.address()))?;
        check_range("confirmations", self.confirmations.into(), u64::MAX.into())?;
        check_range("max_gas_price", self.max_gas_price, u128::MAX)?;
        check_range("max_wallet_gas", self.max_wallet_gas.into(), MAX_WALLET_GAS.into())
    }
}

fn check_list<T: Eq + Hash>(
    setting: &'static str,
    mut entries: impl Iterator<Item = T>,
) -> Result<(), ConnectError> {
    let mut seen = HashSet::new();
    match entries.position(|entry| !seen.insert(entry)) {
        Some(index) => Err(ConnectError::Duplicate { setting, position: index + 1 }),
        None if seen.is_empty() => Err(ConnectError::Empty(setting)),
        None => Ok(()),
    }
}

fn check_range(setting: &'static str, value: u128, max: u128) -> Result<(), ConnectError> {
    match value {
        0 => Err(ConnectError::Zero(setting)),
        _ if value > max => Err(ConnectError::TooHigh { setting, max }),
        _ => Ok(()),
    }
}

impl Default for EvmConfig {
    fn default() -> Self {
        Self {
            rpc_urls: Vec::new(),
            assets: Vec::new(),
            relayers: Vec::new(),
            chain_id: None,
            confirmations: 1,
            final_confirmations: None,
            max_gas_price: DEFAULT_MAX_GAS_PRICE,
            wallet_factories: Vec::new(),
            max_wallet_gas: DEFAULT_WALLET_GAS,
        }
    }
}

impl fmt::Debug for EvmConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relayers: Vec<_> = self.relayers.iter().map(|key| key.address()).collect();
        f.debug_struct("EvmConfig")
            .field("rpc_urls", &format_args!("<{} hidden>", self.rpc_urls.len()))
            .field("assets", &self.assets)
            .field("relayers", &relayers)
            .field("chain_id", &self.chain_id)
            .field("confirmations", &self.confirmations)
            .field("max_gas_price", &self.max_gas_price)
            .field("wallet_factories", &self.wallet_factories)
            .field("max_wallet_gas", &self.max_wallet_gas)
            .finish()
    }
}

/// A token. What is left out is read from the chain; what is given is checked against it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AssetConfig {
    /// Its contract.
    pub address: Address,
    /// The name in its EIP-712 domain.
    pub name: Option<String>,
    /// The version in its EIP-712 domain.
    pub version: Option<String>,
    /// Its decimals.
    pub decimals: Option<u8>,
}

impl From<Address> for AssetConfig {
    fn from(address: Address) -> Self {
        Self { address, name: None, version: None, decimals: None }
    }
}

/// Why a network cannot be served. An RPC URL is named only by its position, counted from 1.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum ConnectError {
    #[error("{0} is empty; give at least one")]
    Empty(&'static str),
    #[error("entry {position} of {setting} repeats an earlier one; remove it")]
    Duplicate { setting: &'static str, position: usize },
    #[error("{0} must be at least 1")]
    Zero(&'static str),
    #[error("{setting} must be at most {max}")]
    TooHigh { setting: &'static str, max: u128 },
    #[error("RPC URL {0} is not a URL that begins with http:// or https://")]
    Url(usize),
    #[error("RPC URL {position} serves chain {found}, not {expected}; correct the URL or chain_id")]
    WrongChain { position: usize, expected: u64, found: u64 },
    #[error("this chain has no base fee; only chains with EIP-1559 can be served")]
    NoBaseFee,
    #[error(
        "chain {chain_id} has no contract at {asset}; check the asset's address and the RPC URL"
    )]
    NoContract { asset: Address, chain_id: u64 },
    #[error("{asset} does not answer {function}; only EIP-3009 tokens can be served")]
    MissingFunction { asset: Address, function: &'static str },
    #[error("the EIP-712 domain of {0} could not be worked out; configure its name and version")]
    UnknownDomain(Address),
    #[error("{asset} is configured with {setting} {configured:?}, but the chain has {found:?}")]
    Mismatch { asset: Address, setting: &'static str, configured: String, found: String },
    #[error(transparent)]
    Chain(#[from] ChainError),
}
