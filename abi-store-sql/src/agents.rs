//! The agents' index, and blobs.

use std::{ops::RangeInclusive, sync::LazyLock};

use abi_agents::store::{Entry, Order, Revision, Store};
use abi_core::{B256, Commit, Leases, StoreError};
use async_trait::async_trait;
use bytes::Bytes;

use crate::{
    Driver, Row, SqlStore, Statement, Value,
    column::{Columns, row},
};

const RISING: &str =
    "SELECT key, value FROM index_entries WHERE key BETWEEN $1 AND $2 ORDER BY key LIMIT $3";
const FALLING: &str =
    "SELECT key, value FROM index_entries WHERE key BETWEEN $1 AND $2 ORDER BY key DESC LIMIT $3";

const FIRST_HEAD: &str =
    "INSERT INTO index_entries (key, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const NEXT_HEAD: &str = "UPDATE index_entries SET value = $2 WHERE key = $1 AND value = $3";
const REMOVE: &str = "DELETE FROM index_entries WHERE key = $1";

/// Entries that share a statement, which saves a server most of its work on each.
const ROWS_PER_PUT: usize = 64;
static PUT_MANY: LazyLock<String> = LazyLock::new(|| put(ROWS_PER_PUT));
static PUT_ONE: LazyLock<String> = LazyLock::new(|| put(1));

const BLOB: &str = "SELECT body FROM blobs WHERE hash = $1";
const KEEP_BLOB: &str = "
    INSERT INTO blobs (hash, total, body)
    SELECT $1, used + $2, $3 FROM (SELECT COALESCE(MAX(total), 0) AS used FROM blobs) AS so_far
    WHERE used + $2 <= $4
    ON CONFLICT DO NOTHING";

fn put(rows: usize) -> String {
    let rows: Vec<_> =
        (0..rows).map(|row| format!("(${}, ${})", 2 * row + 1, 2 * row + 2)).collect();
    format!(
        "INSERT INTO index_entries (key, value) VALUES {}
        ON CONFLICT (key) DO UPDATE SET value = excluded.value",
        rows.join(", ")
    )
}

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn scan(
        &self,
        ranges: Vec<RangeInclusive<Bytes>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Vec<Entry>>, StoreError> {
        let sql = if order == Order::Rising { RISING } else { FALLING };
        let ranges = ranges.into_iter().map(|range| row![*range.start(), *range.end(), limit]);
        let entry = |row: Row| {
            let mut row = Columns::from(row);
            Ok((row.read()?, row.read()?))
        };
        let found = self.driver.read(Statement::new(sql, ranges)).await?;
        found.into_iter().map(|rows| rows.into_iter().map(entry).collect()).collect()
    }

    async fn revise(&self, revision: Revision) -> Result<Commit, StoreError> {
        let Revision { head: (key, head), expected, puts, removals } = revision;
        let advance = match expected {
            None => Statement::new(FIRST_HEAD, [row![key, head]]),
            Some(expected) => Statement::new(NEXT_HEAD, [row![key, head, expected]]),
        };
        let (full, rest) = (puts.len() / ROWS_PER_PUT, puts.len() % ROWS_PER_PUT);
        let mut values = puts.into_iter().flat_map(<[_; 2]>::from).map(Value::Bytes);
        let mut put = |sql: &'static str, statements, rows: usize| {
            Statement::new(sql, (0..statements).map(|_| values.by_ref().take(2 * rows).collect()))
        };
        let script = [
            advance.guarded(),
            Statement::new(REMOVE, removals.into_iter().map(|key| row![key])).unguarded(),
            put(&PUT_MANY, full, ROWS_PER_PUT).unguarded(),
            put(&PUT_ONE, rest, 1).unguarded(),
        ];
        let script = script.into_iter().filter(|step| !step.statement.parameters.is_empty());
        self.driver.write(script.collect()).await
    }

    async fn blob(&self, hash: B256) -> Result<Option<Bytes>, StoreError> {
        Ok(self.select(BLOB, row![hash], |row| row.read()).await?.pop())
    }

    async fn keep_blob(
        &self,
        hash: B256,
        blob: Bytes,
        overhead: u64,
        capacity: u64,
    ) -> Result<Commit, StoreError> {
        let size = overhead.saturating_add(blob.len() as u64);
        let keep = Statement::new(KEEP_BLOB, [row![hash, size, blob, capacity]]);
        self.driver.write(vec![keep.guarded()]).await
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.driver.is_shared().then_some(self)
    }
}
