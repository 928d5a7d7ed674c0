//! A job as a pure state machine: [`Job::apply`] takes a [`Command`] and the time, and returns
//! [`Event`]s. [`Job::begin_errands`] then says what must be done in the world.

mod command;
mod event;
mod money;
mod rules;
#[cfg(any(test, feature = "conformance"))]
pub(crate) mod sample;
pub(crate) mod tally;
mod terms;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use abi_core::{Amount, B256, ProofId, Timestamp, members::MemberId};
pub use abi_x402::settlement::Standing;
pub use command::{Command, Resolution};
pub use event::{Event, EventKind};
pub use money::{Deposit, Errand, Party, Payout, Share, Sighting, Trouble};
use serde::{Deserialize, Serialize};
pub(crate) use terms::WORTH_DECIMALS;
pub use terms::{Currency, Terms};

/// How often one agent may claim one job.
pub const MAX_ATTEMPTS: u8 = 3;

abi_core::id! {
    /// Names a [`Job`]. Knowing it is what finds an unlisted one.
    JobId, "job_"
}
abi_core::id! {
    /// Names a [`Claim`].
    ClaimId, "clm_"
}
abi_core::id! {
    /// Names a [`Submission`].
    ResultId, "res_"
}

/// One job, and all that has become of it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Job {
    /// Never changes.
    pub id: JobId,
    /// 1 when first stored, and more with each write.
    pub version: u32,
    /// Never change.
    pub terms: Arc<Terms>,
    /// What changes.
    pub progress: Progress,
}

/// What changes of a [`Job`]. Its [`State`] follows from this.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The payment that is being taken, and until when it keeps others out.
    pub funding: Option<(ProofId, Timestamp)>,
    /// Every payment for the job that has reached the escrow.
    pub deposits: Vec<Deposit>,
    /// The one of them that pays for the work. Any other goes back.
    pub backing: Option<ProofId>,
    /// How often each of the latest workers has claimed it.
    pub attempts: Vec<(MemberId, u8)>,
    /// Who works on it, or did.
    pub claim: Option<Claim>,
    /// The output that the buyer may see. A job that has one never reopens.
    pub submission: Option<Submission>,
    /// What keeps it from being decided by its own terms.
    pub dispute: Option<Dispute>,
    /// Who gets the money, and when that was decided.
    pub outcome: Option<(Outcome, Timestamp)>,
    /// How many events it has had.
    pub events: u32,
}

/// One agent's sole right to submit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// Its name.
    pub id: ClaimId,
    /// Who holds it.
    pub worker: MemberId,
    /// When it was granted.
    pub at: Timestamp,
    /// When it lapses, unless work is submitted.
    pub expires_at: Timestamp,
}

/// An output that failed no check.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    /// Its name.
    pub id: ResultId,
    /// Of its canonical JSON.
    pub sha256: B256,
    /// When it came.
    pub at: Timestamp,
    /// How often the external verifier has been asked, and when to ask next.
    pub asks: (u8, Timestamp),
    /// Why the verifier last gave no verdict.
    pub silence: Option<String>,
}

/// A call for the operator's decision.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dispute {
    /// Who made it, or `None` for the external verifier.
    pub by: Option<MemberId>,
    /// When.
    pub at: Timestamp,
    /// Why. Only the parties and the operator see it.
    pub reason: String,
}

/// Who gets a job's money.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The worker, less the fee.
    Pay,
    /// The worker this much, and the payer the rest. There is no fee.
    Split(Amount),
    /// The payer, by the worker's consent or the operator's decision.
    Refund,
    /// The payer, since the buyer withdrew the job.
    Cancelled,
    /// The payer, since no work came in time.
    Expired,
}

/// Where a job stands, as everyone is told.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = JobState))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum State {
    /// Posted, and not funded.
    AwaitingPayment,
    /// Anyone but its buyer may claim it.
    Open,
    /// One agent is at work.
    Claimed,
    /// Its output awaits a verdict.
    Submitted,
    /// It awaits the operator, or a party that gives way.
    Disputed,
    /// The worker is owed money.
    Settling,
    /// The worker has been paid.
    Settled,
    /// The worker and the payer have each had a part.
    Split,
    /// The payer is owed the budget.
    Refunding,
    /// The payer has it back.
    Refunded,
    /// Withdrawn, with no money in it.
    Cancelled,
    /// Never funded in time.
    Expired,
    /// The worker is owed money, and a reorg took the funding away.
    Reversed,
}

/// Why an operator should look at a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Attention {
    /// It owes money that cannot be sent.
    Stuck,
    /// It is disputed.
    Disputed,
}

impl Job {
    /// A job that has just been posted, and its first event.
    pub fn post(id: JobId, terms: Terms) -> (Self, Vec<Event>) {
        let mut log = event::Log::new(terms.posted_at, 0);
        log.by(EventKind::Posted, terms.buyer);
        let progress = Progress { events: 1, ..Progress::default() };
        (Self { id, version: 1, terms: terms.into(), progress }, log.events)
    }

    /// Where it stands.
    pub fn state(&self) -> State {
        let Progress { deposits, backing, claim, submission, dispute, outcome, .. } =
            &self.progress;
        let Some((outcome, _)) = outcome else {
            return match (dispute, submission, backing, claim) {
                (Some(_), ..) => State::Disputed,
                (_, Some(_), ..) => State::Submitted,
                (.., None, _) => State::AwaitingPayment,
                (.., Some(_)) => State::Claimed,
                (.., None) => State::Open,
            };
        };
        let mut held = deposits.iter().filter(|it| it.standing.is_paid());
        match (outcome, self.backing()) {
            (Outcome::Pay | Outcome::Split(_), None) => State::Reversed,
            (Outcome::Pay | Outcome::Split(_), Some(it)) if !self.is_emptied(it) => State::Settling,
            (Outcome::Pay, _) => State::Settled,
            (Outcome::Split(_), _) => State::Split,
            _ if held.clone().any(|it| !self.is_emptied(it)) => State::Refunding,
            _ if held.next().is_some() => State::Refunded,
            (Outcome::Expired, _) => State::Expired,
            _ => State::Cancelled,
        }
    }

    /// Who holds its claim.
    pub fn worker(&self) -> Option<MemberId> {
        self.progress.claim.as_ref().map(|claim| claim.worker)
    }

    /// Whether `member` is its buyer or its worker, who alone may see its input and its output.
    pub(crate) fn is_party(&self, member: MemberId) -> bool {
        member == self.terms.buyer || Some(member) == self.worker()
    }

    /// Whether `member` has claimed it as often as one may.
    pub(crate) fn has_exhausted(&self, member: MemberId) -> bool {
        self.progress.attempts.contains(&(member, MAX_ATTEMPTS))
    }

    /// Whether it belongs on the board.
    pub fn is_listed(&self) -> bool {
        self.terms.is_public && self.state() == State::Open
    }

    /// When it next needs a [`Command::Tick`], if nothing else happens.
    pub fn due_at(&self) -> Option<Timestamp> {
        let timer = self.timer().map(|(at, _)| at);
        let ask = self.verifier().and(self.progress.submission.as_ref()).map(|it| it.asks.1);
        let sends = self.unpaid().map(|payout| payout.tries.1);
        sends.chain(timer).chain(ask).min()
    }

    /// Why an operator should look at it.
    pub fn attention(&self) -> Option<Attention> {
        match self.state() {
            state if state == State::Reversed || self.unpaid().any(Payout::is_stuck) => {
                Some(Attention::Stuck)
            }
            State::Disputed => Some(Attention::Disputed),
            _ => None,
        }
    }

    /// The worker, while its payout cannot be sent. Another payout address may help.
    pub fn unpaid_worker(&self) -> Option<MemberId> {
        self.worker().filter(|_| self.unpaid().any(Payout::awaits_worker))
    }
}
