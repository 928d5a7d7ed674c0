//! Quoting, posting and finding jobs.

use std::time::Duration;

use abi_core::{
    Amount, Commit, U256,
    input::{self, MAX_PROSE_CHARS},
    members::MemberId,
};
use serde_json::value::RawValue;

use super::{Escrow, Till};
use crate::{
    Error, FEE_BASIS_POINTS, Fee, Verification,
    fee::least_budget,
    job::{Job, JobId, Terms, WORTH_DECIMALS},
    report::{Board, JobDetail, JobSummary, Quote, Viewer},
    request::{self, NewJob, Search},
    store::{Change, Document, Filter},
};

const MAX_TITLE_CHARS: usize = 200;
/// Past this much, a page of the board leaves out the inputs of its viewer's own jobs.
const MAX_LISTED_INPUT_BYTES: usize = 4 << 20;

impl Escrow {
    /// The budget, its fee, and the gas floor.
    fn price(&self, till: &Till, budget: &str) -> Result<(Amount, Fee, Amount), Error> {
        let budget = input::amount("budget", budget, till.currency().asset.decimals)?;
        let floor = till.gas_floor(&self.0.settler)?;
        match least_budget(floor) {
            least if budget < least => {
                Err(Error::BudgetUneconomic { least, decimal: till.currency().decimal(least) })
            }
            _ => Ok((budget, Fee::of(budget, floor), floor)),
        }
    }

    /// The least fee in a currency now, and the least budget.
    pub fn gas_floor(&self, currency: &str) -> Result<(Amount, Amount), Error> {
        let floor = self.till(Some(currency))?.gas_floor(&self.0.settler)?;
        Ok((floor, least_budget(floor)))
    }

    /// How a budget would be divided if its job were posted now.
    pub fn quote(&self, currency: Option<&str>, budget: &str) -> Result<Quote, Error> {
        let till = self.till(currency)?;
        let ((budget, fee, floor), currency) = (self.price(till, budget)?, till.currency());
        let (payout, least) = (budget.saturating_sub(fee.amount), least_budget(floor));
        Ok(Quote {
            asset: currency.name.clone(),
            network: currency.asset.network.to_string(),
            budget: currency.decimal(budget),
            budget_atomic: budget.into(),
            fee: currency.decimal(fee.amount),
            fee_atomic: fee.amount.into(),
            worker_payout: currency.decimal(payout),
            worker_payout_atomic: payout.into(),
            fee_basis: fee.basis,
            fee_bps: FEE_BASIS_POINTS,
            effective_fee_bps: fee.effective_basis_points(budget),
            gas_floor: currency.decimal(floor),
            gas_floor_atomic: floor.into(),
            min_viable_budget: currency.decimal(least),
            min_viable_budget_atomic: least.into(),
        })
    }

    /// Posts a job, which then awaits payment. Its fee is fixed now.
    pub async fn post(&self, buyer: MemberId, new: &NewJob) -> Result<JobSummary, Error> {
        let (till, now) = (self.till(Some(&new.currency))?, self.now());
        let (verification, input) = (new.verification()?, new.input()?);
        let (budget, fee, _) = self.price(till, &new.budget)?;
        let terms = Terms {
            buyer,
            title: input::text("title", Some(&new.title), MAX_TITLE_CHARS)?,
            description: input::optional_text(
                "description",
                new.description.as_deref(),
                MAX_PROSE_CHARS,
            )?,
            capability: request::capability(&new.capability)?,
            currency: till.currency().clone(),
            budget,
            fee,
            output_schema: new.output_schema()?,
            claim_time: new.claim_time()?,
            review_window: match verification {
                Verification::Buyer | Verification::External { .. } => self.0.config.review_window,
                Verification::Timeout { accept_after_seconds } => {
                    Duration::from_secs(accept_after_seconds)
                }
                _ => Duration::ZERO,
            },
            verification,
            is_public: new.is_public()?,
            posted_at: now,
            deadline: new.deadline(now)?,
        };
        // A verifier that can never be reached would pay any worker.
        if let Verification::External { url } = &terms.verification {
            let wrong = |cause: String| Error::bad("verification.url", cause);
            let url = url.parse().map_err(|_| wrong("give an http or https URL".into()))?;
            self.0.transport.vet(&url).await.map_err(|error| wrong(error.to_string()))?;
        }
        loop {
            let (job, events) = Job::post(JobId::new(now), terms.clone());
            let (tallies, documents) =
                (job.tallies_since(None, &events), vec![(Document::Input, Some(input.clone()))]);
            let change = Change { job, events, documents, tallies };
            if self.store().commit_job(&change).await? == Commit::Applied {
                let input = RawValue::from_string(input).ok();
                return Ok(JobSummary {
                    input,
                    ..JobSummary::of(&change.job, Viewer::Member(buyer))
                });
            }
        }
    }

    /// One job, with as much as `viewer` may see of it.
    pub async fn job(&self, id: JobId, viewer: Option<MemberId>) -> Result<JobDetail, Error> {
        Ok(JobDetail::read(self.store(), &self.office().job(id).await?, viewer.into()).await?)
    }

    /// The open public jobs, without those that `viewer` may not claim again.
    pub async fn board(&self, search: &Search, viewer: Option<MemberId>) -> Result<Board, Error> {
        let (offset, limit) = search.page()?;
        let bound = |field, text: &Option<String>, otherwise| match text {
            Some(text) => {
                Amount::from_decimal(text, WORTH_DECIMALS).map_err(|error| Error::bad(field, error))
            }
            None => Ok(Amount(otherwise)),
        };
        let currency = search.currency.as_deref().map(|name| name.trim().to_ascii_uppercase());
        if currency.as_ref().is_some_and(|name| !name.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::bad("currency", "give a name such as USDC"));
        }
        let filter = Filter {
            capability: search.capability.as_deref().map(request::capability).transpose()?,
            currency,
            worth: bound("min_budget", &search.min_budget, U256::ZERO)?
                ..=bound("max_budget", &search.max_budget, U256::MAX)?,
            offset,
            limit,
        };
        let (mut jobs, mut input_bytes) = (Vec::new(), 0);
        for job in self.store().board(&filter).await? {
            if viewer.is_some_and(|viewer| job.has_exhausted(viewer)) {
                continue;
            }
            let mut shown = JobSummary::of(&job, viewer.into());
            if input_bytes < MAX_LISTED_INPUT_BYTES {
                shown.input =
                    Viewer::from(viewer).fetch(self.store(), &job, Document::Input).await?;
                input_bytes += shown.input.as_ref().map_or(0, |input| input.get().len());
            }
            jobs.push(shown);
        }
        Ok(Board { count: jobs.len(), jobs, limit, offset })
    }
}
