//! Proof of payment: what a transaction's logs show, and which transaction spent a nonce.

use abi_core::chain::{Block, ChainError, ProvenPayment, Receipt, Spend};
use abi_core::{Amount, Timestamp, Transfer};
use alloy_primitives::{Address, B256, Bytes, U64, U256};
use alloy_sol_types::SolEvent;
use serde::Deserialize;
use serde_json::json;

use super::EvmChain;
use super::contracts::{self, AuthorizationCanceled, AuthorizationUsed};
use super::node_error::NodeError;
use super::status::{Header, confirmed_height};

const USED: B256 = AuthorizationUsed::SIGNATURE_HASH;
const CANCELED: B256 = AuthorizationCanceled::SIGNATURE_HASH;
const TRANSFER: B256 = contracts::Transfer::SIGNATURE_HASH;

/// The blocks in one `eth_getLogs`, until the node asks for fewer.
const MAX_LOG_RANGE: u64 = 100_000;

/// The most `eth_getLogs` calls in one trace. The next trace goes on from there.
const MAX_LOG_REQUESTS: usize = 64;

/// Where a search stands: the next query is of `range` blocks, up to `last`.
#[derive(Clone, Copy)]
pub(super) struct Search {
    last: u64,
    range: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeReceipt {
    transaction_hash: B256,
    from: Address,
    block_hash: Option<B256>,
    block_number: Option<U64>,
    provisional: Option<bool>,
    gas_used: U256,
    effective_gas_price: U256,
    /// The OP stack charges this beside gas.
    l1_fee: Option<U256>,
    logs: Vec<Log>,
}

#[derive(Deserialize)]
struct Log {
    address: Address,
    topics: Vec<B256>,
    data: Bytes,
    removed: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FoundLog {
    transaction_hash: B256,
    #[serde(flatten)]
    log: Log,
}

impl Log {
    fn stands(&self) -> bool {
        self.removed != Some(true)
    }
}

pub(super) async fn receipt(chain: &EvmChain, hash: B256) -> Result<Option<Receipt>, ChainError> {
    // The depth is read first: read afterwards, it could be that of a fork without the receipt.
    let confirmed = match chain.config.confirmations {
        1 => u64::MAX,
        _ => confirmed_height(chain).await?,
    };
    let found: Option<NodeReceipt> = chain.rpc.call("eth_getTransactionReceipt", [hash]).await?;
    let Some(found) = found else { return Ok(None) };
    if found.transaction_hash != hash {
        return Err(ChainError::Node("it sent the receipt of another transaction".into()));
    }
    let Some(block) = found.block().filter(|block| block.height <= confirmed) else {
        return Ok(None);
    };
    let gas_fee = found.gas_used.saturating_mul(found.effective_gas_price);
    let fee = Amount(gas_fee.saturating_add(found.l1_fee.unwrap_or_default()));
    let tokens = chain.tokens.iter();
    let payments = tokens.flat_map(|token| payments(token.address, &found.logs)).collect();
    Ok(Some(Receipt { transaction: hash, sender: found.from.into(), block, fee, payments }))
}

impl NodeReceipt {
    /// `None` until the block is sealed.
    fn block(&self) -> Option<Block> {
        let block = Block { height: self.block_number?.to(), hash: self.block_hash? };
        (!block.hash.is_zero() && self.provisional != Some(true)).then_some(block)
    }
}

/// Each `AuthorizationUsed` of a token whose next log from that token is the authorizer's `Transfer`.
fn payments(token: Address, logs: &[Log]) -> impl Iterator<Item = ProvenPayment> {
    let logs = logs.iter().filter(move |log| log.address == token && log.stands());
    logs.clone().zip(logs.skip(1)).filter_map(move |(log, next)| {
        let (&[USED, authorizer, nonce], &[TRANSFER, from, to]) = (&*log.topics, &*next.topics)
        else {
            return None;
        };
        let amount = Amount(B256::try_from(&next.data[..]).ok()?.into());
        let account = |word| Address::from_word(word).into();
        let (asset, payer, to) = (token.into(), account(from), account(to));
        (from == authorizer).then_some(ProvenPayment { nonce, asset, from: payer, to, amount })
    })
}

pub(super) async fn trace(
    chain: &EvmChain,
    transfer: &Transfer,
    from_height: u64,
) -> Result<Option<Spend>, ChainError> {
    let Some(hash) = find_spender(chain, transfer, from_height).await? else { return Ok(None) };
    let vanished = || ChainError::Node(format!("it has a log of {hash}, but not its block"));
    let receipt = receipt(chain, hash).await?.ok_or_else(vanished)?;
    let header: Option<Header> =
        chain.rpc.call("eth_getBlockByHash", (receipt.block.hash, false)).await?;
    let time = Timestamp::from_seconds(header.ok_or_else(vanished)?.timestamp.to());
    Ok(Some(Spend { receipt, time }))
}

/// Searches back from the head, since a spend is mostly noticed soon after it happens.
async fn find_spender(
    chain: &EvmChain,
    transfer: &Transfer,
    from_height: u64,
) -> Result<Option<B256>, ChainError> {
    // With any other token, its receipt would show no payment even if there was one.
    let (Some(token), Some(payer)) = (chain.token(transfer.asset), transfer.from.evm()) else {
        return Err(ChainError::Node(format!("{} is not configured here", transfer.asset)));
    };
    let (payer, nonce) = (payer.into_word(), transfer.nonce);
    let spends = |log: &Log| {
        let named = matches!(*log.topics, [USED | CANCELED, a, n] if (a, n) == (payer, nonce));
        named && log.address == token.address && log.stands()
    };

    let (id, head) = (transfer.id(), confirmed_height(chain).await?);
    let Search { last, mut range } =
        chain.searches.get(&id).unwrap_or(Search { last: head, range: MAX_LOG_RANGE });
    let mut last = last.min(head);
    if last < from_height {
        chain.searches.remove(&id);
        return Ok(None);
    }
    for _ in 0..MAX_LOG_REQUESTS {
        let first = last.saturating_sub(range - 1).max(from_height);
        let filter = json!([{
            "address": token.address,
            "topics": [[USED, CANCELED], payer, nonce],
            "fromBlock": U64::from(first),
            "toBlock": U64::from(last),
        }]);
        let logs: Vec<FoundLog> =
            match chain.rpc.ask("eth_getLogs", filter, NodeError::is_range_too_wide).await? {
                Ok(logs) => logs,
                Err(error) if first == last => return Err(ChainError::Node(error.text)),
                Err(_) => {
                    range = (last - first).div_ceil(2);
                    continue;
                }
            };
        let spender = logs.iter().find(|found| spends(&found.log));
        if spender.is_some() || first == from_height {
            chain.searches.remove(&id);
            return Ok(spender.map(|found| found.transaction_hash));
        }
        last = first - 1;
        chain.searches.insert(id, Search { last, range });
    }
    Err(ChainError::Node(format!(
        "{MAX_LOG_REQUESTS} log queries have not reached block {from_height} yet; \
         a node that serves wider ranges would be quicker"
    )))
}
