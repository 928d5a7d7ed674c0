//! Money on its way into the escrow.

use abi_devnet::Fault;
use abi_x402::wire::encode_header;
use serde_json::json;

use super::market::*;

#[tokio::test(start_paused = true)]
async fn a_job_is_funded_by_a_header_of_either_version_or_by_a_proof() {
    let market = Market::new().await;
    for form in 0..4 {
        let (job, payment) = (market.post(json!({})).await, market.deposit(form));
        let terms = market.buyer.act(&job, "fund").await;
        let offered = ["/accepts/0/scheme", "/accepts/0/amount", "/accepts/0/payTo"];
        let wanted = json!(["exact", "5000000", account(ESCROW).to_string()]);
        assert_eq!(
            (
                terms.status,
                pick(&terms.json, offered),
                pick(&terms.decoded("payment-required"), offered)
            ),
            (402, wanted.clone(), wanted)
        );
        let (v1, v2, path) = (
            &payment.v1()["paymentPayload"],
            &payment.v2()["paymentPayload"],
            format!("jobs/{job}/fund"),
        );
        let reply = match form {
            0 => market.buyer.fund(&job, &payment),
            1 => market.buyer.act(&job, "fund").header("x-payment", encode_header(v1)),
            2 => market.buyer.post(&path, json!({ "proof": v2 })),
            _ => market.buyer.post(&path, json!({ "proof": encode_header(v1).to_str().unwrap() })),
        }
        .await;
        assert_eq!(
            (&reply.json["state"], &reply.decoded("payment-response")["success"]),
            (&json!("OPEN"), &json!(true))
        );

        let again = market.buyer.fund(&job, &payment).await;
        assert_eq!(
            (again.status, again.outcome(), &again.decoded("payment-response")["success"]),
            (409, "already_funded", &json!(true))
        );
        assert_eq!(market.buyer.fund(&job, &market.deposit(5)).await.outcome(), "already_funded");
        let elsewhere = market.buyer.fund(&market.post(json!({})).await, &payment).await;
        assert_eq!((elsewhere.status, elsewhere.outcome()), (409, "proof_consumed"));
    }
    market.assert_holds(4 * BUDGET).await;
}

#[tokio::test(start_paused = true)]
async fn a_refused_payment_takes_nothing_and_keeps_no_other_out() {
    let market = Market::new().await;
    let job = market.post(json!({})).await;
    let mut forged = market.deposit(0);
    forged.transfer.from = account(1).into();
    for (payment, error) in [
        (
            market.deposit(0).with(|it| it.amount = (BUDGET + 1).into()),
            "invalid_exact_evm_payload_authorization_value_mismatch",
        ),
        (
            market.deposit(0).with(|it| it.to = SHOP.into()),
            "invalid_exact_evm_payload_recipient_mismatch",
        ),
        (market.deposit(ESCROW), "reserved_address"),
        (market.deposit(50), "insufficient_funds"),
        (forged, "invalid_exact_evm_payload_signature"),
    ] {
        let reply = market.buyer.fund(&job, &payment).await;
        assert_eq!(
            (reply.status, reply.outcome(), &reply.json["accepts"][0]["amount"]),
            (402, error, &json!("5000000"))
        );
    }
    assert_eq!(
        market.buyer.post(&format!("jobs/{job}/fund"), json!({ "proof": 7 })).await.outcome(),
        "bad_request"
    );
    assert_eq!(market.worker.fund(&job, &market.deposit(0)).await.outcome(), "not_buyer");
    market.assert_holds(0).await;
    assert_eq!(market.buyer.fund(&job, &market.deposit(0)).await.outcome(), "ok");
}

#[tokio::test(start_paused = true)]
async fn the_facilitator_moves_nothing_into_or_out_of_the_escrow() {
    let market = Market::new().await;
    market.open(json!({})).await;
    for payment in [market.deposit(0), market.payment(ESCROW)] {
        assert_eq!(market.verify(&payment).await.outcome(), "reserved_address");
        assert_eq!(market.settle(&payment).await.outcome(), "reserved_address");
    }
    market.assert_holds(BUDGET).await;
}

#[tokio::test(start_paused = true)]
async fn of_many_fundings_at_once_on_two_replicas_one_is_taken() {
    let market = Market::by(Plan { is_shared: true, ..plan() }).await;
    let (other, job) = (market.replica().await, market.post(json!({})).await);
    let buyers = [market.buyer.clone(), market.buyer.on(&other)];
    let replies =
        together((0..8).map(|key| buyers[key % 2].fund(&job, &market.deposit(key)))).await;
    assert_eq!(
        (count(&replies, "ok"), replies.iter().filter(|it| it.status == 409).count()),
        (1, 7)
    );
    pass(120).await;
    market.assert_holds(BUDGET).await;
    assert!(market.devnet.transfers_from(account(ESCROW)).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_payment_with_no_outcome_keeps_others_out_and_opens_the_job_with_nobody_waiting() {
    let mut market = Market::new().await;
    let (job, payment) = (market.post(json!({})).await, market.deposit(0));
    market.devnet.set_automine(false).await.unwrap();
    let pending = market.buyer.fund(&job, &payment).await;
    assert_eq!((pending.status, pending.outcome()), (503, "settlement_pending"));
    market.skip(120).await;
    assert_eq!(market.buyer.fund(&job, &market.deposit(1)).await.outcome(), "funding_in_progress");
    market.devnet.mine(1).await.unwrap();
    market.until_state(&job, "OPEN").await;
    market.assert_holds(BUDGET).await;
}

#[tokio::test(start_paused = true)]
async fn a_payment_that_lands_after_a_cancellation_or_the_deadline_goes_back() {
    for is_cancelled in [true, false] {
        let market = Market::new().await;
        let job =
            market.post(json!({ "deadline": 1000 * market.in_seconds(10).to::<u64>() })).await;
        market.faults.always(SEND, Fault::Swallow);
        let funding = market.buyer.fund(&job, &market.deposit(0)).spawn();
        pass(2).await;
        if is_cancelled {
            market.buyer.act(&job, "cancel").await;
        }
        market.until_state(&job, if is_cancelled { "CANCELLED" } else { "EXPIRED" }).await;
        market.faults.clear();
        let reply = funding.await.unwrap();
        assert_eq!((reply.status, &reply.json["state"]), (409, &json!("REFUNDING")));
        market.until_state(&job, "REFUNDED").await;
        assert_eq!(market.sent_to(account(0)).await, [BUDGET]);
        market.assert_holds(0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_payment_that_someone_sends_after_all_goes_back_to_its_own_payer() {
    let market = Market::new().await;
    let (job, first) = (market.post(at_once()).await, market.deposit(1));
    market.devnet.set_automine(false).await.unwrap();
    let funding = market.buyer.fund(&job, &first).spawn();
    market.until_pooled(1).await;
    market.faults.always(SEND, Fault::Swallow);
    let held = market.devnet.pending().await.unwrap();
    market.devnet.drop_pending().await.unwrap();
    market.devnet.set_automine(true).await.unwrap();
    market.devnet.freeze(account(1), true).await.unwrap();
    market.faults.clear();
    assert_eq!((held.len(), funding.await.unwrap().outcome()), (1, "payer_frozen"));

    assert_eq!(market.buyer.fund(&job, &market.deposit(0)).await.outcome(), "ok");
    market.devnet.freeze(account(1), false).await.unwrap();
    first.broadcast_by_a_stranger(&market.devnet).await;
    until("it is back", async || market.sent_to(account(1)).await == [BUDGET]).await;
    assert_eq!(market.worker.deliver(&job, json!({})).await["settled"], true);
    market.assert_holds(FEE).await;
}

#[tokio::test(start_paused = true)]
async fn a_funding_that_a_reorg_takes_away_pays_nobody_from_other_jobs() {
    let market = Market::by(slow_plan()).await;
    market.open(json!({})).await;
    market.finalize().await;
    let (idle, done) = (market.post(json!({})).await, market.post(at_once()).await);
    let (height, payments) =
        (market.devnet.block_number().await.unwrap(), [market.deposit(1), market.deposit(2)]);
    for (job, payment) in [&idle, &done].into_iter().zip(&payments) {
        market.buyer.fund(job, payment).await;
    }
    assert_eq!(
        market.worker.deliver(&done, json!({})).await["payout"]["reason"],
        "the funding is not final yet"
    );

    market.faults.always(SEND, Fault::Swallow);
    market.devnet.reorg(market.devnet.block_number().await.unwrap() - height).await.unwrap();
    for payment in payments {
        payment.with(|it| it.to = SHOP.into()).broadcast_by_a_stranger(&market.devnet).await;
    }
    market.faults.clear();
    market.until_state(&idle, "AWAITING_PAYMENT").await;
    market.until_state(&done, "REVERSED").await;
    market.finalize().await;
    pass(30).await;
    assert_eq!(market.get("/api/v1/jobs/health").await.status, 503);
    market.assert_holds(BUDGET).await;

    assert_eq!(market.buyer.fund(&done, &market.deposit(3)).await.json["state"], "SETTLING");
    market.finalize().await;
    market.until_state(&done, "SETTLED").await;
    assert_eq!(
        (market.sent_to(WORKER).await, market.get("/api/v1/jobs/health").await.status),
        (vec![PAYOUT], 200)
    );
}
