//! A settlement to a treasury is followed by its `sync()`.

use abi_core::Clock;
use abi_devnet::protocol::{Agent, calls::Treasury};
use serde_json::json;

use super::world::{Server, World};
use crate::rig::{Call, Disk, Payment, RELAYER, account, count, pass, together, until};

fn settle(world: &World, server: &Server, payer: usize, agent: &Agent) -> Call {
    let payment = Payment::new(&world.devnet, payer, world.clock.now());
    let payment = payment.with(|transfer| transfer.to = agent.treasury.into());
    Call::post(&server.router, "/v1/x402/settle", payment.v2())
}

async fn until_split(world: &World, agent: &Agent, set_aside: u128) {
    let holds = async || {
        let kept = world.devnet.call(agent.treasury, Treasury::setAsideCall).await.unwrap();
        kept.to::<u128>() == set_aside
            && world.devnet.balance(agent.treasury).await.unwrap() == set_aside
    };
    until("the treasury has split all that it was paid", holds).await;
}

async fn relayed(world: &World) -> serde_json::Value {
    world.devnet.rpc("eth_getTransactionCount", json!([account(RELAYER), "latest"])).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn many_payments_share_one_sync_and_others_get_none() {
    let world = World::new().await;
    let server = world.serve().await;
    // Neither is indexed yet when it is paid.
    let (paid, tipped) = (world.launch(1, "PAID", "").await, world.launch(1, "TIPPED", "").await);
    world.pay(2, &tipped, 100).await;
    let replies =
        together((0..40).map(|payer| settle(&world, &server, 2 + payer % 4, &paid))).await;
    assert_eq!(count(&replies, "ok"), 40);
    // A quarter of what is left of 0.40 after 30%.
    until_split(&world, &paid, 70_000).await;
    server.catch_up().await;
    assert_eq!(server.each("/v1/agents/paid/activity", "usdg").await, json!([0.4]));
    assert_eq!(
        server.get("/v1/agents/paid").await["calls24h"],
        40,
        "each payment of a batch is a call"
    );
    assert_eq!(world.devnet.balance(world.protocol.treasury).await.unwrap(), 120_000);

    let sent = relayed(&world).await;
    world.devnet.mine(70).await.unwrap();
    pass(60).await;
    assert_eq!(relayed(&world).await, sent, "finality brings no second sync");
    assert_eq!(
        world.devnet.balance(tipped.treasury).await.unwrap(),
        1_000_000,
        "a stranger's transfer is not ours to sync"
    );
}

#[tokio::test(start_paused = true)]
async fn a_sync_survives_a_crash_and_never_delays_the_payer() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    // With no index, the sync cannot go.
    let stall = |faults: &abi_devnet::Faults| faults.always("*", abi_devnet::Fault::Unreachable);
    let server = world.start(Disk::store(world.clock, false).await, stall).await;
    assert_eq!(settle(&world, &server, 2, &agent).await.outcome(), "ok");
    pass(30).await;
    assert_eq!(world.devnet.balance(agent.treasury).await.unwrap(), 10_000);

    let store = server.store.clone();
    drop(server);
    let _server = world.start(store, |_| {}).await;
    until_split(&world, &agent, 1_750).await;
}

#[tokio::test(start_paused = true)]
async fn a_frozen_operator_locks_only_its_own_share() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    let had = world.devnet.balance(agent.operator).await.unwrap();
    world.devnet.freeze(agent.operator, true).await.unwrap();
    world.pay(2, &agent, 100).await;
    for _ in 0..2 {
        world.protocol.sync(&agent).await.unwrap();
        assert_eq!(world.devnet.balance(world.protocol.treasury).await.unwrap(), 300_000);
    }
    world.devnet.freeze(agent.operator, false).await.unwrap();
    world.protocol.sync(&agent).await.unwrap();
    assert_eq!(world.devnet.balance(agent.operator).await.unwrap(), had + 525_000);
    assert_eq!(world.devnet.balance(agent.treasury).await.unwrap(), 175_000);
}
