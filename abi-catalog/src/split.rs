//! What a buyer pays for a seller's price.

use abi_core::Amount;

/// The fee, in hundredths of a percent of the seller's price.
pub const FEE_BASIS_POINTS: u16 = 50;

/// A price with the fee on top, in atomic units.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Split {
    /// All of the price.
    pub seller: Amount,
    /// Half a percent of it, rounded up.
    pub fee: Amount,
    /// Their sum.
    pub total: Amount,
}

impl Split {
    /// That of a seller's price.
    pub fn of(seller: Amount) -> Self {
        let fee = seller.basis_points(FEE_BASIS_POINTS);
        Self { seller, fee, total: seller.saturating_add(fee) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 4096, ..Default::default() })]

        #[test]
        fn the_total_is_the_price_and_a_fee_that_rounds_up(price: u128, shift in 1..128u32) {
            let price = price >> shift;
            let Split { seller, fee, total } = Split::of(price.into());
            prop_assert_eq!((seller, fee, total), (price.into(), price.div_ceil(200).into(), (price + price.div_ceil(200)).into()));
        }
    }
}
