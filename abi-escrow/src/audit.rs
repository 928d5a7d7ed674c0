//! Checks the escrow's books against the settler's, and against the escrow's balance. It writes nothing.

use std::{collections::BTreeMap, sync::Arc};

use abi_core::{Amount, Chain, totals::Total};
use abi_x402::{Unavailable, settlement};

use crate::{
    Store,
    job::{Currency, Job, JobId, Standing, tally::Heading},
    office::totals,
    report::Holdings,
};

const PAGE: usize = 512;
const MONEY: [Heading; 6] = [
    Heading::Held,
    Heading::Owed,
    Heading::FeesPending,
    Heading::FeesEarned,
    Heading::PaidToWorkers,
    Heading::Refunded,
];

/// What an [`audit`] found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Audit {
    /// What the books say of each currency, and the escrow's balance on its chain.
    pub balances: Vec<(Currency, Holdings, Amount)>,
    /// Everything that is wrong, in words.
    pub discrepancies: Vec<String>,
}

/// Checks every job. It may run beside a server, but compares the totals with the jobs only if no
/// money moved meanwhile.
pub async fn audit(
    store: &dyn Store,
    settlements: &dyn settlement::Store,
    chains: &[Arc<dyn Chain>],
) -> Result<Audit, Unavailable> {
    let (mut audit, currencies) = (Audit::default(), store.currencies().await?);
    let mut before = Vec::new();
    for currency in &currencies {
        before.push(totals(store, currency, MONEY).await?);
    }
    let (mut sums, mut after) = (BTreeMap::<_, Total>::new(), JobId(Default::default()));
    while let page @ [.., last] = &store.jobs_after(after, PAGE).await?[..] {
        for job in page {
            for (heading, amount) in job.entries() {
                sums.entry(heading.key(&job.terms.currency.name)).or_default().add(amount);
            }
        }
        audit.check_transfers(settlements, page).await?;
        after = last.id;
    }
    for (currency, before) in currencies.into_iter().zip(before) {
        let sums = MONEY.map(|it| sums.get(&it.key(&currency.name)).copied().unwrap_or_default());
        if sums != before && before == totals(store, &currency, MONEY).await? {
            audit.discrepancies.push(format!(
                "escrow: the totals of {} are not the sum of its jobs",
                currency.name
            ));
        }
        audit.check_balance(store, chains, currency).await?;
    }
    Ok(audit)
}

impl Audit {
    /// What is final never changes, so a running server cannot make this fail.
    async fn check_transfers(
        &mut self,
        settlements: &dyn settlement::Store,
        jobs: &[Job],
    ) -> Result<(), Unavailable> {
        let mut claimed = Vec::new();
        for job in jobs {
            let escrow = Some(job.terms.currency.escrow);
            for deposit in &job.progress.deposits {
                claimed.push((job.id, deposit.proof, (deposit.standing, escrow, job.terms.budget)));
                let payouts = deposit.payouts.iter();
                claimed.extend(
                    payouts.map(|it| (job.id, it.proof, (it.standing, it.to, it.share.amount))),
                );
            }
        }
        claimed.retain(|(.., (standing, ..))| standing.is_final());
        let proofs: Vec<_> = claimed.iter().map(|(_, proof, _)| *proof).collect();
        for ((job, proof, claim), found) in
            claimed.into_iter().zip(settlement::find_as_one(settlements, &proofs).await?)
        {
            if found.map(|it| (Standing::from(&it), Some(it.transfer.to), it.transfer.amount))
                != Some(claim)
            {
                self.discrepancies.push(format!(
                    "escrow: {job} counts on proof {}, which the ledger does not show",
                    proof.0
                ));
            }
        }
        Ok(())
    }

    async fn check_balance(
        &mut self,
        store: &dyn Store,
        chains: &[Arc<dyn Chain>],
        currency: Currency,
    ) -> Result<(), Unavailable> {
        let Currency { name, asset, escrow, .. } = &currency;
        let Some(chain) = chains.iter().find(|chain| chain.assets().contains(asset)) else {
            self.discrepancies
                .push(format!("unchecked: the escrow of {name} is in an asset that was not given"));
            return Ok(());
        };
        let earlier = Holdings::read(store, &currency).await?;
        let balance = chain.balance(asset.address, *escrow).await?;
        let holdings = Holdings::read(store, &currency).await?;
        let least = holdings.kept().min(earlier.kept());
        if balance < least {
            let [balance, least] = [balance, least].map(|it| currency.decimal(it));
            self.discrepancies.push(format!("shortfall: the escrow {escrow} holds {balance} {name}, and must hold at least {least}"));
        }
        self.balances.push((currency, holdings, balance));
        Ok(())
    }
}
