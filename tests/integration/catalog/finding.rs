//! Lists, searches and quotes.

use abi_core::Amount;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::market::*;

async fn stocked() -> Market {
    let market = Market::new().await;
    let goods = [
        ("Weather forecast", "Rain and wind", "data", 10_000),
        ("Translator", "Translates a weather report, or any café menu", "ai", 2_000),
        ("Page scraper", "Fetches pages", "scraping", 50_000),
    ];
    for (name, description, category, price) in goods {
        let host = format!("{category}.example");
        market.host(&host, market.stall(price, SHOP));
        let price = Amount::from(price).to_decimal(6);
        let more = json!({ "name": name, "description": description, "category": category, "price": price });
        market.list(&format!("https://{host}/"), more).await;
        pass(1).await;
    }
    market.list("https://down.example/", json!({ "name": "Old weather", "price": "0.001" })).await;
    market
}

#[tokio::test(start_paused = true)]
async fn lists_filter_sort_and_page() {
    let market = stocked().await;
    let cases: [(&str, &[&str]); 10] = [
        ("", &["Translator", "Weather forecast", "Page scraper", "Old weather"]),
        ("sort=price", &["Old weather", "Translator", "Weather forecast", "Page scraper"]),
        ("sort=newest&limit=2&offset=1", &["Page scraper", "Translator"]),
        ("category=AI", &["Translator"]),
        ("online=true&max_price=0.01&sort=price", &["Translator"]),
        ("online=true&max_price=0.01005&sort=price", &["Translator", "Weather forecast"]),
        ("asset=anm", &[]),
        ("network=eip155:1", &[]),
        ("min_score=1", &[]),
        ("offset=4", &[]),
    ];
    for (query, names) in cases {
        assert_eq!(market.names(&format!("resources?{query}")).await, names, "{query}");
    }
    let page = market.read("resources?limit=3").await.json;
    assert_eq!(
        page["pagination"],
        json!({ "limit": 3, "offset": 0, "total": 4, "has_more": true })
    );
    let categories = market.read("categories").await.json;
    assert!(
        categories["categories"]
            .as_array()
            .unwrap()
            .contains(&json!({ "category": "data", "count": 2 }))
    );
    for query in [
        "sort=best",
        "max_price=cheap",
        "min_score=101",
        "category=toys",
        "asset=x",
        "online=1",
        "limit=-1",
    ] {
        let reply = market.read(&format!("search?{query}")).await;
        assert!(
            reply.status == 400 && reply.text.contains(query.split('=').next().unwrap()),
            "{reply:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn any_text_is_a_query_and_a_name_counts_for_more_than_a_description() {
    let market = stocked().await;
    let search = async |text: &str| {
        let text = String::from_iter(text.bytes().map(|it| format!("%{it:02x}")));
        market.names(&format!("search?online=true&q={text}")).await
    };
    assert_eq!(search(" WEATHER ").await, ["Weather forecast", "Translator"]);
    assert_eq!(search("forecasts for the weather, please").await[0], "Weather forecast");
    assert_eq!(search("CAFÉ").await, ["Translator"]);
    for text in [
        "\"scraper",
        "scraper OR",
        "scraper:*",
        "NOT (scraper",
        "scraper'; --",
        "scraper\0 & | !",
        "-scraper^",
    ] {
        assert_eq!(search(text).await, ["Page scraper"], "{text}");
    }
    for text in ["*", "\"\"", "🌦", "天気", &"word ".repeat(300)] {
        assert_eq!(search(text).await, [""; 0], "{text}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_quote_charges_nothing_and_names_both_legs_and_alternatives() {
    let market = stocked().await;
    let quote = async |wanted| market.post("route/quote", wanted).await;
    let best = quote(json!({ "capability": "weather" })).await.json;
    let legs = "/payment_requirements/extra/legs";
    assert_eq!(
        pick(
            &best,
            [
                "/resource/name",
                "/alternatives/0/name",
                "/alternatives/1",
                &format!("{legs}/seller/amount"),
                &format!("{legs}/fee/amount")
            ]
        ),
        json!(["Weather forecast", "Translator", null, "10000", "50"])
    );
    assert_eq!(market.intent(&best).await["status"], "quoted");
    assert_eq!(
        quote(json!({ "capability": "weather", "max_price": "0.01" })).await.json["resource"]["name"],
        "Translator"
    );
    for wanted in [
        json!({ "capability": "weather scraper" }),
        json!({ "min_score": 1 }),
        json!({ "asset": "ANM" }),
    ] {
        assert_eq!(quote(wanted).await.refusal(), (404, "no_match"));
    }
    assert_eq!(quote(json!({ "max_price": "a lot" })).await.status, 400);
    assert_eq!(market.faults.calls(SEND), 0);
}

#[tokio::test(start_paused = true)]
async fn no_quote_exceeds_its_max_price_and_none_is_missed() {
    let (market, mut dice) = (Market::new().await, StdRng::seed_from_u64(7));
    let (mut totals, mut ids) = (Vec::new(), Vec::new());
    for number in 0..24 {
        let price = 1 + u128::from(dice.random::<u64>() >> dice.random_range(15..60));
        market.host(&format!("{number}a.example"), market.stall(price, SHOP));
        let more = json!({ "price": Amount::from(price).to_decimal(6) });
        ids.push(market.list(&format!("https://{number}a.example/"), more).await.id);
        totals.push(price + price.div_ceil(200));
    }
    for _ in 0..300 {
        let near = dice.random_range(0..totals.len());
        // In thousandths of an atomic unit, on both sides of a total.
        let most = (totals[near] * 1000).saturating_add_signed(dice.random_range(-1500..1500));
        let (id, capability) =
            (dice.random_bool(0.5).then_some(&ids[near]), dice.random_bool(0.5).then_some("goods"));
        let wanted = json!({ "max_price": Amount::from(most).to_decimal(9), "resource_id": id, "capability": capability, "sort": "newest" });
        let reply = market.post("route/quote", &wanted).await;
        let least = if id.is_some() { totals[near] } else { *totals.iter().min().unwrap() };
        assert_eq!(
            reply.outcome(),
            if least * 1000 <= most { "ok" } else { "no_match" },
            "{wanted}"
        );
        if reply.status == 200 {
            let signed: u128 = market
                .legs(&reply.json, 0)
                .iter()
                .map(|it| it.transfer.amount.0.to::<u128>())
                .sum();
            assert!(
                signed * 1000 <= most
                    && reply.json["pricing"]["total_price_atomic"] == signed.to_string(),
                "{wanted}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_working_seller_is_found_behind_any_number_of_dead_ones() {
    let market = Market::new().await;
    let dead = (0..600).map(async |number| {
        market.list(&format!("https://{number}.example/"), json!({ "price": "0.001" })).await
    });
    futures_util::future::join_all(dead).await;
    let total = async |query: &str| {
        market.read(&format!("search?q=goods{query}")).await.json["pagination"]["total"].clone()
    };
    assert_eq!([total("").await, total("&online=true").await], [600, 0]);

    let working = market.open().await;
    assert_eq!(market.quote().await["resource"]["resource_id"], working.id);
    assert_eq!(market.read("search?q=goods").await.json["resources"][0]["resource_id"], working.id);
    assert_eq!([total("").await, total("&online=true").await], [601, 1]);
    assert_eq!(market.names("search?q=goods&offset=590").await.len(), 11);

    assert_eq!(market.edit(&working, json!({ "name": "Wares" })).await.outcome(), "ok");
    assert_eq!(total("").await, 600);
}

#[tokio::test(start_paused = true)]
async fn a_price_in_anm_is_not_taken_for_dollars() {
    let market = Market::new().await;
    let in_anm =
        json!({ "name": "In ANM", "asset": "ANM", "price": "0.001", "payout_address": "" });
    market.list("https://anm.example/", in_anm).await;
    market.open().await;
    assert_eq!(market.names("resources?sort=price").await, ["Goods", "In ANM"]);
    assert_eq!(market.names("resources?max_price=1").await, ["Goods"]);
    assert_eq!(market.names("resources?max_price=1&asset=ANM").await, ["In ANM"]);
}
