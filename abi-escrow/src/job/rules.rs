//! Who may do what to a job, and what time does to it.

use std::time::Duration;

use abi_core::{Amount, Timestamp, members::MemberId};

use super::{
    Claim, ClaimId, Command, Dispute, Event, EventKind, Job, Outcome, Progress, Resolution, State,
    Submission, event::Log,
};
use crate::{Error, Verification};

/// An unfunded job costs its buyer nothing, so it is not kept for long.
const FUND_WITHIN: Duration = Duration::from_hours(24);
/// A request that began a funding has reached the settler by then, or has died.
const FUNDING_TURN: Duration = Duration::from_secs(60);
const REMEMBERED_WORKERS: usize = 100;

impl Job {
    /// Lets the time until `now` pass, and then carries the command out. An error changes nothing.
    pub fn apply(&mut self, command: &Command, now: Timestamp) -> Result<Vec<Event>, Error> {
        let (mut next, mut log) = (self.clone(), Log::new(now, self.progress.events));
        next.elapse(&mut log);
        next.obey(command, &mut log)?;
        next.back();
        next.elapse(&mut log);
        next.release(now);
        next.flag_slow_payouts(now);
        next.progress.events = log.count();
        *self = next;
        Ok(log.events)
    }

    /// What time alone will do next, and when.
    pub(crate) fn timer(&self) -> Option<(Timestamp, EventKind)> {
        let (terms, Progress { claim, submission, deposits, .. }) = (&self.terms, &self.progress);
        match (self.state(), submission, claim) {
            (State::AwaitingPayment, ..) if deposits.is_empty() => {
                Some((terms.deadline.min(terms.posted_at + FUND_WITHIN), EventKind::Expired))
            }
            (State::AwaitingPayment | State::Open | State::Disputed, None, None) => {
                Some((terms.deadline, EventKind::Expired))
            }
            (State::Claimed | State::Disputed, None, Some(claim)) => {
                Some((claim.expires_at, EventKind::ClaimLapsed))
            }
            (State::Submitted, Some(work), _) => {
                let is_checked = terms.review_window.is_zero();
                let kind = if is_checked { EventKind::Passed } else { EventKind::ReviewLapsed };
                Some((work.at + terms.review_window, kind))
            }
            _ => None,
        }
    }

    fn elapse(&mut self, log: &mut Log) {
        while let Some((_, kind)) = self.timer().filter(|(at, _)| *at <= log.now) {
            match kind {
                EventKind::ClaimLapsed => self.reopen(kind, log),
                EventKind::Expired => self.decide(Outcome::Expired, kind, None, log),
                _ => self.decide(Outcome::Pay, kind, None, log),
            }
        }
    }

    fn obey(&mut self, command: &Command, log: &mut Log) -> Result<(), Error> {
        let (state, now) = (self.state(), log.now);
        let (has_worker, has_work) = (self.worker().is_some(), self.progress.submission.is_some());
        let is_undecided = self.progress.outcome.is_none();
        let allow = |is_allowed: bool| is_allowed.then_some(()).ok_or(Error::InvalidState(state));
        match *command {
            Command::Fund { by, proof } => {
                self.check_fundable(by)?;
                if self.progress.funding.is_some_and(|(other, until)| other != proof && now < until)
                {
                    return Err(Error::FundingInProgress);
                }
                self.progress.funding = Some((proof, now + FUNDING_TURN));
            }
            Command::FundingRefused(proof) => self.end_funding(proof),
            Command::Cancel { by } => {
                self.check_buyer(by)?;
                allow(is_undecided && !has_worker)?;
                self.decide(Outcome::Cancelled, EventKind::Cancelled, Some(by), log);
            }
            Command::Claim { by, claim } => self.claim(by, claim, log)?,
            Command::Abandon { by } => {
                self.check_worker(by)?;
                allow(is_undecided && !has_work)?;
                self.reopen(EventKind::Abandoned, log);
            }
            Command::Submit { by, claim, result, sha256, passed } => {
                self.check_claim(by, claim, now)?;
                if passed {
                    let work =
                        Submission { id: result, sha256, at: now, asks: (0, now), silence: None };
                    self.progress.submission = Some(work);
                    log.by(EventKind::Submitted, by);
                } else {
                    self.reopen(EventKind::CheckFailed, log);
                }
            }
            Command::Accept { by } => {
                self.check_buyer(by)?;
                if !matches!(self.progress.outcome, Some((Outcome::Pay, _))) {
                    allow(is_undecided && has_work)?;
                    self.decide(Outcome::Pay, EventKind::Accepted, Some(by), log);
                }
            }
            Command::Dispute { by, ref reason } => {
                self.is_party(by).then_some(()).ok_or(Error::NotParty)?;
                allow(is_undecided && state != State::AwaitingPayment)?;
                self.dispute(Some(by), reason, log);
            }
            Command::Concede { by } => {
                self.check_worker(by)?;
                allow(
                    is_undecided && (has_work || state == State::Disputed)
                        || state == State::Reversed,
                )?;
                self.decide(Outcome::Refund, EventKind::Conceded, Some(by), log);
            }
            Command::Verdict { passed, ref reason } => {
                allow(self.verifier().is_some())?;
                if passed {
                    self.decide(Outcome::Pay, EventKind::Passed, None, log);
                } else {
                    self.dispute(None, reason, log);
                }
            }
            Command::NoVerdict(ref cause) => {
                allow(self.verifier().is_some())?;
                self.progress.submission.iter_mut().for_each(|it| it.silence = Some(cause.clone()));
            }
            Command::Resolve(resolution) => {
                let is_write_off = state == State::Reversed && resolution == Resolution::Refund;
                allow(state == State::Disputed || is_write_off)?;
                self.decide(self.outcome_of(resolution)?, EventKind::Resolved, None, log);
            }
            Command::Mute => allow(self.mute())?,
            Command::Retry => self.hurry_payouts(now),
            Command::Saw(ref sighting) => self.see(sighting, log),
            Command::Hindered(proof, ref trouble) => self.hinder(proof, trouble, now),
            Command::Tick => self.hurry_workers_payout(now),
        }
        Ok(())
    }

    fn claim(&mut self, by: MemberId, id: ClaimId, log: &mut Log) -> Result<(), Error> {
        match self.state() {
            _ if by == self.terms.buyer => return Err(Error::SelfClaim),
            // Its reply was lost.
            State::Claimed if self.worker() == Some(by) => return Ok(()),
            State::Open if self.has_exhausted(by) => return Err(Error::AttemptsExhausted),
            State::Open => {}
            State::AwaitingPayment if self.progress.deposits.is_empty() => {
                return Err(Error::InvalidState(State::AwaitingPayment));
            }
            state => return Err(Error::ClaimTaken(state)),
        }
        let attempts = &mut self.progress.attempts;
        let earlier = attempts.extract_if(.., |(worker, _)| *worker == by).next();
        attempts.drain(..attempts.len().saturating_sub(REMEMBERED_WORKERS - 1));
        attempts.push((by, earlier.map_or(1, |(_, count)| count + 1)));
        let expires_at = self.terms.deadline.min(log.now + self.terms.claim_time);
        self.progress.claim = Some(Claim { id, worker: by, at: log.now, expires_at });
        log.by(EventKind::Claimed, by);
        Ok(())
    }

    fn outcome_of(&self, resolution: Resolution) -> Result<Outcome, Error> {
        let most = self.terms.worker_payout();
        match resolution {
            Resolution::Refund => Ok(Outcome::Refund),
            _ if self.worker().is_none() => {
                Err(Error::bad("resolution", "the job has no worker; refund it"))
            }
            Resolution::Pay => Ok(Outcome::Pay),
            Resolution::Split(share) if share > Amount::ZERO && share <= most => {
                Ok(Outcome::Split(share))
            }
            Resolution::Split(_) => {
                let most = self.terms.currency.decimal(most);
                Err(Error::bad(
                    "resolution",
                    format!("give the worker more than 0, and at most {most}"),
                ))
            }
        }
    }

    fn decide(&mut self, outcome: Outcome, kind: EventKind, by: Option<MemberId>, log: &mut Log) {
        self.progress.outcome = Some((outcome, log.now));
        log.by(kind, by);
    }

    fn dispute(&mut self, by: Option<MemberId>, reason: &str, log: &mut Log) {
        // The buyer's takes the place of one that would end with the claim.
        let outlasts = by == Some(self.terms.buyer) && self.progress.submission.is_none();
        if self.progress.dispute.as_ref().is_none_or(|first| outlasts && first.by != by) {
            self.progress.dispute = Some(Dispute { by, at: log.now, reason: reason.to_owned() });
            log.by(EventKind::Disputed, by);
        }
    }

    /// A worker's dispute ends with its claim. The buyer's does not, or the worker could be rid of it.
    fn reopen(&mut self, kind: EventKind, log: &mut Log) {
        let worker = self.progress.claim.take().map(|claim| claim.worker);
        self.progress.dispute.take_if(|dispute| dispute.by == worker);
        log.by(kind, worker);
    }

    /// The URL whose verdict it waits for.
    pub(crate) fn verifier(&self) -> Option<&str> {
        match &self.terms.verification {
            Verification::External { url } if self.state() == State::Submitted => Some(url),
            _ => None,
        }
    }

    pub(crate) fn check_fundable(&self, by: MemberId) -> Result<(), Error> {
        self.check_buyer(by)?;
        match self.state() {
            _ if self.needs_backing() => Ok(()),
            state @ (State::Cancelled | State::Expired | State::Refunding | State::Refunded) => {
                Err(Error::InvalidState(state))
            }
            _ => Err(Error::AlreadyFunded),
        }
    }

    /// Whether `by` may submit under that claim.
    pub(crate) fn check_claim(
        &self,
        by: MemberId,
        id: ClaimId,
        now: Timestamp,
    ) -> Result<(), Error> {
        let Progress { claim, submission, outcome, attempts, .. } = &self.progress;
        let has_claimed = attempts.iter().any(|(worker, _)| *worker == by);
        match claim {
            Some(claim) if claim.worker != by && (claim.id == id || !has_claimed) => {
                Err(Error::NotClaimHolder)
            }
            Some(claim) if claim.id == id && (submission.is_some() || outcome.is_some()) => {
                Err(Error::InvalidState(self.state()))
            }
            Some(claim) if claim.id == id && now < claim.expires_at => Ok(()),
            _ => Err(Error::ClaimExpired),
        }
    }

    fn check_buyer(&self, by: MemberId) -> Result<(), Error> {
        (by == self.terms.buyer).then_some(()).ok_or(Error::NotBuyer)
    }

    fn check_worker(&self, by: MemberId) -> Result<(), Error> {
        (Some(by) == self.worker()).then_some(()).ok_or(Error::NotClaimHolder)
    }
}
