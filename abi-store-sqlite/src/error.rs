//! Why the database failed.

use std::{fmt::Display, io, sync::Arc};

use abi_core::StoreError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("its directory does not exist; create it or choose another path")]
    NoDirectory,
    #[error("it is a directory; name a file in it")]
    IsDirectory,
    #[error("it does not exist; check its path")]
    Missing,
    #[error("the copy's path is taken; choose another")]
    Exists,
    #[error("it is in use by another process or store; stop that one or choose another file")]
    InUse,
    #[error("its lock file cannot be used ({0}); make its directory writable")]
    Lock(io::Error),
    #[error("its file system does not allow write-ahead logging; put it on a local disk")]
    NoWal,
    #[error("its thread has stopped; restart the process")]
    Stopped,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    /// The transaction that a write shared with others failed.
    #[error(transparent)]
    Group(Arc<rusqlite::Error>),
}

impl Cause {
    pub(crate) fn at(self, database: impl Display) -> StoreError {
        StoreError::Unavailable(format!("{database}: {self}"))
    }
}
