//! What is measured of each server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::{sleep, timeout};

use crate::{
    client::Operation,
    load::PATIENCE,
    options::{Options, Phase},
    rig::{Fixture, Rig, Trial},
    server::Server,
};

pub(crate) const WARM_UP: Duration = Duration::from_secs(2);
const LONE_SAMPLES: u32 = 31;
const LONE_WARM_UP_CLIENTS: u16 = 16;
const TURNS: usize = 3;
const LONG_RUN_FACTOR: u32 = 10;
/// Ceilings that size the supply of payments. A server that beats them gets a shorter run.
const MOST_VERIFIES_A_SECOND: u32 = 30_000;
pub(crate) const MOST_SETTLES_A_SECOND: u32 = 9_000;

/// `None` is a phase that was not run.
pub(crate) struct Results {
    pub(crate) server: Server,
    pub(crate) verify: Option<Trial>,
    pub(crate) settle: Option<Trial>,
    pub(crate) lone_verify: Option<Lone>,
    pub(crate) lone_settle: Option<Lone>,
    pub(crate) long_run: Option<LongRun>,
}

/// Medians.
pub(crate) struct Lone {
    pub(crate) latency: Duration,
    pub(crate) calls: u64,
}

/// One server's life: a settle run of the usual length, then the rest of one ten times as long.
pub(crate) struct LongRun {
    pub(crate) first: Trial,
    pub(crate) rest: Trial,
}

/// The most payments that one server may use in its life.
pub(crate) fn payments_needed(options: &Options) -> usize {
    let need = |phase: &Phase| match phase {
        Phase::Verify => (WARM_UP + options.duration()) * MOST_VERIFIES_A_SECOND,
        Phase::Settle => (WARM_UP + options.duration()) * MOST_SETTLES_A_SECOND,
        Phase::Lone => WARM_UP * MOST_SETTLES_A_SECOND,
        Phase::Memory => (WARM_UP + options.duration() * LONG_RUN_FACTOR) * MOST_SETTLES_A_SECOND,
    };
    options.phases.iter().map(need).max().unwrap_or_default().as_secs() as usize
}

pub(crate) async fn measure(
    fixture: &Fixture,
    options: &Options,
    server: Server,
) -> Result<Results> {
    let wanted = |phase| options.phases.contains(&phase);
    let mut results = Results {
        server,
        verify: None,
        settle: None,
        lone_verify: None,
        lone_settle: None,
        long_run: None,
    };
    if wanted(Phase::Verify) {
        results.verify = best_trial(fixture, options, server, Operation::Verify).await?;
    }
    if wanted(Phase::Settle) {
        results.settle = best_trial(fixture, options, server, Operation::Settle).await?;
    }
    if wanted(Phase::Lone) {
        results.lone_verify = Some(lone(fixture, server, Operation::Verify).await?);
        results.lone_settle = Some(lone(fixture, server, Operation::Settle).await?);
    }
    if wanted(Phase::Memory) && server == Server::Abi {
        let best = results.settle.as_ref().map(|trial| trial.clients);
        let clients = best.or(options.clients.iter().copied().max()).context("no client count")?;
        results.long_run = Some(long_run(fixture, server, clients, options.duration()).await?);
    }
    Ok(results)
}

/// A shared machine's speed drifts from minute to minute. So the servers run again at their best
/// client counts, one straight after another, and each is reported by the median of its turns.
pub(crate) async fn compare_in_turns(
    fixture: &Fixture,
    options: &Options,
    all: &mut [Results],
) -> Result<()> {
    for operation in [Operation::Verify, Operation::Settle] {
        let mut entrants = Vec::new();
        for Results { server, verify, settle, .. } in &mut *all {
            let best = if operation == Operation::Verify { verify } else { settle };
            entrants.extend(best.as_mut().map(|best| (*server, best, Vec::new())));
        }
        for turn in 1..=TURNS {
            for (server, best, trials) in &mut entrants {
                let mut rig = warm_rig(fixture, *server, operation, best.clients).await?;
                let trial = rig.run(operation, best.clients, options.duration()).await?;
                log(&format!("{server} {operation}, turn {turn}"), &trial);
                trials.push(trial);
            }
        }
        for (_, best, mut trials) in entrants {
            trials.sort_by(|a, b| a.tally.rate().total_cmp(&b.tally.rate()));
            *best = trials.swap_remove(TURNS / 2);
        }
    }
    Ok(())
}

/// Each client count gets a fresh rig: anvil slows as its state grows, and a server that one count
/// left with stuck nonces would fail the next.
async fn best_trial(
    fixture: &Fixture,
    options: &Options,
    server: Server,
    operation: Operation,
) -> Result<Option<Trial>> {
    let mut trials = Vec::new();
    for &clients in &options.clients {
        let mut rig = warm_rig(fixture, server, operation, clients).await?;
        let trial = rig.run(operation, clients, options.duration()).await?;
        log(&format!("{server} {operation}"), &trial);
        trials.push(trial);
    }
    Ok(trials.into_iter().max_by(|a, b| a.tally.rate().total_cmp(&b.tally.rate())))
}

async fn lone(fixture: &Fixture, server: Server, operation: Operation) -> Result<Lone> {
    let rig = warm_rig(fixture, server, operation, LONE_WARM_UP_CLIENTS).await?;
    let mut client = rig.connect(operation).await?;
    // A settle is answered just after a block, so with no pause the next would always wait a whole
    // one. Pauses spread evenly over a block give a steadier median than independent draws.
    let mut pauses: Vec<_> =
        (0..LONE_SAMPLES).map(|n| fixture.conditions.block_time() * n / LONE_SAMPLES).collect();
    pauses.shuffle(&mut StdRng::seed_from_u64(402));

    let (mut latencies, mut calls) = (Vec::new(), Vec::new());
    for pause in pauses {
        sleep(pause).await;
        rig.proxy.take_calls();
        let start = Instant::now();
        let reply = timeout(PATIENCE, client.send(rig.supply.next()?)).await;
        latencies.push(start.elapsed());
        calls.push(rig.proxy.take_calls().values().sum());
        reply?.with_context(|| format!("a lone {operation} failed"))?;
    }
    let lone = Lone { latency: median(latencies), calls: median(calls) };
    eprintln!("{server} {operation}, alone: {:.1?}, {} RPC calls", lone.latency, lone.calls);
    Ok(lone)
}

async fn long_run(
    fixture: &Fixture,
    server: Server,
    clients: u16,
    duration: Duration,
) -> Result<LongRun> {
    let mut rig = warm_rig(fixture, server, Operation::Settle, clients).await?;
    let first = rig.run(Operation::Settle, clients, duration).await?;
    log(&format!("{server} long run, first tenth"), &first);
    let rest = rig.run(Operation::Settle, clients, duration * (LONG_RUN_FACTOR - 1)).await?;
    log(&format!("{server} long run, the rest"), &rest);
    Ok(LongRun { first, rest })
}

pub(crate) async fn warm_rig(
    fixture: &Fixture,
    server: Server,
    operation: Operation,
    clients: u16,
) -> Result<Rig> {
    let mut rig = Rig::start(fixture, server).await?;
    let trial = rig.run(operation, clients, WARM_UP).await?;
    if trial.tally.errors() > 0 {
        log(&format!("{server} {operation} warm-up"), &trial);
    }
    Ok(rig)
}

fn median<T: Ord>(mut samples: Vec<T>) -> T {
    samples.sort();
    samples.swap_remove(samples.len() / 2)
}

/// Progress goes to stderr, which leaves stdout to the report.
fn log(label: &str, trial: &Trial) {
    let Trial { clients, tally, peak_memory, paid_but_failed, .. } = trial;
    eprintln!(
        "{label}, {clients} clients: {:.0}/s ({} in {:.1?}), {peak_memory:.0} MB",
        tally.rate(),
        tally.successes,
        tally.elapsed,
    );
    if let Some(error) = &tally.first_error {
        eprintln!("  {} errors; the first: {error}", tally.errors());
    }
    if *paid_but_failed > 0 {
        eprintln!("  {paid_but_failed} payments moved money with no success reported");
    }
    if tally.ran_out {
        eprintln!("  cut short: the signed payments ran out");
    }
}
