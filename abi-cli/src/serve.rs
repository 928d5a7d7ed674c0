//! `abi serve`: the facilitator, the agents' index, the gateway, the catalog and jobs, on real networks.

use std::{collections::HashMap, env, net::SocketAddr, path::PathBuf, sync::Arc};

use abi_agents::Deployment;
use abi_core::{Account, Address, Asset, Chain, Transport};
use abi_http::{App, HttpTransport, Indexed};
use abi_x402::settlement;
use anyhow::{Context, Result, ensure};

use crate::{
    agents,
    animica::{Animica, AnmLane},
    catalog::Catalog,
    config::{Config, Network, RELAYER_KEY_VARIABLE},
    database::Database,
    escrow, process,
    secrets::Secrets,
    site::{Site, address},
};

const API_KEY_VARIABLE: &str = "ABI_API_KEY";
const MIN_API_KEY_LENGTH: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Environment:
  ABI_RELAYER_KEY    The private keys that pay for gas, separated by commas
  ABI_API_KEY        If set, verify and settle need one of these as a Bearer token
  ABI_GATEWAY_KEY    The private key that signs the calls that agents get
  ABI_FEE_KEY        The private key that gets the router's fees. It turns the catalog on
  ABI_ESCROW_KEY     The private key that holds jobs' money. It turns jobs on
  ABI_ANM_FEE_KEY, ABI_ANM_ESCROW_KEY
                     The same two for ANM, each a seed of 64 hex digits. They need --anm-rpc-url
  ABI_RECEIPT_KEY    64 random hex digits: the seed of the key that signs their receipts
  ANTHROPIC_API_KEY  If set, Ask consults Claude. See also ABI_ASK_MODEL and ANTHROPIC_BASE_URL
  RUST_LOG           What to log [default: info]")]
pub(crate) struct Options {
    #[command(flatten)]
    site: Site,
    /// Index the agent protocol that this file describes. With --rpc-url and a relayer key but no
    /// --asset, it also takes payments in its USDG.
    #[arg(long, value_name = "FILE")]
    deployment: Option<PathBuf>,
    /// The address and port to listen on [default: 127.0.0.1:8787].
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Settle only payments to this address. May be repeated.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pay_to: Vec<Address>,
    /// Pay the gas for anyone who can reach a non-loopback address.
    #[arg(long)]
    open: bool,
    /// Lift the rate limits, the daily gas budget, and each client's quotas.
    #[arg(long)]
    no_rate_limit: bool,
    #[command(flatten)]
    jobs: escrow::Flags,
}

impl Options {
    fn read(self) -> Result<(Config, Database, Option<Deployment>)> {
        let (mut config, database, bare_urls) = self.site.read()?;
        let in_file = config.agents.deployment.as_ref().map(|path| config.directory.join(path));
        let deployment = self.deployment.or(in_file).map(|path| agents::read(&path)).transpose()?;
        if !bare_urls.is_empty() {
            let usdg = deployment.as_ref().context("--rpc-url needs --asset or --deployment")?.usdg;
            if config.networks.is_empty() && env::var_os(RELAYER_KEY_VARIABLE).is_some() {
                config.networks.push(Network::new(bare_urls.clone(), vec![usdg]));
            }
            config.agents.rpc_urls = Some(Secrets::Many(bare_urls));
        }
        config.listen = self.listen.or(config.listen);
        self.jobs.apply(&mut config.jobs);
        let facilitator = &mut config.facilitator;
        facilitator.open |= self.open;
        if !self.pay_to.is_empty() {
            facilitator.pay_to.get_or_insert_default().extend(self.pay_to);
        }
        if env::var_os(API_KEY_VARIABLE).is_some() {
            let from_variable = Secrets::env(API_KEY_VARIABLE);
            ensure!(
                facilitator.api_keys.as_ref().is_none_or(|keys| *keys == from_variable),
                "both {API_KEY_VARIABLE} and the file's api_keys are set; keep one"
            );
            facilitator.api_keys = Some(from_variable);
        }
        Ok((config, database, deployment))
    }
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let no_rate_limit = options.no_rate_limit;
    let (config, database, deployment) = options.read()?;
    let Config {
        directory,
        listen,
        trusted_proxies,
        allow_outbound,
        facilitator,
        agents,
        gateway,
        jobs,
        catalog,
        animica,
        limits,
        networks,
        ..
    } = config;

    let listen = listen.unwrap_or(process::DEFAULT_LISTEN.parse()?);
    let api_keys = facilitator.api_keys.map(|keys| keys.read(&directory));
    let api_keys = api_keys.transpose().context("api_keys")?.unwrap_or_default();
    ensure!(
        api_keys.iter().all(|key| key.trim().len() >= MIN_API_KEY_LENGTH),
        "api_keys: a key needs at least {MIN_API_KEY_LENGTH} characters"
    );
    ensure!(
        facilitator.pay_to.as_ref().is_none_or(|allowed| !allowed.is_empty()),
        "pay_to is empty, so no payment could settle; name a recipient or remove it"
    );
    let animica = Animica::or_implied(animica);
    let pays_no_gas = (deployment.is_some() || animica.is_some()) && networks.is_empty();
    let is_restricted = facilitator.pay_to.is_some() || !api_keys.is_empty() || pays_no_gas;
    let pays_for_anyone = listen.ip().to_canonical().is_loopback() || facilitator.open;
    ensure!(
        pays_for_anyone || is_restricted,
        "on {listen}, anyone could spend your gas; allow only your own recipients with --pay-to, \
        set {API_KEY_VARIABLE}, or accept that with --open"
    );
    let listener = process::listen(listen)?;

    let mut settler = settlement::Config::default();
    settler.per_payer = limits.per_payer.or(settler.per_payer);
    settler.total = limits.total.or(settler.total);
    let allowed = allow_outbound.into_iter().map(Into::into);
    let transport: Arc<dyn Transport> =
        Arc::new(allowed.fold(HttpTransport::new(), HttpTransport::allow));
    let (mut chains, mut nodes) = (Vec::new(), HashMap::new());
    for (network, position) in networks.into_iter().zip(1..) {
        let connecting = async {
            let (budget, urls) = (network.daily_gas_budget()?, network.rpc_urls(&directory)?);
            let relayers = network.relayers(&directory)?;
            let chain = network.connect(&directory, relayers, transport.clone()).await?;
            nodes.insert(chain.network().clone(), urls);
            settler.daily_gas_budget_on.extend(budget.map(|it| (chain.network().clone(), it)));
            anyhow::Ok(chain)
        };
        chains.push(connecting.await.with_context(|| format!("network {position}"))?);
    }
    let anm = match animica {
        Some(section) => {
            Some(section.open(&directory, transport.clone()).await.context("animica")?)
        }
        None => None,
    };
    let jobs = jobs.or_else(|| anm.as_ref()?.escrow_seed.map(|_| Default::default()));
    let usdg = deployment.as_ref().and_then(|Deployment { chain_id, usdg, .. }| {
        let is_usdg =
            |it: &&Asset| it.network.chain_id() == Some(*chain_id) && it.address == (*usdg).into();
        chains.iter().flat_map(Chain::assets).find(is_usdg).cloned()
    });
    if let (Some(Deployment { chain_id, usdg, .. }), None) = (&deployment, &usdg) {
        tracing::warn!(
            %usdg,
            "agents cannot be paid through this server; that takes {RELAYER_KEY_VARIABLE}, \
            and their USDG as an asset on chain {chain_id}"
        );
    } else if chains.is_empty() && anm.is_none() {
        tracing::warn!("no network is configured, so payments get 503; see --rpc-url and --asset");
    }
    for asset in chains.iter().flat_map(Chain::assets) {
        let (network, address) = (&asset.network, asset.address);
        tracing::info!(%network, %address, asset.name, asset.version, asset.decimals, "taking an asset");
    }

    let store = database.open().await?;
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
    let assets: Vec<_> = chains.iter().flat_map(Chain::assets).cloned().collect();
    let anm_lane = anm.as_ref().and_then(AnmLane::lane);
    if let Some(catalog) = Catalog::or_implied(catalog, anm_lane.is_some()) {
        app = app.catalog(
            catalog
                .read(&directory, &assets, anm_lane, store.clone(), transport.clone())
                .context("catalog")?,
        );
    }
    if let Some(jobs) = jobs {
        app = app.jobs(
            jobs.read(&directory, &assets, &nodes, anm.as_ref(), store.clone(), transport.clone())
                .await
                .context("jobs")?,
        );
    }
    if let Some(deployment) = deployment {
        let (index, workers) = agents
            .start(deployment, &directory, nodes, store.clone(), transport.clone())
            .await
            .context("agents")?;
        if usdg.is_some() && !pays_for_anyone {
            tracing::warn!(
                "the gateway is off; anyone could spend your gas through it, which takes --open"
            );
        } else if let Some(usdg) = usdg {
            let mut setup =
                abi_x402::gateway::Setup::new(usdg, Indexed(index.clone()), store, transport);
            setup.config = gateway.read(&directory)?;
            app = app.gateway(setup);
        }
        app = app.agents(index, workers);
    }
    app = chains.into_iter().fold(app, |app, chain| app.chain(chain));
    app = anm.into_iter().fold(app, |app, anm| app.chain(anm.chain));
    app = api_keys.into_iter().fold(app, |app, key| app.api_key(key));
    if let Some(recipients) = facilitator.pay_to {
        app = app.only_to(recipients.into_iter().map(Account::from));
    }
    if limits.per_ip.is_some() {
        app = app.per_ip(limits.per_ip);
    }
    if no_rate_limit {
        app = app.no_rate_limit();
    }
    let app = app.build().await?;
    process::serve(listener, app.router, app.workers).await
}
