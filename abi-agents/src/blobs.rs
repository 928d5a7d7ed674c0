//! JSON documents that are kept by their hash, for contracts to point to.

use abi_core::{B256, Commit, StoreError, json};
use alloy_primitives::keccak256;
use bytes::Bytes;

use crate::Store;

/// The largest blob, both as it is sent and in canonical form.
pub const MAX_BYTES: usize = 256 * 1024;

/// What keeping a blob costs beyond its length, so that tiny ones cannot fill a disk either.
pub(crate) const OVERHEAD_BYTES: u64 = 256;

/// A JSON object or array, in canonical form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    hash: B256,
    json: Bytes,
}

/// Why a blob was not kept.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BlobError {
    /// It has no canonical form.
    #[error(transparent)]
    Json(#[from] json::JsonError),
    /// It is a string, a number or a constant.
    #[error("send a JSON object or array")]
    Scalar,
    /// It is over [`MAX_BYTES`].
    #[error("a blob is at most {MAX_BYTES} bytes, in canonical form too")]
    TooLarge,
    /// The operator's capacity is used up.
    #[error("this server has no room for more blobs; host the document elsewhere")]
    Full,
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Blob {
    /// Puts a document into the form of [`json::canonical`].
    pub fn new(document: &[u8]) -> Result<Self, BlobError> {
        if document.len() > MAX_BYTES {
            return Err(BlobError::TooLarge);
        }
        match json::canonical(document)? {
            json if json.len() > MAX_BYTES => Err(BlobError::TooLarge),
            json if !json.starts_with(['{', '[']) => Err(BlobError::Scalar),
            json => Ok(Self { hash: keccak256(&json), json: json.into() }),
        }
    }

    /// The Keccak-256 of its bytes.
    pub fn hash(&self) -> B256 {
        self.hash
    }

    /// Its bytes.
    pub fn json(&self) -> &Bytes {
        &self.json
    }

    /// Where the server at `origin` shows it. An indexer that has it looks no further than its hash.
    pub fn uri(&self, origin: &str) -> String {
        format!("{origin}/v1/blobs/{}", self.hash)
    }

    /// Keeps it for good, unless all blobs together would then be over `capacity` bytes.
    pub async fn keep(&self, store: &dyn Store, capacity: u64) -> Result<(), BlobError> {
        match store.keep_blob(self.hash, self.json.clone(), OVERHEAD_BYTES, capacity).await? {
            Commit::Applied => Ok(()),
            Commit::Conflict => store.blob(self.hash).await?.map(drop).ok_or(BlobError::Full),
        }
    }
}

/// The blob that a URI names, on whichever host, if it is kept here.
pub(crate) async fn named_by(uri: &str, store: &dyn Store) -> Result<Option<Bytes>, StoreError> {
    let uri = uri.trim().to_ascii_lowercase();
    match uri.rsplit_once("/v1/blobs/").and_then(|(_, hash)| hash.parse().ok()) {
        Some(hash) => store.blob(hash).await,
        None => Ok(None),
    }
}
