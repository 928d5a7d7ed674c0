//! EVM networks with EIP-3009 tokens and EIP-1559 fees.
//!
//! ```
//! # use std::sync::Arc;
//! # use abi_core::{Address, Clock, Transport};
//! use abi_chain::evm::{EvmChain, EvmConfig, LocalKey};
//!
//! # async fn connect(
//! #     token: Address, key: &str, transport: Arc<dyn Transport>, clock: Arc<dyn Clock>,
//! # ) -> Result<EvmChain, Box<dyn std::error::Error>> {
//! let mut config = EvmConfig::new("https://sepolia.base.org", token, key.parse::<LocalKey>()?);
//! config.chain_id = Some(84532);
//! let chain = EvmChain::connect(config, transport, clock).await?;
//! # Ok(chain)
//! # }
//! ```

mod config;
mod connect;
mod contracts;
mod gas;
mod inspect;
mod key;
mod lens;
mod logs;
mod node_error;
mod price_feed;
mod receipt;
mod rpc;
mod signature;
mod status;
#[cfg(test)]
mod tests;
mod token;
mod transaction;
mod vault;
mod verdict;

use std::{fmt, sync::Arc};

use abi_core::chain::{
    Broadcast, ChainError, Draft, Finding, GasPrice, Plan, Query, Receipt, SignedTransaction,
    Signer, Spend, Status,
};
use abi_core::{
    Account, Asset, Chain, Clock, Network, Notes, ProofId, Refusal, Timestamp, Transfer,
};
use alloy_primitives::B256;
use async_trait::async_trait;

pub use self::config::{AssetConfig, ConnectError, EvmConfig};
pub use self::key::{KeyError, LocalKey, recover};
pub use self::logs::EvmLogs;
pub use self::price_feed::PriceFeed;
pub use self::signature::signing_hash;
pub use self::vault::{EvmVault, authorize};
use self::{gas::GasRules, receipt::Search, rpc::Rpc, token::Token};

/// One EVM network, reached over JSON-RPC.
pub struct EvmChain {
    config: EvmConfig,
    rpc: Rpc,
    clock: Arc<dyn Clock>,
    network: Network,
    assets: Vec<Asset>,
    tokens: Vec<Token>,
    has_multicall: bool,
    gas_rules: GasRules,
    /// Plain keys whose accounts have had code (EIP-7702).
    delegated: Notes<Account, ()>,
    /// Searches of the logs that one call did not finish.
    searches: Notes<ProofId, Search>,
}

impl EvmChain {
    /// Whether the chain has Multicall3, through which payments share a transaction.
    pub fn has_multicall(&self) -> bool {
        self.has_multicall
    }

    /// The time of the newest block.
    pub async fn head_time(&self) -> Result<Timestamp, ChainError> {
        Ok(Timestamp::from_seconds(status::latest_header(&self.rpc).await?.timestamp.to()))
    }

    fn token(&self, asset: Account) -> Option<&Token> {
        self.tokens.iter().find(|token| asset == token.address.into())
    }
}

impl fmt::Debug for EvmChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EvmChain")
            .field("network", &self.network)
            .field("config", &self.config)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Chain for EvmChain {
    fn network(&self) -> &Network {
        &self.network
    }

    fn assets(&self) -> &[Asset] {
        &self.assets
    }

    fn authenticate(&self, transfer: &Transfer) -> Result<Signer, Refusal> {
        if transfer.network != self.network {
            return Err(Refusal::Network);
        }
        let token = self.token(transfer.asset).ok_or(Refusal::Asset)?;
        Ok(match signature::authenticate(token.domain, transfer)? {
            Signer::Key if self.delegated.get(&transfer.from).is_some() => Signer::Delegated,
            signer => signer,
        })
    }

    async fn inspect(&self, queries: &[Query]) -> Vec<Result<Finding, ChainError>> {
        inspect::inspect(self, queries).await
    }

    async fn status(&self) -> Result<Status, ChainError> {
        status::status(self).await
    }

    fn join(&self, first: &Plan, second: &Plan) -> Option<Plan> {
        transaction::join(self, first, second)
    }

    async fn sign(&self, draft: Draft<'_>) -> Result<(SignedTransaction, usize), ChainError> {
        transaction::sign(self, draft).await
    }

    async fn replace(
        &self,
        sender: Account,
        old: &SignedTransaction,
        market: GasPrice,
        empty: bool,
    ) -> Result<Option<SignedTransaction>, ChainError> {
        transaction::replace(self, sender, old, market, empty).await
    }

    async fn broadcast(&self, transaction: &SignedTransaction) -> Result<Broadcast, ChainError> {
        transaction::broadcast(self, transaction).await
    }

    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, ChainError> {
        receipt::receipt(self, hash).await
    }

    async fn trace(
        &self,
        transfer: &Transfer,
        from_height: u64,
    ) -> Result<Option<Spend>, ChainError> {
        receipt::trace(self, transfer, from_height).await
    }

    async fn block_hash(&self, height: u64) -> Result<Option<B256>, ChainError> {
        Ok(status::header_at(&self.rpc, height).await?.map(|header| header.hash))
    }
}
