//! What the escrow keeps.

use abi_core::{
    Account, Amount, B256, Bytes, Commit, Refusal, StoreError, Timestamp,
    members::{self, MemberId},
    totals::{self, Tally},
};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::job::{Attention, Currency, Event, Job, JobId, Standing, Trouble};

/// Durable storage for jobs, and for the members who post and do them.
///
/// Each method is atomic, and a read sees every write that had returned when it began. Any future
/// may be dropped: a write then happens whole or not at all. Check a backend with the suite in
/// `conformance`.
#[async_trait]
pub trait Store: members::Store + totals::Store {
    /// The job with each id, in order.
    async fn jobs(&self, ids: &[JobId]) -> Result<Vec<Option<Job>>, StoreError>;

    /// Every job with a higher id than `after`, lowest first.
    async fn jobs_after(&self, after: JobId, limit: usize) -> Result<Vec<Job>, StoreError>;

    /// Makes all of `change` durable or, if its job's version does not follow the stored one, none of it.
    async fn commit_job(&self, change: &Change) -> Result<Commit, StoreError>;

    /// A job's latest events, oldest first.
    async fn job_events(&self, job: JobId, limit: usize) -> Result<Vec<Event>, StoreError>;

    /// One of a job's documents.
    async fn document(&self, job: JobId, which: Document) -> Result<Option<String>, StoreError>;

    /// The jobs that [are listed](Job::is_listed) and fit the filter, last posted first.
    async fn board(&self, filter: &Filter) -> Result<Vec<Job>, StoreError>;

    /// Jobs that are [due](Job::due_at) at `now` or earlier, earliest first.
    async fn due_jobs(&self, now: Timestamp, limit: usize) -> Result<Vec<Job>, StoreError>;

    /// Jobs that need that [attention](Job::attention), first posted first.
    async fn jobs_needing(
        &self,
        attention: Attention,
        limit: usize,
    ) -> Result<Vec<Job>, StoreError>;

    /// Jobs whose [unpaid worker](Job::unpaid_worker) this is.
    async fn jobs_owing(&self, worker: MemberId, limit: usize) -> Result<Vec<Job>, StoreError>;

    /// Makes all of those due until their next write, and raises their versions.
    async fn hurry_jobs_owing(&self, worker: MemberId) -> Result<(), StoreError>;

    /// Stores each, in place of any with the same member and capability.
    async fn put_offers(&self, offers: &[Offer]) -> Result<(), StoreError>;

    /// The offers of one capability or of all, by capability and then by member.
    async fn offers(
        &self,
        capability: Option<&str>,
        offset: usize,
        limit: usize,
    ) -> Result<Vec<Offer>, StoreError>;

    /// A member's offers, by capability.
    async fn offers_of(&self, member: MemberId) -> Result<Vec<Offer>, StoreError>;

    /// Stores it with the tallies. Version 1 requires that its currency and number are new, and any
    /// other that the stored version is one less.
    async fn put_withdrawal(
        &self,
        withdrawal: &Withdrawal,
        tallies: &[Tally],
    ) -> Result<Commit, StoreError>;

    /// The withdrawals that [are open](Withdrawal::is_open), by currency and number.
    async fn open_withdrawals(&self) -> Result<Vec<Withdrawal>, StoreError>;

    /// Stores it, in place of any with the same name.
    async fn put_currency(&self, currency: &Currency) -> Result<(), StoreError>;

    /// Every currency, by name.
    async fn currencies(&self) -> Result<Vec<Currency>, StoreError>;

    /// Adds a public key that signs receipts from `since` on, unless it is known.
    async fn put_receipt_key(&self, key: &Bytes, since: Timestamp) -> Result<(), StoreError>;

    /// Every such key, last added first.
    async fn receipt_keys(&self) -> Result<Vec<(Bytes, Timestamp)>, StoreError>;
}

/// One atomic step of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// Version 1 requires that the id is unknown, and any other that the stored version is one less.
    pub job: Job,
    /// Appended to its history.
    pub events: Vec<Event>,
    /// Each is stored or, with no text, deleted.
    pub documents: Vec<(Document, Option<String>)>,
    /// Applied to the totals.
    pub tallies: Vec<Tally>,
}

/// JSON that belongs to a job, and is too large to rewrite with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Document {
    /// What the buyer gives.
    Input,
    /// What the worker delivered.
    Output,
    /// What the worker says that it paid others.
    Subpayments,
}

/// Which part of the board to read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Filter {
    /// Only jobs of this capability.
    pub capability: Option<String>,
    /// Only jobs in the currency of this name.
    pub currency: Option<String>,
    /// Only jobs whose [worth](crate::job::Terms::worth) is in this range.
    pub worth: std::ops::RangeInclusive<Amount>,
    /// How many to skip.
    pub offset: usize,
    /// How many to return.
    pub limit: usize,
}

/// A capability that a member has declared.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// Who.
    pub member: MemberId,
    /// What.
    pub capability: String,
    /// What it asks in atomic units, and of which currency.
    pub price: Option<(Amount, String)>,
    /// Where it can be reached. Nothing here calls it.
    pub endpoint: Option<String>,
}

/// Fees on their way out of the escrow.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withdrawal {
    /// Of what.
    pub currency: Currency,
    /// One more than the currency's withdrawal before it, so that two never count the same fees.
    pub number: u64,
    /// 1 when first stored, and one more with each write.
    pub version: u32,
    /// Where to.
    pub to: Account,
    /// How much.
    pub amount: Amount,
    /// The escrow's nonce for it.
    pub nonce: B256,
    /// What the settler last said of it.
    pub standing: Standing,
    /// What last kept it back, and when to try again.
    pub trouble: Option<(Trouble, Timestamp)>,
}

impl Withdrawal {
    /// Whether it may still have to be sent. Its nonce is spent only by its own transfer.
    pub fn is_open(&self) -> bool {
        !self.standing.is_final() && self.standing != Standing::Unpaid(Refusal::NonceUsed)
    }
}
