//! What comes into a job's escrow, and how it leaves.
//!
//! Each deposit leaves by nonces that follow from its own proof. Whoever gets its first share, the
//! nonce is the same, so the settler, and an EVM chain too, lets a deposit be paid out or refunded only once.

use std::time::Duration;

use abi_core::{Account, Amount, B256, ProofId, Refusal, Timestamp, digest};
use abi_x402::settlement::{Settlement, Standing, Status};
use serde::{Deserialize, Serialize};

use super::{EventKind, Job, Outcome, Progress, event::Log};

const MINUTE: Duration = Duration::from_secs(60);
/// An errand that has shown no result in this time is begun again.
const ERRAND_TIME: Duration = Duration::from_secs(30);
const SLOW_AFTER: Duration = Duration::from_mins(10);

/// One look at a transfer into or out of a job. An older one than the last is ignored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of a settlement")]
pub struct Sighting {
    pub proof: ProofId,
    pub version: u32,
    pub from: Account,
    pub to: Account,
    pub nonce: B256,
    pub standing: Standing,
    pub is_reversed: bool,
}

impl From<&Settlement> for Sighting {
    fn from(settlement: &Settlement) -> Self {
        let (transfer, standing) = (&settlement.transfer, settlement.into());
        let (from, to, nonce) = (transfer.from, transfer.to, transfer.nonce);
        let is_reversed = settlement.status == Status::Reversed;
        Self {
            proof: settlement.id,
            version: settlement.version,
            from,
            to,
            nonce,
            standing,
            is_reversed,
        }
    }
}

/// One payment of the job's budget.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deposit {
    /// Its identity.
    pub proof: ProofId,
    /// Who made it, and gets any refund.
    pub payer: Account,
    /// The payer's nonce.
    pub nonce: B256,
    /// The version of its last sighting.
    pub seen: u32,
    /// What that showed.
    pub standing: Standing,
    /// Those of its shares that may be sent. None is, until the deposit is final.
    pub payouts: Vec<Payout>,
}

/// Who gets a share of a deposit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    /// The job's worker.
    Worker,
    /// Whoever made the deposit.
    Payer,
}

/// A part of a deposit, and whose it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Share {
    /// Whose.
    pub party: Party,
    /// How much.
    pub amount: Amount,
}

/// A share on its way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payout {
    /// What it carries.
    pub share: Share,
    /// The escrow's nonce for it.
    pub nonce: B256,
    /// The identity of that nonce.
    pub proof: ProofId,
    /// Where it goes, once the settler has it.
    pub to: Option<Account>,
    /// The version of its last sighting.
    pub seen: u32,
    /// What that showed.
    pub standing: Standing,
    /// What last kept it back, until it is paid.
    pub trouble: Option<Trouble>,
    /// Whether the operator knows of that.
    pub is_muted: bool,
    /// Since when it could have been sent.
    pub since: Timestamp,
    /// How often it has been tried, and when to try next.
    pub tries: (u8, Timestamp),
}

/// Why a payout has not arrived.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Trouble {
    /// The worker must give an address.
    #[error("the worker has given no payout_address on this network")]
    NoAddress,
    /// Anything else, in words that anyone may read.
    #[error("{0}")]
    Blocked(String),
}

impl From<Refusal> for Trouble {
    fn from(refusal: Refusal) -> Self {
        Self::Blocked(match refusal {
            Refusal::Expired => "it has expired, and waits for the operator to reissue it".into(),
            refusal => refusal.code().into(),
        })
    }
}

/// Something to do in the world. If no [`Command`](super::Command) tells of its result, it comes again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Errand {
    /// Ask the external verifier.
    Verify,
    /// Send the payout with this proof.
    Send(ProofId),
}

impl Payout {
    pub(super) fn is_stuck(&self) -> bool {
        matches!(self.trouble, Some(Trouble::Blocked(_))) && !self.is_muted
    }

    pub(super) fn awaits_worker(&self) -> bool {
        self.share.party == Party::Worker && self.trouble.is_some()
    }

    fn hinder(&mut self, trouble: Trouble, now: Timestamp) {
        let longest = if trouble == Trouble::NoAddress { 360 * MINUTE } else { 10 * MINUTE };
        self.tries.1 = now + backoff(Duration::from_secs(1), self.tries.0, longest);
        self.trouble = Some(trouble);
    }

    fn see(&mut self, sighting: &Sighting, log: &mut Log) {
        let Sighting { version, to, standing, .. } = *sighting;
        if version > self.seen {
            let kind = match (self.standing.is_paid(), standing.is_paid(), self.share.party) {
                (false, true, Party::Worker) => Some(EventKind::WorkerPaid),
                (false, true, Party::Payer) => Some(EventKind::Refunded),
                (true, false, _) => Some(EventKind::PayoutReversed),
                _ => None,
            };
            kind.into_iter().for_each(|kind| log.add(kind).transaction = standing.transaction());
            if self.trouble.take_if(|it| standing.is_paid() || *it == Trouble::NoAddress).is_some()
            {
                self.since = log.now;
            }
            (self.seen, self.to, self.standing) = (version, Some(to), standing);
        }
        if let Standing::Unpaid(reason) = self.standing {
            self.hinder(reason.into(), log.now);
        }
    }
}

fn backoff(first: Duration, tries: u8, longest: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(tries.saturating_sub(1).into())).min(longest)
}

impl Job {
    /// The deposit that pays for the work.
    pub fn backing(&self) -> Option<&Deposit> {
        self.progress.deposits.iter().find(|it| Some(it.proof) == self.progress.backing)
    }

    /// The payout that an [`Errand::Send`] names, and the deposit that it comes from.
    pub fn payout(&self, proof: ProofId) -> Option<(&Deposit, &Payout)> {
        let mut deposits = self.progress.deposits.iter();
        deposits.find_map(|deposit| {
            Some((deposit, deposit.payouts.iter().find(|it| it.proof == proof)?))
        })
    }

    /// Who is owed what of a deposit, in the order of sending. Empty while that is undecided.
    pub fn shares(&self, deposit: &Deposit) -> Vec<Share> {
        let (budget, is_backing) =
            (self.terms.budget, Some(deposit.proof) == self.progress.backing);
        let share = |party, amount| Share { party, amount };
        match self.progress.outcome {
            _ if !deposit.standing.is_paid() => vec![],
            None if is_backing => vec![],
            Some((Outcome::Pay, _)) if is_backing => {
                vec![share(Party::Worker, self.terms.worker_payout())]
            }
            Some((Outcome::Split(part), _)) if is_backing => {
                vec![share(Party::Worker, part), share(Party::Payer, budget.saturating_sub(part))]
            }
            _ => vec![share(Party::Payer, budget)],
        }
    }

    /// What is due now. Store the job before doing any of it.
    pub fn begin_errands(&mut self, now: Timestamp) -> Vec<Errand> {
        let (mut errands, has_verifier) = (Vec::new(), self.verifier().is_some());
        let work = self.progress.submission.as_mut().filter(|it| has_verifier && it.asks.1 <= now);
        if let Some(work) = work {
            let asks = work.asks.0.saturating_add(1);
            work.asks = (asks, now + backoff(ERRAND_TIME, asks, 15 * MINUTE));
            errands.push(Errand::Verify);
        }
        for payout in self.unpaid_mut().filter(|it| it.tries.1 <= now) {
            payout.tries = (payout.tries.0.saturating_add(1), now + ERRAND_TIME);
            errands.push(Errand::Send(payout.proof));
        }
        errands
    }

    /// Whether every share of a deposit has arrived.
    pub(super) fn is_emptied(&self, deposit: &Deposit) -> bool {
        deposit.payouts.iter().filter(|it| it.standing.is_paid()).count()
            == self.shares(deposit).len()
    }

    pub(crate) fn unpaid(&self) -> impl Iterator<Item = &Payout> {
        self.progress.deposits.iter().flat_map(|it| &it.payouts).filter(|it| !it.standing.is_paid())
    }

    fn payouts_mut(&mut self) -> impl Iterator<Item = &mut Payout> {
        self.progress.deposits.iter_mut().flat_map(|it| &mut it.payouts)
    }

    fn unpaid_mut(&mut self) -> impl Iterator<Item = &mut Payout> {
        self.payouts_mut().filter(|it| !it.standing.is_paid())
    }

    pub(super) fn hinder(&mut self, proof: ProofId, trouble: &Trouble, now: Timestamp) {
        self.unpaid_mut()
            .filter(|it| it.proof == proof)
            .for_each(|it| it.hinder(trouble.clone(), now));
    }

    /// Returns whether any payout was stuck.
    pub(super) fn mute(&mut self) -> bool {
        self.unpaid_mut().filter(|it| it.is_stuck()).map(|it| it.is_muted = true).count() > 0
    }

    pub(super) fn flag_slow_payouts(&mut self, now: Timestamp) {
        for payout in self.unpaid_mut().filter(|it| now.since(it.since) >= SLOW_AFTER) {
            payout.trouble.get_or_insert_with(|| {
                Trouble::Blocked("it has had no outcome for ten minutes".into())
            });
        }
    }

    pub(super) fn hurry_workers_payout(&mut self, now: Timestamp) {
        self.unpaid_mut().filter(|it| it.awaits_worker()).for_each(|it| it.tries.1 = now);
    }

    pub(super) fn hurry_payouts(&mut self, now: Timestamp) {
        self.unpaid_mut().for_each(|it| it.tries = (0, now));
    }

    pub(super) fn end_funding(&mut self, proof: ProofId) {
        self.progress.funding.take_if(|(pending, _)| *pending == proof);
    }

    pub(super) fn see(&mut self, sighting: &Sighting, log: &mut Log) {
        let Sighting { proof, version, from, to, nonce, standing, is_reversed } = *sighting;
        if let Some(payout) = self.payouts_mut().find(|it| it.proof == proof) {
            return payout.see(sighting, log);
        }
        if to != self.terms.currency.escrow {
            return;
        }
        if standing != Standing::Pending {
            self.end_funding(proof);
        }
        let deposits = &mut self.progress.deposits;
        let deposit = match deposits.iter().position(|it| it.proof == proof) {
            Some(known) if deposits[known].seen < version => &mut deposits[known],
            // One that was reversed is kept, since word of its having been paid may still come.
            None if standing.is_paid() || is_reversed => {
                let (standing, payouts) = (Standing::Pending, Vec::new());
                deposits.push_mut(Deposit { proof, payer: from, nonce, seen: 0, standing, payouts })
            }
            _ => return,
        };
        if deposit.standing.is_paid() != standing.is_paid() {
            let kind = if standing.is_paid() {
                EventKind::PaymentReceived
            } else {
                EventKind::PaymentReversed
            };
            log.add(kind).transaction = standing.transaction();
        }
        (deposit.seen, deposit.standing) = (version, standing);
    }

    pub(super) fn needs_backing(&self) -> bool {
        let Progress { backing, outcome, .. } = &self.progress;
        backing.is_none() && matches!(outcome, None | Some((Outcome::Pay | Outcome::Split(_), _)))
    }

    /// Keeps the work backed by a deposit that is there, and that has not begun to go back.
    pub(super) fn back(&mut self) {
        if self.backing().is_some_and(|it| !it.standing.is_paid()) {
            self.progress.backing = None;
        }
        if !self.needs_backing() {
            return;
        }
        let progress = &mut self.progress;
        let spare =
            progress.deposits.iter().find(|it| it.standing.is_paid() && it.payouts.is_empty());
        progress.backing = spare.map(|it| it.proof);
        // Nobody should work for money that is gone.
        if spare.is_none() && progress.submission.is_none() && progress.outcome.is_none() {
            (progress.claim, progress.dispute) = (None, None);
        }
    }

    /// Lets a share go once its deposit is final, and the share before it.
    pub(super) fn release(&mut self, now: Timestamp) {
        for index in 0..self.progress.deposits.len() {
            let deposit = &self.progress.deposits[index];
            let (position, before) = (deposit.payouts.len(), deposit.payouts.last());
            let is_due = before.map_or(deposit.standing, |it| it.standing).is_final();
            let Some(&share) = self.shares(deposit).get(position).filter(|_| is_due) else {
                continue;
            };
            let nonce = digest([&b"abi escrow"[..], &deposit.proof.0[..], &[position as u8]]);
            let currency = &self.terms.currency;
            self.progress.deposits[index].payouts.push(Payout {
                share,
                nonce,
                proof: currency.proof(nonce),
                to: None,
                seen: 0,
                standing: Standing::Pending,
                trouble: None,
                is_muted: false,
                since: now,
                tries: (0, now),
            });
        }
    }
}
