//! Benchmarks abi beside its peers. `tests/bench/run` builds and starts it.
//!
//! Linux only: CPU time and memory come from `/proc`.

mod accounts;
mod agents;
mod catalog;
mod chain;
mod client;
mod gateway;
mod jobs;
mod load;
mod options;
mod paths;
mod payments;
mod peer;
mod phases;
mod process;
mod proxy;
mod report;
mod rig;
mod rows;
mod server;
mod upkeep;
mod wire;

use anyhow::{Context, Result, bail};
use clap::Parser;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::LocalSet,
};

use crate::{
    options::{Options, Suite},
    paths::Paths,
    rig::Fixture,
};

// One thread, so that the harness never takes more than one core from the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    // Each client may cost three sockets here. The children inherit the limit.
    rlimit::increase_nofile_limit(65_536)?;

    let paths = Paths::find()?;

    // Left to their defaults, these signals would end the harness and leave its children running.
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let tasks = LocalSet::new();
    tokio::select! {
        result = tasks.run_until(benchmark(paths, &options)) => result,
        _ = interrupt.recv() => bail!("interrupted"),
        _ = terminate.recv() => bail!("terminated"),
        _ = hangup.recv() => bail!("hung up"),
    }
}

async fn benchmark(paths: Paths, options: &Options) -> Result<()> {
    match options.suite {
        Suite::Facilitator => facilitators(paths, options).await,
        Suite::Backfill => agents::backfill::run(&paths, options.turns.into()).await,
        Suite::Reads => agents::reads::run(&paths, options).await,
        Suite::Gateway => gateway::run(&paths, options).await,
        Suite::Jobs => jobs::whole::run(paths, options).await,
        Suite::Board => jobs::board::run(&paths, options).await,
        Suite::Catalog => catalog::growth::run(&paths, options).await,
        Suite::Scanner => catalog::scanner::run(&paths, options).await,
        Suite::Purchases => catalog::purchases::run(paths, options).await,
        Suite::Upkeep => upkeep::run(paths, options).await,
        Suite::Ask => agents::ask::run(&paths, options.turns.into()).await,
    }
}

async fn facilitators(paths: Paths, options: &Options) -> Result<()> {
    let count = phases::payments_needed(options);
    eprintln!("signing {count} payments");
    let conditions = options.conditions;
    let fixture =
        &Fixture { paths, payments: payments::sign(count, conditions)?.into(), conditions };
    let mut all = Vec::new();
    for &server in &options.only {
        let results = phases::measure(fixture, options, server).await;
        all.push(results.with_context(|| format!("measuring {server}"))?);
    }
    phases::compare_in_turns(fixture, options, &mut all).await?;
    report::print(&all, options);
    Ok(())
}
