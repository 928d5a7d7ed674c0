//! From a configuration to a service, in steps that `abi serve` and `abi doctor` share.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use abi_agents::Deployment;
use abi_chain::evm::EvmChain;
use abi_core::{Account, Asset, Chain, Network, Transport};
use abi_http::{App, HttpTransport, Indexed};
use abi_x402::{gateway, settlement};
use anyhow::{Context, Result, ensure};

use crate::{
    animica::{Animica, AnmNetwork},
    catalog::Catalog,
    config::{Config, RELAYER_KEY_VARIABLE},
    database::Stores,
    local::{LocalOnly, SAY_WHOSE_GAS},
    process, progress,
};

pub(crate) const API_KEY_VARIABLE: &str = "ABI_API_KEY";
const MIN_API_KEY_LENGTH: usize = 16;

/// Settings that are safe to serve.
pub(crate) struct Plan {
    pub(crate) listen: SocketAddr,
    config: Config,
    deployment: Option<Deployment>,
    api_keys: Vec<String>,
    pays_for_anyone: bool,
    pub(crate) local_only: Option<LocalOnly>,
    no_rate_limit: bool,
}

/// The same, with each chain checked.
pub(crate) struct Connected {
    plan: Plan,
    pub(crate) chains: Vec<EvmChain>,
    anm: Option<AnmNetwork>,
    nodes: HashMap<Network, Vec<String>>,
    settler: settlement::Config,
    transport: Arc<dyn Transport>,
}

impl Plan {
    pub(crate) fn new(
        mut config: Config,
        deployment: Option<Deployment>,
        no_rate_limit: bool,
    ) -> Result<Self> {
        let listen = config.listen.unwrap_or(process::DEFAULT_LISTEN.parse()?);
        let facilitator = &config.facilitator;
        let api_keys = facilitator.api_keys.as_ref().map(|keys| keys.read(&config.directory));
        let api_keys = api_keys.transpose().context("api_keys")?.unwrap_or_default();
        ensure!(
            api_keys.iter().all(|key| key.trim().len() >= MIN_API_KEY_LENGTH),
            "api_keys: a key needs at least {MIN_API_KEY_LENGTH} characters"
        );
        ensure!(
            facilitator.pay_to.as_ref().is_none_or(|allowed| !allowed.is_empty()),
            "pay_to is empty, so no payment could settle; name a recipient or remove it"
        );
        config.animica = Animica::or_implied(config.animica);
        let pays_no_gas =
            (deployment.is_some() || config.animica.is_some()) && config.networks.is_empty();
        let is_restricted = facilitator.pay_to.is_some() || !api_keys.is_empty() || pays_no_gas;
        let is_local =
            listen.ip().to_canonical().is_loopback() && config.trusted_proxies.is_empty();
        let pays_for_anyone = is_local || facilitator.open;
        ensure!(
            pays_for_anyone || is_restricted,
            "on {listen}{}, anyone could spend your gas; {SAY_WHOSE_GAS}",
            if config.trusted_proxies.is_empty() { "" } else { " behind a proxy" }
        );
        let local_only = (is_local && !facilitator.open).then_some(LocalOnly { is_restricted });
        Ok(Self {
            listen,
            config,
            deployment,
            api_keys,
            pays_for_anyone,
            local_only,
            no_rate_limit,
        })
    }

    pub(crate) async fn connect(mut self) -> Result<Connected> {
        let Config { directory, allow_outbound, limits, networks, animica, .. } = &mut self.config;
        let mut settler = settlement::Config::default();
        settler.per_payer = limits.per_payer.or(settler.per_payer);
        settler.total = limits.total.or(settler.total);
        let allowed = allow_outbound.drain(..).map(Into::into);
        let transport: Arc<dyn Transport> =
            Arc::new(allowed.fold(HttpTransport::new(), HttpTransport::allow));
        let (mut chains, mut nodes) = (Vec::new(), HashMap::new());
        for (network, position) in networks.drain(..).zip(1..) {
            let connecting = async {
                let (budget, urls) = (network.daily_gas_budget()?, network.rpc_urls(directory)?);
                let relayers = network.relayers(directory)?;
                let chain = network.connect(directory, relayers, transport.clone()).await?;
                nodes.insert(chain.network().clone(), urls);
                settler.daily_gas_budget_on.extend(budget.map(|it| (chain.network().clone(), it)));
                anyhow::Ok(chain)
            };
            chains.push(connecting.await.with_context(|| format!("network {position}"))?);
        }
        let anm = match animica.take() {
            Some(section) => {
                Some(section.open(directory, transport.clone()).await.context("animica")?)
            }
            None => None,
        };
        Ok(Connected { plan: self, chains, anm, nodes, settler, transport })
    }
}

impl Connected {
    /// The deployment's USDG, if it is served. It logs what is taken, and what cannot be.
    fn usdg(&self, assets: &[Asset]) -> Option<Asset> {
        for asset in assets {
            let (network, address) = (&asset.network, asset.address);
            tracing::info!(%network, %address, asset.name, asset.version, asset.decimals, "taking an asset");
        }
        let Some(Deployment { chain_id, usdg, .. }) = self.plan.deployment else {
            if assets.is_empty() && self.anm.is_none() {
                tracing::warn!(
                    "no network is configured, so payments get 503; see --rpc-url and --asset"
                );
            }
            return None;
        };
        let served = assets
            .iter()
            .find(|it| it.network.chain_id() == Some(chain_id) && it.address == usdg.into());
        if served.is_none() {
            tracing::warn!(
                %usdg,
                "agents cannot be paid through this server; that takes {RELAYER_KEY_VARIABLE}, \
                and their USDG as an asset on chain {chain_id}"
            );
        }
        served.cloned()
    }

    /// Nothing is sent until the app's workers run.
    pub(crate) async fn build(self, store: Arc<dyn Stores>) -> Result<App> {
        let assets: Vec<_> = self.chains.iter().flat_map(Chain::assets).cloned().collect();
        let usdg = self.usdg(&assets);
        let Self { plan, chains, anm, nodes, mut settler, transport } = self;
        let Config {
            directory,
            trusted_proxies,
            facilitator,
            agents,
            gateway,
            jobs,
            catalog,
            limits,
            ..
        } = plan.config;
        let jobs = jobs.or_else(|| anm.as_ref()?.escrow_seed.map(|_| Default::default()));

        // An escrow stays closed to other payments even on a server that takes no jobs.
        for currency in store.currencies().await? {
            if jobs.is_none() {
                tracing::warn!(
                    currency.name,
                    "this database has jobs, which wait until a server has their ABI_ESCROW_KEY"
                );
            }
            settler.custody.insert(currency.escrow, abi_escrow::PURPOSE.into());
        }
        let mut app = App::builder(store.clone())
            .settler(settler)
            .trusted_proxies(trusted_proxies.into_iter().map(Into::into));
        let anm_lane = anm.as_ref().and_then(AnmNetwork::lane);
        if let Some(catalog) = Catalog::or_implied(catalog, anm_lane.is_some()) {
            let setup =
                catalog.read(&directory, &assets, anm_lane, store.clone(), transport.clone());
            app = app.catalog(setup.context("catalog")?);
        }
        if let Some(jobs) = jobs {
            let setup = jobs.read(
                &directory,
                &assets,
                &nodes,
                anm.as_ref(),
                store.clone(),
                transport.clone(),
            );
            app = app.jobs(setup.await.context("jobs")?);
        }
        if let Some(deployment) = plan.deployment {
            let starting =
                agents.start(deployment, &directory, nodes, store.clone(), transport.clone());
            let (index, mut workers) = starting.await.context("agents")?;
            workers.push(progress::of_backfill(index.clone()));
            if usdg.is_some() && !plan.pays_for_anyone {
                tracing::warn!(
                    "the gateway is off; anyone could spend your gas through it, which takes --open"
                );
            } else if let Some(usdg) = usdg {
                let mut setup = gateway::Setup::new(usdg, Indexed(index.clone()), store, transport);
                setup.config = gateway.read(&directory)?;
                app = app.gateway(setup);
            }
            app = app.agents(index, workers);
        }
        app = chains.into_iter().fold(app, |app, chain| app.chain(chain));
        app = anm.into_iter().fold(app, |app, anm| app.chain(anm.chain));
        app = plan.api_keys.into_iter().fold(app, |app, key| app.api_key(key));
        if let Some(recipients) = facilitator.pay_to {
            app = app.only_to(recipients.into_iter().map(Account::from));
        }
        if limits.per_ip.is_some() {
            app = app.per_ip(limits.per_ip);
        }
        if plan.no_rate_limit {
            app = app.no_rate_limit();
        }
        Ok(app.build().await?)
    }
}
