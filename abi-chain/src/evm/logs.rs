//! Blocks and logs, for an indexer.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use abi_core::{
    Clock, Notes, Transport,
    chain::ChainError,
    logs::{Extract, Filter, Header, Log, Logs, Place},
};
use alloy_primitives::{Address, B256, Bloom, Bytes, LogData, U64};
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    ConnectError,
    node_error::NodeError,
    rpc::{CallRequest, ChainId, Request, Rpc},
    status,
};
use crate::rpc::reply::{self, ErrorObject, Unread};

const LOGS_TIMEOUT: Duration = Duration::from_secs(30);
/// Public nodes refuse many more.
const HEADERS_AT_ONCE: usize = 4;
/// A node that has the head and fails this often to give one block is not just a little behind.
const MAX_MISSES: u32 = 20;

/// The [`Logs`] of one EVM network, over JSON-RPC.
///
/// A node that lags may leave logs out and report no error. So each `eth_getLogs` shares a batch
/// with a request for its last block, and counts only if the node has that block.
pub struct EvmLogs {
    rpc: Rpc,
    /// How often in a row each block has been asked for in vain.
    misses: Notes<u64, u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeLog {
    address: Address,
    topics: Vec<B256>,
    data: Bytes,
    block_hash: B256,
    block_number: U64,
    /// Some nodes leave it out, and some say 0.
    block_timestamp: Option<U64>,
    transaction_hash: B256,
    log_index: U64,
}

#[derive(Deserialize)]
struct Receipt {
    logs: Vec<NodeLog>,
}

/// A block's header, if the node has it, and whatever was asked for beside it.
type Answer<T> = (Option<status::Header>, T);

impl EvmLogs {
    /// The first URL is used until it fails, then the next. At least one must answer, and each must
    /// serve `chain_id`.
    pub async fn connect(
        rpc_urls: &[String],
        chain_id: u64,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        let rpc = Rpc::connect(rpc_urls, Some(ChainId::new(chain_id)), &transport, clock).await?;
        Ok(Self { rpc, misses: Notes::default() })
    }

    async fn beside_header<T: DeserializeOwned>(
        &self,
        height: u64,
        (method, param): (&str, Value),
        is_answer: fn(&NodeError) -> bool,
    ) -> Result<Result<Answer<T>, NodeError>, ChainError> {
        let body = json!([
            { "jsonrpc": "2.0", "id": 0, "method": "eth_getBlockByNumber", "params": [U64::from(height), false] },
            { "jsonrpc": "2.0", "id": 1, "method": method, "params": [param] },
        ]);
        let body = body.to_string().into();
        self.rpc.send(Request { method, body, timeout: LOGS_TIMEOUT, read }, is_answer).await
    }

    /// Every log of one block. Where the node lists only so many, they come from its receipts.
    async fn all_logs(&self, height: u64) -> Result<Option<Answer<Vec<NodeLog>>>, ChainError> {
        let at = U64::from(height);
        let logs = ("eth_getLogs", json!({ "fromBlock": at, "toBlock": at }));
        match self
            .beside_header(height, logs, |it| it.is_lagging() || it.is_range_too_wide())
            .await?
        {
            Err(error) if error.is_range_too_wide() => {}
            answer => return Ok(answer.ok()),
        }
        let receipts = ("eth_getBlockReceipts", json!(at));
        let answer =
            self.beside_header::<Option<Vec<Receipt>>>(height, receipts, NodeError::is_lagging);
        let logs = |receipts: Vec<Receipt>| receipts.into_iter().flat_map(|it| it.logs).collect();
        Ok(answer.await?.ok().and_then(|(header, receipts)| Some((header, logs(receipts?)))))
    }

    fn behind(&self, asked: usize) -> ChainError {
        self.rpc.move_on(asked, "it lacks a block");
        ChainError::Node("the node lacks a block, or its logs; is it still syncing?".into())
    }
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<Answer<T>, Unread> {
    #[derive(Deserialize)]
    struct Part<'a> {
        id: Option<u8>,
        #[serde(borrow)]
        result: Option<&'a RawValue>,
        error: Option<ErrorObject>,
    }
    let mut parts: Vec<Part<'_>> =
        serde_json::from_slice(body).map_err(|error| reply::unread(body, error))?;
    if let Some(error) = parts.iter_mut().find_map(|part| part.error.take()) {
        return Err(Unread::Refused(error));
    }
    let result = |id| parts.iter().find(|part| part.id == Some(id)).and_then(|part| part.result);
    let result = |id| result(id).unwrap_or(RawValue::NULL).get();
    Ok((serde_json::from_str(result(0))?, serde_json::from_str(result(1))?))
}

impl NodeLog {
    fn time(&self) -> Option<u64> {
        self.block_timestamp.map(|time| time.to()).filter(|time| *time > 0)
    }

    fn at(self, time: u64) -> Log {
        Log {
            contract: self.address,
            data: LogData::new_unchecked(self.topics, self.data),
            place: Place {
                transaction: self.transaction_hash,
                height: self.block_number.to(),
                time,
            },
            index: self.log_index.to(),
        }
    }
}

impl From<status::Header> for Header {
    fn from(header: status::Header) -> Self {
        let (height, time) = (header.number.to(), header.timestamp.to());
        Self { height, hash: header.hash, parent: header.parent_hash, time }
    }
}

#[async_trait]
impl Logs for EvmLogs {
    fn chain_id(&self) -> u64 {
        self.rpc.chain.id()
    }

    async fn head(&self) -> Result<Header, ChainError> {
        let head = Header::from(status::latest_header(&self.rpc).await?);
        self.rpc.saw_head(head.height);
        Ok(head)
    }

    async fn final_height(&self) -> Result<u64, ChainError> {
        match status::finalized_height(&self.rpc).await? {
            Some(height) => Ok(height),
            None => Ok(self.head().await?.height.saturating_sub(status::ASSUMED_FINALITY_DEPTH)),
        }
    }

    async fn header(&self, height: u64) -> Result<Option<Header>, ChainError> {
        Ok(status::header_at(&self.rpc, height).await?.map(Header::from))
    }

    /// Asks for every log, so that the block's bloom tells an empty answer from a missing one.
    async fn block(&self, height: u64) -> Result<Option<Extract>, ChainError> {
        let asked = self.rpc.current();
        if let Some((Some(header), logs)) = self.all_logs(height).await?
            && logs.iter().all(|log| log.block_hash == header.hash)
            && (!logs.is_empty() || header.logs_bloom == Bloom::ZERO)
        {
            self.misses.remove(&height);
            let last = Header::from(header);
            return Ok(Some(Extract {
                last,
                logs: logs.into_iter().map(|it| it.at(last.time)).collect(),
            }));
        }
        let misses = self.misses.get(&height).unwrap_or_default().saturating_add(1);
        self.misses.insert(height, misses);
        if misses < MAX_MISSES { Ok(None) } else { Err(self.behind(asked)) }
    }

    async fn range(
        &self,
        heights: RangeInclusive<u64>,
        filter: &Filter,
    ) -> Result<Option<Extract>, ChainError> {
        let (asked, (first, height)) = (self.rpc.current(), heights.into_inner());
        if first == height {
            let mut block = self.block(height).await?.ok_or_else(|| self.behind(asked))?;
            block.logs.retain(|log| filter.matches(log));
            return Ok(Some(block));
        }
        let topics = filter.topics.iter().map(|any| Some(any).filter(|any| !any.is_empty()));
        let filter = json!({
            "address": filter.contracts, "topics": Vec::from_iter(topics),
            "fromBlock": U64::from(first), "toBlock": U64::from(height),
        });
        let is_too_wide = |error: &NodeError| error.is_range_too_wide() || error.is_overrun();
        let answer =
            self.beside_header::<Vec<NodeLog>>(height, ("eth_getLogs", filter), is_too_wide);
        let Ok((last, logs)) = answer.await? else { return Ok(None) };
        let last = last.ok_or_else(|| self.behind(asked))?.into();

        let untimed = logs.iter().filter(|log| log.time().is_none()).map(|log| log.block_number);
        let times = stream::iter(untimed.collect::<BTreeSet<_>>()).map(|height| async move {
            let header = self.header(height.to()).await?.ok_or_else(|| self.behind(asked))?;
            Ok::<_, ChainError>((height, header.time))
        });
        let times: HashMap<_, _> = times.buffer_unordered(HEADERS_AT_ONCE).try_collect().await?;
        let logs = logs.into_iter().filter_map(|log| {
            let time = log.time().or_else(|| times.get(&log.block_number).copied())?;
            Some(log.at(time))
        });
        Ok(Some(Extract { last, logs: logs.collect() }))
    }

    async fn call(&self, contract: Address, data: Bytes) -> Result<Bytes, ChainError> {
        self.rpc.call("eth_call", (CallRequest { to: Some(contract), data }, "latest")).await
    }
}
