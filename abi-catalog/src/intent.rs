//! One quote, and what has become of it.

use std::collections::BTreeMap;

use abi_core::{Account, Amount, Asset, B256, ProofId, Timestamp, digest, totals::Total};
use abi_x402::settlement::{Settlement, Standing};
use serde::{Deserialize, Serialize};

use crate::{Split, listing::ResourceId};

abi_core::id! {
    /// Names an [`Intent`]. Knowing it is all that it takes to use a fee that is paid.
    IntentId, "int_"
}

/// One of an intent's transfers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Leg {
    /// The price, from the buyer to the seller.
    Seller,
    /// The fee, from the buyer to the marketplace.
    Fee,
    /// The fee going back, if it was paid and the seller was not.
    Refund,
}

/// The terms of one sale, which can be paid once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    /// Never changes.
    pub id: IntentId,
    /// 1 when first stored, and one more with each write.
    pub version: u32,
    /// What is sold.
    pub resource: ResourceId,
    /// What providers call the asset.
    pub currency: String,
    /// What is paid in.
    pub asset: Asset,
    /// Who gets the price.
    pub seller: Account,
    /// In atomic units.
    pub price: Amount,
    /// Who gets the fee.
    pub marketplace: Account,
    /// Until when a payment may begin.
    pub expires_at: Timestamp,
    /// Who pays it, and how. It never changes once it is set.
    pub claim: Option<Claim>,
    /// What the ledger last showed.
    pub books: Books,
    /// When to look at a refund that is owed.
    pub due_at: Option<Timestamp>,
    /// Until when a call to the seller keeps others out.
    pub busy_until: Option<Timestamp>,
    /// Set once the seller has delivered: a digest of that request and its key, and how often it has been repeated.
    pub delivered: Option<(Option<B256>, u8)>,
    /// Whether its call can no longer be made on its terms, so that its fee must go back.
    pub is_void: bool,
}

/// The one payment of an intent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// What it is for.
    pub mode: Mode,
    /// Who makes it.
    pub payer: Account,
    /// A digest of the payer and a purchase's `Idempotency-Key`. No other intent has it.
    pub key: Option<B256>,
    /// A digest of what was signed.
    pub request: B256,
}

/// What an intent is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = IntentMode))]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Both legs are paid here, and nothing is called.
    Purchase,
    /// The fee is paid here, and the call carries the seller's own payment.
    Execute,
}

/// Which legs the ledger counts.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Books {
    /// The sum of the versions that were read, by which an older reading is told.
    pub seen: u32,
    /// Whether the seller's leg, the fee and the refund are paid.
    pub paid: [bool; 3],
    /// The fee's transaction, while the fee must go back.
    pub refund_owed: Option<B256>,
}

impl Books {
    /// From the settlements of the seller's leg, the fee and the refund.
    pub fn of(legs: &[Option<Settlement>; 3], is_void: bool) -> Self {
        let [seller, fee, refund] = legs.each_ref().map(|leg| leg.as_ref().map(Standing::from));
        let paid = [seller, fee, refund].map(|leg| leg.is_some_and(Standing::is_paid));
        // A refund that has been signed may arrive whatever becomes of the seller's leg.
        let is_owed = (is_void || matches!(seller, Some(Standing::Unpaid(_))) || refund.is_some())
            && !paid[2];
        Self {
            seen: legs.iter().flatten().map(|leg| leg.version).sum(),
            paid,
            refund_owed: fee.and_then(Standing::transaction).filter(|_| is_owed),
        }
    }
}

/// The totals of a currency: what sellers were paid, fees, and fees that went back.
pub(crate) fn total_keys(currency: &str) -> [String; 3] {
    ["seller", "fee", "refund"].map(|leg| format!("router {currency} {leg}"))
}

/// Counts the sales of one resource.
pub(crate) fn sales_key(resource: ResourceId) -> String {
    format!("router {resource}")
}

impl Intent {
    /// The price, the fee and their sum.
    pub fn split(&self) -> Split {
        Split::of(self.price)
    }

    /// Binds a transfer to this intent and leg, so that it pays no other.
    pub fn nonce(&self, leg: Leg) -> B256 {
        digest([&b"abi intent"[..], &self.id.0[..], <&str>::from(leg).as_bytes()])
    }

    /// Those of the seller's leg, the fee and the refund, once someone pays.
    pub(crate) fn proofs(&self) -> Option<[ProofId; 3]> {
        let (Asset { network, address, .. }, payer) = (&self.asset, self.claim.as_ref()?.payer);
        let legs = [(payer, Leg::Seller), (payer, Leg::Fee), (self.marketplace, Leg::Refund)];
        Some(legs.map(|(from, leg)| ProofId::new(network, *address, from, self.nonce(leg))))
    }

    pub(crate) fn totals(&self) -> BTreeMap<String, Total> {
        let (Split { seller, fee, .. }, paid) = (self.split(), self.books.paid);
        let is_sale = paid[0]
            || (paid[1]
                && !self.is_void
                && self.claim.as_ref().is_some_and(|it| it.mode == Mode::Execute));
        let keys = total_keys(&self.currency).into_iter().chain([sales_key(self.resource)]);
        let entries =
            keys.zip([seller, fee, fee, Amount::ZERO]).zip(paid.into_iter().chain([is_sale]));
        entries
            .filter(|(_, counts)| *counts)
            .map(|((key, amount), _)| (key, Total { count: 1, amount }))
            .collect()
    }
}
