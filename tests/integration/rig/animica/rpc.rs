//! The model's JSON-RPC.

use std::sync::Arc;

use abi_chain::animica::Transaction;
use abi_core::{
    B256, Bytes, Transport, async_trait,
    transport::{Exchange, TransportError},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    AnmNode, GAS, Mined, Signed,
    chain::{Admission, State},
};

pub(crate) const ANM_SEND: &str = "tx.sendRawTransaction";

/// One way to the node.
#[derive(Clone)]
pub(crate) struct Endpoint {
    node: AnmNode,
    pub(crate) fork_id: u32,
    /// Whether every block comes with receipts, and the node serves none of its own.
    pub(crate) is_hearsay: bool,
    /// For how many more calls it is how many blocks behind.
    lag: Arc<Mutex<(usize, u64)>>,
}

impl Endpoint {
    pub(crate) fn new(node: &AnmNode) -> Self {
        Self {
            node: node.clone(),
            fork_id: node.identity.fork_id(),
            is_hearsay: false,
            lag: Arc::default(),
        }
    }

    pub(crate) fn lag(&self, calls: usize, blocks: u64) {
        *self.lag.lock() = (calls, blocks);
    }

    fn answer(&self, method: &str, params: &Value) -> Result<Value, (i64, &'static str)> {
        let (state, identity) = (&mut *self.node.state.lock(), self.node.identity);
        let (calls, behind) = &mut *self.lag.lock();
        let head = state.height() - if *calls > 0 { *behind } else { 0 };
        *calls = calls.saturating_sub(1);
        let text = || params[0].as_str().unwrap();
        Ok(match method {
            "chain.getChainIdentity" => json!({
                "chainId": identity.chain_id, "genesisHash": identity.genesis_hash, "forkId": self.fork_id,
            }),
            "chain.getHead" => json!({
                "height": head, "number": head, "hash": state.blocks[head as usize].hash,
                "chainId": identity.chain_id,
            }),
            "chain.getBlockByNumber" => match params[0].as_u64().unwrap() {
                height if height > head => Value::Null,
                height => {
                    block(state, height as usize, self.is_hearsay || height.is_multiple_of(2))
                }
            },
            "state.getBalance" => {
                format!("{:#x}", state.balance(text().parse().unwrap(), head)).into()
            }
            "tx.getTransactionReceipt" if self.is_hearsay => Value::Null,
            "tx.getTransactionReceipt" => receipt(state, text().parse().unwrap(), head),
            "tx.getStatus" => status(state, text().parse().unwrap(), head),
            ANM_SEND => {
                let decoded = Transaction::decode(&text().parse::<Bytes>().unwrap());
                let signed = Signed::from(decoded.map_err(|_| (-32010, "decode failed"))?);
                state.received.push(signed.clone());
                match state.admit(&signed, &identity)? {
                    Admission::New | Admission::Mined => json!(signed.hash),
                    Admission::Pooled => {
                        json!({ "tx_hash": signed.hash, "status": "already_known" })
                    }
                }
            }
            other => panic!("a node does not answer {other} reliably"),
        })
    }
}

/// The coinbase comes last, and has a receipt like any other. A block from a peer has none.
fn block(state: &State, height: usize, has_receipts: bool) -> Value {
    let (block, parent) = (&state.blocks[height], &state.blocks[height.saturating_sub(1)]);
    let transfer = |Mined { signed, .. }: &Mined| {
        json!({
            "hash": signed.hash, "from": signed.from, "to": signed.to, "gas": signed.gas_limit,
            "tip": signed.gas_price, "validAfter": signed.valid_after, "validUntil": signed.valid_until,
            "salt": signed.salt, "value": signed.amount, "kind": 0, "data": signed.memo,
        })
    };
    let coinbase = json!({
        "hash": block.hash, "from": B256::ZERO, "to": B256::repeat_byte(0xcb), "gas": 0, "tip": 0,
        "value": 4_500_000_000_u64, "kind": 3, "data": "0x",
    });
    let transactions = Vec::from_iter(block.transfers.iter().map(transfer).chain([coinbase]));
    let outcomes = block.transfers.iter().map(|it| it.succeeded).chain([true]);
    let receipts = outcomes
        .filter(|_| has_receipts && !state.hides_receipts)
        .map(|succeeded| json!({ "status": u8::from(!succeeded), "gasUsed": GAS, "logs": [] }));
    json!({
        "number": height, "hash": block.hash, "parentHash": parent.hash, "timestamp": block.time.seconds(),
        "transactions": transactions, "receipts": Vec::from_iter(receipts),
    })
}

/// A coinbase goes by the hash of its block.
fn receipt(state: &State, hash: B256, head: u64) -> Value {
    let mut blocks = state.blocks[..=head as usize].iter().filter(|_| !state.hides_receipts).rev();
    let found = blocks.find_map(|block| {
        let mined = block.transfers.iter().find(|it| it.signed.hash == hash);
        let succeeded = mined.map(|it| it.succeeded).or((block.hash == hash).then_some(true))?;
        Some(json!({ "status": u8::from(!succeeded), "blockHash": block.hash }))
    });
    found.unwrap_or_default()
}

/// A transfer that has reverted is `confirmed` too.
fn status(state: &State, hash: B256, head: u64) -> Value {
    let mined = state.mined().find(|it| it.signed.hash == hash && it.height <= head);
    let status = match mined {
        Some(_) => "confirmed",
        None if state.pool.iter().any(|it| it.hash == hash) => "pending",
        None => "not_found",
    };
    json!({ "hash": hash, "status": status, "included_height": mined.map(|it| it.height) })
}

#[async_trait]
impl Transport for Endpoint {
    async fn send(
        &self,
        exchange: Exchange,
    ) -> Result<http::Response<bytes::Bytes>, TransportError> {
        let call: Value = serde_json::from_slice(exchange.request.body()).unwrap();
        let mut reply = json!({ "jsonrpc": "2.0", "id": call["id"] });
        match self.answer(call["method"].as_str().unwrap(), &call["params"]) {
            Ok(result) => reply["result"] = result,
            Err((code, message)) => reply["error"] = json!({ "code": code, "message": message }),
        }
        Ok(http::Response::new(reply.to_string().into()))
    }
}
