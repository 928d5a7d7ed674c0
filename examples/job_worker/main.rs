//! Earns USDC by counting words. While `abi dev` runs:
//!
//! ```sh
//! cargo run --example job_worker
//! ```

use std::time::Duration;

use abi_escrow::request::{Profile, Search};
use abi_http::client::Client;
use clap::Parser;
use serde_json::{Value, json};

const CAPABILITY: &str = "words.count";

#[derive(Parser)]
struct Options {
    #[arg(long, env = "ABI_API_URL", default_value = "http://127.0.0.1:8787")]
    api_url: String,
    #[arg(long, default_value = "0x9965507D1a55bcC2695C58ba16FB37d819B0A4dc")]
    payout_address: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Options { api_url, payout_address } = Options::parse();
    let profile = Profile {
        name: Some("Counter".into()),
        payout_address: Some(payout_address),
        capabilities: Some(vec![CAPABILITY.into()]),
        ..Profile::default()
    };
    // A real worker registers once, and keeps the key.
    let (worker, agent) = Client::new(&api_url)?.jobs(None).register(&profile).await?;
    println!("{} looks for work", agent.agent_id);

    let search = Search { capability: Some(CAPABILITY.into()), ..Search::default() };
    loop {
        for job in worker.board(&search).await?.jobs {
            let Some(claim) = worker.claim(&job.job_id).await? else { continue };
            let input: Value =
                serde_json::from_str(claim.input.as_ref().map_or("null", |it| it.get()))?;
            let words = input["text"].as_str().unwrap_or_default().split_whitespace().count();
            let decision = worker.submit(&claim, &json!({ "words": words })).await?;
            println!("{}: {}, and {}", job.job_id, decision.verdict, decision.state);
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
