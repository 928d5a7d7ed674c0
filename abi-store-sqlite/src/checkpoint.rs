//! Keeps the write-ahead log short.
//!
//! SQLite's own checkpoints run before a commit returns, and never restart a log that is always
//! being read. These run after the writes have been answered, and briefly wait for readers.

use std::time::Duration;

use rusqlite::{Connection, Result};

use crate::connection::BUSY_TIMEOUT;

/// The pages logged between checkpoints. Fewer mean shorter pauses and more fsyncs.
pub(crate) const LOG_PAGES: i64 = 4096;
/// One wait for readers. A new reader can take over the lock that is waited for, so many short
/// waits succeed where a long one would not.
const WAIT: Duration = Duration::from_millis(1);
/// How often to wait before leaving the log to grow by another [`LOG_PAGES`].
const ATTEMPTS: usize = 50;

pub(crate) struct Checkpoints {
    due_at_pages: i64,
}

impl Checkpoints {
    pub(crate) fn new() -> Self {
        Self { due_at_pages: LOG_PAGES }
    }

    pub(crate) fn run_if_due(&mut self, connection: &Connection) -> Result<()> {
        let mut measure = connection.prepare_cached("PRAGMA wal_checkpoint(NOOP)")?;
        let pages: i64 = measure.query_row([], |row| row.get(1))?;
        if pages < self.due_at_pages {
            return Ok(());
        }
        // A long reader, such as a backup, must not hold up every commit.
        self.due_at_pages = pages + LOG_PAGES;
        connection.busy_timeout(WAIT)?;
        let restarted = restart(connection);
        connection.busy_timeout(BUSY_TIMEOUT)?;
        if restarted? {
            self.due_at_pages = LOG_PAGES;
        }
        Ok(())
    }
}

fn restart(connection: &Connection) -> Result<bool> {
    for _ in 0..ATTEMPTS {
        let busy: bool =
            connection.query_row("PRAGMA wal_checkpoint(RESTART)", [], |row| row.get(0))?;
        if !busy {
            return Ok(true);
        }
    }
    Ok(false)
}
