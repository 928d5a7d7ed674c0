//! Payouts that have expired, which only the operator may have signed afresh.

use abi_core::ledger::EntryKind;
use abi_x402::settlement::Discrepancy;
use serde_json::json;

use super::market::*;

impl Market {
    async fn reissue(&self, job: &str) -> usize {
        self.office().reissue(&*self.store, job.parse().unwrap()).await.unwrap()
    }

    async fn until_pooled(&self) -> Signed {
        until("a transfer is sent", async || !self.node.pool().is_empty()).await;
        self.pooled()
    }

    /// A job whose payout has expired.
    async fn expired(&self) -> (String, Signed) {
        let delivered = self.delivered().await;
        self.expire().await;
        delivered
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_payout_is_stuck_until_it_is_reissued_however_often() {
    let mut market = Market::new().await;
    let (job, _) = market.expired().await;
    for issues in 1..3 {
        market.jobs.skip(3600).await;
        market.run().await;
        assert!(market.stuck().await.unwrap().contains("waits for the operator to reissue it"));
        assert_eq!((market.sent_from(ESCROW).len(), market.node.balance(WORKER)), (issues, 0));
        assert_eq!(market.reissue(&job).await, 1);
        market.until_pooled().await;
        assert_eq!(market.reissue(&job).await, 0);
        if issues == 1 {
            market.expire().await;
        }
    }
    let last = market.pooled();
    market.run().await;
    assert_eq!((market.node.balance(WORKER), market.stuck().await), (PAYOUT, None));
    let receipt = market.get(&format!("/api/v1/jobs/{job}/receipt")).await.json;
    assert_eq!(receipt["receipt"]["payout"]["transaction"], json!(last.hash));
    assert_eq!(market.reissue(&job).await, 0);
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_payout_that_arrives_before_its_reissue_is_signed_is_the_only_one() {
    for confirmations in [1, 2] {
        let mut market = Market::new().await;
        market.open(json!({})).await;
        let (job, payout) = market.expired().await;
        market.crash();
        assert_eq!(market.reissue(&job).await, 1);
        market.node.force(&payout);
        market.node.mine(confirmations - 1);
        market.jobs.restart().await;
        pass(20).await;
        market.run().await;
        assert_eq!((&*market.state(&job).await, market.node.balance(WORKER)), ("SETTLED", PAYOUT));
        assert_eq!(hashes(&market.sent_from(ESCROW)), [payout.hash]);
        market.assert_clean().await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_expired_payout_that_arrives_after_its_reissue_is_booked_as_paid_twice() {
    let market = Market::new().await;
    market.open(json!({})).await;
    let (job, first) = market.expired().await;
    market.reissue(&job).await;
    market.run().await;
    market.node.force(&first);
    market.mine(FINAL).await;
    pass(200).await;
    assert_eq!((&*market.state(&job).await, market.node.balance(WORKER)), ("SETTLED", 2 * PAYOUT));
    assert_eq!(market.ledger(EntryKind::Payment).await, [BUDGET, BUDGET, PAYOUT, PAYOUT]);
    let (settler, escrow) = market.audits().await;
    assert_eq!(settler, [Discrepancy::PaidTwice(first.transfer().into())]);
    assert!(matches!(&escrow[..], [only] if only.starts_with("shortfall")), "{escrow:?}");
}

#[tokio::test(start_paused = true)]
async fn a_payout_that_reverts_waits_for_a_reissue_and_costs_two_chain_fees() {
    let market = Market::new().await;
    let (job, payout) = market.delivered().await;
    market.node.revert(&payout);
    market.mine(2).await;
    assert_eq!(market.reissue(&job).await, 0, "a reorg could still make a success of it");
    market.run().await;
    assert!(market.stuck().await.is_some() && market.sent_from(ESCROW).len() == 1);
    assert_eq!(market.reissue(&job).await, 1);
    market.run().await;
    assert_eq!((market.node.balance(WORKER), market.escrowed()), (PAYOUT, JOB_FEE - 2 * GAS));
    assert_eq!(market.ledger(EntryKind::Gas).await, [GAS, GAS]);
}

#[tokio::test(start_paused = true)]
async fn a_payout_that_can_still_arrive_is_not_reissued() {
    let market = Market::new().await;
    let (job, payout) = market.delivered().await;
    assert_eq!(market.reissue(&job).await, 0);
    // A reorg could still put it in its window.
    market.node.mine_empty(payout.valid_until + FINAL - 1 - market.node.height());
    pass(40).await;
    assert_eq!((market.reissue(&job).await, market.sent_from(ESCROW).len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn an_evm_payout_is_never_reissued() {
    use abi_core::Refusal;
    use abi_x402::settlement::{Change, Settlement, Status, Store};

    let market = Market::new().await;
    let job = market.jobs.open(at_once()).await;
    market.devnet.set_automine(false).await.unwrap();
    market.worker.deliver(&job, json!({})).await;
    market.crash();
    let (_, sent) = market.store.settlements(0, 2).await.unwrap().remove(1);
    let (status, reason) = (Status::Failed, Some(Refusal::Reverted));
    let settlements = vec![Settlement { version: sent.version + 1, status, reason, ..sent }];
    let failing = market.store.commit(&Change { settlements, ..Change::default() }).await;
    assert_eq!((failing.unwrap(), market.reissue(&job).await), (abi_core::Commit::Applied, 0));
}

#[tokio::test(start_paused = true)]
async fn an_expired_withdrawal_is_reissued() {
    let market = Market::new().await;
    market.delivered().await;
    market.run().await;
    let office = market.office();
    office.withdraw(&market.currency().await, OPERATOR, None).await.unwrap();
    market.until_pooled().await;
    assert_eq!(office.reissue_withdrawals(&*market.store).await, Ok(0));
    market.expire().await;
    market.run().await;
    assert_eq!((market.node.balance(OPERATOR), market.sent_from(ESCROW).len()), (0, 2));
    assert_eq!(office.reissue_withdrawals(&*market.store).await, Ok(1));
    market.until_pooled().await;
    market.run().await;
    assert_eq!((market.node.balance(OPERATOR), market.escrowed()), (JOB_FEE - 2 * GAS, 0));
    assert!(abi_escrow::Store::open_withdrawals(&*market.store).await.unwrap().is_empty());
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn an_expired_refund_of_a_fee_is_reissued() {
    let market = Market::with_a_shop().await;
    market.node.grant(anm_account(FEES), GAS);
    let (quote, [seller, fee]) = market.pending_purchase().await;
    let id = quote["intent_id"].as_str().unwrap().parse().unwrap();
    let reissue = async || abi_catalog::reissue_refund(&*market.store, &*market.store, id).await;
    market.node.revert(&seller);
    market.node.submit(&fee);
    market.mine(FINAL).await;
    market.until_pooled().await;
    assert_eq!(reissue().await, Ok(false));
    market.expire().await;
    market.run().await;
    assert_eq!(market.intent(&quote).await, json!(["failed", "failed", "settled", "failed"]));
    assert_eq!(market.sent_from(FEES).len(), 1);

    assert_eq!(reissue().await, Ok(true));
    market.until_pooled().await;
    market.run().await;
    assert_eq!(market.intent(&quote).await, json!(["failed", "failed", "settled", "settled"]));
    assert_eq!((market.takings(), market.spent()), ((0, 0), 2 * GAS));
    market.assert_clean().await;
}
