//! The calls that an Animica node answers reliably.

use std::{ops::RangeInclusive, sync::Arc};

use abi_core::{
    Account, Amount, Clock, Timestamp, Transport,
    chain::{Block, Broadcast, ChainError, ProvenPayment, Receipt, Spend},
};
use alloy_primitives::{B256, Bytes, U256};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{ConnectError, Identity, identity::Claimed, transaction::GAS};
use crate::rpc::{NO_PARAMS, NodeError, Rpc};

pub(super) const CALLS_AT_ONCE: usize = 8;
const TRANSFER: u64 = 0;
/// Unlike on an EVM.
const SUCCESS: u64 = 0;
const INSUFFICIENT_FUNDS: i64 = -32013;

pub(super) struct Node(Rpc<Claimed>);

/// A block, with those of its transfers whose memos have 32 bytes.
pub(super) struct Mined {
    pub(super) block: Block,
    pub(super) parent: B256,
    pub(super) time: Timestamp,
    pub(super) transfers: Vec<Included>,
    /// One of its transactions, if it came without receipts.
    pub(super) unproven: Option<B256>,
}

/// A transfer in a block.
#[derive(Clone)]
pub(super) struct Included {
    pub(super) hash: B256,
    pub(super) block: Block,
    time: Timestamp,
    pub(super) payment: ProvenPayment,
    gas_price: u128,
    /// `None` if the node has no receipt.
    pub(super) succeeded: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireBlock {
    number: u64,
    hash: B256,
    parent_hash: B256,
    timestamp: u64,
    /// Other kinds of transaction have other fields.
    transactions: Vec<Box<RawValue>>,
    #[serde(default)]
    receipts: Vec<Option<WireReceipt>>,
    #[serde(default)]
    roots: Roots,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Roots {
    receipts_root: Option<B256>,
}

#[derive(Deserialize)]
struct Hashed {
    hash: B256,
}

#[derive(Deserialize)]
struct WireTransfer {
    hash: B256,
    kind: u64,
    from: B256,
    to: B256,
    value: u128,
    data: B256,
    /// The price of gas.
    #[serde(default)]
    tip: u128,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireReceipt {
    status: Option<u64>,
    block_hash: Option<B256>,
}

impl From<WireBlock> for Mined {
    fn from(wire: WireBlock) -> Self {
        let block = Block { height: wire.number, hash: wire.hash };
        let time = Timestamp::from_seconds(wire.timestamp);
        // They are matched by position. With no root in the header, any peer could have added them.
        let has_receipts = wire.receipts.len() == wire.transactions.len()
            && wire.roots.receipts_root != Some(B256::ZERO);
        let receipts = if has_receipts { &wire.receipts[..] } else { &[] };
        let first = wire.transactions.first().filter(|_| !has_receipts);
        let unproven = first
            .and_then(|json| serde_json::from_str(json.get()).ok())
            .map(|Hashed { hash }| hash);
        let transfers = wire.transactions.iter().enumerate().filter_map(|(position, json)| {
            let WireTransfer { hash, kind, from, to, value, data, tip } =
                serde_json::from_str(json.get()).ok()?;
            let receipt = receipts.get(position).copied().flatten().unwrap_or_default();
            let [from, to] = [from, to].map(Account::Animica);
            (kind == TRANSFER).then(|| Included {
                hash,
                block,
                time,
                payment: ProvenPayment {
                    nonce: data,
                    asset: Account::Anm,
                    from,
                    to,
                    amount: value.into(),
                },
                gas_price: tip,
                succeeded: receipt.status.map(|status| status == SUCCESS),
            })
        });
        Self { block, parent: wire.parent_hash, time, transfers: transfers.collect(), unproven }
    }
}

pub(super) fn no_receipts(height: u64) -> ChainError {
    ChainError::Node(format!("it has no receipts of block {height}, so it can prove no payment"))
}

impl Included {
    /// Being in a block proves nothing, since a transfer can revert.
    pub(super) fn spend(&self) -> Result<Spend, ChainError> {
        let Self { hash, block, time, payment, gas_price, succeeded } = *self;
        let fee = gas_price.saturating_mul(GAS.into()).into();
        let unknown = || no_receipts(block.height);
        let payments = Vec::from_iter(succeeded.ok_or_else(unknown)?.then_some(payment));
        Ok(Spend {
            receipt: Receipt { transaction: hash, sender: payment.from, block, fee, payments },
            time,
        })
    }
}

impl Node {
    pub(super) async fn connect(
        urls: &[String],
        transport: &Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        Ok(Self(Rpc::connect(urls, None, transport, clock).await?))
    }

    pub(super) fn identity(&self) -> Claimed {
        self.0.chain
    }

    pub(super) async fn head(&self) -> Result<Block, ChainError> {
        let head: Block = self.0.call("chain.getHead", NO_PARAMS).await?;
        self.0.saw_head(head.height);
        Ok(head)
    }

    pub(super) async fn balance(&self, account: Account) -> Result<Amount, ChainError> {
        self.0.call::<U256>("state.getBalance", [account]).await.map(Amount)
    }

    pub(super) async fn block(&self, height: u64) -> Result<Mined, ChainError> {
        let block: Option<WireBlock> =
            self.0.call("chain.getBlockByNumber", (height, true, true)).await?;
        let mut block = block.filter(|it| it.number == height);
        // They are their miner's word, which will do only where the miners are one's own.
        if self.identity().chain_id == Identity::MAINNET.chain_id {
            block.iter_mut().for_each(|it| it.receipts.clear());
        }
        let block = block.map(Mined::from);
        block.ok_or_else(|| ChainError::Node(format!("it has no block {height}")))
    }

    pub(super) async fn blocks(
        &self,
        heights: RangeInclusive<u64>,
    ) -> Result<Vec<Mined>, ChainError> {
        stream::iter(heights)
            .map(|height| self.block(height))
            .buffered(CALLS_AT_ONCE)
            .try_collect()
            .await
    }

    pub(super) async fn block_hash(&self, height: u64) -> Result<Option<B256>, ChainError> {
        let header: Option<Hashed> =
            self.0.call("chain.getBlockByNumber", (height, false, false)).await?;
        Ok(header.map(|it| it.hash))
    }

    /// Whether it succeeded when the node itself ran that block, if the node says.
    pub(super) async fn outcome(
        &self,
        hash: B256,
        block: Block,
    ) -> Result<Option<bool>, ChainError> {
        let receipt: Option<WireReceipt> = self.0.call("tx.getTransactionReceipt", [hash]).await?;
        Ok(receipt
            .filter(|it| it.block_hash == Some(block.hash))
            .and_then(|it| Some(it.status? == SUCCESS)))
    }

    /// Only the block is believed, since the node's index may outlive a reorg. For a hash that it does
    /// not know, the node searches many blocks and serves nobody else meanwhile.
    pub(super) async fn find(&self, hash: B256) -> Result<Option<Included>, ChainError> {
        #[derive(Deserialize)]
        struct Status {
            included_height: Option<u64>,
        }
        let Status { included_height } = self.0.call("tx.getStatus", [hash]).await?;
        let Some(height) = included_height else { return Ok(None) };
        Ok(self.block(height).await?.transfers.into_iter().find(|it| it.hash == hash))
    }

    /// A transfer that is mined already can get any of these answers.
    pub(super) async fn broadcast(&self, raw: &Bytes) -> Result<Broadcast, ChainError> {
        Ok(match self.0.ask("tx.sendRawTransaction", [raw], NodeError::is_about_request).await? {
            Ok(Value::Object(_)) => Broadcast::Pooled,
            Ok(_) => Broadcast::Accepted,
            Err(error) if error.code == INSUFFICIENT_FUNDS => Broadcast::Deferred(error.text),
            Err(error) => Broadcast::Rejected(error.text),
        })
    }
}
