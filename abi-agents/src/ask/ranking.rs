//! The order in which sellers are offered.

use std::cmp::Reverse;

use abi_core::Amount;

/// What a seller of one skill is ranked by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Merit {
    /// Its arena score, out of 10,000.
    pub score: Option<u16>,
    /// Its successes and its attempts, if there are enough to tell.
    pub record: Option<(u64, u64)>,
    /// What it asks.
    pub price: Amount,
    /// Its paid calls in the last week.
    pub calls: u64,
}

impl Merit {
    /// Its score out of 100 times its success rate, in whole steps of 5. No score is 0, and no rate is 1.
    pub fn quality(&self) -> u128 {
        let (successes, attempts) = self.record.filter(|record| record.1 > 0).unwrap_or((1, 1));
        u128::from(self.score.unwrap_or(0)) * u128::from(successes) / (u128::from(attempts) * 500)
    }
}

/// Puts the best first: by quality, then the cheaper, then the more called. Equals keep their order.
pub fn rank<T>(sellers: &mut [(Merit, T)]) {
    sellers.sort_by_cached_key(|(merit, _)| {
        (Reverse(merit.quality()), merit.price, Reverse(merit.calls))
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merit(score: Option<u16>, record: Option<(u64, u64)>, price: u128, calls: u64) -> Merit {
        Merit { score, record, price: price.into(), calls }
    }

    #[test]
    fn quality_goes_in_exact_steps_of_five() {
        let quality = |score, record| merit(score, record, 1, 0).quality();
        assert_eq!(quality(Some(8_789), None), 17);
        assert_eq!([quality(Some(8_499), None), quality(Some(8_500), None)], [16, 17]);
        assert_eq!(quality(Some(5_750), Some((20, 23))), 10);
        assert_eq!([quality(None, None), quality(Some(10_000), Some((0, 10)))], [0, 0]);
    }

    #[test]
    fn quality_beats_price_which_beats_calls() {
        let mut sellers = [
            (merit(None, None, 1, 999), "unscored"),
            (merit(Some(8_900), None, 9, 999), "dear"),
            (merit(Some(9_900), Some((5, 10)), 1, 999), "flaky"),
            (merit(Some(8_500), None, 5, 1), "quiet"),
            (merit(Some(8_600), None, 5, 2), "busy"),
            (merit(Some(9_000), None, 99, 0), "best"),
        ];
        rank(&mut sellers);
        assert_eq!(sellers.map(|it| it.1), ["best", "busy", "quiet", "dear", "flaky", "unscored"]);
    }
}
