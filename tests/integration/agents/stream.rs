//! The stream of events.

use std::time::Duration;

use abi_devnet::{MULTICALL3, protocol::calls::Coin};
use alloy_sol_types::SolCall;
use axum::body::Body;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    known::*,
    routes::spelled,
    world::{Server, World, assert_json},
};
use crate::rig::{Disk, pass};

pub(super) struct Listener(Body);

#[derive(Debug, PartialEq)]
pub(super) struct Event {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) data: Value,
}

impl Listener {
    /// Also returns the `ready` event.
    pub(super) async fn connect(server: &Server, after: Option<u64>) -> (Self, Event) {
        let call = server.call("/v1/stream");
        let response =
            after.into_iter().fold(call, |call, id| call.header("last-event-id", id.to_string()));
        let response = response.begin().await;
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        let mut listener = Self(response.into_body());
        let ready = parse(&listener.chunk().await).remove(0);
        assert_eq!(ready.name, "ready");
        (listener, ready)
    }

    async fn chunk(&mut self) -> String {
        let bytes = self.0.frame().await.unwrap().unwrap().into_data().unwrap();
        String::from_utf8(bytes.into()).unwrap()
    }

    /// Everything until three seconds pass with nothing.
    pub(super) async fn drain(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        while let Ok(chunk) = timeout(Duration::from_secs(3), self.chunk()).await {
            events.extend(parse(&chunk));
        }
        events
    }
}

fn parse(chunk: &str) -> Vec<Event> {
    let event = |text: &str| {
        let [id, name, data] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
        Event {
            id: id.strip_prefix("id: ").unwrap().parse().unwrap(),
            name: name.strip_prefix("event: ").unwrap().into(),
            data: data.strip_prefix("data: ").unwrap().parse().unwrap(),
        }
    };
    chunk.split_terminator("\n\n").filter(|text| *text != ": ping").map(event).collect()
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_event_has_its_fields() {
    let known = Known::play(World::new().await).await;
    let (world, server) = (&known.world, known.world.serve().await);
    let (mut listener, ready) = Listener::connect(&server, Some(0)).await;
    assert_eq!((ready.id, ready.data), (0, server.get("/v1/health").await));
    let events = listener.drain().await;
    assert!(events.iter().zip(1..).all(|(event, id)| event.id == id));

    let (scout, treasury) = (known.scout, world.protocol.treasury.to_string());
    let swap = |side: &str, trader: String, amounts: [f64; 3], price: f64| {
        json!({
            "agentId": 2, "ticker": "SCOUT", "pool": scout.pool.to_string(), "trader": trader, "side": side,
            "usdgIn": side == "buy", "amountIn": amounts[0], "amountOut": amounts[1], "volumeUsdg": amounts[2], "price": price,
        })
    };
    for (name, tx, mut data) in [
        (
            "agent.launched",
            known.launched,
            json!({ "agentId": 2, "name": "Scout", "ticker": "SCOUT", "arenaId": 1, "operator": spelled(2) }),
        ),
        (
            "epoch.finalized",
            known.finalized,
            json!({ "arenaId": 1, "epoch": 30, "emitted": 1000, "agentIds": [1, 2], "scores": [25, 75], "rewards": [250, 750] }),
        ),
        (
            "swap",
            known.bought,
            swap("buy", spelled(5), [1_000.0, BOUGHT, 1_000.0], PRICE_AFTER_BUY),
        ),
        (
            "swap",
            known.sold,
            swap("sell", spelled(5), [40_000.0, FETCHED, FETCHED], PRICE_AFTER_SALE),
        ),
        (
            "call",
            known.to_quant,
            json!({
                "agentId": 1, "ticker": "QUANT", "skill": "market.analyze", "payer": spelled(2), "payerAgentId": 2,
                "payerTicker": "SCOUT", "amount": 0.25,
            }),
        ),
        (
            "buyback",
            known.last_sync,
            json!({ "agentId": 2, "ticker": "SCOUT", "usdgIn": SET_ASIDE, "tokensBurned": BURNED }),
        ),
        (
            "grant",
            known.granted,
            json!({ "agentId": 2, "ticker": "SCOUT", "amount": 25000, "reasonURI": known.reason_uri, "skill": "web.summarize" }),
        ),
        (
            "pons.harvest",
            known.harvested,
            json!({ "claimed": 1, "toTeam": 0.5, "toProtocol": 0.5 }),
        ),
        ("abi.buyback", known.abi_bought, json!({ "usdgIn": 1, "ethIn": 0, "abiOut": ABI_BOUGHT })),
        (
            "swap",
            known.abi_bought,
            json!({
                "agentId": 0, "ticker": "ABI", "pool": world.protocol.abi_pool.to_string(), "trader": treasury, "side": "buy",
                "usdgIn": true, "amountIn": 1, "amountOut": ABI_BOUGHT, "volumeUsdg": 1, "price": ABI_PRICE,
            }),
        ),
    ] {
        let (block, t) = world.place(tx).await;
        (data["tx"], data["block"], data["t"]) = (json!(tx), json!(block), json!(t));
        let found = events.iter().find(|event| event.name == name && event.data["tx"] == json!(tx));
        assert_json(&found.unwrap_or_else(|| panic!("no {name}")).data, data);
    }
    pass(15).await;
    assert_eq!(listener.chunk().await, ": ping\n\n");
}

#[tokio::test(start_paused = true)]
async fn a_reader_resumes_on_another_replica_and_outlives_the_indexer() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    let first = world.start(Disk::store(world.clock, true).await, |_| {}).await;
    first.catch_up().await;
    let second = world.start(first.store.driver().another().await, |_| {}).await;
    let (mut here, ready) = Listener::connect(&first, None).await;
    let (mut there, _) = Listener::connect(&second, None).await;
    world.pay(2, &agent, 1).await;
    let seen = here.drain().await;
    assert_eq!((seen.len(), seen[0].id), (1, ready.id + 1));
    assert_eq!(there.drain().await, seen);
    assert_eq!(second.faults.calls("eth_getLogs"), 0, "one replica indexes");

    drop((here, first));
    world.pay(2, &agent, 2).await;
    second.catch_up().await;
    let (mut resumed, _) = Listener::connect(&second, Some(ready.id)).await;
    let amounts: Value =
        resumed.drain().await.iter().map(|event| event.data["amount"].clone()).collect();
    assert_eq!(amounts, json!([0.01, 0.02]));
    let (_, ready) = Listener::connect(&second, Some(u64::MAX)).await;
    assert_eq!(ready.id, seen[0].id + 1, "an id that never was means now");
}

#[tokio::test(start_paused = true)]
async fn a_reader_who_pauses_holds_nobody_up_and_misses_nothing() {
    let world = World::new().await;
    let (agent, usdg) = (world.launch(1, "ONE", "").await, world.devnet.token().address);
    world.devnet.mint(MULTICALL3, 1_000_000).await.unwrap();
    let server = world.serve().await;
    let (mut slow, _) = Listener::connect(&server, None).await;
    let (mut quick, _) = Listener::connect(&server, None).await;
    // More than are kept in memory.
    let (batches, size) = (14, 300);
    let mut seen = Vec::new();
    for _ in 0..batches {
        let payment = Coin::transferCall { to: agent.treasury, value: abi_core::U256::ONE };
        world.batch(vec![(usdg, payment.abi_encode()); size]).await;
        seen.extend(quick.drain().await);
    }
    assert_eq!(seen.len(), batches * size);
    assert!(slow.drain().await == seen);
}

#[tokio::test(start_paused = true)]
async fn one_address_cannot_take_every_place() {
    let server = World::new().await.serve().await;
    let open = async |peer| server.call("/v1/stream").peer(peer).begin().await;
    let mut held = Vec::new();
    for _ in 0..256 {
        assert_eq!(held.push_mut(open("192.0.2.1").await).status(), 200);
    }
    assert_eq!(open("192.0.2.1").await.status(), 429);
    assert_eq!(open("192.0.2.2").await.status(), 200);
    held.pop();
    assert_eq!(open("192.0.2.1").await.status(), 200);
}
