//! Post, fund, claim, submit, payout and receipt.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    net::SocketAddr,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::{try_join, try_join_all};
use memchr::memmem;
use serde_json::json;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::{
    accounts::{self, PAYERS},
    agents::server::Reader,
    chain::{BLOCK_TIME, Chain},
    load::Supply,
    options::Options,
    paths::Paths,
    payments::{self, AMOUNT},
    peer,
    process::cpu_time,
    proxy::{Proxy, RPC_DELAY},
    server::Server,
};

/// How long new jobs are begun. It is about twice the 64 blocks that a funding takes to be final.
const POSTING: Duration = Duration::from_secs(30);
const LIMIT: Duration = Duration::from_secs(300);
const RECEIPT_READERS: usize = 16;
const PAYOUT: u64 = AMOUNT - AMOUNT / 200;

struct Run<'a> {
    address: SocketAddr,
    supply: &'a Supply,
    began: Instant,
    /// Jobs whose work is in, oldest first.
    submitted: RefCell<VecDeque<String>>,
    posters: Cell<usize>,
}

fn field(json: &[u8], name: &str) -> Result<String> {
    let key = format!("\"{name}\":\"");
    let value = &json
        [memmem::find(json, key.as_bytes()).with_context(|| format!("no {name}"))? + key.len()..];
    Ok(str::from_utf8(&value[..memchr::memchr(b'"', value).unwrap_or_default()])?.to_owned())
}

impl Run<'_> {
    async fn hire(&self, mut connection: Reader, buyer: &str, worker: &str) -> Result<()> {
        let job = json!({
            "title": "Summarise a page", "capability": "web.summarize", "currency": "USDG", "budget": format!("0.{AMOUNT:06}"),
            "input": { "url": "https://example.com/a-page" },
            "verification": { "mode": "schema", "schema": { "type": "object", "required": ["summary"] } },
        })
        .to_string();
        while self.began.elapsed() < POSTING {
            let id = field(connection.post_as(buyer, "/api/v1/jobs", &job).await?, "job_id")?;
            let (path, proof) =
                (format!("/api/v1/jobs/{id}"), format!(r#"{{"proof":"{}"}}"#, self.supply.next()?));
            connection.post_as(buyer, &format!("{path}/fund"), &proof).await?;
            let claim = field(
                connection.post_as(worker, &format!("{path}/claim"), "{}").await?,
                "claim_id",
            )?;
            let work = format!(
                r#"{{"claim_id":"{claim}","output":{{"summary":"The page of {id} says little."}}}}"#
            );
            ensure!(
                field(
                    connection.post_as(worker, &format!("{path}/submit"), &work).await?,
                    "verdict"
                )? == "PASS"
            );
            self.submitted.borrow_mut().push_back(format!("{path}/receipt"));
        }
        self.posters.set(self.posters.get() - 1);
        Ok(())
    }

    /// Returns how many receipts it got.
    async fn collect(&self) -> Result<u64> {
        let (mut connection, mut receipts) = (Reader::connect(self.address).await?, 0);
        loop {
            let next = self.submitted.borrow_mut().pop_front();
            match next {
                Some(path) => {
                    while connection.get(&path).await.is_err() {
                        sleep(BLOCK_TIME / 5).await;
                    }
                    receipts += 1;
                }
                None if self.posters.get() == 0 => return Ok(receipts),
                None => sleep(BLOCK_TIME).await,
            }
        }
    }
}

/// Jobs a second, from the first post to the last receipt.
async fn trial(paths: &Paths, server: Server, supply: &Supply, clients: u16) -> Result<f64> {
    let chain = Chain::start(paths).await?;
    // Or the chain would seem to finalize at once while it is young.
    chain.devnet.mine(abi_devnet::FINALITY_DEPTH).await?;
    let (proxy, data) =
        (Proxy::start(chain.anvil.address, RPC_DELAY)?, TempDir::new_in(&paths.scratch)?);
    let process = super::serve(paths, server, proxy.address, data.path()).await?;
    let workers: Vec<_> =
        (0..PAYERS).map(|index| accounts::named(&format!("worker {index}")).address).collect();
    let (mut registrar, mut keys) = (Reader::connect(process.address).await?, Vec::new());
    for address in &workers {
        let profile = json!({ "name": "Bench", "payout_address": address }).to_string();
        keys.push(field(registrar.post_as("", "/api/v1/agents", &profile).await?, "api_key")?);
    }
    let mut connections = Vec::new();
    for _ in 0..clients {
        connections.push(Reader::connect(process.address).await?);
    }

    let cpu = || {
        anyhow::Ok([process.cpu_time()?, chain.anvil.cpu_time()?, cpu_time(std::process::id())?])
    };
    let (before, posters) = (cpu()?, Cell::new(connections.len()));
    let run = Run {
        address: process.address,
        supply,
        began: Instant::now(),
        submitted: RefCell::default(),
        posters,
    };
    let hiring = connections.into_iter().enumerate();
    let hiring = hiring.map(|(index, connection)| {
        run.hire(connection, &keys[index % PAYERS], &keys[(index + 1) % PAYERS])
    });
    let running =
        try_join(try_join_all(hiring), try_join_all((0..RECEIPT_READERS).map(|_| run.collect())));
    let jobs: u64 =
        timeout(LIMIT, running).await.context("some receipts never came")??.1.iter().sum();
    let (elapsed, after) = (run.began.elapsed(), cpu()?);

    let mut paid = 0;
    for worker in workers {
        paid += u64::try_from(chain.devnet.balance(worker).await?)?;
    }
    ensure!(paid == jobs * PAYOUT, "the workers hold {paid}, for {jobs} receipts");
    let [own, anvil, harness] =
        [0, 1, 2].map(|index| (after[index] - before[index]).as_micros() / u128::from(jobs));
    let (rate, memory) = (jobs as f64 / elapsed.as_secs_f64(), process.peak_memory()?);
    eprintln!(
        "{server}: {jobs} jobs in {elapsed:.1?}, {rate:.0}/s; µs of CPU each: {own}, anvil {anvil}, harness {harness}; {memory:.0} MB"
    );
    Ok(rate)
}

pub(crate) async fn run(paths: Paths, options: &Options) -> Result<()> {
    let deposits: Rc<[String]> =
        payments::sign_headers(peer::supplied(POSTING), accounts::named("escrow").address)?.into();
    let trial = async |paths: &Paths, server, clients| {
        trial(paths, server, &Supply::new(Rc::clone(&deposits)), clients).await
    };
    peer::compare(paths, options, "whole jobs", 1.0, trial).await
}
