//! The head of the chain, the price of gas, and the state of each relayer.

use abi_core::Amount;
use abi_core::chain::{ChainError, GasPrice, SenderStatus, Status};
use alloy_primitives::{Address, B256, Bloom, U64, U128};
use futures_util::future::{join, try_join, try_join_all, try_join4};
use serde::{Deserialize, Serialize};

use super::EvmChain;
use super::node_error::NodeError;
use super::rpc::{NO_PARAMS, Rpc};

/// How far back a block is taken to be final on a node with no `finalized` tag.
pub(super) const ASSUMED_FINALITY_DEPTH: u64 = 1024;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Header {
    pub(super) number: U64,
    pub(super) hash: B256,
    pub(super) parent_hash: B256,
    pub(super) logs_bloom: Bloom,
    pub(super) timestamp: U64,
    pub(super) gas_limit: U64,
    pub(super) base_fee_per_gas: Option<U128>,
}

pub(super) async fn latest_header(rpc: &Rpc) -> Result<Header, ChainError> {
    rpc.call("eth_getBlockByNumber", ("latest", false)).await
}

pub(super) async fn header_at(rpc: &Rpc, height: u64) -> Result<Option<Header>, ChainError> {
    rpc.call("eth_getBlockByNumber", (U64::from(height), false)).await
}

/// The newest height at the confirmation depth.
pub(super) async fn confirmed_height(chain: &EvmChain) -> Result<u64, ChainError> {
    Ok(at_depth(chain, chain.rpc.call("eth_blockNumber", NO_PARAMS).await?))
}

fn at_depth(chain: &EvmChain, head: U64) -> u64 {
    head.to::<u64>().saturating_sub(chain.config.confirmations - 1)
}

pub(super) async fn status(chain: &EvmChain) -> Result<Status, ChainError> {
    let rpc = &chain.rpc;
    let suggested = rpc.call::<U128>("eth_gasPrice", NO_PARAMS);
    let reads = try_join4(latest_header(rpc), finalized_height(rpc), suggested, senders(chain));
    let (reads, ()) = join(reads, chain.gas_rules.refresh(rpc, chain.clock.now())).await;
    let (head, finalized, suggested, senders) = reads?;

    rpc.saw_head(head.number.to());
    chain.gas_rules.set_block_gas_limit(head.gas_limit.to());
    let base_fee = head.base_fee_per_gas;
    let base_fee = base_fee.ok_or_else(|| ChainError::Node("the head has no base fee".into()))?;
    let gas_price = offer(base_fee.to(), suggested.to(), chain.config.max_gas_price);
    let height = at_depth(chain, head.number);
    let behind = |depth| head.number.to::<u64>().saturating_sub(depth);
    let final_height = match chain.config.final_confirmations {
        Some(confirmations) => behind(confirmations.get() - 1),
        None => finalized.unwrap_or(behind(ASSUMED_FINALITY_DEPTH)),
    };
    Ok(Status { height, final_height: final_height.min(height), gas_price, senders })
}

/// `None` if the node does not know the tag.
pub(super) async fn finalized_height(rpc: &Rpc) -> Result<Option<u64>, ChainError> {
    let is_answer = |error: &NodeError| error.is_unsupported_tag() || error.is_unknown_block();
    let answer = rpc.ask::<Option<Header>>("eth_getBlockByNumber", ("finalized", false), is_answer);
    Ok(match answer.await? {
        Ok(Some(header)) => Some(header.number.to()),
        Err(error) if error.is_unsupported_tag() => None,
        // It knows the tag, and nothing is final yet.
        Ok(None) | Err(_) => Some(0),
    })
}

fn offer(base_fee: u128, suggested: u128, ceiling: u128) -> Option<GasPrice> {
    let current = suggested.max(base_fee);
    let max = current.saturating_add(base_fee).min(ceiling);
    (current <= ceiling).then_some(GasPrice { current, max, tip: current - base_fee })
}

async fn senders(chain: &EvmChain) -> Result<Vec<SenderStatus>, ChainError> {
    let block = match chain.config.confirmations {
        1 => "latest".to_owned(),
        _ => format!("{:#x}", confirmed_height(chain).await?),
    };
    let relayers = chain.config.relayers.iter();
    try_join_all(relayers.map(|key| sender(&chain.rpc, key.address(), &block))).await
}

async fn sender(
    rpc: &Rpc,
    account: Address,
    block: impl Serialize,
) -> Result<SenderStatus, ChainError> {
    let nonce = rpc.call::<U64>("eth_getTransactionCount", (account, block));
    let (nonce, balance) = try_join(nonce, rpc.call("eth_getBalance", (account, "latest"))).await?;
    Ok(SenderStatus {
        account: account.into(),
        next_sequence: nonce.to(),
        balance: Amount(balance),
    })
}
