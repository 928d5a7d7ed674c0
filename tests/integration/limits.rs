//! Who may call, how often, and with what.

use std::num::NonZeroU32;

use abi_http::Builder;
use abi_x402::settlement::Config;
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Method, Request};
use serde_json::json;
use tower::ServiceExt;

use crate::rig::*;

async fn with(app: fn(Builder) -> Builder) -> Rig {
    Plan { app, ..Plan::usdg() }.start().await
}

#[tokio::test(start_paused = true)]
async fn by_default_an_address_settles_30_times_a_minute() {
    let rig = with(|app| app).await;
    let payments: Vec<_> = (0..30).map(|_| rig.payment(0)).collect();
    let replies = together(payments.iter().map(|it| rig.settle(it).peer("2001:db8::1"))).await;
    assert_eq!(count(&replies, "ok"), 30);

    let extra = rig.payment(1);
    let same_subscriber =
        rig.settle(&extra).peer("2001:db8::2").header("x-forwarded-for", "192.0.2.7");
    let limited = same_subscriber.clone().await;
    assert_eq!((limited.status, limited.outcome()), (429, "rate_limited"));
    assert_eq!(rig.verify(&extra).peer("2001:db8::1").await.outcome(), "ok", "reads are free");
    let retry = rig.settle(&payments[0]).peer("2001:db8::1").await;
    assert_eq!(retry.outcome(), "duplicate_settlement", "a retry is never turned away");
    assert_eq!(rig.settle(&rig.payment(1)).peer("2001:db8:1::1").await.outcome(), "ok");

    pass(limited.headers["retry-after"].to_str().unwrap().parse().unwrap()).await;
    assert_eq!(same_subscriber.await.outcome(), "ok");
    rig.assert_paid(32).await;
}

#[tokio::test(start_paused = true)]
async fn behind_a_trusted_proxy_each_client_has_its_own_limit() {
    let rig =
        with(|app| app.per_ip(NonZeroU32::new(1)).trusted_proxies(["10.0.0.0/8".parse().unwrap()]))
            .await;
    for (client, outcome) in
        [("192.0.2.1", "ok"), ("192.0.2.2", "ok"), ("192.0.2.9, 192.0.2.1", "rate_limited")]
    {
        let call = rig.settle(&rig.payment(0)).peer("10.0.0.1").header("x-forwarded-for", client);
        assert_eq!(call.await.outcome(), outcome);
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_payer_settles_60_times_a_minute_and_forgeries_do_not_count() {
    let rig = with(|app| app.per_ip(None)).await;
    let forgeries = (0..70).map(|_| {
        let mut forged = rig.payment(1);
        forged.transfer.from = account(0).into();
        rig.settle(&forged)
    });
    assert_eq!(count(&together(forgeries).await, "invalid_exact_evm_payload_signature"), 70);
    let replies = together((0..70).map(|_| rig.settle(&rig.payment(0)))).await;
    assert_eq!((count(&replies, "ok"), count(&replies, "rate_limited")), (60, 10));
    assert_eq!(rig.settle(&rig.payment(1)).await.outcome(), "ok");
    rig.assert_paid(61).await;
}

#[tokio::test(start_paused = true)]
async fn all_payers_share_a_total() {
    let rig = with(|app| {
        let mut config = Config::default();
        assert_eq!(config.total.replace(NonZeroU32::new(5).unwrap()), NonZeroU32::new(600));
        app.settler(config)
    })
    .await;
    let replies = together((0..8).map(|key| rig.settle(&rig.payment(key)))).await;
    assert_eq!((count(&replies, "ok"), count(&replies, "rate_limited")), (5, 3));
}

#[tokio::test(start_paused = true)]
async fn an_api_key_and_an_allow_list_keep_strangers_off_the_gas() {
    let rig = with(|app| app.api_key("open sesame\n").only_to([SHOP.into()])).await;
    let payment = rig.payment(0);
    for call in [rig.verify(&payment), rig.settle(&payment)] {
        assert_eq!(call.clone().await.status, 401);
        assert_eq!(call.clone().header("authorization", "Bearer open").await.status, 401);
        assert_eq!(call.header("authorization", "bearer  open sesame").await.outcome(), "ok");
    }
    let elsewhere = rig.settle(&rig.payment(0).with(|it| it.to = account(1).into()));
    assert_eq!(
        elsewhere.header("authorization", "Bearer open sesame").await.outcome(),
        "pay_to_not_allowed"
    );
    assert_eq!(rig.get("/v1/x402/supported").await.status, 200);
    assert_eq!(rig.lookup(&payment).await["status"], "settled");
}

#[tokio::test(start_paused = true)]
async fn a_malformed_request_gets_a_400_that_names_the_field() {
    let rig = Rig::usdg().await;
    let mut number = rig.payment(0).v2();
    number["paymentPayload"]["payload"]["authorization"]["value"] = json!(10_000);
    let deep = rig
        .payment(0)
        .v2()
        .to_string()
        .replace(r#""name":"#, &format!(r#""a":{}"#, "[".repeat(10_000)));
    let bodies = [
        (String::new(), "body"),
        ("{\"x402Version\":".into(), "body"),
        ("{}".into(), "body"),
        (format!("{} trailing", rig.payment(0).v2()), "body"),
        (deep, "body"),
        (number.to_string(), "paymentPayload.payload.authorization.value"),
    ];
    for (body, path) in bodies {
        for route in ["/v1/x402/verify", "/v1/x402/settle"] {
            let reply = Call::post(&rig.router, route, &body).await;
            assert_eq!((reply.status, reply.outcome()), (400, "bad_request"));
            assert_eq!(reply.json["issues"][0]["path"], path);
        }
    }
    let (payer, nonce) = (account(0), abi_core::B256::ZERO);
    let lookups = [
        (format!("0x12/{nonce}"), "payer"),
        (format!("{payer}/7"), "nonce"),
        (format!("{payer}/{nonce}?asset=usdc"), "asset"),
        (format!("%ff/{nonce}"), "path"),
    ];
    for (rest, path) in lookups {
        let reply = rig.get(&format!("/v1/x402/settlements/{rest}")).await;
        assert_eq!((reply.status, &reply.json["issues"][0]["path"]), (400, &json!(path)));
    }
    assert_eq!(rig.get("/v1/nothing").await.outcome(), "not_found");
    assert!(rig.get("/api/v1/nothing").await.json["detail"].is_string());
    let reply = rig.settle(&rig.payment(0)).method(Method::PUT).await;
    assert_eq!(
        (reply.outcome(), reply.headers["allow"].to_str().unwrap()),
        ("method_not_allowed", "POST")
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_too_large_or_too_slow_is_refused() {
    let rig = Rig::usdg().await;
    let chunk = || Ok::<_, !>(Bytes::from_static(&[b' '; 1024]));
    let bodies = [
        (Body::from(vec![b' '; 64 * 1024 + 1]), 413, "payload_too_large"),
        (Body::from_stream(stream::repeat_with(chunk)), 413, "payload_too_large"),
        (
            Body::from_stream(stream::iter([chunk()]).chain(stream::pending())),
            408,
            "request_timeout",
        ),
    ];
    for (body, status, error) in bodies {
        let request = Request::post("/v1/x402/settle").body(body).unwrap();
        let reply = Reply::from(collect(rig.router.clone().oneshot(request).await.unwrap()).await);
        assert_eq!((reply.status, reply.outcome()), (status, error));
    }
}

#[tokio::test(start_paused = true)]
async fn past_its_queue_it_answers_503_at_once_and_serves_the_rest() {
    let rig = Rig::usdg().await;
    let request = serde_json::from_str(&rig.payment(0).v2().to_string()).unwrap();
    rig.faults.always("eth_call", abi_devnet::Fault::Hold);
    let mut verdicts: stream::FuturesUnordered<_> =
        (0..13_000).map(|_| rig.facilitator.verify(&request)).collect();
    assert_eq!(verdicts.next().await, Some(Err(abi_x402::Unavailable::Overloaded)));
    let reply = rig.verify(&rig.payment(1)).await;
    assert_eq!((reply.status, reply.headers["retry-after"].to_str().unwrap()), (503, "1"));

    drop(verdicts);
    rig.faults.clear();
    pass(1).await;
    assert_eq!(rig.settle(&rig.payment(1)).await.outcome(), "ok");
}
