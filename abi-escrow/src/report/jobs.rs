//! Jobs, as each viewer may see them.

use abi_core::{Account, Amount, StoreError, members::MemberId};
use futures_util::future::try_join4;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use crate::{
    FeeBasis, Store, Verification,
    job::{Event, Job, Outcome, Party, Standing, State},
    receipt::SignedReceipt,
    store::Document,
};

const SHOWN_EVENTS: usize = 200;

abi_core::answers! {
    /// A job's terms and state.
    pub struct JobSummary {
        pub job_id: String,
        pub title: String,
        pub description: Option<String>,
        pub capability: String,
        pub state: State,
        pub visibility: String,
        pub buyer_id: String,
        pub worker_id: Option<String>,
        /// The currency's name.
        pub asset: String,
        pub asset_address: String,
        pub network: String,
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        pub budget_atomic: Amount,
        pub budget: String,
        pub fee: String,
        pub fee_atomic: String,
        pub worker_payout: String,
        pub worker_payout_atomic: String,
        pub fee_basis: FeeBasis,
        pub effective_fee_bps: u64,
        /// Only the buyer sees a `sha256` or a `url` in it.
        #[cfg_attr(feature = "openapi", schema(value_type = crate::request::NewVerification))]
        pub verification: Value,
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
        pub output_schema: Option<Value>,
        pub claim_ttl_seconds: u64,
        /// How long an output waits for a verdict, after which its worker is paid.
        pub review_window_seconds: u64,
        pub created_at: u64,
        pub deadline: u64,
        /// For the buyer and the claim's holder.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
        pub input: Option<Box<RawValue>>,
    }

    /// A page of open jobs, newest first.
    pub struct Board {
        pub jobs: Vec<JobSummary>,
        pub count: usize,
        pub limit: usize,
        pub offset: usize,
    }

    /// A job's claim.
    pub struct ClaimInfo {
        /// For its holder.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub claim_id: Option<String>,
        pub claimed_at: u64,
        pub expires_at: u64,
    }

    /// A job's output.
    pub struct JobResult {
        pub result_id: String,
        /// Of the output's canonical JSON.
        pub output_sha256: String,
        pub submitted_at: u64,
        pub verdict: Verdict,
        /// Why the external verifier last gave no verdict.
        pub verifier_error: Option<String>,
        /// When the worker is paid if there is no verdict.
        pub auto_accept_at: Option<u64>,
        /// For the buyer and its author.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
        pub output: Option<Box<RawValue>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<Object>>))]
        pub subpayments: Option<Box<RawValue>>,
    }

    /// A job's dispute.
    pub struct DisputeInfo {
        /// Null for the external verifier.
        pub opened_by: Option<String>,
        pub opened_at: u64,
        /// For the buyer and the worker.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    /// Money that has moved into or out of a job, or is owed.
    pub struct Movement {
        /// `funding`, `payout` or `refund`.
        pub kind: String,
        /// `paid`, `owed`, or for a funding `reversed`.
        pub status: String,
        /// Whether it is paid beyond the reach of a reorg.
        #[serde(rename = "final")]
        pub is_final: bool,
        pub amount: String,
        pub amount_atomic: String,
        pub from: String,
        pub to: Option<String>,
        pub transaction: Option<String>,
        /// What it waits for.
        pub reason: Option<String>,
    }

    /// A claim that was granted.
    pub struct Granted {
        pub claim_id: String,
        pub job_id: String,
        pub expires_at: u64,
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
        pub input: Option<Box<RawValue>>,
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
        pub output_schema: Option<Value>,
        #[cfg_attr(feature = "openapi", schema(value_type = crate::request::NewVerification))]
        pub verification: Value,
        pub worker_payout: String,
        pub worker_payout_atomic: String,
        /// Until it is, a reorg could still take the job's money away.
        pub funding_final: bool,
    }

    /// What became of an output.
    pub struct Decision {
        pub job_id: String,
        pub state: State,
        pub result_id: String,
        pub output_sha256: String,
        pub verdict: Verdict,
        pub verdict_reason: Option<String>,
        /// Whether the worker has been paid.
        pub settled: bool,
        /// Once the worker is owed money.
        pub payout: Option<Movement>,
        pub receipt: Option<SignedReceipt>,
    }
}

/// One job, with its history and its money.
#[derive(Debug, Clone, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct JobDetail {
    #[serde(flatten)]
    pub job: JobSummary,
    pub claim: Option<ClaimInfo>,
    pub result: Option<JobResult>,
    pub dispute: Option<DisputeInfo>,
    pub settlements: Vec<Movement>,
    /// The latest 200.
    pub events: Vec<Event>,
}

impl<'a> Deserialize<'a> for JobDetail {
    /// Reads the object twice, since raw JSON does not survive `flatten`.
    fn deserialize<D: serde::Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Rest {
            claim: Option<ClaimInfo>,
            result: Option<JobResult>,
            dispute: Option<DisputeInfo>,
            settlements: Vec<Movement>,
            events: Vec<Event>,
        }
        let whole = Box::<RawValue>::deserialize(deserializer)?;
        let parts = serde_json::from_str(whole.get())
            .and_then(|job| Ok((job, serde_json::from_str(whole.get())?)));
        let (job, Rest { claim, result, dispute, settlements, events }) =
            parts.map_err(serde::de::Error::custom)?;
        Ok(Self { job, claim, result, dispute, settlements, events })
    }
}

/// How an output was judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Verdict {
    Pass,
    Fail,
    Pending,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Viewer {
    Stranger,
    Member(MemberId),
    Operator,
}

impl From<Option<MemberId>> for Viewer {
    fn from(member: Option<MemberId>) -> Self {
        member.map_or(Self::Stranger, Self::Member)
    }
}

impl Viewer {
    fn is(self, member: MemberId) -> bool {
        self == Self::Operator || self == Self::Member(member)
    }

    fn is_party_to(self, job: &Job) -> bool {
        self.is(job.terms.buyer) || job.worker().is_some_and(|worker| self.is(worker))
    }

    /// A document of the job, if this viewer may have it.
    pub(crate) async fn fetch(
        self,
        store: &dyn Store,
        job: &Job,
        which: Document,
    ) -> Result<Option<Box<RawValue>>, StoreError> {
        if !self.is_party_to(job) || (which != Document::Input && job.progress.submission.is_none())
        {
            return Ok(None);
        }
        let json = store.document(job.id, which).await?.map(RawValue::from_string);
        json.transpose().map_err(|_| StoreError::Corrupt("job document"))
    }
}

impl JobSummary {
    /// Without its input.
    pub(crate) fn of(job: &Job, viewer: Viewer) -> Self {
        let (terms, currency) = (&*job.terms, &job.terms.currency);
        let verification = match &terms.verification {
            it @ (Verification::Hash { .. } | Verification::External { .. })
                if !viewer.is(terms.buyer) =>
            {
                serde_json::json!({ "mode": <&str>::from(it) })
            }
            Verification::Hash { sha256 } => {
                serde_json::json!({ "mode": "hash", "sha256": format!("{sha256:x}") })
            }
            it => serde_json::json!(it),
        };
        Self {
            job_id: job.id.into(),
            title: terms.title.clone(),
            description: terms.description.clone(),
            capability: terms.capability.clone(),
            state: job.state(),
            visibility: if terms.is_public { "public" } else { "unlisted" }.into(),
            buyer_id: terms.buyer.into(),
            worker_id: job.worker().map(Into::into),
            asset: currency.name.clone(),
            asset_address: currency.asset.address.into(),
            network: currency.asset.network.to_string(),
            budget: currency.decimal(terms.budget),
            budget_atomic: terms.budget,
            fee: currency.decimal(terms.fee.amount),
            fee_atomic: terms.fee.amount.into(),
            worker_payout: currency.decimal(terms.worker_payout()),
            worker_payout_atomic: terms.worker_payout().into(),
            fee_basis: terms.fee.basis,
            effective_fee_bps: terms.fee.effective_basis_points(terms.budget),
            verification,
            output_schema: terms.output_schema.clone(),
            claim_ttl_seconds: terms.claim_time.as_secs(),
            review_window_seconds: terms.review_window.as_secs(),
            created_at: terms.posted_at.0,
            deadline: terms.deadline.0,
            input: None,
        }
    }
}

impl JobDetail {
    pub(crate) async fn read(
        store: &dyn Store,
        job: &Job,
        viewer: Viewer,
    ) -> Result<Self, StoreError> {
        let [input, output, subpayments] =
            [Document::Input, Document::Output, Document::Subpayments]
                .map(|it| viewer.fetch(store, job, it));
        let (input, output, subpayments, mut events) =
            try_join4(input, output, subpayments, store.job_events(job.id, SHOWN_EVENTS)).await?;
        let progress = &job.progress;
        events.retain(|event| event.number <= progress.events);
        Ok(Self {
            job: JobSummary { input, ..JobSummary::of(job, viewer) },
            claim: progress.claim.as_ref().map(|claim| ClaimInfo {
                claim_id: viewer.is(claim.worker).then(|| claim.id.into()),
                claimed_at: claim.at.0,
                expires_at: claim.expires_at.0,
            }),
            result: progress.submission.as_ref().map(|work| JobResult {
                result_id: work.id.into(),
                output_sha256: format!("{:x}", work.sha256),
                submitted_at: work.at.0,
                verdict: Verdict::of(job),
                verifier_error: job.verifier().and(work.silence.clone()),
                auto_accept_at: job.timer().map(|(at, _)| at.0),
                output,
                subpayments,
            }),
            dispute: progress.dispute.as_ref().map(|dispute| DisputeInfo {
                opened_by: dispute.by.map(Into::into),
                opened_at: dispute.at.0,
                reason: viewer.is_party_to(job).then(|| dispute.reason.clone()),
            }),
            settlements: Movement::all(job),
            events,
        })
    }
}

impl Verdict {
    pub(crate) fn of(job: &Job) -> Self {
        match (job.progress.outcome, &job.progress.dispute) {
            (Some((Outcome::Pay, _)), _) => Self::Pass,
            (Some(_), _) => Self::Fail,
            (None, Some(dispute)) if dispute.by.is_none() => Self::Fail,
            (None, _) => Self::Pending,
        }
    }
}

impl Movement {
    pub(crate) fn all(job: &Job) -> Vec<Self> {
        let (currency, mut all) = (&job.terms.currency, Vec::new());
        let movement = |kind: &str,
                        unpaid: &str,
                        amount,
                        from: Account,
                        to: Option<Account>,
                        standing: Standing| Self {
            kind: kind.into(),
            status: if standing.is_paid() { "paid" } else { unpaid }.into(),
            is_final: standing.is_final(),
            amount: currency.decimal(amount),
            amount_atomic: amount.into(),
            from: from.into(),
            to: to.map(Into::into),
            transaction: standing.transaction().map(|hash| hash.to_string()),
            reason: None,
        };
        for deposit in &job.progress.deposits {
            let (payer, escrow) = (deposit.payer, currency.escrow);
            all.push(movement(
                "funding",
                "reversed",
                job.terms.budget,
                payer,
                Some(escrow),
                deposit.standing,
            ));
            for (position, share) in job.shares(deposit).into_iter().enumerate() {
                let payout = deposit.payouts.get(position);
                let (kind, to) = match share.party {
                    Party::Worker => ("payout", payout.and_then(|it| it.to)),
                    Party::Payer => ("refund", Some(payer)),
                };
                let reason = match payout {
                    Some(payout) => payout.trouble.as_ref().map(ToString::to_string),
                    None if deposit.standing.is_final() => {
                        Some("the worker's part is not final yet".into())
                    }
                    None => Some("the funding is not final yet".into()),
                };
                let standing = payout.map_or(Standing::Pending, |it| it.standing);
                all.push(Self {
                    reason,
                    ..movement(kind, "owed", share.amount, escrow, to, standing)
                });
            }
        }
        all
    }

    pub(crate) fn to_worker(job: &Job) -> Option<Self> {
        Self::all(job).into_iter().find(|it| it.kind == "payout")
    }
}
