//! What only an operator may do. It needs no key: a running [`Escrow`](crate::Escrow) sends the money.

use std::sync::Arc;

use abi_core::{
    Account, Amount, Clock, Commit, ProofId, StoreError,
    totals::{Tally, Total},
};
use abi_x402::settlement;

use crate::{
    Error, Store,
    job::{
        Attention, Command, Currency, Errand, Job, JobId, Outcome, Resolution, Standing,
        tally::Heading,
    },
    report::{JobDetail, Viewer},
    store::{Change, Document, Withdrawal},
};

/// The books of the escrow. Clones are cheap.
#[derive(Clone)]
pub struct Office {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
}

/// One command, and what goes with it.
pub(crate) struct Step<'a> {
    pub(crate) command: &'a Command,
    pub(crate) documents: &'a [(Document, Option<String>)],
    /// Whether the caller will run what falls due.
    pub(crate) runs_errands: bool,
}

impl Office {
    /// It may work beside a server that has the same store.
    pub fn new(store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        Self { store, clock }
    }

    /// One job.
    pub async fn job(&self, id: JobId) -> Result<Job, Error> {
        self.store.jobs(&[id]).await?.pop().flatten().ok_or(Error::NotFound)
    }

    /// One job with all that its parties can see.
    pub async fn inspect(&self, id: JobId) -> Result<JobDetail, Error> {
        Ok(JobDetail::read(&*self.store, &self.job(id).await?, Viewer::Operator).await?)
    }

    /// The oldest jobs that need that attention.
    pub async fn needing(&self, attention: Attention, limit: usize) -> Result<Vec<Job>, Error> {
        Ok(self.store.jobs_needing(attention, limit).await?)
    }

    /// Decides a dispute. A job whose funding was reversed can be written off with a refund.
    pub async fn resolve(&self, id: JobId, resolution: Resolution) -> Result<Job, Error> {
        self.order(id, Command::Resolve(resolution)).await
    }

    /// Stops counting a job as stuck for payouts that nobody can help, such as a refund to a frozen
    /// address. They stay owed, and are still tried.
    pub async fn mute(&self, id: JobId) -> Result<Job, Error> {
        self.order(id, Command::Mute).await
    }

    /// Has a job's expired payouts signed afresh, and returns how many those are. Read
    /// [`settlement::reissue`] first.
    pub async fn reissue(
        &self,
        settlements: &dyn settlement::Store,
        id: JobId,
    ) -> Result<usize, Error> {
        let proofs = self.job(id).await?.unpaid().map(|payout| payout.proof).collect();
        let reissued = reissue_each(settlements, proofs).await?;
        self.order(id, Command::Retry).await?;
        Ok(reissued)
    }

    /// The same, for withdrawals.
    pub async fn reissue_withdrawals(
        &self,
        settlements: &dyn settlement::Store,
    ) -> Result<usize, Error> {
        let open = self.store.open_withdrawals().await?;
        reissue_each(settlements, open.iter().map(|it| it.currency.proof(it.nonce)).collect()).await
    }

    async fn order(&self, id: JobId, command: Command) -> Result<Job, Error> {
        let step = Step { command: &command, documents: &[], runs_errands: false };
        Ok(self.advance(self.job(id).await?, step).await?.0)
    }

    /// The currency with this name, in any letter case. With no name, the only one.
    pub async fn currency(&self, name: Option<&str>) -> Result<Currency, Error> {
        named(&self.store.currencies().await?, |it| it, name).cloned()
    }

    /// Orders that much of the earned fees, or all of them, to be sent. A fee is earned once its job's
    /// payout is final. Where the escrow pays the chain's fees, those come out of them first.
    pub async fn withdraw(
        &self,
        currency: &Currency,
        to: Account,
        amount: Option<Amount>,
    ) -> Result<Withdrawal, Error> {
        if currency.forbids(to) || !currency.asset.network.has(to) {
            return Err(Error::bad("to", "give an address of your own, on the currency's network"));
        }
        loop {
            let headings = [Heading::FeesEarned, Heading::Withdrawn, Heading::ChainFees];
            let [earned, withdrawn, spent] = totals(&*self.store, currency, headings).await?;
            let gone = [withdrawn.amount, spent.amount, currency.chain_fee].into_iter().sum();
            let left = earned.amount.saturating_sub(gone);
            let amount = amount.unwrap_or(left);
            if amount == Amount::ZERO || amount > left {
                return Err(Error::FeesExceeded(format!(
                    "{} {}",
                    currency.decimal(left),
                    currency.name
                )));
            }
            let withdrawal = Withdrawal {
                currency: currency.clone(),
                number: withdrawn.count + 1,
                version: 1,
                to,
                amount,
                nonce: rand::random::<[u8; 32]>().into(),
                standing: Standing::Pending,
                trouble: None,
            };
            let tallies = [(Heading::Withdrawn, amount), (Heading::ChainFees, currency.chain_fee)]
                .map(|(heading, amount)| Tally::one(heading.key(&currency.name), amount));
            if self.store.put_withdrawal(&withdrawal, &tallies).await? == Commit::Applied {
                return Ok(withdrawal);
            }
        }
    }

    /// Decides and stores one step, on the newest state if `job` is out of date.
    pub(crate) async fn advance(
        &self,
        mut job: Job,
        step: Step<'_>,
    ) -> Result<(Job, Vec<Errand>), Error> {
        loop {
            let (mut next, now) = (job.clone(), self.clock.now());
            let events = next.apply(step.command, now)?;
            let errands = if step.runs_errands { next.begin_errands(now) } else { Vec::new() };
            // A tick is always stored, since that is what ends its being due.
            let is_tick = *step.command == Command::Tick;
            if next.progress == job.progress && !is_tick {
                return Ok((job, errands));
            }
            let mut documents = step.documents.to_vec();
            if is_void(&next) && !is_void(&job) {
                documents.push((Document::Input, None));
            }
            next.version += 1;
            let change = Change {
                tallies: next.tallies_since(Some(&job), &events),
                job: next,
                events,
                documents,
            };
            match self.store.commit_job(&change).await? {
                Commit::Applied => return Ok((change.job, errands)),
                Commit::Conflict if is_tick => return Ok((job, Vec::new())),
                Commit::Conflict => job = self.job(job.id).await?,
            }
        }
    }
}

async fn reissue_each(
    settlements: &dyn settlement::Store,
    proofs: Vec<ProofId>,
) -> Result<usize, Error> {
    let mut reissued = 0;
    for proof in proofs {
        reissued += usize::from(settlement::reissue(settlements, proof).await?);
    }
    Ok(reissued)
}

/// Nobody has paid for the room that such a job's input takes.
fn is_void(job: &Job) -> bool {
    job.progress.deposits.is_empty()
        && matches!(job.progress.outcome, Some((Outcome::Cancelled | Outcome::Expired, _)))
}

pub(crate) fn named<'a, T>(
    all: &'a [T],
    currency: impl Fn(&T) -> &Currency,
    name: Option<&str>,
) -> Result<&'a T, Error> {
    let is_meant = |it: &&T| {
        name.map_or(all.len() == 1, |name| currency(it).name.eq_ignore_ascii_case(name.trim()))
    };
    all.iter().find(is_meant).ok_or_else(|| {
        let names: Vec<_> = all.iter().map(|it| currency(it).name.as_str()).collect();
        Error::UnsupportedCurrency(if names.is_empty() {
            "no currency".into()
        } else {
            names.join(" or ")
        })
    })
}

pub(crate) async fn totals<const N: usize>(
    store: &dyn Store,
    currency: &Currency,
    headings: [Heading; N],
) -> Result<[Total; N], StoreError> {
    let totals = store.totals(&headings.map(|heading| heading.key(&currency.name))).await?;
    totals.try_into().map_err(|_| StoreError::Corrupt("total"))
}
