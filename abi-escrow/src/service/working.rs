//! From the claim to the receipt.

use std::time::Duration;

use std::collections::HashMap;

use abi_core::{
    input::{self, MAX_PROSE_CHARS},
    members::{Member, MemberId},
};
use serde::de::IgnoredAny;

use super::Escrow;
use crate::{
    Error,
    job::{ClaimId, Command, Job, JobId, Outcome, ResultId, State},
    receipt::{Receipt, SignedReceipt},
    report::{Decision, Granted, JobDetail, JobSummary, Movement, Verdict, Viewer},
    request::Work,
    store::Document,
    verification::Output,
};

/// Larger outputs are checked one at a time, so that they never occupy more than one thread.
const LARGE_OUTPUT_BYTES: usize = 16 * 1024;
const MAX_SUBPAYMENTS_BYTES: usize = 16 * 1024;
/// A caller also looks in the store this often, since another replica may do the work.
const POLL: Duration = Duration::from_millis(250);

impl Escrow {
    /// Takes an open job. Its holder may ask again, and gets the same claim.
    pub async fn claim(&self, by: MemberId, id: JobId) -> Result<Granted, Error> {
        let command = Command::Claim { by, claim: ClaimId::new(self.now()) };
        let job = self.act(self.office().job(id).await?, command).await?;
        let (claim, viewer) =
            (job.progress.claim.as_ref().ok_or(Error::ClaimExpired)?, Viewer::Member(by));
        let JobSummary {
            job_id,
            output_schema,
            verification,
            worker_payout,
            worker_payout_atomic,
            ..
        } = JobSummary::of(&job, viewer);
        Ok(Granted {
            claim_id: claim.id.into(),
            job_id,
            expires_at: claim.expires_at.0,
            input: viewer.fetch(self.store(), &job, Document::Input).await?,
            output_schema,
            verification,
            worker_payout,
            worker_payout_atomic,
            funding_final: job.backing().is_some_and(|it| it.standing.is_final()),
        })
    }

    /// Delivers an output, and waits a while for its verdict and payout. One that fails a check is not kept.
    pub async fn submit(&self, worker: &Member, id: JobId, work: &Work) -> Result<Decision, Error> {
        let (by, job) = (worker.id, self.office().job(id).await?);
        let claim = work.claim_id.parse().map_err(|error| Error::bad("claim_id", error))?;
        // First, so that only the claim's holder can set a check running.
        job.check_claim(by, claim, self.now())?;
        let is_large = work.output.get().len() > LARGE_OUTPUT_BYTES;
        let turn = if is_large { Some(self.0.large_checks.lock().await) } else { None };
        let output = Output::new(work.output.get())?;
        let subpayments = work.subpayments.as_deref().map(|it| subpayments(it.get()));
        let (subpayments, checked) =
            (subpayments.transpose()?, job.terms.verification.check(&output));

        drop(turn);

        let (result, Output { json, sha256 }) = (ResultId::new(self.now()), output);
        let command = Command::Submit { by, claim, result, sha256, passed: checked.is_ok() };
        let Err(reason) = checked else {
            let mut documents = vec![(Document::Output, Some(json))];
            documents.extend(subpayments.map(|it| (Document::Subpayments, Some(it))));
            let job = self.act_with(job, command, &documents).await?;
            let address = worker.payout_address(&job.terms.currency.asset.network);
            return Ok(self.decision(job, address.is_some()).await);
        };
        Ok(Decision {
            job_id: id.into(),
            state: self.act(job, command).await?.state(),
            result_id: result.into(),
            output_sha256: format!("{sha256:x}"),
            verdict: Verdict::Fail,
            verdict_reason: Some(reason),
            settled: false,
            payout: None,
            receipt: None,
        })
    }

    /// The buyer accepts the output, even in a dispute, and waits a while for the payout.
    pub async fn accept(&self, by: MemberId, id: JobId) -> Result<Decision, Error> {
        let job = self.act(self.office().job(id).await?, Command::Accept { by }).await?;
        Ok(self.decision(job, true).await)
    }

    /// Either party stops the job until the operator decides, or the other gives way.
    pub async fn dispute(
        &self,
        by: MemberId,
        id: JobId,
        reason: Option<&str>,
    ) -> Result<JobDetail, Error> {
        let reason = input::optional_text("reason", reason, MAX_PROSE_CHARS)?.unwrap_or_default();
        self.steer(by, id, Command::Dispute { by, reason }).await
    }

    /// The buyer withdraws a job that nobody works on. Whatever was paid goes back.
    pub async fn cancel(&self, by: MemberId, id: JobId) -> Result<JobDetail, Error> {
        self.steer(by, id, Command::Cancel { by }).await
    }

    /// The worker gives back a job for which it has submitted nothing.
    pub async fn abandon(&self, by: MemberId, id: JobId) -> Result<JobDetail, Error> {
        self.steer(by, id, Command::Abandon { by }).await
    }

    /// The worker consents to a refund, after a submission or in a dispute.
    pub async fn refund(&self, by: MemberId, id: JobId) -> Result<JobDetail, Error> {
        self.steer(by, id, Command::Concede { by }).await
    }

    async fn steer(&self, by: MemberId, id: JobId, command: Command) -> Result<JobDetail, Error> {
        let job = self.act(self.office().job(id).await?, command).await?;
        Ok(JobDetail::read(self.store(), &job, Viewer::Member(by)).await?)
    }

    /// The signed receipt of a job that is settled or split.
    pub async fn receipt(&self, id: JobId) -> Result<SignedReceipt, Error> {
        let job = self.office().job(id).await?;
        if let Some(receipt) = Receipt::of(&job) {
            return Ok(self.0.receipt_key.sign(&receipt));
        }
        match job.state() {
            State::Settling if self.payout_address_of(&job).await?.is_none() => {
                Err(Error::PayoutAddressMissing)
            }
            state => Err(Error::NotSettled(state)),
        }
    }

    /// Whether the job is likely to move on within seconds.
    fn is_moving(&self, job: &Job, can_be_paid: bool) -> bool {
        if job.verifier().is_some() {
            return job.progress.submission.as_ref().is_some_and(|it| it.silence.is_none());
        }
        let is_near = || {
            let till = self.till(Some(&job.terms.currency.name)).ok();
            till.and_then(|till| till.network(&self.0.settler)).is_some_and(|it| it.finalizes_soon)
        };
        can_be_paid
            && job.state() == State::Settling
            && job.unpaid_worker().is_none()
            && (job.backing().is_some_and(|it| it.standing.is_final()) || is_near())
    }

    async fn decision(&self, mut job: Job, can_be_paid: bool) -> Decision {
        let (clock, deadline) = (&self.0.office.clock, self.now() + self.0.config.patience);
        let mut rung = self.bell(job.id).notified();
        while self.is_moving(&job, can_be_paid) && self.now() < deadline {
            clock.timeout(POLL, rung).await;
            rung = self.bell(job.id).notified();
            // The step is stored, so a failed read must not hide it.
            job = self.office().job(job.id).await.unwrap_or(job);
        }
        let (progress, receipt) = (&job.progress, Receipt::of(&job));
        let work = progress.submission.as_ref();
        let silence = work
            .and_then(|it| it.silence.as_ref())
            .map(|cause| format!("the verifier gave no verdict: {cause}"));
        let verdict_reason = match progress.outcome {
            Some((Outcome::Pay, _)) => None,
            _ => progress.dispute.as_ref().map(|it| it.reason.clone()).or(silence),
        };
        Decision {
            job_id: job.id.into(),
            state: job.state(),
            result_id: work.map(|it| it.id.into()).unwrap_or_default(),
            output_sha256: work.map(|it| format!("{:x}", it.sha256)).unwrap_or_default(),
            verdict: Verdict::of(&job),
            verdict_reason,
            settled: receipt.is_some(),
            payout: Movement::to_worker(&job),
            receipt: receipt.map(|receipt| self.0.receipt_key.sign(&receipt)),
        }
    }
}

/// They are shown again as they came, to clients that expect this shape.
fn subpayments(json: &str) -> Result<String, Error> {
    let json = input::bounded_json("subpayments", json, MAX_SUBPAYMENTS_BYTES)?;
    let is_list = serde_json::from_str::<Vec<HashMap<String, IgnoredAny>>>(&json).is_ok();
    is_list.then_some(json).ok_or_else(|| Error::bad("subpayments", "give an array of objects"))
}
