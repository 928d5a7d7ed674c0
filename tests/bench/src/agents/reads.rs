//! Every read route at two sizes of history, in turns, while new blocks are being indexed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use abi_devnet::{Devnet, Node, Setup};
use alloy_primitives::Address;
use anyhow::Result;
use futures_util::future::try_join_all;
use rand::{RngExt, rngs::StdRng};
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{
    history::{self, DAY, History, popular},
    median,
    server::{Indexer, Reader},
    stream, verdict,
};
use crate::{chain::BLOCK_TIME, options::Options, paths::Paths};

const AGENTS: usize = 1_000;
const CLIENTS: usize = 32;
const TURN: Duration = Duration::from_secs(1);
/// In each block while it measures.
pub(super) const LIVE_CALLS: u64 = 25;

/// `{agent}` is a popular agent half of the time, and else any. `{payer}` is any payer. In a skewed
/// history, both are the first half of the time.
const ROUTES: [&str; 26] = [
    "/health",
    "/v1/stats",
    "/v1/agents/{agent}",
    "/v1/health",
    "/v1/deployment",
    "/v1/stats/history",
    "/v1/agents",
    "/v1/agents/{agent}/prices",
    "/v1/agents/{agent}/buybacks",
    "/v1/agents/{agent}/activity",
    "/v1/agents/{agent}/holders",
    "/v1/agents/{agent}/network",
    "/v1/agents/{agent}/earnings",
    "/v1/agents/{agent}/payers",
    "/v1/skills",
    "/v1/calls",
    "/v1/calls?cursor=1000",
    "/v1/calls?agent={agent}",
    "/v1/calls?payer={payer}",
    "/v1/calls?limit=5&payer={payer}",
    "/v1/calls?agent={agent}&payer={payer}",
    "/v1/grants",
    "/v1/wanted",
    "/v1/arenas",
    "/v1/arenas/1",
    "/v1/arenas/1/leaderboard",
];

/// A chain with a history, and a server that has indexed it.
struct Site {
    history: History,
    indexer: Indexer,
    _node: abi_devnet::Server,
}

impl Site {
    /// The chain is the devnet's, which makes a long history much sooner than anvil does.
    async fn new(
        paths: &Paths,
        metadata: &str,
        calls: u64,
        days: u64,
        options: &Options,
    ) -> Result<Self> {
        eprintln!("making {calls} calls over {days} days");
        let node = Node::with_clock(Setup::usdg().chain_id(), move || history::now() - days * DAY);
        let devnet = Devnet::install(Arc::new(node), Node::URL, Setup::usdg()).await?;
        let payers = if options.skewed { 100_000 } else { 10_000 };
        let mut history = History::begin(&devnet, AGENTS, payers, metadata).await?;
        history.is_skewed = options.skewed;
        history.play(calls, days).await?;
        let node = abi_devnet::serve(devnet.transport(), devnet.url()).await?;
        let indexer =
            Indexer::start(paths, &history.protocol, node.url(), options.postgres).await?;
        let mut reader = Reader::connect(indexer.process.address).await?;
        while reader.json("/v1/skills").await?["items"].as_array().map_or(0, Vec::len) < 2 * AGENTS
        {
            sleep(TURN).await;
        }
        reader.get("/v1/agents").await?;
        let process = &indexer.process;
        let (resident, peak) = (process.resident_memory()?, process.peak_memory()?);
        println!("| {calls} calls over {days} days | {resident:.0} | {peak:.0} |");
        Ok(Self { history, indexer, _node: node })
    }

    /// Requests a second, and the mean bytes of an answer.
    async fn rate(&mut self, route: &str) -> Result<(f64, f64)> {
        let (address, payers) = (self.indexer.process.address, self.history.payers.clone());
        let readers = try_join_all((0..CLIENTS).map(|_| Reader::connect(address))).await?;
        let (began, is_skewed) = (Instant::now(), self.history.is_skewed);
        let clients = readers.into_iter().map(async |mut reader| {
            let (mut random, mut answered, mut bytes) = (rand::make_rng::<StdRng>(), 0, 0);
            while began.elapsed() < TURN {
                bytes += reader.get(&fill(route, &payers, is_skewed, &mut random)).await?.len();
                answered += 1;
            }
            anyhow::Ok((f64::from(answered), bytes as f64))
        });
        let mut blocks = interval(BLOCK_TIME);
        blocks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mining = async {
            while began.elapsed() + BLOCK_TIME < TURN {
                blocks.tick().await;
                self.history.block(LIVE_CALLS).await?;
            }
            anyhow::Ok(())
        };
        let (answered, ()) = tokio::try_join!(try_join_all(clients), mining)?;
        let (answered, bytes) =
            answered.iter().fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        Ok((answered / began.elapsed().as_secs_f64(), bytes / answered))
    }

    /// Milliseconds for the first request about the busiest agent, which nothing has been kept for.
    async fn first(&self, route: &str) -> Result<f64> {
        let mut reader = Reader::connect(self.indexer.process.address).await?;
        let path =
            route.replace("{agent}", "1").replace("{payer}", &self.history.payers[0].to_string());
        let began = Instant::now();
        reader.get(&path).await?;
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    }
}

fn fill(route: &str, payers: &[Address], is_skewed: bool, random: &mut StdRng) -> String {
    let spread = usize::from(!is_skewed || random.random());
    let agent =
        if random.random() { popular(random, AGENTS) } else { random.random_range(0..AGENTS) };
    let path = route.replace("{agent}", &(spread * agent + 1).to_string());
    match path.strip_suffix("{payer}") {
        Some(path) => format!("{path}{:#x}", payers[spread * random.random_range(0..payers.len())]),
        None => path,
    }
}

pub(crate) async fn run(paths: &Paths, options: &Options) -> Result<()> {
    let (turns, is_whole) = (options.turns, options.route.is_empty() && !options.skewed);
    let metadata = history::serve_metadata().await?;
    println!("| After the backfill | resident MB | peak MB |\n|---|---|---|");
    if is_whole {
        drop(Site::new(paths, &metadata, 1_000_000, 300, options).await?);
    }
    let mut sites = [
        Site::new(paths, &metadata, 100_000, 30, options).await?,
        Site::new(paths, &metadata, 1_000_000, 30, options).await?,
    ];

    println!(
        "\n| Route | /s at 100,000 | /s at 1,000,000 | slower by | target 2× | bytes | first, ms |"
    );
    println!("|---|---|---|---|---|---|---|");
    for route in ROUTES.into_iter().filter(|route| route.contains(&options.route)) {
        let first = [sites[0].first(route).await?, sites[1].first(route).await?];
        let mut rates = [Vec::new(), Vec::new()];
        for _ in 0..turns {
            for (site, rates) in sites.iter_mut().zip(&mut rates) {
                rates.push(site.rate(route).await?);
            }
        }
        let bytes = rates.each_ref().map(|turns| turns[0].1);
        let [small, large] = rates.map(|turns| median(turns.into_iter().map(|it| it.0).collect()));
        let (ratio, met) = (small / large, verdict(small <= 2.0 * large));
        println!(
            "| `{route}` | {small:.0} | {large:.0} | {ratio:.2}× | {met} | {:.0}, {:.0} | {:.1}, {:.1} |",
            bytes[0], bytes[1], first[0], first[1]
        );
    }

    let [_, large] = &mut sites;
    println!();
    for route in &ROUTES[1..3] {
        let mut shares = Vec::new();
        for _ in 0..turns {
            shares.push(large.rate(route).await?.0 / large.rate(ROUTES[0]).await?.0);
        }
        let share = median(shares);
        println!(
            "`{route}` has {share:.2} of the rate of `/health`; a quarter is {}.",
            verdict(share >= 0.25)
        );
    }
    if is_whole {
        stream::run(&mut large.history, &large.indexer).await?;
    }
    for site in &mut sites {
        let took = site.indexer.process.restart("/v1/agents").await?;
        println!("From a start to the first list of agents: {took:.0} ms.");
    }
    Ok(())
}
