//! Listing, editing, and who may collect.

use abi_catalog::VERIFICATION_PATH;
use axum::{response::Redirect, routing::get};
use http::Method;
use serde_json::json;

use super::market::*;

#[tokio::test(start_paused = true)]
async fn a_listing_is_scanned_at_once_and_its_key_is_shown_once() {
    let market = Market::new().await;
    let listed = market.open().await;
    let fields = [
        "/status",
        "/purchasable",
        "/verified",
        "/x402_score",
        "/pricing/marketplace_fee",
        "/pricing/total_price",
    ];
    assert_eq!(
        pick(&listed.json, fields),
        json!(["active", true, false, null, "0.000050", "0.010050"])
    );
    for path in [format!("resources/{}", listed.id), format!("providers/{}", listed.provider)] {
        let reply = market.read(&path).by(&listed.key).await;
        assert!(
            reply.status == 200
                && reply.text.contains(&listed.id)
                && !reply.text.contains(&listed.key)
        );
    }
    let second = market
        .post("resources", submission("https://shop.example/2", json!({})))
        .by(&listed.key)
        .await;
    assert_eq!(pick(&second.json, ["/provider_id", "/api_key"]), json!([listed.provider, null]));
    assert_eq!(
        pick(&market.read("stats").await.json, ["/resources", "/by_status/active", "/accounts"]),
        json!([2, 2, 1])
    );
    let known = market.get("/.well-known/x402-marketplace").await.json;
    assert_eq!(
        pick(&known, ["/catalog/fee/bps", "/catalog/payment_lanes/0/scheme"]),
        json!([50, "exact-split"])
    );
}

#[tokio::test(start_paused = true)]
async fn bad_input_names_its_field_and_lists_nothing() {
    let market = Market::new().await;
    let cases = [
        ("name", json!(" ")),
        ("name", json!("n".repeat(121))),
        ("category", json!("toys")),
        ("tags", json!(vec!["t"; 13])),
        ("endpoint_url", json!("ftp://shop.example/")),
        ("endpoint_url", json!("https://user:secret@shop.example/")),
        ("http_method", json!("CONNECT")),
        ("price", json!("-1")),
        ("price", json!("0")),
        ("price", json!("0.0000001")),
        ("asset", json!("DOGE")),
        ("payout_address", json!("0x51")),
        ("payout_address", json!(account(FEES))),
        ("documentation_url", json!("javascript:alert(1)")),
        ("example_request", json!({ "text": "x".repeat(17_000) })),
        ("provider_name", json!(null)),
    ];
    for (field, value) in cases {
        let reply = market
            .post("resources", submission("https://shop.example/", json!({ field: value })))
            .await;
        assert!(
            reply.refusal() == (400, "bad_request") && reply.text.contains(field),
            "{field}: {reply:?}"
        );
    }
    assert_eq!(market.post("resources", " ".repeat(200_000)).await.status, 413);
    let stranger =
        market.post("resources", submission("https://shop.example/", json!({}))).by("anmk_unknown");
    assert_eq!(stranger.await.status, 401);
    assert_eq!(pick(&market.read("stats").await.json, ["/resources", "/accounts"]), json!([0, 0]));
    for path in ["resources/res_0", "resources/res_0/score", "providers/nobody", "purchase/int_0"] {
        assert_eq!(market.read(path).await.refusal(), (404, "not_found"));
    }
}

#[tokio::test(start_paused = true)]
async fn another_spelling_is_a_duplicate_even_at_the_same_moment() {
    let market = Market::new().await;
    market.host("shop.example", market.stall(PRICE, SHOP));
    let spellings = [
        "https://shop.example/a/goods",
        " HTTPS://Shop.Example:443/a/goods ",
        "https://shop.example./a/goods/",
        "https://shop.example/a/x/../%67oods#top",
    ];
    let replies =
        together(spellings.map(|url| market.post("resources", submission(url, json!({}))))).await;
    let mut statuses: Vec<_> = replies.iter().map(|it| it.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [201, 409, 409, 409]);
    assert!(replies.iter().all(|it| it.json["resource_id"] == replies[0].json["resource_id"]));
    market.list(spellings[0], json!({ "http_method": "get" })).await;
}

#[tokio::test(start_paused = true)]
async fn only_the_owner_edits_and_delists_and_an_old_key_stops_working() {
    let market = Market::new().await;
    let (mut listed, other) =
        (market.open().await, market.list("https://shop.example/2", json!({})).await);
    let delist =
        |key: &str| market.read(&format!("resources/{}", listed.id)).method(Method::DELETE).by(key);
    assert_eq!(delist(&other.key).await.refusal(), (403, "not_owner"));
    assert_eq!(market.edit(&listed, json!({})).by(&other.key).await.refusal(), (403, "not_owner"));
    assert_eq!(
        market.edit(&listed, json!({ "endpoint_url": "https://else.example/" })).await.status,
        400
    );

    let rotated = market.post("providers/me/rotate-key", "").by(&listed.key).await;
    assert_eq!(market.edit(&listed, json!({})).await.status, 401);
    listed.key = rotated.json["api_key"].as_str().unwrap().into();
    assert_eq!(market.edit(&listed, json!({ "name": "Weather" })).await.outcome(), "ok");
    assert_eq!(market.names("search?q=weather").await, ["Weather"]);
    assert_eq!(market.names("search?q=goods").await, ["Goods"]);

    assert_eq!(delist(&listed.key).await.status, 204);
    assert_eq!(market.resource(&listed).await["error"], "not_found");
    assert_eq!(market.names("search?q=weather").await, [""; 0]);
    market.open().await;
}

#[tokio::test(start_paused = true)]
async fn nobody_collects_on_anothers_api_and_its_owner_takes_the_listing_over() {
    let market = Market::new().await;
    market.host("shop.example", market.stall(PRICE, SHOP));
    let squatted =
        market.list("https://shop.example/goods", json!({ "payout_address": STRANGER })).await;
    assert_eq!(squatted.json["purchasable"], false);
    let wanted = json!({ "resource_id": squatted.id });
    assert_eq!(market.post("route/quote", &wanted).await.refusal(), (404, "no_match"));
    let verify = |provider: &str| {
        market.post(
            &format!("providers/{provider}/verify"),
            json!({ "origin": "https://shop.example" }),
        )
    };
    assert_eq!(verify(&squatted.provider).await.refusal(), (400, "verification_failed"));

    let owner = market.post("providers", json!({ "name": "Owner" })).await.json;
    let (id, token) =
        (owner["provider_id"].as_str().unwrap(), owner["verification"]["token"].as_str().unwrap());
    let file = format!("\u{feff}# ours\r\n {token} \r\n");
    let proof = market.stall(PRICE, SHOP).route("/proof", get(async move || file.clone()));
    market.host("else.example", proof.clone());
    let redirect = |to: &'static str| {
        proof.clone().route(VERIFICATION_PATH, get(async move || Redirect::temporary(to)))
    };
    for (to, why) in
        [("https://else.example/proof", "another origin"), (VERIFICATION_PATH, "too often")]
    {
        market.host("shop.example", redirect(to));
        assert!(verify(id).await.text.contains(why));
    }
    assert!(market.web.requests.lock().iter().all(|it| it.uri().host() == Some("shop.example")));

    market.host("shop.example", redirect("/proof"));
    assert_eq!(verify(id).by(&squatted.key).await.status, 403);
    assert_eq!(verify(&squatted.provider).await.status, 400);
    assert_eq!(pick(&verify(id).await.json, ["/verified", "/taken_over"]), json!([true, 1]));
    assert_eq!(market.resource(&squatted).await["provider_id"], id);
    let quote = market.post("route/quote", &wanted).await.json;
    assert_eq!(market.legs(&quote, 0)[0].transfer.to, SHOP.into());
    assert_eq!(market.edit(&squatted, json!({ "payout_address": STRANGER })).await.status, 403);
    let again = market.post("resources", submission("https://shop.example/2", json!({}))).await;
    assert_eq!(again.refusal(), (403, "origin_verified"));

    // On its own word, a verified owner can be paid anywhere.
    let elsewhere = market
        .edit(&squatted, json!({ "payout_address": account(5) }))
        .by(owner["api_key"].as_str().unwrap());
    assert_eq!(elsewhere.await.json["purchasable"], true);
    assert_eq!(market.post("route/quote", &wanted).await.json["executable"], false);
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_the_operator_disables_is_gone_from_everything() {
    let market = Market::new().await;
    let (listed, quote) = (market.open().await, market.quote().await);
    let switch = async |off| {
        abi_catalog::set_disabled(&*market.store, listed.id.parse().unwrap(), off).await.unwrap()
    };
    switch(true).await;
    assert_eq!(market.names("resources").await, [""; 0]);
    let purchase = market.purchase(&quote, &market.legs(&quote, 0));
    for call in [purchase.clone(), market.edit(&listed, json!({}))] {
        assert_eq!(call.await.refusal(), (409, "resource_unavailable"));
    }
    assert_eq!(
        market
            .post("resources", submission("https://shop.example/shop/goods", json!({})))
            .await
            .status,
        409
    );
    switch(false).await;
    assert_eq!(purchase.await.outcome(), "ok");
}

#[tokio::test(start_paused = true)]
async fn free_calls_and_new_providers_are_rate_limited() {
    let market = Market::by(Plan { app: |app| app, ..plan() }).await;
    market.host("free.example", axum::Router::new().fallback(async || "free"));
    let free =
        market.list("https://free.example/", json!({ "asset": "NONE", "price": null })).await;
    let calls = [
        (market.post("route/execute", json!({ "resource_id": free.id })), 60),
        (market.post("providers", json!({ "name": "A" })), 10),
    ];
    for (call, allowed) in calls {
        let replies = together(vec![call.peer("192.0.2.1"); allowed + 2]).await;
        let limited =
            replies.iter().filter(|it| it.status == 429 && it.headers.contains_key("retry-after"));
        assert_eq!(limited.count(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_catalog_or_a_database_the_answer_is_503() {
    assert_eq!(Rig::usdc().await.get("/api/v1/resources").await.status, 503);
    let market = Market::new().await;
    let (listed, quote) = (market.open().await, market.quote().await);
    assert_eq!(market.get("/ready").await.json["scanner"], true);
    market.store.driver().set(Some(DiskFault::Down));
    let reads =
        ["resources", "search?q=goods", "stats", "categories", &format!("resources/{}", listed.id)];
    let writes =
        [market.post("route/quote", "{}"), market.purchase(&quote, &market.legs(&quote, 0))];
    for reply in together(reads.map(|path| market.read(path)).into_iter().chain(writes)).await {
        assert!(reply.status == 503 && !reply.text.contains("secret"), "{reply:?}");
    }
    pass(61).await;
    assert_eq!(market.get("/ready").await.json["scanner"], false);
}
