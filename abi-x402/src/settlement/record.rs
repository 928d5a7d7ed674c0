//! What is known about one payment.

use std::sync::Arc;

use abi_core::{B256, ProofId, Refusal, Timestamp, Transfer, chain::Block};
use serde::{Deserialize, Serialize};

use super::Purpose;

/// Where a payment stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// Counted against the payer's balance while work is done. Not to be sent yet.
    Reserved,
    /// To be sent, or to be checked and sent again.
    Queued,
    /// In a signed transaction whose outcome is unknown.
    Sent,
    /// Proven by the logs of a block that a reorg could still replace.
    Settled,
    /// Proven by a final block.
    Final,
    /// Given up before its signature left this system. It may be reserved again and, unless
    /// replicas share the store, settled again.
    Released,
    /// Sent, and the chain shows that it moved no money. Watched for as long as it still could.
    Failed,
    /// Settled once, undone by a reorg, and impossible to send again.
    Reversed,
}

impl Status {
    /// Whether the outcome is still open.
    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::Reserved | Self::Queued | Self::Sent)
    }

    /// Whether the chain proves the payment.
    pub fn is_paid(self) -> bool {
        matches!(self, Self::Settled | Self::Final)
    }
}

/// One accepted proof and what became of it. It is never deleted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settlement {
    /// The identity of `transfer`.
    pub id: ProofId,
    /// What the payer signed. Never changes.
    pub transfer: Arc<Transfer>,
    /// What it pays for. Never changes.
    pub purpose: Purpose,
    /// 1 when first stored, and one more with each write.
    pub version: u32,
    /// Where it stands.
    pub status: Status,
    /// Why it was released, failed or was reversed.
    pub reason: Option<Refusal>,
    /// The transaction that paid it or, until one has, the last that carried it.
    pub transaction: Option<B256>,
    /// The block that proves it, while it is paid.
    pub block: Option<Block>,
    /// When it was accepted.
    pub accepted_at: Timestamp,
    /// When a reservation lapses, or when a payment that has never been sent is given up. Once
    /// it has been given up, when that was.
    pub deadline: Timestamp,
    /// When to ask the chain about it, unless something happens first.
    pub review_at: Option<Timestamp>,
    /// A final height at which its nonce was unspent, so that no search need go further back.
    pub unspent_height: u64,
    /// A node below this height knows too little to judge it.
    pub min_height: u64,
    /// How many transactions have carried it since it was accepted or last undone by a reorg.
    pub attempts: u8,
    /// Whether the ledger counts it as paid.
    pub booked: bool,
    /// Set once a facilitator has handed out its success: a digest of the one key that gets it again.
    pub report_key: Option<B256>,
    /// Set once the operator has ordered another transfer in its place. See [`reissue`](super::reissue).
    pub is_reissued: bool,
}

/// What a product needs to know of a [`Settlement`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It has no outcome.
    Pending,
    /// This transaction made it, in a block that a reorg could replace.
    Paid(B256),
    /// This transaction made it, for good.
    Final(B256),
    /// It has moved no money.
    Unpaid(Refusal),
}

impl Standing {
    /// The transaction that made it.
    pub fn transaction(self) -> Option<B256> {
        match self {
            Self::Paid(transaction) | Self::Final(transaction) => Some(transaction),
            Self::Pending | Self::Unpaid(_) => None,
        }
    }

    /// Whether the ledger counts it.
    pub fn is_paid(self) -> bool {
        self.transaction().is_some()
    }

    /// Whether no reorg can undo it.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Final(_))
    }
}

impl From<&Settlement> for Standing {
    fn from(settlement: &Settlement) -> Self {
        match (settlement.status, settlement.transaction, settlement.reason) {
            (Status::Final, Some(transaction), _) => Self::Final(transaction),
            (_, Some(transaction), _) if settlement.booked => Self::Paid(transaction),
            (.., Some(reason)) => Self::Unpaid(reason),
            _ => Self::Pending,
        }
    }
}
