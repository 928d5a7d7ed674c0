//! What a buyer offers. None of it changes once the job is posted.

use std::time::Duration;

use abi_core::{Account, Amount, Asset, B256, ProofId, Timestamp, U256, members::MemberId};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Fee, Verification};

/// What jobs are paid in, and where it is held.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Currency {
    /// What buyers call it, such as `USDC`.
    pub name: String,
    /// The asset.
    pub asset: Asset,
    /// The account that holds it in escrow.
    pub escrow: Account,
    /// What each transfer out of that account costs it, beside the amount.
    pub chain_fee: Amount,
}

impl Currency {
    /// Whole units, with every decimal place.
    pub fn decimal(&self, amount: Amount) -> String {
        amount.to_fixed(self.asset.decimals)
    }

    /// Whether money that is sent to `account` would be lost, or mix with the escrow.
    pub(crate) fn forbids(&self, account: Account) -> bool {
        [self.escrow, self.asset.address].contains(&account) || account.is_zero()
    }

    /// That of the escrow's transfer with this nonce.
    pub(crate) fn proof(&self, nonce: B256) -> ProofId {
        ProofId::new(&self.asset.network, self.asset.address, self.escrow, nonce)
    }

    pub(crate) fn chain_fees(&self, transfers: u64) -> Amount {
        Amount(self.chain_fee.0.saturating_mul(U256::from(transfers)))
    }
}

/// A job's offer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Who posted it.
    pub buyer: MemberId,
    /// What it is, in a line.
    pub title: String,
    /// What it is, at length.
    pub description: Option<String>,
    /// What kind of work it is, such as `web.summarize`.
    pub capability: String,
    /// What it pays in.
    pub currency: Currency,
    /// All that the buyer pays, in atomic units.
    pub budget: Amount,
    /// What the operator keeps of that if the job succeeds.
    pub fee: Fee,
    /// What the output should look like. Only `verification` decides.
    pub output_schema: Option<Value>,
    /// How the output is judged.
    pub verification: Verification,
    /// How long a claim holds.
    pub claim_time: Duration,
    /// How long an output waits for a verdict before its worker is paid. Zero where a machine checks it.
    pub review_window: Duration,
    /// Whether it goes on the board.
    pub is_public: bool,
    /// When it was posted.
    pub posted_at: Timestamp,
    /// When it expires, unless work has been submitted.
    pub deadline: Timestamp,
}

/// The decimals of [`Terms::worth`].
pub(crate) const WORTH_DECIMALS: u8 = 18;

impl Terms {
    /// What the worker gets if the job succeeds.
    pub fn worker_payout(&self) -> Amount {
        self.budget.saturating_sub(self.fee.amount)
    }

    /// The budget with 18 decimals, so that one filter serves every currency.
    pub fn worth(&self) -> Amount {
        Amount::from_decimal(&self.currency.decimal(self.budget), WORTH_DECIMALS)
            .unwrap_or_default()
    }
}
