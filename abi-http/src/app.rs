//! Assembles the service from a store and chains.

use std::{num::NonZeroU32, panic::resume_unwind, sync::Arc};

use abi_agents::{Index, Worker};
use abi_catalog::Catalog;
use abi_core::{Account, Chain, Clock, Network, members};
use abi_escrow::Escrow;
use abi_x402::{
    Facilitator,
    gateway::{self, Gateway},
    settlement::{Config, Settler, StartError, Store, Workers},
};
use axum::Router;
use ipnet::IpNet;
use tokio::task::JoinSet;

use crate::{
    SystemClock,
    indexed::{Books, Indexed},
    proxies::Proxies,
    routes::{self, Access, Products},
};

const SETTLES_PER_IP: Option<NonZeroU32> = NonZeroU32::new(30);

/// The whole service. Nothing is verified or settled unless `workers` is being polled.
#[non_exhaustive]
pub struct App {
    /// Every route, as a tower service. It tells clients apart by `ConnectInfo<SocketAddr>`, which
    /// [`serve`](crate::serve) provides; without that they all share one rate limit.
    pub router: Router,
    /// Only `/supported`, `/verify`, `/settle` and `/settlements`, to nest under a path of your own.
    pub facilitator_router: Router,
    /// The same facilitator as typed methods, and for a [`Paywall`](abi_x402::paywall::Paywall).
    pub facilitator: Facilitator,
    /// The same gateway as typed methods, if there is one.
    pub gateway: Option<Gateway>,
    /// The same job network as typed methods, if there is one.
    pub escrow: Option<Escrow>,
    /// The same catalog as typed methods, if there is one.
    pub catalog: Option<Catalog>,
    /// Everything that happens in the background.
    pub workers: Workers,
}

impl App {
    /// Starts with every limit on, and no chain.
    pub fn builder(store: Arc<dyn Store>) -> Builder {
        Builder {
            store,
            chains: Vec::new(),
            clock: Arc::new(SystemClock),
            settler: Config::default(),
            per_ip: SETTLES_PER_IP,
            proxies: Proxies::default(),
            api_keys: Vec::new(),
            recipients: None,
            has_quotas: true,
            index: None,
            gateway: None,
            jobs: None,
            catalog: None,
        }
    }
}

/// Configures an [`App`].
#[must_use]
pub struct Builder {
    store: Arc<dyn Store>,
    chains: Vec<Arc<dyn Chain>>,
    clock: Arc<dyn Clock>,
    settler: Config,
    per_ip: Option<NonZeroU32>,
    proxies: Proxies,
    api_keys: Vec<String>,
    recipients: Option<Vec<Account>>,
    has_quotas: bool,
    index: Option<(Index, Vec<Worker>)>,
    gateway: Option<gateway::Setup>,
    jobs: Option<abi_escrow::Setup>,
    catalog: Option<abi_catalog::Setup>,
}

impl Builder {
    /// Serves one more network.
    pub fn chain(mut self, chain: impl Chain) -> Self {
        self.chains.push(Arc::new(chain));
        self
    }

    /// Goes by this clock and not the system's.
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    /// Sets the quotas, the gas budget, and how long a call waits.
    pub fn settler(self, settler: Config) -> Self {
        Self { settler, ..self }
    }

    /// Sets how often one IP address, or one IPv6 /64, may call settle or pay for a call in any minute. Default 30.
    pub fn per_ip(self, per_ip: Option<NonZeroU32>) -> Self {
        Self { per_ip, ..self }
    }

    /// Lifts every rate limit and gas budget, and each client's quotas.
    pub fn no_rate_limit(self) -> Self {
        let mut unlimited = Config::unlimited();
        (unlimited.patience, unlimited.custody) =
            (self.settler.patience, self.settler.custody.clone());
        Self { has_quotas: false, ..self.settler(unlimited).per_ip(None) }
    }

    /// Believes the `X-Forwarded-For` of peers in these ranges.
    pub fn trusted_proxies(self, ranges: impl IntoIterator<Item = IpNet>) -> Self {
        Self { proxies: Proxies::new(ranges), ..self }
    }

    /// Adds a key for `Authorization: Bearer`. Once there is one, verify and settle need one.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.api_keys.push(key.into());
        self
    }

    /// Verifies and settles payments to these accounts only.
    pub fn only_to(self, recipients: impl IntoIterator<Item = Account>) -> Self {
        Self { recipients: Some(recipients.into_iter().collect()), ..self }
    }

    /// Serves the agent protocol's routes, and runs the workers that [`Index::start`] gave. If its
    /// chain is served too, each payment to a treasury is followed by that treasury's `sync()`.
    pub fn agents(self, index: Index, workers: Vec<Worker>) -> Self {
        Self { index: Some((index, workers)), ..self }
    }

    /// Sells the skills of a directory's sellers, such as those of an [`Indexed`]. [`Builder::only_to`]
    /// and API keys do not apply to it.
    pub fn gateway(self, setup: gateway::Setup) -> Self {
        Self { gateway: Some(setup), ..self }
    }

    /// Serves the job network. [`Builder::only_to`] and API keys do not apply to it, and no other
    /// payment may go to or from its escrow.
    pub fn jobs(self, setup: abi_escrow::Setup) -> Self {
        Self { jobs: Some(setup), ..self }
    }

    /// Serves the catalog and its router. [`Builder::only_to`] and API keys do not apply to it, and no
    /// other payment may go to or from the account of its fees. With jobs too, give both the same store.
    pub fn catalog(self, setup: abi_catalog::Setup) -> Self {
        Self { catalog: Some(setup), ..self }
    }

    /// Reads the state of each chain, and resumes whatever the store holds.
    pub async fn build(mut self) -> Result<App, StartError> {
        // Where the two share a key, the escrow has it, and the catalog refuses to start.
        self.settler.custody.extend(self.catalog.iter().flat_map(abi_catalog::Setup::custody));
        self.settler.custody.extend(self.jobs.iter().flat_map(abi_escrow::Setup::custody));
        let (settler, workers) =
            Settler::start(self.store, self.chains, self.clock, self.settler).await?;
        let (index, mut apart) =
            self.index.map_or((None, Vec::new()), |(index, its)| (Some(index), its));
        if let Some(index) = &index {
            let (store, deployment) = (settler.store().clone(), &index.setup().deployment);
            let network = Network::evm(deployment.chain_id);
            apart.extend(settler.follow_up(&network, "treasury sync", Indexed(index.clone())));
            index.learn_from(Books { store, network, usdg: deployment.usdg });
        }
        let (mut escrow, mut catalog, mut members) = (None, None, None::<Arc<dyn members::Store>>);
        if let Some(setup) = self.catalog {
            members = Some(setup.store.clone());
            let (started, its_workers) = Catalog::start(settler.clone(), setup).await?;
            catalog = Some(started);
            apart.push(its_workers);
        }
        if let Some(setup) = self.jobs {
            members = Some(setup.store.clone());
            let (started, its_workers) = Escrow::start(settler.clone(), setup).await?;
            escrow = Some(started);
            apart.push(its_workers);
        }
        let facilitator = match self.recipients {
            Some(recipients) => Facilitator::new(settler).only_to(recipients),
            None => Facilitator::new(settler),
        };
        let gateway = self.gateway.map(|setup| Gateway::new(&facilitator, setup)).transpose()?;
        let access = Access::new(&self.api_keys, self.per_ip, self.has_quotas, self.proxies);
        let workers = Box::pin(async {
            // In tasks of their own, so that a backfill does not take the payments' turn on the CPU.
            let mut apart: JoinSet<()> = apart.into_iter().collect();
            tokio::select! {
                biased;
                // One task does every payment's share, so it must not yield to each connection in turn.
                () = tokio::task::coop::unconstrained(workers) => {}
                Some(Err(ended)) = apart.join_next() => {
                    if let Ok(panic) = ended.try_into_panic() {
                        resume_unwind(panic);
                    }
                }
            }
        });
        let products = Products {
            index,
            gateway: gateway.clone(),
            escrow: escrow.clone(),
            catalog: catalog.clone(),
            members,
        };
        let [router, facilitator_router] = routes::routers(facilitator.clone(), products, access);
        Ok(App { router, facilitator_router, facilitator, gateway, escrow, catalog, workers })
    }
}
