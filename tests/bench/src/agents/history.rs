//! A protocol with a busy past, made of real transactions. Each block is one Multicall3 batch.

use std::{net::Ipv4Addr, time::SystemTime};

use abi_devnet::{
    Devnet, FINALITY_DEPTH, MULTICALL3, address_of,
    protocol::{
        Agent, Protocol, USDG, WHOLE,
        calls::{Coin, Pool, Registry, Treasury},
    },
    test_key,
};
use alloy_primitives::{Address, U256};
use alloy_sol_types::{SolCall, sol};
use anyhow::Result;
use axum::{Router, extract, routing::get};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::net::TcpListener;

pub(super) const DAY: u64 = 24 * 60 * 60;
pub(super) const CALLS_PER_BLOCK: u64 = 80;
/// Seven in ten of an agent's calls come from this many regulars, and the rest from anyone.
const REGULARS: usize = 50;
const SKILLS: usize = 200;
const FIRST_PAYER: usize = 10_000;

sol! {
    struct Call { address target; bytes data; }
    function tryAggregate(bool requireSuccess, Call[] calls);
}

pub(super) struct History {
    pub(super) protocol: Protocol,
    pub(super) agents: Vec<Agent>,
    pub(super) payers: Vec<Address>,
    /// Whether the first agent gets four calls in five, and the first payer makes half.
    pub(super) is_skewed: bool,
    random: StdRng,
}

pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The first of 1,000 gets a tenth of the calls, and the first 125 get half.
pub(super) fn popular(random: &mut impl RngExt, count: usize) -> usize {
    (random.random::<f64>().powi(3) * count as f64) as usize
}

/// In cents, for an agent's two skills.
fn prices(position: usize) -> [usize; 2] {
    [2 + position % 7, 10 + position % 40]
}

/// Serves each agent's metadata for as long as the harness runs, and returns where.
pub(super) async fn serve_metadata() -> Result<String> {
    let document = async |extract::Path(position): extract::Path<usize>| {
        let pricing = prices(position).into_iter().zip([position, position * 7 + 1]).map(|(cents, skill)| {
            json!({ "skill": format!("skill.{}", skill % SKILLS), "price": format!("0.{cents:02}") })
        });
        let wallet = address_of(test_key(FIRST_PAYER + position));
        let description = "Answers questions of one kind, quickly and for a small price.";
        json!({ "role": "Worker", "description": description, "wallet": wallet, "pricing": Vec::from_iter(pricing) })
            .to_string()
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let router = Router::new().route("/{position}", get(document));
    tokio::spawn(abi_http::serve(listener, router, std::future::pending()));
    Ok(origin)
}

impl History {
    pub(super) async fn begin(
        devnet: &Devnet,
        agents: usize,
        payers: usize,
        metadata: &str,
    ) -> Result<Self> {
        let (owner, usdg) = (test_key(0), devnet.token().address);
        let keys: Vec<_> = (FIRST_PAYER..FIRST_PAYER + payers).map(test_key).collect();
        let payers: Vec<_> = keys.iter().copied().map(address_of).collect();
        devnet.mint_each(&[&payers[..], &[MULTICALL3]].concat(), 100_000_000 * USDG).await?;
        for (key, payer) in keys.into_iter().zip(&payers) {
            devnet.fund_gas(*payer, WHOLE).await?;
            devnet
                .execute(key, usdg, Coin::approveCall { spender: MULTICALL3, value: U256::MAX })
                .await?;
        }
        let protocol = Protocol::deploy(devnet, owner).await?;
        let arena = abi_devnet::protocol::calls::Arenas::createCall::new((
            "skill.0".into(),
            3600,
            U256::ZERO,
            0,
        ));
        protocol.govern(protocol.arenas, arena).await?;
        let mut history = Self {
            protocol,
            agents: Vec::new(),
            payers,
            is_skewed: false,
            random: StdRng::seed_from_u64(1),
        };
        for position in 0..agents {
            let (ticker, uri) = (format!("A{position}"), format!("{metadata}/{position}"));
            let arena = u32::from(position % 20 == 0);
            let agent = history.protocol.launch(test_key(1), &ticker, &uri, 2_500, arena).await?;
            history
                .protocol
                .govern(history.protocol.registry, Registry::qualifyCall { id: agent.id })
                .await?;
            history
                .send(vec![call(usdg, Coin::approveCall { spender: agent.pool, value: U256::MAX })])
                .await?;
            history.agents.push(agent);
        }
        Ok(history)
    }

    /// Spreads `calls` evenly over `days`, and makes them final.
    pub(super) async fn play(&mut self, calls: u64, days: u64) -> Result<()> {
        let blocks = calls.div_ceil(CALLS_PER_BLOCK);
        for block in 0..blocks {
            let at = |block| days * DAY * block / blocks;
            self.protocol.devnet.skip(at(block + 1) - at(block)).await?;
            self.block(CALLS_PER_BLOCK).await?;
        }
        Ok(self.protocol.devnet.mine(FINALITY_DEPTH).await?)
    }

    /// That many calls, two trades whose tokens are passed on, and three syncs.
    pub(super) async fn block(&mut self, calls: u64) -> Result<()> {
        let (usdg, random) = (self.protocol.devnet.token().address, &mut self.random);
        let mut batch = Vec::new();
        for _ in 0..calls {
            let is_first = self.is_skewed && random.random_bool(0.8);
            let position = if is_first { 0 } else { popular(random, self.agents.len()) };
            let regular = position * 131 + random.random_range(0..REGULARS) * 37;
            let (regular, share) = if self.is_skewed { (0, 0.5) } else { (regular, 0.7) };
            let payer = if random.random_bool(share) {
                regular
            } else {
                random.random_range(0..self.payers.len())
            };
            let cents = prices(position)[usize::from(random.random_bool(0.3))];
            let (from, to) =
                (self.payers[payer % self.payers.len()], self.agents[position].treasury);
            batch.push(call(
                usdg,
                Coin::transferFromCall { from, to, value: U256::from(cents * 10_000) },
            ));
        }
        for _ in 0..2 {
            let agent = self.agents[popular(random, self.agents.len())];
            let to = self.payers[random.random_range(0..self.payers.len())];
            batch.push(call(agent.pool, Pool::buyCall::new((U256::from(USDG), U256::ZERO))));
            batch.push(call(agent.token, Coin::transferCall { to, value: U256::from(WHOLE) }));
        }
        for _ in 0..3 {
            batch.push(call(
                self.agents[popular(random, self.agents.len())].treasury,
                Treasury::syncCall,
            ));
        }
        self.send(batch).await
    }

    async fn send(&self, calls: Vec<Call>) -> Result<()> {
        self.protocol.govern(MULTICALL3, tryAggregateCall { requireSuccess: true, calls }).await?;
        Ok(())
    }
}

fn call(target: Address, call: impl SolCall) -> Call {
    Call { target, data: call.abi_encode().into() }
}
