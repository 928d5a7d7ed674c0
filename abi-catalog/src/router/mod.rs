//! Buying from the catalog: a quote, and then either a purchase or an execution.

mod books;
mod execute;
mod forward;
mod purchase;
mod quote;

use std::sync::Arc;

use abi_core::{B256, Commit, StoreError, Transfer, digest, totals::Tally};
use abi_x402::{
    settlement::{Purpose, Settlement, Settler, Standing},
    wire::ExactPayload,
};
pub use books::reissue_refund;
pub use execute::Execution;

use crate::{
    Catalog, Error,
    intent::{Books, Claim, Intent, IntentId, Leg, Mode},
    listing::{Listing, State},
    report::{IntentState, Pricing},
};

/// The [kind](Purpose::kind) of every settlement of the router.
pub const PURPOSE: &str = "router";

/// Quotes, takes purchases, and passes calls through. Get it from [`Catalog::router`]. Clones are cheap.
#[derive(Clone)]
pub struct Router {
    pub(crate) catalog: Catalog,
}

/// Where an intent stands.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Stage {
    Quoted,
    Expired,
    Pending,
    Failed,
    FeePaid,
    Delivered,
    Settled,
}

fn purpose(intent: &Intent) -> Purpose {
    Purpose::new(PURPOSE, &intent.id.to_string())
}

/// The same however the request was spelled.
fn fingerprint(transfers: &[&Arc<Transfer>]) -> B256 {
    let parts: Vec<_> =
        transfers.iter().map(|it| serde_json::to_vec(it).unwrap_or_default()).collect();
    digest(parts.iter().map(Vec::as_slice))
}

impl Router {
    fn settler(&self) -> &Settler {
        &self.catalog.0.settler
    }

    /// What the buyer signed, if it is that leg of the intent.
    fn leg(
        &self,
        intent: &Intent,
        leg: Leg,
        payload: Option<&ExactPayload>,
    ) -> Result<Arc<Transfer>, Error> {
        let wrong =
            |what: &str| Error::InvalidPayment(format!("its {} leg {what}", <&str>::from(leg)));
        let transfer =
            self.settler().read(&intent.asset, payload.ok_or_else(|| wrong("is missing"))?);
        let transfer = transfer
            .map_err(|refusal| wrong(&format!("is unreadable: {refusal} ({})", refusal.code())))?;
        let terms = if leg == Leg::Seller {
            (intent.seller, intent.price)
        } else {
            (intent.marketplace, intent.split().fee)
        };
        if transfer.nonce != intent.nonce(leg) {
            Err(wrong("needs the nonce or the memo that this intent's quote gave"))
        } else if (transfer.to, transfer.amount) != terms {
            Err(wrong("needs the payTo and the amount that the quote gave"))
        } else {
            Ok(Arc::new(transfer))
        }
    }

    async fn intent(&self, id: &str) -> Result<Intent, Error> {
        let id: IntentId = id.parse().map_err(|_| Error::NotFound("intent"))?;
        self.catalog.store().intents(&[id]).await?.pop().flatten().ok_or(Error::NotFound("intent"))
    }

    /// Stores what `change` makes of an intent, as that is by then.
    async fn amend(
        &self,
        mut intent: Intent,
        change: impl Fn(&mut Intent) -> Result<(), Error>,
    ) -> Result<Intent, Error> {
        loop {
            let mut next = intent.clone();
            change(&mut next)?;
            if next == intent {
                return Ok(intent);
            }
            next.version += 1;
            let tallies = Tally::between(intent.totals(), next.totals());
            if self.catalog.store().put_intent(&next, &tallies).await? == Commit::Applied {
                return Ok(next);
            }
            let version = intent.version;
            intent = self.intent(&intent.id.to_string()).await?;
            // Then it was the key that another intent has.
            if intent.version == version {
                return Err(Error::IdempotencyConflict);
            }
        }
    }

    /// Whether the listing may still be sold on the intent's terms.
    fn check_terms(&self, intent: &Intent, listing: &Listing) -> Result<(), Error> {
        if self.catalog.now() >= intent.expires_at {
            return Err(Error::QuoteExpired);
        }
        let has_terms = listing
            .price
            .as_ref()
            .is_some_and(|it| it.amount == intent.price && it.currency.name == intent.currency)
            && listing.payout_address.as_ref().is_some_and(|it| it.parse() == Ok(intent.seller));
        (has_terms && listing.obstacle().is_none()).then_some(()).ok_or(Error::QuoteMismatch)
    }

    /// A removed listing is unavailable here, and not unknown: that is what sends a fee back.
    async fn callable(&self, id: crate::listing::ResourceId) -> Result<Listing, Error> {
        let found = self.catalog.store().listings(&[id]).await?.pop().flatten();
        let listing = found.ok_or(Error::NotFound("resource"))?;
        (listing.state == State::Listed).then_some(listing).ok_or(Error::ResourceUnavailable)
    }

    /// Gives the intent to a payment that has passed every check, and has not been stored yet.
    ///
    /// Its payer may sign again if nothing came of that. The nonces are the same, so only one is ever paid.
    async fn claim(&self, intent: Intent, claim: &Claim) -> Result<Intent, Error> {
        self.amend(intent, |intent| match &intent.claim {
            Some(first) if (first.mode, first.payer) != (claim.mode, claim.payer) => {
                Err(Error::IntentUsed)
            }
            Some(_) => Ok(()),
            None => {
                intent.claim = Some(claim.clone());
                Ok(())
            }
        })
        .await
    }

    /// Whether no payment will be taken for the intent again.
    fn is_over(&self, intent: &Intent, cause: &Error) -> bool {
        match cause {
            Error::QuoteExpired | Error::QuoteMismatch | Error::ResourceUnavailable => true,
            Error::InvalidPayment(_) => self.catalog.now() >= intent.expires_at,
            _ => false,
        }
    }

    /// The settlements of the seller's leg, the fee and the refund. One that failed is checked again.
    async fn legs(&self, intent: &Intent) -> Result<[Option<Settlement>; 3], Error> {
        let Some(proofs) = intent.proofs() else { return Ok(Default::default()) };
        let (settler, network) = (self.settler(), &intent.asset.network);
        let [seller, fee, refund] = proofs.map(|proof| settler.find(network, proof));
        let (seller, fee, refund) = futures_util::future::try_join3(seller, fee, refund).await?;
        Ok(own(intent, [seller, fee, refund]))
    }

    /// What has become of an intent, by the settler's own records.
    pub async fn lookup(&self, id: &str) -> Result<IntentState, Error> {
        let intent = self.intent(id).await?;
        Ok(self.state(&intent, &self.legs(&intent).await?))
    }

    fn stage(&self, intent: &Intent, legs: &[Option<Settlement>; 3]) -> Stage {
        let is_execution = intent.claim.as_ref().is_some_and(|it| it.mode == Mode::Execute);
        match legs[usize::from(is_execution)].as_ref().map(Standing::from) {
            None if self.catalog.now() >= intent.expires_at || intent.is_void => Stage::Expired,
            None => Stage::Quoted,
            Some(Standing::Pending) => Stage::Pending,
            Some(Standing::Unpaid(_)) => Stage::Failed,
            Some(_) if intent.is_void => Stage::Failed,
            Some(_) if intent.delivered.is_some() => Stage::Delivered,
            Some(_) if is_execution => Stage::FeePaid,
            Some(_) => Stage::Settled,
        }
    }

    fn state(&self, intent: &Intent, legs: &[Option<Settlement>; 3]) -> IntentState {
        let named = [Leg::Seller, Leg::Fee, Leg::Refund].into_iter().zip(legs);
        IntentState {
            intent_id: intent.id.into(),
            resource_id: intent.resource.into(),
            status: self.stage(intent, legs).to_string(),
            mode: intent.claim.as_ref().map(|claim| claim.mode),
            payer: intent.claim.as_ref().map(|claim| claim.payer.into()),
            pricing: pricing(intent),
            legs: named
                .filter_map(|(leg, it)| Some((<&str>::from(leg).into(), it.as_ref()?.into())))
                .collect(),
            refund_owed: Books::of(legs, intent.is_void).refund_owed.is_some(),
            idempotent_replay: false,
        }
    }

    /// The transactions of up to `limit` fees that must go back, because their sellers were not paid.
    pub async fn refunds_owed(&self, limit: usize) -> Result<Vec<B256>, StoreError> {
        let owing = self.catalog.store().due_intents(abi_core::Timestamp(u64::MAX), limit).await?;
        Ok(owing.iter().filter_map(|intent| intent.books.refund_owed).collect())
    }
}

/// A nonce that was spent through another product is no leg of this intent.
fn own(intent: &Intent, legs: [Option<Settlement>; 3]) -> [Option<Settlement>; 3] {
    let id = intent.id.to_string();
    legs.map(|leg| leg.filter(|it| *it.purpose.kind == *PURPOSE && it.purpose.subject() == id))
}

fn pricing(intent: &Intent) -> Pricing {
    Pricing::new(
        intent.price,
        intent.asset.decimals,
        Some((&intent.currency, intent.asset.network.as_str())),
    )
}
