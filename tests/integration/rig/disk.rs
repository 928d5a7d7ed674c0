//! SQLite, with faults on demand.

use std::sync::Arc;

use abi_core::{Commit, StoreError, async_trait};
use abi_store_sql::{Dialect, Driver, Row, SqlStore, Statement, Step};
use abi_store_sqlite::{Sqlite, SqliteStore};
use parking_lot::Mutex;

use super::time::in_no_time;

pub(crate) struct Disk {
    sqlite: SqliteStore,
    fault: Mutex<Option<DiskFault>>,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum DiskFault {
    /// Every read and write fails.
    Down,
    /// One write fails, after that many good ones. With `applied`, it has happened all the same.
    Write { after: usize, applied: bool },
}

impl Disk {
    pub(crate) async fn store() -> Arc<SqlStore<Self>> {
        let sqlite = in_no_time(abi_store_sqlite::temporary()).await.unwrap();
        Arc::new(SqlStore::open(Self { sqlite, fault: Mutex::default() }).await.unwrap())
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

fn failure() -> StoreError {
    StoreError::Unavailable("the disk at /secret/path failed".into())
}

#[async_trait]
impl Driver for Disk {
    const DIALECT: Dialect = Sqlite::DIALECT;

    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError> {
        if matches!(*self.fault.lock(), Some(DiskFault::Down)) {
            return Err(failure());
        }
        in_no_time(self.sqlite.driver().read(query)).await
    }

    async fn write(&self, script: Vec<Step>) -> Result<Commit, StoreError> {
        let (happens, says_so) = self.fate();
        if !happens {
            return Err(failure());
        }
        let outcome = in_no_time(self.sqlite.driver().write(script)).await;
        if says_so { outcome } else { Err(failure()) }
    }
}
