//! Only the facilitator, under `/pay` in an axum app of one's own. It then takes one payment on a
//! chain in this process: `cargo run --example embedded_facilitator`.

use std::{future::pending, sync::Arc, time::Duration};

use abi_chain::evm::{EvmChain, EvmConfig, LocalKey};
use abi_core::{Address, transport::Exchange};
use abi_devnet::{Devnet, address_of, test_key};
use abi_http::{
    App, HttpTransport, PaywallLayer, SystemClock,
    client::{Allowance, Wallet},
};
use abi_store_sqlite::SqliteStore;
use abi_x402::paywall::{Paywall, Price, RemoteFacilitator};
use anyhow::{Result, ensure};
use axum::{Router, body::Bytes, http::Request, routing::get};
use tokio::net::TcpListener;

async fn routes(config: EvmConfig, store: Arc<SqliteStore>, me: Address) -> Result<Router> {
    let (transport, clock) = (Arc::new(HttpTransport::new()), Arc::new(SystemClock));
    let chain = EvmChain::connect(config, transport, clock).await?;
    let app = App::builder(store).chain(chain).only_to([me.into()]).build().await?;
    tokio::spawn(app.workers);

    let mine = Router::new().route("/", get(async || "My shop"));
    Ok(mine.nest("/pay", app.facilitator_router))
}

/// Any x402 seller would do, in any language.
async fn seller(facilitator_url: &str, pay_to: Address) -> Result<Router> {
    let (transport, clock) = (Arc::new(HttpTransport::new()), Arc::new(SystemClock));
    let store = Arc::new(abi_store_sqlite::temporary().await?);
    let facilitator = RemoteFacilitator::new(facilitator_url, transport, clock.clone());
    let token = facilitator.assets().await?.remove(0);
    let paywall = Paywall::with_cashier(facilitator, store, clock);

    let a_cent = PaywallLayer::new(&paywall, Price::new("0.01", &token, pay_to)?);
    Ok(Router::new().route("/hello", get(async || "Hello").route_layer(a_cent)))
}

/// Returns its URL.
async fn serve(routes: Router) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(abi_http::serve(listener, routes, pending()));
    Ok(url)
}

#[tokio::main]
async fn main() -> Result<()> {
    let devnet = Devnet::usdc().await?;
    let node = abi_devnet::serve(devnet.transport(), devnet.url()).await?;
    let (usdc, me) = (devnet.token().address, address_of(test_key(20)));
    let config = EvmConfig::new(node.url(), usdc, LocalKey::from_bytes(test_key(9))?);
    let store = Arc::new(abi_store_sqlite::temporary().await?);
    let shop = serve(routes(config, store, me).await?).await?;
    let seller = serve(seller(&format!("{shop}/pay"), me).await?).await?;

    let (network, cent) = (abi_core::Network::evm(devnet.chain_id()), 10_000.into());
    let allowance = Allowance { network, asset: usdc, per_call: cent, budget: cent };
    let wallet = Wallet::new(LocalKey::from_bytes(test_key(0))?, [allowance]);
    let request = Request::get(format!("{seller}/hello")).body(Bytes::new())?;
    let exchange = Exchange::new(request, Duration::from_secs(60), 4096).operator_chosen();
    let answer = wallet.fetch(exchange, None).await?;

    ensure!(answer.body() == "Hello", "the seller answered {answer:?}");
    ensure!(devnet.balance(me).await? == 10_000, "the chain does not show the payment");
    println!("paid 0.01 USDC through {shop}/pay");
    Ok(())
}

#[test]
fn it_takes_a_payment() -> Result<()> {
    main()
}
