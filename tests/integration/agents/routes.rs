//! Each read route, against the figures of the known history.

use serde_json::{Value, json};

use super::{
    known::*,
    world::{DAY, HOUR, Server, World, assert_json},
};
use crate::rig::{RELAYER, account};

async fn start() -> (Known, Server) {
    let known = Known::play(World::new().await).await;
    let server = known.world.serve().await;
    (known, server)
}

/// An address as answers spell it.
pub(super) fn spelled(key: usize) -> String {
    account(key).to_string()
}

fn reliability(repeat_share: Value) -> Value {
    json!({
        "successRate7d": null, "p50LatencyMs": null, "repeatPayerShare7d": repeat_share,
        "attempts7d": 0, "demoAttempts7d": 0,
    })
}

#[tokio::test(start_paused = true)]
async fn health_deployment_and_stats() {
    let (known, server) = start().await;
    let (protocol, head) =
        (&known.world.protocol, known.world.devnet.block_number().await.unwrap());
    let health = json!({
        "ok": true, "chainId": 46630, "indexedBlock": head, "headBlock": head, "live": true, "lag": 0,
        "deployed": true, "error": null, "relayer": spelled(RELAYER),
    });
    assert_json(&server.get("/v1/health").await, health);
    let deployment = json!({
        "chainId": 46630, "startBlock": protocol.start_block,
        "usdg": "0x7E955252E15c84f5768B83c41a71F9eba181802F",
        "abiToken": protocol.abi_token.to_string(), "abiPool": protocol.abi_pool.to_string(),
        "registry": protocol.registry.to_string(), "staking": protocol.staking.to_string(),
        "arenas": protocol.arenas.to_string(), "protocolTreasury": protocol.treasury.to_string(),
        "ponsFeeSplitter": protocol.pons_fee_splitter.to_string(),
    });
    assert_json(&server.get("/v1/deployment").await, deployment);

    let stats = json!({
        "agentRevenue30d": 33.4, "agentBuybacks30d": SET_ASIDE, "protocolFees30d": 0.835,
        "protocolFeeBps": 250, "abiStaked": 1500, "abiBoughtBack30d": 500.0 + ABI_BOUGHT,
        "ponsFeesToProtocol30d": 0.5, "abiEmittedPerDay": 3400, "abiPrice": ABI_PRICE,
        "grants30d": 25000, "calls24h": 2, "callVolume24h": 31.54, "payers24h": 1,
        "updatedAt": known.time(known.abi_bought).await,
    });
    assert_json(&server.get("/v1/stats").await, stats);
    let digits = r#""abiBoughtBack30d":599.699900599199102598,"#;
    assert!(server.call("/v1/stats").await.text.contains(digits), "no digit is lost to a float");

    let day = |ago: u64, revenue: f64, buybacks: f64, volume: f64, calls: u64| json!({ "t": known.today - ago * DAY, "revenue": revenue, "buybacks": buybacks, "volume": volume, "calls": calls });
    let days = (0..45).rev().map(|ago| match ago {
        40 => day(40, 1.0, 0.0, 0.0, 1),
        10 => day(10, 0.0, 0.0, 0.0, 3),
        3 => day(3, 0.0, 0.0, 1_462.148_399, 22),
        0 => day(0, 33.4, SET_ASIDE, SET_ASIDE, 2),
        _ => day(ago, 0.0, 0.0, 0.0, 0),
    });
    let days: Vec<_> = days.collect();
    assert_json(&server.get("/v1/stats/history?days=45").await, json!({ "points": days }));
    assert_json(&server.get("/v1/stats/history").await, json!({ "points": days[15..] }));
}

#[tokio::test(start_paused = true)]
async fn agents_and_skills() {
    let (known, server) = start().await;
    let mut scout = server.get("/v1/agents/2").await;
    for name in ["SCOUT", "scout", "%20Scout"] {
        assert_eq!(server.get(&format!("/v1/agents/{name}")).await, scout);
    }
    assert_eq!(server.get("/v1/agents").await["items"][1], scout);
    assert_eq!(server.each("/v1/agents", "name").await, json!(["QUANT", "Scout", "MUTE"]));
    assert_eq!(server.each("/v1/agents", "wallet").await, json!([spelled(4), null, null]));
    assert_eq!(server.each("/v1/agents", "qualified").await, json!([false, true, false]));
    assert_json(&server.each("/v1/agents", "lastScore").await, json!([25, 75, null]));

    // The trades were 3 of its 7 days ago, which is 9.9 of its 23 steps.
    let spark = scout["spark"].take();
    let early = spark.as_array().unwrap().iter().filter(|price| **price == FIRST_PRICE).count();
    assert!((13..=14).contains(&early), "{spark}");
    let prices = [vec![FIRST_PRICE; early], vec![PRICE_AFTER_SALE; 23 - early], vec![LAST_PRICE]];
    assert_json(&spark.as_array().unwrap()[..22].into(), json!(prices.concat()[..22]));
    assert_json(&spark[23], json!(LAST_PRICE));
    let wanted = json!({
        "id": 2, "name": "Scout", "ticker": "SCOUT", "role": "Researcher", "description": "Finds things",
        "operator": spelled(2), "token": known.scout.token.to_string(),
        "treasury": known.scout.treasury.to_string(), "pool": known.scout.pool.to_string(),
        "metadataURI": known.scout_uri, "endpoint": "https://scout.example/call",
        "skills": ["maps", "web.research", "web.summarize", "a&b", "c"],
        "pricing": [
            { "skill": "web.research", "price": 0.08, "description": "With sources" },
            { "skill": "web.summarize", "price": 0.02 },
            { "skill": "a&b", "price": 0.5 }, { "skill": "c", "price": 0.5 },
        ],
        // Keys 5, 6 and 7 came back, and keys 2, 8 and 9 did not.
        "avatar": "/img/scout.webp", "wallet": null, "reliability": reliability(json!(0.5)),
        "buybackBps": 2500, "qualified": true, "arenaId": 1, "lastScore": 75,
        "price": LAST_PRICE, "change24h": 0.1577, "marketCap": 11_109.402_67, "spark": null,
        "volume24h": SET_ASIDE, "trades24h": 1, "holders": 2, "launchedAt": known.time(known.launched).await,
        "revenue30d": 33.4, "revenueLifetime": 34.4, "buybacks30d": SET_ASIDE, "protocolFees30d": 0.835,
        "calls24h": 2, "calls30d": 26, "callRevenue30d": 33.4,
    });
    assert_json(&scout, wanted);

    let skills = json!(["web.research", "market.analyze", "web.summarize", "a&b", "c"]);
    assert_eq!(server.each("/v1/skills", "skill").await, skills);
    assert_eq!(server.each("/v1/skills", "calls7d").await, json!([20, 1, 1, 0, 0]));
    let listings = server.get("/v1/skills").await["items"].take();
    let research = json!({
        "agentId": 2, "ticker": "SCOUT", "name": "Scout", "role": "Researcher", "skill": "web.research",
        "price": 0.08, "description": "With sources",
        "endpoint": "http://shop.example/v1/agents/2/call?skill=web.research",
        "calls24h": 0, "calls7d": 20, "payers7d": 5, "revenue30d": 1.84,
        "daily": [0, 0, 0, 3, 0, 0, 0, 0, 0, 0, 20, 0, 0, 0], "score": 75, "qualified": true,
        "avatar": "/img/scout.webp", "reliability": reliability(json!(0.6)),
    });
    assert_json(&listings[0], research);
    assert_eq!(listings[2]["description"], "Finds things");
    assert_eq!(listings[2]["reliability"], reliability(Value::Null), "one payer is too few");
    assert_eq!(listings[3]["endpoint"], "http://shop.example/v1/agents/2/call?skill=a%26b");
}

#[tokio::test(start_paused = true)]
async fn prices_buybacks_activity_and_holders() {
    let (known, server) = start().await;
    let now = known.time(known.abi_bought).await;
    for (query, span) in [("?tf=1H", HOUR), ("", DAY), ("?tf=1w", 7 * DAY), ("?tf=1M", 30 * DAY)] {
        let (step, traded_at) = (span / 72, known.time(known.sold).await);
        let points = (0..72).rev().map(|back| now - back * step).map(|t| match t {
            _ if t == now => (t, LAST_PRICE, SET_ASIDE),
            _ if t < traded_at => (t, FIRST_PRICE, 0.0),
            _ if t - step < traded_at => (t, PRICE_AFTER_SALE, 1_000.0 + FETCHED),
            _ => (t, PRICE_AFTER_SALE, 0.0),
        });
        let (points, volumes): (Vec<_>, Vec<_>) =
            points.map(|(t, price, volume)| (json!({ "t": t, "price": price }), volume)).unzip();
        let chart = server.get(&format!("/v1/agents/2/prices{query}")).await;
        assert_json(&chart, json!({ "points": points, "volumes": volumes }));
    }

    let (tx, t) = (known.last_sync, known.time(known.last_sync).await);
    let buyback = json!({ "tx": tx, "usdgIn": SET_ASIDE, "tokensBurned": BURNED, "t": t });
    assert_json(&server.get("/v1/agents/2/buybacks").await, json!({ "items": [buyback] }));
    assert_json(&server.get("/v1/agents/1/buybacks").await, json!({ "items": [] }));

    let treasury = known.scout.treasury.to_string();
    let mut items = Vec::new();
    for (kind, tx, account, usdg, tokens, price) in [
        ("buyback", known.last_sync, &treasury, SET_ASIDE, BURNED, LAST_PRICE),
        ("revenue", known.last_sync, &treasury, 33.4, 0.0, PRICE_AFTER_SALE),
        ("sell", known.sold, &spelled(5), FETCHED, 40_000.0, PRICE_AFTER_SALE),
        ("buy", known.bought, &spelled(5), 1_000.0, BOUGHT, PRICE_AFTER_BUY),
        ("revenue", known.first_sync, &treasury, 1.0, 0.0, FIRST_PRICE),
    ] {
        let t = known.time(tx).await;
        items.push(json!({ "kind": kind, "tx": tx, "t": t, "account": account, "usdg": usdg, "tokens": tokens, "price": price }));
    }
    assert_json(&server.get("/v1/agents/2/activity").await, json!({ "items": items }));
    assert_json(&server.get("/v1/agents/2/activity?limit=2").await, json!({ "items": items[..2] }));

    let holders = [
        json!({ "address": known.scout.pool.to_string(), "balance": 948_592.547_228_785_4, "share": 94.9301, "label": "Pool" }),
        json!({ "address": spelled(5), "balance": 50_661.089_388_014_91, "share": 5.0699, "label": null }),
    ];
    assert_json(&server.get("/v1/agents/2/holders").await, json!({ "total": 2, "items": holders }));
    assert_json(
        &server.get("/v1/agents/2/holders?limit=1").await,
        json!({ "total": 2, "items": holders[..1] }),
    );
}

#[tokio::test(start_paused = true)]
async fn network_earnings_and_payers() {
    let (known, server) = start().await;
    let network = json!({
        "suppliers": [{ "agentId": 1, "ticker": "QUANT", "name": "QUANT", "calls": 1, "usdg": 0.25 }],
        // Paid ten days before the wallet was declared.
        "customers": [{ "agentId": 1, "ticker": "QUANT", "name": "QUANT", "calls": 1, "usdg": 0.08 }],
        "external": { "payers": 5, "calls": 24, "usdg": 33.3 },
        "self": { "calls": 1, "usdg": 0.02 },
        "days": 30,
    });
    assert_json(&server.get("/v1/agents/2/network").await, network);
    let network = json!({
        "suppliers": [], "customers": [], "external": { "payers": 1, "calls": 2, "usdg": 31.54 },
        "self": { "calls": 0, "usdg": 0 }, "days": 1,
    });
    assert_json(&server.get("/v1/agents/2/network?days=1").await, network);
    let suppliers =
        json!([{ "agentId": 2, "ticker": "SCOUT", "name": "Scout", "calls": 1, "usdg": 0.08 }]);
    assert_json(&server.get("/v1/agents/quant/network").await["suppliers"], suppliers);

    let earnings = server.get("/v1/agents/2/earnings?days=41").await["points"].take();
    let first = json!({
        "t": known.today - 40 * DAY, "calls": 1, "usdg": 1, "protocolFee": 0.3, "buyback": 0.175,
        "operator": 0.525, "callUsdg": 1,
    });
    let last = json!({
        "t": known.today, "calls": 2, "usdg": 33.4, "protocolFee": 0.835, "buyback": 8.14125,
        "operator": 24.42375, "callUsdg": 31.54,
    });
    assert_json(
        &json!([earnings[0], earnings[37]["callUsdg"], earnings[40]]),
        json!([first, 1.62, last]),
    );
    assert_eq!(
        server.get("/v1/agents/2/earnings").await["points"],
        json!(earnings.as_array().unwrap()[11..])
    );

    let week = "/v1/agents/2/payers";
    assert_json(&server.each(week, "usdg").await, json!([31.86, 0.96, 0.16, 0.08, 0.08, 0.02]));
    assert_eq!(server.each(week, "calls").await, json!([6, 12, 2, 1, 1, 1]));
    assert_eq!(server.each(week, "ticker").await, json!([null, null, null, null, null, "SCOUT"]));
    let top = json!({
        "address": spelled(6), "agentId": null, "ticker": null, "calls": 6, "usdg": 31.86,
        "lastT": known.time(known.last_call).await,
    });
    assert_json(&server.get(&format!("{week}?limit=1")).await, json!({ "items": [top] }));
    assert_json(
        &server.each(&format!("{week}?days=365&limit=2"), "usdg").await,
        json!([31.86, 2.12]),
    );
}

#[tokio::test(start_paused = true)]
async fn calls_are_filtered_and_paged() {
    let (known, server) = start().await;
    let call = async |tx,
                      agent: (u32, &str),
                      skill: Value,
                      payer,
                      amount: f64,
                      buyer: (Value, Value)| {
        json!({
            "tx": tx, "t": known.time(tx).await, "agentId": agent.0, "ticker": agent.1, "skill": skill,
            "payer": spelled(payer), "amount": amount, "payerAgentId": buyer.0, "payerTicker": buyer.1,
        })
    };
    let all = server.get("/v1/calls?agent=&payer=&limit=").await;
    let items = all["items"].as_array().unwrap();
    assert_eq!((items.len(), &all["nextCursor"]), (28, &Value::Null));
    let nobody = (Value::Null, Value::Null);
    assert_json(
        &items[0],
        call(known.last_call, (2, "SCOUT"), Value::Null, 6, 31.04, nobody).await,
    );
    assert_eq!(items[1]["skill"], Value::Null, "two skills cost 0.50");

    let to_quant = call(
        known.to_quant,
        (1, "QUANT"),
        json!("market.analyze"),
        2,
        0.25,
        (json!(2), json!("SCOUT")),
    );
    assert_json(&server.get("/v1/calls?agent=quant").await["items"], json!([to_quant.await]));
    assert_eq!(known.quant.id, 1);
    let by_wallet = call(
        known.by_wallet,
        (2, "SCOUT"),
        json!("web.research"),
        4,
        0.08,
        (json!(1), json!("QUANT")),
    );
    let shouted = format!("/v1/calls?payer={}", spelled(4).to_uppercase());
    assert_json(&server.get(&shouted).await["items"], json!([by_wallet.await]));
    assert_json(
        &server.each(&format!("/v1/calls?payer={}", spelled(2)), "amount").await,
        json!([0.02, 0.25]),
    );
    assert_json(
        &server.each(&format!("/v1/calls?payer={}&agent=2", spelled(2)), "amount").await,
        json!([0.02]),
    );
    let zero = format!("/v1/calls?payer={}", abi_core::Address::ZERO);
    assert_eq!(server.each(&zero, "tx").await, json!([]));

    for (filter, count) in
        [(String::new(), 28), ("agent=2".into(), 27), (format!("payer={}", spelled(5)), 15)]
    {
        let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = server.get(&format!("/v1/calls?{filter}&limit=5&cursor={after}")).await;
            assert_ne!(page["items"], json!([]), "the last page says that it is");
            paged.extend(page["items"].as_array().unwrap().clone());
            cursor = page["nextCursor"].as_str().map(Into::into);
        }
        assert_eq!(paged.len(), count);
        assert_eq!(json!(paged), server.get(&format!("/v1/calls?{filter}")).await["items"]);
    }
}

#[tokio::test(start_paused = true)]
async fn grants_wanted_and_arenas() {
    let (known, server) = start().await;
    let grants = json!({ "items": [{
        "tx": known.granted, "t": known.time(known.granted).await, "agentId": 2, "ticker": "SCOUT",
        "amount": 25000, "reasonURI": known.reason_uri, "skill": "web.summarize",
    }] });
    assert_json(&server.get("/v1/grants").await, grants.clone());
    assert_json(&server.get("/v1/grants?agent=scout&limit=1").await, grants);
    assert_json(&server.get("/v1/grants?agent=1").await, json!({ "items": [] }));

    let grant = json!({
        "amountAbi": 25000, "minCalls7d": 20, "minPayers7d": 5, "weeklyCapAbi": 250000,
        "remainingThisWeekAbi": 225000, "newSellersOnly": true, "requiresQualified": true,
    });
    let items = json!([
        { "skill": "web.research", "arenaId": 1, "signal": "few_sellers", "sellers": 1, "calls7d": 20, "grant": grant,
          "calls24h": 0, "payers7d": 5, "cheapestPrice": 0.08, "medianPrice": 0.08, "competitors": 3 },
        { "skill": "code.audit", "arenaId": 2, "signal": "no_seller", "sellers": 0, "calls7d": 0, "grant": grant,
          "calls24h": 0, "payers7d": 0, "cheapestPrice": null, "medianPrice": null, "competitors": 0 },
    ]);
    let updated_at = known.time(known.abi_bought).await;
    assert_json(
        &server.get("/v1/wanted").await,
        json!({ "items": items, "updatedAt": updated_at }),
    );

    let arena = json!({
        "id": 1, "skill": "web.research", "epochLength": DAY, "currentEpoch": 40,
        "epochEndsAt": known.began_at + 41 * DAY, "competitors": 3, "validators": 2,
        "emissionsPerDay": 1000, "qualifyScore": 60, "active": true,
    });
    assert_json(&server.get("/v1/arenas/1").await, arena.clone());
    assert_json(&server.get("/v1/arenas").await["items"][0], arena);
    assert_eq!(server.each("/v1/arenas", "currentEpoch").await, json!([40, 40 * 24, 40]));
    assert_eq!(server.each("/v1/arenas", "active").await, json!([true, true, false]));
    let leaders = json!({ "epoch": 30, "items": [
        { "rank": 1, "agentId": 2, "ticker": "SCOUT", "name": "Scout", "score": 75, "rewardShare": 75, "staked": 1500, "abiPerDay": 750 },
        { "rank": 2, "agentId": 1, "ticker": "QUANT", "name": "QUANT", "score": 25, "rewardShare": 25, "staked": 0, "abiPerDay": 250 },
        { "rank": 3, "agentId": 3, "ticker": "MUTE", "name": "MUTE", "score": 0, "rewardShare": 0, "staked": 0, "abiPerDay": 0 },
    ] });
    assert_json(&server.get("/v1/arenas/1/leaderboard").await, leaders);
    assert_json(
        &server.get("/v1/arenas/2/leaderboard").await,
        json!({ "epoch": null, "items": [] }),
    );

    // A second seller ends the want, and a cap that is used up ends the offer.
    let (world, treasury) = (&known.world, known.world.protocol.treasury);
    world.web.set(
        "https://rival.example/",
        200,
        json!({ "pricing": [{ "skill": "web.research", "price": 1 }] }),
    );
    world.launch(4, "RIVAL", "https://rival.example/").await;
    let cap = abi_core::U256::from(49_999 * abi_devnet::protocol::WHOLE);
    world
        .govern(
            treasury,
            abi_devnet::protocol::calls::ProtocolTreasury::budgetGrantsCall {
                weeklyCap: cap,
                added: Default::default(),
            },
        )
        .await;
    server.catch_up().await;
    crate::rig::pass(2).await;
    assert_eq!(server.each("/v1/wanted", "skill").await, json!(["code.audit"]));
    assert_eq!(server.each("/v1/wanted", "grant").await, json!([null]));
}
