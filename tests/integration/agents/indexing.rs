//! What counts as a call, and what nodes and strangers cannot make the index get wrong.

use std::sync::Arc;

use abi_core::{Clock, U256};
use abi_devnet::{
    Devnet, Fault, MULTICALL3, Node, Setup,
    protocol::{
        Protocol,
        calls::{Coin, Registry},
    },
    test_key,
};
use alloy_sol_types::SolCall;
use serde_json::{Value, json};

use super::{
    stream::Listener,
    world::{DAY, World, assert_json},
};
use crate::rig::{Call, Disk, TestClock, account, pass, until};

const LOGS: &str = "eth_getLogs";

fn sells(skill: &str, price: f64) -> Value {
    json!({ "pricing": [{ "skill": skill, "price": price }] })
}

#[tokio::test(start_paused = true)]
async fn an_agent_is_followed_from_the_transaction_that_launches_it() {
    let world = World::new().await;
    let (usdg, registry) = (world.devnet.token().address, world.protocol.registry);
    let live = world.serve().await;
    // The registry's third contract.
    let treasury = registry.create(3);
    let pay = |value: u64| {
        (usdg, Coin::transferCall { to: treasury, value: U256::from(value) }.abi_encode())
    };
    world.devnet.mint(MULTICALL3, 1_000).await.unwrap();
    world.batch(vec![pay(1)]).await;
    let launch = Registry::launchCall::new(("One".into(), "ONE".into(), String::new(), 0, 0));
    world.batch(vec![(registry, launch.abi_encode()), pay(20), pay(20), pay(0), pay(30)]).await;
    world.devnet.mint(treasury, 400).await.unwrap();
    world.devnet.mine(70).await.unwrap();
    live.catch_up().await;

    for server in [live, world.serve().await] {
        // What came before the launch, nothing at all, and new money are not calls.
        assert_json(&server.each("/v1/calls", "amount").await, json!([0.00003, 0.00002, 0.00002]));
        let agent = server.get("/v1/agents/one").await;
        assert_json(
            &json!([agent["holders"], agent["price"], agent["marketCap"]]),
            json!([1, 0.01, 10_000]),
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_reorg_takes_back_its_own_blocks_and_no_others() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    let server = world.serve().await;
    let (mut listener, _) = Listener::connect(&server, None).await;
    world.pay(2, &agent, 1).await;
    let (undone, _) = world.place(world.pay(2, &agent, 2).await).await;
    world.launch(3, "TWO", "").await;
    server.catch_up().await;
    assert_eq!(server.get("/v1/stats").await["calls24h"], 2);

    world.devnet.reorg(2).await.unwrap();
    world.pay(4, &agent, 4).await;
    server.catch_up().await;
    assert_eq!(server.each("/v1/calls", "amount").await, json!([0.04, 0.01]));
    assert_eq!(server.each("/v1/agents", "callRevenue30d").await, json!([0.05]));
    let events = listener.drain().await;
    let names: Vec<_> = events.iter().map(|event| &*event.name).collect();
    assert_eq!(names, ["call", "call", "agent.launched", "reorg", "reorg", "call"]);
    assert_eq!(events[4].data, json!({ "block": undone }));
}

#[tokio::test(start_paused = true)]
async fn a_chain_that_changes_below_finality_or_a_new_deployment_is_indexed_afresh() {
    let mut world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    world.pay(2, &agent, 1).await;
    world.devnet.mine(70).await.unwrap();
    let server = world.serve().await;
    let blob = Call::post(&server.router, "/v1/blobs", "[1]").await.json["hash"].take();
    if std::env::var_os("ABI_TEST_ANVIL").is_none() {
        world.devnet.reorg(71).await.unwrap();
        server.catch_up().await;
        assert_eq!(server.each("/v1/agents", "calls24h").await, json!([0]));
    }

    let store = server.store.clone();
    drop(server);
    world.protocol = Protocol::deploy(&world.devnet, test_key(0)).await.unwrap();
    world.launch(1, "OTHER", "").await;
    let server = world.start(store, |_| {}).await;
    server.catch_up().await;
    assert_eq!(server.each("/v1/agents", "ticker").await, json!(["OTHER"]));
    assert_eq!(server.get(&format!("/v1/blobs/{}", blob.as_str().unwrap())).await, json!([1]));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_lags_leaves_no_gap() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    let server = world.serve().await;
    let indexed = server.index.health().indexed_block;
    // It has the blocks, and says with no error that they have no logs.
    server.faults.always(LOGS, Fault::Lag(5));
    for cents in 1..=3 {
        world.pay(2, &agent, cents).await;
    }
    pass(60).await;
    let health = server.get("/v1/health").await;
    assert_eq!(
        (&health["indexedBlock"], &health["lag"], &health["ok"]),
        (&json!(indexed), &json!(3), &json!(false))
    );

    // The head comes from a sound node, and final blocks are asked of one that is far behind.
    server.faults.clear();
    server.faults.always("*", Fault::Unreachable);
    world.devnet.mine(200).await.unwrap();
    let (store, head) = (server.store.clone(), world.devnet.block_number().await.unwrap());
    drop(server);
    let server = world.start(store, |faults| faults.next(1, LOGS, Fault::Hold)).await;
    server.faults.wait_for_held(1).await;
    server.faults.always("*", Fault::Lag(head - indexed.unwrap()));
    server.faults.release();
    pass(60).await;
    server.faults.clear();
    server.catch_up().await;
    assert_eq!(server.each("/v1/calls", "amount").await, json!([0.03, 0.02, 0.01]));
}

#[tokio::test(start_paused = true)]
async fn refused_ranges_are_narrowed_and_throttling_is_waited_out() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    for _ in 0..5 {
        world.pay(2, &agent, 1).await;
        world.devnet.mine(40).await.unwrap();
    }
    let server = world.start(Disk::store(world.clock, false).await, |faults| {
        faults.next(7, LOGS, Fault::Status(429));
        faults.next(1, LOGS, Fault::error(-32005, "query returned more than 10000 results"));
        faults.next(7, LOGS, Fault::error(-32000, "context deadline exceeded"));
        faults.always(LOGS, Fault::LogRange(10));
    });
    let server = server.await;
    until("the fault shows", async || server.index.health().error.is_some()).await;
    server.catch_up().await;
    assert_eq!(server.get("/v1/agents/1").await["calls24h"], 5);
}

#[tokio::test(start_paused = true)]
async fn a_block_with_more_logs_than_the_node_will_list_is_read_from_its_receipts() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    world.pay(2, &agent, 1).await;
    world.devnet.mine(66).await.unwrap();
    world.pay(2, &agent, 2).await;
    let refusal = Fault::error(-32000, "logs matched by query exceeds limit of 10000");
    let server =
        world.start(Disk::store(world.clock, false).await, |it| it.always(LOGS, refusal)).await;
    server.catch_up().await;
    assert_eq!(server.each("/v1/calls", "amount").await, json!([0.02, 0.01]));
}

#[tokio::test(start_paused = true)]
async fn metadata_that_fails_stalls_nothing_and_counts_for_earlier_calls_once_it_comes() {
    let world = World::new().await;
    let late_blob = sells("late", 0.01).to_string();
    let late_uri =
        abi_agents::blobs::Blob::new(late_blob.as_bytes()).unwrap().uri("http://silent.example");
    world.web.set("https://a.example/", 500, "");
    world.web.set("https://b.example/", 200, "<html>");
    world.web.set("https://c.example/", 302, "/");
    let uris = ["https://a.example/", "https://b.example/", "https://c.example/", &late_uri];
    for (uri, ticker) in uris.into_iter().zip(["A", "B", "C", "D"]) {
        world.pay(2, &world.launch(1, ticker, uri).await, 1).await;
    }
    // More of them than a database has connections.
    for number in 0..20 {
        world.set_metadata(1, 4, &format!("http://silent.example/v1/blobs/0x{number:064}")).await;
    }
    world.set_metadata(1, 4, &late_uri).await;
    let server = world.serve().await;
    pass(30).await;
    assert_eq!(server.each("/v1/calls", "skill").await, json!([null, null, null, null]));

    world.web.set("https://a.example/", 200, sells("a", 0.01));
    world.web.set("https://b.example/", 200, sells("b", 0.01));
    world.web.set("https://c.example/", 302, "//a.example/");
    Call::post(&server.router, "/v1/blobs", late_blob).await;
    let skills = json!(["late", "a", "b", "a"]);
    until("all is read", async || server.each("/v1/calls", "skill").await == skills).await;
    assert_eq!(server.each("/v1/skills", "payers7d").await, json!([1, 1, 1, 1]));
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_the_skill_and_the_buyer_that_it_had() {
    let world = World::new().await;
    let wallet = |key| json!({ "wallet": account(key) });
    let seller = world.launch(1, "SELLER", &world.publish(sells("old", 0.01))).await;
    world.launch(2, "BUYER", &world.publish(wallet(5))).await;
    world.launch(3, "CLAIMANT", &world.publish(wallet(2))).await;
    world.pay(5, &seller, 1).await;
    world.set_metadata(1, 1, &world.publish(sells("new", 0.01))).await;
    world.set_metadata(2, 2, &world.publish(wallet(6))).await;
    world.pay(6, &seller, 1).await;
    world.set_metadata(1, 1, "https://silent.example/").await;
    world.pay(2, &seller, 1).await;
    let server = world.serve().await;
    assert_eq!(server.each("/v1/calls", "skill").await, json!(["new", "new", "old"]));
    assert_eq!(server.each("/v1/calls", "payerTicker").await, json!(["BUYER", "BUYER", "BUYER"]));
    assert_eq!(server.get("/v1/agents/1/network").await["customers"][0]["calls"], 3);

    // A wallet that its agent has left goes to whoever declares it.
    world.set_metadata(3, 3, &world.publish(wallet(5))).await;
    Call::post(&server.router, "/v1/blobs", wallet(5)).await;
    server.catch_up().await;
    assert_eq!(
        server.each("/v1/calls", "payerTicker").await,
        json!(["BUYER", "BUYER", "CLAIMANT"])
    );
    assert_eq!(server.get("/v1/agents/1/network").await["customers"][0]["calls"], 2);
}

#[tokio::test(start_paused = true)]
async fn a_call_leaves_each_window_at_its_exact_second() {
    let (clock, start) = (TestClock::new(), TestClock::new().now().seconds() + DAY);
    // The chain's time moves only when it is told to.
    let node = Arc::new(Node::with_clock(Setup::usdg().chain_id(), move || start));
    let world =
        World::on(Devnet::install(node, Node::URL, Setup::usdg()).await.unwrap(), clock).await;
    let agent = world.launch(1, "ONE", &world.publish(sells("one", 0.01))).await;
    world.pay(2, &agent, 1).await;
    let server = world.serve().await;
    let day = [
        "/v1/stats#/calls24h",
        "/v1/stats#/payers24h",
        "/v1/agents/1#/calls24h",
        "/v1/skills#/items/0/calls24h",
        "/v1/agents/1/network?days=1#/external/calls",
    ];
    let week = [
        "/v1/skills#/items/0/calls7d",
        "/v1/skills#/items/0/payers7d",
        "/v1/agents/1/network?days=7#/external/payers",
    ];
    let month = [
        "/v1/agents/1#/calls30d",
        "/v1/skills#/items/0/revenue30d",
        "/v1/agents/1/network#/external/calls",
    ];
    for (days, figures) in [(1, &day[..]), (7, &week), (30, &month)] {
        for (age, is_counted) in [(days * DAY - 1, true), (days * DAY, false)] {
            world.devnet.warp(start + age - world.head_time().await).await.unwrap();
            server.catch_up().await;
            for (path, field) in figures.iter().filter_map(|figure| figure.split_once('#')) {
                let figure = server.get(path).await.pointer(field).unwrap().as_f64().unwrap();
                assert_eq!(figure > 0.0, is_counted, "{path} {field} after {age} s");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_large_ranking_slides_to_what_a_fresh_one_would_be() {
    let world = World::new().await;
    let (agent, usdg) = (world.launch(1, "ONE", "").await, world.devnet.token().address);
    world.devnet.mint(MULTICALL3, 1_000_000).await.unwrap();
    let server = world.serve().await;
    let payment = (usdg, Coin::transferCall { to: agent.treasury, value: U256::ONE }.abi_encode());
    // Every 12 hours, 300 calls from one address, and one from each of four others in turn.
    for round in 1..=12 {
        world.devnet.skip(DAY / 2 + 60).await.unwrap();
        world.batch(vec![payment.clone(); 300]).await;
        world.pay(2 + round % 4, &agent, round as u128).await;
        if round == 10 {
            world.pay(9, &agent, 1).await;
            server.catch_up().await;
            assert_eq!(server.get("/v1/agents/1/network?days=4").await["external"]["payers"], 6);
            world.devnet.reorg(1).await.unwrap();
        }
        server.catch_up().await;
        assert_eq!(
            server.get("/v1/agents/1/network?days=4").await["external"]["calls"],
            301 * round.min(8)
        );
    }
    let ranked = "/v1/agents/1/payers?days=4";
    assert_eq!(server.each(ranked, "usdg").await, json!([0.2, 0.18, 0.16, 0.14, 0.0024]));
    assert_eq!(server.get(ranked).await, world.serve().await.get(ranked).await);
}
