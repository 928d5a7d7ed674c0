//! Calls that pass through the router.

use std::sync::Arc;

use abi_catalog::request::Wanted;
use abi_chain::evm::LocalKey;
use abi_devnet::test_key;
use abi_http::client::{Allowance, Client, Error, Wallet};
use abi_x402::wire::encode_header;
use axum::Router;
use http::StatusCode;
use serde_json::{Value, json};

use super::market::*;

/// A quote for a real paywall.
async fn quoted() -> (Market, Shop, Value) {
    let market = Market::new().await;
    let shop = Shop::new(market.paywall(Cashier::Local));
    market.host("shop.example", shop.router.clone());
    market.list("https://shop.example/shop/goods", json!({})).await;
    let quote = market.quote().await;
    (market, shop, quote)
}

impl Market {
    fn execute(&self, quote: &Value, mut more: Value) -> Call {
        more["intent_id"] = quote["intent_id"].clone();
        self.post("route/execute", more)
    }

    fn fee(&self, quote: &Value) -> Value {
        json!({ "fee_payment": self.payment(0).leg(quote, "fee").payload() })
    }
}

#[tokio::test(start_paused = true)]
async fn one_fee_lasts_until_the_seller_has_delivered_once() {
    let (market, shop, quote) = quoted().await;
    let asked = market.execute(&quote, json!({})).await;
    assert_eq!(
        (asked.refusal(), &asked.json["payment_requirements"]),
        ((402, "fee_required"), &quote["payment_requirements"])
    );
    let anothers = market.fee(&market.quote().await);
    assert_eq!(market.execute(&quote, anothers).await.refusal(), (402, "invalid_payment"));
    let unpaid = market.execute(&quote, market.fee(&quote)).await;
    assert_eq!(unpaid.refusal(), (402, "seller_payment_required"));
    market.assert_held(0, FEE).await;

    market.host("shop.example", Router::new().fallback(std::future::pending::<()>));
    let hanging = market.execute(&quote, market.fee(&quote)).spawn();
    pass(1).await;
    assert_eq!(market.execute(&quote, json!({})).await.refusal(), (409, "execution_in_progress"));
    assert_eq!(hanging.await.unwrap().refusal(), (504, "upstream_unreachable"));
    market.host("shop.example", Router::new().fallback(async || StatusCode::BAD_GATEWAY));
    assert_eq!(market.execute(&quote, json!({})).await.json["delivered"], false);

    market.host("shop.example", shop.router.clone());
    pass(400).await;
    let payment =
        encode_header(&market.payment(0).accepting(&unpaid.json["seller_challenge"]["accepts"][0]));
    let paid = market.execute(&quote, json!({ "seller_payment": payment.to_str().unwrap() }));
    let keyed = paid.clone().header("idempotency-key", "k");
    for _ in 0..2 {
        let reply = keyed.clone().await.json;
        assert_eq!(
            pick(&reply, ["/delivered", "/response/body", "/receipt/status"]),
            json!([true, goods(0), "delivered"])
        );
        assert!(reply["response"]["headers"]["payment-response"].is_string());
    }
    assert_eq!(paid.await.refusal(), (409, "already_delivered"));
    assert_eq!(shop.runs(), 1);
    market.assert_held(PRICE, FEE).await;
    market.until_counted(0, FEE).await;
}

#[tokio::test(start_paused = true)]
async fn an_intent_is_purchased_or_executed_and_never_both() {
    let (market, _, _) = quoted().await;
    let mut purchases = 0;
    for round in 0..4 {
        let quote = market.quote().await;
        let mut calls = [
            market.purchase(&quote, &market.legs(&quote, 0)),
            market.execute(&quote, market.fee(&quote)),
        ];
        calls.rotate_left(round % 2);
        let replies = match calls {
            [first, second] if round < 2 => vec![first.await, second.await],
            both => together(both).await,
        };
        assert_eq!(replies.iter().filter(|it| it.status == 409).count(), 1, "{replies:?}");
        purchases += count(&replies, "ok") as u128;
    }
    market.assert_held(purchases * PRICE, 4 * FEE).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_be_made_on_its_terms_gets_its_fee_back() {
    for changed in [Some((PRICE + 1, SHOP)), Some((PRICE, STRANGER)), None] {
        let (market, shop, quote) = quoted().await;
        assert_eq!(market.execute(&quote, market.fee(&quote)).await.status, 402);
        let id = quote["resource"]["resource_id"].as_str().unwrap().parse().unwrap();
        match changed {
            Some((price, pay_to)) => market.host("shop.example", market.stall(price, pay_to)),
            None => drop(abi_catalog::set_disabled(&*market.store, id, true).await.unwrap()),
        }
        let reply = market.execute(&quote, json!({})).await;
        assert_eq!((reply.status, &reply.json["seller_challenge"]), (409, &Value::Null));
        pass(15).await;
        assert_eq!(
            market.post("route/quote", "{}").await.status,
            404,
            "nobody else is quoted those terms"
        );
        market.assert_held(0, 0).await;
        market.until_counted(0, 0).await;
        market.host("shop.example", shop.router.clone());
        assert_eq!(
            market.execute(&quote, market.fee(&quote)).await.refusal(),
            (409, "quote_mismatch")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_quoted_offer_is_passed_on() {
    let (market, _, quote) = quoted().await;
    let [mut both, fair] = [2 * PRICE, PRICE].map(|price| challenge(&market.devnet, price, SHOP));
    both["accepts"].as_array_mut().unwrap().push(fair["accepts"][0].clone());
    market.host("shop.example", Router::new().fallback(async move || unpaid(&both)));
    assert_eq!(market.execute(&quote, market.fee(&quote)).await.json["seller_challenge"], fair);
}

#[tokio::test(start_paused = true)]
async fn only_listed_headers_cross_and_a_bad_call_costs_nothing() {
    let (market, _, quote) = quoted().await;
    for (field, value) in
        [("timeout_ms", json!(60_001)), ("headers", json!({ "accept": "a\r\nb: c" }))]
    {
        let mut call = market.fee(&quote);
        call[field] = value;
        assert_eq!(market.execute(&quote, call).await.status, 400);
    }
    let late = market.quote().await;
    pass(SCAN_SECONDS).await;
    assert_eq!(market.execute(&late, market.fee(&late)).await.refusal(), (410, "quote_expired"));
    assert_eq!(
        market
            .post("route/execute", json!({ "resource_id": quote["resource"]["resource_id"] }))
            .await
            .status,
        400
    );
    market.assert_held(0, 0).await;

    market.host(
        "free.example",
        Router::new().fallback(async || ([("set-cookie", "a=b"), ("etag", "1")], "text")),
    );
    let free = market
        .list(
            "https://free.example/?v=1",
            json!({ "asset": "none", "price": "0", "http_method": "GET" }),
        )
        .await;
    let headers = json!({ "Accept": "text/plain", "Authorization": "secret", "Cookie": "secret", "Host": "else.example" });
    let call = json!({ "resource_id": free.id, "headers": headers, "body": { "q": "a&b" } });
    let response =
        market.post("route/execute", call).header("cookie", "ours").await.json["response"].take();
    assert_eq!(
        pick(&response, ["/body", "/headers"]),
        json!(["text", { "content-type": "text/plain; charset=utf-8", "etag": "1" }])
    );
    let unproven =
        market.list("https://down.example/", json!({ "asset": "none", "price": "0" })).await;
    let relayed = market.post("route/execute", json!({ "resource_id": unproven.id }));
    assert_eq!(relayed.await.refusal(), (409, "resource_unavailable"));
    market.web.requests.lock().pop();
    let sent = market.web.requests.lock().pop().unwrap();
    assert_eq!(
        (sent.uri().query(), Vec::from_iter(sent.headers().keys().map(|it| it.as_str()))),
        (Some("v=1&q=a%26b"), vec!["accept"])
    );
}

#[tokio::test(start_paused = true)]
async fn the_client_buys_and_purchases_within_its_wallets_limits() {
    let (market, shop, _) = quoted().await;
    let wire = Arc::new(Through(market.router.clone()));
    let client = Client::new("http://abi.invalid").unwrap().through(wire.clone());
    let (catalog, wanted) =
        (client.catalog(None), Wanted { capability: Some("goods".into()), ..Wanted::default() });
    let allowance = Allowance {
        network: asset_of(&market.devnet).network,
        asset: market.devnet.token().address,
        per_call: (PRICE + FEE).into(),
        budget: (3 * (PRICE + FEE)).into(),
    };
    let wallet = Wallet::new(LocalKey::from_bytes(test_key(0)).unwrap(), [allowance])
        .through(wire, Arc::new(market.clock));
    let quote = async || catalog.quote(&wanted).await.unwrap();
    let routed = catalog.buy(&wallet, &quote().await, &json!({})).await.unwrap();
    assert_eq!(routed.response.body.get(), json!(goods(0)).to_string());
    assert_eq!(catalog.purchase(&wallet, &quote().await).await.unwrap().status, "settled");

    let challenge = challenge(&market.devnet, PRICE, SHOP);
    let silent_once_paid = async move |headers: http::HeaderMap| {
        if headers.contains_key("payment-signature") {
            std::future::pending().await
        } else {
            unpaid(&challenge)
        }
    };
    market.host("shop.example", Router::new().fallback(silent_once_paid));
    let last = quote().await;
    let lost = catalog.buy(&wallet, &last, &json!({})).await;
    assert!(matches!(lost, Err(Error::Unresolved(_))), "{lost:?}");
    let payment =
        || market.web.requests.lock().pop().unwrap().headers()["payment-signature"].clone();
    let first = payment();
    // A seller that has settled it may refuse it as spent.
    market.host("shop.example", market.stall(PRICE, SHOP));
    let refused = catalog.buy(&wallet, &last, &json!({})).await;
    assert!(matches!(refused, Err(Error::Unresolved(_))), "{refused:?}");
    market.host("shop.example", shop.router.clone());
    catalog.buy(&wallet, &last, &json!({})).await.unwrap();
    assert_eq!(payment(), first);
    catalog.buy(&wallet, &quote().await, &json!({})).await.unwrap_err();
    market.assert_held(3 * PRICE, 3 * FEE).await;
}
