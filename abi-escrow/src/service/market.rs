//! Figures about all jobs. Each is read from running totals, so none costs more as history grows.

use std::collections::BTreeMap;

use abi_core::{Amount, Timestamp, U256};
use base64::prelude::{BASE64_STANDARD, Engine};
use strum::VariantArray;

use super::{Config, Escrow, Till};
use crate::{
    Error, FEE_BASIS_POINTS,
    fee::JOB_GAS,
    job::{Attention, Currency, State, tally::Heading},
    office::totals,
    receipt::SCHEME,
    report::{
        CurrencyEconomics, CurrencyStats, Holdings, JobEconomics, JobHealth, JobStats,
        ReceiptKeyInfo, Snag,
    },
};

const LISTED: usize = 100;
const OVERDUE_MS: u64 = 10 * 60 * 1000;

impl Escrow {
    /// What jobs may be paid in.
    pub fn currencies(&self) -> impl Iterator<Item = &Currency> {
        self.0.tills.iter().map(Till::currency)
    }

    /// What the operator has chosen.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// How many agents and jobs there are, and where the money is.
    pub async fn stats(&self) -> Result<JobStats, Error> {
        let (mut by_state, mut currencies) = (BTreeMap::new(), Vec::new());
        for currency in self.currencies() {
            let keys: Vec<_> =
                State::VARIANTS.iter().map(|it| Heading::In(*it).key(&currency.name)).collect();
            for (state, total) in State::VARIANTS.iter().zip(self.store().totals(&keys).await?) {
                *by_state.entry(*state).or_default() += total.count;
            }
            let Holdings { escrowed, owed, fees, .. } =
                Holdings::read(self.store(), currency).await?;
            let past = [
                Heading::FeesEarned,
                Heading::Withdrawn,
                Heading::PaidToWorkers,
                Heading::Refunded,
            ];
            let past = totals(self.store(), currency, past).await?.map(|it| it.amount);
            let names = [
                "escrowed",
                "owed",
                "fees_held",
                "fees_earned",
                "fees_withdrawn",
                "paid_to_workers",
                "refunded",
            ];
            let amounts = names
                .into_iter()
                .zip([escrowed, owed, fees].into_iter().chain(past))
                .flat_map(|(name, amount)| {
                    [
                        (name.to_owned(), currency.decimal(amount)),
                        (format!("{name}_atomic"), amount.into()),
                    ]
                });
            currencies.push(CurrencyStats {
                asset: currency.name.clone(),
                network: currency.asset.network.to_string(),
                asset_address: currency.asset.address.into(),
                escrow_address: currency.escrow.into(),
                amounts: amounts.collect(),
            });
        }
        Ok(JobStats {
            agents: self.store().member_count().await?,
            jobs: by_state.values().sum(),
            by_state,
            currencies,
        })
    }

    /// Whether fees cover gas at today's prices.
    pub async fn economics(&self) -> Result<JobEconomics, Error> {
        let mut currencies = Vec::new();
        for till in &self.0.tills {
            let (currency, network) = (till.currency(), till.network(&self.0.settler));
            let [earned] = totals(self.store(), currency, [Heading::FeesEarned]).await?;
            let gas = till.gas_floor(&self.0.settler).ok().filter(|_| network.is_some());
            let gas = gas.map(|floor| floor.saturating_add(currency.chain_fee));
            let fee = earned.amount.0.checked_div(U256::from(earned.count)).map(Amount).or(gas);
            let break_even =
                gas.map(|it| Amount(it.0.saturating_mul(U256::from(10_000 / FEE_BASIS_POINTS))));
            let runway = network.filter(|it| !it.senders.is_empty()).and_then(|network| {
                let funds: Amount = network.senders.iter().map(|(sender, _)| sender.balance).sum();
                funds.0.checked_div(U256::from(network.gas_price?.current.saturating_mul(JOB_GAS)))
            });
            currencies.push(CurrencyEconomics {
                asset: currency.name.clone(),
                self_funding: fee.zip(gas).map(|(fee, gas)| fee >= gas),
                settled_jobs: earned.count,
                fee_per_job: fee.map(|it| currency.decimal(it)),
                fee_per_job_atomic: fee.map(Into::into),
                gas_per_job: gas.map(|it| currency.decimal(it)),
                gas_per_job_atomic: gas.map(Into::into),
                break_even_budget: break_even.map(|it| currency.decimal(it)),
                break_even_budget_atomic: break_even.map(Into::into),
                gas_runway_jobs: runway.map(|jobs| jobs.saturating_to()),
            });
        }
        let self_funding =
            currencies.iter().try_fold(true, |all, it| Some(it.self_funding? && all));
        Ok(JobEconomics { self_funding, fee_bps: FEE_BASIS_POINTS, currencies })
    }

    /// Whether everything that is owed can be sent, and how many disputes wait.
    pub async fn health(&self) -> Result<JobHealth, Error> {
        let (mut stuck, mut disputes, mut awaiting_payout_address) = (0, 0, 0);
        for currency in self.store().currencies().await? {
            let headings = [Heading::Stuck, Heading::In(State::Disputed), Heading::Unaddressed];
            let counts = totals(self.store(), &currency, headings).await?.map(|it| it.count);
            (stuck, disputes, awaiting_payout_address) =
                (stuck + counts[0], disputes + counts[1], awaiting_payout_address + counts[2]);
        }
        let stuck_jobs =
            self.store().jobs_needing(Attention::Stuck, LISTED).await?.into_iter().map(|job| {
                let trouble =
                    job.unpaid().find_map(|it| it.trouble.as_ref().map(ToString::to_string));
                // Its id is all that hides an unlisted job.
                let id = if job.terms.is_public { job.id.into() } else { "unlisted".into() };
                Snag {
                    id,
                    reason: trouble.unwrap_or_else(|| "a reorg took its funding away".into()),
                }
            });
        let withdrawals = self.store().open_withdrawals().await?.into_iter().filter_map(|it| {
            Some(Snag {
                id: format!("{} {}", it.currency.name, it.number),
                reason: it.trouble?.0.to_string(),
            })
        });
        let (stuck_jobs, stuck_withdrawals) =
            (stuck_jobs.collect(), withdrawals.take(LISTED).collect::<Vec<_>>());
        let long_ago = Timestamp(self.now().0.saturating_sub(OVERDUE_MS));
        let oldest = self.store().due_jobs(long_ago, LISTED).await?;
        let overdue = oldest.iter().any(|job| job.due_at().is_some_and(|at| at <= long_ago));
        let ok = stuck == 0 && !overdue;
        Ok(JobHealth {
            ok,
            overdue,
            stuck,
            disputes,
            awaiting_payout_address,
            stuck_jobs,
            stuck_withdrawals,
        })
    }

    /// Every key that has signed receipts from this store, the current one first.
    pub async fn receipt_keys(&self) -> Result<Vec<ReceiptKeyInfo>, Error> {
        let keys =
            self.store().receipt_keys().await?.into_iter().map(|(key, since)| ReceiptKeyInfo {
                retired: key != *self.0.receipt_key.public(),
                public_key: BASE64_STANDARD.encode(key),
                scheme: SCHEME,
                algorithm: "ML-DSA-65".into(),
                since: since.0,
            });
        let mut keys: Vec<_> = keys.collect();
        keys.sort_by_key(|key| key.retired);
        Ok(keys)
    }
}
