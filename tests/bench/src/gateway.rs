//! Paid calls: abi's gateway beside the official seller middleware in front of x402-rs.

use std::{fs, net::Ipv4Addr, path::Path, process::Command, rc::Rc, time::Duration};

use abi_devnet::{Setup, TokenSpec, protocol::Protocol, test_key};
use alloy_primitives::Address;
use anyhow::{Result, ensure};
use axum::{
    Json, Router,
    routing::{get, post},
};
use serde_json::json;
use tempfile::TempDir;
use tokio::{net::TcpListener, time::sleep};

use crate::{
    accounts,
    agents::{
        median,
        server::{Reader, write_deployment},
        verdict,
    },
    chain::{BLOCK_TIME, Chain},
    client::{Client, Operation, Route},
    load::{self, Supply},
    options::Options,
    paths::Paths,
    payments::{self, AMOUNT},
    phases::{MOST_SETTLES_A_SECOND, WARM_UP},
    process::Process,
    proxy::{Proxy, RPC_DELAY},
    server::Server,
};

const TARGET: f64 = 5.0;

/// An agent that answers at once, and its metadata. Returns where that is.
async fn serve_agent() -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let metadata = json!({ "endpoint": url, "pricing": [{ "skill": "bench", "price": format!("0.{AMOUNT:06}") }] });
    let router =
        Router::new().route("/", get(async || Json(metadata)).merge(post(async |_: String| "{}")));
    tokio::spawn(abi_http::serve(listener, router, std::future::pending()));
    Ok(url)
}

/// A fresh chain with that agent on it, whose treasury is at the same address each time.
async fn chain(paths: &Paths, metadata: &str) -> Result<(Chain, Protocol, Address)> {
    let chain = Chain::start(paths).await?;
    let protocol = Protocol::deploy(&chain.devnet, test_key(0)).await?;
    let treasury = protocol.launch(test_key(1), "BENCH", metadata, 2_500, 0).await?.treasury;
    Ok((chain, protocol, treasury))
}

/// The processes that sell, the last of which takes the calls.
async fn sellers(
    paths: &Paths,
    is_abi: bool,
    rpc: &Proxy,
    data: &Path,
    treasury: Address,
) -> Result<Vec<Process>> {
    let (server, log) =
        (if is_abi { Server::Abi } else { Server::X402Rs }, paths.scratch.join("seller.log"));
    let facilitator = Process::start(&paths.scratch.join(format!("{server}.log")), |listen| {
        let mut command = server.command(paths, listen, rpc.address, data);
        if is_abi {
            command
                .arg("--config")
                .arg(data.join("abi.toml"))
                .env("ABI_GATEWAY_KEY", test_key(2).to_string());
        }
        command
    })
    .await?;
    if is_abi {
        let mut reader = Reader::connect(facilitator.address).await?;
        while reader.json("/v1/skills").await?["items"][0].is_null() {
            sleep(BLOCK_TIME).await;
        }
        return Ok(vec![facilitator]);
    }
    let seller = Process::start(&log, |listen| {
        let mut command = Command::new("node");
        command
            .arg(paths.official.with_file_name("official-seller.mjs"))
            .env("NODE_ENV", "production");
        command
            .env("LISTEN", listen.to_string())
            .env("FACILITATOR_URL", format!("http://{}", facilitator.address));
        command
            .env("CHAIN_ID", Setup::usdg().chain_id().to_string())
            .env("AMOUNT", AMOUNT.to_string());
        command
            .env("ASSET", TokenSpec::usdg().address.to_string())
            .env("PAY_TO", treasury.to_string());
        command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        command
    })
    .await?;
    Ok(vec![facilitator, seller])
}

/// Paid calls a second, on a chain and a server of their own.
async fn trial(
    paths: &Paths,
    metadata: &str,
    payments: &Rc<[String]>,
    is_abi: bool,
    clients: u16,
    duration: Duration,
) -> Result<f64> {
    let (chain, protocol, treasury) = chain(paths, metadata).await?;
    let (proxy, data) =
        (Proxy::start(chain.anvil.address, RPC_DELAY)?, TempDir::new_in(&paths.scratch)?);
    write_deployment(&protocol, &data.path().join("deployment.json"))?;
    let config = "allow_outbound = ['127.0.0.1']\n[agents]\ndeployment = 'deployment.json'";
    fs::write(data.path().join("abi.toml"), config)?;
    let processes = sellers(paths, is_abi, &proxy, data.path(), treasury).await?;
    let route = Route {
        address: processes[processes.len() - 1].address,
        prefix: "/v1/agents/1",
        operation: Operation::Call,
    };

    let (supply, had) = (Rc::new(Supply::new(Rc::clone(payments))), funds(&chain).await?);
    let (mut answered, mut failed, mut rate) = (0, 0, 0.0);
    for duration in [WARM_UP, duration] {
        let mut connections = Vec::new();
        for _ in 0..clients {
            connections.push(Client::connect(route).await?);
        }
        let tally = load::run(connections, &supply, duration).await;
        (answered, failed, rate) =
            (answered + tally.successes, failed + tally.errors(), tally.rate());
        tally.first_error.inspect(|error| eprintln!("  {failed} failed, the first with {error}"));
    }
    sleep(2 * BLOCK_TIME).await;
    let paid = (had - funds(&chain).await?) / AMOUNT;
    ensure!(
        (answered..=answered + failed).contains(&paid),
        "{paid} were paid, {answered} answered and {failed} failed"
    );
    eprintln!("{} at {clients} clients: {rate:.0}/s", if is_abi { "abi" } else { "peer" });
    Ok(rate)
}

/// What the payers hold. The treasury is no witness, since it passes its money on.
async fn funds(chain: &Chain) -> Result<u64> {
    let mut held = 0;
    for payer in accounts::payers(accounts::PAYERS) {
        held += u64::try_from(chain.devnet.balance(payer.address).await?)?;
    }
    Ok(held)
}

pub(crate) async fn run(paths: &Paths, options: &Options) -> Result<()> {
    let (metadata, duration) = (serve_agent().await?, options.duration());
    let count = (duration + WARM_UP + Duration::from_secs(2)).as_secs() as usize
        * MOST_SETTLES_A_SECOND as usize;
    let payments = &payments::sign_headers(count, chain(paths, &metadata).await?.2)?.into();
    let mut best = [(0.0, 0); 2];
    for (is_abi, best) in [false, true].into_iter().zip(&mut best) {
        for &clients in &options.clients {
            let rate = trial(paths, &metadata, payments, is_abi, clients, duration).await?;
            *best = if rate > best.0 { (rate, clients) } else { *best };
        }
    }
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..options.turns {
        for ((is_abi, (_, clients)), rates) in [false, true].into_iter().zip(best).zip(&mut rates) {
            rates.push(trial(paths, &metadata, payments, is_abi, clients, duration).await?);
        }
    }
    let [peer, abi] = rates.map(median);
    println!("| | clients | paid calls/s |\n|---|---|---|");
    println!(
        "| @x402/hono and x402-rs | {} | {peer:.0} |\n| abi | {} | {abi:.0} |",
        best[0].1, best[1].1
    );
    println!("\n{:.2}×; {TARGET}× is {}.", abi / peer, verdict(abi / peer >= TARGET));
    Ok(())
}
