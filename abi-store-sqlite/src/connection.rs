//! Opens and configures connections.

use std::{
    fs::OpenOptions,
    path::{self, Path},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags, config::DbConfig};

use crate::error::Cause;

/// Of a new file. Each payment dirties one page of a random index, which is then written twice.
pub(crate) const PAGE_BYTES: u64 = 4096;
/// Holds the pages of the payments in flight, and the upper levels of each index.
const WRITER_CACHE_KIB: i64 = 8 * 1024;
/// Small, because each commit empties a reader's cache.
const READER_CACHE_KIB: i64 = 1024;
/// More than there are statements.
const CACHED_STATEMENTS: usize = 128;
/// How long to wait for a lock that another program, such as the `sqlite3` shell, holds.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// What a log that has outgrown its usual size is cut back to.
const KEPT_LOG_BYTES: i64 = 32 << 20;

/// Changes nothing in a file that exists.
pub(crate) fn writer(path: &Path) -> Result<Connection, Cause> {
    // SQLite would let every local user read it. If this fails, so does SQLite, which says why.
    let _ = private().write(true).create_new(true).open(path);
    let connection = open(path, OpenFlags::SQLITE_OPEN_CREATE)?;
    configure(&connection, WRITER_CACHE_KIB)?;
    connection.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES};
        PRAGMA synchronous = FULL;
        PRAGMA fullfsync = ON;
        PRAGMA temp_store = MEMORY;
        PRAGMA wal_autocheckpoint = 0;
        PRAGMA journal_size_limit = {KEPT_LOG_BYTES};"
    ))?;
    Ok(connection)
}

/// Makes files that only their owner may use.
pub(crate) fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

pub(crate) fn reader(path: &Path) -> Result<Connection, Cause> {
    if !path.exists() {
        return Err(Cause::Missing);
    }
    let connection = open(path, OpenFlags::empty())?;
    configure(&connection, READER_CACHE_KIB)?;
    connection.execute_batch("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY;")?;
    Ok(connection)
}

pub(crate) fn temporary() -> Result<Connection, Cause> {
    // Given no name, SQLite spills to a file that it has already unlinked.
    let name = if tempfile::tempfile().is_ok() { "" } else { ":memory:" };
    let connection = Connection::open(name)?;
    configure(&connection, WRITER_CACHE_KIB)?;
    connection.execute_batch("PRAGMA journal_mode = MEMORY")?;
    Ok(connection)
}

/// Switches the file to write-ahead logging, and lets the writer fold the log in when it closes.
pub(crate) fn adopt(writer: &Connection) -> Result<(), Cause> {
    writer.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    let mode: String = writer.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode == "wal" { Ok(()) } else { Err(Cause::NoWal) }
}

fn open(path: &Path, flags: OpenFlags) -> Result<Connection, Cause> {
    // An absolute path is never taken for `:memory:` or a URI.
    let path = path::absolute(path)?;
    if !path.parent().is_some_and(Path::is_dir) {
        return Err(Cause::NoDirectory);
    }
    if path.is_dir() {
        return Err(Cause::IsDirectory);
    }
    let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    // Closing would otherwise rewrite a file that was refused for its schema.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(connection)
}

fn configure(connection: &Connection, cache_kib: i64) -> rusqlite::Result<()> {
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.busy_timeout(BUSY_TIMEOUT)?;
    // Plans that ignore parameters are not made again for each new `LIMIT`.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.pragma_update(None, "cache_size", -cache_kib)
}
