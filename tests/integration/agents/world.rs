//! The reference contracts on a chain, and servers that index them.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use abi_agents::{Index, ask::Model, blobs::Blob, reference::Reference};
use abi_chain::evm::{EvmChain, EvmLogs, LocalKey};
use abi_core::{
    Address, B256, Transport, U256, async_trait,
    transport::{Exchange, TransportError},
};
use abi_devnet::{
    Devnet, Faults, MULTICALL3, Setup,
    protocol::{Agent, Protocol, calls::Registry},
    test_key,
};
use abi_http::{App, Indexed};
use abi_store_sql::SqlStore;
use abi_x402::gateway;
use alloy_sol_types::{SolCall, sol};
use axum::Router;
use bytes::Bytes;
use http::Response;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::rig::{Call, Disk, TestClock, Through, asset_of, evm_config, node, until};

pub(crate) const HOUR: u64 = 60 * 60;
pub(crate) const DAY: u64 = 24 * HOUR;
pub(crate) const GATEWAY_KEY: usize = 403;
pub(crate) const CENT: u128 = 10_000;

sol! {
    struct Step { address target; bytes data; }
    function tryAggregate(bool requireSuccess, Step[] steps);
}

/// Strangers' servers, each of which gives a status and a body or location. Any other never answers.
#[derive(Default)]
pub(crate) struct Web(Mutex<HashMap<String, (u16, String)>>, Mutex<HashMap<&'static str, Router>>);

impl Web {
    pub(crate) fn set(&self, url: &str, status: u16, body: impl ToString) {
        self.0.lock().insert(url.into(), (status, body.to_string()));
    }

    /// Puts a whole server on a host.
    pub(crate) fn mount(&self, host: &'static str, router: Router) {
        self.1.lock().insert(host, router);
    }
}

#[async_trait]
impl Transport for Web {
    async fn send(&self, exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        let host = exchange.request.uri().host().unwrap();
        assert_eq!(
            exchange.operator_chosen,
            host == "api.anthropic.com",
            "only a stranger's URL is guarded"
        );
        let (mounted, limit) = (self.1.lock().get(host).cloned(), exchange.max_response_bytes);
        if let Some(router) = mounted {
            let response = Through(router).send(exchange).await?;
            return if response.body().len() > limit {
                Err(TransportError::TooLarge(limit))
            } else {
                Ok(response)
            };
        }
        let page = self.0.lock().get(&exchange.request.uri().to_string()).cloned();
        let Some((status, body)) = page else { return std::future::pending().await };
        let response = Response::builder().status(status);
        let response = if status == 302 { response.header("location", &body) } else { response };
        Ok(response.body(body.into()).unwrap())
    }
}

pub(crate) struct World {
    pub(crate) devnet: Devnet,
    pub(crate) protocol: Protocol,
    pub(crate) clock: TestClock,
    pub(crate) web: Arc<Web>,
    /// Every server starts with these.
    pub(crate) gateway: gateway::Config,
    pub(crate) model: Option<Model>,
    pub(crate) per_ip: Option<NonZeroU32>,
    blobs: Mutex<Vec<Blob>>,
}

impl World {
    /// The chain's clock runs ahead of the servers', so it alone decides each window.
    pub(crate) async fn new() -> Self {
        let clock = TestClock::new();
        Self::on(node::start(Setup::usdg(), clock).await, clock).await
    }

    pub(crate) async fn on(devnet: Devnet, clock: TestClock) -> Self {
        let protocol = Protocol::deploy(&devnet, test_key(0)).await.unwrap();
        let mut gateway = gateway::Config::default();
        gateway.key = Some(Arc::new(LocalKey::from_bytes(test_key(GATEWAY_KEY)).unwrap()));
        Self {
            devnet,
            protocol,
            clock,
            web: Arc::default(),
            gateway,
            model: None,
            per_ip: None,
            blobs: Mutex::default(),
        }
    }

    pub(crate) async fn head_time(&self) -> u64 {
        self.block("latest".into()).await.1
    }

    /// The height and time of a transaction's block.
    pub(crate) async fn place(&self, transaction: B256) -> (u64, u64) {
        self.block(self.devnet.receipt(transaction).await.unwrap().unwrap()["blockNumber"].take())
            .await
    }

    async fn block(&self, which: Value) -> (u64, u64) {
        let block = self.devnet.rpc("eth_getBlockByNumber", json!([which, false])).await.unwrap();
        let number = |field: &str| block[field].as_str().unwrap().parse::<U256>().unwrap().to();
        (number("number"), number("timestamp"))
    }

    pub(crate) fn publish(&self, document: Value) -> String {
        let blob = Blob::new(document.to_string().as_bytes()).unwrap();
        self.blobs.lock().push_mut(blob).uri("https://any.example")
    }

    /// Its operator is that test key. It is in no arena, and buys back with a quarter.
    pub(crate) async fn launch(&self, operator: usize, ticker: &str, uri: &str) -> Agent {
        self.protocol.launch(test_key(operator), ticker, uri, 2_500, 0).await.unwrap()
    }

    pub(crate) async fn set_metadata(&self, operator: usize, id: u32, uri: &str) {
        let call = Registry::setMetadataCall { id, uri: uri.into() };
        self.devnet.execute(test_key(operator), self.protocol.registry, call).await.unwrap();
    }

    pub(crate) async fn pay(&self, payer: usize, agent: &Agent, cents: u128) -> B256 {
        self.protocol.pay(test_key(payer), agent, cents * CENT).await.unwrap()
    }

    pub(crate) async fn govern(&self, contract: Address, call: impl SolCall) -> B256 {
        self.protocol.govern(contract, call).await.unwrap()
    }

    /// Makes the calls in one transaction, as Multicall3.
    pub(crate) async fn batch(&self, calls: Vec<(Address, Vec<u8>)>) -> B256 {
        let steps = calls.into_iter().map(|(target, data)| Step { target, data: data.into() });
        self.govern(MULTICALL3, tryAggregateCall::new((true, steps.collect()))).await
    }

    /// A server with an empty database, once it has caught up.
    pub(crate) async fn serve(&self) -> Server {
        let server = self.start(Disk::store(self.clock, false).await, |_| {}).await;
        server.catch_up().await;
        server
    }

    /// `prepare` may set faults before the first request.
    pub(crate) async fn start(
        &self,
        store: Arc<SqlStore<Disk>>,
        prepare: impl FnOnce(&Faults),
    ) -> Server {
        let blobs = self.blobs.lock().clone();
        for blob in blobs {
            blob.keep(&*store, u64::MAX).await.unwrap();
        }
        let (devnet, clock) = (self.devnet.clone(), Arc::new(self.clock));
        let (faults, urls) = (Faults::new(devnet.transport()), [devnet.url().to_owned()]);
        let logs = EvmLogs::connect(&urls, devnet.chain_id(), faults.transport(), clock.clone());
        let logs = Arc::new(logs.await.unwrap());
        prepare(&faults);
        let deployment = self.protocol.deployment();
        let decoder = Reference::new(&deployment).unwrap();
        let mut setup =
            abi_agents::Setup::new(deployment, decoder, store.clone(), logs, self.web.clone());
        (setup.blob_capacity, setup.model) = (6 << 20, self.model.clone());
        let (index, workers) = Index::start(setup, clock.clone()).await.unwrap();

        let chain = EvmChain::connect(evm_config(&devnet), devnet.transport(), clock.clone());
        let app = App::builder(store.clone())
            .clock(clock)
            .chain(chain.await.unwrap())
            .per_ip(self.per_ip);
        let directory = Indexed(index.clone());
        let mut selling =
            gateway::Setup::new(asset_of(&devnet), directory, store.clone(), self.web.clone());
        selling.config = self.gateway.clone();
        let app = app.agents(index.clone(), workers).gateway(selling).build().await.unwrap();
        Server {
            router: app.router,
            workers: tokio::spawn(app.workers),
            index,
            store,
            faults,
            devnet,
        }
    }
}

pub(crate) struct Server {
    pub(crate) router: Router,
    pub(crate) index: Index,
    pub(crate) store: Arc<SqlStore<Disk>>,
    /// Between the indexer and the chain.
    pub(crate) faults: Faults,
    devnet: Devnet,
    workers: JoinHandle<()>,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.workers.abort();
    }
}

impl Server {
    pub(crate) fn call(&self, path: &str) -> Call {
        Call::get(&self.router, path)
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        let reply = self.call(path).await;
        assert_eq!(reply.status, 200, "{path}: {}", reply.text);
        reply.json
    }

    /// One field of each item of a list.
    pub(crate) async fn each(&self, path: &str, field: &str) -> Value {
        self.get(path).await["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it[field].clone())
            .collect()
    }

    /// After a reorg, the head must be higher than any that was indexed.
    pub(crate) async fn catch_up(&self) {
        let head = self.devnet.block_number().await.unwrap();
        until("the index is level with the chain", async || {
            let health = self.index.health();
            health.ok && health.indexed_block >= Some(head)
        })
        .await;
        // Lets the stream follow.
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Like `assert_eq!` on JSON, but numbers are compared to 15 digits, and 1 and 1.0 are equal.
#[track_caller]
pub(crate) fn assert_json(found: &Value, wanted: Value) {
    fn plain(value: &Value) -> Value {
        match value {
            Value::Number(number) => json!([format!("{:.14e}", number.as_f64().unwrap())]),
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, it)| (key.clone(), plain(it))).collect()
            }
            other => other.clone(),
        }
    }
    assert!(plain(found) == plain(&wanted), "found  {found}\nwanted {wanted}");
}
