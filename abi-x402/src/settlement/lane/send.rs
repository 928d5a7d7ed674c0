//! Turns whatever is waiting into transactions.

use std::{pin::pin, time::Duration};

use abi_core::chain::{ChainError, Draft};
use futures_util::{
    StreamExt,
    future::{join_all, select},
    poll,
    stream::{self, FuturesUnordered},
};

use super::{CROWD, Lane, Stale};
use crate::settlement::{
    Dispatch, Settlement,
    market::Share,
    write::{Ready, Step},
};

/// As many as a node's pool keeps for one sender.
pub(super) const MAX_OPEN: usize = 16;
/// Payments that must travel alone leave the other slots to batches.
const MAX_OPEN_FOR_LONE: usize = 12;
const MAX_OPEN_FOR_ERRANDS: usize = 8;
/// A slower node does not hold up the next round. What did not arrive is sent again when overdue.
const BROADCAST_WAIT: Duration = Duration::from_secs(1);

impl Lane {
    pub(super) async fn keep_sending(&self) -> Result<!, Stale> {
        let (mut rounds, mut errands) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            let wake = self.desk.wake_lanes.notified();
            // Whatever gathers during a broadcast leaves after it, unless it is a crowd.
            let has_quorum = self.desk.outbox.lock().len() >= rounds.len() * 2 * CROWD;
            let (step, taken) = if has_quorum { self.draft().await } else { Default::default() };
            let (dispatches, begun) = if taken.is_empty() {
                (self.store_errand().await?, &mut errands)
            } else {
                match self.store(step).await {
                    Err(Stale::Conflict) => return self.give_back(taken).await,
                    stored => (stored?, &mut rounds),
                }
            };
            if dispatches.is_empty() {
                let round_ends = stream::select(&mut rounds, &mut errands).chain(stream::pending());
                select(pin!(wake), round_ends.into_future()).await;
                continue;
            }
            begun.push(async move {
                let broadcasts =
                    join_all(dispatches.iter().map(|dispatch| self.broadcast(dispatch)));
                self.desk.clock.timeout(BROADCAST_WAIT, broadcasts).await;
                self.dispatched.notify_one();
            });
            // Starts it before the next draft.
            let _ = poll!(begun.next());
        }
    }

    /// Signs transactions for as much of the outbox as the window and the funds allow.
    async fn draft(&self) -> (Step, Vec<Ready>) {
        let desk = &self.desk;
        let _drafting = desk.drafting.lock().await;
        let (mut step, now) = (Step::default(), desk.now());
        let (open, used) = self.occupancy();
        // A plan that has gone stale belongs to the reviewer.
        desk.outbox.lock().retain(|ready| ready.settlement.review_at.is_some_and(|at| at > now));
        if open >= MAX_OPEN {
            return (step, Vec::new());
        }
        let mut ready = Vec::from(std::mem::take(&mut *desk.outbox.lock()));
        ready.sort_by_key(|ready| ready.plan.alone);
        // What was reported as paid is owed too.
        let is_owed = |Ready { settlement, .. }: &Ready| {
            settlement.booked || desk.share(&settlement.transfer) == Share::Unlimited
        };
        let share = if ready.iter().any(is_owed) { Share::Unlimited } else { Share::Whole };
        let (allowance, on_chain) = {
            let market = desk.market.lock();
            (market.allowance(self.sender, share, now), market.sender(self.sender))
        };

        let mut taken = 0;
        if let (Some((price, mut funds)), Some(on_chain)) = (allowance, on_chain) {
            let plans: Vec<_> = ready.iter().map(|ready| ready.plan.clone()).collect();
            for (open, sequence) in (open..MAX_OPEN).zip(used.max(on_chain.next_sequence)..) {
                let plans = &plans[taken..];
                if plans.first().is_none_or(|plan| plan.alone && open >= MAX_OPEN_FOR_LONE) {
                    break;
                }
                let draft = Draft { sender: self.sender, sequence, plans, price, funds };
                let (transaction, count) = match desk.chain.sign(draft).await {
                    Ok(signed) => signed,
                    Err(ChainError::Unaffordable) => break,
                    Err(error) => {
                        tracing::error!(relayer = %self.sender, %error, "could not sign");
                        break;
                    }
                };
                let carried = ready[taken..].iter().take(count).flat_map(Ready::legs);
                let sent =
                    |old: &Settlement| step.put(old, old.sent(transaction.hash, now), now).id;
                let payments: Vec<_> = carried.map(sent).collect();
                taken = ready.len().min(taken + count);
                funds = funds.saturating_sub(transaction.max_fee);
                let slot = self.slot(sequence);
                let dispatch =
                    Dispatch { slot, revision: 0, transaction, payments, signed_at: now };
                step.change.dispatches.push(dispatch);
            }
        }
        self.put_first(ready.split_off(taken));
        (step, ready)
    }

    /// Signs and stores one waiting errand, unless a payment waits too.
    async fn store_errand(&self) -> Result<Vec<Dispatch>, Stale> {
        let (desk, sender, (open, used)) = (&self.desk, self.sender, self.occupancy());
        let has_room = open < MAX_OPEN_FOR_ERRANDS && desk.outbox.lock().is_empty();
        let errand = desk.errands.lock().pop_if(|_| has_room);
        let Some(errand) = errand.filter(|it| !it.stored.is_closed()) else {
            return Ok(Vec::new());
        };
        let (signed_at, plans) = (desk.now(), &errand.plans);
        let signing = async {
            let (price, funds) = desk.market.lock().spare(sender, signed_at)?;
            let sequence = used.max(desk.market.lock().sender(sender)?.next_sequence);
            Some((
                sequence,
                desk.chain.sign(Draft { sender, sequence, plans, price, funds }).await.ok()?,
            ))
        };
        let Some((sequence, (transaction, count))) = signing.await else {
            // Another lane may afford it.
            desk.errands.lock().push(errand);
            return Ok(Vec::new());
        };
        let (mut step, slot, payments) = (Step::default(), self.slot(sequence), Vec::new());
        step.change.dispatches.push(Dispatch {
            slot,
            revision: 0,
            transaction,
            payments,
            signed_at,
        });
        let dispatches = self.store(step).await?;
        let _ = errand.stored.send(count);
        Ok(dispatches)
    }

    /// How many slots are open, and the first sequence number that has never been used.
    fn occupancy(&self) -> (usize, u64) {
        let window = self.window.lock();
        (window.slots.len(), window.next_sequence)
    }

    /// After a conflict, the payments that had no part in it keep their place.
    async fn give_back(&self, mut taken: Vec<Ready>) -> Result<!, Stale> {
        let ids: Vec<_> = taken.iter().flat_map(Ready::legs).map(|leg| leg.id).collect();
        let mut stored = self.desk.store.find(&ids).await?.into_iter();
        taken.retain(|ready| {
            ready.legs().filter(|leg| stored.next().flatten().as_ref() != Some(leg)).count() == 0
        });
        self.put_first(taken);
        Err(Stale::Conflict)
    }

    fn put_first(&self, ready: Vec<Ready>) {
        let mut outbox = self.desk.outbox.lock();
        ready.into_iter().rev().for_each(|ready| outbox.push_front(ready));
    }
}
