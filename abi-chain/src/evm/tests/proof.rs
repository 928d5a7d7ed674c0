use abi_devnet::Fault;
use alloy_primitives::{U64, keccak256};
use alloy_sol_types::{SolCall, SolValue, sol};

use super::*;

sol! {
    function cancelAuthorization(address authorizer, bytes32 nonce, bytes signature);
}

#[tokio::test]
async fn a_receipt_tells_the_block_the_sender_and_the_fee() {
    let rig = Rig::new(Setup::usdg()).await;
    let before = rig.devnet.gas_balance(account(RELAYER)).await.unwrap();
    let receipt = rig.settle(&rig.payment(0)).await;
    let after = rig.devnet.gas_balance(account(RELAYER)).await.unwrap();
    assert_eq!((receipt.sender, receipt.fee), (account(RELAYER).into(), (before - after).into()));

    let height = receipt.block.height;
    assert_eq!(rig.chain.block_hash(height).await, Ok(Some(receipt.block.hash)));
    assert_eq!(rig.chain.block_hash(height + 1).await, Ok(None));
    rig.devnet.reorg(1).await.unwrap();
    assert_ne!(rig.chain.block_hash(height).await.unwrap().unwrap(), receipt.block.hash);
    assert!(rig.chain.receipt(receipt.transaction).await.unwrap().is_none());
}

#[tokio::test]
async fn the_parent_chains_fee_is_added() {
    let rig = Rig::rewriting(|request, reply| {
        if request["method"] == "eth_getTransactionReceipt" {
            reply["result"]["l1Fee"] = "0x7".into();
        }
    })
    .await;
    let before = rig.devnet.gas_balance(account(RELAYER)).await.unwrap();
    let fee = rig.settle(&rig.payment(0)).await.fee;
    assert_eq!(fee, (before - rig.devnet.gas_balance(account(RELAYER)).await.unwrap() + 7).into());
}

#[tokio::test]
async fn only_the_tokens_own_pair_of_logs_proves_a_payment() {
    type Edit = fn(&mut Vec<Value>);
    fn foreign(log: &Value) -> Value {
        let mut log = log.clone();
        log["address"] = json!(SHOP);
        log
    }
    let cases: [(Edit, bool); 7] = [
        (|logs| logs.insert(1, foreign(&logs[0])), true),
        (|logs| logs[0] = foreign(&logs[0]), false),
        (|logs| logs[1] = foreign(&logs[1]), false),
        (|logs| logs[1]["removed"] = true.into(), false),
        (|logs| logs[0]["topics"][1] = json!(SHOP.into_word()), false),
        (|logs| logs[1]["data"] = "0x".into(), false),
        (|logs| logs.reverse(), false),
    ];
    for (index, (edit, proves)) in cases.into_iter().enumerate() {
        let rig = Rig::rewriting(move |request, reply| {
            if request["method"] == "eth_getTransactionReceipt" {
                edit(reply["result"]["logs"].as_array_mut().unwrap());
            }
        })
        .await;
        let receipt = rig.settle(&rig.payment(0)).await;
        assert_eq!(receipt.payments.len(), usize::from(proves), "case {index}");
    }
}

#[tokio::test]
async fn a_provisional_receipt_is_none() {
    let rig = Rig::new(Setup::usdg()).await;
    let hash = rig.settle(&rig.payment(0)).await.transaction;
    rig.faults.always(Faults::ANY, Fault::Provisional);
    assert!(rig.chain.receipt(hash).await.unwrap().is_none());
}

#[tokio::test]
async fn nothing_shows_before_the_confirmation_depth() {
    let rig = Rig::configured(Setup::usdg(), |config| config.confirmations = 3).await;
    let payment = [rig.payment(0)];
    let (transaction, _) = rig.sign(&rig.plans(&payment).await).await;
    rig.chain.broadcast(&transaction).await.unwrap();
    let included = rig.devnet.block_number().await.unwrap();
    for shows in [false, false, true] {
        let status = rig.chain.status().await.unwrap();
        assert_eq!(status.height == included, shows);
        assert_eq!(status.senders[0].next_sequence, u64::from(shows));
        assert_eq!(rig.chain.receipt(transaction.hash).await.unwrap().is_some(), shows);
        assert_eq!(rig.chain.trace(&payment[0], 0).await.unwrap().is_some(), shows);
        rig.devnet.mine(1).await.unwrap();
    }
}

#[tokio::test]
async fn a_trace_tells_a_payment_from_a_rival_and_from_a_cancellation() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        let [paid, outbid, cancelled, unspent] = [0; 4].map(|key| rig.payment(key));
        let receipt = rig.settle(&paid).await;
        rig.settle(&rig.signed(0, |t| (t.nonce, t.amount) = (outbid.nonce, 1.into()))).await;

        let (authorizer, nonce) = (account(0), cancelled.nonce);
        let kind = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)");
        let fields = keccak256((kind, authorizer, nonce).abi_encode());
        let hash = keccak256([b"\x19\x01", &rig.chain.tokens[0].domain[..], &fields[..]].concat());
        let signature = abi_devnet::sign(test_key(0), hash).unwrap().as_bytes().into();
        let call = cancelAuthorizationCall { authorizer, nonce, signature }.abi_encode();
        rig.devnet.send(test_key(1), rig.devnet.token().address, call).await.unwrap();
        rig.devnet.warp(100).await.unwrap();

        for (transfer, pays) in [(&paid, true), (&outbid, false), (&cancelled, false)] {
            let spend = rig.chain.trace(transfer, 0).await.unwrap().unwrap();
            assert_eq!(spend.receipt.pays(transfer), pays);
        }
        assert!(rig.chain.trace(&unspent, 0).await.unwrap().is_none());

        let height = receipt.block.height;
        assert!(rig.chain.trace(&paid, height + 1).await.unwrap().is_none());
        let header =
            rig.devnet.rpc("eth_getBlockByNumber", json!([U64::from(height), false])).await;
        let time = rig.chain.trace(&paid, height).await.unwrap().unwrap().time;
        assert_eq!(json!(U64::from(time.seconds())), header.unwrap()["timestamp"]);
    }
}

#[tokio::test]
async fn a_trace_misses_no_block_when_the_node_limits_ranges() {
    let rig = Rig::new(Setup::usdg()).await;
    let payments: Vec<_> = (0..12).map(|_| rig.payment(0)).collect();
    for payment in &payments {
        rig.settle(payment).await;
    }
    rig.faults.always("eth_getLogs", Fault::LogRange(5));
    for payment in &payments {
        assert!(rig.chain.trace(payment, 0).await.unwrap().unwrap().receipt.pays(payment));
    }

    rig.devnet.mine(1500).await.unwrap();
    rig.faults.reset_counts();
    let error = rig.chain.trace(&payments[0], 0).await.unwrap_err();
    assert!(error.to_string().contains("wider ranges"), "{error}");
    assert_eq!(rig.faults.calls("eth_getLogs"), 64);
    for _ in 0..10 {
        if let Ok(spend) = rig.chain.trace(&payments[0], 0).await {
            return assert!(spend.unwrap().receipt.pays(&payments[0]));
        }
    }
    panic!("later traces did not go on from where the first stopped");
}

#[tokio::test]
async fn throttling_does_not_shrink_the_range() {
    let rig = Rig::new(Setup::usdg()).await;
    rig.faults.next(2, "eth_getLogs", Fault::error(-32005, "limit exceeded"));
    assert!(rig.chain.trace(&rig.payment(0), 0).await.unwrap().is_none());
    assert_eq!(rig.faults.calls("eth_getLogs"), 3);
}
