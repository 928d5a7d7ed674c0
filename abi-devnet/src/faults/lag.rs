//! Answers as a node would that has not yet seen the newest blocks.

use serde_json::Value;

use super::answer::{Failure, Upstream};
use crate::RpcError;
use crate::jsonrpc::{Call, quantity, read_quantity};

pub(super) async fn answer(
    upstream: &Upstream<'_>,
    call: &Call,
    behind: u64,
) -> Result<Value, Failure> {
    let head = upstream.number_of(&Value::Null).await?.saturating_sub(behind);
    let unseen = |number: &Value| read_quantity(number).is_some_and(|number| number > head);
    let mut call = call.clone();

    if let Some(block) = block_param(&mut call) {
        pin(block, head);
        if unseen(block) && call.method != "eth_getBlockByNumber" {
            return Err(RpcError::refused("header not found").into());
        }
    }
    if call.method == "eth_getLogs"
        && let Some(filter) = call.params.get_mut(0).and_then(Value::as_object_mut)
        && !filter.contains_key("blockHash")
    {
        pin(filter.entry("fromBlock").or_insert(Value::Null), head);
    }

    let result = upstream.ask(&call).await?;
    Ok(match (call.method.as_str(), result) {
        ("eth_blockNumber", _) => quantity(head),
        // Short, and with no error: what real providers do, and the hardest for a client to notice.
        ("eth_getLogs", Value::Array(logs)) => {
            logs.into_iter().filter(|log| !unseen(&log["blockNumber"])).collect()
        }
        // A receipt, a transaction or a block.
        (_, found) if unseen(&found["blockNumber"]) || unseen(&found["number"]) => Value::Null,
        (_, result) => result,
    })
}

/// The parameter that says which block to read at, added as null if it was left out.
fn block_param(call: &mut Call) -> Option<&mut Value> {
    let index = match call.method.as_str() {
        "eth_getBlockByNumber" => 0,
        "eth_call" | "eth_estimateGas" | "eth_feeHistory" => 1,
        "eth_getBalance" | "eth_getCode" | "eth_getTransactionCount" => 1,
        "eth_getStorageAt" => 2,
        _ => return None,
    };
    let params = call.params.as_array_mut()?;
    if params.len() == index {
        params.push(Value::Null);
    }
    params.get_mut(index)
}

/// Turns any way of saying "the newest block" into the lagging node's head.
fn pin(block: &mut Value, head: u64) {
    if block.is_null() || *block == "latest" || *block == "pending" {
        *block = quantity(head);
    }
}
