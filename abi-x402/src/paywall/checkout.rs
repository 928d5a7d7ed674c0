//! Work, store, settle. Each step is stored before the next, so that a retry carries on from
//! wherever the last attempt ended.

use std::time::Duration;

use abi_core::{Timestamp, Transfer};

use super::{Answer, Charge, Denial, Goods, Paywall, Sale, Sold, Stage, Terms, Work, order::Order};
use crate::{Echo, Unavailable, turns::Turn, wire::SettleResponse};

/// The time beyond the work's own for which a sale counts as being worked on.
pub(super) const BUSY_MARGIN: Duration = Duration::from_secs(5);

/// A sale whose payment is reserved or was taken earlier. Other requests with that payment wait
/// for as long as this lives.
pub struct Checkout {
    pub(super) paywall: Paywall,
    pub(super) terms: Terms,
    pub(super) sale: Sale,
    pub(super) order: Order,
    pub(super) transfer: Transfer,
    pub(super) opened_at: Timestamp,
    /// Whether an earlier attempt may have had the payment settled.
    pub(super) asked_before: bool,
    /// Whether the buyer holds a key, and so may be given the answer more than once.
    pub(super) may_repeat: bool,
    pub(super) _turn: Turn,
}

impl Checkout {
    /// Runs `work` if no earlier attempt has left an answer, and takes the payment. `work` learns
    /// the transfer that pays for it.
    ///
    /// Run this to its end even if the buyer hangs up, so that work is not left unpaid. Call
    /// [`Sold::deliver`] only while the buyer is still there.
    pub async fn complete<R, F: Future<Output = Work<R>>>(
        mut self,
        work: impl FnOnce(Transfer) -> F,
    ) -> Result<Sold<R>, Denial> {
        let is_due = match self.sale.stage {
            Stage::Open => true,
            // Work that is paid for first cannot be undone, so it never begins twice.
            Stage::Working => !self.terms.settle_first,
            Stage::Answered | Stage::Delivered => false,
        };
        let mut fresh = None;
        if is_due {
            self.begin().await?;
            let working = work(self.transfer.clone());
            match self.paywall.clock.timeout(self.terms.work_time, working).await {
                Some(done) if done.succeeded || self.terms.settle_first => {
                    self.keep(done.copy.as_ref()).await?;
                    fresh = Some(done.response);
                }
                None if self.terms.settle_first => {
                    self.keep(None).await?;
                    return Err(Denial::TimedOut(Some(self.charge().await?.into())));
                }
                failed => {
                    self.abandon().await;
                    return failed.map(|it| Sold::free(it.response)).ok_or(Denial::TimedOut(None));
                }
            }
        }

        let receipt = self.charge().await?;
        let goods = match fresh {
            Some(response) => Goods::Fresh(response),
            None => match self.paywall.store.answer(self.sale.id).await? {
                Some(answer) => Goods::Stored(answer),
                None => return Err(Denial::NotKept(receipt.into())),
            },
        };
        Ok(Sold::paid(goods, self, receipt))
    }

    async fn begin(&mut self) -> Result<(), Denial> {
        // A retry may differ in a header on which the price depends.
        if !self.terms.is_covered_by(&self.transfer) {
            return Err(Denial::OtherRequest);
        }
        if self.terms.settle_first && self.sale.charge == Charge::NotAsked {
            self.sale.charge = Charge::Asked;
            self.save_or_release(None).await?;
        }
        if self.sale.charge != Charge::NotAsked {
            self.charge().await?;
        }
        self.sale.stage = Stage::Working;
        self.sale.busy_until = self.paywall.clock.now() + self.terms.work_time + BUSY_MARGIN;
        self.save_or_release(None).await
    }

    async fn keep(&mut self, copy: Option<&Answer>) -> Result<(), Denial> {
        if self.sale.charge != Charge::NotAsked {
            self.sale.stage = Stage::Answered;
            // The answer is the buyer's, whether or not a copy can be kept.
            let _ = self.paywall.save(&mut self.sale, copy).await;
            return Ok(());
        }
        // With no copy, an answer that this request does not deliver has to be made again.
        self.sale.stage = if copy.is_some() { Stage::Answered } else { Stage::Open };
        self.sale.charge = Charge::Asked;
        self.save_or_release(copy).await
    }

    async fn abandon(&mut self) {
        self.sale.stage = Stage::Open;
        if self.sale.charge == Charge::NotAsked {
            self.sale.name = None;
            self.paywall.cashier.release(&self.order.payment).await;
        }
        let _ = self.paywall.save(&mut self.sale, None).await;
    }

    /// Settles the payment unless that is known to be done.
    async fn charge(&mut self) -> Result<SettleResponse, Denial> {
        let Order { payment, settle_key } = &self.order;
        if let Charge::Paid(transaction) = &self.sale.charge {
            return Ok(Echo::of(payment).paid(Some(transaction)));
        }
        let unknown = |transaction| {
            let pending = SettleResponse { transaction, ..Echo::of(payment).pending(None) };
            Denial::Unknown(pending.into())
        };
        let response = match self
            .paywall
            .cashier
            .settle(payment, &settle_key.to_string(), self.opened_at)
            .await
        {
            Ok(response) => response,
            Err(error @ Unavailable::RateLimited(_)) => return Err(error.into()),
            Err(error) => {
                tracing::warn!(%error, "the outcome of a payment is unknown");
                return Err(unknown(String::new()));
            }
        };
        if response.success {
            // Stored at once: a facilitator that keeps no records will not say so again.
            self.sale.charge = Charge::Paid(response.transaction.clone());
            let _ = self.paywall.save(&mut self.sale, None).await;
            return Ok(Echo::of(payment).paid(Some(response.transaction)));
        }
        let is_doubtful = self.asked_before || may_have_been_sent(&response);
        if response.is_pending() || (is_doubtful && !response.is_conclusive()) {
            return Err(unknown(response.transaction));
        }
        if self.sale.name.take().is_some() {
            let _ = self.paywall.save(&mut self.sale, None).await;
        }
        Err(Denial::Declined(response.into()))
    }

    /// If another request has won this very sale, the reservation stays, since it serves that one.
    async fn save_or_release(&mut self, answer: Option<&Answer>) -> Result<(), Denial> {
        let saved = self.paywall.save(&mut self.sale, answer).await;
        let is_needed = match saved {
            Ok(()) => true,
            Err(Denial::InUse) => !matches!(self.paywall.store.sale(self.sale.id).await, Ok(None)),
            Err(_) => false,
        };
        if !is_needed {
            self.paywall.cashier.release(&self.order.payment).await;
        }
        saved
    }
}

/// Other facilitators report these as failures when one RPC reply is lost.
fn may_have_been_sent(failure: &SettleResponse) -> bool {
    let is_vague = |reason: &str| {
        ["unexpected", "transaction_failed", "transaction_state"]
            .iter()
            .any(|it| reason.contains(it))
    };
    !failure.transaction.is_empty() || failure.error_reason.as_deref().is_none_or(is_vague)
}
