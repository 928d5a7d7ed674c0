//! Who can undo what, once work has been seen.

use abi_escrow::{Error, job::Resolution};
use serde_json::json;

use super::market::*;

async fn submitted(market: &Market) -> String {
    let job = market.open(json!({})).await;
    market.worker.deliver(&job, json!({ "summary": "done" })).await;
    job
}

#[tokio::test(start_paused = true)]
async fn a_buyer_who_has_seen_the_work_cannot_get_the_money_back_alone() {
    let mut market = Market::new().await;
    let (job, stranger) = (submitted(&market).await, market.stranger().await);
    assert_eq!(stranger.act(&job, "dispute").await.outcome(), "not_party");
    let disputed = market
        .buyer
        .post(&format!("jobs/{job}/dispute"), json!({ "reason": "it is thin" }))
        .await
        .json;
    assert_eq!(pick(&disputed, ["/state", "/dispute/reason"]), json!(["DISPUTED", "it is thin"]));
    assert!(!stranger.job(&job).await.to_string().contains("it is thin"));
    for (action, error) in [
        ("cancel", "invalid_state"),
        ("refund", "not_claim_holder"),
        ("abandon", "not_claim_holder"),
    ] {
        assert_eq!(market.buyer.act(&job, action).await.outcome(), error);
    }
    assert_eq!(market.worker.act(&job, "abandon").await.outcome(), "invalid_state");
    market.skip(100 * DAY).await;
    let health = market.get("/api/v1/jobs/health").await;
    assert_eq!(
        (health.status, &health.json["disputes"], &*market.state(&job).await),
        (200, &json!(1), "DISPUTED")
    );

    assert_eq!(market.worker.act(&job, "refund").await.outcome(), "ok");
    market.until_state(&job, "REFUNDED").await;
    assert_eq!(market.sent_to(account(0)).await, [BUDGET]);
    assert_eq!(market.get("/api/v1/jobs/health").await.json["disputes"], 0);
    market.assert_holds(0).await;
}

#[tokio::test(start_paused = true)]
async fn a_dispute_does_not_keep_the_worker_from_submitting_and_ends_when_the_buyer_accepts() {
    let market = Market::new().await;
    let job = market.open(at_once()).await;
    let claim = market.worker.claim(&job).await;
    market.buyer.act(&job, "dispute").await;
    assert_eq!(market.worker.submit(&job, &claim, json!({})).await.json["state"], "DISPUTED");
    assert_eq!(market.buyer.act(&job, "accept").await.json["settled"], true);
    assert_eq!(market.buyer.act(&job, "accept").await.json["settled"], true, "its reply was lost");
    for party in [&market.buyer, &market.worker] {
        assert_eq!(party.act(&job, "dispute").await.status, 409);
    }
    assert_eq!(market.worker.act(&job, "refund").await.status, 409);
    assert_eq!(market.sent_to(WORKER).await, [PAYOUT]);
}

#[tokio::test(start_paused = true)]
async fn the_operator_pays_refunds_or_splits_and_a_remainder_waits_until_the_first_part_is_final() {
    let market = Market::by(slow_plan()).await;
    let (office, mut jobs) = (market.office(), Vec::new());
    for resolution in [Resolution::Pay, Resolution::Refund, Resolution::Split(1_500_000.into())] {
        let job = submitted(&market).await;
        let id = job.parse().unwrap();
        assert!(matches!(office.resolve(id, resolution).await, Err(Error::InvalidState(_))));
        market.worker.act(&job, "dispute").await;
        for part in [0, PAYOUT + 1] {
            assert_eq!(
                office.resolve(id, Resolution::Split(part.into())).await.unwrap_err().code(),
                "bad_request"
            );
        }
        office.resolve(id, resolution).await.unwrap();
        assert!(matches!(
            office.resolve(id, Resolution::Refund).await,
            Err(Error::InvalidState(_))
        ));
        jobs.push(job);
    }
    pass(60).await;
    market.assert_holds(3 * BUDGET).await;

    market.finalize().await;
    pass(60).await;
    let mut earned = market.sent_to(WORKER).await;
    earned.sort();
    assert_eq!((earned, market.sent_to(account(0)).await), (vec![1_500_000, PAYOUT], vec![BUDGET]));
    market.finalize().await;
    market.until_state(&jobs[2], "SPLIT").await;
    assert_eq!(market.sent_to(account(0)).await, [BUDGET, 3_500_000]);
    let receipt =
        market.get(&format!("/api/v1/jobs/{}/receipt", jobs[2])).await.json["receipt"].take();
    assert_eq!(
        pick(&receipt, ["/state", "/payout/amount_atomic", "/refund/amount_atomic", "/fee_atomic"]),
        json!(["SPLIT", "1500000", "3500000", "0"])
    );
    assert_eq!(market.get(&format!("/api/v1/jobs/{}/receipt", jobs[1])).await.status, 409);
    market.assert_holds(FEE).await;
}
