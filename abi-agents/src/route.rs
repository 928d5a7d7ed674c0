//! The price of ABI along a route of Uniswap V4 pools.

use abi_core::{Address, Amount, U256, chain::ChainError, logs::Logs};
use alloy_primitives::{aliases::U1024, keccak256};
use alloy_sol_types::{SolCall, SolValue, sol};
use serde::{Deserialize, Serialize};

use crate::event::PRICE_SCALE;

const MAX_POOLS: usize = 8;
/// Digits that are carried between pools, so that no hop rounds the price visibly.
const GUARD: u128 = 10u128.pow(36);

sol! {
    function getSlot0(bytes32 poolId) returns (uint160 sqrtPriceX96, int24 tick, uint24 protocolFee, uint24 lpFee);
}

/// Uniswap V4 pools that lead from ABI to USDG.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Route {
    /// Uniswap's `StateView` contract.
    pub state_view: Address,
    /// The first holds ABI, and the last USDG.
    pub pools: Vec<PoolKey>,
}

/// What identifies a Uniswap V4 pool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PoolKey {
    /// The lower of its two addresses. Zero is the chain's own coin.
    pub currency0: Address,
    /// The higher.
    pub currency1: Address,
    /// Its fee, in millionths.
    pub fee: u32,
    /// Its tick spacing.
    pub tick_spacing: i32,
    /// Its hooks, or zero.
    #[serde(default)]
    pub hooks: Address,
}

impl Route {
    /// The token that it starts from and, from the last pool back, whether each sells `currency0`.
    pub(crate) fn hops(&self, usdg: Address) -> Option<(Address, Vec<bool>)> {
        let (mut token, mut sells_first) = (usdg, Vec::new());
        for PoolKey { currency0, currency1, .. } in self.pools.iter().rev() {
            let is_first = *currency1 == token;
            if currency0 >= currency1 || !is_first && *currency0 != token {
                return None;
            }
            token = if is_first { *currency0 } else { *currency1 };
            sells_first.push(is_first);
        }
        (1..=MAX_POOLS).contains(&self.pools.len()).then_some((token, sells_first))
    }

    /// The spot price, without fees, in the unit of [`Reserves::price`](crate::event::Reserves::price).
    pub(crate) async fn price(&self, usdg: Address, logs: &dyn Logs) -> Result<Amount, ChainError> {
        let unusable = |why: &str| ChainError::Node(format!("abiRoute: {why}"));
        let (_, sells_first) = self.hops(usdg).ok_or_else(|| unusable("its pools do not join"))?;
        let mut price = U1024::from(PRICE_SCALE) * U1024::from(GUARD);
        for (pool, sells_first) in self.pools.iter().rev().zip(sells_first) {
            let PoolKey { currency0, currency1, fee, tick_spacing, hooks } = *pool;
            let id = keccak256((currency0, currency1, fee, tick_spacing, hooks).abi_encode());
            let output = logs.call(self.state_view, getSlot0Call::new((id,)).abi_encode().into());
            let slot = getSlot0Call::abi_decode_returns(&output.await?);
            let root = slot.map_err(|_| unusable("stateView is not a StateView"))?.sqrtPriceX96;
            if root.is_zero() {
                return Err(unusable("a pool is not initialized"));
            }
            let (ratio, one) = (U1024::from(root) * U1024::from(root), U1024::ONE << 192);
            let (above, below) = if sells_first { (ratio, one) } else { (one, ratio) };
            price = price.saturating_mul(above) / below;
        }
        Ok(Amount(U256::saturating_from(price / U1024::from(GUARD))))
    }
}
