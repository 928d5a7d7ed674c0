//! What an operator may choose about settling.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use abi_core::{Account, Amount, Network};

/// The settler's limits. The defaults protect whoever pays for the gas.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// New payments from one payer in any minute. Default 60.
    pub per_payer: Option<NonZeroU32>,
    /// New payments in any minute. Default 600.
    pub total: Option<NonZeroU32>,
    /// What each network's senders may spend in a UTC day, in atomic units of its coin.
    /// Default 10¹⁷, a tenth of an ether.
    pub daily_gas_budget: Option<Amount>,
    /// Budgets for networks whose coin is worth much more or less.
    pub daily_gas_budget_on: HashMap<Network, Amount>,
    /// How long a call waits for an outcome before it answers "pending". Default 30 s.
    pub patience: Duration,
    /// Accounts whose keys this service holds, each with the one [kind](super::Purpose::kind) of
    /// purpose that may pay out of it, or into it from outside. Quotas and the gas budget do not apply
    /// to what they pay, and what they take in stops at half of the budget.
    pub custody: HashMap<Account, Arc<str>>,
}

impl Config {
    /// No quotas and no gas budget.
    pub fn unlimited() -> Self {
        Self { per_payer: None, total: None, daily_gas_budget: None, ..Self::default() }
    }

    pub(super) fn budget(&self, network: &Network) -> Option<Amount> {
        self.daily_gas_budget_on.get(network).copied().or(self.daily_gas_budget)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            per_payer: NonZeroU32::new(60),
            total: NonZeroU32::new(600),
            daily_gas_budget: Some(10u128.pow(17).into()),
            daily_gas_budget_on: HashMap::new(),
            patience: Duration::from_secs(30),
            custody: HashMap::new(),
        }
    }
}
