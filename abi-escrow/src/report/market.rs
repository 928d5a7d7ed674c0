//! The job network as a whole.

use std::collections::BTreeMap;

use abi_core::{Amount, StoreError};

use crate::{
    FeeBasis, Store,
    job::{Currency, State, tally::Heading},
    office::totals,
};

abi_core::answers! {
    /// How a budget would be divided now.
    pub struct Quote {
        pub asset: String,
        pub network: String,
        pub budget: String,
        pub budget_atomic: String,
        pub fee: String,
        pub fee_atomic: String,
        pub worker_payout: String,
        pub worker_payout_atomic: String,
        pub fee_basis: FeeBasis,
        pub fee_bps: u16,
        pub effective_fee_bps: u64,
        pub gas_floor: String,
        pub gas_floor_atomic: String,
        pub min_viable_budget: String,
        pub min_viable_budget_atomic: String,
    }

    /// Counts of what is stored.
    pub struct JobStats {
        pub agents: u64,
        pub jobs: u64,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
        pub by_state: BTreeMap<State, u64>,
        pub currencies: Vec<CurrencyStats>,
    }

    /// The money of one currency.
    pub struct CurrencyStats {
        pub asset: String,
        pub network: String,
        pub asset_address: String,
        pub escrow_address: String,
        /// `escrowed`, `owed`, `fees_held`, `fees_earned`, `fees_withdrawn`, `paid_to_workers` and
        /// `refunded`, each with its `_atomic` twin. The escrow's balance is the sum of the first three.
        #[serde(flatten)]
        pub amounts: BTreeMap<String, String>,
    }

    /// Whether fees cover gas.
    pub struct JobEconomics {
        /// Null unless it is known of every currency.
        pub self_funding: Option<bool>,
        pub fee_bps: u16,
        pub currencies: Vec<CurrencyEconomics>,
    }

    /// The same, for one currency. What takes the live price of gas is null while that is unknown.
    pub struct CurrencyEconomics {
        pub asset: String,
        pub self_funding: Option<bool>,
        /// The jobs that have earned a fee.
        pub settled_jobs: u64,
        /// Their mean or, with none, the least that a new job would pay.
        pub fee_per_job: Option<String>,
        pub fee_per_job_atomic: Option<String>,
        pub gas_per_job: Option<String>,
        pub gas_per_job_atomic: Option<String>,
        /// From which half a percent covers the gas.
        pub break_even_budget: Option<String>,
        pub break_even_budget_atomic: Option<String>,
        /// How many more jobs the relayers can pay for.
        pub gas_runway_jobs: Option<u64>,
    }

    /// Whether what is owed can be paid. Each list holds the oldest 100.
    pub struct JobHealth {
        /// No job is stuck or overdue.
        pub ok: bool,
        /// A job has been due for ten minutes, so the workers are not running.
        pub overdue: bool,
        /// Jobs that owe money which cannot be sent.
        pub stuck: u64,
        /// Disputes that wait for a decision.
        pub disputes: u64,
        /// Payouts whose workers have given no address. They do not spoil `ok`.
        pub awaiting_payout_address: u64,
        pub stuck_jobs: Vec<Snag>,
        /// The operator's own. They do not spoil `ok`.
        pub stuck_withdrawals: Vec<Snag>,
    }

    /// Something that is stuck.
    pub struct Snag {
        pub id: String,
        pub reason: String,
    }

    /// A key that has signed receipts.
    pub struct ReceiptKeyInfo {
        /// In base64.
        pub public_key: String,
        pub scheme: u32,
        pub algorithm: String,
        /// Whether another signs now.
        pub retired: bool,
        pub since: u64,
    }
}

/// What the books say is in the escrow of one currency.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holdings {
    /// The budgets of undecided jobs.
    pub escrowed: Amount,
    /// Payouts and refunds that have not arrived.
    pub owed: Amount,
    /// The part of `owed` that waits for an address.
    pub unaddressed: Amount,
    /// Fees, earned or about to be, less the withdrawals that were ordered and all chain fees.
    pub fees: Amount,
}

impl Holdings {
    /// As they are now.
    pub async fn read(store: &dyn Store, currency: &Currency) -> Result<Self, StoreError> {
        use Heading::{ChainFees, FeesEarned, FeesPending, Held, Owed, Unaddressed, Withdrawn};
        let totals = totals(
            store,
            currency,
            [Held, Owed, Unaddressed, FeesPending, FeesEarned, Withdrawn, ChainFees],
        )
        .await?;
        let [escrowed, owed, unaddressed, pending, earned, withdrawn, spent] =
            totals.map(|it| it.amount);
        Ok(Self {
            escrowed,
            owed,
            unaddressed,
            fees: pending.saturating_add(earned).saturating_sub(withdrawn).saturating_sub(spent),
        })
    }

    /// The escrow's balance, while no transfer is under way, none has strayed in, and the operator has added nothing.
    pub fn total(&self) -> Amount {
        [self.escrowed, self.owed, self.fees].into_iter().sum()
    }

    /// What cannot be on its way out.
    pub(crate) fn kept(&self) -> Amount {
        [self.escrowed, self.unaddressed, self.fees].into_iter().sum()
    }
}
