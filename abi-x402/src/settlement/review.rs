//! Asks the chain about payments that are due for it: this is what recovers from every fault.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Commit, Refusal, Timestamp,
    chain::{Need, Plan},
};
use futures_util::{StreamExt, stream};

use super::{
    Settlement, Status,
    desk::Desk,
    rules::{Evidence, SentBy},
    write::Step,
};
use crate::Unavailable;

const INTERVAL: Duration = Duration::from_millis(500);
const SHARED_BUSY: Duration = Duration::from_millis(10);
const SHARED_IDLE: Duration = Duration::from_millis(100);
const REVIEWS_AT_ONCE: usize = 512;
/// Searches of the logs are heavy on a node.
pub(super) const TRACES_AT_ONCE: usize = 8;

impl Desk {
    pub(super) async fn run_reviewer(self: Arc<Self>) {
        let mut busy_at = Timestamp(0);
        loop {
            // Whoever judges a queued payment must send it.
            let reviewed = if self.sends() { self.review_due().await } else { Ok(0) };
            match reviewed {
                Ok(0) => {}
                Ok(REVIEWS_AT_ONCE) => continue,
                Ok(_) => busy_at = self.now(),
                Err(error) => {
                    tracing::warn!(network = %self.network, %error, "could not review payments");
                }
            }
            // What other replicas accept shows only in the store.
            let pause = match self.is_shared() && self.sends() {
                true => (self.now().since(busy_at) / 8).clamp(SHARED_BUSY, SHARED_IDLE),
                false => INTERVAL,
            };
            self.clock.timeout(pause, self.wake_reviewer.notified()).await;
        }
    }

    /// Returns how many it got through.
    async fn review_due(&self) -> Result<usize, Unavailable> {
        let due = self.store.due(&self.network, self.now(), REVIEWS_AT_ONCE).await?;
        let reviews = stream::iter(due).map(|due| self.review(due, true));
        let results: Vec<_> = reviews.buffer_unordered(REVIEWS_AT_ONCE).collect().await;
        Ok(results.into_iter().collect::<Result<Vec<_>, _>>()?.len())
    }

    /// Brings one payment up to date with the chain. Unless it `is_due`, only news is stored.
    pub(super) async fn review(
        &self,
        settlement: Settlement,
        is_due: bool,
    ) -> Result<Settlement, Unavailable> {
        if let (Status::Queued, Some((is_lead, other))) =
            (settlement.status, settlement.purpose.link())
        {
            let (Commit::Applied | Commit::Conflict) =
                Box::pin(self.review_leg(&settlement, is_lead, other)).await?;
            return Ok(settlement);
        }
        let mut chain_fee = None;
        let (next, plan) = if settlement.status == Status::Reserved {
            (settlement.given_up(Refusal::NotSent, self.now()), None)
        } else {
            let evidence = self.evidence(&settlement, is_due).await?;
            if !is_due && matches!(evidence, Evidence::Untraced) {
                // It failed once, and may just have been paid: that is no longer a failure.
                return Ok(Settlement { status: Status::Sent, reason: None, ..settlement });
            }
            if let Evidence::Spent { spend, .. } = &evidence {
                chain_fee = self.own_chain_fee(&spend.receipt);
            }
            // With no lane to repair it, a payer's own transaction is repeated until it has a block.
            let is_repeated = self.chain.direct().is_some()
                && settlement.status == Status::Sent
                && matches!(evidence, Evidence::Unspent { plan: Ok(_), .. });
            let (next, plan) = settlement.judged(evidence, self.now());
            (next, plan.or(is_repeated.then(Plan::default)))
        };
        let news = |it: &Settlement| (it.status, it.reason, it.review_at.is_some());
        if !is_due && news(&next) == news(&settlement) {
            return Ok(settlement);
        }
        let (mut step, stored) = Step::one(&settlement, next, plan, self.now());
        let is_mined = |it: &Settlement| it.booked || it.reason == Some(Refusal::Reverted);
        step.change
            .entries
            .extend(chain_fee.filter(|_| is_mined(&stored) && !is_mined(&settlement)));
        match self.write(step).await? {
            Commit::Applied => Ok(stored),
            Commit::Conflict => Ok(self.find(settlement.id).await?.unwrap_or(settlement)),
        }
    }

    /// A payment that is due is judged even if the chain does not answer.
    pub(super) async fn evidence(
        &self,
        settlement: &Settlement,
        is_due: bool,
    ) -> Result<Evidence, Unavailable> {
        self.gather(settlement).await.or_else(|error| {
            tracing::debug!(%error, "could not ask the chain about a payment");
            if is_due { Ok(Evidence::Missing) } else { Err(error) }
        })
    }

    async fn gather(&self, settlement: &Settlement) -> Result<Evidence, Unavailable> {
        let transfer = &settlement.transfer;
        let need = if settlement.attempts > 0 { Need::Rehearsal } else { Need::Plan };
        let finding = self.inspect(self.query(transfer, need)).await?;
        if finding.spent {
            let _permit = self.traces.acquire().await;
            return Ok(match self.chain.trace(transfer, settlement.unspent_height).await {
                Ok(Some(spend)) => {
                    let market = self.market.lock();
                    let sender = match market.sender(spend.receipt.sender) {
                        Some(_) => SentBy::Us,
                        None if self.chain.direct().is_some() => SentBy::Payer,
                        None => SentBy::Stranger,
                    };
                    let is_final = spend.receipt.block.height <= market.status.final_height;
                    Evidence::Spent { spend, sender, is_final }
                }
                Ok(None) => Evidence::Untraced,
                Err(error) => {
                    tracing::warn!(%error, "could not find what spent a nonce");
                    Evidence::Untraced
                }
            });
        }
        if finding.height < settlement.min_height || finding.is_tentative {
            return Ok(Evidence::Missing);
        }
        // Until a block is past its expiry, a node that lags may be hiding that it was paid.
        let is_expiring =
            transfer.is_expired_at(self.now()) && !transfer.is_expired_at(finding.time);
        if is_expiring && settlement.is_exposed() {
            return Ok(Evidence::Missing);
        }
        let plan = match finding.verdict {
            _ if transfer.is_expired_at(self.now()) => Err(Refusal::Expired),
            Ok(plan) => plan.ok_or(Refusal::Simulation),
            Err(reason) => Err(reason),
        };
        Ok(Evidence::Unspent { time: finding.time, plan })
    }
}
