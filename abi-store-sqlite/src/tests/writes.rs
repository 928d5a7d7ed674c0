//! Groups of writes, and the log.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use abi_core::{Commit, StoreError};
use abi_store_sql::{Driver, Statement, Step, Value};
use futures_util::{FutureExt, future::join_all, join, poll};
use rusqlite::Connection;

use super::scratch;
use crate::{Sqlite, checkpoint::LOG_PAGES};

async fn driver(path: &Path) -> Sqlite {
    let driver = Sqlite::open(path).unwrap();
    driver.adopt().unwrap();
    let table = "CREATE TABLE numbers (
        n INTEGER PRIMARY KEY, parent REFERENCES numbers DEFERRABLE INITIALLY DEFERRED, filler)";
    assert_eq!(driver.write(vec![plain(table)]).await, Ok(Commit::Applied));
    driver
}

fn plain(sql: &'static str) -> Step {
    Statement::new(sql, [vec![]]).unguarded()
}

fn insert(numbers: &[i64]) -> Step {
    let sql = "INSERT INTO numbers (n) VALUES ($1) ON CONFLICT DO NOTHING";
    Statement::new(sql, numbers.iter().map(|&n| vec![Value::Integer(n)])).guarded()
}

async fn numbers(driver: &Sqlite) -> Vec<Value> {
    let rows = driver.read(Statement::new("SELECT n FROM numbers", [vec![]])).await;
    rows.unwrap().concat().concat()
}

/// Writes the scripts in one group, by holding the writer up until all are queued.
async fn group(driver: &Sqlite, scripts: Vec<Vec<Step>>) -> Vec<Result<Commit, StoreError>> {
    let mut writes = join_all(scripts.into_iter().map(|script| driver.write(script)));
    {
        let _held = driver.writer.lock();
        assert!((&mut writes).now_or_never().is_none());
    }
    writes.await
}

#[tokio::test]
async fn a_conflict_or_an_error_spares_the_rest_of_its_group() {
    let (_directory, path) = scratch();
    let driver = driver(&path).await;
    let duplicate = || plain("INSERT INTO numbers (n) VALUES (4), (1)");
    let scripts = vec![
        vec![insert(&[1])],
        vec![insert(&[2, 1])],
        vec![insert(&[1])],
        vec![insert(&[3]), duplicate()],
        vec![duplicate()],
        vec![insert(&[5]), insert(&[6])],
    ];
    let outcomes: Vec<_> = group(&driver, scripts).await.into_iter().map(Result::ok).collect();
    let (applied, conflict) = (Some(Commit::Applied), Some(Commit::Conflict));
    assert_eq!(outcomes, [applied, conflict, conflict, None, None, applied]);
    assert_eq!(numbers(&driver).await, [1, 5, 6].map(Value::Integer));
}

#[tokio::test]
async fn a_lost_transaction_fails_its_whole_group() {
    let fails_at_commit = "INSERT INTO numbers (n, parent) VALUES (8, 9)";
    let ends_it_midway = "INSERT OR ROLLBACK INTO numbers (n) VALUES (1)";
    for spoiler in [fails_at_commit, ends_it_midway] {
        let (_directory, path) = scratch();
        let driver = driver(&path).await;
        let scripts = [insert(&[1]), insert(&[1]), plain(spoiler), insert(&[2])];
        let outcomes = group(&driver, scripts.map(|step| vec![step]).into()).await;
        assert!(outcomes.iter().all(Result::is_err), "{outcomes:?}");
        assert_eq!(driver.write(vec![insert(&[3])]).await, Ok(Commit::Applied));
        assert_eq!(numbers(&driver).await, [Value::Integer(3)]);
    }
}

#[tokio::test]
async fn a_read_does_not_wait_for_a_write() {
    let (_directory, path) = scratch();
    let driver = driver(&path).await;
    let outsider = Connection::open(&path).unwrap();
    outsider.execute_batch("BEGIN EXCLUSIVE").unwrap();
    let mut write = driver.write(vec![insert(&[1])]);
    assert!(poll!(&mut write).is_pending());
    assert_eq!(numbers(&driver).await, []);
    drop(outsider);
    assert_eq!(write.await, Ok(Commit::Applied));
}

#[tokio::test]
async fn the_log_restarts_under_constant_reads() {
    let (_directory, path) = scratch();
    let driver = driver(&path).await;
    let done = AtomicBool::new(false);
    let read = async || {
        while !done.load(Ordering::Relaxed) {
            let query = Statement::new("SELECT MAX(n) FROM numbers", vec![vec![]; 100]);
            driver.read(query).await.unwrap();
        }
    };
    let mebibytes_per_log = LOG_PAGES as u64 * crate::connection::PAGE_BYTES / (1 << 20);
    let write = async {
        for _ in 0..6 * mebibytes_per_log {
            let mebibyte = plain("INSERT INTO numbers (filler) VALUES (zeroblob(1 << 20))");
            assert_eq!(driver.write(vec![mebibyte]).await, Ok(Commit::Applied));
        }
        done.store(true, Ordering::Relaxed);
    };
    join!(write, read(), read(), read());
    let log = fs::metadata(path.with_extension("db-wal")).unwrap().len();
    assert!(log >> 20 < 4 * mebibytes_per_log, "the log has {log} bytes");
}
