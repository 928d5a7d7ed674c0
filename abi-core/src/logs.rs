//! What an indexer asks of an EVM network. None of it needs a key.

use std::ops::RangeInclusive;

use alloy_primitives::{Address, B256, Bytes, LogData};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::chain::ChainError;

/// The blocks and logs of one network.
#[async_trait]
pub trait Logs: Send + Sync + 'static {
    /// Which network this is.
    fn chain_id(&self) -> u64;

    /// The newest block.
    async fn head(&self) -> Result<Header, ChainError>;

    /// The newest height that no reorg can change.
    async fn final_height(&self) -> Result<u64, ChainError>;

    /// The canonical block at `height`, if the node has one.
    async fn header(&self, height: u64) -> Result<Option<Header>, ChainError>;

    /// Every log of the canonical block at `height`. `None` unless they are surely that block's:
    /// the node may lack it, or be in the middle of a reorg.
    async fn block(&self, height: u64) -> Result<Option<Extract>, ChainError>;

    /// Every matching log of these final blocks. `None` if the node wants a narrower range.
    async fn range(
        &self,
        heights: RangeInclusive<u64>,
        filter: &Filter,
    ) -> Result<Option<Extract>, ChainError>;

    /// Calls a contract at the newest block, with no transaction.
    async fn call(&self, contract: Address, data: Bytes) -> Result<Bytes, ChainError>;
}

/// What links a block into the chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// Its height.
    pub height: u64,
    /// Its hash.
    pub hash: B256,
    /// The hash of the block before it.
    pub parent: B256,
    /// Its time, in Unix seconds.
    pub time: u64,
}

/// The logs of some blocks.
#[derive(Debug, Clone)]
pub struct Extract {
    /// The last of those blocks.
    pub last: Header,
    /// In any order.
    pub logs: Vec<Log>,
}

/// Which logs are wanted.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// Those of any of these contracts.
    pub contracts: Vec<Address>,
    /// For each position, the topics that may be there. An empty list allows any.
    pub topics: Vec<Vec<B256>>,
}

impl Filter {
    /// Whether a log is wanted.
    pub fn matches(&self, log: &Log) -> bool {
        let allows = |(position, any): (usize, &Vec<B256>)| {
            any.is_empty()
                || log.data.topics().get(position).is_some_and(|topic| any.contains(topic))
        };
        self.contracts.contains(&log.contract) && self.topics.iter().enumerate().all(allows)
    }
}

/// One log.
#[derive(Debug, Clone)]
pub struct Log {
    /// Who emitted it.
    pub contract: Address,
    /// Its topics and data.
    pub data: LogData,
    /// Where it is.
    pub place: Place,
    /// Its position in its block.
    pub index: u64,
}

/// The transaction in which something happened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Its hash.
    pub transaction: B256,
    /// The height of its block.
    pub height: u64,
    /// The time of its block, in Unix seconds.
    pub time: u64,
}
