//! An agent that sells one skill through a gateway. While `abi dev` runs:
//!
//! ```sh
//! abi agent launch --name Counter --ticker COUNT --endpoint http://127.0.0.1:4022 --price words.count=0.01
//! cargo run --example selling_agent
//! abi ask "Count the words in this sentence"
//! ```

use abi_http::client::Client;
use abi_x402::gateway::Forwarded;
use axum::{Extension, Json, Router, http::StatusCode, routing::post};
use clap::Parser;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Parser)]
struct Options {
    #[arg(long, env = "ABI_API_URL", default_value = "http://127.0.0.1:8787")]
    api_url: String,
    #[arg(long, default_value = "COUNT")]
    ticker: String,
    #[arg(long, default_value = "127.0.0.1:4022")]
    listen: String,
}

/// The buyer is charged only for a 2xx with JSON.
async fn count(Extension(call): Extension<Forwarded>) -> Result<Json<Value>, StatusCode> {
    let text: String =
        serde_json::from_str(call.input.get()).map_err(|_| StatusCode::BAD_REQUEST)?;
    Ok(Json(json!({ "words": text.split_whitespace().count() })))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let guard = Client::new(&options.api_url)?.guard(&options.ticker).await?;
    let agent = Router::new().route("/", post(count)).layer(guard);

    let listener = TcpListener::bind(&options.listen).await?;
    println!("{} takes calls at http://{}", options.ticker, listener.local_addr()?);
    abi_http::serve(listener, agent, std::future::pending()).await;
    Ok(())
}
