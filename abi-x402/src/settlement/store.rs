//! What the settler keeps.

use abi_core::{
    Account, Amount, Commit, Lease, Leases, Network, ProofId, StoreError, Timestamp,
    chain::{Block, SignedTransaction},
    ledger::Entry,
};
use async_trait::async_trait;

use super::Settlement;

/// Durable storage for settlements, the transactions that carry them, the ledger and the feed.
///
/// Each method is atomic, and a read sees every write that had returned when it began. Any future
/// may be dropped: a write then happens whole or not at all. Check a backend with the suite in
/// `settlement::conformance`.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The settlement of each proof, in order.
    async fn find(&self, ids: &[ProofId]) -> Result<Vec<Option<Settlement>>, StoreError>;

    /// Every settlement past position `after`, in order of first storage, each with its position.
    /// Start from 0.
    async fn settlements(
        &self,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Settlement)>, StoreError>;

    /// Makes all of `change` durable or, if one of its conditions fails, none of it.
    async fn commit(&self, change: &Change) -> Result<Commit, StoreError>;

    /// Settlements whose `review_at` is `now` or earlier, earliest first.
    async fn due(
        &self,
        network: &Network,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError>;

    /// Settlements that are reserved, queued or sent, longest accepted first.
    /// Each of them has a `review_at`.
    async fn in_flight(
        &self,
        network: &Network,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError>;

    /// Settlements that are reversed, last accepted first.
    async fn reversed(
        &self,
        network: &Network,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError>;

    /// Each block that holds a settlement which is settled and not yet final, lowest first.
    async fn unfinal_blocks(&self, network: &Network) -> Result<Vec<Block>, StoreError>;

    /// Settlements in `block` that are settled and not yet final.
    async fn settled_in(
        &self,
        network: &Network,
        block: Block,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError>;

    /// The sender's dispatches whose slots are not closed, by sequence and then by revision.
    async fn dispatches(
        &self,
        network: &Network,
        sender: Account,
    ) -> Result<Vec<Dispatch>, StoreError>;

    /// The sum of the network's gas entries that were booked at `since` or later.
    async fn gas_spent(&self, network: &Network, since: Timestamp) -> Result<Amount, StoreError>;

    /// Ledger entries past position `after`, in order, each with its position. Start from 0.
    async fn ledger(&self, after: u64, limit: usize) -> Result<Vec<(u64, Entry)>, StoreError>;

    /// The announcements that `consumer` has not acknowledged, in order: each one's position, and
    /// its settlement as it is now. A new consumer starts from the first.
    async fn feed(
        &self,
        consumer: &str,
        limit: usize,
    ) -> Result<Vec<(u64, Settlement)>, StoreError>;

    /// Moves the consumer's cursor past `position`. It never moves back.
    async fn acknowledge(&self, consumer: &str, position: u64) -> Result<(), StoreError>;

    /// Its leases, if several settlers may share it. With none, only one settler may use it at a time.
    fn leases(&self) -> Option<&dyn Leases> {
        None
    }
}

/// One atomic step of the settler.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Change {
    /// New states. Version 1 requires that the proof is unknown, and any other that the stored
    /// version is one less.
    pub settlements: Vec<Settlement>,
    /// Transactions about to be broadcast. Each requires that its slot and revision are new.
    pub dispatches: Vec<Dispatch>,
    /// Slots that the chain has used up, whose dispatches are forgotten. Each requires that it
    /// has at least one.
    pub closed: Vec<Slot>,
    /// Appended to the ledger.
    pub entries: Vec<Entry>,
    /// Appended to the feed. Each is among `settlements`.
    pub announced: Vec<ProofId>,
    /// Requires that this lease has not changed hands. Set only if the store has leases.
    pub fence: Option<Lease>,
}

/// One sequence number of one sender. At most one transaction in it ever takes effect.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Slot {
    /// Where the sender sends.
    pub network: Network,
    /// Who sends.
    pub sender: Account,
    /// The number.
    pub sequence: u64,
}

/// A signed transaction, stored before anyone else sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dispatch {
    /// The slot that it competes for.
    pub slot: Slot,
    /// 0 for the slot's first transaction, and one more for each replacement.
    pub revision: u32,
    /// The transaction.
    pub transaction: SignedTransaction,
    /// The payments whose fate this slot decides.
    pub payments: Vec<ProofId>,
    /// When it was signed.
    pub signed_at: Timestamp,
}
