//! Runs statements on a connection.

use abi_core::Commit;
use abi_store_sql::{Row, Statement, Step, Value};
use rusqlite::{
    CachedStatement, Connection, Error, Result,
    types::{Type, ValueRef},
};

/// The rows for each set of parameters, from one snapshot.
pub(crate) fn read(connection: &mut Connection, query: &Statement) -> Result<Vec<Vec<Row>>> {
    // It also saves taking the file's locks once for each set.
    let snapshot = connection.transaction()?;
    let mut prepared = prepare(&snapshot, &query.sql)?;
    let rows = query.parameters.iter().map(|parameters| {
        bind(&mut prepared, parameters)?;
        prepared.raw_query().mapped(decode).collect()
    });
    rows.collect()
}

/// Runs the steps until a guard fails. Undoing them is up to the caller.
pub(crate) fn apply(connection: &Connection, script: &[Step]) -> Result<Commit> {
    for Step { statement, guarded } in script {
        let mut prepared = prepare(connection, &statement.sql)?;
        for parameters in &statement.parameters {
            bind(&mut prepared, parameters)?;
            if prepared.raw_execute()? == 0 && *guarded {
                return Ok(Commit::Conflict);
            }
        }
    }
    Ok(Commit::Applied)
}

/// Runs SQL that has no parameters and no rows.
pub(crate) fn run(connection: &Connection, sql: &str) -> Result<()> {
    connection.prepare_cached(sql)?.raw_execute().map(drop)
}

fn prepare<'a>(connection: &'a Connection, sql: &str) -> Result<CachedStatement<'a>> {
    // SQLite takes `$2` for a name, and numbers names in the order in which they appear.
    connection.prepare_cached(&sql.replace('$', "?"))
}

fn bind(prepared: &mut CachedStatement<'_>, parameters: &Row) -> Result<()> {
    parameters.iter().zip(1_usize..).try_for_each(|(value, number)| {
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Integer(integer) => ValueRef::Integer(*integer),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
        };
        prepared.raw_bind_parameter(number, value)
    })
}

fn decode(row: &rusqlite::Row<'_>) -> Result<Row> {
    let count = row.as_ref().column_count();
    let mut values = Row::with_capacity(count);
    for index in 0..count {
        values.push(match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(integer) => Value::Integer(integer),
            ValueRef::Text(_) => Value::Text(row.get(index)?),
            ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec().into()),
            ValueRef::Real(_) => {
                let name = row.as_ref().column_name(index)?.into();
                return Err(Error::InvalidColumnType(index, name, Type::Real));
            }
        });
    }
    Ok(values)
}
