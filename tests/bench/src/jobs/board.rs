//! Reading the board, with few finished jobs behind it and with many.

use std::time::Duration;

use abi_core::{
    Asset, B256, Clock, Commit, Network, ProofId, Timestamp,
    members::{Member, MemberId},
};
use abi_devnet::{Setup, TokenSpec};
use abi_escrow::{
    Fee, Store, Verification,
    job::{ClaimId, Command, Currency, Job, JobId, ResultId, Sighting, Standing, State, Terms},
    store::{Change, Document},
};
use abi_http::SystemClock;
use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tempfile::TempDir;

use crate::{
    accounts,
    agents::{
        median,
        server::{Reader, rate},
        verdict,
    },
    chain::Chain,
    options::Options,
    paths::Paths,
};

/// Spread evenly among the finished ones, so that they share no pages.
const OPEN: u64 = 1_000;
const TARGET: f64 = 2.0;
const ROUTES: [&str; 13] = [
    "jobs",
    "jobs?capability=skill.7",
    "jobs?min_budget=90&currency=USDG",
    "jobs?offset=900",
    "jobs/stats",
    "jobs/{job}",
    "jobs/{job}/receipt",
    "jobs/discover",
    "jobs/economics",
    "jobs/health",
    "agents/me",
    "capabilities",
    "ops/settlements",
];

/// One job as the state machine leaves it, open or else settled for good.
///
/// With `regulars`, it has that buyer and that worker, and a long description.
fn job(
    number: u64,
    is_open: bool,
    currency: &Currency,
    posted_at: Timestamp,
    regulars: Option<[MemberId; 2]>,
) -> Result<Change> {
    let (budget, week) = (
        u128::from(1 + number.wrapping_mul(37) % 97) * 1_000_000,
        Duration::from_secs(7 * 24 * 3600),
    );
    let [buyer, by] = regulars.unwrap_or_else(|| [(); 2].map(|()| MemberId::new(posted_at)));
    let terms = Terms {
        buyer,
        title: format!("Summarise page {number}"),
        description: regulars.map(|_| "Say what it says. ".repeat(220)),
        capability: format!("skill.{}", number % 17),
        currency: currency.clone(),
        budget: budget.into(),
        fee: Fee::of(budget.into(), 0.into()),
        output_schema: None,
        verification: Verification::Fields { required: vec!["summary".into()] },
        claim_time: week,
        review_window: Duration::ZERO,
        is_public: true,
        posted_at,
        deadline: posted_at + week,
    };
    let (mut job, mut events) = Job::post(JobId::new(posted_at), terms);
    let (hash, party) = (B256::new(rand::random()), accounts::recipient().into());
    let seen = |proof, from, to| {
        Command::Saw(Sighting {
            proof,
            version: 4,
            from,
            to,
            nonce: hash,
            standing: Standing::Final(hash),
            is_reversed: false,
        })
    };
    let mut documents = vec![(Document::Input, Some(format!(r#"{{"page":{number}}}"#)))];
    events.extend(job.apply(&seen(ProofId(hash), party, currency.escrow), posted_at)?);
    if !is_open {
        let (claim, result) = (ClaimId::new(posted_at), ResultId::new(posted_at));
        for command in [
            Command::Claim { by, claim },
            Command::Submit { by, claim, result, sha256: hash, passed: true },
        ] {
            events.extend(job.apply(&command, posted_at)?);
        }
        events.extend(job.apply(
            &seen(job.progress.deposits[0].payouts[0].proof, currency.escrow, party),
            posted_at,
        )?);
        documents.push((Document::Output, Some(r#"{"summary":"It says little."}"#.into())));
    }
    ensure!(job.state() == if is_open { State::Open } else { State::Settled });
    Ok(Change { job, events, documents, tallies: Vec::new() })
}

/// Returns a worker's key, and the jobs that have finished.
async fn fill(store: &dyn Store, finished: u64, is_skewed: bool) -> Result<(String, Vec<JobId>)> {
    let (token, mut worker) = (TokenSpec::usdg(), Member::new("Worker".into(), SystemClock.now()));
    let key = worker.issue_key(store).await?.context("the worker was not stored")?;
    let regulars = is_skewed.then(|| [MemberId::new(worker.joined_at), worker.id]);
    let network = Network::evm(Setup::usdg().chain_id());
    let asset = Asset {
        network,
        address: token.address.into(),
        name: token.name,
        version: token.version,
        decimals: token.decimals,
    };
    let currency = Currency {
        name: "USDG".into(),
        asset,
        escrow: accounts::named("escrow").address.into(),
        chain_fee: Default::default(),
    };
    let (count, now) = (finished + OPEN, SystemClock.now());
    let writes = stream::iter(0..count).map(async |number| {
        let change = job(
            number,
            number % (count / OPEN) == 0,
            &currency,
            Timestamp(now.0 - count + number),
            regulars,
        )?;
        ensure!(store.commit_job(&change).await? == Commit::Applied);
        Ok((change.job.state() == State::Settled).then_some(change.job.id))
    });
    let ids: Vec<_> = writes.buffer_unordered(1024).try_collect().await?;
    Ok((key, ids.into_iter().flatten().collect()))
}

pub(crate) async fn run(paths: &Paths, options: &Options) -> Result<()> {
    let (chain, mut servers) = (Chain::start(paths).await?, Vec::new());
    // A million of those would take too long to store.
    let histories = [10_000, if options.skewed || options.postgres { 100_000 } else { 1_000_000 }];
    for finished in histories {
        eprintln!("storing {finished} finished jobs");
        let data = TempDir::new_in(&paths.scratch)?;
        let store = options.abi().store(paths, data.path()).await?;
        let (key, jobs) = fill(&*store, finished, options.skewed).await?;
        drop(store);
        let server = super::serve(paths, options.abi(), chain.anvil.address, data.path()).await?;
        let last = Reader::connect(server.address).await?.json("/api/v1/jobs?offset=990").await?;
        ensure!(last["count"] == OPEN - 990, "the board is not what was stored");
        servers.push((server, key, jobs, data));
    }
    println!(
        "| `/api/v1/…` | At {} | At {} | Slower by | {TARGET}× |\n|---|---|---|---|---|",
        histories[0], histories[1]
    );
    for route in ROUTES.into_iter().filter(|it| it.contains(&options.route)) {
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..options.turns {
            for ((server, key, jobs, _), rates) in servers.iter().zip(&mut rates) {
                let key = (options.skewed || route == "agents/me").then_some(&**key);
                let ask = async |reader: &mut Reader, turn: usize| {
                    let job = jobs[turn * 7919 % jobs.len()].to_string();
                    let path = format!("/api/v1/{}", route.replace("{job}", &job));
                    reader.get_as(key, &path).await.map(drop)
                };
                rates.push(rate(server.address, options.duration() / 2, &ask).await?);
            }
        }
        let [few, many] = rates.map(median);
        println!(
            "| `{route}` | {few:.0} | {many:.0} | {:.2}× | {} |",
            few / many,
            verdict(few / many <= TARGET)
        );
    }
    let path = "/api/v1/jobs";
    let [few, many] = [servers[0].0.restart(path).await?, servers[1].0.restart(path).await?];
    println!("\nFrom a start to the first board: {few:.0} ms and {many:.0} ms.");
    Ok(())
}
