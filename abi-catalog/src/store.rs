//! What the catalog and the router keep.

use abi_core::{
    B256, Commit, StoreError, Timestamp,
    members::{self, MemberId},
    totals::{self, Tally},
};
use async_trait::async_trait;

use crate::{
    health::History,
    intent::{Intent, IntentId},
    listing::{Listing, ResourceId},
};

/// Durable storage for listings and intents.
///
/// Each method is atomic, and a read sees every write that had returned when it began. Any future
/// may be dropped: a write then happens whole or not at all. Check a backend with the suite in
/// `conformance`.
#[async_trait]
pub trait Store: members::Store + totals::Store {
    /// The listing with each id, in order, even if it has been removed.
    async fn listings(&self, ids: &[ResourceId]) -> Result<Vec<Option<Listing>>, StoreError>;

    /// The same, each with its history.
    async fn entries(
        &self,
        ids: &[ResourceId],
    ) -> Result<Vec<Option<(Listing, History)>>, StoreError>;

    /// A listing's schemas and examples.
    async fn listing_details(&self, id: ResourceId) -> Result<Option<String>, StoreError>;

    /// The listing with this key that has not been removed.
    async fn listing_with_key(&self, key: B256) -> Result<Option<Listing>, StoreError>;

    /// Those that have not been removed and have a higher id than `after`, lowest first.
    async fn listings_by(
        &self,
        owner: Owner<'_>,
        after: ResourceId,
        limit: usize,
    ) -> Result<Vec<Listing>, StoreError>;

    /// Version 1 requires that its id and its key are free, and any other that the stored version is one less.
    async fn put_listing(&self, edit: &Edit) -> Result<Commit, StoreError>;

    /// The listings whose last write came after change `after`, in the order of those writes. Start from 0.
    async fn revisions(&self, after: u64, limit: usize) -> Result<Vec<Revision>, StoreError>;

    /// The serials of up to `limit` listings that match, most relevant first. If more match, it may take any of them.
    async fn search(
        &self,
        words: &[String],
        reach: Reach,
        limit: usize,
    ) -> Result<Vec<u64>, StoreError>;

    /// The serials of all that match, in any order. A store can do this faster than it ranks them.
    async fn all_matches(&self, words: &[String], reach: Reach) -> Result<Vec<u64>, StoreError> {
        self.search(words, reach, u32::MAX as usize).await
    }

    /// Who has last verified this origin.
    async fn origin_owner(&self, origin: &str) -> Result<Option<MemberId>, StoreError>;

    /// Makes that `owner`.
    async fn put_origin_owner(&self, origin: &str, owner: MemberId) -> Result<(), StoreError>;

    /// The intent with each id, in order.
    async fn intents(&self, ids: &[IntentId]) -> Result<Vec<Option<Intent>>, StoreError>;

    /// The intent whose claim has this key.
    async fn intent_with_key(&self, key: B256) -> Result<Option<Intent>, StoreError>;

    /// Stores it with the tallies. Version 1 requires that its id is new, and any other that the stored
    /// version is one less, and that no other intent's claim has its key.
    async fn put_intent(&self, intent: &Intent, tallies: &[Tally]) -> Result<Commit, StoreError>;

    /// Intents whose `due_at` is `now` or earlier, earliest first.
    async fn due_intents(&self, now: Timestamp, limit: usize) -> Result<Vec<Intent>, StoreError>;

    /// Deletes up to `limit` intents that have no claim and expired before `before`.
    async fn prune_intents(&self, before: Timestamp, limit: usize) -> Result<(), StoreError>;
}

/// Whose listings to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner<'a> {
    /// A provider's.
    Provider(MemberId),
    /// An origin's.
    Origin(&'a str),
}

/// One write of a listing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    /// As it is to be.
    pub listing: Listing,
    /// Likewise.
    pub history: History,
    /// If they have changed: the lower-case words of its name, its tags and its description, with spaces between.
    pub words: Option<[String; 3]>,
    /// If they have changed: its schemas and examples, as JSON.
    pub details: Option<String>,
}

/// A listing, and where it stands among all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    /// Rises with each write of any listing.
    pub change: u64,
    /// Its own for good. Serials rise from 1 with few gaps, in the order of first storage.
    pub serial: u64,
    /// As it is now.
    pub listing: Listing,
}

/// Which of a query's words a listing must have, and where. Other forms of an English word count as it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reach {
    /// All, in its name or tags.
    Headline,
    /// All, anywhere.
    All,
    /// Any, anywhere.
    Any,
}
