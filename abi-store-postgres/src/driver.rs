//! The settings of each transaction, and the queues to the readers and the writer.

use std::num::NonZeroUsize;

use abi_core::{Commit, StoreError};
use abi_store_sql::{Dialect, Driver, FullText, Row, Statement, Step};
use async_trait::async_trait;
use deadpool_postgres::Pool;
use tokio::sync::{mpsc, oneshot};

use crate::{
    error::Cause,
    reader::{Read, read_groups},
    session::in_time,
    writer::{Write, write_groups},
};

/// The reads, and the writes, that can be queued. Further callers wait their turn.
const QUEUE_LENGTH: usize = 1024;

/// A replica that freezes inside a transaction is cut off, so that the others can write. Every
/// query has its index, which a plan made while the tables were small might not use.
const SETTINGS: &str = "
    SET LOCAL idle_in_transaction_session_timeout = '2s';
    SET LOCAL statement_timeout = '10s';
    SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL enable_seqscan = off;
    SET LOCAL jit = off;";

/// One writer at a time in each schema, so that serials become visible in order and nothing
/// deadlocks. A server that is set to lose commits is overruled.
const BEGIN_WRITING: &str = "
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off';
    SELECT pg_advisory_xact_lock(hashtext('abi'), hashtext(COALESCE(current_schema(), '')));";

/// The PostgreSQL [`Driver`]. Get a store on it from [`open`](crate::open).
pub struct Postgres {
    pool: Pool,
    schema: Option<String>,
    reads: mpsc::Sender<Read>,
    writes: mpsc::Sender<Write>,
}

impl Postgres {
    pub(crate) fn start(pool: Pool, schema: Option<&str>) -> Result<Self, Cause> {
        let schema = schema.map(|schema| schema.trim().to_ascii_lowercase());
        let mut settings = SETTINGS.to_owned();
        if let Some(schema) = &schema {
            let is_plain = schema.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            if !is_plain || !(1..=63).contains(&schema.len()) {
                return Err(Cause::Schema);
            }
            settings += &format!(r#"SET LOCAL search_path = "{schema}";"#);
        }
        let (writes, queue) = mpsc::channel(QUEUE_LENGTH);
        let begin = format!("BEGIN ISOLATION LEVEL READ COMMITTED; {settings} {BEGIN_WRITING}");
        tokio::spawn(write_groups(pool.clone(), begin, queue));
        let begin_reading = format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}");
        let (reads, queue) = mpsc::channel(QUEUE_LENGTH);
        tokio::spawn(read_groups(pool.clone(), begin_reading.into(), queue));
        Ok(Self { pool, schema, reads, writes })
    }

    /// `IF NOT EXISTS` would race, and would need the right to create even where nothing is missing.
    pub(crate) async fn create_schema(&self) -> Result<(), Cause> {
        let Some(schema) = &self.schema else { return Ok(()) };
        let create = format!(
            r#"DO $$ BEGIN
                IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
                    CREATE SCHEMA "{schema}";
                END IF;
            EXCEPTION WHEN unique_violation OR duplicate_schema THEN NULL;
            END $$"#
        );
        in_time(async { Ok(self.pool.get().await?.batch_execute(&create).await?) }).await
    }
}

#[async_trait]
impl Driver for Postgres {
    const DIALECT: Dialect = Dialect {
        key: "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
        integer: "BIGINT",
        bytes: "BYTEA",
        now: "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000 - 0.5 AS BIGINT)",
    };

    const ROWS_PER_INSERT: NonZeroUsize = NonZeroUsize::new(128).expect("it is not zero");

    fn full_text(&self) -> Option<FullText> {
        Some(FullText::TsVector)
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError> {
        let (reply, rows) = oneshot::channel();
        let reading = async {
            drop(self.reads.send(Read { query, reply }).await);
            rows.await.map_err(|_| Cause::Stopped)
        };
        in_time(reading).await?
    }

    async fn write(&self, script: Vec<Step>) -> Result<Commit, StoreError> {
        let (reply, outcome) = oneshot::channel();
        // A write that cannot be queued is dropped, which ends the wait for its outcome.
        drop(self.writes.send(Write { script, reply }).await);
        outcome.await.map_err(|_| Cause::Stopped)?
    }
}
