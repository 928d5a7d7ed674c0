//! An API that charges for each call. Start `abi dev`, and then `cargo run --example paid_api`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use abi_core::{Address, Amount};
use abi_http::{HttpTransport, Payment, PaywallLayer, SystemClock};
use abi_x402::paywall::{Paywall, Price, RemoteFacilitator};
use anyhow::Context;
use axum::{
    Extension, Json, Router,
    body::Bytes,
    http::{Request, StatusCode},
    routing::{get, post},
};
use clap::Parser;
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// Sells a greeting for a cent, and capital letters by the byte.
#[derive(Parser)]
struct Options {
    /// The address and port to listen on.
    #[arg(long, default_value = "127.0.0.1:4021")]
    listen: SocketAddr,
    /// An abi facilitator that takes USDC.
    #[arg(long, default_value = "http://127.0.0.1:8787/v1/x402")]
    facilitator: String,
    /// Who is paid. The default is a test account, whose key is public.
    #[arg(long, default_value = "0x70997970C51812dc3A010C7d01b50e0d17dc79C8")]
    pay_to: Address,
    /// Where answers are kept for buyers who retry.
    #[arg(long, default_value = "paid_api.db")]
    db: PathBuf,
}

async fn hello(Extension(payment): Extension<Payment>) -> Json<Value> {
    Json(json!({ "hello": payment.payer }))
}

async fn shout(text: String) -> String {
    text.to_uppercase()
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { listen, facilitator, pay_to, db } = Options::parse();
    let (transport, clock) = (Arc::new(HttpTransport::new()), Arc::new(SystemClock));
    let facilitator = RemoteFacilitator::new(&facilitator, transport, clock.clone());
    let assets = facilitator.assets().await.context("is `abi dev` running?")?;
    let usdc = assets.into_iter().find(|asset| asset.name == "USDC").context("no test USDC")?;
    let store = Arc::new(abi_store_sqlite::open(db).await?);
    let paywall = Paywall::with_cashier(facilitator, store, clock);

    let a_cent = PaywallLayer::new(&paywall, Price::new("0.01", &usdc, pay_to)?);
    let by_the_byte = PaywallLayer::new(&paywall, move |request: &Request<Bytes>| {
        let amount = Amount::from(100 * request.body().len() as u128);
        Price::atomic(amount, &usdc, pay_to)
            .map_err(|_| (StatusCode::BAD_REQUEST, "send some text"))
    });
    let routes = Router::new()
        .route("/hello", get(hello).route_layer(a_cent.description("A greeting")))
        .route("/shout", post(shout).route_layer(by_the_byte.description("Your text, louder")))
        .layer(abi_http::cors());

    let listener = TcpListener::bind(listen).await?;
    println!("selling at http://{}/hello", listener.local_addr()?);
    abi_http::serve(listener, routes, async { drop(tokio::signal::ctrl_c().await) }).await;
    Ok(())
}
