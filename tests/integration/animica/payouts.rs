//! ANM on its way out of the escrow, and who pays the chain for that.

use abi_core::ledger::EntryKind;
use abi_escrow::{Error, job::Resolution, receipt::SignedReceipt};
use serde_json::json;

use super::market::*;
use crate::jobs::market as evm;

#[tokio::test(start_paused = true)]
async fn a_job_is_paid_from_its_own_fee_and_has_a_receipt() {
    let market = Market::new().await;
    let (job, payout) = market.delivered().await;
    market.run().await;
    assert_eq!(market.state(&job).await, "SETTLED");
    assert_eq!((market.node.balance(WORKER), market.escrowed()), (PAYOUT, JOB_FEE - GAS));
    assert_eq!(market.ledger(EntryKind::Gas).await, [GAS]);
    market.assert_clean().await;

    let known = market.get("/.well-known/x402-marketplace").await.json;
    let key = known["receipt_keys"][0]["public_key"].as_str().unwrap().parse().unwrap();
    let file = market.get(&format!("/api/v1/jobs/{job}/receipt")).await.text;
    let receipt = SignedReceipt::from_json(file.as_bytes()).unwrap().verify(&key).unwrap();
    assert_eq!((receipt.network, receipt.fee_atomic), (DEVNET.network(), JOB_FEE.into()));
    assert_eq!(
        (receipt.funding.from, receipt.payout.to, receipt.payout.transaction),
        (anm_account(0), WORKER, payout.hash)
    );
}

#[tokio::test(start_paused = true)]
async fn earned_fees_pay_the_chain_for_a_refund_and_a_split() {
    let market = Market::new().await;
    market.delivered().await;
    let (refunded, split) = (market.open(json!({})).await, market.open(json!({})).await);
    market.buyer.act(&refunded, "cancel").await;
    market.worker.claim(&split).await;
    assert_eq!(market.buyer.act(&split, "dispute").await.outcome(), "ok");
    market.office().resolve(split.parse().unwrap(), Resolution::Split(ANM.into())).await.unwrap();
    market.run().await;
    assert_eq!([market.state(&refunded).await, market.state(&split).await], ["REFUNDED", "SPLIT"]);
    assert_eq!(
        (market.node.balance(WORKER), market.spent(), market.escrowed()),
        (PAYOUT + ANM, BUDGET + ANM + 3 * GAS, JOB_FEE - 4 * GAS)
    );
    let receipt = market.get(&format!("/api/v1/jobs/{split}/receipt")).await.json;
    assert_eq!(
        pick(&receipt["receipt"], ["/payout/amount_atomic", "/refund/amount_atomic", "/refund/to"]),
        json!([ANM.to_string(), (BUDGET - ANM).to_string(), anm_account(0)])
    );
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn one_worker_is_paid_on_each_network_at_its_address_there() {
    let market = Market::new().await;
    let (in_usdc, in_anm) = (market.jobs.open(at_once()).await, market.open(at_once()).await);
    for job in [&in_anm, &in_usdc] {
        market.worker.deliver(job, json!({})).await;
    }
    market.run().await;
    assert_eq!(
        (market.node.balance(WORKER), market.sent_to(evm::WORKER).await),
        (PAYOUT, vec![evm::PAYOUT])
    );
    let me = market.worker.get("agents/me").await.json;
    assert_eq!(me["payout_addresses"], json!([WORKER, evm::WORKER.to_string()]));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn a_worker_with_only_an_evm_address_is_owed_until_it_gives_one_here() {
    let market = Market::new().await;
    let (job, worker) = (market.open(at_once()).await, market.stranger().await);
    worker.put_me(json!({ "payout_address": evm::WORKER })).await;
    assert_eq!(worker.deliver(&job, json!({})).await["payout"]["status"], "owed");
    assert_eq!(worker.put_me(json!({ "payout_address": anm_account(ESCROW) })).await.status, 400);
    assert!(market.sent_from(ESCROW).is_empty());
    worker.put_me(json!({ "payout_address": WORKER })).await;
    market.run().await;
    assert_eq!(market.node.balance(WORKER), PAYOUT);
}

#[tokio::test(start_paused = true)]
async fn a_refund_that_no_fee_covers_waits_for_the_operators_money() {
    let market = Market::new().await;
    let (job, _) = (market.open(json!({})).await, market.open(json!({})).await);
    market.buyer.act(&job, "cancel").await;
    market.run().await;
    let (why, escrow) = (market.stuck().await.unwrap(), anm_account(ESCROW));
    assert!(why.ends_with(&format!("the operator must send some ANM to {escrow}")), "{why}");
    assert_eq!((market.escrowed(), market.sent_from(ESCROW).len()), (2 * BUDGET, 0));

    market.node.grant(escrow, GAS);
    until("the refund is sent", async || !market.node.pool().is_empty()).await;
    market.run().await;
    assert_eq!((&*market.state(&job).await, market.stuck().await), ("REFUNDED", None));
    assert_eq!((market.escrowed(), market.spent()), (BUDGET, BUDGET + 2 * GAS));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn fees_are_withdrawn_net_of_chain_fees() {
    let market = Market::new().await;
    market.open(json!({})).await;
    market.delivered().await;
    market.run().await;
    let (office, anm, net) = (market.office(), market.currency().await, JOB_FEE - 2 * GAS);
    let too_much = office.withdraw(&anm, OPERATOR, Some((net + 1).into())).await;
    assert!(matches!(too_much, Err(Error::FeesExceeded(_))));
    assert_eq!(office.withdraw(&anm, SHOP.into(), None).await.unwrap_err().code(), "bad_request");
    office.withdraw(&anm, OPERATOR, None).await.unwrap();
    market.run().await;
    assert_eq!((market.node.balance(OPERATOR), market.escrowed()), (net, BUDGET));
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn fees_that_are_being_withdrawn_do_not_pay_for_a_refund_too() {
    let market = Market::new().await;
    let (job, _) = (market.open(json!({})).await, market.open(json!({})).await);
    market.delivered().await;
    market.run().await;
    market.office().withdraw(&market.currency().await, OPERATOR, None).await.unwrap();
    until("the withdrawal is sent", async || !market.node.pool().is_empty()).await;
    market.buyer.act(&job, "cancel").await;
    pass(20).await;
    market.run().await;
    assert_eq!(market.escrowed(), 2 * BUDGET);
    assert!(market.stuck().await.unwrap().contains("the operator must send"));
}

#[tokio::test(start_paused = true)]
async fn a_payout_is_sent_as_the_same_bytes_across_crashes_and_replicas() {
    let mut market = Market::by(Plan { is_shared: true, ..evm::plan() }).await;
    let _replica = market.replica().await;
    let (job, payout) = market.delivered().await;
    for _ in 0..3 {
        market.crash();
        market.node.drop_pool();
        // A payout that was signed afresh would now have another window.
        market.node.mine(5);
        market.jobs.restart().await;
        pass(40).await;
        assert_eq!(market.pooled().hash, payout.hash);
    }
    market.run().await;
    assert!(market.node.times_received(&payout) > 3);
    assert_eq!((&*market.state(&job).await, market.node.balance(WORKER)), ("SETTLED", PAYOUT));
    assert_eq!(hashes(&market.sent_from(ESCROW)), [payout.hash]);
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn a_database_from_before_a_payout_does_not_pay_again_however_old_that_is() {
    for (blocks, is_cancelled) in [(1, false), (20, false), (600, false), (1, true), (600, true)] {
        let mut market = Market::new().await;
        market.open(json!({})).await;
        market.node.grant(anm_account(ESCROW), GAS + BUDGET);
        let job = market.open(at_once()).await;
        let backup = market.store.driver().copy().await;
        market.worker.deliver(&job, json!({})).await;
        market.crash();
        market.node.mine(blocks);

        market.jobs.rig.store = backup;
        market.jobs.restart().await;
        if is_cancelled {
            market.buyer.act(&job, "cancel").await;
            pass(5).await;
        } else {
            market.worker.deliver(&job, json!({})).await;
        }
        market.run().await;
        assert_eq!((market.node.balance(WORKER), market.sent_from(ESCROW).len()), (PAYOUT, 1));
        if is_cancelled {
            assert_eq!(market.stuck().await.unwrap(), "invalid_exact_evm_nonce_already_used");
        } else {
            assert_eq!(market.state(&job).await, "SETTLED");
            assert_eq!(market.ledger(EntryKind::Gas).await, [GAS]);
            market.assert_clean().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn nor_does_one_from_before_the_deposit() {
    let mut market = Market::new().await;
    market.open(json!({})).await;
    let (job, deposit) = market.post(at_once()).await;
    let backup = market.store.driver().copy().await;
    assert!(market.node.submit(&deposit));
    for restored in [None, Some(backup)] {
        if let Some(backup) = restored {
            market.crash();
            market.node.mine(600);
            market.jobs.rig.store = backup;
            market.jobs.restart().await;
        }
        market.mine(2).await;
        assert_eq!(market.fund(&job, &deposit).await.outcome(), "ok");
        market.worker.deliver(&job, json!({})).await;
        market.run().await;
        assert_eq!(market.state(&job).await, "SETTLED");
        assert_eq!((market.node.balance(WORKER), market.sent_from(ESCROW).len()), (PAYOUT, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_payout_that_a_reorg_undoes_is_not_joined_by_another() {
    for blocks in [1, 3] {
        let mut market = Market::new().await;
        market.open(json!({})).await;
        let job = market.open(at_once()).await;
        let backup = market.store.driver().copy().await;
        market.worker.deliver(&job, json!({})).await;
        market.crash();
        market.node.mine(blocks);
        market.jobs.rig.store = backup;
        market.jobs.restart().await;
        market.worker.deliver(&job, json!({})).await;
        pass(5).await;
        market.node.reorg(blocks, true);
        market.node.mine(1);
        market.run().await;
        assert_eq!((market.node.balance(WORKER), market.sent_from(ESCROW).len()), (PAYOUT, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn the_audit_finds_money_that_has_left_behind_the_books_back() {
    let market = Market::new().await;
    market.open(json!({})).await;
    let (_, transfer) = market.post(json!({})).await;
    market.node.force(&transfer.with(ESCROW, |it| (it.to, it.amount) = (transfer.from, ANM)));
    let found = market.audits().await.1.join("\n");
    assert!(found.contains("holds 3.999979000 ANM, and must hold at least 5.000000000"), "{found}");
}
