//! One run: callers, replicas and a miner, half a minute of faults, and then calm.

use std::{num::NonZeroU64, sync::Arc, time::Duration};

use abi_catalog::Catalog;
use abi_chain::evm::{EvmChain, LocalKey};
use abi_core::{B256, Clock, Timestamp, Transport, U256};
use abi_devnet::{Devnet, Fault, Faults, Node, Setup, test_key};
use abi_escrow::Escrow;
use abi_http::App;
use abi_store_sql::SqlStore;
use abi_x402::{Facilitator, gateway::Gateway, wire::SettleResponse};
use alloy_primitives::keccak256;
use futures_util::future::{join_all, join3};
use parking_lot::Mutex;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::{
    task::AbortHandle,
    time::{Instant, timeout},
};

use super::{
    buyers::{self, Fetched},
    hiring,
    links::{Link, Verifier, WallClock, World},
    miners::{self, Mischief},
    rail::Rail,
    shopping::Seller,
    verdict::{self, Heard},
};
use crate::rig::{
    animica::{ANM_SEND, AnmNode, Endpoint, GAS, anm_account},
    *,
};

const START: Timestamp = Timestamp(1_800_000_000_000);
const STORM: Duration = Duration::from_secs(30);
const LATEST_START_MS: u64 = 20_000;
const SETTLED: usize = 16;
const CALLS: usize = 6;
pub(super) const PAYERS: [usize; 4] = [0, 1, 20, 21];

#[derive(Clone)]
pub(super) struct Services {
    facilitator: Facilitator,
    gateway: Option<Gateway>,
    escrow: Option<Escrow>,
    catalog: Option<Catalog>,
}

impl Services {
    pub(super) fn escrow(self) -> Escrow {
        self.escrow.unwrap()
    }

    pub(super) fn catalog(self) -> Catalog {
        self.catalog.unwrap()
    }
}

/// Who is out in the storm.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cast {
    Payers,
    Hirers,
    Shoppers,
}

/// What they pay in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coin {
    Token,
    Anm,
}

/// An error that may only mean "try again".
pub(super) trait Answer {
    fn is_open(&self) -> bool;
}

struct Replica {
    link: Link,
    faults: Faults,
    /// What `faults` leads to, on Animica.
    endpoint: Option<Endpoint>,
    clock: Arc<WallClock>,
    /// Its services and every task of its process, while it is up.
    process: Mutex<Option<(Services, Vec<AbortHandle>)>>,
}

/// What ends when a process crashes.
pub(super) type Tasks<'a> = &'a mut Vec<AbortHandle>;

pub(super) struct Storm {
    pub(super) world: Arc<World>,
    pub(super) rail: Rail,
    pub(super) mischief: Arc<Mutex<Mischief>>,
    pub(super) cast: Cast,
    replicas: Vec<Replica>,
    has_two_keys: bool,
    pub(super) has_jumps: bool,
    /// The payers' last few are for calls through the gateway.
    pub(super) payments: Vec<Payment>,
    /// Those that were signed during the storm.
    pub(super) legs: Mutex<Vec<Payment>>,
}

pub(super) async fn run(seed: u64) -> Vec<(Timestamp, B256)> {
    let storm = Storm::gather(seed, Cast::Payers, Coin::Token).await;
    let (settled, calls) = storm.payments.split_at(SETTLED);
    let buyers = join_all(calls.iter().map(|payment| storm.buy(payment)).collect::<Vec<_>>());
    let callers = settled.iter().map(|payment| {
        let callers = 1 + storm.world.below(3);
        let is_keyed = storm.world.chance(0.7);
        join_all(
            (0..callers)
                .map(|caller| storm.call(payment, is_keyed.then_some(caller as u8)))
                .collect::<Vec<_>>(),
        )
    });
    let running = join3(join_all(callers.collect::<Vec<_>>()), buyers, storm.blow());
    let (heard, fetched, ()) =
        timeout(Duration::from_secs(900), running).await.expect("a caller never heard");
    let outcomes = verdict::judge(&storm, &heard).await;
    for ((payment, first), outcome) in calls.iter().zip(fetched).zip(&outcomes[SETTLED..]) {
        let again = if outcome.is_paid { Some(storm.buy(payment).await) } else { None };
        buyers::judge(payment, outcome, &first, again);
    }
    storm.world.broadcast.lock().iter().map(|(at, raw)| (*at, keccak256(raw))).collect()
}

impl Storm {
    pub(super) async fn gather(seed: u64, cast: Cast, coin: Coin) -> Self {
        let (clock, replicas) = (TestClock::starting_at(START), 1 + seed % 3);
        let world = Arc::new(World {
            clock,
            dice: Mutex::new(StdRng::seed_from_u64(seed)),
            sqlite: futures_executor::block_on(abi_store_sqlite::temporary()).unwrap().into(),
            is_shared: replicas > 1,
            failure_rate: Mutex::new(0.0),
            stored: Mutex::default(),
            originals: Mutex::default(),
            broadcast: Mutex::default(),
            sent_unstored: Mutex::default(),
        });
        let mischief = Arc::<Mutex<Mischief>>::default();
        let (rail, payments) = match coin {
            Coin::Token => lay_evm(&world, cast).await,
            Coin::Anm => (lay_anm(&world, cast, &mischief), Vec::new()),
        };
        let replica = |_| {
            let (node, endpoint): (Arc<dyn Transport>, _) = match &rail {
                Rail::Evm(devnet) => (devnet.transport(), None),
                Rail::Anm(node) => {
                    let endpoint = Endpoint::new(node);
                    (Arc::new(endpoint.clone()), Some(endpoint))
                }
            };
            let (faults, frozen_until) = (Faults::new(node), Arc::new(Mutex::new(Instant::now())));
            let link = Link { world: world.clone(), node: faults.transport(), frozen_until };
            let clock = Arc::new(WallClock { true_time: clock, offset_ms: Mutex::new(0) });
            Replica { link, faults, endpoint, clock, process: Mutex::default() }
        };
        let (replicas, has_two_keys) = ((0..replicas).map(replica).collect(), world.chance(0.3));
        let has_jumps = cast == Cast::Hirers && world.chance(0.5);
        let legs = Mutex::default();
        Self { world, rail, mischief, cast, replicas, has_two_keys, has_jumps, payments, legs }
    }

    pub(super) fn devnet(&self) -> &Devnet {
        let Rail::Evm(devnet) = &self.rail else { panic!("this run is not on an EVM") };
        devnet
    }

    /// The judge's own way to the database.
    pub(super) async fn judges_store(&self) -> Arc<SqlStore<Link>> {
        let frozen_until = Arc::new(Mutex::new(Instant::now()));
        let link = Link { frozen_until, ..self.replicas[0].link.clone() };
        SqlStore::open_to_read(link).await.unwrap().into()
    }

    pub(super) fn any<'a, T>(&self, of: &'a [T]) -> &'a T {
        &of[self.world.below(of.len() as u64) as usize]
    }

    /// Start-up may fail, as any step may.
    async fn start(&self, replica: &Replica) -> Option<()> {
        let (link, clock) = (replica.link.clone(), replica.clock.clone());
        let store = Arc::new(SqlStore::open_to_read(link.clone()).await.ok()?);
        let app = App::builder(store.clone()).clock(clock.clone()).no_rate_limit();
        let (mut app, till, lane) = match &self.rail {
            Rail::Evm(devnet) => {
                let mut config = evm_config(devnet);
                if self.has_two_keys {
                    config.relayers.push(Arc::new(LocalKey::from_bytes(test_key(7)).unwrap()));
                }
                // Deeper than any reorg here, and soon enough for payouts to meet the storm.
                config.final_confirmations =
                    NonZeroU64::new(12).filter(|_| self.cast != Cast::Payers);
                let chain = EvmChain::connect(config, Arc::new(link), clock).await.ok()?;
                let selling = buyers::setup(&self.world, devnet, store.clone());
                (app.chain(chain).gateway(selling), escrow::till(devnet), catalog::lane(devnet))
            }
            Rail::Anm(_) => {
                let chain = animica::connect_through(Arc::new(link), clock).await?;
                (app.chain(chain.clone()), animica::till(&chain), animica::lane(&chain))
            }
        };
        if self.cast == Cast::Shoppers {
            let seller = Arc::new(Seller { world: self.world.clone(), rail: self.rail.clone() });
            app = app.catalog(abi_catalog::Setup::new(lane, store, seller));
        } else if self.cast == Cast::Hirers {
            let mut jobs = escrow::setup_with(till, store, Arc::new(Verifier(self.world.clone())));
            (jobs.config.review_window, jobs.config.patience) =
                (Duration::from_secs(15), Duration::from_secs(2));
            app = app.jobs(jobs);
        }
        let app = app.build().await.ok()?;
        let services = Services {
            facilitator: app.facilitator,
            gateway: app.gateway,
            escrow: app.escrow,
            catalog: app.catalog,
        };
        *replica.process.lock() = Some((services, vec![tokio::spawn(app.workers).abort_handle()]));
        Some(())
    }

    async fn start_all(&self) {
        for replica in &self.replicas {
            while replica.process.lock().is_none() && self.start(replica).await.is_none() {}
        }
    }

    /// A seller who may hang up, and asks any replica again until it has a verdict.
    async fn call(&self, payment: &Payment, key: Option<u8>) -> Heard {
        let request = Arc::new(serde_json::from_str(&payment.v2().to_string()).unwrap());
        let settle = |Services { facilitator, .. }, _: Tasks| {
            let (request, key) = (Arc::clone(&request), key.map(|key| [key]));
            async move {
                let answer = facilitator.settle(&request, key.as_ref().map(|it| &it[..])).await;
                answer.ok().filter(|response: &SettleResponse| !response.is_pending())
            }
        };
        let response = self.insist(LATEST_START_MS, settle).await;
        Heard { response, at: self.world.clock.now(), is_keyed: key.is_some() }
    }

    /// A buyer who does the same.
    async fn buy(&self, payment: &Payment) -> Fetched {
        self.insist(LATEST_START_MS, |services, tasks| {
            buyers::fetch(services.gateway.unwrap(), payment, tasks)
        })
        .await
    }

    /// Asks any replica until one gives an answer that is not "try again".
    pub(super) async fn ask<T: Send + 'static, E: Answer + Send + 'static, F>(
        &self,
        ask: impl Fn(Services) -> F,
    ) -> Result<T, E>
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
    {
        self.insist(1, |services, _| {
            let asking = ask(services);
            async { Some(asking.await).filter(|it| !it.as_ref().is_err_and(E::is_open)) }
        })
        .await
    }

    async fn insist<T: Send + 'static, F>(
        &self,
        latest_start_ms: u64,
        ask: impl Fn(Services, Tasks<'_>) -> F,
    ) -> T
    where
        F: Future<Output = Option<T>> + Send + 'static,
    {
        self.world.pause(latest_start_ms).await;
        loop {
            self.world.pause(500).await;
            let asking = {
                let mut process = self.any(&self.replicas).process.lock();
                let Some((services, tasks)) = &mut *process else { continue };
                let task = tokio::spawn(ask(services.clone(), tasks));
                tasks.push(task.abort_handle());
                task
            };
            let patience = if self.world.chance(0.2) { self.world.below(2000) } else { 90_000 };
            let hang_up = asking.abort_handle();
            let answer = timeout(Duration::from_millis(patience), asking).await;
            hang_up.abort();
            if let Ok(Ok(Some(verdict))) = answer {
                return verdict;
            }
        }
    }

    pub(super) async fn blow(&self) {
        self.start_all().await;
        *self.world.failure_rate.lock() = *self.any(&[0.0, 0.01, 0.05]);
        let end = START + if self.cast == Cast::Hirers { 2 * STORM } else { STORM };
        while self.world.clock.now() < end {
            self.world.pause(2000).await;
            self.strike().await;
        }
        *self.world.failure_rate.lock() = 0.0;
        for replica in &self.replicas {
            replica.faults.clear();
            replica.endpoint.iter().for_each(|it| it.lag(0, 0));
            *replica.clock.offset_ms.lock() = 0;
        }
        self.start_all().await;
    }

    async fn strike(&self) {
        let (world, replica) = (&self.world, self.any(&self.replicas));
        // Only a stranger can part two legs, so strangers are busier there.
        let is_busy = self.cast == Cast::Shoppers || replica.endpoint.is_some();
        match (world.below(if is_busy { 24 } else { 12 }), &self.rail) {
            (0 | 1, _) => {
                let tasks = replica.process.lock().take().map(|(_, tasks)| tasks);
                tasks.iter().flatten().for_each(AbortHandle::abort);
            }
            (2, _) => {
                *replica.link.frozen_until.lock() =
                    Instant::now() + Duration::from_millis(world.below(10_000))
            }
            (10 | 11, _) if self.has_jumps => {
                *replica.clock.offset_ms.lock() = world.below(60_000) as i64 - 20_000
            }
            (blow, Rail::Evm(devnet)) => self.strike_evm(blow, devnet, replica).await,
            (3, Rail::Anm(_)) => replica.faults.next(4, ANM_SEND, Fault::LoseReply),
            (4 | 5, Rail::Anm(_)) => replica.endpoint.as_ref().unwrap().lag(20, 1 + world.below(4)),
            (_, Rail::Anm(node)) => self.meddle(node),
        }
        if world.chance(0.6) {
            self.start_all().await;
        }
    }

    async fn strike_evm(&self, blow: u64, devnet: &Devnet, replica: &Replica) {
        let world = &self.world;
        let broadcast = world.broadcast.lock().clone();
        let legs = self.legs.lock().clone();
        let public: Vec<_> = self
            .payments
            .iter()
            .chain(&legs)
            .filter(|it| verdict::carries(&broadcast, it).next().is_some())
            .collect();
        match blow {
            3 => devnet.drop_pending().await.unwrap(),
            4 => devnet.reorg(1 + world.below(6)).await.unwrap(),
            5 => replica.faults.next(2, SEND, Fault::Swallow),
            6 => replica.faults.next(20, Faults::ANY, Fault::Lag(1 + world.below(4))),
            7 => devnet.set_base_fee((1 + world.below(8)) * GWEI).await.unwrap(),
            // Some pool has kept a transaction that was dropped, replaced or undone.
            8 if !broadcast.is_empty() => {
                let raw = abi_core::Bytes(self.any(&broadcast).1.clone());
                drop(devnet.rpc(SEND, json!([raw])).await);
            }
            9 | 12.. if !public.is_empty() => {
                if blow > 9 {
                    devnet.drop_pending().await.unwrap();
                }
                let public = &public[if blow > 9 { public.len().saturating_sub(4) } else { 0 }..];
                let mut payment = (*self.any(public)).clone();
                if world.chance(0.5) {
                    payment = payment.with(|it| it.to = account(5).into());
                }
                payment.broadcast_by_a_stranger(devnet).await;
            }
            _ => {}
        }
    }
}

/// Starts a chain and its miner, and signs what the cast brings along.
async fn lay_evm(world: &Arc<World>, cast: Cast) -> (Rail, Vec<Payment>) {
    let setup = if world.chance(0.5) { Setup::usdg() } else { Setup::usdc() };
    let (setup, clock) =
        (if world.chance(0.2) { setup.without_multicall() } else { setup }, world.clock);
    let node = Node::with_clock(setup.chain_id(), move || clock.now().seconds());
    let devnet = Devnet::install(Arc::new(node), Node::URL, setup).await.unwrap();
    let (count, to, price) = match cast {
        Cast::Payers => (SETTLED + CALLS, SHOP, PRICE),
        Cast::Shoppers => (0, SHOP, PRICE),
        Cast::Hirers => {
            (hiring::JOBS * hiring::PAYMENTS_PER_JOB, account(escrow::ESCROW), hiring::BUDGET)
        }
    };
    // These two cannot afford all that they sign.
    devnet.mint_each(&[account(20), account(21)], 2 * price).await.unwrap();
    devnet.mine(abi_devnet::FINALITY_DEPTH).await.unwrap();
    devnet.set_automine(false).await.unwrap();

    let payment = |number: u8| {
        let life = if world.chance(0.3) { 10 + world.below(30) } else { 600 };
        Payment::new(&devnet, PAYERS[world.below(4) as usize], START).with(|it| {
            (it.nonce, it.valid_before) = (keccak256([number]), U256::from(START.seconds() + life));
            (it.to, it.amount) = (to.into(), price.into());
        })
    };
    let payments = (0..count as u8).map(payment).collect();
    let (miner, chain) = (world.clone(), devnet.clone());
    let block_ms = [100, 400, 2000][world.below(3) as usize];
    tokio::spawn(async move {
        loop {
            miner.pause(2 * block_ms).await;
            chain.mine(1).await.unwrap();
        }
    });
    (Rail::Evm(devnet), payments)
}

/// Here the cast signs as it goes, since each memo comes with its terms.
fn lay_anm(world: &Arc<World>, cast: Cast, mischief: &Arc<Mutex<Mischief>>) -> Rail {
    let node = AnmNode::new(world.clock);
    let each = 2 * GAS + if cast == Cast::Hirers { hiring::BUDGET } else { PRICE };
    for (payer, affords) in PAYERS.into_iter().zip([100, 100, 2, 2]) {
        node.grant(anm_account(payer), affords * each);
    }
    node.grant(anm_account(catalog::FEES), 100 * GAS);
    mischief.lock().is_rowdy = world.chance(0.6);
    tokio::spawn(miners::mine(world.clone(), node.clone(), mischief.clone()));
    Rail::Anm(node)
}
