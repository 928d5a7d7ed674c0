//! Quotes, posting, the board, and who sees what.

use abi_devnet::{Fault, Faults};
use serde_json::{Value, json};

use super::market::*;

#[tokio::test(start_paused = true)]
async fn a_posted_job_has_its_fee_and_is_not_listed_until_it_is_funded() {
    let market = Market::new().await;
    let posted = market
        .buyer
        .post("jobs", offer(json!({ "currency": " usdc", "capability": "Web.Summarize " })))
        .await
        .json;
    let fields = [
        "/state",
        "/asset",
        "/network",
        "/capability",
        "/budget",
        "/budget_atomic",
        "/worker_payout",
        "/worker_payout_atomic",
        "/fee_basis",
        "/effective_fee_bps",
        "/verification",
    ];
    assert_eq!(
        pick(&posted, fields),
        json!(["AWAITING_PAYMENT", "USDC", "eip155:84532", "web.summarize", "5.000000", "5000000", "4.975000", "4975000", "percentage", 50, { "mode": "buyer" }])
    );
    assert_eq!(
        posted["deadline"].as_u64().unwrap() - posted["created_at"].as_u64().unwrap(),
        7 * DAY * 1000
    );
    let job = posted["job_id"].as_str().unwrap();
    assert!(market.listed("").await.is_empty());
    assert_eq!(market.worker.act(job, "claim").await.outcome(), "invalid_state");
    market.buyer.fund(job, &market.deposit(0)).await;
    assert_eq!(market.listed("").await, [job]);
}

#[tokio::test(start_paused = true)]
async fn the_floor_follows_the_price_of_gas_and_a_posted_job_keeps_its_fee() {
    let market = Market::new().await;
    let floor = async || {
        let suggested = market.devnet.rpc("eth_gasPrice", json!([])).await.unwrap();
        let head =
            market.devnet.rpc("eth_getBlockByNumber", json!(["latest", false])).await.unwrap();
        // While fees fall, a node suggests less than its head's base fee.
        let prices = [&suggested, &head["baseFeePerGas"]]
            .map(|wei| u128::from_str_radix(&wei.as_str().unwrap()[2..], 16).unwrap());
        (prices[0].max(prices[1]) * 200_000 * 5).div_ceil(10u128.pow(12))
    };
    let low = floor().await;
    let refused = market.buyer.post("jobs", offer(json!({ "budget": "0.001" }))).await;
    assert_eq!(
        (refused.status, pick(&refused.json, ["/error", "/min_viable_budget_atomic"])),
        (400, json!(["budget_uneconomic", (2 * low).to_string()]))
    );
    let least = market.post(json!({ "budget": refused.json["min_viable_budget"] })).await;

    market.devnet.set_base_fee(50 * GWEI).await.unwrap();
    market.devnet.mine(1).await.unwrap();
    pass(11).await;
    let (high, dear) = (floor().await, market.post(json!({})).await);
    assert!(high > FEE);
    let fee = async |job| pick(&market.buyer.job(job).await, ["/fee_atomic", "/fee_basis"]);
    assert_eq!(fee(&least).await, json!([low.to_string(), "gas_floor"]));
    assert_eq!(fee(&dear).await, json!([high.to_string(), "gas_floor"]));
    let economics = market.get("/api/v1/jobs/economics").await.json;
    assert_eq!(
        pick(&economics, ["/self_funding", "/currencies/0/break_even_budget_atomic"]),
        json!([true, (200 * high).to_string()])
    );

    market.faults.always(Faults::ANY, Fault::Unreachable);
    pass(45).await;
    assert_eq!(market.get("/api/v1/jobs/economics").await.json["self_funding"], Value::Null);
    assert_eq!(market.buyer.post("jobs", offer(json!({}))).await.status, 503);
    assert_eq!(market.get("/api/v1/jobs/quote").await.status, 402);
}

#[tokio::test(start_paused = true)]
async fn a_quote_always_answers_402_and_takes_nothing() {
    let market = Market::new().await;
    let quote = market.get("/api/v1/jobs/quote?budget=5.00&currency=usdc").await;
    assert_eq!(
        (
            quote.status,
            pick(&quote.json, ["/quote/fee_atomic", "/quote/worker_payout", "/accepts/0/amount"])
        ),
        (402, json!(["25000", "4.975000", "5000000"]))
    );
    assert_eq!(
        pick(&quote.decoded("payment-required"), ["/x402Version", "/accepts/0/payTo"]),
        json!([2, account(ESCROW).to_string()])
    );
    for (query, error) in [
        ("budget=x", "bad_request"),
        ("budget=0", "budget_uneconomic"),
        ("currency=ANM", "unsupported_currency"),
    ] {
        let reply = market.get(&format!("/api/v1/jobs/quote?{query}")).await;
        assert_eq!((reply.status, reply.outcome()), (402, error));
    }
    let paid = market.buyer.fund("x", &market.deposit(0)).await;
    assert_eq!(paid.status, 404);
    for body in ["", "not JSON", r#"{"budget":"5"}"#] {
        let header = abi_x402::wire::encode_header(&market.deposit(0).v2()["paymentPayload"]);
        assert_eq!(
            market.buyer.post("jobs/quote", body).header("payment-signature", header).await.status,
            402
        );
    }
    pass(5).await;
    market.assert_holds(0).await;
}

#[tokio::test(start_paused = true)]
async fn what_is_wrong_with_a_job_is_named() {
    let market = Market::new().await;
    let verified = |verification| json!({ "verification": verification });
    let cases = [
        (json!({ "title": " " }), "title"),
        (json!({ "title": "é".repeat(201) }), "title"),
        (json!({ "capability": "web..summarize" }), "capability"),
        (json!({ "budget": 5.0 }), "budget"),
        (json!({ "budget": "5.0000001" }), "budget"),
        (json!({ "budget": "1000000001" }), "budget"),
        (json!({ "deadline": market.in_seconds(60).to::<u64>() }), "deadline"),
        (json!({ "deadline": u64::MAX }), "deadline"),
        (json!({ "claim_ttl_seconds": 0 }), "claim_ttl_seconds"),
        (json!({ "visibility": "secret" }), "visibility"),
        (json!({ "input": "x".repeat(256 * 1024) }), "input"),
        (json!({ "output_schema": [] }), "output_schema"),
        (json!({ "output_schema": { "$serde_json::private::RawValue": "{}" } }), "body"),
        (verified(json!({ "mode": "vote" })), "verification.mode"),
        (verified(json!({ "mode": "schema" })), "verification"),
        (
            verified(json!({ "mode": "schema", "schema": { "$ref": "http://127.0.0.1/" } })),
            "verification.schema",
        ),
        (verified(json!({ "mode": "hash", "sha256": "abc" })), "verification"),
        (verified(json!({ "mode": "fields", "required": [] })), "verification"),
        (
            verified(json!({ "mode": "timeout", "accept_after_seconds": 31 * DAY })),
            "verification.accept_after_seconds",
        ),
        (verified(json!({ "mode": "timeout", "accept_after": 5 })), "verification.accept_after"),
        (verified(json!({ "mode": "timeout", "required": ["summary"] })), "verification"),
        (verified(json!({ "mode": "external", "url": "ftp://127.0.0.1/" })), "verification.url"),
        (verified(json!({ "mode": "external", "url": "http://127.0.0.1:1/" })), "verification.url"),
        (verified(json!({ "mode": "external", "url": "http://[::1]:1/" })), "verification.url"),
    ];
    for (more, field) in cases {
        let reply = market.buyer.post("jobs", offer(more)).await;
        assert_eq!(
            (reply.status, &reply.json["issues"][0]["path"]),
            (400, &json!(field)),
            "{}",
            reply.text
        );
        assert!(reply.json["detail"].as_str().unwrap().starts_with(field));
    }
    assert_eq!(
        market.buyer.post("jobs", offer(json!({ "currency": "ANM" }))).await.outcome(),
        "unsupported_currency"
    );
    assert_eq!(market.buyer.post("jobs", " ".repeat(513 * 1024)).await.status, 413);
    assert_eq!(Call::post(&market.router, "/api/v1/jobs", offer(json!({}))).await.status, 401);
    assert_eq!(market.get("/api/v1/jobs/stats").await.json["jobs"], 0);
}

#[tokio::test(start_paused = true)]
async fn the_board_lists_open_public_jobs_newest_first() {
    let market = Market::new().await;
    let first = market.open(json!({ "title": "\0 <b>' $1" })).await;
    pass(1).await;
    let second = market.post(json!({ "capability": "code.audit", "budget": "20" })).await;
    market.buyer.fund(&second, &market.deposit(0).with(|it| it.amount = 20_000_000.into())).await;
    let (unlisted, claimed) =
        (market.open(json!({ "visibility": "unlisted" })).await, market.open(json!({})).await);
    market.worker.claim(&claimed).await;
    for (query, wanted) in [
        ("limit=9999&capability=", vec![&second, &first]),
        ("capability=CODE.audit", vec![&second]),
        ("min_budget=5&max_budget=19.9999999", vec![&first]),
        ("min_budget=5.000001&currency=usdc", vec![&second]),
        ("currency=ANM", vec![]),
        ("limit=1&offset=1", vec![&first]),
    ] {
        assert_eq!(Vec::from_iter(&market.listed(query).await), wanted, "{query}");
    }
    for query in [
        "limit=0",
        "offset=-1",
        "offset=100001",
        "min_budget=1e3",
        "capability=%00",
        "currency=%00",
    ] {
        assert_eq!(
            market.get(&format!("/api/v1/jobs?{query}")).await.outcome(),
            "bad_request",
            "{query}"
        );
    }
    let discover = market.get("/api/v1/jobs/discover").await;
    assert_eq!(discover.json["board"]["newest"][1]["title"], "\0 <b>' $1");
    assert!(!discover.text.contains(&unlisted));
    market.worker.claim(&unlisted).await;
}

#[tokio::test(start_paused = true)]
async fn input_output_and_the_answers_hash_reach_only_those_they_are_for() {
    let (market, sha256) =
        (Market::new().await, "4062edaf750fb8074e7e83e0c9028c94e32468a8b6f1614774328ef045150f93");
    let (stranger, job) = (
        market.stranger().await,
        market.open(json!({ "verification": { "mode": "hash", "sha256": sha256 } })).await,
    );
    let sees = async |secret: &str| {
        let mut seen = Vec::new();
        for agent in [&market.buyer, &market.worker, &stranger] {
            let texts =
                [agent.get("jobs").await.text, agent.get(&format!("jobs/{job}")).await.text];
            seen.push(texts.concat().contains(secret));
        }
        assert!(!market.get(&format!("/api/v1/jobs/{job}")).await.text.contains(secret));
        seen
    };
    assert_eq!([sees("the input").await, sees(sha256).await], [[true, false, false]; 2]);
    assert!(market.buyer.get("jobs").await.text.contains("the input"));

    let granted = market.worker.act(&job, "claim").await;
    assert!(granted.text.contains("the input") && !granted.text.contains(sha256));
    assert_eq!(sees("the input").await, [true, true, false]);
    assert_eq!(sees(granted.json["claim_id"].as_str().unwrap()).await, [false, true, false]);
    let failed = market
        .worker
        .submit(&job, &granted.json["claim_id"], json!({ "ok": "a wrong guess" }))
        .await
        .json;
    assert_eq!(sees("the input").await, [true, false, false]);
    assert_eq!(
        [sees("a wrong guess").await, sees(failed["output_sha256"].as_str().unwrap()).await],
        [[false; 3]; 2]
    );

    let claim = market.worker.claim(&job).await;
    let work = format!(
        r#"{{"claim_id": {claim}, "output": {{ "ok" : true }}, "subpayments": [{{"service": "a helper"}}]}}"#
    );
    assert_eq!(market.worker.post(&format!("jobs/{job}/submit"), work).await.json["settled"], true);
    assert_eq!(
        [sees(r#""output":{"ok":true}"#).await, sees("a helper").await],
        [[true, true, false]; 2]
    );
    assert_eq!(stranger.job(&job).await["result"]["output_sha256"], sha256);
}

#[tokio::test(start_paused = true)]
async fn a_server_without_jobs_says_so() {
    let reply = Rig::usdc().await.get("/api/v1/jobs").await;
    assert_eq!((reply.status, reply.outcome()), (503, "unavailable"));
    assert!(reply.json["detail"].as_str().unwrap().contains("escrow key"));
}
