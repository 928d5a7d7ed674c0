//! What the index keeps.
//!
//! The index is one ordered map of opaque entries, which only this crate reads. That lets one
//! undo log serve every reorg, and lets a release reshape the index without touching a backend.

use std::{ops::RangeInclusive, sync::Arc};

use abi_core::{B256, Commit, Leases, StoreError};
use async_trait::async_trait;
use bytes::Bytes;

/// Durable storage for the index, for blobs, and for how forwarded calls went.
///
/// Each method is atomic, and a read sees every write that had returned when it began. Any future
/// may be dropped. Check a backend with the suite in `conformance`.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// For each range of keys, its first `limit` entries in that order, all as of one moment.
    /// Keys compare byte by byte.
    async fn scan(
        &self,
        ranges: Vec<RangeInclusive<Bytes>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Vec<Entry>>, StoreError>;

    /// Makes the whole revision durable or, if the head is not the expected one, none of it.
    async fn revise(&self, revision: Revision) -> Result<Commit, StoreError>;

    /// The blob with this hash.
    async fn blob(&self, hash: B256) -> Result<Option<Bytes>, StoreError>;

    /// Keeps a blob for good. It is a conflict if it is kept already, or if all blobs together
    /// would then be over `capacity`. Each counts as its length and `overhead`.
    async fn keep_blob(
        &self,
        hash: B256,
        blob: Bytes,
        overhead: u64,
        capacity: u64,
    ) -> Result<Commit, StoreError>;

    /// Appends a call that a gateway forwarded.
    async fn log_attempt(&self, attempt: &Attempt) -> Result<(), StoreError>;

    /// The attempts past position `after`, in order, each with its position. Start from 0. None
    /// ever appears before one that has been read.
    async fn attempts(&self, after: u64, limit: usize) -> Result<Vec<(u64, Attempt)>, StoreError>;

    /// Forgets attempts that are before both `position` and `time`. It may leave some for the next call.
    async fn trim_attempts(&self, position: u64, time: u64) -> Result<(), StoreError>;

    /// Its leases, if several replicas may share it.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }
}

/// A call that a gateway forwarded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attempt {
    /// In Unix seconds.
    pub time: u64,
    /// To whom.
    pub agent: u32,
    /// For what.
    pub skill: Arc<str>,
    /// How long its output took, if it gave one.
    pub latency_ms: Option<u64>,
    /// Whether a demo responder stood in.
    pub is_demo: bool,
}

/// A key and its value.
pub type Entry = (Bytes, Bytes);

/// Which end of a range comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The lowest key.
    Rising,
    /// The highest.
    Falling,
}

/// One atomic step of the indexer. No key appears in it twice.
#[derive(Debug, Clone, Default)]
pub struct Revision {
    /// The entry that says how far the index has come.
    pub head: Entry,
    /// The value that `head` must replace, or `None` if it must be new. No value ever comes back,
    /// so this fences off an indexer that has been succeeded.
    pub expected: Option<Bytes>,
    /// Entries whose keys are known to be new, by rising key. Some databases write those faster.
    pub additions: Vec<Entry>,
    /// Entries to add or replace, by rising key.
    pub puts: Vec<Entry>,
    /// Keys to remove, if they are there.
    pub removals: Vec<Bytes>,
}
