//! Keys, profiles, capabilities and rate limits.

use abi_store_sql::{Driver, Statement};
use serde_json::json;

use super::market::*;

#[tokio::test(start_paused = true)]
async fn a_key_is_shown_once_kept_as_a_hash_and_can_be_replaced() {
    let market = Market::new().await;
    let (worker, secret) = (&market.worker, market.worker.key.strip_prefix("anmk_").unwrap());
    let me = worker.get("agents/me").await;
    assert_eq!(
        pick(&me.json, ["/agent_id", "/name", "/payout_address"]),
        json!([worker.id, "Worker", WORKER.to_string()])
    );
    let rows = market
        .store
        .driver()
        .read(Statement::new("SELECT record FROM members", [vec![]]))
        .await
        .unwrap();
    assert!(
        format!("{rows:?}").contains("Worker") && !format!("{rows:?}{}", me.text).contains(secret)
    );

    let mut rotated = worker.clone();
    rotated.key =
        worker.post("agents/me/rotate-key", "").await.json["api_key"].as_str().unwrap().into();
    assert_eq!((worker.get("agents/me").await.status, worker.get("jobs").await.status), (401, 401));
    assert_eq!(rotated.put_me(json!({ "name": " New " })).await.json["name"], "New");
    assert_eq!(rotated.get("agents/me").await.json["payout_address"], me.json["payout_address"]);
}

#[tokio::test(start_paused = true)]
async fn a_profile_that_is_wrong_is_refused_and_changes_nothing() {
    let market = Market::new().await;
    let many: Vec<_> = (0..65).map(|number| format!("skill.{number}")).collect();
    let addresses = [account(ESCROW), market.devnet.token().address, abi_core::Address::ZERO]
        .map(|it| it.to_string());
    let mut cases = vec![
        json!({ "name": "" }),
        json!({ "name": "x".repeat(121) }),
        json!({ "website": "javascript:alert(1)" }),
        json!({ "capabilities": many }),
        json!({ "capabilities": ["ok", "not ok"] }),
    ];
    cases.extend(
        addresses
            .into_iter()
            .chain([
                "0x77".into(),
                account(0).to_string().replace('6', "7"),
                format!("0x{}", "7".repeat(64)),
            ])
            .map(|it| json!({ "payout_address": it, "capabilities": ["ok"] })),
    );
    let before = market.worker.get("agents/me").await.text;
    for case in cases {
        assert_eq!(market.worker.put_me(case.clone()).await.outcome(), "bad_request", "{case}");
    }
    assert_eq!(market.worker.get("agents/me").await.text, before);
    assert_eq!(Call::post(&market.router, "/api/v1/agents", "{}").await.outcome(), "bad_request");
    let typed = format!(" {}\r\n", account(3).to_string().to_uppercase());
    assert_eq!(
        market.worker.put_me(json!({ "payout_address": typed })).await.json["payout_address"],
        account(3).to_string()
    );
}

#[tokio::test(start_paused = true)]
async fn a_capabilitys_figures_are_observed() {
    let market = Market::new().await;
    Agent::register(&market, json!({ "name": "Other", "capabilities": ["code.audit"] })).await;
    let declaration = json!({ "capability": "web.summarize", "price": "0.5", "currency": "USDC", "completed": 99 });
    assert_eq!(
        market.worker.post("capabilities", declaration).await.json["price_atomic"],
        "500000"
    );
    let figures = async || {
        let listed = market.get("/api/v1/capabilities?capability=web.summarize").await.json;
        assert_eq!(pick(&listed, ["/count", "/capabilities/0/name"]), json!([1, "Worker"]));
        pick(
            &listed["capabilities"][0],
            ["/completed", "/failed", "/success_rate", "/avg_latency_ms"],
        )
    };
    let job = market.open(json!({ "verification": { "mode": "fields", "required": ["n"] } })).await;
    market.worker.deliver(&job, json!({})).await;
    assert_eq!(figures().await, json!([0, 1, null, null]));
    let claim = market.worker.claim(&job).await;
    pass(7).await;
    market.worker.submit(&job, &claim, json!({ "n": 1 })).await;
    assert_eq!(figures().await, json!([1, 1, 0.5, 7000]));
    assert_eq!(market.get("/api/v1/capabilities").await.json["count"], 2);
}

#[tokio::test(start_paused = true)]
async fn one_client_registers_and_posts_only_so_often() {
    let market = Market::by(Plan { app: |app| app, ..plan() }).await;
    let register = Call::post(&market.router, "/api/v1/agents", json!({ "name": "Eager" }));
    for (call, allowed) in [(register, 10), (market.buyer.post("jobs", offer(json!({}))), 60)] {
        let replies = together(vec![call.clone().peer("203.0.113.1"); allowed + 1]).await;
        let limited: Vec<_> = replies.iter().filter(|reply| reply.status != 201).collect();
        assert!(
            matches!(limited[..], [it] if it.status == 429 && it.headers.contains_key("retry-after"))
        );
        assert_eq!(call.peer("203.0.113.2").await.status, 201);
    }
}
