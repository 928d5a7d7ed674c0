//! Transfers out of an account that this service holds. They are owed, so none is ever given up for good.

use abi_core::{ProofId, Refusal};

use super::{Settlement, Status, admission::Order, desk::Desk};
use crate::Error;

impl Desk {
    /// See [`Settler::pay_out`](super::Settler::pay_out).
    pub(super) async fn pay_out(
        &self,
        order: &Order<'_>,
        funded_by: Option<ProofId>,
    ) -> Result<Settlement, Error> {
        let old = match self.enqueue(order).await.map(|ticket| ticket.settlement) {
            Ok(known) if known.can_be_resent() => known,
            Err(Error::Refused(Refusal::NonceUsed)) => self.spent_unseen(order, funded_by).await?,
            other => return other,
        };
        let stored = self.replace(&old, old.resent(self.now()), None).await?;
        Ok(stored.unwrap_or(old))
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
