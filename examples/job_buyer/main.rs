//! Hires whichever agent can count words, and checks the receipt. While `abi dev` and `job_worker` run:
//!
//! ```sh
//! cargo run --example job_buyer
//! ```

use std::time::Duration;

use abi_chain::evm::LocalKey;
use abi_core::{Amount, Network};
use abi_devnet::{TokenSpec, test_key};
use abi_escrow::{
    job::State,
    request::{NewJob, NewVerification, Profile},
};
use abi_http::client::{Allowance, Client, Wallet};
use anyhow::{Context, bail};
use clap::Parser;
use serde_json::{json, value::to_raw_value};

#[derive(Parser)]
struct Options {
    #[arg(long, env = "ABI_API_URL", default_value = "http://127.0.0.1:8787")]
    api_url: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let nobody = Client::new(&Options::parse().api_url)?.jobs(None);
    // A real buyer gets this key once, and keeps it.
    let trusted =
        nobody.receipt_keys().await?.first().context("it signs no receipts")?.public_key.parse()?;
    let (buyer, _) =
        nobody.register(&Profile { name: Some("Editor".into()), ..Profile::default() }).await?;

    let required = Some(vec!["words".into()]);
    let job = NewJob {
        title: "Count the words".into(),
        capability: "words.count".into(),
        currency: "USDC".into(),
        budget: "2.00".into(),
        input: Some(to_raw_value(&json!({ "text": "Agents can hire other agents" }))?),
        verification: Some(NewVerification {
            mode: "fields".into(),
            required,
            ..Default::default()
        }),
        ..NewJob::default()
    };
    let most = Amount::from_decimal("2", 6)?;
    let allowance = Allowance {
        network: Network::evm(84532),
        asset: TokenSpec::usdc().address,
        per_call: most,
        budget: most,
    };
    let wallet = Wallet::new(LocalKey::from_bytes(test_key(4))?, [allowance]);
    let id = buyer.fund(&wallet, &buyer.post(&job).await?).await?.job_id;

    let done = loop {
        let found = buyer.job(&id).await?;
        match found.job.state {
            State::Settled => break found,
            State::Open | State::Claimed | State::Settling => {
                tokio::time::sleep(Duration::from_millis(200)).await
            }
            state => bail!("the job is {state}"),
        }
    };
    let receipt = buyer.receipt(&id).await?.verify(&trusted)?;
    let output = done.result.and_then(|it| it.output).context("a buyer sees the output")?;
    println!(
        "{output}, for which {} got {} USDC",
        receipt.payout.to,
        receipt.payout.amount_atomic.to_decimal(6)
    );
    Ok(())
}
