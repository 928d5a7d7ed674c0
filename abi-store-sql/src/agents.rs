//! The agents' index, blobs, and forwarded calls.

use std::ops::RangeInclusive;

use abi_agents::store::{Attempt, Entry, Order, Revision, Store};
use abi_core::{B256, Commit, Leases, StoreError, Timestamp};
use async_trait::async_trait;
use bytes::Bytes;

use crate::{
    Driver, Row, SqlStore, Statement, Step, Value,
    column::{Columns, row},
};

const RISING: &str =
    "SELECT key, value FROM index_entries WHERE key BETWEEN $1 AND $2 ORDER BY key LIMIT $3";
const FALLING: &str =
    "SELECT key, value FROM index_entries WHERE key BETWEEN $1 AND $2 ORDER BY key DESC LIMIT $3";

const FIRST_HEAD: &str =
    "INSERT INTO index_entries (key, value) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const NEXT_HEAD: &str = "UPDATE index_entries SET value = $2 WHERE key = $1 AND value = $3";
const REPLACE: &str = "ON CONFLICT (key) DO UPDATE SET value = excluded.value";
const REMOVE: &str = "DELETE FROM index_entries WHERE key = $1";

const BLOB: &str = "SELECT body FROM blobs WHERE hash = $1";
const KEEP_BLOB: &str = "
    INSERT INTO blobs (hash, total, body)
    SELECT $1, used + $2, $3
    FROM (SELECT COALESCE(MAX(total), 0) AS used FROM blobs WHERE total > 0) AS so_far
    WHERE used + $2 <= $4
    ON CONFLICT DO NOTHING";

const LOG_ATTEMPT: &str =
    "INSERT INTO attempts (made_at, agent, skill, latency_ms, is_demo) VALUES ($1, $2, $3, $4, $5)";
const ATTEMPTS: &str = "
    SELECT serial, made_at, agent, skill, latency_ms, is_demo FROM attempts
    WHERE serial > $1 ORDER BY serial LIMIT $2";
const TRIM_ATTEMPTS: &str = "
    DELETE FROM attempts WHERE made_at < $2 AND serial IN (
        SELECT serial FROM attempts WHERE serial < $1 ORDER BY serial LIMIT 100000)";

/// Inserts `entries`, `rows` to a statement and the rest one by one.
fn insert(entries: Vec<Entry>, rows: usize, on_conflict: &str) -> [Step; 2] {
    let shapes = [(entries.len() / rows, rows), (entries.len() % rows, 1)];
    let mut values = entries.into_iter().flat_map(<[_; 2]>::from).map(Value::Bytes);
    shapes.map(|(statements, rows)| {
        let places: Vec<_> =
            (0..rows).map(|row| format!("(${}, ${})", 2 * row + 1, 2 * row + 2)).collect();
        let sql = format!(
            "INSERT INTO index_entries (key, value) VALUES {} {on_conflict}",
            places.join(", ")
        );
        Statement::new(sql, (0..statements).map(|_| values.by_ref().take(2 * rows).collect()))
            .unguarded()
    })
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
        let Revision { head: (key, head), expected, additions, puts, removals } = revision;
        let advance = match expected {
            None => Statement::new(FIRST_HEAD, [row![key, head]]),
            Some(expected) => Statement::new(NEXT_HEAD, [row![key, head, expected]]),
        };
        let remove = Statement::new(REMOVE, removals.into_iter().map(|key| row![key]));
        let rows = D::ROWS_PER_INSERT.get();
        let inserts = insert(additions, rows, "").into_iter().chain(insert(puts, rows, REPLACE));
        let script = [advance.guarded(), remove.unguarded()].into_iter().chain(inserts);
        let script = script.filter(|step| !step.statement.parameters.is_empty());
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

    async fn log_attempt(&self, attempt: &Attempt) -> Result<(), StoreError> {
        let Attempt { time, agent, skill, latency_ms, is_demo } = attempt;
        let row = row![Timestamp::from_seconds(*time), *agent, *skill, *latency_ms, *is_demo];
        self.driver.write(vec![Statement::new(LOG_ATTEMPT, [row]).unguarded()]).await.map(drop)
    }

    async fn attempts(&self, after: u64, limit: usize) -> Result<Vec<(u64, Attempt)>, StoreError> {
        let decode = |row: &mut Columns| {
            let (position, time) = (row.read()?, row.read::<Timestamp>()?.seconds());
            Ok((
                position,
                Attempt {
                    time,
                    agent: row.read()?,
                    skill: row.read()?,
                    latency_ms: row.read()?,
                    is_demo: row.read()?,
                },
            ))
        };
        self.select(ATTEMPTS, row![after, limit], decode).await
    }

    async fn trim_attempts(&self, position: u64, time: u64) -> Result<(), StoreError> {
        let trim = Statement::new(TRIM_ATTEMPTS, [row![position, Timestamp::from_seconds(time)]]);
        self.driver.write(vec![trim.unguarded()]).await.map(drop)
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.driver.is_shared().then_some(self)
    }
}
