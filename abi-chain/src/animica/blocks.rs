//! The newest blocks, kept in memory. Each is read once, however many payments wait for it.

use std::collections::{HashMap, VecDeque};

use abi_core::{
    Account, Timestamp,
    chain::{Block, ChainError},
};
use alloy_primitives::B256;

use super::node::{Included, Mined, Node};

/// More than the longest window of a transfer, and than the deepest reorg.
pub(super) const KEPT: u64 = 256;

#[derive(Default)]
pub(super) struct Blocks {
    /// Each is the parent of the next.
    chain: VecDeque<Mined>,
    /// By payer and memo, oldest first.
    transfers: HashMap<(Account, B256), Vec<Included>>,
}

impl Blocks {
    /// Makes the node's head the newest block, and returns it with its time.
    pub(super) async fn follow(&mut self, node: &Node) -> Result<(Block, Timestamp), ChainError> {
        let head = node.head().await?;
        let lowest = head.height.saturating_sub(KEPT - 1);
        while self.chain.front().is_some_and(|it| it.block.height < lowest) {
            self.forget(VecDeque::pop_front);
        }
        while self.tip().is_some_and(|tip| tip.height >= head.height && tip != head) {
            self.forget(VecDeque::pop_back);
        }
        let next = self.tip().map_or(lowest, |tip| tip.height + 1);
        let mut new = VecDeque::from(node.blocks(next..=head.height).await?);
        // After a reorg, the new branch is followed down until it meets what is known.
        while let Some((tip, first)) = self.tip().zip(new.front())
            && tip.hash != first.parent
        {
            new.push_front(node.block(tip.height).await?);
            self.forget(VecDeque::pop_back);
        }
        for block in new {
            if self.tip().is_some_and(|tip| tip.hash != block.parent) {
                break;
            }
            self.keep(block);
        }
        let newest = self.chain.back().filter(|it| it.block == head);
        let changed = || ChainError::Node("its chain changed while it was read".into());
        newest.map(|it| (head, it.time)).ok_or_else(changed)
    }

    /// The height of the oldest block that is kept.
    pub(super) fn lowest(&self) -> u64 {
        self.chain.front().map_or(0, |it| it.block.height)
    }

    /// A transaction of the newest block that came without receipts.
    pub(super) fn unproven(&self) -> Option<(B256, Block)> {
        self.chain.iter().rev().find_map(|it| Some((it.unproven?, it.block)))
    }

    pub(super) fn with_memo(&self, payer: Account, memo: B256) -> &[Included] {
        self.transfers.get(&(payer, memo)).map_or(&[], Vec::as_slice)
    }

    fn tip(&self) -> Option<Block> {
        self.chain.back().map(|it| it.block)
    }

    fn keep(&mut self, block: Mined) {
        for transfer in &block.transfers {
            let key = (transfer.payment.from, transfer.payment.nonce);
            self.transfers.entry(key).or_default().push(transfer.clone());
        }
        self.chain.push_back(block);
    }

    fn forget(&mut self, end: fn(&mut VecDeque<Mined>) -> Option<Mined>) {
        let Some(Mined { block, transfers, .. }) = end(&mut self.chain) else { return };
        for key in transfers.iter().map(|it| (it.payment.from, it.payment.nonce)) {
            let mut rest = self.transfers.remove(&key).unwrap_or_default();
            rest.retain(|it| it.block != block);
            self.transfers.extend((!rest.is_empty()).then_some((key, rest)));
        }
    }
}
