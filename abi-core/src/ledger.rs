//! The double-entry, append-only record of money that moved.

use alloy_primitives::B256;
use serde::{Deserialize, Serialize};

use crate::{Account, Amount, Network, Timestamp, Transfer};

/// What an entry records.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum EntryKind {
    /// A proven payment.
    Payment,
    /// A payment that a reorg undid. Corrections are new entries.
    Reversal,
    /// What a transaction cost its sender.
    Gas,
}

/// One amount leaving one account and entering another, so that every entry balances by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// What happened.
    pub kind: EntryKind,
    /// Where.
    pub network: Network,
    /// The token, or `None` for the network's own coin.
    pub asset: Option<Account>,
    /// Who gave the amount.
    pub from: Account,
    /// Who got it, or `None` for the network itself.
    pub to: Option<Account>,
    /// How much.
    pub amount: Amount,
    /// The proof's id, or for gas the transaction's hash.
    pub reference: B256,
    /// When it was booked.
    pub at: Timestamp,
}

impl Entry {
    /// Books `transfer` as paid.
    pub fn payment(transfer: &Transfer, at: Timestamp) -> Self {
        Self {
            kind: EntryKind::Payment,
            network: transfer.network.clone(),
            asset: Some(transfer.asset),
            from: transfer.from,
            to: Some(transfer.to),
            amount: transfer.amount,
            reference: transfer.id().0,
            at,
        }
    }

    /// Takes back [`Entry::payment`].
    pub fn reversal(transfer: &Transfer, at: Timestamp) -> Self {
        let (from, to) = (transfer.to, Some(transfer.from));
        Self { kind: EntryKind::Reversal, from, to, ..Self::payment(transfer, at) }
    }

    /// Books the fee of transaction `hash`.
    pub fn gas(network: Network, sender: Account, fee: Amount, hash: B256, at: Timestamp) -> Self {
        Self {
            kind: EntryKind::Gas,
            network,
            asset: None,
            from: sender,
            to: None,
            amount: fee,
            reference: hash,
            at,
        }
    }
}
