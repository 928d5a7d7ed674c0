//! What the paywall keeps.

use abi_core::{B256, Commit, ProofId, StoreError, Timestamp};
use async_trait::async_trait;
use bytes::Bytes;

/// Durable storage for sales and their answers.
///
/// Each method is atomic, and a read sees every write that had returned when it began. Check a
/// backend with the suite in `paywall::conformance`.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The sale that this proof pays for.
    async fn sale(&self, id: ProofId) -> Result<Option<Sale>, StoreError>;

    /// The sale that has this name.
    async fn sale_named(&self, name: B256) -> Result<Option<Sale>, StoreError>;

    /// Stores `sale`, and with it `answer` if there is one. An answer stored earlier stays.
    ///
    /// Version 1 requires that the sale is new, and any other that the stored version is one less.
    /// A name requires that no other sale has it.
    async fn put_sale(&self, sale: &Sale, answer: Option<&Answer>) -> Result<Commit, StoreError>;

    /// The answer stored with this proof's sale.
    async fn answer(&self, id: ProofId) -> Result<Option<Answer>, StoreError>;

    /// Deletes up to `limit` sales whose `keep_until` is before `now`, with their answers.
    async fn prune_sales(&self, now: Timestamp, limit: usize) -> Result<(), StoreError>;
}

/// One request and the payment for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sale {
    /// The proof that pays for it.
    pub id: ProofId,
    /// 1 when first stored, and one more with each write.
    pub version: u32,
    /// What the paywall needs to settle the payment again. Opaque to the store.
    pub payment: String,
    /// A digest of the request.
    pub request: B256,
    /// Digests of what the buyer knows and the chain does not. Any one of them fetches the answer.
    pub keys: Vec<B256>,
    /// A digest of the payer and its `payment-identifier`.
    pub name: Option<B256>,
    /// How far the work is.
    pub stage: Stage,
    /// How far the payment is.
    pub charge: Charge,
    /// Until then, work that has begun is taken to be running.
    pub busy_until: Timestamp,
    /// When it may be deleted.
    pub keep_until: Timestamp,
}

/// How far the work of a sale is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    /// Not begun, failed, or answered with nothing that could be kept.
    Open,
    /// The handler is running.
    Working,
    /// The handler has answered.
    Answered,
    /// The answer has been handed out.
    Delivered,
}

/// How far the payment of a sale is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Charge {
    /// No facilitator has been asked to settle it.
    NotAsked,
    /// It may have been settled.
    Asked,
    /// It was settled, by this transaction.
    Paid(String),
}

/// A whole HTTP response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Answer {
    /// Its status.
    pub status: http::StatusCode,
    /// Its headers. A name may repeat, and a value need not be UTF-8.
    pub headers: http::HeaderMap,
    /// Its body.
    pub body: Bytes,
}
