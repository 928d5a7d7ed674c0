//! Keeps a second store off the same file: two settlers would compete for one relayer's nonces.

use std::{
    fs::{File, TryLockError},
    path::Path,
};

use crate::{connection::private, error::Cause};

/// Held until dropped, or until the process ends in any way.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// Locks a file beside `database`. Closing a handle to the database itself would release
    /// SQLite's own locks on it.
    pub(crate) fn acquire(database: &Path) -> Result<Self, Cause> {
        let path = database.canonicalize()?.with_added_extension("lock");
        let file =
            private().create(true).append(true).read(true).open(path).map_err(Cause::Lock)?;
        match file.try_lock() {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(Cause::InUse),
            Err(TryLockError::Error(error)) => Err(Cause::Lock(error)),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the handle.
        let _ = self.0.unlock();
    }
}
