//! Amounts of money. No float ever holds one.

use std::{fmt, iter::Sum, str::FromStr};

use alloy_primitives::U256;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A whole number of an asset's atomic units. As text and in JSON it is a decimal string.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Amount(pub U256);

/// Why a text is not an amount.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AmountError {
    /// Not plain digits, such as `1e-7`, `-1` or `1,5`.
    #[error("write the amount in plain digits, such as 10000 or 0.01")]
    NotDecimal,
    /// More decimal places than the asset has.
    #[error("the amount is finer than the asset's unit; use at most {0} decimal places")]
    TooFine(u8),
    /// Over 256 bits.
    #[error("the amount does not fit in 256 bits")]
    TooLarge,
}

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(U256::ZERO);

    /// Reads whole units, such as `0.01`, of an asset with that many decimals. Never rounds.
    pub fn from_decimal(text: &str, decimals: u8) -> Result<Self, AmountError> {
        let text = text.trim();
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let mut digits = whole.bytes().chain(fraction.bytes()).peekable();
        if digits.peek().is_none() || !digits.all(|byte| byte.is_ascii_digit()) {
            return Err(AmountError::NotDecimal);
        }
        let (fraction, places) = (fraction.trim_end_matches('0'), usize::from(decimals));
        if fraction.len() > places {
            return Err(AmountError::TooFine(decimals));
        }
        format!("0{whole}{fraction:0<places$}").parse()
    }

    /// Writes whole units with no trailing zeros: the inverse of [`Amount::from_decimal`].
    pub fn to_decimal(self, decimals: u8) -> String {
        let mut text = self.to_fixed(decimals);
        if decimals > 0 {
            text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
        }
        text
    }

    /// Writes whole units with every decimal place, such as `5.000000`.
    pub fn to_fixed(self, decimals: u8) -> String {
        // Every amount of every answer comes through here, and nearly all are small.
        let mut text = u64::try_from(self.0).map_or_else(|_| self.to_string(), |it| it.to_string());
        let places = usize::from(decimals);
        if text.len() <= places {
            text.insert_str(0, &"0".repeat(places + 1 - text.len()));
        }
        if places > 0 {
            text.insert(text.len() - places, '.');
        }
        text
    }

    /// That many hundredths of a percent of it, rounded up to a whole atomic unit.
    pub fn basis_points(self, points: u16) -> Self {
        let (points, whole) = (U256::from(points), U256::from(10_000));
        let (quotient, rest) = self.0.div_rem(whole);
        Self(quotient.saturating_mul(points).saturating_add((rest * points).div_ceil(whole)))
    }

    /// The sum, or the largest amount if it overflows.
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or zero if `other` is larger.
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl FromStr for Amount {
    type Err = AmountError;

    /// Reads atomic units.
    fn from_str(text: &str) -> Result<Self, AmountError> {
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(AmountError::NotDecimal);
        }
        U256::from_str_radix(text, 10).map(Self).map_err(|_| AmountError::TooLarge)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<u128> for Amount {
    fn from(units: u128) -> Self {
        Self(U256::from(units))
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.to_string()
    }
}

impl TryFrom<String> for Amount {
    type Error = AmountError;

    fn try_from(text: String) -> Result<Self, AmountError> {
        text.parse()
    }
}

impl Serialize for Amount {
    /// Binary formats get its big-endian bytes, without the leading zeros.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.collect_str(self);
        }
        serializer.serialize_bytes(&self.0.to_be_bytes::<32>()[32 - self.0.byte_len()..])
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse()
        } else {
            let bytes = <&[u8]>::deserialize(deserializer)?;
            U256::try_from_be_slice(bytes).map(Self).ok_or(AmountError::TooLarge)
        };
        amount.map_err(D::Error::custom)
    }
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Self::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn decimals_come_from_the_asset() {
        assert_eq!(Amount::from_decimal("0.001", 6), Ok(1_000.into()));
        assert_eq!(Amount::from_decimal("0.001", 18), Ok(10u128.pow(15).into()));
        assert_eq!(Amount::from_decimal(" .50000000\r\n", 6), Ok(500_000.into()));
        assert_eq!(Amount::from(10u128.pow(15)).to_decimal(18), "0.001");
    }

    #[test]
    fn nothing_is_rounded_or_guessed() {
        assert_eq!(Amount::from_decimal("0.0000001", 6), Err(AmountError::TooFine(6)));
        for text in ["", ".", "1e-7", "-1", "1,5", "0x10", "1_000", "1.2.3", "١"] {
            assert_eq!(Amount::from_decimal(text, 6), Err(AmountError::NotDecimal), "{text}");
            assert_eq!(text.parse::<Amount>(), Err(AmountError::NotDecimal), "{text}");
        }
        assert_eq!("9".repeat(78).parse::<Amount>(), Err(AmountError::TooLarge));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn decimal_text_round_trips(limbs: [u64; 4], shift in 0..256usize, decimals in 0..=80u8) {
            let amount = Amount(U256::from_limbs(limbs) >> shift);
            prop_assert_eq!(Amount::from_decimal(&amount.to_decimal(decimals), decimals), Ok(amount));
        }
    }
}
