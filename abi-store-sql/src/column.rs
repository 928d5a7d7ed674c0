//! How each type of field becomes a column, and comes back.

use std::{any::type_name, sync::Arc, vec};

use abi_catalog::{intent::IntentId, listing::ResourceId};
use abi_core::{
    Account, Amount, B256, Network, ProofId, Refusal, StoreError, Timestamp, ledger::EntryKind,
    members::MemberId,
};
use abi_escrow::job::JobId;
use abi_x402::{paywall::Stage, settlement::Status};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Row, Value};

/// A [`Row`] of these fields.
macro_rules! row {
    ($($field:expr),* $(,)?) => { vec![$($crate::column::Column::encode(&$field)),*] };
}
pub(crate) use row;

/// A field that fills one column.
pub(crate) trait Column: Sized {
    fn encode(&self) -> Value;
    fn decode(value: Value) -> Option<Self>;
}

/// The columns of a row that have not been read yet.
pub(crate) struct Columns(vec::IntoIter<Value>);

impl From<Row> for Columns {
    fn from(row: Row) -> Self {
        Self(row.into_iter())
    }
}

impl Columns {
    pub(crate) fn read<T: Column>(&mut self) -> Result<T, StoreError> {
        self.0.next().and_then(T::decode).ok_or(StoreError::Corrupt(type_name::<T>()))
    }

    pub(crate) fn json<T: DeserializeOwned>(&mut self) -> Result<T, StoreError> {
        serde_json::from_str(&self.read::<String>()?)
            .map_err(|_| StoreError::Corrupt(type_name::<T>()))
    }
}

/// What [`Columns::json`] reads back.
pub(crate) fn json<T: Serialize>(record: &T) -> Result<String, StoreError> {
    serde_json::to_string(record).map_err(|_| StoreError::Corrupt(type_name::<T>()))
}

/// Stores types as an integer, text or bytes, by one function each way.
macro_rules! stored_as {
    ($stored:ty: $($field:ty),+ => $encode:expr, $decode:expr) => {$(
        impl Column for $field {
            fn encode(&self) -> Value {
                let encode: fn(&Self) -> $stored = $encode;
                encode(self).into()
            }

            fn decode(value: Value) -> Option<Self> {
                let decode: fn($stored) -> Option<Self> = $decode;
                decode(value.try_into().ok()?)
            }
        }
    )+};
}

/// Converts between a [`Value`] and what one of its variants holds.
macro_rules! variant {
    ($variant:ident($inner:ty)) => {
        impl From<$inner> for Value {
            fn from(inner: $inner) -> Self {
                Self::$variant(inner)
            }
        }

        impl TryFrom<Value> for $inner {
            type Error = Value;

            fn try_from(value: Value) -> Result<Self, Value> {
                match value {
                    Value::$variant(inner) => Ok(inner),
                    other => Err(other),
                }
            }
        }
    };
}

variant!(Integer(i64));
variant!(Text(String));
variant!(Bytes(Bytes));

stored_as!(i64: i64 => |n| *n, Some);
stored_as!(i64: u8, u32 => |n| (*n).into(), |n| n.try_into().ok());
stored_as!(i64: bool => |flag| (*flag).into(), |n| matches!(n, 0 | 1).then_some(n == 1));
stored_as!(i64: u64 => |n| narrow(*n), widen);
stored_as!(i64: usize => |n| narrow(*n as u64), |n| n.try_into().ok());
stored_as!(i64: Timestamp => |time| narrow(time.0), |n| widen(n).map(Timestamp));
stored_as!(i64: StatusCode =>
    |status| status.as_u16().into(), |n| StatusCode::from_u16(n.try_into().ok()?).ok());

stored_as!(String: String => String::clone, Some);
stored_as!(String: Arc<str> => |text| text.as_ref().into(), |text| Some(text.into()));
stored_as!(String: Amount => Amount::to_string, |digits| digits.parse().ok());
stored_as!(String: Network => |id| id.as_str().into(), |id| Some(Network::new(&id)));
stored_as!(String: Status, Stage, Refusal, EntryKind =>
    |variant| <&str>::from(variant).into(), |name| name.parse().ok());

stored_as!(Bytes: Bytes => Bytes::clone, Some);
stored_as!(Bytes: B256 => |hash| hash.to_vec().into(), |bytes| bytes[..].try_into().ok());
stored_as!(Bytes: ProofId =>
    |id| id.0.to_vec().into(), |bytes| bytes[..].try_into().ok().map(ProofId));
stored_as!(Bytes: JobId, MemberId, ResourceId, IntentId =>
    |id| id.0.to_vec().into(), |bytes| bytes[..].try_into().ok().map(Self));
stored_as!(Bytes: Account =>
    |account| account.as_bytes().to_vec().into(), |bytes| bytes[..].try_into().ok());
stored_as!(Bytes: Vec<B256> => |all| join(all.iter().copied()), |bytes| split(&bytes, |key| key));
stored_as!(Bytes: Vec<ProofId> =>
    |all| join(all.iter().map(|id| id.0)), |bytes| split(&bytes, ProofId));
stored_as!(Bytes: HeaderMap => header_lines, |lines| parse_header_lines(&lines));

impl<T: Column> Column for Option<T> {
    fn encode(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::encode)
    }

    fn decode(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::decode(value).map(Some),
        }
    }
}

/// Saturates, so that "never" stays later than every real time.
fn narrow(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn widen(number: i64) -> Option<u64> {
    if number == i64::MAX { Some(u64::MAX) } else { number.try_into().ok() }
}

fn join(digests: impl Iterator<Item = B256>) -> Bytes {
    digests.flat_map(|digest| digest.0).collect()
}

fn split<T>(bytes: &[u8], wrap: fn(B256) -> T) -> Option<Vec<T>> {
    let (digests, rest) = bytes.as_chunks();
    rest.is_empty().then(|| digests.iter().map(|digest| wrap(B256::new(*digest))).collect())
}

/// One `name:value` a line. A name holds no colon, and a value no line feed.
fn header_lines(headers: &HeaderMap) -> Bytes {
    let parts = headers
        .iter()
        .flat_map(|(name, value)| [name.as_ref(), &b":"[..], value.as_bytes(), b"\n"]);
    parts.flatten().copied().collect()
}

fn parse_header_lines(lines: &[u8]) -> Option<HeaderMap> {
    let mut headers = HeaderMap::new();
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        let mut parts = line.strip_suffix(b"\n")?.splitn(2, |&byte| byte == b':');
        let name = HeaderName::from_bytes(parts.next()?).ok()?;
        headers.try_append(name, HeaderValue::from_bytes(parts.next()?).ok()?).ok()?;
    }
    Some(headers)
}
