//! Two payments of one payer, a *lead* and its *rider*, of which this service never sends only the rider.
//!
//! They travel as one call that succeeds or fails whole. On a chain that has no such call, the rider
//! follows once the lead is paid. Each is still judged by its own proof, since anyone may send either.

use std::sync::Arc;

use abi_core::{
    Commit, ProofId, Refusal, Timestamp, Transfer,
    chain::{Need, Plan},
};
use futures_util::future::{join, try_join};

use super::{
    Purpose, Settlement, Settler, Status,
    admission::{Examined, Order},
    desk::Desk,
    ticket::Ticket,
    write::{Ready, Step},
};
use crate::{Error, Unavailable};

impl Settler {
    /// Settles two payments of one payer together, and waits for the first. The second is never sent
    /// unless the first is paid or goes with it. Once either has been given up, it stays so.
    ///
    /// `gate` runs when both have passed every check, and before anything is stored. Its error stops them.
    /// It is told whether the payer has sent the first itself, and it has arrived.
    pub async fn settle_pair<E: From<Error>, F: Future<Output = Result<(), E>>>(
        &self,
        [lead, rider]: [&Arc<Transfer>; 2],
        purpose: &Purpose,
        gate: impl FnOnce(bool) -> F,
    ) -> Result<Settlement, E> {
        let is_pair =
            (&lead.network, lead.asset, lead.from) == (&rider.network, rider.asset, rider.from);
        if !is_pair || lead.nonce == rider.nonce {
            return Err(Error::from(Refusal::Payload).into());
        }
        let (leads, rides) = (purpose.linked(true, rider.id()), purpose.linked(false, lead.id()));
        let (desk, lead) = self.order(lead, &leads).map_err(Error::from)?;
        let (_, rider) = self.order(rider, &rides).map_err(Error::from)?;
        let ([lead, rider], deadline) =
            ([lead, rider].map(|order| Order { since: Timestamp(0), ..order }), self.deadline());
        let mut ticket = desk.enqueue_pair([&lead, &rider], gate).await?;
        ticket.wait(deadline).await;
        Ok(ticket.settlement)
    }
}

impl Desk {
    /// Makes sure that both are on their way, or past that, and returns the lead's ticket.
    async fn enqueue_pair<E: From<Error>, F: Future<Output = Result<(), E>>>(
        &self,
        [lead, rider]: [&Order<'_>; 2],
        gate: impl FnOnce(bool) -> F,
    ) -> Result<Ticket<'_>, E> {
        let (waiter, mut gate) = (self.waiters.watch(lead.id), Some(gate));
        let settlement = loop {
            let now = self.now();
            let (first, second) =
                join(self.examine(lead, Need::Plan, now), self.examine(rider, Need::Plan, now))
                    .await;
            let (first, second) = match (first?, second?) {
                (Examined::Known(known), _) => {
                    break self.refreshed(known).await.map_err(Error::from)?;
                }
                (Examined::Payable(first), Examined::Payable(second)) => (first, second),
                // Both were stored between the two reads.
                _ => break self.recall(lead).await?.ok_or(Error::from(Refusal::NonceUsed))?,
            };
            let legs = [(lead, &first), (rider, &second)];
            self.room_for_all(&legs)?;
            if let Some(gate) = gate.take() {
                gate(first.finding.spent).await?;
            }
            self.hold(&legs)?;
            let [blank_lead, blank_rider] = legs.map(|(order, payable)| self.blank(order, payable));
            let plans = [first, second]
                .map(|it| it.finding.verdict.ok().flatten().filter(|_| self.sends()));
            let (now, has_plans) = (self.now(), plans.iter().all(Option::is_some));
            let queued = [&blank_lead, &blank_rider].map(|blank| blank.queued(has_plans, now));
            let step = self.pair_step([&blank_lead, &blank_rider], queued, plans);
            let queued = step.change.settlements[0].clone();
            if self.stands(&queued, self.write(step).await).await? {
                break queued;
            }
        };
        Ok(Ticket::new(self, waiter, settlement))
    }

    /// Stores both, and sends them if both have plans.
    fn pair_step(
        &self,
        old: [&Settlement; 2],
        [lead, rider]: [Settlement; 2],
        plans: [Option<Plan>; 2],
    ) -> Step {
        let (mut step, now) = (Step::default(), self.now());
        let (settlement, rider) =
            (step.put(old[0], lead, now).clone(), step.put(old[1], rider, now).clone());
        if let [Some(plan), Some(riders)] = plans {
            // What was reported as paid must not go on failing for its rider's sake.
            let is_urgent = settlement.booked && settlement.attempts > 0;
            step.ready.push(match self.chain.join(&plan, &riders).filter(|_| !is_urgent) {
                Some(plan) => Ready { settlement, plan, rider: Some(rider) },
                None => Ready { settlement, plan, rider: None },
            });
        }
        step
    }

    /// Reviews a queued leg. Returns whether that was stored.
    pub(super) async fn review_leg(
        &self,
        leg: &Settlement,
        is_lead: bool,
        other: ProofId,
    ) -> Result<Commit, Unavailable> {
        let other =
            self.find(other).await?.ok_or(abi_core::StoreError::Corrupt("pair of settlements"))?;
        if other.status == Status::Queued {
            let old = if is_lead { [leg, &other] } else { [&other, leg] };
            let (lead, rider) =
                try_join(self.evidence(old[0], true), self.evidence(old[1], true)).await?;
            let now = self.now();
            let ((mut lead, plan), (mut rider, riders)) =
                (old[0].judged(lead, now), old[1].judged(rider, now));
            // What has lost its partner is decided at once.
            match (lead.status, rider.status) {
                (Status::Queued, Status::Queued) => {}
                (Status::Queued, _) => lead.review_at = Some(now),
                (_, Status::Queued) => rider.review_at = Some(now),
                _ => {}
            }
            return self.write(self.pair_step(old, [lead, rider], [plan, riders])).await;
        }
        let (evidence, now) = (self.evidence(leg, true).await?, self.now());
        let (next, plan) = match (leg.judged(evidence, now), other.reason) {
            // What was reported as paid is sent again, with its rider or without.
            (sendable, _) if other.status.is_paid() || (is_lead && leg.booked) => sendable,
            ((_, Some(_)), Some(reason)) => (leg.given_up(reason, now), None),
            ((_, Some(_)), None) if self.chain.direct().is_some() => (leg.waiting(now), None),
            ((next, _), _) => (next, None),
        };
        self.write(Step::one(leg, next, plan, now).0).await
    }
}
