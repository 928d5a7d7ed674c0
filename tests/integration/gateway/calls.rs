//! The paid call.

use serde_json::{Value, json};

use super::market::{BUYER, CALL, Market, listing};
use crate::{
    agents::world::{DAY, GATEWAY_KEY, World, assert_json},
    rig::{Call, Disk, account, count, pass, together, until},
};

#[tokio::test(start_paused = true)]
async fn an_unpaid_request_for_a_skill_on_sale_gets_the_terms_whatever_its_body() {
    let market = Market::new().await;
    let post = |path: &str, body: &str| Call::post(&market.server.router, path, body);
    let named = format!("{CALL}?skill=%20Read");
    for (path, body) in [
        (CALL, r#"{"skill":"READ","x":1}"#),
        (&named, ""),
        (&named, "{"),
        (&named, r#"{"skill":"write"}"#),
    ] {
        let reply = post(path, body).await;
        let terms = reply.decoded("payment-required");
        assert_eq!(
            (reply.status, &terms["accepts"][0]["amount"]),
            (402, &json!("50000")),
            "{body}"
        );
        assert_eq!(terms["accepts"][0]["payTo"], market.agent.treasury.to_string());
        assert_eq!(terms["resource"]["url"], "http://shop.example/v1/agents/1/call?skill=read");
    }
    let (large, payment) = (
        json!({ "skill": "read", "input": "x".repeat(64 << 10) }).to_string(),
        market.payment(BUYER).await,
    );
    for (path, body, status) in [
        (CALL, "{}", 400),
        (CALL, "[", 400),
        (&named, "{", 400),
        (&named, r#"{"skill":"write"}"#, 400),
        (CALL, r#"{"skill":"sing"}"#, 404),
        ("/v1/agents/two/call?skill=read", "", 404),
        (CALL, &large, 413),
    ] {
        assert_eq!(
            post(path, body).header("payment-signature", &payment).await.status,
            status,
            "{path} {body:.20}"
        );
    }
    assert_eq!((market.spent().await, market.received.lock().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_paid_call_is_forwarded_paid_for_and_indexed_under_the_skill_that_it_asked_for() {
    let market = Market::new().await;
    let body = r#"{"skill":"write","input":[12345678901234567890123, 0.10]}"#;
    let reply = market.paid("write", Value::Null).await.body(body).await;
    let (tx, payer) = (
        market.world.devnet.transfers_from(account(BUYER)).await.unwrap()[0].transaction,
        account(BUYER),
    );
    let wanted = format!(
        r#"{{"output":{{"did":"write","with":[12345678901234567890123, 0.10]}},"demo":false,"payment":{{"tx":"{tx}","amount":0.05,"payer":"{payer}"}}}}"#
    );
    assert_eq!((&reply.text, market.spent().await), (&wanted, 5));
    assert_eq!(reply.decoded("payment-response")["transaction"], json!(tx));
    let forwarded = format!(
        r#"{{"agentId":1,"skill":"write","payer":"{payer:#x}","input":[12345678901234567890123, 0.10]}}"#
    );
    assert_eq!(market.received.lock()[0].body(), &forwarded);

    // Both skills cost the same, so only the gateway's record tells. It does after a rebuild too.
    market.world.pay(6, &market.agent, 5).await;
    market.world.devnet.mine(70).await.unwrap();
    let Market { world, server, .. } = market;
    let store = server.store.clone();
    let mut server = Some(server);
    for _ in 0..2 {
        let running = server.take().unwrap();
        running.catch_up().await;
        assert_eq!(running.each("/v1/calls", "skill").await, json!([null, "write"]));
        let listing = running.get("/v1/skills").await["items"][0].take();
        let figures =
            ["skill", "calls24h", "payers7d", "revenue30d"].map(|field| listing[field].clone());
        assert_eq!(
            (json!(figures), &listing["reliability"]["attempts7d"]),
            (json!(["write", 1, 1, 0.05]), &json!(1))
        );
        drop(running);
        let wipe =
            abi_store_sql::Statement::new("DELETE FROM index_entries", [Vec::new()]).unguarded();
        let _ = abi_store_sql::Driver::write(store.driver(), vec![wipe]).await.unwrap();
        server = Some(world.start(store.clone(), |_| {}).await);
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_gives_no_output_costs_nothing_and_loses_reliability() {
    let market = Market::new().await;
    for input in ["fail", "redirect", "babble", "nothing", "flood"] {
        let reply = market.paid("read", json!(input)).await.await;
        assert_eq!(
            (reply.status, reply.outcome(), reply.text.contains("half")),
            (502, "agent_failed", false),
            "{input}"
        );
    }
    let reply = market.paid("read", json!({ "seconds": 61 })).await.await;
    assert_eq!((reply.status, reply.outcome()), (504, "agent_timeout"));
    pass(120).await;
    assert_eq!(market.spent().await, 0);

    let reliability = async |server: &crate::agents::world::Server| {
        pass(2).await;
        server.get("/v1/agents/1").await["reliability"].take()
    };
    let figures = |rate: Value, median: Value, attempts| {
        json!({
            "successRate7d": rate, "p50LatencyMs": median, "repeatPayerShare7d": null, "attempts7d": attempts, "demoAttempts7d": 0,
        })
    };
    for seconds in [1, 9, 3] {
        assert_eq!(market.paid("write", json!({ "seconds": seconds })).await.await.status, 200);
    }
    // Neither terms nor a refused payment count.
    assert_eq!(
        market
            .order("read", Value::Null)
            .header("payment-signature", market.payment(30).await)
            .await
            .status,
        402
    );
    assert_json(&reliability(&market.server).await, figures(Value::Null, Value::Null, 9));
    market.paid("write", json!({ "seconds": 2 })).await.await;
    assert_json(&reliability(&market.server).await, figures(json!(0.4), json!(2000), 10));
    let by_skill = market.server.each("/v1/skills", "reliability").await;
    assert_eq!([&by_skill[0]["attempts7d"], &by_skill[1]["attempts7d"]], [4, 6]);

    let Market { world, server, .. } = market;
    let store = server.store.clone();
    drop(server);
    pass(7 * DAY - 100).await;
    let server = world.start(store, |_| {}).await;
    assert_eq!(reliability(&server).await["attempts7d"], 4, "the failures are a week old");
    pass(100).await;
    assert_json(&reliability(&server).await, figures(Value::Null, Value::Null, 0));
}

#[tokio::test(start_paused = true)]
async fn an_output_that_is_paid_for_can_be_fetched_after_a_hang_up_a_restart_and_a_delisting() {
    let market = Market::new().await;
    let (input, payment) = (json!({ "seconds": 3 }), market.payment(BUYER).await);
    let hung_up = market.order("read", input.clone()).header("payment-signature", &payment).spawn();
    pass(1).await;
    hung_up.abort();
    until("it is paid", async || market.spent().await == 5).await;

    let Market { world, server, received, .. } = market;
    world.set_metadata(1, 1, &world.publish(json!({}))).await;
    let store = server.store.clone();
    drop(server);
    let server = world.start(store, |_| {}).await;
    server.catch_up().await;
    let again = |input: &Value| {
        Call::post(&server.router, "/v1/agents/1/call?skill=read", json!({ "input": input }))
    };
    assert_eq!(again(&input).await.status, 404);
    for _ in 0..2 {
        let reply = again(&input).header("payment-signature", &payment).await;
        assert_eq!(
            (&reply.json["output"]["with"], &reply.json["payment"]["amount"]),
            (&input, &json!(0.05))
        );
    }
    assert_eq!(again(&json!("other")).header("payment-signature", &payment).await.status, 409);
    assert_eq!(
        (world.devnet.transfers_from(account(BUYER)).await.unwrap().len(), received.lock().len()),
        (1, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_key_or_no_endpoint_nothing_is_asked_for() {
    let mut world = World::new().await;
    world.launch(2, "BARE", &world.publish(listing(None))).await;
    world.gateway.previous_signer = Some(account(1));
    let mut market = Market::on(world).await;
    let signing = market.server.get("/v1/gateway").await;
    assert_eq!(signing["signers"], json!([GATEWAY_KEY, 1].map(|key| account(key).to_string())));
    assert_eq!((&signing["signer"], &signing["chainId"]), (&signing["signers"][0], &json!(46630)));
    let bare = "/v1/agents/bare/call?skill=read";
    assert_eq!(Call::post(&market.server.router, bare, "").await.status, 503);

    let payment = market.payment(BUYER).await;
    (market.world.gateway.key, market.world.gateway.demo_responder) = (None, true);
    market.server = market.world.serve().await;
    assert_eq!(market.server.get("/v1/gateway").await["signers"], json!([]));
    assert_eq!(market.order("read", Value::Null).await.status, 503);
    assert_eq!(
        market.order("read", Value::Null).header("payment-signature", payment).await.status,
        503
    );
    assert_eq!((market.spent().await, market.received.lock().len()), (0, 0));

    let client = abi_http::client::Client::new("http://shop.example").unwrap();
    assert!(client.call(&market.wallet(5, 5), "bare", "read", &"hello").await.unwrap().demo);
    pass(2).await;
    assert_eq!(market.server.get("/v1/agents/bare").await["reliability"]["demoAttempts7d"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_slow_agent_fills_only_its_own_places() {
    let mut world = World::new().await;
    (world.gateway.calls_per_agent, world.gateway.demo_responder) = (3.try_into().unwrap(), true);
    world.launch(2, "BARE", &world.publish(listing(None))).await;
    let market = Market::on(world).await;
    let mut calls = Vec::new();
    for _ in 0..5 {
        calls.push(market.paid("read", json!({ "seconds": 30 })).await);
    }
    let slow = tokio::spawn(together(calls));
    pass(5).await;
    let client = abi_http::client::Client::new("http://shop.example").unwrap();
    client.call(&market.wallet(5, 5), "bare", "read", &()).await.unwrap();
    assert!(!slow.is_finished());
    let replies = slow.await.unwrap();
    assert_eq!(
        (count(&replies, "ok"), count(&replies, "unavailable"), market.spent().await),
        (3, 2, 20)
    );
}

#[tokio::test(start_paused = true)]
async fn an_address_over_its_limit_can_still_fetch_what_it_paid_for() {
    let mut market = Market::new().await;
    market.world.per_ip = Some(1.try_into().unwrap());
    market.server = market.world.start(Disk::store(market.world.clock, false).await, |_| {}).await;
    market.server.catch_up().await;
    let first = market.paid("read", Value::Null).await;
    let bought = first.clone().await;
    let refused = market.paid("read", Value::Null).await.await;
    assert_eq!(
        (bought.status, refused.status, refused.headers.contains_key("retry-after")),
        (200, 429, true)
    );
    assert_eq!((first.await.text, market.spent().await), (bought.text, 5));
}

#[tokio::test(start_paused = true)]
async fn a_seller_refuses_a_call_that_is_replayed_altered_or_old() {
    let market = Market::new().await;
    market.paid("read", json!("a")).await.await;
    let (genuine, body) = market.received.lock()[0].clone().into_parts();
    let body = String::from_utf8(body.into()).unwrap();
    let names = [
        "x-abi-gateway-version",
        "x-abi-chain-id",
        "x-abi-gateway-timestamp",
        "x-abi-call-id",
        "x-abi-gateway-signature",
    ];
    let replay = names.iter().fold(Call::post(&market.seller, "/", &body), |call, name| {
        call.header(name, &genuine.headers[*name])
    });
    let later = genuine.headers[names[2]].to_str().unwrap().parse::<u64>().unwrap() + 1;
    let assert_refused = async |call: Call, why: &str| {
        let reply = call.await;
        assert!(reply.status == 403 && reply.text.contains(why), "{why}: {}", reply.text);
    };
    assert_refused(replay.clone(), "made before").await;
    assert_refused(Call::post(&market.seller, "/", &body), "is missing").await;
    assert_refused(replay.clone().body(body.replace(r#""a""#, r#""b""#)), "did not sign").await;
    assert_refused(replay.clone().body(body.replace(":1,", ":2,")), "another agent").await;
    assert_refused(replay.clone().header(names[1], "1"), "another chain").await;
    assert_refused(replay.clone().header(names[2], later.to_string()), "did not sign").await;
    assert_refused(replay.clone().header(names[3], "other"), "did not sign").await;
    pass(62).await;
    assert_refused(replay, "too old").await;
}
