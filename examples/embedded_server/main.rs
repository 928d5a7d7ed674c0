//! The whole server, under `/abi` in an axum app of one's own, on a chain in this process.
//! Run `cargo run --example embedded_server`, and open the console that it names.

use std::{future::pending, sync::Arc};

use abi_agents::{Deployment, Index, reference::Reference};
use abi_catalog::Lane;
use abi_chain::evm::{EvmChain, EvmConfig, EvmLogs, EvmVault, LocalKey};
use abi_core::{Amount, Chain, custody::PRICE_DECIMALS};
use abi_devnet::{Devnet, protocol::Protocol, test_key};
use abi_escrow::{Till, receipt::ReceiptKey};
use abi_http::{App, HttpTransport, Indexed, SystemClock};
use abi_store_sqlite::SqliteStore;
use abi_x402::gateway;
use anyhow::Result;
use axum::{Router, routing::get};
use tokio::net::TcpListener;

struct Keys {
    relayer: LocalKey,
    gateway: LocalKey,
    fees: LocalKey,
    escrow: LocalKey,
    receipts: ReceiptKey,
}

async fn routes(rpc: &str, site: Deployment, keys: Keys, db: Arc<SqliteStore>) -> Result<Router> {
    let (http, clock) = (Arc::new(HttpTransport::new()), Arc::new(SystemClock));
    let config = EvmConfig::new(rpc, site.usdg, keys.relayer);
    let chain = EvmChain::connect(config, http.clone(), clock.clone()).await?;
    let usdg = chain.assets()[0].clone();

    let logs = EvmLogs::connect(&[rpc.into()], site.chain_id, http.clone(), clock.clone()).await?;
    let decoder = Reference::new(&site)?;
    let agents = abi_agents::Setup::new(site, decoder, db.clone(), Arc::new(logs), http.clone());
    let (index, indexer) = Index::start(agents, clock).await?;
    let sellers = Indexed(index.clone());
    let mut gateway = gateway::Setup::new(usdg.clone(), sellers, db.clone(), http.clone());
    gateway.config.key = Some(Arc::new(keys.gateway));

    let lane = Lane::new("USDG", usdg.clone(), EvmVault::new(keys.fees));
    let catalog = abi_catalog::Setup::new(lane, db.clone(), http.clone());
    let gas_coin_price = Arc::new(Amount::from_decimal("3000", PRICE_DECIMALS)?);
    let till = Till::new("USDG", usdg, EvmVault::new(keys.escrow), Some(gas_coin_price));
    let jobs = abi_escrow::Setup::new(till, keys.receipts, db.clone(), http);

    let app = App::builder(db).chain(chain).agents(index, indexer).gateway(gateway);
    let app = app.catalog(catalog).jobs(jobs).build().await?;
    tokio::spawn(app.workers);
    Ok(Router::new().route("/", get(async || "My shop")).nest("/abi", app.router))
}

/// Gives it a test chain with the agent protocol, public keys, and books that are not kept.
async fn rehearse(devnet: &Devnet, listener: TcpListener) -> Result<()> {
    let deployment = Protocol::deploy(devnet, test_key(8)).await?.deployment();
    let node = abi_devnet::serve(devnet.transport(), devnet.url()).await?;
    let key = |number| LocalKey::from_bytes(test_key(number));
    let keys = Keys {
        relayer: key(9)?,
        gateway: key(20)?,
        fees: key(21)?,
        escrow: key(22)?,
        receipts: ReceiptKey::from_seed(test_key(23)),
    };
    let db = Arc::new(abi_store_sqlite::temporary().await?);
    let routes = routes(node.url(), deployment, keys, db).await?;
    println!("the console is at http://{}/abi/console", listener.local_addr()?);
    abi_http::serve(listener, routes, pending()).await;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    rehearse(&Devnet::usdg().await?, TcpListener::bind("127.0.0.1:0").await?).await
}

#[tokio::test]
async fn a_job_is_funded_under_its_path() -> Result<()> {
    use abi_escrow::request::{NewJob, Profile};
    use abi_http::client::{Allowance, Client, Wallet};

    let (devnet, listener) = (Devnet::usdg().await?, TcpListener::bind("127.0.0.1:0").await?);
    let client = Client::new(&format!("http://{}/abi", listener.local_addr()?))?;
    let hire = async {
        let (network, ten) = (abi_core::Network::evm(devnet.chain_id()), 10_000_000.into());
        let asset = devnet.token().address;
        let allowance = Allowance { network, asset, per_call: ten, budget: ten };
        let wallet = Wallet::new(LocalKey::from_bytes(test_key(0))?, [allowance]);
        let profile = Profile { name: Some("Editor".into()), ..Profile::default() };
        let job = NewJob {
            title: "Count the words".into(),
            capability: "words.count".into(),
            currency: "USDG".into(),
            budget: "10".into(),
            ..NewJob::default()
        };
        let (buyer, _) = client.jobs(None).register(&profile).await?;
        buyer.fund(&wallet, &buyer.post(&job).await?).await?;

        assert_eq!(devnet.balance(abi_devnet::address_of(test_key(22))).await?, 10_000_000);
        assert_eq!(client.gateway().await?.signers.len(), 1);
        assert_eq!(client.catalog(None).stats().await?.resources, 0);
        Ok(())
    };
    tokio::select! {
        stopped = rehearse(&devnet, listener) => stopped.and(Err(anyhow::anyhow!("it stopped"))),
        hired = hire => hired,
    }
}
