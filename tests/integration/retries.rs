//! A buyer who paid gets the answer on a retry, and nobody else does.

use std::time::Duration;

use abi_devnet::Fault;
use abi_http::PaywallLayer;
use abi_x402::paywall::Price;
use axum::{Json, Router, routing::post};
use bytes::Bytes;
use http::{Method, Request, StatusCode};
use serde_json::json;

use crate::rig::*;

const IDENTIFIER: &str = "order_0123456789abcdef";

#[tokio::test(start_paused = true)]
async fn a_buyer_who_hangs_up_during_the_work_finds_the_answer_waiting() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::selling(rig.paywall(cashier), async || {
            pass(5).await;
            (StatusCode::CREATED, [("x-note", "kept")], "slow goods")
        });
        for buy in [shop.buy(&rig.payment(0)).await, shop.buy_v1(&rig.payment(1))] {
            let buying = buy.spawn();
            pass(1).await;
            buying.abort();
            pass(10).await;
            let reply = buy.await;
            assert_eq!((reply.status, reply.text.as_str()), (201, "slow goods"));
            assert_eq!(reply.headers["x-note"], "kept");
        }
        assert_eq!(shop.runs(), 2);
        rig.assert_paid(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_is_never_a_402_and_the_answer_outlives_a_restart() {
    for cashier in Cashier::BOTH {
        let mut rig = Rig::usdc().await;
        let (shop, payment) = (Shop::new(rig.paywall(cashier)), rig.payment(0));
        let signature = shop.signature(&payment, None).await;
        rig.faults.always(SEND, Fault::Swallow);
        for _ in 0..2 {
            let reply = shop.unpaid().header("payment-signature", &signature).await;
            assert_eq!((reply.status, reply.outcome()), (503, "settlement_pending"));
            assert!(
                !reply.text.contains("goods") && !reply.headers.contains_key("payment-required")
            );
        }

        rig.restart().await;
        let restarted = Shop::new(rig.paywall(cashier));
        assert_eq!(restarted.unpaid().header("payment-signature", &signature).await.text, goods(0));
        assert_eq!((shop.runs(), restarted.runs()), (1, 0));
        rig.assert_paid(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn whichever_write_fails_a_retry_gets_the_goods_for_one_payment() {
    for (cashier, applied) in Cashier::BOTH.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        for after in 0.. {
            let rig = Rig::usdc().await;
            let shop = Shop::new(rig.paywall(cashier));
            let buy = shop.buy(&rig.payment(0)).await;
            rig.store.driver().set(Some(DiskFault::Write { after, applied }));
            let first = buy.clone().await;
            if rig.store.driver().set(None).is_some() {
                assert!(after >= 7, "only {after} writes");
                break;
            }
            assert!([200, 503].contains(&first.status), "{first:?}");
            pass(70).await;
            assert_eq!(buy.await.text, goods(0), "{cashier:?}, write {after}, applied: {applied}");
            rig.assert_paid(1).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_chain_shows_does_not_fetch_a_stored_answer() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let (shop, payment) = (Shop::new(rig.paywall(cashier)), rig.payment(0));
        let buy = shop.buy(&payment).await;
        let bystanders = [
            shop.buy(&payment).await,
            shop.buy_v1(&payment),
            shop.buy_v1(&payment).header("idempotency-key", "guess"),
        ];

        rig.faults.always(SEND, Fault::Swallow);
        assert_eq!(buy.clone().await.outcome(), "settlement_pending");
        rig.faults.clear();
        rig.until_status(&payment, "settled").await;
        assert_eq!(count(&together(bystanders.clone()).await, "payment_in_use"), 3);
        for _ in 0..2 {
            assert_eq!(buy.clone().await.text, goods(0));
        }
        assert_eq!(count(&together(bystanders).await, "duplicate_settlement"), 3);
        assert_eq!(buy.method(Method::POST).await.outcome(), "payment_conflict");
        assert_eq!(shop.runs(), 1);
        rig.assert_paid(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn version_1_gets_its_answer_once_unless_it_brings_a_key() {
    let rig = Rig::usdc().await;
    let shop = Shop::new(rig.paywall(Cashier::Local));
    let plain = shop.buy_v1(&rig.payment(0));
    assert_eq!(plain.clone().await.text, goods(0));
    assert_eq!(plain.await.outcome(), "duplicate_settlement");

    let keyed = shop.buy_v1(&rig.payment(1)).header("idempotency-key", "a-secret");
    for _ in 0..2 {
        assert_eq!(keyed.clone().await.text, goods(1));
    }
    rig.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_payment_identifier_makes_a_second_signature_a_retry_of_the_first() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::new(rig.paywall(cashier));
        let buy = async |key, identifier| {
            shop.unpaid().header(
                "payment-signature",
                shop.signature(&rig.payment(key), Some(identifier)).await,
            )
        };
        for _ in 0..2 {
            assert_eq!(buy(0, IDENTIFIER).await.await.text, goods(0));
        }
        assert_eq!(buy(0, IDENTIFIER).await.body("another request").await.status, 409);
        assert_eq!(
            buy(1, IDENTIFIER).await.await.text,
            goods(1),
            "each payer has its own identifiers"
        );
        assert_eq!(buy(0, "short").await.await.status, 400);
        pass(120).await;
        rig.assert_paid(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_identifier_is_a_retry_even_when_its_first_payment_took_the_whole_balance() {
    let rig = Rig::usdc().await;
    rig.devnet.mint(account(20), PRICE).await.unwrap();
    let shop = Shop::new(rig.paywall(Cashier::Local));
    for _ in 0..2 {
        let signature = shop.signature(&rig.payment(20), Some(IDENTIFIER)).await;
        assert_eq!(shop.unpaid().header("payment-signature", signature).await.text, goods(20));
    }
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_was_neither_kept_nor_delivered_is_made_again_once() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::new(rig.paywall(cashier).max_answer_bytes(1));
        let buy = shop.buy(&rig.payment(0)).await;
        rig.faults.always(SEND, Fault::Swallow);
        for _ in 0..2 {
            assert_eq!((buy.clone().await.outcome(), shop.runs()), ("settlement_pending", 1));
        }
        rig.faults.clear();
        assert_eq!((buy.clone().await.text, shop.runs()), (goods(0), 2));
        assert_eq!((buy.await.status, shop.runs()), (410, 2));
        rig.assert_paid(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_was_paid_for_first_never_begins_twice() {
    let rig = Rig::usdc().await;
    let paywall = rig.paywall(Cashier::Local).settle_first().work_time(Duration::from_secs(5));
    let shop = Shop::selling(paywall, async || pass(6).await);
    let buy = shop.buy(&rig.payment(0)).await;
    for status in [504, 410] {
        let reply = buy.clone().await;
        assert_eq!((reply.status, shop.runs()), (status, 1));
        assert_eq!(reply.decoded("payment-response")["success"], true);
        pass(60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_cannot_ask_for_dearer_work() {
    let rig = Rig::usdc().await;
    let asset = asset_of(&rig.devnet);
    let by_tier = move |request: &Request<Bytes>| {
        let price = if request.headers().contains_key("x-premium") { 9 * PRICE } else { PRICE };
        Price::atomic(price.into(), &asset, SHOP).map_err(|_| StatusCode::BAD_REQUEST)
    };
    let paywall = rig.paywall_through(Cashier::Local, rig.router.clone());
    let shop = Shop::new(PaywallLayer::new(&paywall, by_tier).settle_first());
    let buy = shop.buy(&rig.payment(0)).await;
    rig.faults.always(SEND, Fault::Swallow);
    assert_eq!(buy.clone().await.outcome(), "settlement_pending");
    rig.faults.clear();
    assert_eq!((buy.clone().header("x-premium", "yes").await.status, shop.runs()), (409, 0));
    assert_eq!(buy.await.text, goods(0));
}

#[tokio::test(start_paused = true)]
async fn a_bystander_cannot_take_a_sellers_success_from_the_facilitator() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let (shop, payment) = (Shop::new(rig.paywall(cashier)), rig.payment(0));
        let buy = shop.buy(&payment).await;
        rig.faults.always(SEND, Fault::Swallow);
        assert_eq!(buy.clone().await.outcome(), "settlement_pending");
        rig.faults.clear();
        rig.until_status(&payment, "settled").await;
        assert_eq!(rig.settle(&payment).await.outcome(), "invalid_exact_evm_nonce_already_used");
        assert_eq!(buy.await.text, goods(0));
    }
}

/// A paywall on a facilitator that keeps no records: its settles take a second, and fail with
/// each of `reasons` in turn. An empty reason is a success.
fn through_a_stock_facilitator(rig: &Rig, reasons: [&'static str; 2]) -> Shop {
    let reasons = std::sync::Arc::new(parking_lot::Mutex::new(reasons.into_iter()));
    let settle = async move || {
        pass(1).await;
        let reason = reasons.lock().next().filter(|reason| !reason.is_empty());
        Json(json!({ "success": reason.is_none(), "errorReason": reason, "transaction": "" }))
    };
    let facilitator = Router::new()
        .route("/v1/x402/verify", post(async || Json(json!({ "isValid": true }))))
        .route("/v1/x402/settle", post(settle));
    Shop::new(PaywallLayer::new(&rig.paywall_through(Cashier::Remote, facilitator), rig.price()))
}

#[tokio::test(start_paused = true)]
async fn a_stock_facilitators_one_success_is_not_lost_to_a_hang_up() {
    let rig = Rig::usdc().await;
    let shop = through_a_stock_facilitator(&rig, ["", "invalid_exact_evm_nonce_already_used"]);
    let buy = shop.buy(&rig.payment(0)).await;
    let buying = buy.spawn();
    until("the work is done", async || shop.runs() == 1).await;
    buying.abort();
    pass(5).await;
    assert_eq!(buy.await.text, goods(0));
}

#[tokio::test(start_paused = true)]
async fn a_stock_facilitators_vague_failure_invites_no_second_payment() {
    let rig = Rig::usdc().await;
    for (reason, status) in
        [("invalid_exact_evm_transaction_failed", 503), ("insufficient_funds", 402)]
    {
        let shop = through_a_stock_facilitator(&rig, [reason, reason]);
        assert_eq!(shop.buy(&rig.payment(0)).await.await.status, status);
    }
}

#[tokio::test(start_paused = true)]
async fn the_loser_of_a_race_for_an_identifier_holds_no_money() {
    let rig = Rig::usdc().await;
    rig.devnet.mint(account(20), 2 * PRICE).await.unwrap();
    let shop = Shop::new(rig.paywall(Cashier::Local));
    let mut racers = Vec::new();
    for _ in 0..2 {
        let signature = shop.signature(&rig.payment(20), Some(IDENTIFIER)).await;
        racers.push(shop.unpaid().header("payment-signature", signature));
    }
    rig.faults.always("eth_call", Fault::Delay(Duration::from_millis(20)));
    assert_eq!(count(&together(racers).await, "payment_in_use"), 1);
    assert_eq!(shop.buy(&rig.payment(20)).await.await.status, 200);
    rig.assert_paid(2).await;
}
