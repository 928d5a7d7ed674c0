//! Tests against the devnet's EVM. Whether money moved is always read from the chain.

mod connecting;
mod keys;
mod proof;
mod rpc;
mod sending;
mod wallets;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use abi_core::chain::{
    Broadcast, Draft, Finding, Need, Plan, Query, Receipt, SignedTransaction, Signer,
};
use abi_core::transport::{Exchange, TransportError};
use abi_core::{Chain, Clock, Refusal, Timestamp, Transfer, Transport};
use abi_devnet::{Devnet, Faults, Setup, address_of, test_key};
use alloy_primitives::{Address, B256, U256};
use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{ConnectError, EvmChain, EvmConfig, LocalKey, signing_hash};

const RELAYER: usize = 9;
const SHOP: Address = Address::repeat_byte(0x51);
const PRICE: u128 = 10_000;
const GWEI: u128 = 1_000_000_000;

fn account(key: usize) -> Address {
    address_of(test_key(key))
}

fn both_tokens() -> [Setup; 2] {
    [Setup::usdg(), Setup::usdc()]
}

/// The wall clock, except that sleeping moves it on at once.
#[derive(Default)]
struct SkippingClock(AtomicU64);

#[async_trait]
impl Clock for SkippingClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.0.load(Relaxed)) + SystemTime::UNIX_EPOCH.elapsed().unwrap()
    }

    async fn sleep(&self, duration: Duration) {
        self.0.fetch_add(duration.as_millis() as u64, Relaxed);
    }
}

/// Lets a test edit each reply, given the request.
struct Rewriting<F>(Arc<dyn Transport>, F);

#[async_trait]
impl<F: Fn(&Value, &mut Value) + Send + Sync + 'static> Transport for Rewriting<F> {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let request = serde_json::from_slice(exchange.request.body()).unwrap();
        Ok(self.0.send(exchange).await?.map(|body| {
            let mut reply = serde_json::from_slice(&body).unwrap();
            self.1(&request, &mut reply);
            reply.to_string().into()
        }))
    }
}

fn config(devnet: &Devnet) -> EvmConfig {
    let relayer = LocalKey::from_bytes(test_key(RELAYER)).unwrap();
    EvmConfig::new(devnet.url(), devnet.token().address, relayer)
}

async fn connect(config: EvmConfig, via: Arc<dyn Transport>) -> Result<EvmChain, ConnectError> {
    EvmChain::connect(config, via, Arc::new(SkippingClock::default())).await
}

struct Rig {
    devnet: Devnet,
    faults: Faults,
    chain: EvmChain,
    nonces: AtomicU64,
}

impl Rig {
    async fn new(setup: Setup) -> Self {
        Self::configured(setup, |_| {}).await
    }

    async fn configured(setup: Setup, edit: impl FnOnce(&mut EvmConfig)) -> Self {
        let devnet = Devnet::start(setup).await.unwrap();
        let mut config = config(&devnet);
        edit(&mut config);
        Self::over(devnet.transport(), devnet, config).await
    }

    async fn rewriting(edit: impl Fn(&Value, &mut Value) + Send + Sync + 'static) -> Self {
        let devnet = Devnet::usdg().await.unwrap();
        let config = config(&devnet);
        Self::over(Arc::new(Rewriting(devnet.transport(), edit)), devnet, config).await
    }

    async fn over(transport: Arc<dyn Transport>, devnet: Devnet, config: EvmConfig) -> Self {
        let faults = Faults::new(transport);
        let chain = connect(config, faults.transport()).await.unwrap();
        faults.reset_counts();
        Self { devnet, faults, chain, nonces: 0.into() }
    }

    fn now(&self) -> u64 {
        self.chain.clock.now().seconds()
    }

    fn payment(&self, key: usize) -> Transfer {
        self.signed(key, |_| {})
    }

    /// A payment of [`PRICE`] from the key to [`SHOP`], edited and then signed by that key.
    fn signed(&self, key: usize, edit: impl FnOnce(&mut Transfer)) -> Transfer {
        let mut transfer = Transfer {
            network: self.chain.network().clone(),
            asset: self.devnet.token().address.into(),
            from: account(key).into(),
            to: SHOP.into(),
            amount: PRICE.into(),
            valid_after: U256::ZERO,
            valid_before: U256::from(self.now() + 3600),
            nonce: alloy_primitives::keccak256(self.nonces.fetch_add(1, Relaxed).to_be_bytes()),
            signature: Default::default(),
        };
        edit(&mut transfer);
        let asset = self.chain.assets().iter().find(|asset| asset.address == transfer.asset);
        let hash = signing_hash(asset.unwrap(), &transfer).unwrap();
        transfer.signature = abi_devnet::sign(test_key(key), hash).unwrap().as_bytes().into();
        transfer
    }

    fn query(&self, transfer: &Transfer, need: Need) -> Query {
        let signer = self.chain.authenticate(transfer).unwrap();
        Query { transfer: Arc::new(transfer.clone()), signer, need }
    }

    async fn inspect(&self, transfers: &[Transfer], need: Need) -> Vec<Finding> {
        let queries: Vec<_> = transfers.iter().map(|transfer| self.query(transfer, need)).collect();
        self.chain.inspect(&queries).await.into_iter().map(Result::unwrap).collect()
    }

    async fn refusals(&self, transfers: &[Transfer]) -> Vec<Option<Refusal>> {
        let findings = self.inspect(transfers, Need::Verdict).await;
        findings.into_iter().map(|finding| finding.verdict.err()).collect()
    }

    async fn refusal(&self, transfer: &Transfer) -> Option<Refusal> {
        self.refusals(std::slice::from_ref(transfer)).await[0]
    }

    async fn plans(&self, transfers: &[Transfer]) -> Vec<Plan> {
        let findings = self.inspect(transfers, Need::Plan).await;
        findings.into_iter().map(|finding| finding.verdict.unwrap().unwrap()).collect()
    }

    async fn draft<'a>(&self, plans: &'a [Plan]) -> Draft<'a> {
        let status = self.chain.status().await.unwrap();
        let (sender, price) = (status.senders[0], status.gas_price.unwrap());
        let (sequence, funds) = (sender.next_sequence, sender.balance);
        Draft { sender: sender.account, sequence, plans, price, funds }
    }

    async fn sign(&self, plans: &[Plan]) -> (SignedTransaction, usize) {
        self.chain.sign(self.draft(plans).await).await.unwrap()
    }

    async fn send(&self, transaction: &SignedTransaction) -> Receipt {
        assert_eq!(self.chain.broadcast(transaction).await, Ok(Broadcast::Accepted));
        self.chain.receipt(transaction.hash).await.unwrap().unwrap()
    }

    /// Takes one payment all the way.
    async fn settle(&self, transfer: &Transfer) -> Receipt {
        let plans = self.plans(std::slice::from_ref(transfer)).await;
        self.send(&self.sign(&plans).await.0).await
    }

    async fn takings(&self) -> u128 {
        self.devnet.balance(SHOP).await.unwrap()
    }

    async fn mined(&self, hash: B256) -> Value {
        self.devnet.rpc("eth_getTransactionByHash", json!([hash])).await.unwrap()
    }

    fn signer(&self, transfer: &Transfer) -> Result<Signer, Refusal> {
        self.chain.authenticate(transfer)
    }
}
