//! The blocks, and how they are mined and undone.

use alloy_consensus::{EMPTY_ROOT_HASH, Header, Sealable, Transaction};
use alloy_eips::{BlockId, BlockNumberOrTag};
use alloy_primitives::map::B256Map;
use alloy_primitives::{Address, B256, U256, keccak256, logs_bloom};

use super::block::{BLOCK_GAS_LIMIT, Block, MinedTx};
use super::evm::{self, Mode};
use super::pool::Pool;
use super::state::State;
use super::transaction::SignedTx;
use crate::{FINALITY_DEPTH, RpcError};

/// How far the `safe` tag trails the head, as on anvil.
const SAFE_DEPTH: u64 = 32;

pub(super) struct Chain {
    pub(super) id: u64,
    pub(super) state: State,
    pub(super) pool: Pool,
    pub(super) automine: bool,
    /// The base fee of the blocks to come. Load does not move it, so that costs are predictable.
    pub(super) base_fee: u64,
    /// Seconds added to the clock.
    pub(super) time_offset: u64,
    clock: Box<dyn Fn() -> u64 + Send>,
    /// By number, from the genesis block, which is never removed.
    blocks: Vec<Block>,
    block_numbers: B256Map<u64>,
    /// The block number and index of each mined transaction.
    positions: B256Map<(u64, usize)>,
    /// Counts undone blocks too, so that no two blocks get the same hash.
    ever_mined: u64,
}

impl Chain {
    pub(super) fn new(id: u64, clock: Box<dyn Fn() -> u64 + Send>) -> Self {
        let mut chain = Self {
            id,
            state: State::default(),
            pool: Pool::default(),
            automine: true,
            base_fee: 1_000_000_000,
            time_offset: 0,
            clock,
            blocks: Vec::new(),
            block_numbers: B256Map::default(),
            positions: B256Map::default(),
            ever_mined: 0,
        };
        chain.mine();
        chain
    }

    /// The number of the newest block.
    pub(super) fn head(&self) -> u64 {
        self.blocks.last().map_or(0, |block| block.header.number)
    }

    /// The timestamp that a block mined now would get.
    pub(super) fn now(&self) -> u64 {
        let newest = self.blocks.last().map_or(0, |block| block.header.timestamp);
        (self.clock)().saturating_add(self.time_offset).max(newest)
    }

    pub(super) fn number_of(&self, tag: BlockNumberOrTag) -> u64 {
        match tag {
            BlockNumberOrTag::Number(number) => number,
            BlockNumberOrTag::Latest | BlockNumberOrTag::Pending => self.head(),
            BlockNumberOrTag::Safe => self.head().saturating_sub(SAFE_DEPTH),
            BlockNumberOrTag::Finalized => self.head().saturating_sub(FINALITY_DEPTH),
            BlockNumberOrTag::Earliest => 0,
        }
    }

    pub(super) fn block(&self, id: BlockId) -> Option<&Block> {
        let number = match id {
            BlockId::Hash(hash) => *self.block_numbers.get(&hash.block_hash)?,
            BlockId::Number(tag) => self.number_of(tag),
        };
        self.blocks.get(usize::try_from(number).ok()?)
    }

    /// The blocks from `first` to `last`, as far as they exist.
    pub(super) fn blocks(&self, first: u64, last: u64) -> impl Iterator<Item = &Block> {
        (first..=last).map_while(|number| self.block(number.into()))
    }

    pub(super) fn mined(&self, hash: B256) -> Option<(&Block, &MinedTx)> {
        let (number, index) = *self.positions.get(&hash)?;
        let block = self.block(number.into())?;
        Some((block, block.transactions.get(index)?))
    }

    /// The sender's next nonce, counting its transactions in the pool up to the first gap.
    pub(super) fn pending_nonce(&self, sender: Address) -> u64 {
        self.pool.first_gap(sender, self.state.nonce(sender, self.head()))
    }

    pub(super) fn submit(&mut self, raw: &[u8]) -> Result<B256, RpcError> {
        let tx = SignedTx::decode(raw, self.id)?;
        let (hash, sender, head) = (tx.hash(), tx.sender, self.head());
        self.pool.insert(tx, self.state.nonce(sender, head), self.state.balance(sender, head))?;
        self.mine_if_automatic();
        Ok(hash)
    }

    /// Under automine, mines until nothing in the pool can be mined.
    pub(super) fn mine_if_automatic(&mut self) {
        while self.automine
            && self
                .pool
                .best(
                    |sender| self.state.nonce(sender, self.head()),
                    self.base_fee,
                    BLOCK_GAS_LIMIT,
                )
                .is_some()
        {
            self.mine();
        }
    }

    /// Mines one block with whatever in the pool can be mined.
    pub(super) fn mine(&mut self) {
        let mut header = self.next_header();
        let number = header.number;
        let mut transactions = Vec::new();
        let mut log_count = 0;
        while let Some(tx) = self.pool.take_best(
            |sender| self.state.nonce(sender, number),
            self.base_fee,
            header.gas_limit - header.gas_used,
        ) {
            // One that is no longer valid, as when its sender's funds are gone, is dropped.
            let Ok(done) = evm::run(self, &header, tx.to_env(), Mode::Mining) else { continue };
            self.state.commit(done.state, number);
            let (success, gas_used) = (done.result.is_success(), done.result.tx_gas_used());
            header.gas_used += gas_used;
            let mined = MinedTx {
                tx,
                index: transactions.len(),
                success,
                gas_used,
                cumulative_gas_used: header.gas_used,
                logs: if success { done.result.into_logs() } else { Vec::new() },
                first_log_index: log_count,
            };
            log_count += mined.logs.len();
            self.positions.insert(mined.tx.hash(), (number, mined.index));
            transactions.push(mined);
        }
        self.pool.retain(|tx| tx.envelope.nonce() >= self.state.nonce(tx.sender, number));

        header.logs_bloom = logs_bloom(transactions.iter().flat_map(|mined| &mined.logs));
        let header = header.seal_slow();
        self.block_numbers.insert(header.hash(), number);
        self.blocks.push(Block { header, transactions });
        self.ever_mined += 1;
    }

    /// Undoes the newest blocks. As on anvil, their transactions do not return to the pool.
    pub(super) fn roll_back(&mut self, depth: u64) -> Result<(), RpcError> {
        let head = self.head();
        let keep = head.checked_sub(depth).ok_or_else(|| {
            RpcError::invalid_params(format!("cannot roll back {depth} blocks from height {head}"))
        })?;
        while let Some(block) = self.blocks.pop_if(|block| block.header.number > keep) {
            self.block_numbers.remove(&block.header.hash());
            for mined in &block.transactions {
                self.positions.remove(&mined.tx.hash());
            }
        }
        self.state.rewind(keep);
        Ok(())
    }

    /// The trie roots are left empty: nothing here serves proofs.
    fn next_header(&self) -> Header {
        let parent = self.blocks.last().map(|block| &block.header);
        Header {
            parent_hash: parent.map(|parent| parent.hash()).unwrap_or_default(),
            number: parent.map_or(0, |parent| parent.number + 1),
            timestamp: self.now(),
            gas_limit: BLOCK_GAS_LIMIT,
            base_fee_per_gas: Some(self.base_fee),
            mix_hash: keccak256(B256::from(U256::from(self.ever_mined))),
            withdrawals_root: Some(EMPTY_ROOT_HASH),
            ..Header::default()
        }
    }
}
