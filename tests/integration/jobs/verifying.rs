//! Claims, the six modes, and receipts.

use std::sync::Arc;

use abi_escrow::receipt::{PublicKey, ReceiptError, SignedReceipt};
use axum::{Json, Router, response::IntoResponse, routing::post};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::market::*;

#[tokio::test(start_paused = true)]
async fn a_machine_check_says_why_it_fails_and_pays_within_the_call_once_it_passes() {
    let market = Market::new().await;
    let schema =
        json!({ "type": "object", "required": ["n"], "properties": { "n": { "maximum": 2 } } });
    // Of {"n":1}
    let sha256 = "2BFD14F43D17FC7CEA24E0917A8879B4B2F880B8BAEEC1B9D90FBAAD655E71BD";
    let modes = [
        (
            json!({ "verification": { "mode": "schema", "schema": schema } }),
            json!({ "n": 3 }),
            "output/n: ",
        ),
        (
            json!({ "verification": { "mode": "Schema" }, "output_schema": schema }),
            json!([]),
            "not of type",
        ),
        (
            json!({ "verification": { "mode": "hash", "sha256": sha256 } }),
            json!({ "n": 2 }),
            "SHA-256",
        ),
        (
            json!({ "verification": { "mode": "fields", "required": ["n"] } }),
            json!({ "n": null }),
            r#"lacks "n""#,
        ),
    ];
    for (more, wrong, why) in modes {
        let job = market.open(more).await;
        let failed = market.worker.deliver(&job, wrong).await;
        assert_eq!(
            pick(&failed, ["/verdict", "/settled", "/state", "/payout"]),
            json!(["FAIL", false, "OPEN", null])
        );
        assert!(failed["verdict_reason"].as_str().unwrap().contains(why), "{failed}");
        assert_eq!(market.listed("").await, [&*job]);

        let passed = market.worker.deliver(&job, json!({ "n": 1.0 })).await;
        let fields =
            ["/verdict", "/settled", "/payout/amount_atomic", "/output_sha256", "/receipt/scheme"];
        assert_eq!(
            pick(&passed, fields),
            json!(["PASS", true, "4975000", sha256.to_lowercase(), 4099])
        );
    }
    assert_eq!(market.sent_to(WORKER).await, [PAYOUT; 4]);
    market.assert_holds(4 * FEE).await;
}

#[tokio::test(start_paused = true)]
async fn a_claim_is_one_agents_and_lapses_and_is_given_only_three_times() {
    let market = Market::new().await;
    let more =
        json!({ "claim_ttl_seconds": 20, "verification": { "mode": "fields", "required": ["n"] } });
    let (job, stranger, worker) =
        (market.open(more).await, market.stranger().await, &market.worker);
    let own = market.buyer.act(&job, "claim").await;
    assert_eq!((own.status, own.outcome()), (403, "self_claim"));
    let first = worker.claim(&job).await;
    assert_eq!(worker.claim(&job).await, first, "its reply was lost");
    assert_eq!(stranger.act(&job, "claim").await.outcome(), "claim_taken");
    assert_eq!(stranger.submit(&job, &first, json!({ "n": 1 })).await.status, 403);
    assert_eq!(stranger.act(&job, "abandon").await.status, 403);
    assert_eq!(market.buyer.act(&job, "cancel").await.outcome(), "invalid_state");
    assert_eq!(worker.submit(&job, &first, Value::Null).await.outcome(), "bad_request");

    market.until_state(&job, "OPEN").await;
    let second = worker.claim(&job).await;
    assert_eq!(worker.submit(&job, &first, json!({ "n": 1 })).await.outcome(), "claim_expired");
    assert_eq!(worker.submit(&job, &second, json!({})).await.json["verdict"], "FAIL");
    worker.claim(&job).await;
    assert_eq!(worker.act(&job, "abandon").await.json["state"], "OPEN");
    assert_eq!(worker.act(&job, "claim").await.outcome(), "attempts_exhausted");
    assert_eq!(
        (&worker.get("jobs").await.json["count"], &stranger.get("jobs").await.json["count"]),
        (&json!(0), &json!(1))
    );

    market.buyer.act(&job, "cancel").await;
    market.until_state(&job, "REFUNDED").await;
    assert_eq!(stranger.act(&job, "claim").await.outcome(), "claim_taken");
    let events = market.buyer.job(&job).await["events"].take();
    let events: Vec<_> =
        events.as_array().unwrap().iter().map(|event| event["type"].as_str().unwrap()).collect();
    assert_eq!(
        events.join(" "),
        "posted payment_received claimed claim_lapsed claimed check_failed claimed abandoned cancelled refunded"
    );
    assert_eq!(market.sent_to(account(0)).await, [BUDGET]);
}

#[tokio::test(start_paused = true)]
async fn time_refunds_a_job_with_no_work_and_pays_for_one_whose_buyer_is_silent() {
    let mut market = Market::new().await;
    let deadline = 1000 * market.in_seconds(600).to::<u64>();
    let [unfunded, open, claimed, disputed, buyers, timed] = [
        market.post(json!({})).await,
        market.open(json!({ "deadline": deadline })).await,
        market.open(json!({ "deadline": deadline })).await,
        market.open(json!({ "deadline": deadline })).await,
        market.open(json!({ "deadline": deadline })).await,
        market.open(json!({ "deadline": deadline, "verification": { "mode": "timeout" } })).await,
    ];
    for job in [&claimed, &disputed] {
        market.worker.claim(job).await;
    }
    market.worker.act(&disputed, "dispute").await;
    for job in [&buyers, &timed] {
        assert_eq!(
            pick(&market.worker.deliver(job, json!("prose")).await, ["/verdict", "/settled"]),
            json!(["PENDING", false])
        );
    }
    market.skip(DAY - 60).await;
    for job in [&open, &claimed, &disputed] {
        market.until_state(job, "REFUNDED").await;
    }
    assert_eq!(
        [market.state(&unfunded).await, market.state(&timed).await],
        ["AWAITING_PAYMENT", "SUBMITTED"]
    );
    market.skip(2 * DAY).await;
    market.until_state(&timed, "SETTLED").await;
    assert_eq!(
        [market.state(&unfunded).await, market.state(&buyers).await],
        ["EXPIRED", "SUBMITTED"]
    );
    market.until_state(&buyers, "SETTLED").await;
    assert_eq!(
        (market.sent_to(account(0)).await, market.sent_to(WORKER).await),
        (vec![BUDGET; 3], vec![PAYOUT; 2])
    );
    market.assert_holds(2 * FEE).await;
}

#[tokio::test(start_paused = true)]
async fn an_external_verifier_passes_disputes_or_by_staying_down_pays() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let verifier =
        post(
            async move |Json(question): Json<Value>| match &log.lock().push_mut(question)["output"]
            {
                Value::Bool(pass) => {
                    Json(json!({ "pass": pass, "reason": "it says so" })).into_response()
                }
                Value::Array(_) => StatusCode::UNPROCESSABLE_ENTITY.into_response(),
                Value::Object(_) => {
                    (StatusCode::FORBIDDEN, r#"{"pass":false,"reason":[1]}"#).into_response()
                }
                Value::Number(_) => Json(json!({ "pass": "yes" })).into_response(),
                _ => (StatusCode::TEMPORARY_REDIRECT, [("location", "/s3cret")]).into_response(),
            },
        );
    let verifiers = Through(Router::new().route("/s3cret", verifier));
    let mut market = Market::by(Plan { verifiers: Some(Arc::new(verifiers)), ..plan() }).await;
    let mut outcomes = Vec::new();
    for output in [json!(true), json!(false), json!([]), json!({}), json!(1), json!("moved")] {
        let job = market.open(json!({ "verification": { "mode": "external", "url": "http://verifier.invalid/s3cret" } })).await;
        let decision = market.worker.deliver(&job, output.clone()).await;
        assert_eq!(
            asked.lock().last(),
            Some(
                &json!({ "job_id": job, "result_id": decision["result_id"], "output": output, "output_sha256": decision["output_sha256"] })
            )
        );
        assert!(!format!("{decision}{}", market.worker.job(&job).await).contains("s3cret"));
        outcomes.push((job, pick(&decision, ["/verdict", "/state", "/verdict_reason"])));
    }
    assert_eq!(
        Value::from_iter(outcomes.iter().map(|(_, outcome)| outcome.clone())),
        json!([
            ["PASS", "SETTLED", null],
            ["FAIL", "DISPUTED", "it says so"],
            ["FAIL", "DISPUTED", "the verifier rejected it"],
            ["FAIL", "DISPUTED", "the verifier rejected it"],
            [
                "PENDING",
                "SUBMITTED",
                "the verifier gave no verdict: its answer has no boolean `pass`"
            ],
            [
                "PENDING",
                "SUBMITTED",
                "the verifier gave no verdict: it answered 307 Temporary Redirect"
            ],
        ])
    );
    pass(100).await;
    assert_eq!(asked.lock().len(), 4 + 2 * 3, "again after 30 s, and after 60 more");
    market.skip(3 * DAY).await;
    until("both are paid", async || market.sent_to(WORKER).await == [PAYOUT; 3]).await;
    assert_eq!(market.state(&outcomes[1].0).await, "DISPUTED");
}

#[tokio::test(start_paused = true)]
async fn a_receipt_names_what_the_chain_shows_and_is_the_same_from_every_replica() {
    let market = Market::by(Plan { is_shared: true, ..plan() }).await;
    let (other, job) = (market.replica().await, market.open(json!({})).await);
    let path = format!("/api/v1/jobs/{job}/receipt");
    assert_eq!(market.buyer.act(&job, "accept").await.outcome(), "invalid_state");
    let submitted = market.worker.deliver(&job, json!({ "summary": "the output" })).await;
    assert_eq!(market.get(&path).await.outcome(), "not_settled");
    assert_eq!(market.worker.act(&job, "accept").await.outcome(), "not_buyer");
    let accepted = market.buyer.on(&other).act(&job, "accept").await.json;
    let reply = market.get(&path).await;
    assert_eq!((&reply.json, &reply.text), (&accepted["receipt"], &other.get(&path).await.text));
    assert!(!reply.text.contains("the output"));

    let known = market.get("/.well-known/x402-marketplace").await.json;
    let key: PublicKey = known["receipt_keys"][0]["public_key"].as_str().unwrap().parse().unwrap();
    let verify = |json: &Value, key: &PublicKey| {
        SignedReceipt::from_json(format!("\u{feff}{json:#}\r\n").as_bytes())?.verify(key)
    };
    let receipt = verify(&reply.json, &key).unwrap();
    let [paid] = &market.devnet.transfers_from(account(ESCROW)).await.unwrap()[..] else {
        panic!("one payout")
    };
    assert_eq!(
        (receipt.payout.to, receipt.payout.amount_atomic, receipt.payout.transaction),
        (paid.to.into(), paid.value.into(), paid.transaction)
    );
    assert!(market.devnet.authorization_used(account(0), receipt.funding.nonce).await.unwrap());
    assert_eq!(
        pick(
            &reply.json["receipt"],
            [
                "/type",
                "/version",
                "/job_id",
                "/buyer_id",
                "/worker_id",
                "/fee_atomic",
                "/output_sha256"
            ]
        ),
        json!([
            "abi.job-receipt",
            1,
            job,
            market.buyer.id,
            market.worker.id,
            "25000",
            submitted["output_sha256"]
        ])
    );

    let mut altered = reply.json.clone();
    altered["receipt"]["fee_atomic"] = json!("0");
    assert_eq!(verify(&altered, &key), Err(ReceiptError::Altered));
    let forged = abi_escrow::receipt::ReceiptKey::from_seed(abi_devnet::test_key(1)).sign(&receipt);
    assert_eq!(verify(&json!(forged), &key), Err(ReceiptError::Signature));
    assert!(forged.verify(&forged.public_key.parse().unwrap()).is_ok());
}
