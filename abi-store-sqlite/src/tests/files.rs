//! Opening, reopening and refusing files.

use std::{fs, path::Path};

use abi_core::{Commit, StoreError};
use abi_x402::settlement::{Change, Store};
use rusqlite::{Connection, config::DbConfig};

use super::{conform, scratch};
use crate::open;

async fn refusal(path: &Path) -> String {
    let message = open(path).await.unwrap_err().to_string();
    assert!(message.contains(path.to_str().unwrap()), "{message}");
    message
}

#[tokio::test]
async fn a_closed_file_holds_everything_by_itself() {
    let (_directory, path) = scratch();
    let store = open(&path).await.unwrap();
    conform(&store).await;
    let before = (store.ledger(0, usize::MAX).await, store.feed("new", usize::MAX).await);
    drop(store);

    let copy = path.with_file_name("copy.db");
    fs::copy(&path, &copy).unwrap();
    for path in [path, copy] {
        let store = open(path).await.unwrap();
        assert_eq!(
            (store.ledger(0, usize::MAX).await, store.feed("new", usize::MAX).await),
            before
        );
    }
}

#[tokio::test]
async fn commits_are_logged_and_synced() {
    let (_directory, path) = scratch();
    let writer = crate::connection::writer(&path).unwrap();
    crate::connection::adopt(&writer).unwrap();
    let sql = "SELECT * FROM pragma_journal_mode, pragma_synchronous";
    let settings = writer.query_row(sql, [], |row| Ok((row.get(0)?, row.get(1)?))).unwrap();
    assert_eq!(settings, ("wal".to_owned(), 2));
}

#[tokio::test]
async fn a_newer_schema_is_refused_and_left_untouched() {
    for journal_mode in ["DELETE", "WAL"] {
        let (_directory, path) = scratch();
        drop(open(&path).await.unwrap());
        let newer = Connection::open(&path).unwrap();
        // As if it had crashed, with its last commit still in the log.
        newer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        newer.pragma_update(None, "journal_mode", journal_mode).unwrap();
        newer.execute("INSERT INTO schema_versions VALUES (99)", []).unwrap();
        drop(newer);

        let contents = || (fs::read(&path).unwrap(), fs::read(path.with_extension("db-wal")).ok());
        let before = contents();
        let error = open(&path).await.unwrap_err();
        assert!(matches!(error, StoreError::NewerSchema { found: 99, .. }), "{error}");
        assert!(contents() == before, "the {journal_mode} file was changed");
    }
}

#[tokio::test]
async fn a_second_opener_is_refused_until_the_first_is_gone() {
    let (_directory, path) = scratch();
    let first = open(&path).await.unwrap();
    assert!(refusal(&path).await.contains("in use"));
    #[cfg(unix)]
    {
        let link = path.with_file_name("link.db");
        std::os::unix::fs::symlink(&path, &link).unwrap();
        assert!(refusal(&link).await.contains("in use"));
    }
    assert_eq!(first.commit(&Change::default()).await, Ok(Commit::Applied));
    drop(first);
    open(&path).await.unwrap();
}

#[tokio::test]
async fn errors_name_the_path_and_the_cause() {
    let (directory, path) = scratch();
    assert!(refusal(&path.join("abi.db")).await.contains("directory does not exist"));
    assert!(refusal(directory.path()).await.contains("is a directory"));
    fs::write(&path, "a letter to someone else").unwrap();
    assert!(refusal(&path).await.contains("not a database"));
    assert_eq!(fs::read(&path).unwrap(), b"a letter to someone else");
}

#[tokio::test]
async fn a_damaged_row_is_an_error() {
    let (_directory, path) = scratch();
    let store = open(&path).await.unwrap();
    conform(&store).await;
    Connection::open(&path).unwrap().execute("UPDATE ledger SET amount = '1e9'", []).unwrap();
    assert!(matches!(store.ledger(0, 1).await, Err(StoreError::Corrupt(_))));
}
