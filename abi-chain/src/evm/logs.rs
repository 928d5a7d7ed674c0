//! Blocks and logs, for an indexer.

use std::{
    collections::{BTreeSet, HashMap},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use abi_core::{
    Clock, Transport,
    chain::ChainError,
    logs::{Extract, Filter, Header, Log, Logs, Place},
};
use alloy_primitives::{Address, B256, Bloom, Bytes, LogData, U64};
use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    ConnectError,
    node_error::NodeError,
    reply::{self, ErrorObject, Unread},
    rpc::{CallRequest, Request, Rpc},
    status,
};

const LOGS_TIMEOUT: Duration = Duration::from_secs(30);
/// Public nodes refuse many more.
const HEADERS_AT_ONCE: usize = 4;

/// The [`Logs`] of one EVM network, over JSON-RPC.
///
/// A node that lags may leave logs out and report no error. So each `eth_getLogs` shares a batch
/// with a request for its last block, and counts only if the node has that block.
pub struct EvmLogs {
    rpc: Rpc,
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

type Answer = (Option<status::Header>, Vec<NodeLog>);

impl EvmLogs {
    /// The first URL is used until it fails, then the next. At least one must answer, and each must
    /// serve `chain_id`.
    pub async fn connect(
        rpc_urls: &[String],
        chain_id: u64,
        transport: Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        Ok(Self { rpc: Rpc::connect(rpc_urls, Some(chain_id), &transport, clock).await? })
    }

    async fn ask(
        &self,
        heights: &RangeInclusive<u64>,
        mut filter: Value,
        is_answer: fn(&NodeError) -> bool,
    ) -> Result<Option<Answer>, ChainError> {
        let last = U64::from(*heights.end());
        (filter["fromBlock"], filter["toBlock"]) =
            (json!(U64::from(*heights.start())), json!(last));
        let body = json!([
            { "jsonrpc": "2.0", "id": 0, "method": "eth_getBlockByNumber", "params": [last, false] },
            { "jsonrpc": "2.0", "id": 1, "method": "eth_getLogs", "params": [filter] },
        ]);
        let body = body.to_string().into();
        let request = Request { method: "eth_getLogs", body, timeout: LOGS_TIMEOUT, read };
        Ok(self.rpc.send(request, is_answer).await?.ok())
    }

    fn behind(&self, asked: usize) -> ChainError {
        self.rpc.move_on(asked, "it lacks a final block");
        ChainError::Node("the node lacks a block that is final; is it still syncing?".into())
    }
}

fn read(body: &[u8]) -> Result<Answer, Unread> {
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
        self.rpc.chain_id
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
        let answer = self.ask(&(height..=height), json!({}), NodeError::is_lagging).await?;
        let Some((Some(header), logs)) = answer else { return Ok(None) };
        let is_whole = logs.iter().all(|log| log.block_hash == header.hash)
            && (!logs.is_empty() || header.logs_bloom == Bloom::ZERO);
        let last = Header::from(header);
        let logs = logs.into_iter().map(|log| log.at(last.time)).collect();
        Ok(is_whole.then_some(Extract { last, logs }))
    }

    async fn range(
        &self,
        heights: RangeInclusive<u64>,
        filter: &Filter,
    ) -> Result<Option<Extract>, ChainError> {
        let topics: Vec<_> =
            filter.topics.iter().map(|any| Some(any).filter(|any| !any.is_empty())).collect();
        let filter = json!({ "address": filter.contracts, "topics": topics });
        let asked = self.rpc.current();
        let is_too_wide = |error: &NodeError| error.is_range_too_wide() || error.is_overrun();
        let answer = self.ask(&heights, filter, is_too_wide).await?;
        let Some((last, logs)) = answer else { return Ok(None) };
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
