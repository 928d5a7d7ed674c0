//! Every change of a settlement's state, as plain functions of the state, the evidence and the time.

use std::time::Duration;

use abi_core::{
    B256, Refusal, Timestamp,
    chain::{Plan, Receipt, Spend},
};

use super::{Settlement, Status};

/// A payment that could not be sent in this time is released. Callers wait longer than this, so
/// that they hear "not sent" and not "pending".
const SEND_WITHIN: Duration = Duration::from_secs(20);
/// An older plan is checked against the chain again before it is sent.
const PLAN_LIFE: Duration = Duration::from_secs(3);
const ASK_AGAIN: Duration = Duration::from_millis(500);
const WATCH_INTERVAL: Duration = Duration::from_secs(15);
/// A reorg can put an expired payment into an earlier block, so the watch outlasts finality.
const WATCH_PAST_EXPIRY: Duration = Duration::from_mins(30);
/// How far a block's time may trail our clock.
const CLOCK_SKEW: Duration = Duration::from_secs(15);
const MAX_ATTEMPTS: u8 = 3;

/// What the chain says of a payment.
#[derive(Debug)]
pub(super) enum Evidence {
    /// The node failed, or is too far behind to know.
    Missing,
    /// The nonce is unspent in a block of that time.
    Unspent { time: Timestamp, plan: Result<Plan, Refusal> },
    /// The nonce is spent, and the logs do not yet show by what.
    Untraced,
    /// The nonce was spent by this.
    Spent { spend: Spend, sender: SentBy, is_final: bool },
}

/// Whose transaction spent a nonce.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SentBy {
    Us,
    /// It names this payment's purpose, so it does not matter when it was sent.
    Payer,
    Stranger,
}

impl Settlement {
    /// Whether its signature may be public, so that anyone could still make it move money.
    pub(super) fn is_exposed(&self) -> bool {
        self.transaction.is_some()
    }

    fn with(&self, status: Status, review_at: Option<Timestamp>) -> Self {
        Self { status, review_at, reason: None, block: None, ..self.clone() }
    }

    fn reviewed_at(&self, time: Timestamp) -> Self {
        Self { review_at: Some(time), ..self.clone() }
    }

    fn next_watch(&self, now: Timestamp) -> Timestamp {
        now + WATCH_INTERVAL.max(now.since(self.accepted_at) / 2)
    }

    pub(super) fn reserved(&self, until: Timestamp) -> Self {
        Self { deadline: until, ..self.with(Status::Reserved, Some(until)) }
    }

    /// Ordered to be sent: at once if there is a plan, else after a review.
    pub(super) fn queued(&self, has_plan: bool, now: Timestamp) -> Self {
        let review_at = if has_plan { now + PLAN_LIFE } else { now };
        Self { deadline: now + SEND_WITHIN, ..self.with(Status::Queued, Some(review_at)) }
    }

    pub(super) fn sent(&self, transaction: B256, now: Timestamp) -> Self {
        Self {
            transaction: Some(transaction),
            attempts: self.attempts.saturating_add(1),
            ..self.with(Status::Sent, Some(now + WATCH_INTERVAL))
        }
    }

    /// A rider whose lead is on its way.
    pub(super) fn waiting(&self, now: Timestamp) -> Self {
        self.reviewed_at(now + WATCH_INTERVAL)
    }

    pub(super) fn paid(&self, receipt: &Receipt) -> Self {
        Self {
            transaction: Some(receipt.transaction),
            block: Some(receipt.block),
            booked: true,
            ..self.with(Status::Settled, None)
        }
    }

    /// Its slot was used up by `height` with no proof of payment. Only a transaction of ours that
    /// was `mined` counts against it.
    pub(super) fn unproven(&self, height: u64, mined: bool, now: Timestamp) -> Self {
        Self {
            min_height: self.min_height.max(height),
            attempts: self.attempts.saturating_sub(u8::from(!mined)),
            ..self.with(Status::Queued, Some(now))
        }
    }

    /// Its block at `height` was replaced. It stays booked until it proves impossible to resend.
    pub(super) fn orphaned(&self, height: u64, now: Timestamp) -> Self {
        Self { min_height: height, attempts: 0, ..self.with(Status::Queued, Some(now)) }
    }

    /// Whether it was sent in vain, and its nonce is still free.
    pub(super) fn can_be_resent(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Reversed)
            && self.reason != Some(Refusal::NonceUsed)
    }

    pub(super) fn resent(&self, now: Timestamp) -> Self {
        Self { attempts: 0, ..self.queued(false, now) }
    }

    pub(super) fn finalized(&self) -> Self {
        Self { status: Status::Final, ..self.clone() }
    }

    pub(super) fn given_up(&self, reason: Refusal, now: Timestamp) -> Self {
        let status = match (self.is_exposed(), self.booked || self.status == Status::Reversed) {
            (false, _) => Status::Released,
            (true, false) => Status::Failed,
            (true, true) => Status::Reversed,
        };
        let review_at = self.is_exposed().then(|| now + WATCH_INTERVAL);
        Self { reason: Some(reason), booked: false, deadline: now, ..self.with(status, review_at) }
    }

    /// Never to be sent from here, though its payer may have sent it.
    pub(super) fn declined(&self, now: Timestamp) -> Self {
        self.given_up(Refusal::NotSent, now).reviewed_at(now)
    }

    /// The next state of a queued, sent, failed or reversed payment, and the plan to send it by.
    pub(super) fn judged(&self, evidence: Evidence, now: Timestamp) -> (Self, Option<Plan>) {
        let too_late = self.status == Status::Queued && !self.is_exposed() && now >= self.deadline;
        let next = match (self.status, evidence) {
            (_, Evidence::Spent { spend, sender, is_final }) => {
                // A lagging node can hide that the payment was made before it came to us.
                let for_us = (sender != SentBy::Stranger && self.is_exposed())
                    || self.booked
                    || spend.time + CLOCK_SKEW >= self.accepted_at;
                if for_us && spend.receipt.pays(&self.transfer) {
                    self.paid(&spend.receipt)
                } else {
                    // A reorg could still put our transaction before that one.
                    let review_at = (self.is_exposed() && !is_final).then(|| self.next_watch(now));
                    let is_own = sender == SentBy::Payer;
                    let reason = if is_own { Refusal::Reverted } else { Refusal::NonceUsed };
                    Self { review_at, ..self.given_up(reason, now) }
                }
            }
            (Status::Queued, Evidence::Unspent { plan: Err(reason), .. }) => {
                self.given_up(reason, now)
            }
            (_, Evidence::Missing | Evidence::Unspent { .. }) if too_late => {
                self.given_up(Refusal::NotSent, now)
            }
            (Status::Queued, Evidence::Unspent { plan: Ok(mut plan), .. }) => {
                // The last attempt goes alone. What had to go alone anyway gets one fewer.
                let last_attempt = self.attempts >= MAX_ATTEMPTS - 1;
                if self.attempts >= MAX_ATTEMPTS || (last_attempt && plan.alone) {
                    self.given_up(Refusal::Reverted, now)
                } else {
                    plan.alone |= last_attempt;
                    return (self.reviewed_at(now + PLAN_LIFE), Some(plan));
                }
            }
            (Status::Sent, Evidence::Unspent { time, plan })
                if self.transfer.is_expired_at(time) || matches!(plan, Err(Refusal::Expired)) =>
            {
                self.given_up(Refusal::Expired, now)
            }
            (Status::Sent, Evidence::Unspent { .. }) => self.reviewed_at(now + WATCH_INTERVAL),
            (_, Evidence::Unspent { time, .. }) => {
                let settled_past = time.0.saturating_sub(WATCH_PAST_EXPIRY.as_millis() as u64);
                let over = self.transfer.is_expired_at(Timestamp(settled_past));
                Self { review_at: (!over).then(|| self.next_watch(now)), ..self.clone() }
            }
            (_, Evidence::Missing | Evidence::Untraced) => {
                let pause = (now.since(self.accepted_at) / 16).clamp(ASK_AGAIN, WATCH_INTERVAL);
                self.reviewed_at(now + pause)
            }
        };
        (next, None)
    }
}
