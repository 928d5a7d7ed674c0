//! What the operator keeps of a job that succeeds.

use abi_core::{Amount, U256, custody::PRICE_DECIMALS};
use serde::{Deserialize, Serialize};

/// The fee, in hundredths of a percent of the budget, unless the gas floor is higher.
pub const FEE_BASIS_POINTS: u16 = 50;
/// A funding and a payout that each travel alone, with something over for a rollup's data fee.
pub(crate) const JOB_GAS: u128 = 200_000;
const COIN_DECIMALS: u8 = 18;

/// It comes out of the budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fee {
    /// In atomic units.
    pub amount: Amount,
    /// Which of the two rules set it.
    pub basis: FeeBasis,
}

/// Which rule set a [`Fee`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum FeeBasis {
    /// Half a percent of the budget.
    Percentage,
    /// What the job's two transfers cost.
    GasFloor,
}

impl Fee {
    /// The larger of the gas floor and half a percent, rounded up.
    pub fn of(budget: Amount, gas_floor: Amount) -> Self {
        match budget.basis_points(FEE_BASIS_POINTS) {
            amount if amount >= gas_floor => Self { amount, basis: FeeBasis::Percentage },
            _ => Self { amount: gas_floor, basis: FeeBasis::GasFloor },
        }
    }

    /// Its share of `budget` in hundredths of a percent, rounded down.
    pub(crate) fn effective_basis_points(self, budget: Amount) -> u64 {
        let scaled = self.amount.0.saturating_mul(U256::from(10_000));
        scaled.checked_div(budget.0).unwrap_or_default().saturating_to()
    }
}

/// The least budget of which the worker keeps half.
pub(crate) fn least_budget(gas_floor: Amount) -> Amount {
    let fee = gas_floor.max(1.into());
    fee.saturating_add(fee)
}

/// What a job's gas costs in atomic units of an asset with that many decimals, rounded up.
pub(crate) fn gas_floor(gas_price: u128, coin_price: Amount, decimals: u8) -> Amount {
    let scaled =
        [JOB_GAS, gas_price].map(U256::from).into_iter().fold(coin_price.0, U256::saturating_mul);
    let places = (COIN_DECIMALS + PRICE_DECIMALS).saturating_sub(decimals);
    Amount(scaled.div_ceil(U256::from(10).pow(U256::from(places))))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn the_floor_is_the_gas_of_a_job_at_the_coins_price() {
        let ether = Amount::from_decimal("3000", PRICE_DECIMALS).unwrap();
        assert_eq!(gas_floor(5_000_000, ether, 6), 3_000.into());
        assert_eq!(gas_floor(1, ether, 6), 1.into());
        assert_eq!(Fee::of(600_000.into(), 3_000.into()).basis, FeeBasis::Percentage);
        assert_eq!(Fee::of(599_800.into(), 3_000.into()).basis, FeeBasis::GasFloor);
        assert_eq!(Fee::of(600_001.into(), 3_000.into()).amount, 3_001.into());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_fee_rounds_up_and_leaves_the_worker_half(over: u64, floor: u32, shift in 0..64u32) {
            let floor = u128::from(floor) >> shift;
            let budget = least_budget(floor.into()).0.to::<u128>() + (u128::from(over) >> shift);
            let fee = Fee::of(budget.into(), floor.into()).amount;
            prop_assert_eq!(fee, budget.div_ceil(200).max(floor).into());
            prop_assert!(fee <= (budget / 2).into());
        }
    }
}
