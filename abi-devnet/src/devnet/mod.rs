//! Drives a chain through JSON-RPC alone, so that it may be a [`Node`] or anvil.

mod control;
mod send;
mod setup;
#[cfg(test)]
mod tests;
mod token;
mod wallets;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use abi_core::transport::Transport;
use alloy_primitives::{Address, B256, Bytes, U64, address};
use alloy_sol_types::SolCall;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Mutex;

pub use self::control::PendingTransaction;
pub use self::setup::{Setup, TokenKind, TokenSpec};
pub use self::token::Transfer;
pub use self::wallets::{Delegate, UndeployedWallet, WALLET_FACTORY};
use crate::jsonrpc::{self, Call};
use crate::keys::MNEMONIC_KEYS;
use crate::{Error, FINALITY_DEPTH, Node, address_of, contracts};

/// Where Multicall3 is, here as on real chains.
pub const MULTICALL3: Address = address!("0xcA11bde05977b3631167028862bE2a173976CA11");

/// Signs the helpers' own transactions, so that they use up no test account's nonces.
const ADMIN_KEY: B256 = B256::repeat_byte(0xad);

const ETHER: u128 = 10u128.pow(18);

/// A chain with a token on it, and the means to steer both. Clones share the chain.
#[derive(Clone)]
pub struct Devnet {
    shared: Arc<Shared>,
    token: Arc<TokenSpec>,
}

struct Shared {
    transport: Arc<dyn Transport>,
    url: String,
    chain_id: u64,
    /// Whether it was only attached to, so that gas may cost anything.
    is_foreign: bool,
    /// Held from reading a nonce until the transaction with it is in.
    sending: Mutex<()>,
    wallets_made: AtomicU64,
}

impl Devnet {
    /// [`Setup::usdg`] on a new [`Node`].
    pub async fn usdg() -> Result<Self, Error> {
        Self::start(Setup::usdg()).await
    }

    /// [`Setup::usdc`] on a new [`Node`].
    pub async fn usdc() -> Result<Self, Error> {
        Self::start(Setup::usdc()).await
    }

    /// Any set-up on a new [`Node`].
    pub async fn start(setup: Setup) -> Result<Self, Error> {
        Self::install(Arc::new(Node::new(setup.chain_id)), Node::URL, setup).await
    }

    /// Puts the contracts on the fresh node at `url`, and gives each of the first ten
    /// [test keys](crate::test_key) 10,000 ether and 1,000,000 whole tokens.
    ///
    /// It then mines until all that is final, so that no reorg or lagging read gets behind it.
    pub async fn install(
        transport: Arc<dyn Transport>,
        url: &str,
        setup: Setup,
    ) -> Result<Self, Error> {
        let Setup { chain_id, token, multicall } = setup;
        let devnet = Self::connect(transport, url, token, false).await?;
        let actual = devnet.chain_id();
        if actual != chain_id {
            return Err(Error::WrongChain { expected: chain_id, actual });
        }
        devnet.fund_gas(address_of(ADMIN_KEY), 1_000_000_000 * ETHER).await?;
        for key in MNEMONIC_KEYS {
            devnet.fund_gas(address_of(key), 10_000 * ETHER).await?;
        }
        devnet.set_hex_code(MULTICALL3, if multicall { contracts::MULTICALL } else { "" }).await?;
        devnet.set_hex_code(WALLET_FACTORY, contracts::WALLET_FACTORY).await?;
        devnet.install_token().await?;
        devnet.mine(FINALITY_DEPTH).await?;
        Ok(devnet)
    }

    /// Any node, such as a public testnet's, on which nothing is installed. Only what sends
    /// transactions or reads works there. Follow it with [`Self::with_usdg`] or [`Self::deploy_usdg`].
    pub async fn attach(transport: Arc<dyn Transport>, url: &str) -> Result<Self, Error> {
        Self::connect(transport, url, TokenSpec::usdg(), true).await
    }

    async fn connect(
        transport: Arc<dyn Transport>,
        url: &str,
        token: TokenSpec,
        is_foreign: bool,
    ) -> Result<Self, Error> {
        let id = jsonrpc::call(&*transport, url, &Call::new("eth_chainId", json!([]))).await?;
        let shared = Shared {
            transport,
            url: url.to_owned(),
            chain_id: serde_json::from_value::<U64>(id).map_err(Error::malformed)?.to(),
            is_foreign,
            sending: Mutex::new(()),
            wallets_made: 0.into(),
        };
        Ok(Self { shared: Arc::new(shared), token: Arc::new(token) })
    }

    /// The chain's id.
    pub fn chain_id(&self) -> u64 {
        self.shared.chain_id
    }

    /// What reaches the node.
    pub fn transport(&self) -> Arc<dyn Transport> {
        self.shared.transport.clone()
    }

    /// The URL to use with [`Self::transport`]. For a node in the process it is [`Node::URL`].
    pub fn url(&self) -> &str {
        &self.shared.url
    }

    /// Makes any JSON-RPC call.
    pub async fn rpc(&self, method: &str, params: Value) -> Result<Value, Error> {
        jsonrpc::call(&*self.shared.transport, self.url(), &Call::new(method, params)).await
    }

    /// Calls a contract at the latest block, with no transaction.
    pub async fn call<C: SolCall>(&self, to: Address, call: C) -> Result<C::Return, Error> {
        let request = json!({ "to": to, "data": Bytes::from(call.abi_encode()) });
        let output: Bytes = self.request("eth_call", json!([request, "latest"])).await?;
        C::abi_decode_returns(&output).map_err(Error::malformed)
    }

    async fn request<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<T, Error> {
        serde_json::from_value(self.rpc(method, params).await?).map_err(Error::malformed)
    }

    async fn command(&self, method: &str, params: Value) -> Result<(), Error> {
        self.rpc(method, params).await.map(drop)
    }
}
