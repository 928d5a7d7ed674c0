//! Keeps the intents in step with the ledger, and sends back a fee whose seller was not paid.

use std::{collections::BTreeSet, time::Duration};

use abi_core::{Commit, StoreError, Timestamp, Transfer, chain::ChainError, totals::Tally};
use abi_x402::{
    Unavailable,
    settlement::{self, Settlement, Standing, find_as_one},
};
use futures_util::{
    FutureExt,
    future::{join, join_all},
};

use super::{PURPOSE, Router, own, purpose};
use crate::{
    Error, Store,
    intent::{Books, Intent, IntentId, Leg},
};

const PAGE: usize = 256;
const TICK: Duration = Duration::from_secs(5);
const REFUND_PAUSE: Duration = Duration::from_secs(60);
/// An expired quote is kept this long, so that its buyer hears that and not that it is unknown.
const KEEP_EXPIRED_MS: u64 = 60 * 60 * 1000;
const PRUNED_AT_ONCE: usize = 8192;

impl Router {
    pub(crate) async fn keep_books(self) {
        let settler = self.settler();
        let hearing = settler.follow(PURPOSE, |news| self.hear(news).boxed());
        join(hearing.boxed(), settler.repeat(TICK, || self.tick().boxed()).boxed()).await;
    }

    async fn hear(&self, news: Vec<Settlement>) -> Result<(), Error> {
        let ids = BTreeSet::<IntentId>::from_iter(
            news.iter().filter_map(|it| it.purpose.subject().parse().ok()),
        );
        self.reconcile(ids.into_iter().collect()).await
    }

    async fn tick(&self) -> Result<bool, Error> {
        let (store, now) = (self.catalog.store(), self.catalog.now());
        let due = store.due_intents(now, PAGE).await?;
        self.reconcile(due.iter().map(|it| it.id).collect()).await?;
        store
            .prune_intents(Timestamp(now.0.saturating_sub(KEEP_EXPIRED_MS)), PRUNED_AT_ONCE)
            .await?;
        Ok(false)
    }

    async fn reconcile(&self, mut ids: Vec<IntentId>) -> Result<(), Error> {
        while !ids.is_empty() {
            let mut intents: Vec<Intent> =
                self.catalog.store().intents(&ids).await?.into_iter().flatten().collect();
            intents.retain(|intent| intent.claim.is_some());
            let proofs: Vec<_> = intents.iter().filter_map(Intent::proofs).flatten().collect();
            let found = find_as_one(&**self.settler().store(), &proofs).await?;
            let mut steps = Vec::new();
            for (intent, legs) in intents.into_iter().zip(found.as_chunks::<3>().0) {
                let legs = own(&intent, legs.clone());
                steps.push(self.book(intent, legs));
            }
            ids = join_all(steps)
                .await
                .into_iter()
                .filter_map(Result::transpose)
                .collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    /// Returns the intent's id if another write came first.
    async fn book(
        &self,
        old: Intent,
        legs: [Option<Settlement>; 3],
    ) -> Result<Option<IntentId>, StoreError> {
        let (books, now) = (Books::of(&legs, old.is_void), self.catalog.now());
        let is_final = |leg: &Settlement| Standing::from(leg).is_final();
        // Finality changes nothing in the books, and would cost each purchase one more write.
        let is_idle = books.refund_owed.is_none()
            && old.due_at.is_none()
            && (books.seen == old.books.seen
                || legs.iter().flatten().all(is_final)
                    && Books { seen: old.books.seen, ..books.clone() } == old.books);
        if is_idle || books.seen < old.books.seen {
            return Ok(None);
        }
        let due_at = books
            .refund_owed
            .map(|_| old.due_at.filter(|at| *at > now).unwrap_or(now + REFUND_PAUSE));
        let new = Intent { version: old.version + 1, books, due_at, ..old.clone() };
        if self
            .catalog
            .store()
            .put_intent(&new, &Tally::between(old.totals(), new.totals()))
            .await?
            == Commit::Conflict
        {
            return Ok(Some(old.id));
        }
        let [_, fee, refund] = legs;
        // A refund that has failed is tried again only when it is due, or it would be at once and for ever.
        let is_due = refund.is_none() || old.due_at.is_none_or(|at| at <= now);
        if let Some(fee) =
            fee.filter(|it| new.books.refund_owed.is_some() && is_final(it) && is_due)
            && let Err(error) = self.refund(&new, &fee, refund).await
        {
            tracing::error!(intent = %new.id, %error, "a fee could not be sent back; if it has expired, see abi ops reissue");
        }
        Ok(None)
    }

    async fn refund(
        &self,
        intent: &Intent,
        fee: &Settlement,
        known: Option<Settlement>,
    ) -> Result<(), abi_x402::Error> {
        let (settler, Intent { asset, marketplace, .. }) = (self.settler(), intent);
        let lane = self
            .catalog
            .0
            .lanes
            .iter()
            .find(|it| it.asset == *asset && it.vault.account() == *marketplace);
        let missing = ChainError::Signer(format!("this server has no key for {marketplace}"));
        let vault = &*lane.ok_or(Unavailable::from(missing))?.vault;
        let sent = match known {
            Some(known) => settler.pay_out_again(known.id, vault, Some(fee.id)).await?,
            None => {
                let Transfer { from, amount, .. } = *fee.transfer;
                let signing = vault.sign(asset, from, amount, intent.nonce(Leg::Refund));
                let transfer = signing.await.map_err(Unavailable::from)?.into();
                settler.pay_out(&transfer, &purpose(intent), Some(fee.id)).await?
            }
        };
        sent.reason.map_or(Ok(()), |reason| Err(reason.into()))
    }
}

/// Has an intent's expired refund signed afresh, and says whether it has one. Read [`settlement::reissue`] first.
pub async fn reissue_refund(
    store: &dyn Store,
    settlements: &dyn settlement::Store,
    id: IntentId,
) -> Result<bool, Error> {
    let intent = store.intents(&[id]).await?.pop().flatten().ok_or(Error::NotFound("intent"))?;
    let Some([.., refund]) = intent.proofs() else { return Ok(false) };
    Ok(settlement::reissue(settlements, refund).await?)
}
