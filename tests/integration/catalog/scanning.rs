//! What the scanner sees over time.

use std::sync::Arc;

use axum::{Json, Router, response::Redirect};
use http::StatusCode;
use serde_json::json;
use tokio::sync::Semaphore;

use super::market::*;

#[tokio::test(start_paused = true)]
async fn status_uptime_and_score_come_from_scans_that_never_pay() {
    let market = Market::new().await;
    let listed = market.open().await;
    let score = async || market.read(&format!("resources/{}/score", listed.id)).await.json;
    pass(3 * SCAN_SECONDS + 5).await;
    assert_eq!(pick(&score().await, ["/score", "/observations"]), json!([null, 4]));
    pass(SCAN_SECONDS).await;
    assert_eq!(pick(&score().await, ["/score", "/components/0/name"]), json!([85, "uptime"]));

    market.unplug("shop.example");
    for status in ["degraded", "degraded", "offline"] {
        pass(SCAN_SECONDS).await;
        assert_eq!(market.resource(&listed).await["status"], status);
    }
    let fields = ["/uptime_30d", "/x402_score", "/scans/0/outcome", "/scans/7/http_status"];
    assert_eq!(pick(&market.resource(&listed).await, fields), json!([0.625, 66, "down", 402]));
    assert_eq!(market.post("route/quote", "{}").await.refusal(), (404, "no_match"));
    assert!(
        market
            .web
            .requests
            .lock()
            .iter()
            .all(|it| it.headers().keys().all(|name| !name.as_str().contains("payment")))
    );
}

#[tokio::test(start_paused = true)]
async fn a_live_price_or_recipient_that_differs_stops_the_sales() {
    let market = Market::new().await;
    let listed = market.open().await;
    for (price, pay_to, asks) in [(2 * PRICE, SHOP, "0.02 USDC"), (PRICE, STRANGER, "0x6666")] {
        market.host("shop.example", market.stall(price, pay_to));
        pass(SCAN_SECONDS).await;
        let resource = market.resource(&listed).await;
        assert!(
            resource["purchasable"] == false
                && resource["problem"].as_str().unwrap().contains(asks),
            "{resource}"
        );
        assert_eq!(market.post("route/quote", "{}").await.status, 404);
    }
    assert_eq!(
        market.edit(&listed, json!({ "payout_address": STRANGER })).await.json["purchasable"],
        true
    );

    for _ in 0..5 {
        let edited = market.edit(&listed, json!({ "price": "5" })).await.json;
        assert_eq!(
            pick(&edited, ["/status", "/uptime_observations"]),
            json!(["degraded", 3]),
            "an edit is no observation"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn both_versions_are_read_and_each_fault_says_what_to_fix() {
    let market = Market::new().await;
    let altered = |field: &str, value| {
        let mut challenge = challenge(&market.devnet, PRICE, SHOP);
        challenge["accepts"][0][field] = value;
        Router::new().fallback(async move || unpaid(&challenge))
    };
    let mut v1 =
        json!({ "x402Version": 1, "accepts": [market.payment(0).v1()["paymentRequirements"]] });
    v1["accepts"][0]["extra"] = market.payment(0).v2()["paymentRequirements"]["extra"].take();
    let cases = [
        (
            Router::new().fallback(async move || (StatusCode::PAYMENT_REQUIRED, Json(v1.clone()))),
            "active",
            "",
        ),
        (Router::new().fallback(async || "free"), "invalid_x402", "must get 402"),
        (
            Router::new().fallback(async || StatusCode::PAYMENT_REQUIRED),
            "invalid_x402",
            "PAYMENT-REQUIRED",
        ),
        (Router::new().fallback(async || Redirect::temporary("/")), "invalid_x402", "no redirect"),
        (Router::new(), "invalid_x402", "check the URL"),
        (altered("network", json!("eip155:1")), "invalid_x402", "no `exact` offer of USDC"),
        (altered("amount", json!("0.01")), "invalid_x402", "atomic units"),
        (altered("payTo", json!("me")), "invalid_x402", "payTo"),
        (altered("extra", json!({})), "invalid_x402", "EIP-712"),
        (Router::new().fallback(async || StatusCode::BAD_GATEWAY), "offline", "502"),
    ];
    for (number, (seller, status, fix)) in cases.into_iter().enumerate() {
        market.host("shop.example", seller);
        let json = market.list(&format!("https://shop.example/{number}"), json!({})).await.json;
        assert!(
            json["status"] == status && json["problem"].as_str().unwrap_or_default().contains(fix),
            "{json}"
        );
        assert_eq!(json["purchasable"], status == "active");
    }
}

#[tokio::test(start_paused = true)]
async fn an_origin_that_hangs_is_asked_politely_and_delays_no_other() {
    let market = Market::by(Plan { is_shared: true, ..plan() }).await;
    let _replica = market.replica().await;
    market.host("slow.example", market.stall(PRICE, SHOP));
    for number in 0..60 {
        market.list(&format!("https://slow.example/{number}"), json!({})).await;
    }
    pass(1).await;
    let listed = market.open().await;
    let places = Arc::new(Semaphore::new(100));
    let taken = places.clone();
    let hang = async move || {
        let _place = taken.acquire().await;
        std::future::pending::<()>().await;
    };
    market.host("slow.example", Router::new().fallback(hang));
    pass(SCAN_SECONDS + 2).await;
    assert_eq!(
        (market.resource(&listed).await["uptime_observations"].clone(), places.available_permits()),
        (json!(2), 98)
    );
}
