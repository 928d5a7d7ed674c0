use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use alloy_consensus::{
    SignableTransaction, Signed, TxEip1559, TxEip2930, TxEip7702, TxEnvelope, TxLegacy,
};
use alloy_eips::eip2718::Encodable2718;
use alloy_eips::eip7702::Authorization;
use alloy_primitives::{Address, Bytes, Signature, TxKind, U256, bytes};
use serde_json::{Value, json};

use super::Node;
use crate::jsonrpc::{Call, Outcome, read_quantity, read_reply};
use crate::{address_of, sign, test_key};

const GWEI: u128 = 1_000_000_000;
const PAYEE: Address = Address::repeat_byte(0x77);
/// Creation code that returns the block's timestamp.
const TIMESTAMP: &str = "0x425f5260205ff3";

impl Node {
    fn funded() -> Self {
        let node = Self::new(1);
        node.ok("anvil_setBalance", json!([sender(), U256::from(GWEI * GWEI)]));
        node
    }

    fn rpc(&self, method: &str, params: Value) -> Outcome {
        read_reply(&self.handle(&Call::new(method, params).to_body())).unwrap()
    }

    fn ok(&self, method: &str, params: Value) -> Value {
        self.rpc(method, params).unwrap()
    }

    /// The hash, or the refusal's text.
    fn submit<T: SignableTransaction<Signature>>(&self, tx: T) -> Result<Value, String>
    where
        TxEnvelope: From<Signed<T>>,
    {
        let signature = sign(test_key(0), tx.signature_hash()).unwrap();
        let raw = Bytes::from(TxEnvelope::from(tx.into_signed(signature)).encoded_2718());
        self.rpc("eth_sendRawTransaction", json!([raw])).map_err(|error| error.message)
    }

    fn nonce(&self, block: &str) -> u64 {
        read_quantity(&self.ok("eth_getTransactionCount", json!([sender(), block]))).unwrap()
    }

    fn block(&self, block: &str) -> Value {
        self.ok("eth_getBlockByNumber", json!([block, false]))
    }
}

fn sender() -> Address {
    address_of(test_key(0))
}

/// Sends one wei.
fn transfer(nonce: u64) -> TxEip1559 {
    TxEip1559 {
        chain_id: 1,
        nonce,
        gas_limit: 21_000,
        max_fee_per_gas: 10 * GWEI,
        max_priority_fee_per_gas: GWEI,
        to: PAYEE.into(),
        value: U256::ONE,
        ..TxEip1559::default()
    }
}

#[test]
fn mines_every_type_of_transaction() {
    let node = Node::funded();
    let (gas_limit, gas_price, to) = (100_000, 2 * GWEI, TxKind::Call(PAYEE));
    let delegation = Authorization { chain_id: U256::ONE, address: PAYEE, nonce: 0 };
    let signature = sign(test_key(1), delegation.signature_hash()).unwrap();
    let hashes = [
        node.submit(TxLegacy {
            chain_id: Some(1),
            gas_limit,
            gas_price,
            to,
            ..TxLegacy::default()
        }),
        node.submit(TxEip2930 {
            chain_id: 1,
            nonce: 1,
            gas_limit,
            gas_price,
            to,
            ..TxEip2930::default()
        }),
        node.submit(transfer(2)),
        node.submit(TxEip7702 {
            chain_id: 1,
            nonce: 3,
            gas_limit,
            max_fee_per_gas: gas_price,
            max_priority_fee_per_gas: GWEI,
            authorization_list: vec![delegation.into_signed(signature)],
            ..TxEip7702::default()
        }),
    ];
    for (hash, kind) in hashes.map(Result::unwrap).iter().zip(["0x0", "0x1", "0x2", "0x4"]) {
        let receipt = node.ok("eth_getTransactionReceipt", json!([hash]));
        assert_eq!(
            [&receipt["type"], &receipt["status"], &receipt["effectiveGasPrice"]],
            [kind, "0x1", "0x77359400"]
        );
        assert_eq!(
            node.ok("eth_getTransactionByHash", json!([hash]))["blockHash"],
            receipt["blockHash"]
        );
    }
    assert_eq!(
        node.ok("eth_getCode", json!([address_of(test_key(1))])),
        format!("0xef0100{PAYEE:x}")
    );
}

#[test]
fn deploys_a_contract() {
    let node = Node::funded();
    let deploys_one_zero_byte = bytes!("60015ff3");
    let tx = TxEip1559 {
        to: TxKind::Create,
        input: deploys_one_zero_byte,
        gas_limit: 100_000,
        ..transfer(0)
    };
    let receipt = node.ok("eth_getTransactionReceipt", json!([node.submit(tx).unwrap()]));
    assert_eq!(node.ok("eth_getCode", json!([receipt["contractAddress"]])), "0x00");
}

#[test]
fn a_gapped_nonce_waits_for_its_predecessor() {
    let node = Node::funded();
    let hash = node.submit(transfer(1)).unwrap();
    assert_eq!((node.nonce("latest"), node.nonce("pending")), (0, 0));
    assert_eq!(
        node.ok("txpool_content", json!([]))["queued"][format!("{:#x}", sender())]["1"]["hash"],
        hash
    );
    assert_eq!(node.ok("eth_getTransactionByHash", json!([hash]))["blockNumber"], Value::Null);

    node.submit(transfer(0)).unwrap();
    assert_eq!(node.nonce("latest"), 2);
}

#[test]
fn a_replacement_must_raise_both_fees_by_a_tenth() {
    let node = Node::funded();
    node.ok("evm_setAutomine", json!([false]));
    let original = node.submit(transfer(0)).unwrap();
    assert_eq!(node.submit(transfer(0)).unwrap_err(), "already known");
    assert_eq!((node.nonce("latest"), node.nonce("pending")), (0, 1));

    let bid = |cap, tip| {
        node.submit(TxEip1559 {
            max_fee_per_gas: cap,
            max_priority_fee_per_gas: tip,
            ..transfer(0)
        })
    };
    let (cap, tip) = (11 * GWEI, GWEI * 11 / 10);
    assert_eq!(bid(cap - 1, tip).unwrap_err(), "replacement transaction underpriced");
    assert_eq!(bid(cap, tip - 1).unwrap_err(), "replacement transaction underpriced");
    let replacement = bid(cap, tip).unwrap();

    node.ok("evm_setAutomine", json!([true]));
    assert_eq!(node.block("latest")["transactions"], json!([replacement]));
    assert_eq!(node.ok("eth_getTransactionByHash", json!([original])), Value::Null);
}

#[test]
fn refuses_in_geth_s_words() {
    let node = Node::funded();
    node.submit(transfer(0)).unwrap();
    for (tx, words) in [
        (transfer(0), "nonce too low"),
        (
            TxEip1559 { value: U256::MAX, ..transfer(1) },
            "insufficient funds for gas * price + value",
        ),
        (TxEip1559 { gas_limit: 20_999, ..transfer(1) }, "intrinsic gas too low"),
        (TxEip1559 { gas_limit: 30_000_001, ..transfer(1) }, "exceeds block gas limit"),
        (TxEip1559 { chain_id: 2, ..transfer(1) }, "invalid chain id"),
        (
            TxEip1559 { max_fee_per_gas: 1, ..transfer(1) },
            "max priority fee per gas higher than max fee per gas",
        ),
        (TxEip1559 { input: vec![0; 128 * 1024].into(), ..transfer(1) }, "oversized data"),
    ] {
        let refusal = node.submit(tx).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_fee_cap_under_the_base_fee_waits() {
    let node = Node::funded();
    node.ok("anvil_setNextBlockBaseFeePerGas", json!([U256::from(11 * GWEI)]));
    node.submit(transfer(0)).unwrap();
    node.ok("anvil_mine", json!([3]));
    assert_eq!((node.nonce("latest"), node.nonce("pending")), (0, 1));

    node.ok("anvil_setNextBlockBaseFeePerGas", json!([U256::from(10 * GWEI)]));
    node.ok("evm_mine", json!([]));
    assert_eq!(node.nonce("latest"), 1);
}

#[test]
fn a_dropped_transaction_leaves_a_gap_and_can_be_sent_again() {
    let node = Node::funded();
    node.ok("evm_setAutomine", json!([false]));
    let hash = node.submit(transfer(0)).unwrap();
    node.submit(transfer(1)).unwrap();
    assert_eq!(node.ok("anvil_dropTransaction", json!([hash])), hash);
    assert_eq!(node.nonce("pending"), 0);

    node.submit(transfer(0)).unwrap();
    assert_eq!(node.nonce("pending"), 2);
    node.ok("anvil_dropAllTransactions", json!([]));
    assert_eq!(node.nonce("pending"), 0);
}

#[test]
fn what_does_not_fit_in_a_block_goes_in_the_next() {
    let node = Node::funded();
    node.ok("anvil_setCode", json!([PAYEE, "0xfe"]));
    for nonce in [1, 0] {
        node.submit(TxEip1559 { gas_limit: 20_000_000, ..transfer(nonce) }).unwrap();
    }
    assert_eq!((node.nonce("0x1"), node.nonce("0x2")), (1, 2));
}

#[test]
fn past_state_is_readable_and_a_rollback_restores_it() {
    let node = Node::funded();
    let balance = |block: &str| node.rpc("eth_getBalance", json!([PAYEE, block]));
    for nonce in 0..3 {
        node.submit(transfer(nonce)).unwrap();
    }
    assert_eq!(
        ["0x0", "0x2", "latest"].map(|block| balance(block).unwrap()),
        ["0x0", "0x2", "0x3"]
    );

    node.ok("anvil_rollback", json!([2]));
    assert_eq!((balance("latest").unwrap(), node.nonce("pending")), (json!("0x1"), 1));
    assert_eq!(balance("0x2").unwrap_err().message, "header not found");
    assert!(node.rpc("anvil_rollback", json!([2])).is_err());
}

#[test]
fn even_an_identical_replacement_block_has_a_new_hash() {
    let node = Node::with_clock(1, || 1_000);
    node.ok("evm_mine", json!([]));
    let old = node.block("0x1");
    node.ok("anvil_rollback", json!([1]));
    node.ok("evm_mine", json!([]));
    assert_ne!(node.block("0x1")["hash"], old["hash"]);
    assert_eq!(node.block("0x1")["parentHash"], old["parentHash"]);
    assert_eq!(node.ok("eth_getBlockByHash", json!([old["hash"], false])), Value::Null);
}

#[test]
fn time_follows_the_clock_even_while_idle_and_never_runs_ahead() {
    let clock = Arc::new(AtomicU64::new(1_000));
    let reader = clock.clone();
    let node = Node::with_clock(1, move || reader.load(Ordering::Relaxed));
    let seen = |block: &str| {
        read_quantity(&node.ok("eth_call", json!([{ "data": TIMESTAMP }, block]))).unwrap()
    };

    node.ok("anvil_mine", json!([100]));
    assert_eq!(read_quantity(&node.block("latest")["timestamp"]), Some(1_000));
    assert_eq!(
        [&node.block("safe")["number"], &node.block("finalized")["number"]],
        ["0x44", "0x24"]
    );

    clock.store(2_000, Ordering::Relaxed);
    node.ok("evm_increaseTime", json!([5]));
    assert_eq!((seen("latest"), seen("finalized")), (2_005, 1_000));

    clock.store(1, Ordering::Relaxed);
    assert_eq!(seen("latest"), 1_000);
}

#[test]
fn answers_batches_and_names_what_is_wrong_with_a_request() {
    let node = Node::new(5);
    let answer =
        |body: &str| serde_json::from_slice::<Value>(&node.handle(body.as_bytes())).unwrap();
    let batch = answer(r#" [{"id":"a","method":"eth_chainId"},{"id":7,"method":"eth_nothing"}]"#);
    assert_eq!(batch[0], json!({ "jsonrpc": "2.0", "id": "a", "result": "0x5" }));
    assert_eq!([&batch[1]["id"], &batch[1]["error"]["code"]], [7, -32601]);

    for (body, code) in [
        ("{", -32700),
        ("[]", -32600),
        ("{}", -32600),
        (r#"{"method":"eth_getBalance","params":{}}"#, -32602),
        (r#"{"method":"eth_sendRawTransaction","params":["0x02"]}"#, -32602),
        (r#"{"method":"eth_call","params":[{},"latest",{}]}"#, -32602),
        (r#"{"method":"anvil_mine","params":["0xffffffffffffffff"]}"#, -32602),
    ] {
        assert_eq!(answer(body)["error"]["code"], code, "{body}");
    }
}
