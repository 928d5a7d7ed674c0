//! How much gas a transaction needs, worked out with no call to a node.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use abi_core::Timestamp;
use abi_core::chain::{ChainError, Plan};
use alloy_primitives::{Address, U64, keccak256};

use super::rpc::{CallRequest, Rpc};

/// Under Nitro's 95,000 bytes.
const MAX_TRANSACTION_BYTES: u64 = 90_000;
/// Under the 2^24 of EIP-7825.
const MAX_TRANSACTION_GAS: u64 = 15_000_000;

const INTRINSIC_GAS: u64 = 21_000;
/// For Multicall3's entry, and for data gas too small to measure.
const SLACK_GAS: u64 = 10_000;
/// Multicall3's own work on each call.
const GAS_PER_CALL: u64 = 5_000;

/// EIP-7623 counts calldata in tokens: one for a zero byte, four for any other.
const TOKENS_PER_NONZERO_BYTE: u64 = 4;
const GAS_PER_TOKEN: u64 = 4;
const FLOOR_GAS_PER_TOKEN: u64 = 10;

/// At most, a transaction's own fields and the head of a call to Multicall3.
const ENVELOPE_BYTES: u64 = 280;
/// What Multicall3's encoding adds to a call, and how much of that may be other than zero.
const FRAME_BYTES: u64 = 128;
const FRAME_NONZERO_BYTES: u64 = 28;

const DATA_GAS_LIFETIME: Duration = Duration::from_secs(30);
const SAMPLE_WORDS: u8 = 16;
/// An address with no code, so that a call to it costs only its data.
const SAMPLE_TARGET: Address = Address::repeat_byte(0xda);

/// What a transaction carries, as far as its size and gas go.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    bytes: u64,
    tokens: u64,
    execution: u64,
}

impl Load {
    pub(super) fn with(mut self, plan: &Plan) -> Self {
        self.execution = self.execution.saturating_add(plan.gas);
        for (_, data) in &plan.calls {
            let bytes = FRAME_BYTES + data.len().next_multiple_of(32) as u64;
            self.bytes += bytes;
            self.tokens += tokens(bytes, FRAME_NONZERO_BYTES + nonzero_bytes(data));
            self.execution = self.execution.saturating_add(GAS_PER_CALL);
        }
        self
    }
}

fn nonzero_bytes(data: &[u8]) -> u64 {
    data.iter().filter(|&&byte| byte != 0).count() as u64
}

fn tokens(bytes: u64, nonzero: u64) -> u64 {
    bytes + (TOKENS_PER_NONZERO_BYTE - 1) * nonzero
}

/// What the chain last said about gas.
pub(super) struct GasRules {
    block_gas_limit: AtomicU64,
    data_gas_per_byte: AtomicU64,
    measured_at: AtomicU64,
}

impl GasRules {
    pub(super) fn new(block_gas_limit: u64, data_gas_per_byte: u64, now: Timestamp) -> Self {
        Self {
            block_gas_limit: block_gas_limit.into(),
            data_gas_per_byte: data_gas_per_byte.into(),
            measured_at: now.0.into(),
        }
    }

    pub(super) fn set_block_gas_limit(&self, limit: u64) {
        self.block_gas_limit.store(limit, Relaxed);
    }

    /// Measures data gas again if the figure is old. If that fails, the old one serves on.
    pub(super) async fn refresh(&self, rpc: &Rpc, now: Timestamp) {
        let age = Duration::from_millis(now.0.abs_diff(self.measured_at.load(Relaxed)));
        if age >= DATA_GAS_LIFETIME {
            self.measured_at.store(now.0, Relaxed);
            match measure_data_gas(rpc).await {
                Ok(per_byte) => self.data_gas_per_byte.store(per_byte, Relaxed),
                Err(error) => tracing::warn!(%error, "could not measure the gas that data costs"),
            }
        }
    }

    pub(super) fn fits(&self, load: Load) -> bool {
        ENVELOPE_BYTES + load.bytes <= MAX_TRANSACTION_BYTES && self.needed(load) <= self.ceiling()
    }

    pub(super) fn gas_limit(&self, load: Load) -> u64 {
        self.needed(load).min(self.ceiling())
    }

    fn ceiling(&self) -> u64 {
        MAX_TRANSACTION_GAS.min(self.block_gas_limit.load(Relaxed))
    }

    fn needed(&self, load: Load) -> u64 {
        // A call is given only 63/64 of the gas that is left.
        let execution = load.execution.saturating_add(load.execution / 63);
        let standard = execution.saturating_add(GAS_PER_TOKEN * load.tokens);
        let data = self.data_gas_per_byte.load(Relaxed).saturating_mul(ENVELOPE_BYTES + load.bytes);
        let variable = standard.max(FLOOR_GAS_PER_TOKEN * load.tokens).saturating_add(data);
        variable.saturating_add(INTRINSIC_GAS + SLACK_GAS)
    }
}

/// The gas per byte that the chain charges beyond the EVM's. Nitro bills its parent chain's fee so,
/// and no rehearsal sees it.
pub(super) async fn measure_data_gas(rpc: &Rpc) -> Result<u64, ChainError> {
    // Hashes do not compress, so no real data costs more.
    let data: Vec<u8> = (0..SAMPLE_WORDS).flat_map(|word| keccak256([word]).0).collect();
    let bytes = data.len() as u64;
    let tokens = tokens(bytes, nonzero_bytes(&data));
    let request = CallRequest { to: Some(SAMPLE_TARGET), data: data.into() };
    let estimate: u64 = rpc.call::<U64>("eth_estimateGas", [request]).await?.to();

    // Estimates overshoot a little, so one just above EIP-7623's floor is that floor.
    let floor = INTRINSIC_GAS + FLOOR_GAS_PER_TOKEN * tokens;
    if (floor..=floor + floor / 32).contains(&estimate) {
        return Ok(0);
    }
    let per_byte = estimate.saturating_sub(INTRINSIC_GAS + GAS_PER_TOKEN * tokens).div_ceil(bytes);
    // Half as much again, as the price moves between measurements.
    Ok(per_byte + per_byte / 2)
}
