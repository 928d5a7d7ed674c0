//! Sellers who are listed as they settle, and the catalog in the bazaar's format.

use axum::Router;
use serde_json::{Value, json};

use super::market::*;

fn declared() -> Value {
    json!({ "bazaar": { "info": { "input": { "type": "http", "method": "GET" } }, "routeTemplate": "/city/:name" } })
}

impl Market {
    /// What a settlement that asks to list that URL is told.
    async fn settle_for(&self, url: &str) -> Value {
        let mut body = self.payment(0).v2();
        body["paymentPayload"]["resource"] =
            json!({ "url": url, "description": "The buyer's own words" });
        body["paymentPayload"]["extensions"] = declared();
        let reply = Call::post(&self.router, "/v1/x402/settle", body).await;
        assert_eq!(reply.outcome(), "ok");
        reply.decoded("extension-responses")["bazaar"].take()
    }

    fn declaring(&self, pay_to: abi_core::Address) -> Router {
        let mut challenge = challenge(&self.devnet, PRICE, pay_to);
        (challenge["extensions"], challenge["resource"]) =
            (declared(), json!({ "description": "Weather by city" }));
        Router::new().fallback(async move || unpaid(&challenge))
    }
}

#[tokio::test(start_paused = true)]
async fn a_seller_is_listed_once_by_its_own_402_when_it_settles() {
    let market = Market::new().await;
    assert!(
        market.get("/v1/x402/supported").await.json["extensions"]
            .as_array()
            .unwrap()
            .contains(&json!("bazaar"))
    );
    assert!(!market.settle(&market.payment(0)).await.headers.contains_key("extension-responses"));
    market.host("shop.example", market.declaring(SHOP));
    for url in ["https://shop.example/city/oslo?token=secret", "https://shop.example/city/rome"] {
        assert_eq!(market.settle_for(url).await, json!({ "status": "success" }));
    }
    let listed = market.get("/v1/x402/discovery/resources").await;
    assert_eq!(
        pick(
            &listed.json,
            [
                "/pagination/total",
                "/items/0/resource",
                "/items/0/description",
                "/items/0/accepts/0/amount"
            ]
        ),
        json!([1, "https://shop.example/city/:name", "Weather by city", "10000"])
    );
    let shown = market.read("search?q=weather").await;
    assert!(
        shown.text.contains("/city/:name")
            && !shown.text.contains("secret")
            && !shown.text.contains("oslo")
    );
    assert_eq!(
        market.post("route/quote", "{}").await.status,
        404,
        "a call would go to the first buyer's path"
    );

    let found = async |query: &str| market.get(&format!("/v1/x402/discovery/search?{query}")).await;
    let cases = [
        ("query=weather", 1),
        ("query=sport", 0),
        ("type=mcp", 0),
        ("network=eip155:1", 0),
        ("extensions=bazaar", 1),
    ];
    let recipients = [(&*format!("payTo={SHOP}"), 1), (&*format!("payTo={STRANGER}"), 0)];
    for (query, count) in cases.into_iter().chain(recipients) {
        assert_eq!(
            found(query).await.json["resources"].as_array().unwrap().len(),
            count,
            "{query}"
        );
    }
    assert_eq!(found("limit=many").await.status, 400);
}

#[tokio::test(start_paused = true)]
async fn a_seller_that_is_not_listed_is_told_why_and_is_still_paid() {
    let market = Market::new().await;
    market.host("plain.example", market.stall(PRICE, SHOP));
    market.host("anothers.example", market.declaring(STRANGER));
    market.host("slow.example", Router::new().fallback(std::future::pending::<()>));
    market.host("squatted.example", market.declaring(SHOP));
    market
        .list(
            "https://squatted.example/city/:name",
            json!({ "http_method": "GET", "payout_address": STRANGER }),
        )
        .await;
    let cases = [
        ("https://squatted.example/city/oslo", "verify it"),
        ("https://plain.example/", "does not declare"),
        ("https://anothers.example/", "another payTo"),
        ("https://slow.example/", "in time"),
        ("/relative", "resource.url"),
    ];
    for (url, why) in cases {
        let told = market.settle_for(url).await;
        assert!(
            told["status"] == "rejected" && told["rejectedReason"].as_str().unwrap().contains(why),
            "{told}"
        );
    }
    assert_eq!(market.names("resources").await, ["Goods"]);
    market.assert_paid(cases.len()).await;
}
