//! What an account has paid in blocks that are too old to be kept. Nodes have no index for that, so
//! each block is read, once. Only accounts in custody are asked about.

use std::{
    collections::HashMap,
    ops::{Range, RangeInclusive},
};

use abi_core::{Account, chain::ChainError};
use alloy_primitives::B256;

use super::node::{Included, Node};

/// What has been read stays, if a later page fails.
const PAGE: u64 = 256;

pub(super) struct Archive {
    payer: Account,
    read: Range<u64>,
    /// The height of each memo's transfer.
    memos: HashMap<B256, u64>,
}

impl Archive {
    pub(super) fn new(payer: Account, height: u64) -> Self {
        Self { payer, read: height..height, memos: HashMap::new() }
    }

    /// The transfer with that memo that did not revert, searched for at least in those blocks.
    pub(super) async fn find(
        &mut self,
        node: &Node,
        memo: B256,
        heights: Range<u64>,
    ) -> Result<Option<Included>, ChainError> {
        while self.read.end < heights.end {
            let end = heights.end.min(self.read.end + PAGE);
            self.note(node, self.read.end..=end - 1).await?;
            self.read.end = end;
        }
        while self.read.start > heights.start {
            let start = heights.start.max(self.read.start.saturating_sub(PAGE));
            self.note(node, start..=self.read.start - 1).await?;
            self.read.start = start;
        }
        let Some(&height) = self.memos.get(&memo) else { return Ok(None) };
        let mut transfers = node.block(height).await?.transfers.into_iter();
        Ok(transfers.find(|it| self.counts(it) && it.payment.nonce == memo))
    }

    fn counts(&self, transfer: &Included) -> bool {
        transfer.payment.from == self.payer && transfer.succeeded != Some(false)
    }

    async fn note(&mut self, node: &Node, heights: RangeInclusive<u64>) -> Result<(), ChainError> {
        for transfer in node.blocks(heights).await?.into_iter().flat_map(|it| it.transfers) {
            if self.counts(&transfer) {
                self.memos.insert(transfer.payment.nonce, transfer.block.height);
            }
        }
        Ok(())
    }
}
