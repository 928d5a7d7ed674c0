//! One scan of every endpoint, and what it costs a reader meanwhile.

use std::{
    cell::Cell,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join;
use tokio::time::sleep;

use super::{
    listings::{self, Scans},
    request::Request,
    sellers::{DELAY, ORIGINS, Sellers},
};
use crate::{
    agents::{median, server::Reader, verdict},
    chain::Chain,
    options::Options,
    paths::Paths,
};

const ENDPOINTS: usize = 10_000;
const TARGET_SECONDS: f64 = 60.0;
const TARGET_SLOWDOWN: f64 = 2.0;
const LIMIT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(250);
const PERCENTILES: [(&str, usize); 2] = [("median", 50), ("p99", 99)];

/// In µs, by request and then by percentile.
type Latencies = [[f64; 2]; 2];

struct Turn {
    seconds: f64,
    idle: Latencies,
    busy: Latencies,
}

/// One client, which sends the requests by turns.
async fn read_until(
    reader: &mut Reader,
    requests: &[Request; 2],
    is_over: impl Fn() -> bool,
) -> Result<Latencies> {
    let mut samples = [Vec::new(), Vec::new()];
    while samples[0].is_empty() || !is_over() {
        for (request, samples) in requests.iter().zip(&mut samples) {
            let began = Instant::now();
            request.send(reader, samples.len()).await?;
            samples.push(began.elapsed());
        }
    }
    Ok(samples.map(|mut samples| {
        samples.sort();
        PERCENTILES.map(|(_, share)| samples[samples.len() * share / 100].as_secs_f64() * 1e6)
    }))
}

/// Ends when every scan has been stored, and not only answered.
async fn covered(address: SocketAddr, began: Instant) -> Result<Duration> {
    let mut reader = Reader::connect(address).await?;
    loop {
        let stats = reader.json("/api/v1/stats").await?;
        if stats["by_status"]["active"] == ENDPOINTS {
            return Ok(began.elapsed());
        }
        ensure!(began.elapsed() < LIMIT, "the scans did not end: {}", stats["by_status"]);
        sleep(POLL).await;
    }
}

async fn turn(
    paths: &Paths,
    options: &Options,
    chain: &Chain,
    sellers: &Sellers,
    requests: &[Request; 2],
) -> Result<Turn> {
    let data = listings::store(paths, options.abi(), false, sellers, ENDPOINTS, Scans::Due).await?;
    let began = Instant::now();
    let server = super::serve(paths, options.abi(), chain.anvil.address, data.path()).await?;
    let (mut reader, is_covered) = (Reader::connect(server.address).await?, Cell::new(false));
    // It listens before it is ready, and that wait is no read's latency.
    reader.get("/api/v1/stats").await?;

    let scanning = async { covered(server.address, began).await.inspect(|_| is_covered.set(true)) };
    let (elapsed, busy) =
        try_join(scanning, read_until(&mut reader, requests, || is_covered.get())).await?;
    let ended = Instant::now();
    let idle = read_until(&mut reader, requests, || ended.elapsed() > options.duration()).await?;
    ensure!(sellers.each_answered(1), "an endpoint was not asked exactly once");
    eprintln!(
        "{ENDPOINTS} scans in {elapsed:.1?}; µs idle {idle:.0?}, scanning {busy:.0?}; {:.0} MB",
        server.peak_memory()?
    );
    Ok(Turn { seconds: elapsed.as_secs_f64(), idle, busy })
}

pub(crate) async fn run(paths: &Paths, options: &Options) -> Result<()> {
    let (chain, sellers) = (Chain::start(paths).await?, Sellers::start(ENDPOINTS)?);
    let (requests, mut turns) = ([Request::two_words(), Request::by_score()], Vec::new());
    for _ in 0..options.turns {
        turns.push(turn(paths, options, &chain, &sellers, &requests).await?);
    }
    let usual = |figure: &dyn Fn(&Turn) -> f64| median(turns.iter().map(figure).collect());
    let seconds = usual(&|it| it.seconds);
    println!(
        "{ENDPOINTS} endpoints of {DELAY:?} on {ORIGINS} origins: {seconds:.1} s; {TARGET_SECONDS} s is {}.\n",
        verdict(seconds <= TARGET_SECONDS)
    );
    println!("| µs | Idle | Scanning | Slower by | {TARGET_SLOWDOWN}× |\n|---|---|---|---|---|");
    for (row, request) in requests.iter().enumerate() {
        for (column, (percentile, _)) in PERCENTILES.iter().enumerate() {
            let (idle, busy) =
                (usual(&|it| it.idle[row][column]), usual(&|it| it.busy[row][column]));
            println!(
                "| {}: {percentile} | {idle:.0} | {busy:.0} | {:.2}× | {} |",
                request.name,
                busy / idle,
                verdict(busy / idle <= TARGET_SLOWDOWN)
            );
        }
    }
    Ok(())
}
