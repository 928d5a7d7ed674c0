use std::sync::Arc;

use super::*;
use crate::{MULTICALL3, Node, Setup};

#[tokio::test]
async fn installs_only_on_the_right_chain_and_can_leave_multicall_out() {
    let wrong = Devnet::install(Arc::new(Node::new(1)), Node::URL, Setup::usdg()).await;
    assert!(matches!(wrong, Err(Error::WrongChain { expected: 46630, actual: 1 })));

    let net = Devnet::start(Setup::usdg().without_multicall()).await.unwrap();
    assert_eq!(net.rpc("eth_getCode", json!([MULTICALL3, "latest"])).await.unwrap(), "0x");
    assert_ne!(
        net.rpc("eth_getCode", json!([net.token().address, "finalized"])).await.unwrap(),
        "0x"
    );
    assert_eq!(account(0).to_string(), "0xf39Fd6e51aad88F6F4ce6aB8827279cffFb92266");
}

#[tokio::test]
async fn multicall_goes_on_after_a_failure_only_if_that_is_allowed() {
    let net = Devnet::usdc().await.unwrap();
    let batch = |allow_failure| {
        let call = |payer| Call3 {
            target: net.token().address,
            allowFailure: allow_failure,
            callData: payment(account(payer), 1).signed(&net).into(),
        };
        aggregate3Call { calls: vec![call(2), call(0)] }
    };
    let outcomes = net.call(MULTICALL3, batch(true)).await.unwrap();
    assert_eq!(outcomes.iter().map(|outcome| outcome.success).collect::<Vec<_>>(), [false, true]);
    let error = net.call(MULTICALL3, batch(false)).await.err().unwrap();
    assert!(error.to_string().contains("Multicall3: call failed"), "{error}");
}

#[tokio::test]
async fn an_estimate_is_enough_and_not_much_more() {
    let net = Devnet::usdg().await.unwrap();
    let data = payment(account(0), 1).signed(&net).into();
    let calls = vec![Call3 { target: net.token().address, allowFailure: false, callData: data }];
    let mut request =
        json!({ "to": MULTICALL3, "data": Bytes::from(aggregate3Call { calls }.abi_encode()) });
    let estimate =
        crate::jsonrpc::read_quantity(&net.rpc("eth_estimateGas", json!([request])).await.unwrap())
            .unwrap();
    for (gas, enough) in [(estimate, true), (estimate * 97 / 100, false)] {
        request["gas"] = json!(format!("{gas:#x}"));
        assert_eq!(net.rpc("eth_call", json!([request])).await.is_ok(), enough);
    }
}

#[tokio::test]
async fn a_reorg_undoes_a_payment_and_it_can_be_made_again() {
    let net = Devnet::usdg().await.unwrap();
    let paid = payment(account(0), 1);
    let hash = net.send(test_key(9), net.token().address, paid.signed(&net)).await.unwrap();
    let height = net.block_number().await.unwrap();

    net.reorg(1).await.unwrap();
    assert_eq!(net.block_number().await.unwrap(), height + 1);
    assert_eq!(net.receipt(hash).await.unwrap(), None);
    assert_eq!(net.balance(account(0)).await.unwrap(), MILLION);
    assert!(!net.authorization_used(account(0), paid.nonce).await.unwrap());
    assert!(net.transfers_from(account(0)).await.unwrap().is_empty());

    assert_eq!(net.send(test_key(9), net.token().address, paid.signed(&net)).await.unwrap(), hash);
    assert_eq!(net.transfers_from(account(0)).await.unwrap()[0].block, height + 2);
}

#[tokio::test]
async fn without_automine_a_helper_goes_ahead_of_the_pool() {
    let net = Devnet::usdg().await.unwrap();
    net.set_automine(false).await.unwrap();
    let hash = net
        .send(test_key(9), net.token().address, payment(account(0), 1).signed(&net))
        .await
        .unwrap();
    let pending = net.pending().await.unwrap();
    assert_eq!(
        pending.iter().map(|tx| (tx.hash, tx.from, tx.nonce)).collect::<Vec<_>>(),
        [(hash, account(9), 0)]
    );

    net.freeze(account(0), true).await.unwrap();
    assert_eq!(net.receipt(hash).await.unwrap().unwrap()["status"], "0x0");
}

#[tokio::test]
async fn logs_are_filtered_by_address_topic_range_and_block_hash() {
    let net = Devnet::usdg().await.unwrap();
    let token = net.token().address;
    let first = relay(&net, token, payment(account(0), 1).signed(&net)).await;
    relay(&net, token, payment(account(0), 2).signed(&net)).await;
    let (from, nonces) = (&first["blockNumber"], [keccak256([1]), keccak256([2])]);

    for (filter, count) in [
        (json!({}), 2),
        (json!({ "fromBlock": from }), 4),
        (json!({ "fromBlock": from, "toBlock": from }), 2),
        (json!({ "fromBlock": from, "address": [MULTICALL3, token] }), 4),
        (json!({ "fromBlock": from, "address": MULTICALL3 }), 0),
        (json!({ "fromBlock": "earliest", "topics": [null, [], nonces[0]] }), 1),
        (json!({ "fromBlock": "earliest", "topics": [null, null, nonces] }), 2),
        (json!({ "fromBlock": "earliest", "topics": [null, null, null, null] }), 0),
    ] {
        assert_eq!(
            net.rpc("eth_getLogs", json!([filter])).await.unwrap().as_array().unwrap().len(),
            count,
            "{filter}"
        );
    }
    assert_eq!(
        net.rpc("eth_getLogs", json!([{ "blockHash": first["blockHash"] }])).await.unwrap(),
        first["logs"]
    );
    assert_eq!(first["logs"][1]["logIndex"], "0x1");
}
