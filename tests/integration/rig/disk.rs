//! A real database with faults on demand, and with the test's clock as its own.

use std::sync::Arc;

use abi_core::{Clock, Commit, StoreError, async_trait};
use abi_store_postgres::PostgresStore;
use abi_store_sql::{Dialect, Driver, FullText, Row, SqlStore, Statement, Step};
use abi_store_sqlite::{Sqlite, SqliteStore};
use parking_lot::Mutex;

use super::{
    postgres,
    time::{TestClock, in_no_time},
};

enum Database {
    Sqlite(SqliteStore),
    /// With its schema.
    Postgres(PostgresStore, String),
}

impl Database {
    async fn postgres(schema: String) -> Self {
        Self::Postgres(in_no_time(postgres::open(&postgres::required_url(), &schema)).await, schema)
    }
}

/// One replica's way to the database.
pub(crate) struct Disk {
    database: Arc<Database>,
    is_shared: bool,
    clock: TestClock,
    fault: Mutex<Option<DiskFault>>,
    /// Every write that has been applied through it.
    journal: Mutex<Vec<Vec<Step>>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum DiskFault {
    /// Every read and write fails.
    Down,
    /// One write fails, after that many good ones. With `applied`, it has happened all the same.
    Write { after: usize, applied: bool },
}

/// Leaves a gap where a statement asks for the time, which [`set_time`] fills.
pub(crate) const TEST_DIALECT: Dialect = Dialect { now: "{test_now}", ..Sqlite::DIALECT };

pub(crate) fn set_time(script: &mut [Step], clock: TestClock) {
    for Step { statement, .. } in
        script.iter_mut().filter(|it| it.statement.sql.contains("{test_now}"))
    {
        statement.sql = statement.sql.replace("{test_now}", &clock.now().0.to_string()).into();
    }
}

impl Disk {
    /// An empty store. On SQLite it offers leases only if it `is_shared`.
    pub(crate) async fn store(clock: TestClock, is_shared: bool) -> Arc<SqlStore<Self>> {
        let database = match postgres::url() {
            Some(_) => Database::postgres(postgres::fresh_schema()).await,
            None => Database::Sqlite(in_no_time(abi_store_sqlite::temporary()).await.unwrap()),
        };
        let is_shared = is_shared || postgres::url().is_some();
        let (fault, journal) = Default::default();
        Self { database: Arc::new(database), is_shared, clock, fault, journal }.open().await
    }

    /// The same database, with faults of its own and, on PostgreSQL, connections of its own.
    pub(crate) async fn another(&self) -> Arc<SqlStore<Self>> {
        let database = match &*self.database {
            Database::Postgres(_, schema) => Arc::new(Database::postgres(schema.clone()).await),
            Database::Sqlite(_) => self.database.clone(),
        };
        Self { database, fault: Mutex::default(), journal: Mutex::default(), ..*self }.open().await
    }

    /// A backup of what has been written through it.
    pub(crate) async fn copy(&self) -> Arc<SqlStore<Self>> {
        let journal = self.journal.lock().clone();
        let copy = Self::store(self.clock, self.is_shared).await;
        for script in journal {
            assert_eq!(copy.driver().write(script).await.unwrap(), Commit::Applied);
        }
        copy
    }

    async fn open(self) -> Arc<SqlStore<Self>> {
        Arc::new(SqlStore::open_to_read(self).await.unwrap())
    }

    /// Returns the fault that was still to come.
    pub(crate) fn set(&self, fault: Option<DiskFault>) -> Option<DiskFault> {
        std::mem::replace(&mut self.fault.lock(), fault)
    }

    /// Whether the next write happens, and whether it says so.
    fn fate(&self) -> (bool, bool) {
        let mut fault = self.fault.lock();
        match &mut *fault {
            None => (true, true),
            Some(DiskFault::Down) => (false, false),
            &mut Some(DiskFault::Write { after: 0, applied }) => {
                *fault = None;
                (applied, false)
            }
            Some(DiskFault::Write { after, .. }) => {
                *after -= 1;
                (true, true)
            }
        }
    }
}

pub(crate) fn failure() -> StoreError {
    StoreError::Unavailable("the disk at /secret/path failed".into())
}

#[async_trait]
impl Driver for Disk {
    const DIALECT: Dialect = TEST_DIALECT;

    fn full_text(&self) -> Option<FullText> {
        match &*self.database {
            Database::Sqlite(store) => store.driver().full_text(),
            Database::Postgres(store, _) => store.driver().full_text(),
        }
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }

    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError> {
        if matches!(*self.fault.lock(), Some(DiskFault::Down)) {
            return Err(failure());
        }
        in_no_time(match &*self.database {
            Database::Sqlite(store) => store.driver().read(query),
            Database::Postgres(store, _) => store.driver().read(query),
        })
        .await
    }

    async fn write(&self, mut script: Vec<Step>) -> Result<Commit, StoreError> {
        let (happens, says_so) = self.fate();
        if !happens {
            return Err(failure());
        }
        set_time(&mut script, self.clock);
        let written = script.clone();
        let outcome = in_no_time(match &*self.database {
            Database::Sqlite(store) => store.driver().write(script),
            Database::Postgres(store, _) => store.driver().write(script),
        })
        .await;
        self.journal.lock().extend(matches!(outcome, Ok(Commit::Applied)).then_some(written));
        if says_so { outcome } else { Err(failure()) }
    }
}
