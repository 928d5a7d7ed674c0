//! Transfers out of an account that this service holds. They are owed, so none is ever given up for good.

use std::sync::Arc;

use abi_core::{Commit, ProofId, Refusal, Transfer, chain::ChainError, custody::Vault};

use super::{
    Purpose, Settlement, Settler, Status,
    admission::Order,
    desk::Desk,
    reissue::{self, next_nonce},
    write::Step,
};
use crate::Error;

const FORGOTTEN_ISSUES: usize = 3;

impl Settler {
    /// Sends a transfer out of an account in [custody](super::Config::custody), and does not wait for its
    /// outcome. Unlike a payment, it is sent again after it was released, failed or was reversed.
    ///
    /// If its nonce is spent already, the chain is searched for it from the settlement `funded_by` on.
    pub async fn pay_out(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        funded_by: Option<ProofId>,
    ) -> Result<Settlement, Error> {
        let (desk, order) = self.order(transfer, purpose)?;
        desk.pay_out(&Order { since: desk.now(), ..order }, funded_by).await
    }

    /// Tries again a payout that [`Settler::find`] shows as unpaid. It sends the same bytes, unless
    /// the operator has ordered a [`reissue`](super::reissue).
    pub async fn pay_out_again(
        &self,
        payout: ProofId,
        vault: &dyn Vault,
        funded_by: Option<ProofId>,
    ) -> Result<Settlement, Error> {
        let first = self.store().find(&[payout]).await?.pop().flatten();
        let first = first.ok_or(Refusal::NotSent)?;
        let (desk, mut issues) = (self.desk(&first.transfer.network)?, Vec::new());
        for issue in reissue::issues(&**self.store(), first.clone()).await? {
            issues.push(desk.refreshed(issue).await?);
        }
        let is_unpaid = issues.iter().all(|it| it.reason.is_some());
        let tried = match issues.pop().filter(|_| is_unpaid) {
            Some(last) if last.is_reissued => {
                let Transfer { to, amount, asset, .. } = *last.transfer;
                let asset = desk.chain.assets().iter().find(|it| it.address == asset);
                let signing = vault.sign(
                    asset.ok_or(Refusal::Asset)?,
                    to,
                    amount,
                    next_nonce(last.transfer.nonce),
                );
                let next = signing.await?.into();
                self.pay_out(&next, &first.purpose.reissuing(payout), funded_by).await?
            }
            Some(last) => self.pay_out(&last.transfer, &last.purpose, funded_by).await?,
            None => desk.find(payout).await?.unwrap_or(first),
        };
        Ok(reissue::as_one(&**self.store(), tried).await?)
    }
}

impl Desk {
    async fn pay_out(
        &self,
        order: &Order<'_>,
        funded_by: Option<ProofId>,
    ) -> Result<Settlement, Error> {
        let is_direct = self.chain.direct().is_some();
        if is_direct && let Some(paid) = self.paid_unseen(order, funded_by).await? {
            return Ok(paid);
        }
        let old = match self.enqueue(order).await.map(|ticket| ticket.settlement) {
            Ok(known) if known.can_be_resent() && !(is_direct && known.needs_reissue()) => known,
            Err(Error::Refused(Refusal::NonceUsed)) => match self.find(order.id).await? {
                // Another replica has signed for it first, and only that is ever sent.
                Some(rival) if rival.transfer != *order.transfer => {
                    let is_same = rival.transfer.amount == order.transfer.amount
                        && rival.purpose == *order.purpose;
                    return is_same.then_some(rival).ok_or(Refusal::NonceUsed.into());
                }
                _ => self.spent_unseen(order, funded_by).await?,
            },
            other => return other,
        };
        let stored = self.replace(&old, old.resent(self.now()), None).await?;
        Ok(stored.unwrap_or(old))
    }

    /// A direct chain would take a payout twice, so before its first sending the chain is searched for
    /// one that a database from a backup has forgotten.
    async fn paid_unseen(
        &self,
        order: &Order<'_>,
        funded_by: Option<ProofId>,
    ) -> Result<Option<Settlement>, Error> {
        let (None, Some(funded_by)) = (self.find(order.id).await?, funded_by) else {
            return Ok(None);
        };
        let funding = self.find(funded_by).await?.ok_or(Refusal::NotSent)?;
        // It may have been booked long after its block, since its payer can present it again.
        let since = funding.block.map_or(u64::MAX, |it| it.height).min(funding.unspent_height);
        let final_height = self.market.lock().status.final_height;
        let spend = self.chain.trace(order.transfer, since).await?;
        match spend.map(|it| it.receipt) {
            None => self.refuse_if_reissued(order.transfer, since).await.map(|()| None),
            // If a reorg undid it once it was booked, the bytes just signed would go out beside it.
            Some(receipt) if receipt.block.height > final_height => {
                Err(ChainError::Node("a block that is not final has its memo".into()).into())
            }
            Some(receipt) if receipt.pays(order.transfer) => {
                let blank = order.unsent(0, self.now(), since);
                let (mut step, paid) = Step::one(&blank, blank.paid(&receipt), None, self.now());
                step.change.entries.extend(self.own_chain_fee(&receipt));
                Ok((self.write(step).await? == Commit::Applied).then_some(paid))
            }
            Some(_) => Err(Refusal::NonceUsed.into()),
        }
    }

    /// The database may have forgotten that the transfer expired, and that a later issue was paid.
    async fn refuse_if_reissued(&self, transfer: &Transfer, since: u64) -> Result<(), Error> {
        let mut later = transfer.clone();
        for _ in 0..FORGOTTEN_ISSUES {
            later.nonce = next_nonce(later.nonce);
            if self.chain.trace(&later, since).await?.is_some() {
                return Err(Refusal::NonceUsed.into());
            }
        }
        Ok(())
    }

    /// What to hand to a review when the nonce is spent and no transaction of ours is on record: a
    /// node has broadcast what it was only asked about, or the database is from a backup.
    async fn spent_unseen(
        &self,
        order: &Order<'_>,
        funded_by: Option<ProofId>,
    ) -> Result<Settlement, Error> {
        let version = match self.recall(order).await? {
            None => 0,
            Some(known) if known.status == Status::Released => known.version,
            Some(_) => return Err(Refusal::NonceUsed.into()),
        };
        let funding = self.find(funded_by.ok_or(Refusal::NonceUsed)?).await?;
        let Settlement { accepted_at, unspent_height, .. } = funding.ok_or(Refusal::NonceUsed)?;
        Ok(order.unsent(version, accepted_at, unspent_height))
    }
}
