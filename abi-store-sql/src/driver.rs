//! What a database must do for [`SqlStore`](crate::SqlStore).

use std::{borrow::Cow, num::NonZeroUsize};

use abi_core::{Commit, StoreError};
use async_trait::async_trait;
use bytes::Bytes;

use crate::FullText;

/// Connections and transactions. It knows no table.
///
/// Statements have `$1`, `$2`, … as placeholders, and are valid in SQLite and in PostgreSQL.
/// Foreign keys must be enforced.
#[async_trait]
pub trait Driver: Send + Sync + 'static {
    /// How this database spells column types and the time.
    const DIALECT: Dialect;

    /// What follows `CREATE TABLE … (…)` to keep a table's rows inside its primary key's index.
    const CLUSTERED: &str = "";

    /// How many rows of a large write share one statement. A server does less for each when many do.
    const ROWS_PER_INSERT: NonZeroUsize = NonZeroUsize::MIN;

    /// Its search engine. With none, the catalog cannot be searched.
    fn full_text(&self) -> Option<FullText> {
        None
    }

    /// Whether other processes may write to the same database.
    fn is_shared(&self) -> bool;

    /// The rows for each set of parameters, in order. All come from one snapshot, which holds every
    /// write that had returned when the read began and none that is not yet durable.
    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError>;

    /// Makes all of `script` durable, or none of it, even if the future is dropped.
    ///
    /// Scripts take effect as if one at a time, and generated keys become visible in rising order:
    /// a reader of the ledger or the feed never looks back.
    async fn write(&self, script: Vec<Step>) -> Result<Commit, StoreError>;
}

/// What differs between databases.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    /// A 64-bit primary key that the database generates, rising from 1.
    pub key: &'static str,
    /// A signed 64-bit integer.
    pub integer: &'static str,
    /// A string of bytes.
    pub bytes: &'static str,
    /// An expression for the database's own time, in whole Unix milliseconds.
    pub now: &'static str,
}

/// A parameter, or one column of a result.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Value {
    /// `NULL`, of whatever type the statement needs.
    Null,
    /// An integer.
    Integer(i64),
    /// Text.
    Text(String),
    /// Bytes.
    Bytes(Bytes),
}

/// One set of parameters, or one row of a result.
pub type Row = Vec<Value>;

/// SQL that runs once for each set of parameters.
#[derive(Debug, Clone)]
pub struct Statement {
    /// One statement.
    pub sql: Cow<'static, str>,
    /// The sets. SQL without placeholders has one, which is empty.
    pub parameters: Vec<Row>,
}

impl Statement {
    /// `sql`, for each of these sets.
    pub fn new(
        sql: impl Into<Cow<'static, str>>,
        parameters: impl IntoIterator<Item = Row>,
    ) -> Self {
        Self { sql: sql.into(), parameters: parameters.into_iter().collect() }
    }

    /// A step that may change any number of rows.
    pub fn unguarded(self) -> Step {
        Step { statement: self, guarded: false }
    }

    /// A step in which each set of parameters must change a row.
    pub fn guarded(self) -> Step {
        Step { statement: self, guarded: true }
    }
}

/// One statement of a script.
#[derive(Debug, Clone)]
pub struct Step {
    /// What to run.
    pub statement: Statement,
    /// Whether a set of parameters that changes no row undoes the script, as [`Commit::Conflict`].
    pub guarded: bool,
}
