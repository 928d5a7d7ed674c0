//! Two legs that are not atomic.

use abi_core::{Bytes, ledger::EntryKind};
use abi_x402::settlement::Discrepancy;
use serde_json::json;

use super::market::*;

const BOTH_LEGS: u128 = COST + ROUTING_FEE + 2 * GAS;

impl Market {
    async fn assert_bought_once(&self, quote: &serde_json::Value) {
        self.run().await;
        assert_eq!((self.takings(), self.spent()), ((COST, ROUTING_FEE), BOTH_LEGS));
        assert_eq!(self.intent(quote).await, json!(["settled", "settled", "settled", null]));
        self.assert_clean().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_purchase_is_pending_and_then_completes_with_nobody_waiting() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.quote().await;
    assert_eq!(
        pick(&quote["payment_requirements"], ["/scheme", "/network", "/extra/genesis_hash"]),
        json!(["exact-anm-split", "animica:1337", DEVNET.genesis_hash])
    );
    let purchase = market.purchase(&quote, &legs).header("idempotency-key", "k");
    let pending = purchase.clone().await;
    assert!(pending.refusal() == PENDING && pending.headers.contains_key("retry-after"));
    let status = market.get(pending.json["status_url"].as_str().unwrap());
    assert_eq!(status.clone().await.json["status"], "pending");

    market.assert_bought_once(&quote).await;
    assert_eq!(status.await.json["status"], "settled");
    assert_eq!(purchase.await.json["idempotent_replay"], true);
    assert_eq!(market.purchase(&quote, &legs).await.refusal(), (409, "already_paid"));
}

#[tokio::test(start_paused = true)]
async fn the_fee_is_sent_only_once_the_seller_is_paid_at_depth() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.pending_purchase().await;
    market.mine(1).await;
    assert_eq!(market.intent(&quote).await, json!(["pending", "pending", "pending", null]));
    assert_eq!(
        (market.takings(), hashes(&market.node.received())),
        ((COST, 0), vec![legs[0].hash])
    );
    market.mine(1).await;
    assert_eq!(market.intent(&quote).await, json!(["settled", "settled", "pending", null]));
    assert_eq!(hashes(&market.node.received()), hashes(&legs));
    market.assert_bought_once(&quote).await;
}

#[tokio::test(start_paused = true)]
async fn a_balance_for_one_leg_is_refused_and_nothing_is_sent() {
    let market = Market::with_a_shop().await;
    let (quote, _) = market.quote().await;
    let legs = Signed::legs(1, &quote);
    market.node.grant(anm_account(1), BOTH_LEGS - 1);
    let refused = market.purchase(&quote, &legs).await;
    assert!(refused.status == 402 && refused.text.contains("insufficient_funds"), "{refused:?}");
    assert!(market.node.received().is_empty());

    market.node.grant(anm_account(1), 1);
    assert_eq!(market.purchase(&quote, &legs).await.refusal(), PENDING);
    market.run().await;
    assert_eq!((market.takings(), market.node.balance(anm_account(1))), ((COST, ROUTING_FEE), 0));
}

#[tokio::test(start_paused = true)]
async fn a_leg_that_has_arrived_is_booked_though_its_payer_cannot_afford_the_other() {
    for (leg, funds, takings) in [(0, COST + GAS, (COST, 0)), (1, ROUTING_FEE + GAS, (0, 0))] {
        let market = Market::with_a_shop().await;
        let (quote, _) = market.quote().await;
        let legs = Signed::legs(1, &quote);
        market.node.grant(anm_account(1), funds);
        market.node.grant(anm_account(FEES), GAS);
        assert!(market.node.submit(&legs[leg]));
        market.mine(2).await;
        assert_eq!(market.purchase(&quote, &legs).await.status, 402);
        market.run().await;
        assert_eq!(market.intent(&quote).await[1 + leg], "settled");
        let kept = market.takings();
        assert_eq!((kept.0, kept.1 - if leg == 0 { GAS } else { 0 }), takings);
        market.assert_clean().await;
    }
}

#[tokio::test(start_paused = true)]
async fn two_purchases_do_not_count_on_the_same_money_for_their_chain_fees() {
    let market = Market::with_a_shop().await;
    market.node.grant(anm_account(1), 2 * BOTH_LEGS - 1);
    for wanted in [PENDING, (402, "invalid_payment")] {
        let (quote, _) = market.quote().await;
        assert_eq!(market.purchase(&quote, &Signed::legs(1, &quote)).await.refusal(), wanted);
    }
    market.run().await;
    assert_eq!(market.takings(), (COST, ROUTING_FEE));
}

#[tokio::test(start_paused = true)]
async fn only_the_transfers_that_the_quote_names_are_taken() {
    let market = Market::with_a_shop().await;
    let ((quote, [seller, fee]), (_, [anothers, _])) = (market.quote().await, market.quote().await);
    let mut forged = seller.transaction().clone();
    forged.body.valid_until -= 1;
    let head = market.node.height();
    for (wrong, why) in [
        (seller.with(0, |it| it.memo = Bytes::new()), "invalid_memo"),
        (seller.with(0, |it| it.memo = fee.memo.clone()), "the memo"),
        (anothers, "the memo"),
        (seller.with(0, |it| it.amount -= 1), "the amount"),
        (seller.with(0, |it| it.to = fee.to), "the payTo"),
        (seller.with(0, |it| it.chain_id = 1), "network_mismatch"),
        (seller.with(0, |it| it.gas_price = 0), "invalid_transaction"),
        (seller.with(0, |it| it.valid_until = head), "valid_before"),
        (seller.with(0, |it| it.valid_after = head + 13), "valid_after"),
        (seller.with(1, |_| {}), "one payer"),
        (forged.into(), "signature"),
    ] {
        let reply = market.purchase(&quote, &[wrong, fee.clone()]).await;
        assert!(reply.status == 402 && reply.text.contains(why), "{why}: {reply:?}");
    }
    // The payer's node may be ahead, and have sent it.
    let early = [seller.with(0, |it| it.valid_after = head + 12), fee];
    assert_eq!(market.purchase(&quote, &early).await.refusal(), (503, "unavailable"));
    assert!(market.node.received().is_empty());
    assert_eq!(market.intent(&quote).await[0], "quoted");
}

#[tokio::test(start_paused = true)]
async fn the_wallets_envelope_is_the_same_payment() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.quote().await;
    let enveloped = market.order(&quote, legs.each_ref().map(Signed::wallet_payload));
    assert_eq!(enveloped.header("idempotency-key", "k").await.refusal(), PENDING);
    market.assert_bought_once(&quote).await;
    let repeated = market.purchase(&quote, &legs).header("idempotency-key", "k").await;
    assert_eq!(repeated.json["idempotent_replay"], true);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_is_signed_twice_is_sent_once() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.pending_purchase().await;
    let twins = market.purchase(&quote, &legs.each_ref().map(|it| it.twin(0)));
    assert_eq!(twins.clone().await.refusal(), PENDING);
    market.assert_bought_once(&quote).await;
    assert_eq!(twins.await.refusal(), (409, "already_paid"));
    assert_eq!(hashes(&market.node.received()), hashes(&legs));
}

#[tokio::test(start_paused = true)]
async fn legs_that_their_payer_has_put_in_the_pool_are_paid_once() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.quote().await;
    assert!(legs.iter().all(|it| market.node.submit(it)));
    assert_eq!(market.purchase(&quote, &legs).await.refusal(), PENDING);
    market.assert_bought_once(&quote).await;
}

#[tokio::test(start_paused = true)]
async fn legs_or_twins_that_are_mined_already_are_booked_and_not_sent() {
    for (are_twins, is_late) in [(false, false), (true, false), (false, true), (true, true)] {
        let market = Market::with_a_shop().await;
        let (quote, legs) = market.quote().await;
        let sent = legs.each_ref().map(|it| if are_twins { it.twin(0) } else { it.clone() });
        assert!(sent.iter().all(|it| market.node.submit(it)));
        market.mine(if is_late { EXPIRY } else { 2 }).await;
        pass(if is_late { 300 } else { 0 }).await;
        assert_eq!(market.purchase(&quote, &legs).await.outcome(), "ok");
        market.assert_bought_once(&quote).await;
        assert!(market.node.received().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_payer_who_has_paid_the_seller_with_all_but_the_fee_is_not_short() {
    let market = Market::with_a_shop().await;
    let (quote, _) = market.quote().await;
    let legs = Signed::legs(1, &quote);
    market.node.grant(anm_account(1), BOTH_LEGS);
    assert!(market.node.submit(&legs[0]));
    market.mine(2).await;
    assert_eq!(market.purchase(&quote, &legs).await.outcome(), "ok");
    market.run().await;
    assert_eq!(market.takings(), (COST, ROUTING_FEE));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_for_an_expired_quote_and_a_lone_fee_goes_back() {
    // By then the seller's leg may have expired too.
    for blocks in [2, EXPIRY] {
        let market = Market::with_a_shop().await;
        let ((unpaid, unsent), (quote, legs)) = (market.quote().await, market.quote().await);
        market.node.grant(anm_account(FEES), GAS);
        assert!(market.node.submit(&legs[1]));
        market.mine(2).await;
        pass(300).await;
        assert_eq!(market.purchase(&unpaid, &unsent).await.refusal(), (410, "quote_expired"));
        market.mine(blocks).await;
        assert!(matches!(market.purchase(&quote, &legs).await.status, 402 | 410));
        market.run().await;
        assert_eq!(market.intent(&quote).await, json!(["failed", "failed", "settled", "settled"]));
        assert_eq!((market.takings(), market.spent(), market.sent_from(0).len()), ((0, 0), GAS, 0));
        market.assert_clean().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_seller_whose_leg_reverts_is_not_paid_and_the_fee_is_not_sent() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.pending_purchase().await;
    market.node.revert(&legs[0]);
    market.run().await;
    let failed = market.purchase(&quote, &legs).await;
    assert_eq!(failed.refusal(), (502, "settlement_failed"));
    assert_eq!(failed.json["reason"], "invalid_exact_evm_transaction_failed");
    assert_eq!((market.takings(), market.spent(), market.node.received().len()), ((0, 0), GAS, 1));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn a_purchase_whose_fee_reverts_has_succeeded() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.pending_purchase().await;
    market.node.revert(&legs[1]);
    market.run().await;
    assert_eq!(market.intent(&quote).await, json!(["settled", "settled", "failed", null]));
    assert_eq!((market.takings(), market.spent()), ((COST, 0), COST + 2 * GAS));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn a_block_without_receipts_is_no_verdict_until_the_node_has_them() {
    let market = Market::with_a_shop().await;
    let (quote, _) = market.pending_purchase().await;
    market.node.hide_receipts(true);
    market.mine(FINAL).await;
    market.mine(EXPIRY).await;
    assert_eq!(market.intent(&quote).await, json!(["pending", "pending", "failed", null]));
    assert_eq!(market.takings(), (COST, 0));

    market.node.hide_receipts(false);
    pass(60).await;
    assert_eq!(market.intent(&quote).await, json!(["settled", "settled", "failed", null]));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn a_leg_that_a_pool_drops_or_a_reorg_undoes_is_sent_again() {
    for returns_to_pool in [false, true] {
        let market = Market::with_a_shop().await;
        let (quote, legs) = market.pending_purchase().await;
        market.node.drop_pool();
        pass(20).await;
        market.mine(2).await;
        market.mine(2).await;
        assert_eq!(market.takings(), (COST, ROUTING_FEE));
        market.node.reorg(4, returns_to_pool);
        assert_eq!(market.takings(), (0, 0));
        market.assert_bought_once(&quote).await;
        assert_eq!(hashes(&market.node.received()), hashes(&legs));
        assert_eq!(market.ledger(EntryKind::Payment).await, [COST, ROUTING_FEE]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_leg_that_a_reorg_undoes_and_that_then_expires_is_reversed() {
    let market = Market::with_a_shop().await;
    let (quote, _) = market.pending_purchase().await;
    market.mine(2).await;
    assert_eq!(market.intent(&quote).await[0], "settled");
    market.node.reorg(2, false);
    assert!(matches!(market.audits().await.0[..], [Discrepancy::Shortfall(_)]));
    pass(20).await;
    market.expire().await;
    assert_eq!(market.intent(&quote).await, json!(["failed", "reversed", "failed", null]));
    assert_eq!((market.spent(), market.ledger(EntryKind::Reversal).await), (0, vec![COST]));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn a_leg_fails_once_its_expiry_is_final_and_is_booked_if_a_miner_takes_it_later() {
    let market = Market::with_a_shop().await;
    let (quote, legs) = market.pending_purchase().await;
    market.node.mine_empty(legs[0].valid_until + FINAL - 1 - market.node.height());
    pass(40).await;
    assert_eq!(market.intent(&quote).await[0], "pending");
    market.mine(1).await;
    pass(20).await;
    assert_eq!(market.intent(&quote).await, json!(["failed", "failed", "failed", null]));

    market.mine(300).await;
    market.node.force(&legs[0]);
    market.mine(2).await;
    pass(200).await;
    assert_eq!(market.ledger(EntryKind::Payment).await, [COST]);
    assert_eq!(market.intent(&quote).await, json!(["settled", "settled", "failed", null]));
    assert_eq!(market.takings(), (COST, 0));
    market.assert_clean().await;
}
