//! Takes a job's budget into escrow.

use std::{future::ready, sync::Arc};

use abi_core::{Amount, Bytes, ProofId, Refusal, Transfer, digest, input, members::MemberId};
use abi_x402::{
    paywall::{self, Price},
    settlement::{Purpose, Settlement},
    wire::{PaymentPayload, Resource},
};

use super::{Escrow, PURPOSE};
use crate::{
    Error,
    job::{Command, Currency, Job, JobId, Standing},
    report::{JobSummary, Viewer},
};

/// What became of a request to fund a job.
#[derive(Debug)]
pub enum Funding {
    /// No payment came, or it was refused. Nothing has been taken.
    Wanted {
        /// What to pay. Their resource has no URL yet.
        terms: paywall::Terms,
        /// What was wrong with the payment, if there was one.
        refusal: Option<Refusal>,
    },
    /// It may go through. The job then opens by itself, and the same payment may be presented again.
    Pending(Box<Settlement>),
    /// It has gone through. Unless there is an error too, it has funded the job just now.
    Paid(Box<Settlement>, Result<Box<JobSummary>, Error>),
}

/// A payer who sends more deposits than this to one job by itself does not get the rest back.
const MAX_DEPOSITS: usize = 16;

/// The first half of each memo that funds the job. The id itself would give an unlisted job away.
fn memo_prefix(job: JobId) -> [u8; 16] {
    let digest = digest([&b"abi job"[..], &job.0[..]]);
    std::array::from_fn(|position| digest[position])
}

impl Escrow {
    fn terms(
        &self,
        currency: &Currency,
        budget: Amount,
        job: Option<JobId>,
    ) -> Result<paywall::Terms, Error> {
        let price = Price::atomic(budget, &currency.asset, currency.escrow)
            .map_err(|error| Error::bad("budget", error))?;
        let description = "A job's budget, held in escrow until its work is verified";
        let resource = Resource {
            url: String::new(),
            description: Some(description.into()),
            mime_type: Some("application/json".into()),
        };
        let mut terms = paywall::Terms::new(resource, vec![price]);
        terms.extra = self.0.settler.signing_terms(&currency.asset.network);
        if let Some((extra, job)) = terms.extra.as_mut().zip(job) {
            // A payer can use each memo once, and may have to pay again after a failure.
            let memo = Bytes::from([memo_prefix(job), rand::random()].concat());
            extra.insert("memo".into(), memo.to_string().into());
        }
        Ok(terms)
    }

    /// The transfer that the buyer signed, if it is the job's budget.
    fn deposit(
        &self,
        job: &Job,
        terms: &paywall::Terms,
        payment: &PaymentPayload,
    ) -> Result<Transfer, Refusal> {
        let Currency { asset, escrow, .. } = &job.terms.currency;
        // Anyone can read a whole transaction from the chain, so it must name its job.
        let has_memo = terms.extra.is_some();
        let transfer = match has_memo {
            true => self.0.settler.read(asset, &payment.payload)?,
            false => terms.signed(payment)?,
        };
        let faults = [
            (transfer.network != asset.network, Refusal::NetworkMismatch),
            (transfer.asset != asset.address, Refusal::Asset),
            (transfer.to != *escrow, Refusal::RecipientMismatch),
            (transfer.from == *escrow, Refusal::ReservedAddress),
            (transfer.amount != job.terms.budget, Refusal::AmountMismatch),
            (has_memo && !transfer.nonce.starts_with(&memo_prefix(job.id)), Refusal::Memo),
        ];
        faults
            .into_iter()
            .find(|(applies, _)| *applies)
            .map_or(Ok(transfer), |(_, refusal)| Err(refusal))
    }

    /// The x402 terms that a job with this budget would have.
    pub fn payment_terms(
        &self,
        currency: Option<&str>,
        budget: &str,
    ) -> Result<paywall::Terms, Error> {
        let currency = self.till(currency)?.currency();
        self.terms(currency, input::amount("budget", budget, currency.asset.decimals)?, None)
    }

    /// Takes the buyer's payment and opens the job or, with no payment, says what to pay.
    pub async fn fund(
        &self,
        by: MemberId,
        id: JobId,
        payment: Option<&PaymentPayload>,
    ) -> Result<Funding, Error> {
        let mut job = self.office().job(id).await?;
        let terms = self.terms(&job.terms.currency, job.terms.budget, Some(id))?;
        let transfer = payment.map(|payment| self.deposit(&job, &terms, payment).map(Arc::new));
        let proof = transfer.as_ref().and_then(|it| Some(it.as_ref().ok()?.id()));

        // Another payment keeps this one out for as long as it has no outcome.
        if let Some((other, _)) = job.progress.funding.filter(|(other, _)| Some(*other) != proof)
            && by == job.terms.buyer
            && let Some(other) = self.own_settlement(&job, other).await?
        {
            if Standing::from(&other) == Standing::Pending {
                return Err(Error::FundingInProgress);
            }
            job = self.act(job, Command::Saw((&other).into())).await?;
        }
        if let Err(refused) = job.check_fundable(by) {
            let known = match transfer.and_then(Result::ok).filter(|_| by == job.terms.buyer) {
                Some(transfer) => self.unwanted(&job, &transfer).await?,
                None => None,
            };
            return match known.map(|it| (Standing::from(&it), it.into())) {
                Some((Standing::Pending, known)) => Ok(Funding::Pending(known)),
                Some((standing, known)) if standing.is_paid() => {
                    Ok(Funding::Paid(known, Err(refused)))
                }
                _ => Err(refused),
            };
        }
        if !self.0.tills.iter().any(|till| *till.currency() == job.terms.currency) {
            return Err(Error::bad(
                "id",
                "the escrow has moved since this job was posted; post it again",
            ));
        }
        match transfer.transpose() {
            Ok(Some(transfer)) => self.take(job, &transfer, terms).await,
            other => Ok(Funding::Wanted { terms, refusal: other.err() }),
        }
    }

    async fn take(
        &self,
        job: Job,
        transfer: &Arc<Transfer>,
        terms: paywall::Terms,
    ) -> Result<Funding, Error> {
        let (proof, by) = (transfer.id(), job.terms.buyer);
        let job = self.act(job, Command::Fund { by, proof }).await?;
        let settlement = match self.0.settler.settle(transfer, &purpose(job.id)).await {
            Ok(settlement) => settlement,
            Err(error) => {
                // An earlier request with this proof may have ordered it to be sent.
                if self
                    .own_settlement(&job, proof)
                    .await?
                    .is_none_or(|it| !it.status.is_in_flight())
                {
                    self.act(job, Command::FundingRefused(proof)).await?;
                }
                return match error {
                    abi_x402::Error::Refused(Refusal::NonceUsed) => Err(Error::ProofConsumed),
                    abi_x402::Error::Refused(refusal) => {
                        Ok(Funding::Wanted { terms, refusal: Some(refusal) })
                    }
                    abi_x402::Error::Unavailable(error) => Err(error.into()),
                };
            }
        };
        // If this write fails, the feed brings the same news.
        let seen = self.act(job, Command::Saw((&settlement).into())).await;
        Ok(match (Standing::from(&settlement), seen) {
            (Standing::Unpaid(refusal), _) => Funding::Wanted { terms, refusal: Some(refusal) },
            (Standing::Pending, _) | (_, Err(_)) => Funding::Pending(settlement.into()),
            (_, Ok(job)) => {
                let backs = job.progress.backing == Some(proof);
                let funded =
                    job.check_fundable(by).err().filter(|it| !backs || *it != Error::AlreadyFunded);
                let shown = || JobSummary::of(&job, Viewer::Member(by)).into();
                Funding::Paid(settlement.into(), funded.map_or_else(|| Ok(shown()), Err))
            }
        })
    }

    /// What became of a payment for a job that takes none. If its payer sends it itself, it goes back.
    async fn unwanted(
        &self,
        job: &Job,
        transfer: &Arc<Transfer>,
    ) -> Result<Option<Settlement>, Error> {
        let known = self.own_settlement(job, transfer.id()).await?;
        if known.is_none() && job.progress.deposits.len() < MAX_DEPOSITS {
            self.0
                .settler
                .decline(transfer, None, &purpose(job.id), ready(Ok::<_, Error>(())))
                .await?;
        }
        Ok(known)
    }

    /// What became of a proof, if it was presented for this job.
    async fn own_settlement(&self, job: &Job, proof: ProofId) -> Result<Option<Settlement>, Error> {
        let found = self.0.settler.find(&job.terms.currency.asset.network, proof).await?;
        Ok(found.filter(|it| it.purpose == purpose(job.id)))
    }
}

pub(super) fn purpose(job: JobId) -> Purpose {
    Purpose::new(PURPOSE, &job.to_string())
}
