//! Both legs of an intent.

use abi_devnet::Setup;
use serde_json::{Value, json};

use super::market::*;

async fn quoted(plan: Plan) -> (Market, Value, [Payment; 2]) {
    let market = Market::by(plan).await;
    market.open().await;
    let quote = market.quote().await;
    let legs = market.legs(&quote, 0);
    (market, quote, legs)
}

#[tokio::test(start_paused = true)]
async fn both_legs_travel_in_one_transaction_and_a_key_replays_the_outcome() {
    let (market, quote, legs) = quoted(plan()).await;
    let purchase = market.purchase(&quote, &legs);
    let keyed = purchase.clone().header("idempotency-key", "k");
    let first = keyed.clone().await.json;
    assert_eq!(
        pick(&first, ["/status", "/idempotent_replay", "/refund_owed"]),
        json!(["settled", false, false])
    );
    assert!(first["legs"]["seller"]["transaction"].is_string());
    assert_eq!(first["legs"]["seller"]["transaction"], first["legs"]["fee"]["transaction"]);
    assert_eq!(purchase.await.refusal(), (409, "already_paid"));
    assert_eq!(
        market.purchase(&quote, &market.legs(&quote, 1)).await.refusal(),
        (409, "already_paid")
    );

    let other = market.quote().await;
    let reused = market.purchase(&other, &market.legs(&other, 0)).header("idempotency-key", "k");
    assert_eq!(reused.await.refusal(), (409, "idempotency_conflict"));
    pass(400).await;
    assert_eq!(
        pick(&keyed.await.json, ["/status", "/idempotent_replay"]),
        json!(["settled", true])
    );
    assert_eq!(
        pick(&market.intent(&quote).await, ["/status", "/mode"]),
        json!(["settled", "purchase"])
    );
    market.assert_held(PRICE, FEE).await;
    market.until_counted(PRICE, FEE).await;
    assert_eq!(market.read("resources").await.json["resources"][0]["analytics"]["transactions"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_bad_payment_moves_nothing_and_leaves_the_intent_free() {
    let (market, quote, [seller, fee]) = quoted(plan()).await;
    market.devnet.mint(account(20), PRICE + FEE - 1).await.unwrap();
    let mut forged = fee.clone();
    forged.transfer.signature = seller.transfer.signature.clone();
    let bad = [
        market.legs(&market.quote().await, 0),
        market.legs(&quote, 20),
        [fee.clone(), seller.clone()],
        [seller.clone().with(|it| it.to = STRANGER.into()), fee.clone()],
        [seller.clone(), fee.clone().with(|it| it.amount = 1u128.into())],
        [seller.clone(), market.payment(1).leg(&quote, "fee")],
        [seller.clone(), forged],
    ];
    for legs in bad {
        assert_eq!(market.purchase(&quote, &legs).await.refusal(), (402, "invalid_payment"));
    }
    let lone = json!({ "intent_id": quote["intent_id"], "payment": { "legs": { "seller": seller.payload() } } });
    assert_eq!(market.post("purchase", lone).await.status, 402);
    assert_eq!(market.post("purchase", "{}").await.status, 400);
    assert_eq!(
        market
            .purchase(&json!({ "intent_id": "int_0" }), &[seller.clone(), fee.clone()])
            .await
            .status,
        404
    );
    // The facilitator would let a stranger strand the fee.
    assert_ne!(market.settle(&fee).await.outcome(), "ok");
    market.assert_held(0, 0).await;
    assert_eq!(market.purchase(&quote, &market.legs(&quote, 1)).await.outcome(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_quote_that_has_expired_or_changed_takes_nothing() {
    let (market, quote, legs) = quoted(plan()).await;
    pass(200).await;
    let later = market.quote().await;
    market.host("shop.example", market.stall(PRICE, STRANGER));
    pass(110).await;
    assert_eq!(market.purchase(&quote, &legs).await.refusal(), (410, "quote_expired"));
    assert_eq!(market.intent(&quote).await["status"], "expired");
    assert_eq!(
        market.purchase(&later, &market.legs(&later, 0)).await.refusal(),
        (409, "quote_mismatch")
    );
    market.assert_held(0, 0).await;
}

#[tokio::test(start_paused = true)]
async fn many_payers_on_two_replicas_pay_one_intent_once() {
    let (market, quote, _) = quoted(Plan { is_shared: true, ..plan() }).await;
    let replica = market.replica().await;
    let calls = (0..8).map(|it| {
        let router = if it < 4 { &market.router } else { &replica.router };
        Call::post(router, "/api/v1/purchase", order(&quote, &market.legs(&quote, it % 4)))
    });
    let replies = together(calls.collect::<Vec<_>>()).await;
    let payer = market.intent(&quote).await["payer"].take();
    assert!(
        count(&replies, "ok") > 0
            && replies.iter().all(|it| it.status == 409 || it.json["payer"] == payer),
        "{replies:?}"
    );
    market.assert_held(PRICE, FEE).await;
}

#[tokio::test(start_paused = true)]
async fn no_fee_is_taken_if_the_seller_cannot_be_paid() {
    for setup in [Setup::usdc(), Setup::usdc().without_multicall()] {
        let (market, quote, legs) = quoted(Plan { setup, ..plan() }).await;
        let other = market.quote().await;
        assert_eq!(market.purchase(&other, &market.legs(&other, 1)).await.outcome(), "ok");
        market.until_counted(PRICE, FEE).await;

        market.devnet.set_automine(false).await.unwrap();
        let buying = market.purchase(&quote, &legs).spawn();
        market.until_pooled(1).await;
        market.devnet.drop_pending().await.unwrap();
        market.devnet.set_automine(true).await.unwrap();
        market.devnet.freeze(SHOP, true).await.unwrap();
        assert_eq!(buying.await.unwrap().refusal(), (502, "settlement_failed"));
        pass(120).await;
        assert_eq!(
            pick(&market.intent(&quote).await, ["/status", "/refund_owed"]),
            json!(["failed", false])
        );
        market.assert_held(PRICE, FEE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_purchase_finishes_after_a_crash() {
    let (mut market, quote, legs) = quoted(plan()).await;
    market.devnet.set_automine(false).await.unwrap();
    assert_eq!(market.purchase(&quote, &legs).await.refusal(), (503, "settlement_pending"));
    assert_eq!(
        market.purchase(&quote, &market.legs(&quote, 0)).await.refusal(),
        (503, "settlement_pending"),
        "signed again"
    );
    market.rig.crash();
    market.devnet.drop_pending().await.unwrap();
    market.devnet.set_automine(true).await.unwrap();
    market.rig.restart().await;
    market.until_counted(PRICE, FEE).await;
    assert_eq!(market.intent(&quote).await["status"], "settled");
    market.assert_held(PRICE, FEE).await;
}

/// Takes our transaction out of the pool, and has a stranger send those first.
async fn split(market: &Market, purchase: Call, first: &[Payment]) -> Reply {
    market.devnet.set_automine(false).await.unwrap();
    let buying = purchase.spawn();
    market.until_pooled(1).await;
    market.devnet.drop_pending().await.unwrap();
    market.devnet.set_automine(true).await.unwrap();
    for payment in first {
        payment.broadcast_by_a_stranger(&market.devnet).await;
    }
    buying.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn when_a_stranger_sends_one_leg_the_other_follows() {
    for leg in 0..2 {
        let (market, quote, legs) = quoted(plan()).await;
        assert_eq!(
            split(&market, market.purchase(&quote, &legs), &legs[leg..=leg]).await.outcome(),
            "ok"
        );
        market.until_counted(PRICE, FEE).await;
        market.assert_held(PRICE, FEE).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_seller_who_is_paid_is_a_success_without_the_fee() {
    let (market, quote, legs) = quoted(plan()).await;
    let first = [legs[0].clone(), legs[1].clone().with(|it| it.to = STRANGER.into())];
    assert_eq!(
        split(&market, market.purchase(&quote, &legs), &first).await.json["status"],
        "settled"
    );
    market.until_counted(PRICE, 0).await;
    market.assert_held(PRICE, 0).await;
}

#[tokio::test(start_paused = true)]
async fn a_fee_alone_is_listed_as_owed_until_it_is_back() {
    let (market, quote, legs) = quoted(Plan::usdc()).await;
    let first = [legs[0].clone().with(|it| it.to = STRANGER.into()), legs[1].clone()];
    assert_ne!(split(&market, market.purchase(&quote, &legs), &first).await.status, 200);
    let owed = async || market.get("/api/v1/ops/settlements").await.json["refunds_owed_tx"].take();
    until("the refund is owed", async || owed().await != json!([])).await;
    assert_eq!(owed().await, json!([market.intent(&quote).await["legs"]["fee"]["transaction"]]));

    market.devnet.mine(abi_devnet::FINALITY_DEPTH + 1).await.unwrap();
    until("the refund has landed", async || owed().await == json!([])).await;
    pass(200).await;
    let back = market.devnet.transfers_from(account(FEES)).await.unwrap();
    assert_eq!(Vec::from_iter(back.iter().map(|it| (it.to, it.value))), [(account(0), FEE)]);
    assert_eq!(
        pick(&market.intent(&quote).await, ["/status", "/refund_owed"]),
        json!(["failed", false])
    );
    market.until_counted(0, 0).await;
    market.assert_held(0, 0).await;
}
