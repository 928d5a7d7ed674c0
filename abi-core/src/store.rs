//! What every store shares. Each module declares its own `Store` trait beside its logic.

/// What became of a conditional write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "nothing was written on a conflict"]
pub enum Commit {
    /// All of it is durable.
    Applied,
    /// Another write came first, and none of this one happened. Read again and decide again.
    Conflict,
}

/// A store could not do what was asked. After a failed write, the write may still have happened.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The backend failed. Trying again later may work.
    #[error("the database failed: {0}")]
    Unavailable(String),
    /// Stored data cannot be read.
    #[error("the database holds an unreadable {0}; restore it from a backup")]
    Corrupt(&'static str),
    /// It was opened only to be read, and lacks this release's tables.
    #[error(
        "the database has no abi tables, or older ones; check its name, or start the server once"
    )]
    OlderSchema,
    /// A later release has migrated this database.
    #[error(
        "the database has schema version {found} and this release knows up to {known}; upgrade abi"
    )]
    NewerSchema {
        /// The database's version.
        found: u32,
        /// The newest that this release knows.
        known: u32,
    },
}
