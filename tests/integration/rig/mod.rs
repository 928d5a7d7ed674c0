//! A chain, a database and a facilitator, each of which can be made to fail.

pub(crate) mod animica;
pub(crate) mod catalog;
mod client;
pub(crate) mod disk;
pub(crate) mod escrow;
pub(crate) mod node;
mod payments;
pub(crate) mod postgres;
pub(crate) mod process;
mod shop;
mod time;

use std::sync::Arc;

use abi_chain::evm::{EvmChain, EvmConfig, LocalKey};
use abi_core::{Amount, Clock, Transport, ledger::EntryKind};
use abi_devnet::{Devnet, Faults, Setup, test_key};
use abi_http::{App, Builder};
use abi_store_sql::SqlStore;
use abi_x402::{Facilitator, settlement::Store};
use axum::Router;
use serde_json::Value;
use tokio::task::JoinHandle;

pub(crate) use self::{
    client::{Call, Reply, Through, collect, count, pick, together},
    disk::{Disk, DiskFault},
    payments::{PRICE, Payment, SHOP, account, asset_of},
    shop::{Cashier, Shop, goods},
    time::{TestClock, pass, until},
};

pub(crate) const RELAYER: usize = 9;
pub(crate) const GWEI: u64 = 1_000_000_000;
pub(crate) const SEND: &str = "eth_sendRawTransaction";
pub(crate) const RECEIPT: &str = "eth_getTransactionReceipt";

/// What to start a [`Rig`] with. The rate limits are off until `app` turns them on.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) setup: Setup,
    pub(crate) evm: fn(&mut EvmConfig),
    pub(crate) app: fn(Builder) -> Builder,
    pub(crate) is_shared: bool,
    /// With a way to the buyers' verifiers, it takes jobs.
    pub(crate) verifiers: Option<Arc<dyn Transport>>,
    /// With a way to sellers, it has a catalog.
    pub(crate) sellers: Option<Arc<dyn Transport>>,
    /// With a node, its jobs and its catalog take ANM too.
    pub(crate) animica: Option<animica::AnmNode>,
}

impl Plan {
    pub(crate) fn usdg() -> Self {
        Self {
            setup: Setup::usdg(),
            evm: |_| {},
            app: Builder::no_rate_limit,
            is_shared: false,
            verifiers: None,
            sellers: None,
            animica: None,
        }
    }

    pub(crate) fn usdc() -> Self {
        Self { setup: Setup::usdc(), ..Self::usdg() }
    }

    pub(crate) async fn start(self) -> Rig {
        let clock = TestClock::new();
        let devnet = node::start(self.setup.clone(), clock).await;
        let store = Disk::store(clock, self.is_shared).await;
        self.start_on(devnet, store, clock).await
    }

    pub(crate) async fn start_on(
        self,
        devnet: Devnet,
        store: Arc<SqlStore<Disk>>,
        clock: TestClock,
    ) -> Rig {
        let faults = Faults::new(devnet.transport());
        let app = self.build(&devnet, &faults, &store, clock).await;
        let (router, facilitator, workers) =
            (app.router, app.facilitator, tokio::spawn(app.workers));
        // Lets it take the relayer's lease.
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        faults.reset_counts();
        Rig { devnet, faults, store, clock, router, facilitator, workers, plan: self }
    }

    async fn build(
        &self,
        devnet: &Devnet,
        faults: &Faults,
        store: &Arc<SqlStore<Disk>>,
        clock: TestClock,
    ) -> App {
        let mut config = evm_config(devnet);
        (self.evm)(&mut config);
        let chain = EvmChain::connect(config, faults.transport(), Arc::new(clock)).await.unwrap();
        let mut builder = App::builder(store.clone()).clock(Arc::new(clock)).chain(chain);
        let mut anm = None;
        if let Some(node) = &self.animica {
            builder = builder.chain(anm.insert(node.connect().await).clone());
        }
        if let Some(transport) = &self.verifiers {
            let mut jobs = escrow::setup(devnet, store.clone(), transport.clone());
            jobs.tills.extend(anm.as_ref().map(animica::till));
            builder = builder.jobs(jobs);
        }
        if let Some(transport) = &self.sellers {
            let mut catalog = catalog::setup(devnet, store.clone(), transport.clone());
            catalog.lanes.extend(anm.as_ref().map(animica::lane));
            builder = builder.catalog(catalog);
        }
        (self.app)(builder).build().await.unwrap()
    }
}

pub(crate) fn evm_config(devnet: &Devnet) -> EvmConfig {
    let relayer = LocalKey::from_bytes(test_key(RELAYER)).unwrap();
    EvmConfig::new(devnet.url(), devnet.token().address, relayer)
}

pub(crate) async fn connect(devnet: &Devnet, clock: TestClock) -> EvmChain {
    EvmChain::connect(evm_config(devnet), devnet.transport(), Arc::new(clock)).await.unwrap()
}

pub(crate) struct Rig {
    pub(crate) devnet: Devnet,
    /// Between the facilitator and the chain. The test's own reads go around it.
    pub(crate) faults: Faults,
    pub(crate) store: Arc<SqlStore<Disk>>,
    pub(crate) clock: TestClock,
    pub(crate) router: Router,
    pub(crate) facilitator: Facilitator,
    workers: JoinHandle<()>,
    plan: Plan,
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Rig {
    pub(crate) async fn usdg() -> Self {
        Plan::usdg().start().await
    }

    pub(crate) async fn usdc() -> Self {
        Plan::usdc().start().await
    }

    /// Another process on the same chain and database.
    pub(crate) async fn replica(&self) -> Self {
        let store = self.store.driver().another().await;
        self.plan.clone().start_on(self.devnet.clone(), store, self.clock).await
    }

    /// Stops the workers wherever they are.
    pub(crate) fn crash(&self) {
        self.workers.abort();
    }

    /// Starts again with nothing but the database.
    pub(crate) async fn restart(&mut self) {
        self.crash();
        self.faults.clear();
        let app = self.plan.build(&self.devnet, &self.faults, &self.store, self.clock).await;
        (self.router, self.facilitator) = (app.router, app.facilitator);
        self.workers = tokio::spawn(app.workers);
    }

    pub(crate) fn payment(&self, key: usize) -> Payment {
        Payment::new(&self.devnet, key, self.clock.now())
    }

    pub(crate) fn in_seconds(&self, seconds: u64) -> abi_core::U256 {
        abi_core::U256::from(self.clock.now().seconds() + seconds)
    }

    pub(crate) fn get(&self, path: &str) -> Call {
        Call::get(&self.router, path)
    }

    pub(crate) fn verify(&self, payment: &Payment) -> Call {
        Call::post(&self.router, "/v1/x402/verify", payment.v2())
    }

    pub(crate) fn settle(&self, payment: &Payment) -> Call {
        Call::post(&self.router, "/v1/x402/settle", payment.v2())
    }

    pub(crate) async fn lookup(&self, payment: &Payment) -> Value {
        self.get(&payment.lookup_path()).await.json
    }

    pub(crate) async fn until_status(&self, payment: &Payment, status: &str) {
        until(status, async || self.lookup(payment).await["status"] == status).await;
    }

    pub(crate) async fn until_pooled(&self, transactions: usize) {
        let pooled = async || self.devnet.pending().await.unwrap().len() == transactions;
        until("the pool holds the transactions", pooled).await;
    }

    /// Asserts that the shop has been paid [`PRICE`] that many times, and that the ledger agrees.
    pub(crate) async fn assert_paid(&self, times: usize) {
        let takings = self.devnet.balance(SHOP).await.unwrap();
        assert_eq!(takings, PRICE * times as u128, "on the chain");
        let booked =
            self.booked(EntryKind::Payment).await.0 - self.booked(EntryKind::Reversal).await.0;
        assert_eq!(Amount(booked), takings.into(), "in the ledger");
    }

    pub(crate) async fn booked(&self, kind: EntryKind) -> Amount {
        let ledger = self.store.ledger(0, usize::MAX >> 1).await.unwrap();
        ledger.iter().filter(|(_, entry)| entry.kind == kind).map(|(_, entry)| entry.amount).sum()
    }
}
