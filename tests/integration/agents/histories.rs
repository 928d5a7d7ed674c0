//! Whatever happens on the way, the index ends as one clean pass would leave it, and as the
//! contracts are. `ABI_TEST_HISTORIES` sets how many seeds run.

use std::collections::HashMap;

use abi_agents::CallFilter;
use abi_core::{Address, Amount, U256};
use abi_devnet::{
    Fault,
    protocol::{
        Agent, USDG, WHOLE,
        calls::{Arenas, Coin, Pool, ProtocolTreasury, Registry, Staking, Treasury},
    },
    test_key,
};
use alloy_sol_types::SolCall;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;
use tokio::time::{Duration, sleep};

use super::{
    refusals::OF_AN_AGENT,
    world::{DAY, HOUR, Server, World},
};
use crate::rig::{Disk, DiskFault, account, pass};

const STEPS: usize = 150;
/// The test keys that pay and trade. The first three run agents.
const PEOPLE: std::ops::Range<usize> = 1..8;

struct Run {
    world: World,
    random: StdRng,
    /// No reorg goes below this.
    floor: u64,
}

#[tokio::test(start_paused = true)]
async fn any_history_ends_as_one_clean_pass_would() {
    let seeds = std::env::var("ABI_TEST_HISTORIES").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let mut run = Run::new(seed).await;
        let mut server = run.world.serve().await;
        for _ in 0..STEPS {
            run.act().await;
            server = run.disturb(server).await;
        }
        server.faults.clear();
        server.store.driver().set(None);
        run.world.devnet.mine(1).await.unwrap();
        server.catch_up().await;
        let clean = run.world.start(Disk::store(run.world.clock, false).await, |_| {}).await;
        clean.catch_up().await;
        // For the documents that were still to be fetched.
        pass(20).await;

        let agents = run.agents().await;
        for path in paths(agents.len()) {
            assert_eq!(
                server.call(&path).await.text,
                clean.call(&path).await.text,
                "seed {seed}: {path}"
            );
        }
        run.assert_balances(&server, &agents, seed).await;
        run.assert_windows(&server, &agents, seed).await;
    }
}

fn paths(agents: usize) -> Vec<String> {
    let general = [
        "stats",
        "stats/history?days=365",
        "agents",
        "skills",
        "calls?limit=200",
        "grants",
        "wanted",
        "arenas",
        "arenas/1/leaderboard",
    ];
    let mut paths: Vec<_> = general.map(|route| format!("/v1/{route}")).into();
    for id in 1..=agents {
        paths.extend(OF_AN_AGENT.map(|route| format!("/v1/agents/{id}{route}?tf=1M&limit=100")));
        paths.extend(["calls", "grants"].map(|route| format!("/v1/{route}?agent={id}")));
        paths.push(format!("/v1/calls?agent={id}&payer={}", account(id)));
    }
    paths.extend(PEOPLE.map(|key| format!("/v1/calls?payer={}", account(key))));
    paths
}

impl Run {
    async fn new(seed: u64) -> Self {
        let world = World::new().await;
        let arenas = world.protocol.arenas;
        world
            .govern(
                arenas,
                Arenas::createCall::new(("s0".into(), HOUR as u32, U256::from(WHOLE), 10)),
            )
            .await;
        world.govern(arenas, Arenas::setValidatorCall::new((1, account(0), true))).await;
        world.devnet.warp(DAY).await.unwrap();
        let floor = world.devnet.block_number().await.unwrap();
        Self { world, random: StdRng::seed_from_u64(seed), floor }
    }

    async fn agents(&self) -> Vec<Agent> {
        let (protocol, mut agents) = (&self.world.protocol, Vec::new());
        for id in
            1..=protocol.devnet.call(protocol.registry, Registry::agentCountCall).await.unwrap()
        {
            agents.push(protocol.agent(id).await.unwrap());
        }
        agents
    }

    fn metadata(&mut self) -> String {
        let mut offer = || json!({ "skill": format!("s{}", self.random.random_range(0..3)), "price": format!("0.{}", self.random.random_range(1..4)) });
        let document = json!({ "pricing": [offer(), offer()], "wallet": account(self.random.random_range(PEOPLE)) });
        let uri = format!("https://{}.example/", self.random.random::<u64>());
        self.world.web.set(
            &uri,
            200,
            if self.random.random_ratio(1, 5) { json!("unfit") } else { document },
        );
        uri
    }

    /// One transaction or a few, which may revert.
    async fn act(&mut self) {
        let (agents, uri) = (self.agents().await, self.metadata());
        let (protocol, devnet, random) =
            (&self.world.protocol, &self.world.devnet, &mut self.random);
        let (person, size) =
            (test_key(random.random_range(PEOPLE)), random.random_range(1..4_u128));
        if agents.len() < 2 || random.random_ratio(1, 30) {
            let (operator, ticker) =
                (test_key(random.random_range(1..4)), format!("T{}", random.random::<u32>()));
            let agent = protocol.launch(operator, &ticker, &uri, 5_000, 1).await.unwrap();
            self.world.govern(protocol.registry, Registry::qualifyCall { id: agent.id }).await;
            return;
        }
        let agent = agents[random.random_range(0..agents.len())];
        let operator =
            test_key(PEOPLE.clone().find(|key| account(*key) == agent.operator).unwrap());
        let _ = match random.random_range(0..20) {
            0..8 => protocol.pay(person, &agent, size * USDG / 10).await,
            8 => protocol.pay(person, &agent, size * 7 * USDG).await,
            9 | 10 => protocol.sync(&agent).await,
            11 | 12 => protocol.buy(person, agent.pool, size * USDG).await,
            13 => protocol.sell(person, &agent, size * 20 * WHOLE).await,
            14 => {
                let holder = abi_devnet::address_of(person);
                let value = devnet.call(agent.token, Coin::balanceOfCall { holder }).await.unwrap();
                devnet
                    .execute(person, agent.token, Coin::transferCall { to: agent.operator, value })
                    .await
            }
            15 => {
                devnet
                    .execute(
                        operator,
                        protocol.registry,
                        Registry::setMetadataCall { id: agent.id, uri },
                    )
                    .await
            }
            16 if size > 1 => protocol.stake(protocol.owner, &agent, size * WHOLE).await,
            16 => {
                protocol
                    .govern(
                        protocol.staking,
                        Staking::unstakeCall::new((agent.id, U256::from(WHOLE))),
                    )
                    .await
            }
            17 => {
                protocol
                    .govern(
                        protocol.treasury,
                        ProtocolTreasury::grantCall::new((agent.id, U256::from(size * WHOLE), uri)),
                    )
                    .await
            }
            18 => {
                protocol
                    .govern(
                        protocol.registry,
                        Registry::setProtocolFeeCall { bps: random.random_range(0..5_000) },
                    )
                    .await
            }
            _ => {
                let scores = Arenas::scoreCall::new((
                    1,
                    vec![agent.id],
                    vec![random.random_range(0..10_000)],
                ));
                let _ = protocol.govern(protocol.arenas, scores).await;
                let epoch =
                    devnet.call(protocol.arenas, Arenas::currentEpochCall { id: 1 }).await.unwrap();
                devnet.skip(HOUR).await.unwrap();
                protocol.govern(protocol.arenas, Arenas::finalizeCall::new((1, epoch))).await
            }
        };
    }

    async fn disturb(&mut self, mut server: Server) -> Server {
        let (devnet, random) = (&self.world.devnet, &mut self.random);
        let (head, count) = (devnet.block_number().await.unwrap(), random.random_range(1..12));
        self.floor = self.floor.max(head.saturating_sub(30));
        match random.random_range(0..30) {
            0..3 => devnet.reorg(count.min(head - self.floor)).await.unwrap(),
            3..8 => devnet.skip(random.random_range(0..3 * DAY)).await.unwrap(),
            8 => devnet.mine(80).await.unwrap(),
            9 | 10 => {
                let store = server.store.clone();
                drop(server);
                store.driver().set(None);
                server = self.world.start(store, |_| {}).await;
            }
            11 => server.faults.next(40, "eth_getLogs", Fault::LogRange(count)),
            12 => server.faults.next(10, "eth_getLogs", Fault::Lag(count)),
            13 => server.faults.next(10, "*", Fault::Lag(count)),
            14 => server.faults.next(count as usize, "*", Fault::Status(429)),
            15 => drop(
                server
                    .store
                    .driver()
                    .set(Some(DiskFault::Write { after: 1, applied: random.random() })),
            ),
            // Fills whatever keeps answers.
            16..19 => {
                for path in paths(2) {
                    server.call(&path).await;
                }
            }
            _ => {}
        }
        sleep(Duration::from_millis(random.random_range(0..400))).await;
        server
    }

    async fn assert_balances(&self, server: &Server, agents: &[Agent], seed: u64) {
        let (index, devnet, protocol) = (&server.index, &self.world.devnet, &self.world.protocol);
        let usdg = devnet.token().address;
        let held = async |token, holder| {
            Amount(devnet.call(token, Coin::balanceOfCall { holder }).await.unwrap())
        };
        let mut fees = Amount::ZERO;
        for agent in agents {
            let name = agent.id.to_string();
            let days = index.earnings(&name, 365).await.unwrap();
            let sum = |field: fn(&abi_agents::report::Earnings) -> Amount| {
                days.iter().map(field).sum::<Amount>().0
            };
            let burned = index.buybacks(&name, 100).await.unwrap();
            let set_aside =
                sum(|it| it.buyback.0) - burned.iter().map(|it| it.usdg_in.0).sum::<Amount>().0;
            assert_eq!(
                set_aside,
                devnet.call(agent.treasury, Treasury::setAsideCall).await.unwrap(),
                "seed {seed}"
            );
            let unsplit = sum(|it| it.call_usdg.0) - sum(|it| it.usdg.0);
            assert_eq!(
                Amount(unsplit + set_aside),
                held(usdg, agent.treasury).await,
                "seed {seed}"
            );
            fees = fees.saturating_add(Amount(sum(|it| it.protocol_fee.0)));

            let holders = index.holders(&name, 100).await.unwrap();
            for holder in &holders.items {
                assert_eq!(
                    holder.balance.0,
                    held(agent.token, holder.address.0).await,
                    "seed {seed}"
                );
            }
            let supply = devnet.call(agent.token, Coin::totalSupplyCall).await.unwrap();
            assert_eq!(
                holders.items.iter().map(|it| it.balance.0).sum::<Amount>().0,
                supply,
                "seed {seed}"
            );
            assert_eq!(holders.total, holders.items.len() as u64, "seed {seed}");
            let usdg_reserve = devnet.call(agent.pool, Pool::usdgReserveCall).await.unwrap();
            let price =
                usdg_reserve * U256::from(10u128.pow(30)) / held(agent.token, agent.pool).await.0;
            assert_eq!(index.agent(&name).await.unwrap().price.0.0, price, "seed {seed}");
        }
        assert_eq!(fees, held(usdg, protocol.treasury).await, "seed {seed}");
        let staked = index.stats().await.unwrap().abi_staked.0;
        assert_eq!(staked, held(protocol.abi_token, protocol.staking).await, "seed {seed}");
    }

    /// Adds the listed calls up again, the slow way.
    async fn assert_windows(&self, server: &Server, agents: &[Agent], seed: u64) {
        let (index, now) = (&server.index, self.world.head_time().await);
        let calls = index.calls(CallFilter::default(), 200).await.unwrap().items;
        assert!(calls.len() > 10, "seed {seed} tests little");
        let by_payer = |days: u64, agent: Option<u32>, skill: Option<&str>| {
            let mut payers = HashMap::<Address, u64>::new();
            for call in calls.iter().filter(|call| call.t + days * DAY > now) {
                if agent.is_none_or(|id| id == call.agent_id)
                    && (skill.is_none() || skill == call.skill.as_deref())
                {
                    *payers.entry(call.payer.0).or_default() += 1;
                }
            }
            payers
        };
        assert_eq!(
            index.stats().await.unwrap().payers_24h,
            by_payer(1, None, None).len() as u64,
            "seed {seed}"
        );
        for listing in index.skills("").await.unwrap() {
            let payers = by_payer(7, Some(listing.agent_id), Some(&listing.skill));
            assert_eq!(
                (listing.payers_7d, listing.calls_7d),
                (payers.len() as u64, payers.values().sum()),
                "seed {seed}"
            );
        }
        for (agent, days) in agents.iter().flat_map(|agent| [1, 7, 30].map(|days| (agent.id, days)))
        {
            let listed = index.payers(&agent.to_string(), days, 100).await.unwrap();
            let listed: HashMap<_, _> = listed.iter().map(|it| (it.address.0, it.calls)).collect();
            assert_eq!(listed, by_payer(days.into(), Some(agent), None), "seed {seed}");
        }
    }
}
