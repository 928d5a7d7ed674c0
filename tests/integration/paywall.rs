//! The paywall, through a facilitator in the process and through one over HTTP.

use std::time::Duration;

use abi_http::PaywallLayer;
use abi_x402::{paywall::Price, wire::encode_header};
use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, StatusCode};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_buyer_gets_a_challenge_pays_and_gets_the_goods_with_a_receipt() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::new(rig.paywall(cashier));
        let challenge = shop.unpaid().await;
        assert_eq!((challenge.status, shop.runs()), (402, 0));
        assert_eq!(challenge.headers["cache-control"], "no-store");

        let buys = [shop.buy(&rig.payment(0)).await, shop.buy_v1(&rig.payment(1))];
        for (key, (buy, header)) in
            buys.into_iter().zip(["payment-response", "x-payment-response"]).enumerate()
        {
            let reply = buy.await;
            assert_eq!((reply.status, &reply.text), (200, &goods(key)));
            let moved = rig.devnet.transfers_from(account(key)).await.unwrap();
            assert_eq!(reply.decoded(header)["transaction"], moved[0].transaction.to_string());
            assert_eq!(reply.headers["cache-control"], "private");
        }
        rig.assert_paid(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn it_wraps_any_tower_service_which_sees_no_payment_header_and_cannot_share_its_answer() {
    let rig = Rig::usdc().await;
    let service =
        rig.paywall(Cashier::Local).layer(tower::service_fn(async |request: Request<Body>| {
            assert!(!request.headers().contains_key("x-payment"));
            Ok::<_, std::io::Error>((
                [("cache-control", "Public, max-age=60, s-maxage=60")],
                "plain",
            ))
        }));
    let payment = encode_header(&rig.payment(0).v1()["paymentPayload"]);
    let request = Request::get("/").header("x-payment", payment).body(String::new()).unwrap();
    let reply = Reply::from(collect(service.oneshot(request).await.unwrap()).await);
    assert_eq!(
        (reply.text.as_str(), &reply.headers["cache-control"]),
        ("plain", &"private, max-age=60".parse().unwrap())
    );
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_price_can_depend_on_the_request_and_cannot_be_haggled() {
    let rig = Rig::usdc().await;
    let asset = asset_of(&rig.devnet);
    let by_the_byte = move |request: &Request<Bytes>| {
        Price::atomic((PRICE * request.body().len() as u128).into(), &asset, SHOP)
            .map_err(|_| StatusCode::IM_A_TEAPOT)
    };
    let paywall = rig.paywall_through(Cashier::Local, rig.router.clone());
    let shop = Shop::selling(
        PaywallLayer::new(&paywall, by_the_byte).max_request_bytes(4),
        async |text: String| text,
    );
    assert_eq!(shop.unpaid().await.status, 418);
    assert_eq!(shop.unpaid().body("abcde").await.status, 413);
    assert_eq!(shop.unpaid().body("abc").await.json["accepts"][0]["maxAmountRequired"], "30000");

    let buy = shop.buy_v1(&rig.payment(0));
    let short = buy.clone().body("abc").await;
    assert_eq!(
        (short.status, short.outcome()),
        (402, "invalid_exact_evm_payload_authorization_value_mismatch")
    );
    assert_eq!(buy.body("a").await.text, "a");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_bad_payment_never_reaches_the_handler() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::new(rig.paywall(cashier));
        let cases = [
            (rig.payment(20), "insufficient_funds"),
            (
                rig.payment(0).with(|it| it.to = account(0).into()),
                "invalid_exact_evm_payload_recipient_mismatch",
            ),
            (rig.payment(0).by(account(1)), "invalid_exact_evm_payload_signature"),
            // Good enough to settle now, but not after a minute's work.
            (
                rig.payment(0).with(|it| it.valid_before = rig.in_seconds(50)),
                "invalid_exact_evm_payload_authorization_valid_before",
            ),
        ];
        for (payment, reason) in cases {
            let reply = shop.buy(&payment).await.await;
            assert_eq!((reply.status, reply.outcome()), (402, reason), "{cashier:?}");
            assert_eq!(reply.decoded("payment-required")["error"], reason);
        }
        assert_eq!(
            shop.unpaid().header("payment-signature", "not base64!").await.outcome(),
            "bad_request"
        );
        assert_eq!(shop.runs(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_payer_starts_no_more_work_than_the_balance_covers() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        rig.devnet.mint(account(20), 3 * PRICE).await.unwrap();
        let shop = Shop::selling(rig.paywall(cashier), async || pass(5).await);
        let replies = together((0..10).map(|_| shop.buy_v1(&rig.payment(20)))).await;
        assert_eq!((count(&replies, "ok"), shop.runs()), (3, 3), "{cashier:?}");
        rig.assert_paid(3).await;
    }
}

#[tokio::test(start_paused = true)]
async fn no_byte_leaves_unless_the_payment_is_proven() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let devnet = rig.devnet.clone();
        let shop = Shop::selling(rig.paywall(cashier), move || async move {
            devnet.freeze(account(0), true).await.unwrap();
            ([("x-secret", "secret")], "secret")
        });
        let reply = shop.buy(&rig.payment(0)).await.await;
        assert_eq!((reply.status, reply.outcome()), (402, "payer_frozen"));
        assert_eq!(reply.decoded("payment-response")["success"], false);
        assert!(!format!("{reply:?}").contains("secret"));
        rig.assert_paid(0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn once_paid_a_body_streams_and_a_retry_is_told_that_it_was_not_kept() {
    let rig = Rig::usdc().await;
    let shop = Shop::selling(rig.paywall(Cashier::Local), async || {
        Body::from_stream(stream::iter([Ok::<_, !>("first")]).chain(stream::pending()))
    });
    let buy = shop.buy(&rig.payment(0)).await;
    let mut response = buy.clone().begin().await;
    rig.assert_paid(1).await;
    assert_eq!(response.body_mut().frame().await.unwrap().unwrap().into_data().unwrap(), "first");

    let retry = buy.await;
    assert_eq!((retry.status, retry.outcome(), shop.runs()), (410, "answer_not_kept", 1));
    assert_eq!(retry.decoded("payment-response")["success"], true);
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_whole_on_either_side_of_the_size_that_is_kept() {
    let rig = Rig::usdc().await;
    for (limit, retry_status) in [(100, 200), (99, 410), (15, 410)] {
        let shop = Shop::selling(rig.paywall(Cashier::Local).max_answer_bytes(limit), async || {
            Body::from_stream(stream::iter([Ok::<_, !>("0123456789"); 10]))
        });
        let buy = shop.buy(&rig.payment(0)).await;
        assert_eq!(buy.clone().await.text, "0123456789".repeat(10));
        assert_eq!(buy.await.status, retry_status);
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_hangs_panics_or_breaks_off_is_free() {
    let rig = Rig::usdc().await;
    rig.devnet.mint(account(20), PRICE).await.unwrap();
    let paywall = rig.paywall(Cashier::Local).work_time(Duration::from_secs(5));
    let shop =
        Shop::selling(paywall, async |headers: HeaderMap| match headers["x-do"].as_bytes() {
            b"hang" => std::future::pending().await,
            b"panic" => std::panic::resume_unwind(Box::new(())),
            b"break" => Body::from_stream(stream::iter([Ok("half"), Err("broken")])),
            _ => Body::from("goods"),
        });
    for (behaviour, status) in [("hang", 504), ("panic", 500), ("break", 500), ("work", 200)] {
        assert_eq!(shop.buy_v1(&rig.payment(20)).header("x-do", behaviour).await.status, status);
    }
    pass(120).await;
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_stranger_who_broadcasts_a_reserved_payment_does_not_cost_the_buyer_the_answer() {
    let rig = Rig::usdg().await;
    let (shop, payment) =
        (Shop::selling(rig.paywall(Cashier::Local), async || pass(5).await), rig.payment(0));
    let buying = shop.buy(&payment).await.spawn();
    rig.until_status(&payment, "reserved").await;
    let theirs = payment.broadcast_by_a_stranger(&rig.devnet).await;
    assert_eq!(
        buying.await.unwrap().decoded("payment-response")["transaction"],
        theirs.to_string()
    );
    rig.assert_paid(1).await;
}
