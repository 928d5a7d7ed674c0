//! Decides whether a payment can be taken, and takes it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use abi_core::{
    Account, Amount, Commit, ProofId, Refusal, Timestamp, Transfer,
    chain::{ChainError, Finding, Need, Query},
};
use futures_util::future::{join, join_all};

use super::{
    Config, Purpose, Settlement, Status,
    desk::{Desk, MAX_IN_FLIGHT},
    market::Share,
    write::{HOLD_GRACE, Step},
};
use crate::{Error, RateLimit, Unavailable};

/// The life that an authorization must have left, to reach a block.
pub(crate) const EXPIRY_MARGIN: Duration = Duration::from_secs(6);
/// Bounds on the reads that are spent on telling whether a tight balance is enough.
const RECOUNTS: usize = 3;
const RECOUNT_SIZE: usize = 1024;

/// The rate limits, which span all networks.
pub(super) struct Quotas {
    per_payer: Option<RateLimit<Account>>,
    total: Option<RateLimit<()>>,
}

impl Quotas {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            per_payer: config.per_payer.map(RateLimit::per_minute),
            total: config.total.map(RateLimit::per_minute),
        }
    }

    /// Counts against both limits or neither.
    pub(super) fn take(&mut self, payer: Account, now: Timestamp) -> Result<(), Duration> {
        self.total.as_mut().map_or(Ok(()), |limit| limit.check(&(), now))?;
        self.per_payer.as_mut().map_or(Ok(()), |limit| limit.take(payer, now))?;
        self.total.as_mut().map_or(Ok(()), |limit| limit.take((), now))
    }
}

/// A payment as it is presented.
#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub(super) id: ProofId,
    pub(super) transfer: &'a Arc<Transfer>,
    pub(super) purpose: &'a Purpose,
    /// When it was presented. A release after that has answered it.
    pub(super) since: Timestamp,
    /// Whether the payer is in custody. Whoever keeps its books sees to it that all fit its balance.
    pub(super) is_own: bool,
}

impl Order<'_> {
    /// What an acceptance starts from, and replaces.
    pub(super) fn unsent(
        &self,
        version: u32,
        accepted_at: Timestamp,
        unspent_height: u64,
    ) -> Settlement {
        Settlement {
            id: self.id,
            transfer: self.transfer.clone(),
            purpose: self.purpose.clone(),
            version,
            status: Status::Released,
            reason: None,
            transaction: None,
            block: None,
            accepted_at,
            deadline: accepted_at,
            review_at: None,
            unspent_height,
            min_height: 0,
            attempts: 0,
            booked: false,
            report_key: None,
            is_reissued: false,
        }
    }
}

/// What is known of a payment that was not refused.
pub(super) enum Examined {
    /// It was accepted before, and that still stands.
    Known(Settlement),
    /// It would go through.
    Payable(Payable),
}

pub(super) struct Payable {
    query: Query,
    pub(super) finding: Finding,
    /// The version of an earlier acceptance that was released, or else 0.
    version: u32,
}

/// What a payment will still take from its payer's balance.
fn cost(order: &Order<'_>, finding: &Finding) -> Amount {
    if finding.spent { Amount::ZERO } else { order.transfer.amount.saturating_add(finding.fee) }
}

impl Desk {
    /// The stored state of this very order. Another use of its nonce is refused.
    pub(super) async fn recall(&self, order: &Order<'_>) -> Result<Option<Settlement>, Error> {
        match self.find(order.id).await? {
            Some(known) if known.transfer != *order.transfer || known.purpose != *order.purpose => {
                Err(Refusal::NonceUsed.into())
            }
            known => Ok(known),
        }
    }

    /// Runs every check on a payment that must stay valid until `needed_until`.
    pub(super) async fn examine(
        &self,
        order: &Order<'_>,
        need: Need,
        needed_until: Timestamp,
    ) -> Result<Examined, Error> {
        let transfer = order.transfer;
        let signer = self.chain.authenticate(transfer)?;
        let is_standing =
            |it: &Settlement| it.status != Status::Released || it.deadline > order.since;
        let is_held = self.holds.lock().has(order.id, transfer);
        if is_held && let Some(known) = self.recall(order).await?.filter(is_standing) {
            return Ok(Examined::Known(known));
        }
        let query = Query { transfer: transfer.clone(), signer, need };
        let finding: Result<_, Error> = if transfer.is_early_at(self.now()) {
            Err(Refusal::NotYetValid.into())
        } else if transfer.is_expired_at(needed_until + EXPIRY_MARGIN) {
            Err(Refusal::Expired.into())
        } else {
            self.inspect_beside_holds(order, &query).await.map_err(Error::from)
        };
        // Read after the chain, so that a nonce which we spent ourselves is always known as ours.
        let version = match self.recall(order).await? {
            Some(known) if is_standing(&known) => return Ok(Examined::Known(known)),
            released => released.map_or(0, |released| released.version),
        };
        let finding = finding?;
        match finding.verdict {
            // Its payer may have sent it, and must not be asked for another.
            Err(Refusal::NotYetValid) if finding.is_tentative => {
                Err(Unavailable::from(ChainError::Node("it is behind the payer's".into())).into())
            }
            Err(reason) => Err(reason.into()),
            Ok(_) => Ok(Examined::Payable(Payable { query, finding, version })),
        }
    }

    /// Inspects a payment. If only the payer's holds stand in its way, some of them may be mined
    /// already and so count twice: those are looked for, and the balance is read again with them.
    async fn inspect_beside_holds(
        &self,
        order: &Order<'_>,
        query: &Query,
    ) -> Result<Finding, Unavailable> {
        let finding = self.inspect(query.clone()).await?;
        if self.available(order, &finding) >= cost(order, &finding) {
            return Ok(finding);
        }
        Box::pin(self.recount(order.id, query, finding)).await
    }

    fn available(&self, order: &Order<'_>, finding: &Finding) -> Amount {
        if order.is_own {
            return finding.balance;
        }
        self.holds.lock().available(order.id, order.transfer, finding)
    }

    async fn recount(
        &self,
        id: ProofId,
        query: &Query,
        mut finding: Finding,
    ) -> Result<Finding, Unavailable> {
        let transfer = &query.transfer;
        let mut still_held = HashSet::from([id]);
        for _ in 0..RECOUNTS {
            let others: Vec<_> = {
                let holds = self.holds.lock();
                if finding.verdict.is_err()
                    || holds.available(id, transfer, &finding)
                        >= transfer.amount.saturating_add(finding.fee)
                    || holds.beside(transfer).all(|(id, _)| still_held.contains(&id))
                {
                    break;
                }
                holds.beside(transfer).take(RECOUNT_SIZE).map(|(id, q)| (id, q.clone())).collect()
            };
            let theirs = join_all(others.iter().map(|(_, query)| self.inspect(query.clone())));
            let (theirs, ours) = join(theirs, self.inspect(query.clone())).await;
            finding = ours?;
            still_held = HashSet::from([id]);
            for ((id, _), their) in others.iter().zip(theirs) {
                let their = their?;
                if their.spent {
                    self.holds.lock().release(*id, transfer, Some(their.height), self.now());
                } else if their.height >= finding.height {
                    still_held.insert(*id);
                }
            }
        }
        Ok(finding)
    }

    /// What the payer has for a payment that passed [`Desk::examine`], if it can be taken now.
    pub(super) fn room_for(&self, order: &Order<'_>, finding: &Finding) -> Result<Amount, Error> {
        let available = self.available(order, finding);
        if available < cost(order, finding) {
            return Err(Refusal::InsufficientFunds.into());
        }
        self.market.lock().is_open(self.share(order.transfer), self.now())?;
        Ok(available)
    }

    /// Deposits and fees cannot use up the gas of the operator's own sellers, and nothing stops a payout.
    pub(super) fn share(&self, transfer: &Transfer) -> Share {
        match [transfer.from, transfer.to].map(|it| self.custody.contains(&it)) {
            [true, _] => Share::Unlimited,
            [_, true] => Share::Half,
            _ => Share::Whole,
        }
    }

    /// The same, for payments of one payer that are taken together.
    pub(super) fn room_for_all(&self, legs: &[(&Order<'_>, &Payable)]) -> Result<(), Error> {
        let total: Amount = legs.iter().map(|(order, it)| cost(order, &it.finding)).sum();
        // The rider, unless only the lead is unspent.
        match legs.iter().rev().min_by_key(|(_, it)| it.finding.spent) {
            Some((order, payable)) if self.room_for(order, &payable.finding)? < total => {
                Err(Refusal::InsufficientFunds.into())
            }
            _ => Ok(()),
        }
    }

    /// Counts them against their payer's balance, and once against its quota.
    pub(super) fn hold(&self, legs: &[(&Order<'_>, &Payable)]) -> Result<(), Error> {
        let now = self.now();
        self.wake_market.notify_one();
        // One admission at a time, so that two payments never count the same money.
        let mut quotas = self.quotas.lock();
        self.room_for_all(legs)?;
        let mut holds = self.holds.lock();
        if holds.count() >= MAX_IN_FLIGHT && legs.iter().any(|(order, _)| !order.is_own) {
            return Err(Unavailable::Overloaded.into());
        }
        if let Some((order, _)) = legs.first().filter(|(order, _)| !order.is_own) {
            quotas.take(order.transfer.from, now).map_err(Unavailable::RateLimited)?;
        }
        for (Order { id, transfer, .. }, Payable { query, finding, .. }) in legs {
            holds.hold(*id, transfer, now + HOLD_GRACE, || {
                (Query { need: Need::Verdict, ..query.clone() }, finding.fee)
            });
        }
        Ok(())
    }

    pub(super) fn blank(&self, order: &Order<'_>, payable: &Payable) -> Settlement {
        let final_height = self.market.lock().status.final_height;
        self.exposed(order.unsent(
            payable.version,
            self.now(),
            final_height.min(payable.finding.height),
        ))
    }

    /// Takes a payment that passed [`Desk::examine`]: reserved until `reserve_until`, or else queued.
    /// Returns what is being stored, and the write's result.
    pub(super) async fn admit(
        &self,
        order: &Order<'_>,
        payable: Payable,
        reserve_until: Option<Timestamp>,
    ) -> Result<(Settlement, Result<Commit, Unavailable>), Error> {
        self.hold(&[(order, &payable)])?;
        let (blank, now) = (self.blank(order, &payable), self.now());
        let plan = payable.finding.verdict?.filter(|_| reserve_until.is_none() && self.sends());
        let accepted = match reserve_until {
            Some(until) => blank.reserved(until),
            None => blank.queued(plan.is_some(), now),
        };
        let (step, accepted) = Step::one(&blank, accepted, plan, now);
        Ok((accepted, self.write(step).await))
    }

    /// Queues a reserved payment. Whatever stands in its way now is for a review to judge, since a
    /// spent nonce may mean that it is paid.
    pub(super) async fn dispatch(
        &self,
        reserved: &Settlement,
    ) -> (Settlement, Result<Commit, Unavailable>) {
        let finding = self.inspect(self.query(&reserved.transfer, Need::Plan)).await;
        let now = self.now();
        let plan = finding.ok().and_then(|finding| finding.verdict.ok().flatten());
        let plan = plan.filter(|_| self.sends() && !reserved.transfer.is_expired_at(now));
        let (step, queued) = Step::one(reserved, reserved.queued(plan.is_some(), now), plan, now);
        (queued, self.write(step).await)
    }
}
