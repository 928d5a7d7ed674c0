//! `eth_getLogs`.

use alloy_eips::BlockNumberOrTag;
use alloy_primitives::{Address, B256, Log};
use serde::Deserialize;

use super::chain::Chain;
use super::render;
use crate::RpcError;
use crate::jsonrpc::Outcome;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Filter {
    from_block: Option<BlockNumberOrTag>,
    to_block: Option<BlockNumberOrTag>,
    block_hash: Option<B256>,
    address: Option<OneOf<Address>>,
    topics: Option<Vec<Option<OneOf<B256>>>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOf<T> {
    Just(T),
    /// An empty list allows anything.
    Any(Vec<T>),
}

impl<T: PartialEq> OneOf<T> {
    fn allows(&self, value: &T) -> bool {
        match self {
            Self::Just(wanted) => wanted == value,
            Self::Any(wanted) => wanted.is_empty() || wanted.contains(value),
        }
    }
}

impl Filter {
    pub(super) fn search(&self, chain: &Chain) -> Outcome {
        let (first, last) = self.range(chain)?;
        let mut found = Vec::new();
        for block in chain.blocks(first, last) {
            for mined in &block.transactions {
                let matching = mined.logs.iter().enumerate().filter(|(_, log)| self.matches(log));
                found.extend(matching.map(|(index, log)| render::log(block, mined, index, log)));
            }
        }
        Ok(found.into())
    }

    fn range(&self, chain: &Chain) -> Result<(u64, u64), RpcError> {
        if let Some(hash) = self.block_hash {
            let block =
                chain.block(hash.into()).ok_or_else(|| RpcError::refused("unknown block"))?;
            return Ok((block.header.number, block.header.number));
        }
        let first = chain.number_of(self.from_block.unwrap_or_default());
        let last = chain.number_of(self.to_block.unwrap_or_default());
        if first > last {
            return Err(RpcError::invalid_params("invalid block range params"));
        }
        Ok((first, last))
    }

    fn matches(&self, log: &Log) -> bool {
        let topics = self.topics.as_deref().unwrap_or_default();
        self.address.as_ref().is_none_or(|wanted| wanted.allows(&log.address))
            && topics.len() <= log.topics().len()
            && topics
                .iter()
                .zip(log.topics())
                .all(|(wanted, topic)| wanted.as_ref().is_none_or(|w| w.allows(topic)))
    }
}
