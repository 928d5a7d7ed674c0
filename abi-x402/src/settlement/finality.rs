//! Watches settled payments until their blocks are final, and notices when one is replaced.

use abi_core::{
    Commit,
    chain::{self, Block},
};
use futures_util::{StreamExt, stream};

use super::{desk::Desk, write::Step};
use crate::Unavailable;

const BLOCKS_AT_ONCE: usize = 8;
const SETTLEMENTS_PER_WRITE: usize = 256;

impl Desk {
    /// Checks each block once when it is new and once when it is final. In between, the newest
    /// checked block, the anchor, vouches for its ancestors, so the cost does not grow with their
    /// number. The anchor moves only once the old one has been looked at again.
    pub(super) async fn follow_blocks(
        &self,
        status: chain::Status,
        anchor: &mut Option<Block>,
    ) -> Result<(), Unavailable> {
        self.check_blocks(status.final_height).await?;
        if let Some(anchor) = *anchor {
            let Some(hash) = self.chain.block_hash(anchor.height).await? else { return Ok(()) };
            if hash != anchor.hash {
                self.unfinal.lock().values_mut().for_each(|checked| *checked = false);
                self.check_blocks(status.final_height).await?;
            }
        }
        *anchor = self.unfinal.lock().iter().rfind(|(_, checked)| **checked).map(|(it, _)| *it);
        Ok(())
    }

    async fn check_blocks(&self, final_height: u64) -> Result<(), Unavailable> {
        let due: Vec<Block> = {
            let unfinal = self.unfinal.lock();
            let due = unfinal.iter().filter(|(b, checked)| !**checked || b.height <= final_height);
            due.map(|(block, _)| *block).collect()
        };
        let checks = stream::iter(due).map(|block| self.check_block(block, final_height));
        let results: Vec<_> = checks.buffer_unordered(BLOCKS_AT_ONCE).collect().await;
        results.into_iter().collect()
    }

    async fn check_block(&self, block: Block, final_height: u64) -> Result<(), Unavailable> {
        // A node without the block may only be behind.
        let Some(hash) = self.chain.block_hash(block.height).await? else { return Ok(()) };
        let canonical = hash == block.hash;
        if canonical && block.height > final_height {
            self.unfinal.lock().insert(block, true);
            return Ok(());
        }
        if !canonical {
            tracing::warn!(network = %self.network, block.height, "a reorg replaced a block");
        }
        // Forgotten first, so that a payment that is traced to it meanwhile brings it back.
        self.unfinal.lock().remove(&block);
        let result = self.empty_block(block, canonical).await;
        if result.is_err() {
            self.unfinal.lock().insert(block, false);
        }
        result
    }

    async fn empty_block(&self, block: Block, is_final: bool) -> Result<(), Unavailable> {
        loop {
            let settled =
                self.store.settled_in(&self.network, block, SETTLEMENTS_PER_WRITE).await?;
            if settled.is_empty() {
                return Ok(());
            }
            let (mut step, now) = (Step::default(), self.now());
            for old in &settled {
                let new = if is_final { old.finalized() } else { old.orphaned(block.height, now) };
                step.put(old, new, now);
            }
            if self.write(step).await? == Commit::Applied && settled.len() < SETTLEMENTS_PER_WRITE {
                return Ok(());
            }
        }
    }
}
