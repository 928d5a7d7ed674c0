//! What must hold once the storm is over. The chain is the judge.

use std::sync::Arc;

use abi_core::{Chain, Timestamp, Transfer, ledger::EntryKind};
use abi_devnet::Devnet;
use abi_x402::{
    settlement::{Status, Store, audit},
    wire::SettleResponse,
};
use bytes::Bytes;
use serde_json::json;

use super::storm::Storm;
use crate::rig::*;

/// The verdict that one caller ended with.
#[derive(Debug)]
pub(super) struct Heard {
    pub(super) response: SettleResponse,
    pub(super) at: Timestamp,
    pub(super) is_keyed: bool,
}

/// What became of one payment.
#[derive(Debug)]
pub(super) struct Outcome {
    pub(super) is_paid: bool,
    pub(super) status: Option<Status>,
}

/// The times of those transactions that carry the payment.
pub(super) fn carries<'a>(
    transactions: &'a [(Timestamp, Bytes)],
    payment: &'a Payment,
) -> impl Iterator<Item = Timestamp> {
    let has_it = |raw: &Bytes| raw.windows(32).any(|it| *it == payment.transfer.signature[..32]);
    transactions.iter().filter(move |(_, raw)| has_it(raw)).map(|(at, _)| *at)
}

/// Read from the token's logs, with none of the code that is being judged.
pub(super) async fn is_paid(devnet: &Devnet, transfer: &Transfer) -> bool {
    let used = alloy_primitives::keccak256("AuthorizationUsed(address,bytes32)");
    let filter = json!([{ "fromBlock": "0x0", "topics": [used, null, transfer.nonce] }]);
    let logs = devnet.rpc("eth_getLogs", filter).await.unwrap();
    let Some(log) = logs.get(0) else { return false };
    let receipt =
        devnet.rpc("eth_getTransactionReceipt", json!([log["transactionHash"]])).await.unwrap();
    let mut from_there = receipt["logs"]
        .as_array()
        .unwrap()
        .iter()
        .skip_while(|it| it["logIndex"] != log["logIndex"]);
    from_there.nth(1).unwrap()["topics"][2] == json!(transfer.to.evm().unwrap().into_word())
}

pub(super) async fn judge(storm: &Storm, heard: &[Vec<Heard>]) -> Vec<Outcome> {
    let (Storm { world, payments, .. }, devnet) = (storm, storm.devnet());
    let store = storm.judges_store().await;
    let ids: Vec<_> = payments.iter().map(|payment| payment.transfer.id()).collect();

    // Reorgs take a while to be noticed, and failed payments are looked at only now and then.
    let mut paid = Vec::new();
    let mut rows = Vec::new();
    for _ in 0..30 {
        pass(12).await;
        rows = store.find(&ids).await.unwrap();
        paid.clear();
        for payment in payments {
            paid.push(is_paid(devnet, &payment.transfer).await);
        }
        let is_settled = |(row, paid): (&Option<abi_x402::settlement::Settlement>, &bool)| {
            row.as_ref().is_none_or(|it| !it.status.is_in_flight() && it.status.is_paid() == *paid)
        };
        if rows.iter().zip(&paid).all(is_settled) && devnet.pending().await.unwrap().is_empty() {
            break;
        }
    }

    assert!(world.sent_unstored.lock().is_empty(), "a transaction was sent before it was stored");
    let outcomes = rows
        .iter()
        .zip(&paid)
        .map(|(row, &is_paid)| Outcome { is_paid, status: row.as_ref().map(|it| it.status) });
    let outcomes: Vec<_> = outcomes.collect();
    let stored = world.originals.lock().clone();
    for (((payment, heard), row), &paid) in payments.iter().zip(heard).zip(rows).zip(&paid) {
        let status = row.as_ref().map(|row| row.status);
        let context = format!("paid: {paid}, {row:#?}, {heard:#?}");
        assert!(!status.is_some_and(Status::is_in_flight), "it has no outcome; {context}");
        assert_eq!(
            status.is_some_and(Status::is_paid),
            paid,
            "the books differ from the chain; {context}"
        );

        let successes = heard.iter().filter(|it| it.response.success).count();
        assert!(successes <= 1, "it was reported twice; {context}");
        assert!(
            successes == 0 || paid || status == Some(Status::Reversed),
            "a success was not paid; {context}"
        );
        let is_duplicate =
            |it: &Heard| it.response.error_reason.as_deref() == Some("duplicate_settlement");
        assert!(
            !heard.iter().all(|it| it.is_keyed && is_duplicate(it)),
            "nobody got its success; {context}"
        );

        let failures = || heard.iter().filter(|it| !it.response.success && !is_duplicate(it));
        let last_stored = carries(&stored, payment).max();
        if failures().count() == heard.len()
            && failures().all(|it| it.response.transaction.is_empty())
        {
            assert_eq!(last_stored, None, "everyone heard that it was not sent; {context}");
        }
        // Only a reorg of someone else's payment of it can bring a failed one back to be sent.
        let failed_at =
            failures().filter(|it| !it.response.transaction.is_empty()).map(|it| it.at).min();
        if failed_at.is_some_and(|at| last_stored > Some(at)) {
            let ledger = store.ledger(0, 10_000).await.unwrap();
            let was_paid_between = ledger.iter().any(|(_, it)| {
                (it.kind, it.reference) == (EntryKind::Payment, payment.transfer.id().0)
                    && Some(it.at) <= last_stored
            });
            assert!(was_paid_between, "it was sent after it had failed; {context}");
        }
    }

    let chain: Arc<dyn Chain> = Arc::new(connect(devnet, world.clock).await);
    let audit = audit(&*store, &[chain]).await.unwrap();
    assert_eq!(audit.discrepancies, []);
    assert_eq!(u128::from(audit.proven) * PRICE, devnet.balance(SHOP).await.unwrap());
    outcomes
}
