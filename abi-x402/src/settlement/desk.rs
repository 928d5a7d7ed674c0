//! What the settler's callers and workers share on one network.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use abi_core::{
    Account, Chain, Clock, Network, ProofId, StoreError, Timestamp, Transfer,
    chain::{self, Block, ChainError, Finding, Need, Query, Signer},
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, mpsc};

use super::{
    Config, Settlement, Store,
    admission::Quotas,
    batcher::{Batcher, Pace},
    follow_up::Errand,
    holds::Holds,
    lane::Lane,
    market::{Market, start_of_day},
    review::TRACES_AT_ONCE,
    waiters::Waiters,
    write::{Ready, Write},
};
use crate::Unavailable;

/// Past this many reserved, queued and sent payments on one network, new ones are refused.
pub(super) const MAX_IN_FLIGHT: usize = 16_384;
const FINDS: Pace = Pace { eager: 2, most: 2, size: 1024 };
const KEY_INSPECTIONS: Pace = Pace { eager: 4, most: 16, size: 512 };
const WALLET_INSPECTIONS: Pace = Pace { eager: 4, most: 4, size: 64 };
const BUSY_REFRESH: Duration = Duration::from_secs(1);
/// How often a replica reads what the others have spent and settled.
const CATCH_UP_EVERY: Duration = Duration::from_secs(30);
const IDLE_REFRESH: Duration = Duration::from_secs(9);

type Inspections = Batcher<Query, Result<Finding, ChainError>>;

pub(super) struct Desk {
    pub(super) network: Network,
    pub(super) chain: Arc<dyn Chain>,
    pub(super) store: Arc<dyn Store>,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) quotas: Arc<Mutex<Quotas>>,
    pub(super) custody: Vec<Account>,
    pub(super) holds: Mutex<Holds>,
    pub(super) market: Mutex<Market>,
    pub(super) waiters: Waiters,
    pub(super) writes: mpsc::UnboundedSender<Write>,
    /// Queued payments with fresh plans. What is lost from here, a review brings back.
    pub(super) outbox: Mutex<VecDeque<Ready>>,
    pub(super) errands: Mutex<Vec<Errand>>,
    /// Held by the lane that is choosing from the outbox.
    pub(super) drafting: tokio::sync::Mutex<()>,
    /// Blocks that prove payments and are not final, and whether each has been seen to be canonical.
    pub(super) unfinal: Mutex<BTreeMap<Block, bool>>,
    pub(super) traces: Semaphore,
    /// With none, this replica only accepts payments, and another sends them.
    pub(super) running_lanes: AtomicUsize,
    pub(super) wake_lanes: Notify,
    pub(super) wake_reviewer: Notify,
    pub(super) wake_market: Notify,
    /// Told when the feed grows.
    pub(super) news: Arc<Notify>,
    finds: Batcher<ProofId, Result<Option<Settlement>, StoreError>>,
    /// Wallets run code of their own, so they wait in a line of their own.
    key_inspections: Inspections,
    wallet_inspections: Inspections,
}

impl Desk {
    /// Picks up where the store left off, and returns the workers that must run.
    pub(super) async fn open(
        chain: Arc<dyn Chain>,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
        quotas: Arc<Mutex<Quotas>>,
        news: Arc<Notify>,
        config: &Config,
    ) -> Result<(Arc<Self>, Vec<BoxFuture<'static, ()>>), Unavailable> {
        let (network, now) = (chain.network().clone(), clock.now());
        let status = chain.status().await?;
        let senders: Vec<_> = status.senders.iter().map(|sender| sender.account).collect();
        let spent = store.gas_spent(&network, start_of_day(now)).await?;
        let unfinal = store.unfinal_blocks(&network).await?;
        let in_flight = store.in_flight(&network, MAX_IN_FLIGHT).await?;

        let (writes, write_queue) = mpsc::unbounded_channel();
        let (finds, find_rounds) = Batcher::new();
        let (key_inspections, key_rounds) = Batcher::new();
        let (wallet_inspections, wallet_rounds) = Batcher::new();
        let desk = Arc::new(Self {
            market: Mutex::new(Market::new(status, config.budget(&network), spent, now)),
            unfinal: Mutex::new(unfinal.into_iter().map(|block| (block, false)).collect()),
            running_lanes: AtomicUsize::new(match (chain.direct(), store.leases()) {
                (Some(_), _) => 1,
                (None, Some(_)) => 0,
                (None, None) => senders.len(),
            }),
            custody: config.custody.keys().copied().collect(),
            network,
            chain,
            store,
            clock,
            quotas,
            holds: Mutex::default(),
            waiters: Waiters::default(),
            writes,
            outbox: Mutex::default(),
            errands: Mutex::default(),
            drafting: tokio::sync::Mutex::default(),
            traces: Semaphore::new(TRACES_AT_ONCE),
            wake_lanes: Notify::new(),
            wake_reviewer: Notify::new(),
            wake_market: Notify::new(),
            news,
            finds,
            key_inspections,
            wallet_inspections,
        });
        in_flight.iter().for_each(|settlement| desk.track_hold(settlement));

        let store = desk.store.clone();
        let find = move |ids: Vec<ProofId>| {
            let store = store.clone();
            async move {
                match store.find(&ids).await {
                    Ok(found) => found.into_iter().map(Ok).collect(),
                    Err(error) => vec![Err(error); ids.len()],
                }
            }
        };
        let chain = desk.chain.clone();
        let inspect = move |queries: Vec<Query>| {
            let chain = chain.clone();
            async move { chain.inspect(&queries).await }
        };
        let mut workers = vec![
            find_rounds.serve(FINDS, find).boxed(),
            key_rounds.serve(KEY_INSPECTIONS, inspect.clone()).boxed(),
            wallet_rounds.serve(WALLET_INSPECTIONS, inspect).boxed(),
            desk.clone().run_writer(write_queue).boxed(),
            desk.clone().run_reviewer().boxed(),
            desk.clone().run_market().boxed(),
        ];
        workers.extend(senders.into_iter().map(|s| Lane::new(desk.clone(), s).run().boxed()));
        workers.extend(desk.chain.direct().map(|_| desk.clone().run_courier().boxed()));
        Ok((desk, workers))
    }

    pub(super) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub(super) fn is_shared(&self) -> bool {
        self.store.leases().is_some()
    }

    pub(super) fn sends(&self) -> bool {
        self.running_lanes.load(Relaxed) > 0
    }

    /// Learns from the store what other replicas have done.
    pub(super) async fn catch_up(&self, with_blocks: bool) -> Result<(), StoreError> {
        let now = self.now();
        if self.market.lock().has_budget() {
            let spent = self.store.gas_spent(&self.network, start_of_day(now)).await?;
            self.market.lock().spent_at_least(spent, now);
        }
        if with_blocks {
            for block in self.store.unfinal_blocks(&self.network).await? {
                self.unfinal.lock().entry(block).or_insert(false);
            }
        }
        Ok(())
    }

    pub(super) async fn find(&self, id: ProofId) -> Result<Option<Settlement>, Unavailable> {
        Ok(self.finds.ask(id).await??)
    }

    pub(super) async fn inspect(&self, query: Query) -> Result<Finding, Unavailable> {
        let line = match query.signer {
            Signer::Key => &self.key_inspections,
            Signer::Delegated | Signer::Wallet => &self.wallet_inspections,
        };
        Ok(line.ask(query).await??)
    }

    /// A question about a transfer that was accepted earlier.
    pub(super) fn query(&self, transfer: &Arc<Transfer>, need: Need) -> Query {
        let signer = self.chain.authenticate(transfer).unwrap_or(Signer::Wallet);
        Query { transfer: transfer.clone(), signer, need }
    }

    pub(super) async fn refresh_market(&self) -> Result<chain::Status, ChainError> {
        let status = self.chain.status().await?;
        self.market.lock().update(status.clone(), self.now());
        self.wake_lanes.notify_waiters();
        Ok(status)
    }

    async fn run_market(self: Arc<Self>) {
        let (mut anchor, mut caught_up_at) = (None, self.now());
        loop {
            self.clock.sleep(BUSY_REFRESH).await;
            self.holds.lock().sweep(self.now());
            let is_final_near =
                self.market.lock().status.finalizes_soon() && !self.unfinal.lock().is_empty();
            if self.holds.lock().count() == 0 && !is_final_near {
                self.clock.timeout(IDLE_REFRESH, self.wake_market.notified()).await;
            }
            if self.is_shared() && self.now().since(caught_up_at) >= CATCH_UP_EVERY {
                caught_up_at = self.now();
                let _ = self.catch_up(self.sends()).await;
            }
            let refreshed =
                async { self.follow_blocks(self.refresh_market().await?, &mut anchor).await };
            if let Err(error) = refreshed.await {
                tracing::warn!(network = %self.network, %error, "could not follow the chain");
            }
        }
    }
}
