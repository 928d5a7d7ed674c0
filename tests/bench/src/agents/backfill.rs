//! The same logs from the same anvil, indexed by abi and by Ponder in turn.

use std::{fs, process::Command, sync::Arc, time::Duration};

use abi_devnet::{Devnet, Setup};
use abi_http::HttpTransport;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::time::sleep;

use super::{
    history::{self, DAY, History},
    median,
    server::{Indexer, Reader, write_deployment},
    verdict,
};
use crate::{paths::Paths, process::Process};

const AGENTS: usize = 100;
const PAYERS: usize = 2_000;
const CALLS: u64 = 180_000;
const DAYS: u64 = 30;
const TARGET: f64 = 10.0;

/// What each indexer must agree on: agents, calls, and atomic USDG paid and split.
type Totals = [u64; 4];

pub(crate) async fn run(paths: &Paths, turns: usize) -> Result<()> {
    let anvil = Process::start(&paths.scratch.join("anvil.log"), |listen| {
        let mut command = Command::new(&paths.anvil);
        command.arg(format!("--port={}", listen.port())).args(["--quiet", "--prune-history=16"]);
        command.arg(format!("--chain-id={}", Setup::usdg().chain_id()));
        command.arg(format!("--timestamp={}", history::now() - DAYS * DAY));
        command
    })
    .await?;
    let url = format!("http://{}", anvil.address);
    let devnet = Devnet::install(Arc::new(HttpTransport::new()), &url, Setup::usdg()).await?;
    eprintln!("making the history");
    let mut history =
        History::begin(&devnet, AGENTS, PAYERS, &history::serve_metadata().await?).await?;
    history.play(CALLS, DAYS).await?;
    let logs = count_logs(&history).await?;

    // Seconds and megabytes, for Ponder, abi on SQLite, and abi on PostgreSQL.
    let mut runs: [Vec<(f64, f64)>; 3] = Default::default();
    for _ in 0..turns {
        let mut totals = Vec::new();
        for (on_postgres, runs) in [false, true].into_iter().zip(&mut runs[1..]) {
            let abi = Indexer::start(paths, &history.protocol, &url, on_postgres).await?;
            runs.push((abi.backfill.as_secs_f64(), abi.process.peak_memory()?));
            totals.push(abi_totals(&abi).await?);
        }
        eprintln!("abi {:.2?}, on PostgreSQL {:.2?}", runs[1].last(), runs[2].last());
        let (seconds, memory, theirs) = ponder(paths, &history, &url).await?;
        runs[0].push((seconds, memory));
        eprintln!("Ponder {seconds:.2}");
        ensure!(
            theirs[1] == CALLS && totals == [theirs; 2],
            "Ponder has {theirs:?}, and abi {totals:?}"
        );
    }

    let blocks = devnet.block_number().await? - history.protocol.start_block;
    println!(
        "{logs} logs in {blocks} blocks, {AGENTS} agents, {PAYERS} payers; median of {turns}\n"
    );
    println!(
        "| | seconds | logs/s | peak MB | ÷ Ponder | target {TARGET}× |\n|---|---|---|---|---|---|"
    );
    let medians = runs
        .map(|runs| runs.into_iter().unzip())
        .map(|(time, memory)| (median(time), median(memory)));
    for (name, (seconds, memory)) in ["Ponder", "abi", "abi on PostgreSQL"].into_iter().zip(medians)
    {
        let (rate, ratio) = (logs as f64 / seconds, medians[0].0 / seconds);
        let met = if name == "Ponder" { "" } else { verdict(ratio >= TARGET) };
        println!("| {name} | {seconds:.2} | {rate:.0} | {memory:.0} | {ratio:.1}× | {met} |");
    }
    Ok(())
}

/// The logs that both read: the payments, and those of the agents' own contracts.
async fn count_logs(history: &History) -> Result<u64> {
    let devnet = &history.protocol.devnet;
    let contracts: Vec<_> =
        history.agents.iter().flat_map(|it| [it.token, it.pool, it.treasury]).collect();
    let (mut count, head) = (CALLS, devnet.block_number().await?);
    for first in (history.protocol.start_block..=head).step_by(500) {
        let (first, last) = (format!("{first:#x}"), format!("{:#x}", head.min(first + 499)));
        let filter =
            serde_json::json!([{ "address": contracts, "fromBlock": first, "toBlock": last }]);
        count +=
            devnet.rpc("eth_getLogs", filter).await?.as_array().context("no logs")?.len() as u64;
    }
    Ok(count)
}

async fn abi_totals(abi: &Indexer) -> Result<Totals> {
    let mut reader = Reader::connect(abi.process.address).await?;
    let mut totals = [0; 4];
    for id in 1..=reader.json("/v1/agents").await?["items"].as_array().context("no agents")?.len() {
        totals[0] += 1;
        let earnings = reader.json(&format!("/v1/agents/{id}/earnings?days=40")).await?;
        for day in earnings["points"].as_array().context("no points")? {
            let atomic =
                |field: &str| (day[field].as_f64().unwrap_or_default() * 1e6).round() as u64;
            totals[1] += day["calls"].as_u64().unwrap_or_default();
            (totals[2], totals[3]) = (totals[2] + atomic("callUsdg"), totals[3] + atomic("usdg"));
        }
    }
    Ok(totals)
}

/// Its time is from its own log, and so leaves out its start-up.
async fn ponder(paths: &Paths, history: &History, url: &str) -> Result<(f64, f64, Totals)> {
    let (log, deployment) =
        (paths.scratch.join("ponder.log"), paths.scratch.join("deployment.json"));
    write_deployment(&history.protocol, &deployment)?;
    let end = history.protocol.devnet.block_number().await? - abi_devnet::FINALITY_DEPTH;
    let mut ponder = Process::start(&log, |listen| {
        let mut command = Command::new(&paths.ponder);
        command.arg(listen.port().to_string()).env("DEPLOYMENT", &deployment).env("RPC_URL", url);
        command.env("DATABASE_URL", &paths.postgres).env("END_BLOCK", end.to_string());
        command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        command
    })
    .await?;
    let logged_at = |message: &str| {
        let lines = fs::read_to_string(&log).ok()?;
        let mut entries = lines.lines().filter_map(|line| line.parse::<Value>().ok());
        entries.find(|entry| entry["msg"] == message)?["time"].as_f64()
    };
    let ended = loop {
        ponder.ensure_running()?;
        match logged_at("Created database indexes") {
            Some(time) => break time,
            None => sleep(Duration::from_millis(500)).await,
        }
    };
    logged_at("Finished fetching backfill JSON-RPC data").context("Ponder read from its cache")?;
    let began = logged_at("Started backfill indexing").context("Ponder logged no start")?;
    let theirs = Reader::connect(ponder.address).await?.json("/totals").await?;
    let totals = ["agents", "calls", "callUsdg", "revenue"]
        .map(|field| theirs[field].to_string().trim_matches('"').parse().unwrap_or_default());
    Ok(((ended - began) / 1000.0, ponder.peak_memory()?, totals))
}
