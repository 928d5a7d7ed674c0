//! What each job adds to the running totals. It follows from the job alone, so an audit can add it up again.

use std::collections::BTreeMap;

use abi_core::{
    Amount,
    members::MemberId,
    totals::{Tally, Total},
};

use super::{Attention, Event, EventKind, Job, Outcome, Party, State, Trouble};

/// One total of one currency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Heading {
    /// Jobs in that state, and their budgets.
    #[strum(to_string = "{0}")]
    In(State),
    /// Deposits whose jobs are undecided.
    Held,
    /// Shares that have not arrived.
    Owed,
    /// Those of them that wait for a payout address.
    Unaddressed,
    Stuck,
    PaidToWorkers,
    Refunded,
    /// Fees whose payouts are not final yet.
    FeesPending,
    FeesEarned,
    /// Withdrawals that have been ordered.
    Withdrawn,
    /// What the shares and the withdrawals cost to send, where the escrow pays for that.
    ChainFees,
}

impl Heading {
    pub(crate) fn key(self, currency: &str) -> String {
        format!("{currency} {self}")
    }
}

/// Of a worker's settled jobs, whose amount is the milliseconds from claim to output; and of its failures.
pub(crate) fn record_keys(worker: MemberId, capability: &str) -> [String; 2] {
    ["completed", "failed"].map(|what| format!("{worker} {capability} {what}"))
}

impl Job {
    pub(crate) fn entries(&self) -> Vec<(Heading, Amount)> {
        let budget = self.terms.budget;
        let mut entries = vec![(Heading::In(self.state()), budget)];
        entries.extend(
            (self.attention() == Some(Attention::Stuck)).then_some((Heading::Stuck, budget)),
        );
        let chain_fee = Some(self.terms.currency.chain_fee).filter(|it| *it > Amount::ZERO);
        for deposit in self.progress.deposits.iter().filter(|it| it.standing.is_paid()) {
            let shares = self.shares(deposit);
            for (position, share) in shares.iter().enumerate() {
                let payout = deposit.payouts.get(position);
                let heading = match (payout.is_some_and(|it| it.standing.is_paid()), share.party) {
                    (false, _) => Heading::Owed,
                    (true, Party::Worker) => Heading::PaidToWorkers,
                    (true, Party::Payer) => Heading::Refunded,
                };
                entries.push((heading, share.amount));
                entries.extend(chain_fee.map(|it| (Heading::ChainFees, it)));
                if payout.is_some_and(|it| it.trouble == Some(Trouble::NoAddress)) {
                    entries.push((Heading::Unaddressed, share.amount));
                }
            }
            let heading = match deposit.payouts.first() {
                _ if shares.is_empty() => Heading::Held,
                Some(payout) if payout.standing.is_final() => Heading::FeesEarned,
                _ => Heading::FeesPending,
            };
            let rest = budget.saturating_sub(shares.iter().map(|it| it.amount).sum());
            entries.extend((rest > Amount::ZERO).then_some((heading, rest)));
        }
        entries
    }

    pub(crate) fn totals(&self) -> BTreeMap<String, Total> {
        let mut totals = BTreeMap::<_, Total>::new();
        for (heading, amount) in self.entries() {
            totals.entry(heading.key(&self.terms.currency.name)).or_default().add(amount);
        }
        let progress = &self.progress;
        if let (Some(claim), Some((outcome, decided_at)), Some(_)) =
            (&progress.claim, progress.outcome, progress.backing)
        {
            let [completed, failed] = record_keys(claim.worker, &self.terms.capability);
            let took = progress.submission.as_ref().map_or(decided_at, |it| it.at).since(claim.at);
            if self.state() == State::Settled {
                totals.entry(completed).or_default().add(took.as_millis().into());
            } else if outcome == Outcome::Refund {
                totals.entry(failed).or_default().add(Amount::ZERO);
            }
        }
        totals
    }

    /// What turns the totals that hold `old` into those that hold this job.
    pub(crate) fn tallies_since(&self, old: Option<&Self>, events: &[Event]) -> Vec<Tally> {
        let mut tallies = Tally::between(old.map(Self::totals).unwrap_or_default(), self.totals());
        let failures = events
            .iter()
            .filter(|it| matches!(it.kind, EventKind::CheckFailed | EventKind::ClaimLapsed));
        for worker in failures.filter_map(|event| event.agent_id) {
            let [_, key] = record_keys(worker, &self.terms.capability);
            tallies.push(Tally::one(key, Amount::ZERO));
        }
        tallies
    }
}
