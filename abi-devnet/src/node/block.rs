//! What the chain keeps of a block.

use alloy_consensus::{Header, Sealed};
use alloy_primitives::Log;

use super::transaction::SignedTx;

pub(super) const BLOCK_GAS_LIMIT: u64 = 30_000_000;

pub(super) struct Block {
    pub(super) header: Sealed<Header>,
    pub(super) transactions: Vec<MinedTx>,
}

impl Block {
    pub(super) fn base_fee(&self) -> u64 {
        self.header.base_fee_per_gas.unwrap_or_default()
    }
}

/// A transaction and its receipt.
pub(super) struct MinedTx {
    pub(super) tx: SignedTx,
    pub(super) index: usize,
    pub(super) success: bool,
    pub(super) gas_used: u64,
    pub(super) cumulative_gas_used: u64,
    pub(super) logs: Vec<Log>,
    /// How many logs come before this transaction's in the block.
    pub(super) first_log_index: usize,
}
