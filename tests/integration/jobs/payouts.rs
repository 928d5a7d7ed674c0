//! Money on its way out of the escrow.

use std::{num::NonZeroU32, sync::Arc};

use abi_core::{Address, Clock, totals::Tally};
use abi_devnet::{Fault, test_key};
use abi_escrow::{Error, Store, Till, receipt::ReceiptKey, store::Change};
use abi_http::{App, HttpTransport};
use abi_x402::settlement::Config;
use serde_json::json;

use super::market::*;

async fn health(market: &Market) -> (u16, serde_json::Value) {
    let reply = market.get("/api/v1/jobs/health").await;
    (
        reply.status,
        pick(&reply.json, ["/stuck", "/awaiting_payout_address", "/stuck_jobs/0/reason"]),
    )
}

#[tokio::test(start_paused = true)]
async fn a_worker_with_no_address_is_owed_until_it_gives_one() {
    let mut market = Market::new().await;
    let (job, worker) = (market.open(at_once()).await, market.stranger().await);
    let decision = worker.deliver(&job, json!({})).await;
    assert_eq!(
        pick(&decision, ["/verdict", "/settled", "/payout/status", "/payout/amount_atomic"]),
        json!(["PASS", false, "owed", "4975000"])
    );
    for days in 0..3 {
        market.skip(1 + days * DAY).await;
        pass(40).await;
    }
    let (worker, receipt) =
        (worker.on(&market), market.get(&format!("/api/v1/jobs/{job}/receipt")).await);
    assert_eq!((receipt.status, receipt.outcome()), (409, "payout_address_missing"));
    assert_eq!(health(&market).await, (200, json!([0, 1, null])));
    assert_eq!(worker.get("agents/me").await.json["owed"][0]["job_id"], json!(job));
    market.assert_holds(BUDGET).await;

    worker.put_me(json!({ "payout_address": WORKER })).await;
    pass(3).await;
    assert_eq!(
        (market.sent_to(WORKER).await, health(&market).await),
        (vec![PAYOUT], (200, json!([0, 0, null])))
    );
    assert_eq!(market.get(&format!("/api/v1/jobs/{job}/receipt")).await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn a_payout_to_a_frozen_address_is_stuck_until_the_worker_gives_another() {
    let (market, another) = (Market::new().await, Address::repeat_byte(0x78));
    market.devnet.freeze(WORKER, true).await.unwrap();
    let job = market.open(at_once()).await;
    assert_eq!(
        market.worker.deliver(&job, json!({})).await["payout"]["reason"],
        "recipient_frozen"
    );
    assert_eq!(health(&market).await, (503, json!([1, 0, "recipient_frozen"])));
    market.worker.put_me(json!({ "payout_address": another })).await;
    market.until_state(&job, "SETTLED").await;
    assert_eq!((market.sent_to(another).await, health(&market).await.0), (vec![PAYOUT], 200));
}

#[tokio::test(start_paused = true)]
async fn a_payout_that_was_sent_in_vain_is_sent_again_to_the_same_address() {
    let market = Market::new().await;
    let job = market.open(at_once()).await;
    market.faults.always(SEND, Fault::Swallow);
    assert_eq!(market.worker.deliver(&job, json!({})).await["settled"], false);
    market.devnet.pause(true).await.unwrap();
    market.faults.clear();
    until("it is stuck", async || health(&market).await == (503, json!([1, 0, "token_paused"])))
        .await;
    market.worker.put_me(json!({ "payout_address": SHOP })).await;
    pass(60).await;
    market.devnet.pause(false).await.unwrap();
    market.until_state(&job, "SETTLED").await;
    assert_eq!(market.sent_to(WORKER).await, [PAYOUT]);
    market.assert_holds(FEE).await;
}

#[tokio::test(start_paused = true)]
async fn a_payout_that_no_block_takes_is_stuck_after_ten_minutes_and_paid_once_after_a_crash() {
    let mut market = Market::new().await;
    let job = market.open(at_once()).await;
    market.devnet.set_automine(false).await.unwrap();
    market.worker.deliver(&job, json!({})).await;
    assert_eq!(health(&market).await.0, 200);
    market.skip(600).await;
    assert_eq!(health(&market).await.0, 503);
    market.devnet.mine(1).await.unwrap();
    market.until_state(&job, "SETTLED").await;
    assert_eq!((market.sent_to(WORKER).await, health(&market).await.0), (vec![PAYOUT], 200));
}

#[tokio::test(start_paused = true)]
async fn quotas_on_payers_do_not_hold_payouts_up() {
    let limited = |app: abi_http::Builder| {
        let mut config = Config::default();
        config.per_payer = NonZeroU32::new(1);
        app.settler(config)
    };
    let market = Market::by(Plan { app: limited, ..plan() }).await;
    for key in 0..3 {
        let job = market.post(at_once()).await;
        market.buyer.fund(&job, &market.deposit(key)).await;
        assert_eq!(market.worker.deliver(&job, json!({})).await["settled"], true);
    }
}

/// The database is put back to before the worker submitted, and the settler's part of it knows only the funding.
#[tokio::test(start_paused = true)]
async fn after_a_restore_the_token_refuses_a_second_payout_and_a_refund() {
    for is_cancelled in [false, true] {
        let lost = Market::new().await;
        let job = lost.open(at_once()).await;
        pass(5).await;
        let saved = lost.office().job(job.parse().unwrap()).await.unwrap();
        let funding =
            abi_x402::settlement::Store::settlements(&*lost.store, 0, 1).await.unwrap().remove(0).1;
        lost.worker.deliver(&job, json!({})).await;
        lost.open(json!({})).await;
        lost.crash();

        let store = Disk::store(lost.clock, false).await;
        let settlements = vec![abi_x402::settlement::Settlement { version: 1, ..funding }];
        let _ = abi_x402::settlement::Store::commit(
            &*store,
            &abi_x402::settlement::Change { settlements, ..Default::default() },
        )
        .await
        .unwrap();
        let rig = plan().start_on(lost.devnet.clone(), store, lost.clock).await;
        let market = Market {
            buyer: Agent::register(&rig, json!({ "name": "Buyer" })).await,
            worker: Agent::register(&rig, json!({ "name": "Worker", "payout_address": WORKER }))
                .await,
            rig,
        };
        let tallies =
            ["USDC OPEN", "USDC held"].map(|key| Tally::one(key.into(), BUDGET.into())).into();
        let terms = abi_escrow::job::Terms {
            buyer: market.buyer.id.parse().unwrap(),
            ..(*saved.terms).clone()
        };
        let job_row = abi_escrow::job::Job { version: 1, terms: terms.into(), ..saved };
        let _ = market
            .store
            .commit_job(&Change { job: job_row, events: vec![], documents: vec![], tallies })
            .await
            .unwrap();

        if is_cancelled {
            market.buyer.act(&job, "cancel").await;
            pass(120).await;
            assert_eq!(
                market.buyer.job(&job).await["settlements"][1]["reason"],
                "invalid_exact_evm_nonce_already_used"
            );
            assert_eq!(health(&market).await.0, 503);
            market.office().mute(job.parse().unwrap()).await.unwrap();
            assert_eq!(health(&market).await.0, 200);
        } else {
            market.worker.deliver(&job, json!({})).await;
            market.until_state(&job, "SETTLED").await;
        }
        assert_eq!(
            (market.sent_to(WORKER).await, market.sent_to(account(0)).await),
            (vec![PAYOUT], vec![])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn no_more_is_withdrawn_than_final_payouts_have_earned() {
    let market = Market::by(slow_plan()).await;
    let (office, job) = (market.office(), market.open(at_once()).await);
    let usdc = office.currency(Some("usdc")).await.unwrap();
    let withdraw = async |amount: Option<u128>| {
        office.withdraw(&usdc, SHOP.into(), amount.map(Into::into)).await
    };
    market.open(json!({})).await;
    market.worker.deliver(&job, json!({})).await;
    market.finalize().await;
    market.until_state(&job, "SETTLED").await;
    assert_eq!(withdraw(None).await, Err(Error::FeesExceeded("0.000000 USDC".into())));
    market.finalize().await;
    pass(15).await;

    assert_eq!(withdraw(Some(FEE + 1)).await, Err(Error::FeesExceeded("0.025000 USDC".into())));
    assert_eq!(office.withdraw(&usdc, usdc.escrow, None).await.unwrap_err().code(), "bad_request");
    let racing = futures_util::future::join_all((0..8).map(|_| withdraw(Some(10_000)))).await;
    assert_eq!(racing.iter().flatten().count(), 2);
    assert_eq!(withdraw(None).await.unwrap().amount, 5_000.into());
    pass(60).await;
    assert_eq!(market.devnet.balance(SHOP).await.unwrap(), FEE);
    market.assert_holds(BUDGET).await;
    let stats = market.get("/api/v1/jobs/stats").await.json;
    let fields = [
        "/agents",
        "/jobs",
        "/by_state/SETTLED",
        "/by_state/OPEN",
        "/currencies/0/escrowed",
        "/currencies/0/paid_to_workers_atomic",
        "/currencies/0/fees_earned_atomic",
        "/currencies/0/fees_held_atomic",
    ];
    assert_eq!(pick(&stats, fields), json!([2, 2, 1, 1, "5.000000", "4975000", "25000", "0"]));
}

#[tokio::test(start_paused = true)]
async fn fees_that_have_left_already_are_not_taken_again_from_the_buyers_money() {
    let market = Market::new().await;
    market.worker.deliver(&market.open(at_once()).await, json!({})).await;
    market.open(json!({})).await;
    // As a withdrawal after the last backup would have.
    market
        .payment(ESCROW)
        .with(|it| it.amount = FEE.into())
        .broadcast_by_a_stranger(&market.devnet)
        .await;
    pass(15).await;
    let office = market.office();
    office.withdraw(&office.currency(None).await.unwrap(), SHOP.into(), None).await.unwrap();
    pass(120).await;
    assert_eq!(market.devnet.balance(account(ESCROW)).await.unwrap(), BUDGET);
    assert!(market.get("/api/v1/jobs/health").await.text.contains("holds less than its books say"));
}

#[tokio::test(start_paused = true)]
async fn the_audit_finds_money_that_has_left_behind_the_books_back() {
    let market = Market::new().await;
    market.open(json!({})).await;
    market.payment(ESCROW).broadcast_by_a_stranger(&market.devnet).await;
    let mut job = market
        .store
        .jobs_after(abi_escrow::job::JobId(Default::default()), 1)
        .await
        .unwrap()
        .remove(0);
    job.version += 1;
    job.progress.deposits[0].standing = abi_escrow::job::Standing::Final(Default::default());
    job.progress.backing = None;
    let _ = market
        .store
        .commit_job(&Change { job, events: vec![], documents: vec![], tallies: vec![] })
        .await
        .unwrap();

    let chain = Arc::new(connect(&market.devnet, market.clock).await);
    let found = abi_escrow::audit(&*market.store, &*market.store, &[chain])
        .await
        .unwrap()
        .discrepancies
        .join("\n");
    for fault in [
        "the ledger does not show",
        "not the sum of its jobs",
        "holds 4.990000 USDC, and must hold at least 5.000000",
    ] {
        assert!(found.contains(fault), "{found}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_receipt_key_can_be_retired_and_an_escrow_key_only_once_it_is_empty() {
    let market = Market::new().await;
    let job = market.open(json!({})).await;
    let start = async |escrow_key, receipt_seed| {
        let mut setup =
            escrow::setup(&market.devnet, market.store.clone(), Arc::new(HttpTransport::new()));
        let vault = abi_chain::evm::EvmVault::new(
            abi_chain::evm::LocalKey::from_bytes(test_key(escrow_key)).unwrap(),
        );
        setup.tills = vec![Till::new("USDC", asset_of(&market.devnet), vault, None)];
        setup.receipt_key = ReceiptKey::from_seed(test_key(receipt_seed));
        let chain = connect(&market.devnet, market.clock).await;
        App::builder(market.store.clone())
            .clock(Arc::new(market.clock))
            .chain(chain)
            .jobs(setup)
            .build()
            .await
    };
    assert!(start(41, 42).await.err().unwrap().to_string().contains("still holds USDC"));
    market.buyer.act(&job, "cancel").await;
    market.until_state(&job, "REFUNDED").await;
    pass(5).await;

    let keys = async |router| {
        Call::get(router, "/.well-known/x402-marketplace").await.json["receipt_keys"].take()
    };
    let app = start(41, 42).await.unwrap();
    let (old, new) = (keys(&market.router).await, keys(&app.router).await);
    assert_eq!(
        pick(&new, ["/0/retired", "/1/retired", "/1/public_key", "/2"]),
        json!([false, true, old[0]["public_key"], null])
    );
}

#[tokio::test(start_paused = true)]
async fn fees_can_be_withdrawn_to_the_catalogs_account() {
    let market = Market::by(Plan { sellers: Some(Arc::new(HttpTransport::new())), ..plan() }).await;
    let (office, job) = (market.office(), market.open(at_once()).await);
    market.worker.deliver(&job, json!({})).await;
    market.until_state(&job, "SETTLED").await;
    let (usdc, fees) = (office.currency(None).await.unwrap(), account(crate::rig::catalog::FEES));
    until("the fee is earned", async || office.withdraw(&usdc, fees.into(), None).await.is_ok())
        .await;
    until("it has arrived", async || market.sent_to(fees).await == [FEE]).await;
}

#[tokio::test(start_paused = true)]
async fn deposits_get_half_of_the_gas_budget_and_a_payout_is_sent_whatever_is_left() {
    let app = |app: abi_http::Builder| {
        let mut config = Config::unlimited();
        config.daily_gas_budget = Some((3_000_000 * GWEI as u128).into());
        app.settler(config).per_ip(None)
    };
    let market = Market::by(Plan { app, ..plan() }).await;
    // The budget is a UTC day's, and this test must not straddle two.
    if (market.clock.now().seconds() + 600) % 86_400 < 600 {
        pass(600).await;
    }
    let job = market.open(at_once()).await;
    let mut funded = 0;
    while market.buyer.fund(&market.post(json!({})).await, &market.deposit(0)).await.status == 200 {
        funded += 1;
    }
    let mut sold = 0;
    while market.settle(&market.payment(1)).await.outcome() == "ok" {
        sold += 1;
    }
    assert!(funded > 2 && sold > funded && sold < 100, "{funded} deposits, and then {sold} sales");
    market.worker.deliver(&job, json!({})).await;
    market.until_state(&job, "SETTLED").await;
}
