//! How amounts, ratios and names of things are shown.

use std::fmt;

use abi_core::{Address, Amount, B256, U256};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser::Error};
use serde_json::value::RawValue;

/// USDG's decimals.
pub const USDG_DECIMALS: u8 = 6;
/// Those of ABI, ether, agents' tokens, and their prices.
pub const TOKEN_DECIMALS: u8 = 18;

/// An amount in whole units. In JSON it is a number with its exact digits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Decimal<const DECIMALS: u8>(pub Amount);

/// An amount of USDG.
pub type Usdg = Decimal<USDG_DECIMALS>;
/// An amount of ABI, ether or an agent's token.
pub type Tokens = Decimal<TOKEN_DECIMALS>;
/// USDG for one token, rounded down.
pub type Price = Decimal<TOKEN_DECIMALS>;

impl<const DECIMALS: u8> From<Amount> for Decimal<DECIMALS> {
    fn from(amount: Amount) -> Self {
        Self(amount)
    }
}

impl<const DECIMALS: u8> fmt::Display for Decimal<DECIMALS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.to_decimal(DECIMALS))
    }
}

impl<const DECIMALS: u8> Serialize for Decimal<DECIMALS> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let digits = self.0.to_decimal(DECIMALS);
        serde_json::from_str::<&RawValue>(&digits).map_err(S::Error::custom)?.serialize(serializer)
    }
}

impl<'de, const DECIMALS: u8> Deserialize<'de> for Decimal<DECIMALS> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let digits = Box::<RawValue>::deserialize(deserializer)?;
        Amount::from_decimal(digits.get(), DECIMALS).map(Self).map_err(de::Error::custom)
    }
}

/// An address. In JSON it has its checksum's letter case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct Addr(pub Address);

impl Serialize for Addr {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.to_checksum_buffer(None).as_str())
    }
}

/// A transaction's hash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hash(pub B256);

/// `part` as a percentage of `whole`, rounded to four decimals. 0 of nothing.
pub(crate) fn percent(part: Amount, whole: Amount) -> f64 {
    let millionths = part.0.saturating_mul(U256::from(1_000_000)).saturating_add(whole.0 >> 1);
    f64::from(millionths.checked_div(whole.0).unwrap_or_default()) / 10_000.0
}

/// From a score out of 10,000.
pub(crate) fn out_of_100(score: u16) -> f64 {
    f64::from(score) / 100.0
}

#[cfg(feature = "openapi")]
mod schemas {
    use utoipa::{
        PartialSchema, ToSchema,
        openapi::{ObjectBuilder, RefOr, Schema, Type},
    };

    macro_rules! schema {
        ($type:ty, $name:literal, $kind:ident, $description:literal) => {
            impl PartialSchema for $type {
                fn schema() -> RefOr<Schema> {
                    ObjectBuilder::new()
                        .schema_type(Type::$kind)
                        .description(Some($description))
                        .into()
                }
            }

            impl ToSchema for $type {
                fn name() -> std::borrow::Cow<'static, str> {
                    $name.into()
                }
            }
        };
    }

    schema!(super::Usdg, "Usdg", Number, "Whole USDG, exact to 6 decimals");
    schema!(super::Tokens, "Decimal18", Number, "Whole units, exact to 18 decimals");
    schema!(super::Addr, "Address", String, "0x and 40 hex digits");
    schema!(super::Hash, "Hash", String, "0x and 64 hex digits");
}
