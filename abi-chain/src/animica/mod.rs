//! The Animica chain and its coin, ANM. It needs the feature `animica`.
//!
//! Payers sign whole transactions with ML-DSA-65, and pay their own chain fees. The chain has no nonces, so a
//! transfer's 32-byte memo serves as one here.
//!
//! ```
//! # use std::sync::Arc;
//! # use abi_core::{Clock, Transport};
//! use abi_chain::animica::{AnmChain, AnmConfig, AnmKey, AnmVault};
//!
//! # async fn connect(
//! #     seed: &str, transport: Arc<dyn Transport>, clock: Arc<dyn Clock>,
//! # ) -> Result<(AnmChain, AnmVault), Box<dyn std::error::Error>> {
//! let chain = AnmChain::connect(AnmConfig::new("http://127.0.0.1:8545/rpc"), transport, clock).await?;
//! let escrow = AnmVault::new(&chain, seed.parse::<AnmKey>()?);
//! # Ok((chain, escrow))
//! # }
//! ```

mod archive;
mod blocks;
mod config;
mod envelope;
mod identity;
mod key;
mod node;
mod outcome;
#[cfg(test)]
mod tests;
mod transaction;
mod vault;

use std::{fmt, sync::Arc};

use abi_core::chain::{
    Broadcast, ChainError, Direct, Finding, GasPrice, Query, Receipt, SignedTransaction, Signer,
    Spend, Status,
};
use abi_core::{Account, Asset, Chain, Clock, Network, Refusal, Transfer, Transport};
use alloy_primitives::B256;
use async_trait::async_trait;
use serde_json::{Map, Value};

use self::{blocks::KEPT, node::Node, outcome::Observer, transaction::GAS_PRICE};
pub use self::{
    config::{AnmConfig, ConnectError},
    identity::Identity,
    key::{AnmKey, AnmSigner, SeedError},
    transaction::{Body, Transaction},
    vault::{AnmVault, SigningTerms},
};

/// Atomic units per ANM, as a power of ten.
pub const DECIMALS: u8 = 9;

/// ANM on the network with that id.
pub fn asset(network: Network) -> Asset {
    let (name, version) = ("ANM".into(), String::new());
    Asset { network, address: Account::Anm, name, version, decimals: DECIMALS }
}

/// One Animica network, reached over JSON-RPC. Clones are cheap, and share what they have read.
#[derive(Clone)]
pub struct AnmChain {
    assets: [Asset; 1],
    identity: Identity,
    observer: Arc<Observer>,
}

impl AnmChain {
    /// Checks the chain's identity, and that the node has the receipts of its newest blocks. At least one of the RPC URLs must answer.
    pub async fn connect(
        config: AnmConfig,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        config.check()?;
        let node = Node::connect(&config.rpc_urls, &transport, clock.clone()).await?;
        let identity = config.accept(node.identity())?;
        let observer = Arc::new(Observer::new(node, &config, clock));
        observer.head().await?;
        if let Some(height) = observer.unprovable().await? {
            return Err(ConnectError::NoReceipts(height));
        }
        Ok(Self { assets: [asset(identity.network())], identity, observer })
    }

    /// Which chain it is.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    fn decode(&self, transfer: &Transfer) -> Result<Transaction, Refusal> {
        let transaction = Transaction::decode(&transfer.signature)?;
        (transaction.transfer(&self.identity)? == *transfer)
            .then_some(transaction)
            .ok_or(Refusal::Transaction)
    }
}

impl fmt::Debug for AnmChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnmChain").field("identity", &self.identity).finish_non_exhaustive()
    }
}

impl Direct for AnmChain {
    fn read(&self, raw: &[u8]) -> Result<Transfer, Refusal> {
        Transaction::decode(raw)?.transfer(&self.identity)
    }

    fn transaction(&self, transfer: &Transfer) -> Result<SignedTransaction, Refusal> {
        let transaction = self.decode(transfer)?;
        Ok(SignedTransaction {
            hash: transaction.hash(),
            raw: transfer.signature.clone(),
            max_gas_price: u128::from(transaction.body.gas_price).into(),
            max_fee: transaction.body.max_fee(),
        })
    }

    fn signing_terms(&self) -> Map<String, Value> {
        SigningTerms::new(self.identity, self.observer.known_height()).into()
    }
}

#[async_trait]
impl Chain for AnmChain {
    fn network(&self) -> &Network {
        &self.assets[0].network
    }

    fn assets(&self) -> &[Asset] {
        &self.assets
    }

    fn direct(&self) -> Option<&dyn Direct> {
        Some(self)
    }

    fn authenticate(&self, transfer: &Transfer) -> Result<Signer, Refusal> {
        let transaction = self.decode(transfer)?;
        let (hash, verified) = (transaction.hash(), &self.observer.verified);
        if verified.get(&hash).is_none() {
            transaction.verify(&self.identity)?;
            verified.insert(hash, ());
        }
        // A node is slow to say that it does not know an old one, so those wait in the wallets' line.
        let is_old =
            transaction.body.valid_after.saturating_add(KEPT) <= self.observer.known_height();
        Ok(if is_old { Signer::Wallet } else { Signer::Key })
    }

    async fn inspect(&self, queries: &[Query]) -> Vec<Result<Finding, ChainError>> {
        let cases: Vec<_> = queries.iter().map(|it| (it, self.decode(&it.transfer))).collect();
        self.observer.inspect(&cases).await
    }

    async fn status(&self) -> Result<Status, ChainError> {
        let (height, final_height) = self.observer.depths(self.observer.head().await?.height);
        if let Some(height) = self.observer.unprovable().await? {
            tracing::error!(error = %ConnectError::NoReceipts(height), "no ANM payment is taken");
        }
        let price = GAS_PRICE.into();
        let gas_price = Some(GasPrice { current: price, max: price, tip: price });
        Ok(Status { height, final_height, gas_price, senders: Vec::new() })
    }

    async fn broadcast(&self, transaction: &SignedTransaction) -> Result<Broadcast, ChainError> {
        self.observer.node.broadcast(&transaction.raw).await
    }

    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, ChainError> {
        Ok(self.observer.receipt(hash).await?.map(|spend| spend.receipt))
    }

    async fn trace(
        &self,
        transfer: &Transfer,
        from_height: u64,
    ) -> Result<Option<Spend>, ChainError> {
        self.observer.trace(transfer, self.decode(transfer).ok().as_ref(), from_height).await
    }

    async fn block_hash(&self, height: u64) -> Result<Option<B256>, ChainError> {
        self.observer.node.block_hash(height).await
    }
}
