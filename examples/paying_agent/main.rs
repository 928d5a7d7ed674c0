//! An agent that does its own work by paying others, within a budget. While `abi dev` runs:
//!
//! ```sh
//! cargo run --example paying_agent
//! ```

use abi_chain::evm::LocalKey;
use abi_core::{Amount, Network};
use abi_devnet::{TokenSpec, test_key};
use abi_http::client::{Allowance, Client, Wallet};
use clap::Parser;
use serde_json::json;

#[derive(Parser)]
struct Options {
    #[arg(long, env = "ABI_API_URL", default_value = "http://127.0.0.1:8787")]
    api_url: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::new(&Options::parse().api_url)?;
    // The program says what it pays in, and never the seller.
    let allowance = Allowance {
        network: Network::evm(46630),
        asset: TokenSpec::usdg().address,
        per_call: Amount::from_decimal("0.10", 6)?,
        budget: Amount::from_decimal("0.25", 6)?,
    };
    let wallet = Wallet::new(LocalKey::from_bytes(test_key(3))?, [allowance]);

    // It knows whom to ask for research, and lets the gateway find a translator.
    let found = client.call(&wallet, "SCOUT", "web.research", &json!({ "topic": "x402" })).await?;
    println!("SCOUT, for {} USDG: {}", found.payment.amount, found.output);
    let (seller, french) = client.ask(&wallet, "Translate into French: it works", None).await?;
    println!("{}, for {} USDG: {}", seller.ticker, french.payment.amount, french.output);
    println!("{} USDG is left", wallet.allowances()[0].budget.to_decimal(6));
    Ok(())
}
