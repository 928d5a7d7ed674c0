//! ANM on its way into the escrow.

use abi_core::{B256, Bytes};
use serde_json::json;

use super::market::*;

#[tokio::test(start_paused = true)]
async fn a_job_opens_with_nobody_waiting_once_its_deposit_is_deep_enough() {
    let market = Market::new().await;
    let (job, deposit) = market.post(json!({})).await;
    let pending = market.fund(&job, &deposit).await;
    assert_eq!(pending.refusal(), PENDING);
    assert_eq!(pending.json["status_url"], format!("/api/v1/jobs/{job}"));
    let another = market.fund(&job, &deposit.with(0, |it| it.memo = salted(&it.memo))).await;
    assert_eq!(another.refusal(), (409, "funding_in_progress"));
    for state in ["AWAITING_PAYMENT", "OPEN"] {
        market.mine(1).await;
        assert_eq!(market.state(&job).await, state);
    }
    assert_eq!(market.fund(&job, &deposit).await.refusal(), (409, "already_funded"));
    assert_eq!((market.escrowed(), market.spent()), (BUDGET, BUDGET + GAS));
    market.assert_clean().await;
}

/// Another memo of the same job.
fn salted(memo: &[u8]) -> Bytes {
    [&memo[..16], &[7; 16]].concat().into()
}

#[tokio::test(start_paused = true)]
async fn only_a_transfer_that_names_the_job_funds_it() {
    let market = Market::new().await;
    let ((job, deposit), (_, anothers)) =
        (market.post(json!({})).await, market.post(json!({})).await);
    assert!(market.node.submit(&anothers));
    market.mine(2).await;
    for (wrong, why) in [
        (anothers, "invalid_memo"),
        (deposit.with(0, |it| it.memo = Bytes::new()), "invalid_memo"),
        (deposit.with(0, |it| it.memo = B256::ZERO.into()), "invalid_memo"),
        (deposit.with(0, |it| it.amount += 1), "value_mismatch"),
        (deposit.with(0, |it| it.to = B256::ZERO), "recipient_mismatch"),
        (deposit.with(1, |_| {}), "insufficient_funds"),
    ] {
        let reply = market.fund(&job, &wrong).await;
        assert!(reply.status == 402 && reply.outcome().ends_with(why), "{why}: {reply:?}");
    }
    assert!(market.node.received().is_empty());

    let enveloped = json!({ "proof": deposit.wallet_payload() });
    assert_eq!(market.buyer.post(&format!("jobs/{job}/fund"), enveloped).await.refusal(), PENDING);
    market.mine(2).await;
    assert_eq!((&*market.state(&job).await, market.escrowed()), ("OPEN", 2 * BUDGET));
}

#[tokio::test(start_paused = true)]
async fn a_deposit_that_is_signed_twice_is_taken_once() {
    let market = Market::new().await;
    let (job, deposit) = market.post(json!({})).await;
    assert_eq!(market.fund(&job, &deposit).await.refusal(), PENDING);
    assert_eq!(market.fund(&job, &deposit.twin(0)).await.refusal(), (409, "proof_consumed"));
    market.mine(2).await;
    assert_eq!(market.fund(&job, &deposit.twin(0)).await.refusal(), (409, "already_funded"));
    market.run().await;
    assert_eq!((market.escrowed(), hashes(&market.node.received())), (BUDGET, vec![deposit.hash]));
}

#[tokio::test(start_paused = true)]
async fn a_deposit_that_its_payer_has_sent_opens_the_job_at_once_however_old() {
    for (is_twin, blocks) in [(false, 2), (true, 2), (false, 400)] {
        let market = Market::new().await;
        let (job, deposit) = market.post(json!({})).await;
        assert!(market.node.submit(&if is_twin { deposit.twin(0) } else { deposit.clone() }));
        market.mine(blocks).await;
        assert_eq!(market.fund(&job, &deposit).await.json["state"], "OPEN");
        market.run().await;
        assert_eq!((market.escrowed(), market.node.received().len()), (BUDGET, 0));
        market.assert_clean().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deposit_for_a_job_that_takes_none_is_not_sent_and_goes_back_if_its_payer_has_sent_it() {
    for (is_cancelled, why, kept) in [(true, "invalid_state", 0), (false, "already_funded", BUDGET)]
    {
        let market = Market::new().await;
        market.node.grant(anm_account(ESCROW), GAS);
        let (job, deposit) = market.post(json!({})).await;
        if is_cancelled {
            market.buyer.act(&job, "cancel").await;
        } else {
            market.fund(&job, &market.deposit(&job).await).await;
            market.mine(2).await;
        }
        assert_eq!(market.fund(&job, &deposit).await.refusal(), (409, why));
        assert!(market.node.pool().is_empty() && market.node.submit(&deposit));
        market.mine(2).await;
        assert_eq!(market.fund(&job, &deposit).await.refusal(), (409, why));
        market.run().await;
        let deposits = if is_cancelled { 1 } else { 2 };
        assert_eq!((market.escrowed(), market.spent()), (kept, kept + deposits * GAS));
        market.assert_clean().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_deposit_that_reverts_opens_nothing_and_another_may_follow() {
    let market = Market::new().await;
    let (job, deposit) = market.post(json!({})).await;
    market.node.revert(&deposit);
    market.fund(&job, &deposit).await;
    market.mine(2).await;
    let failed = market.fund(&job, &deposit).await;
    assert_eq!(failed.refusal(), (402, "invalid_exact_evm_transaction_failed"));
    let second = Signed::accepting(0, &failed.json["accepts"][0]);
    assert_eq!(market.fund(&job, &second).await.refusal(), PENDING);
    market.mine(2).await;
    assert_eq!((&*market.state(&job).await, market.spent()), ("OPEN", BUDGET + 2 * GAS));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_deposit_that_a_miner_takes_after_its_successor_goes_back() {
    let market = Market::new().await;
    market.node.grant(anm_account(ESCROW), GAS);
    let (job, first) = market.post(json!({})).await;
    market.fund(&job, &first).await;
    market.expire().await;
    assert_eq!(market.fund(&job, &market.deposit(&job).await).await.refusal(), PENDING);
    market.mine(2).await;
    market.node.force(&first);
    market.mine(2).await;
    pass(100).await;
    market.run().await;
    assert_eq!(market.state(&job).await, "OPEN");
    assert_eq!((market.escrowed(), market.spent()), (BUDGET, BUDGET + 2 * GAS));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn no_worker_is_paid_from_a_deposit_that_a_reorg_undoes() {
    let market = Market::new().await;
    market.open(json!({})).await;
    let (job, deposit) = market.post(at_once()).await;
    market.fund(&job, &deposit).await;
    market.mine(2).await;
    market.worker.deliver(&job, json!({})).await;
    market.node.reorg(2, false);
    pass(20).await;
    market.expire().await;
    assert_eq!((&*market.state(&job).await, market.sent_from(ESCROW).len()), ("REVERSED", 0));
    assert_eq!(market.escrowed(), BUDGET);
    market.assert_clean().await;
}
