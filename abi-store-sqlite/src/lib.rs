#![doc = include_str!("../README.md")]

mod backup;
mod checkpoint;
mod connection;
mod driver;
mod error;
mod lock;
mod statement;
#[cfg(test)]
mod tests;
mod writer;

use std::path::Path;

use abi_core::StoreError;
use abi_store_sql::SqlStore;
pub use driver::Sqlite;

/// Every store, on SQLite. Dropping it finishes the writes that are queued and closes the file.
pub type SqliteStore = SqlStore<Sqlite>;

/// Opens the database at `path`, creating or migrating it as needed. Its directory must exist, on
/// a local disk.
///
/// While the store lives it holds a lock on `<path>.lock`, and a second opener is refused. Opening
/// blocks the calling thread for a few file operations.
pub async fn open(path: impl AsRef<Path>) -> Result<SqliteStore, StoreError> {
    let path = path.as_ref();
    let failed = |cause: error::Cause| cause.at(path.display());
    let store = SqlStore::open(Sqlite::open(path).map_err(failed)?).await?;
    // Only now is the file known to be this release's to change.
    store.driver().adopt().map_err(failed)?;
    Ok(store)
}

/// Opens an existing database, even one that another process is serving. Every write fails.
pub async fn open_to_read(path: impl AsRef<Path>) -> Result<SqliteStore, StoreError> {
    let path = path.as_ref();
    SqlStore::open_to_read(Sqlite::open_to_read(path).map_err(|cause| cause.at(path.display()))?)
        .await
}

/// Opens an existing database for an operator's writes, even while another process is serving it.
/// Give it to an `abi_escrow::Office`, and never to a settler.
pub async fn open_beside(path: impl AsRef<Path>) -> Result<SqliteStore, StoreError> {
    let path = path.as_ref();
    SqlStore::open_to_read(Sqlite::open_beside(path).map_err(|cause| cause.at(path.display()))?)
        .await
}

/// Copies the database as it is at one moment to a new file, while another process may be writing
/// to it. Blocks until the copy is on disk.
pub fn backup(database: impl AsRef<Path>, copy: impl AsRef<Path>) -> Result<(), StoreError> {
    let (database, copy) = (database.as_ref(), copy.as_ref());
    backup::copy(database, copy)
        .map_err(|cause| cause.at(format_args!("{} to {}", database.display(), copy.display())))
}

/// An empty store that leaves nothing behind, however the process ends. Not for real money.
///
/// What outgrows its cache goes to a file without a name or, where no temporary directory is
/// writable, stays in memory. Its reads and writes take turns.
pub async fn temporary() -> Result<SqliteStore, StoreError> {
    SqlStore::open(Sqlite::temporary().map_err(|cause| cause.at(driver::TEMPORARY))?).await
}
