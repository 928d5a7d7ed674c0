//! Values to and from PostgreSQL's types.

use std::error::Error;

use abi_store_sql::{Row, Value};
use bytes::{Bytes, BytesMut};
use deadpool_postgres::tokio_postgres::{
    self,
    types::{IsNull, ToSql, Type, to_sql_checked},
};

#[derive(Debug)]
pub(crate) struct Parameter<'a>(pub(crate) &'a Value);

impl ToSql for Parameter<'_> {
    fn to_sql(
        &self,
        kind: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(integer) => integer.to_sql_checked(kind, out),
            Value::Text(text) => text.to_sql_checked(kind, out),
            Value::Bytes(bytes) => (&bytes[..]).to_sql_checked(kind, out),
        }
    }

    /// Each variant checks for itself.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub(crate) fn decode(row: tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let values = row.columns().iter().enumerate().map(|(index, column)| {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<_>>(index)?.map(Value::Integer),
            Type::BYTEA => {
                row.try_get::<_, Option<_>>(index)?.map(Bytes::copy_from_slice).map(Value::Bytes)
            }
            _ => row.try_get::<_, Option<_>>(index)?.map(Value::Text),
        };
        Ok(value.unwrap_or(Value::Null))
    });
    values.collect()
}
