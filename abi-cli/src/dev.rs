//! `abi dev`: everything, on chains of its own.

use std::{fmt::Write, net::SocketAddr, num::NonZeroU64, path::PathBuf, sync::Arc, time::Duration};

use abi_agents::{Index, Store, Worker, reference::Reference};
use abi_catalog::Lane;
use abi_chain::{
    animica::{AnmChain, AnmConfig, AnmKey, AnmSigner, Identity},
    evm::{EvmChain, EvmConfig, EvmLogs, EvmVault, LocalKey},
};
use abi_core::{Amount, Chain, Clock, custody::PRICE_DECIMALS};
use abi_devnet::{
    Devnet, Node, Setup, WALLET_FACTORY, address_of,
    protocol::{DEMO_SECONDS, Protocol},
    test_key,
};
use abi_escrow::{Till, receipt::ReceiptKey};
use abi_http::{App, HttpTransport, Indexed, SystemClock};
use abi_x402::{gateway, paywall::Paywall};
use anyhow::{Context, Result, bail, ensure};
use axum::Router;

use crate::{animica::AnmNetwork, dev_sellers, process};

// Past the ten accounts that are the user's.
const OWNER_KEY: usize = 401;
const RELAYER_KEY: usize = 402;
const GATEWAY_KEY: usize = 403;
const ESCROW_KEY: usize = 404;
const RECEIPT_SEED: usize = 405;
const FEE_KEY: usize = 406;
const SCAN_INTERVAL: Duration = Duration::from_secs(10);
/// In USDC. With this chain's gas price, it gives a least fee like that of a rollup.
const COIN_PRICE: &str = "5";
const GAS: u128 = 10u128.pow(24);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The address and port to listen on.
    #[arg(long, value_name = "ADDR", default_value = process::DEFAULT_LISTEN)]
    listen: SocketAddr,
    /// Deploy the agent protocol, and leave out its 30 days of demo history and the demo sellers.
    #[arg(long)]
    empty: bool,
    /// Keep the books in this new SQLite file, so that `abi ops --db FILE` can reach them.
    #[arg(long, value_name = "FILE")]
    db: Option<PathBuf>,
    /// Also take ANM, through this node of an Animica devnet. You mine its blocks.
    #[arg(long, value_name = "URL")]
    anm_rpc_url: Option<String>,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let listener = process::listen(options.listen)?;
    let url = format!("http://{}", listener.local_addr()?);
    let mut banner = format!(
        "abi dev is at {url}\n\n  Console      {url}/console\n  Facilitator  {url}/v1/x402\n  Agents       {url}/v1/agents\n  Catalog      {url}/api/v1/resources\n  Jobs         {url}/api/v1/jobs/discover\n"
    );

    let store = Arc::new(match options.db {
        Some(path) if path.exists() => {
            bail!("{} exists, and the chains start afresh; name a new file", path.display())
        }
        Some(path) => abi_store_sqlite::open(path).await?,
        None => abi_store_sqlite::temporary().await?,
    });
    let transport =
        Arc::new(HttpTransport::new().allow("127.0.0.0/8".parse()?).allow("::1/128".parse()?));
    let (usdg, index, workers) =
        agents(store.clone(), transport.clone(), &url, options.empty).await?;
    let mut app = App::builder(store.clone()).no_rate_limit().agents(index.clone(), workers);
    let anm = match options.anm_rpc_url {
        Some(url) => Some(animica(url, transport.clone()).await.context("--anm-rpc-url")?),
        None => None,
    };
    let (mut nodes, mut usdc) = (Router::new(), None);
    for devnet in [usdg, Devnet::usdc().await?] {
        let (chain_id, token, key) = (devnet.chain_id(), devnet.token(), test_key(RELAYER_KEY));
        devnet.fund_gas(address_of(key), GAS).await?;
        let mut config = EvmConfig::new(devnet.url(), token.address, LocalKey::from_bytes(key)?);
        config.wallet_factories.push(WALLET_FACTORY);
        // It mines only when there is a transaction, so it would never get far enough ahead.
        config.final_confirmations = Some(NonZeroU64::MIN);
        let chain = EvmChain::connect(config, devnet.transport(), Arc::new(SystemClock)).await?;
        if chain_id == index.setup().deployment.chain_id {
            let (usdg, directory) = (chain.assets()[0].clone(), Indexed(index.clone()));
            let mut setup = gateway::Setup::new(usdg, directory, store.clone(), transport.clone());
            setup.config.key = Some(Arc::new(LocalKey::from_bytes(test_key(GATEWAY_KEY))?));
            setup.config.demo_responder = true;
            app = app.gateway(setup);
        } else {
            let (asset, fees) = (
                usdc.insert(chain.assets()[0].clone()),
                EvmVault::new(LocalKey::from_bytes(test_key(FEE_KEY))?),
            );
            let mut catalog = abi_catalog::Setup::new(
                Lane::new("USDC", asset.clone(), fees),
                store.clone(),
                transport.clone(),
            );
            catalog.config.scan_interval = SCAN_INTERVAL;
            catalog.lanes.extend(anm.as_ref().and_then(AnmNetwork::lane));
            app = app.catalog(catalog);
            let (vault, coin) = (
                EvmVault::new(LocalKey::from_bytes(test_key(ESCROW_KEY))?),
                Amount::from_decimal(COIN_PRICE, PRICE_DECIMALS)?,
            );
            let till = Till::new("USDC", asset.clone(), vault, Some(Arc::new(coin)));
            let receipt_key = ReceiptKey::from_seed(test_key(RECEIPT_SEED));
            let mut jobs =
                abi_escrow::Setup::new(till, receipt_key, store.clone(), transport.clone());
            jobs.tills.extend(anm.as_ref().and_then(AnmNetwork::till));
            app = app.jobs(jobs);
        }
        app = app.chain(chain);

        let path = format!("/dev/rpc/{chain_id}");
        nodes = nodes.nest_service(&path, abi_devnet::router(devnet.transport(), devnet.url()));
        writeln!(banner, "  Chain {chain_id}  {url}{path}  {} {}", token.symbol, token.address)?;
    }
    if let Some(AnmNetwork { chain, .. }) = anm {
        let [user, escrow] = [0, ESCROW_KEY].map(|key| AnmKey::from_seed(test_key(key)).account());
        writeln!(
            banner,
            "  {}  Fund {user} to pay in ANM, and {escrow} for the chain fees of refunds",
            chain.network()
        )?;
        app = app.chain(chain);
    }
    let mut app = app.build().await?;
    // So that the first request finds the whole history.
    while !index.health().ok {
        let _ = tokio::time::timeout(POLL_INTERVAL, &mut app.workers).await;
    }

    let banner = format!(
        "{banner}
The first ten accounts of the mnemonic \"test test … junk\" hold gas and 1,000,000 of each token.
The first is {}, with the key {}.
The agent protocol's owner has the key {}.

For development only: the keys are public, anyone may mint, there is no rate limit or gas budget,
agents, sellers and verifiers may be on this machine, agents with no endpoint get a demo answer, every
block is final at once, and everything is forgotten when it stops.

Try: abi ask \"Audit my Solidity vault for reentrancy\" --max-price 1",
        address_of(test_key(0)),
        test_key(0),
        test_key(OWNER_KEY),
    );
    let sellers =
        dev_sellers::routes(&Paywall::new(&app.facilitator, store), &usdc.context("no USDC")?)?;
    let routes = app.router.merge(nodes.merge(sellers).layer(abi_http::cors()));
    let opening = async {
        if let Some(catalog) = app.catalog.filter(|_| !options.empty) {
            dev_sellers::list(&catalog, &url).await?;
        }
        println!("{banner}");
        Ok(())
    };
    tokio::try_join!(process::serve(listener, routes, app.workers), opening).map(drop)
}

async fn animica(url: String, transport: Arc<HttpTransport>) -> Result<AnmNetwork> {
    let mut config = AnmConfig::new(url);
    (config.confirmations, config.final_confirmations) = (1, 1);
    let chain = AnmChain::connect(config, transport, Arc::new(SystemClock)).await?;
    ensure!(
        chain.identity().chain_id != Identity::MAINNET.chain_id,
        "that is the main network, and the keys of abi dev are public; use abi serve"
    );
    Ok(AnmNetwork {
        chain,
        escrow_seed: Some(test_key(ESCROW_KEY)),
        fee_seed: Some(test_key(FEE_KEY)),
    })
}

/// A USDG chain with the agent protocol on it, and its index.
async fn agents(
    store: Arc<dyn Store>,
    transport: Arc<HttpTransport>,
    url: &str,
    empty: bool,
) -> Result<(Devnet, Index, Vec<Worker>)> {
    // The demo brings the chain's clock up to the real one.
    let (setup, behind) = (Setup::usdg(), if empty { 0 } else { DEMO_SECONDS });
    let node = Node::with_clock(setup.chain_id(), move || SystemClock.now().seconds() - behind);
    let devnet = Devnet::install(Arc::new(node), Node::URL, setup).await?;
    devnet.fund_gas(address_of(test_key(OWNER_KEY)), GAS).await?;
    let protocol = Protocol::deploy(&devnet, test_key(OWNER_KEY)).await?;
    if !empty {
        for blob in protocol.play_demo(url).await? {
            blob.keep(&*store, u64::MAX).await?;
        }
    }

    let (deployment, clock) = (protocol.deployment(), Arc::new(SystemClock));
    let urls = [devnet.url().to_owned()];
    let logs =
        EvmLogs::connect(&urls, devnet.chain_id(), devnet.transport(), clock.clone()).await?;
    let decoder = Reference::new(&deployment)?;
    let mut setup = abi_agents::Setup::new(deployment, decoder, store, Arc::new(logs), transport);
    setup.model = crate::agents::model()?;
    setup.poll_interval = POLL_INTERVAL;
    let (index, workers) = Index::start(setup, clock).await?;
    Ok((devnet, index, workers))
}
