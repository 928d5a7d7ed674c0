//! What a product needs where payers sign whole transactions, and may send them themselves.

use std::sync::Arc;

use abi_core::{Account, Amount, Asset, Network, Refusal, Transfer, chain::Need};
use futures_util::future::try_join_all;

use super::{Purpose, Settlement, Settler, admission::Examined, desk::MAX_IN_FLIGHT, write::Step};
use crate::{
    Error, Unavailable,
    wire::{ExactPayload, Object},
};

impl Settler {
    /// What a payer needs to sign a whole transaction on that network. `None` where payers sign less.
    pub fn signing_terms(&self, network: &Network) -> Option<Object> {
        Some(self.desk(network).ok()?.chain.direct()?.signing_terms())
    }

    /// What a payer has signed, if it was for that asset. Neither the signature nor the chain is consulted.
    pub fn read(&self, asset: &Asset, payload: &ExactPayload) -> Result<Transfer, Refusal> {
        match self.desk(&asset.network).ok().and_then(|desk| desk.chain.direct()) {
            Some(chain) => chain.read(&payload.transaction()?),
            None => payload.transfer(asset.network.clone(), asset.address),
        }
    }

    /// Turns a payment or a [pair](Settler::settle_pair) away, and never sends it. If its payer may have
    /// sent it, it is stored as failed, so that whatever arrives is booked and joins the feed.
    ///
    /// `gate` runs before anything is stored. Its error stops that.
    pub async fn decline<E: From<Unavailable>>(
        &self,
        payment: &Arc<Transfer>,
        rider: Option<&Arc<Transfer>>,
        purpose: &Purpose,
        gate: impl Future<Output = Result<(), E>>,
    ) -> Result<(), E> {
        let legs = match rider {
            Some(rider) => vec![
                (payment, purpose.linked(true, rider.id())),
                (rider, purpose.linked(false, payment.id())),
            ],
            None => vec![(payment, purpose.clone())],
        };
        let (mut step, mut is_live) = (Step::default(), false);
        let Some(desk) = self.desk(&payment.network).ok().filter(|it| it.chain.direct().is_some())
        else {
            return Ok(());
        };
        for (transfer, purpose) in &legs {
            let Ok((_, order)) = self.order(transfer, purpose) else { return Ok(()) };
            match desk.examine(&order, Need::Verdict, desk.now()).await {
                Ok(Examined::Payable(_)) => is_live = true,
                Err(Error::Refused(
                    Refusal::InsufficientFunds | Refusal::Expired | Refusal::Reverted,
                )) => {}
                Err(Error::Unavailable(cause)) => return Err(cause.into()),
                Ok(Examined::Known(_)) | Err(Error::Refused(_)) => return Ok(()),
            }
            let (final_height, now) = (desk.market.lock().status.final_height, desk.now());
            let blank = desk.exposed(order.unsent(0, now, final_height));
            step.put(&blank, blank.declined(now), now);
        }
        if is_live {
            desk.quotas.lock().take(payment.from, desk.now()).map_err(Unavailable::RateLimited)?;
            gate.await?;
            // After a conflict, another request has stored it.
            let _ = desk.write(step).await?;
        }
        Ok(())
    }

    /// Whether its payer has sent it, and a block has it.
    pub async fn has_arrived(&self, transfer: &Arc<Transfer>) -> Result<bool, Unavailable> {
        let direct = self.desk(&transfer.network).ok().filter(|it| it.chain.direct().is_some());
        let Some(desk) = direct.filter(|it| it.chain.authenticate(transfer).is_ok()) else {
            return Ok(false);
        };
        let finding = desk.inspect(desk.query(transfer, Need::Verdict)).await?;
        Ok(finding.spent && finding.verdict.is_ok())
    }

    /// What `account` would hold without the transfers that are in a block and not booked yet.
    pub async fn booked_balance(&self, asset: &Asset, account: Account) -> Result<Amount, Error> {
        // In this order, a block that comes meanwhile can only make it less.
        let left = self.unbooked(asset, |it| it.from == account).await?;
        let balance = self.balance(asset, account).await?;
        let arrived = self.unbooked(asset, |it| it.to == account).await?;
        Ok(balance.saturating_add(left).saturating_sub(arrived))
    }

    /// What such transfers have moved, and cost their payers. One that has reverted moves nothing.
    async fn unbooked(
        &self,
        asset: &Asset,
        is_meant: impl Fn(&Transfer) -> bool,
    ) -> Result<Amount, Error> {
        let desk = self.desk(&asset.network)?;
        let mut pending = self.store().in_flight(&asset.network, MAX_IN_FLIGHT).await?;
        pending.retain(|it| is_meant(&it.transfer) && !it.booked);
        let findings =
            pending.iter().map(|it| desk.inspect(desk.query(&it.transfer, Need::Verdict)));
        let findings = pending.iter().zip(try_join_all(findings).await?);
        let moved = findings.filter(|(_, finding)| finding.spent && finding.verdict.is_ok());
        Ok(moved
            .map(|(Settlement { transfer, .. }, finding)| match self.is_in_custody(transfer.from) {
                true => transfer.amount.saturating_add(finding.fee),
                false => transfer.amount,
            })
            .sum())
    }
}
