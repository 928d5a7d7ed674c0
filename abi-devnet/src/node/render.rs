//! Blocks, transactions, receipts and logs as JSON-RPC shows them.

use alloy_consensus::Transaction;
use alloy_primitives::{Log, logs_bloom};
use serde_json::{Value, json};

use super::block::{Block, MinedTx};
use super::chain::Chain;
use super::transaction::SignedTx;
use crate::jsonrpc::quantity;

/// The tip that the node suggests, as on anvil.
pub(super) const SUGGESTED_TIP: u64 = 1_000_000_000;

pub(super) fn block(block: &Block, full: bool) -> Value {
    let show = |mined| if full { mined_transaction(block, mined) } else { json!(mined.tx.hash()) };
    let mut shown = json!(block.header.inner());
    shown["hash"] = json!(block.header.hash());
    shown["size"] = quantity(block.header.size());
    shown["transactions"] = block.transactions.iter().map(show).collect();
    shown["uncles"] = json!([]);
    shown["withdrawals"] = json!([]);
    shown
}

pub(super) fn pooled_transaction(tx: &SignedTx) -> Value {
    let mut shown = json!(tx.envelope);
    shown["from"] = json!(tx.sender);
    shown["gasPrice"] = quantity(tx.envelope.max_fee_per_gas());
    for unknown in ["blockHash", "blockNumber", "transactionIndex"] {
        shown[unknown] = Value::Null;
    }
    shown
}

pub(super) fn mined_transaction(block: &Block, mined: &MinedTx) -> Value {
    let mut shown = pooled_transaction(&mined.tx);
    shown["gasPrice"] = gas_price(block, mined);
    placed(shown, block, mined)
}

pub(super) fn receipt(block: &Block, mined: &MinedTx) -> Value {
    let SignedTx { envelope, sender } = &mined.tx;
    let mut shown = json!({
        "type": quantity(u8::from(envelope.tx_type())),
        "status": quantity(u8::from(mined.success)),
        "transactionHash": mined.tx.hash(),
        "from": sender,
        "to": envelope.to(),
        "contractAddress": envelope.is_create().then(|| sender.create(envelope.nonce())),
        "gasUsed": quantity(mined.gas_used),
        "cumulativeGasUsed": quantity(mined.cumulative_gas_used),
        "effectiveGasPrice": gas_price(block, mined),
        "logsBloom": logs_bloom(&mined.logs),
    });
    shown["logs"] =
        mined.logs.iter().enumerate().map(|(index, each)| log(block, mined, index, each)).collect();
    placed(shown, block, mined)
}

/// `index` counts within the transaction.
pub(super) fn log(block: &Block, mined: &MinedTx, index: usize, log: &Log) -> Value {
    let shown = json!({
        "address": log.address,
        "topics": log.topics(),
        "data": log.data.data,
        "logIndex": quantity(mined.first_log_index + index),
        "transactionHash": mined.tx.hash(),
        "blockTimestamp": quantity(block.header.timestamp),
        "removed": false,
    });
    placed(shown, block, mined)
}

/// Every reward is the suggested tip, so that a client's fees do not drift with what tests have sent.
pub(super) fn fee_history(chain: &Chain, count: u64, newest: u64, percentiles: usize) -> Value {
    let oldest = (newest + 1).saturating_sub(count);
    let blocks = || chain.blocks(oldest, newest);
    let next_base_fee = chain.block((newest + 1).into()).map_or(chain.base_fee, Block::base_fee);
    let fullness = |block: &Block| block.header.gas_used as f64 / block.header.gas_limit as f64;
    json!({
        "oldestBlock": quantity(oldest),
        "baseFeePerGas": blocks().map(Block::base_fee).chain([next_base_fee]).map(quantity).collect::<Value>(),
        "gasUsedRatio": blocks().map(fullness).collect::<Value>(),
        "reward": blocks().map(|_| vec![quantity(SUGGESTED_TIP); percentiles]).collect::<Value>(),
    })
}

/// The pool by sender and nonce. Transactions behind a nonce gap are `queued`.
pub(super) fn pool(chain: &Chain) -> Value {
    let mut shown = json!({ "pending": {}, "queued": {} });
    for tx in chain.pool.iter() {
        let nonce = tx.envelope.nonce();
        let group = if nonce < chain.pending_nonce(tx.sender) { "pending" } else { "queued" };
        shown[group][format!("{:#x}", tx.sender)][nonce.to_string()] = pooled_transaction(tx);
    }
    shown
}

fn gas_price(block: &Block, mined: &MinedTx) -> Value {
    quantity(mined.tx.envelope.effective_gas_price(Some(block.base_fee())))
}

fn placed(mut shown: Value, block: &Block, mined: &MinedTx) -> Value {
    shown["blockHash"] = json!(block.header.hash());
    shown["blockNumber"] = quantity(block.header.number);
    shown["transactionIndex"] = quantity(mined.index);
    shown
}
