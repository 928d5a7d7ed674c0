//! Chooses a resource, and reserves its terms.

use abi_core::Commit;
use abi_x402::{
    Unavailable,
    wire::{PaymentRequirements, split_scheme},
};
use serde_json::json;

use super::{Router, pricing};
use crate::{
    Error,
    index::{EXECUTABLE, ONLINE, Order, PURCHASABLE},
    intent::{Books, Intent, IntentId, Leg},
    listing::{Listing, ResourceId},
    report::RouteQuote,
    request::Wanted,
    service::browsing::Query,
};

const NOTE: &str = "Use this intent either to purchase or to execute, never both. A purchase pays both legs and calls nothing, \
    so it serves only a seller who looks the intent up. Any other x402 seller wants execute: pay the fee leg alone, and \
    bring the seller's own payment.";

impl Router {
    /// Quotes the best resource that fits every constraint and has all of the capability's words: by its
    /// score, and then by its price. Nothing is charged.
    pub async fn quote(&self, wanted: &Wanted) -> Result<RouteQuote, Error> {
        let catalog = &self.catalog;
        let query = catalog.query(wanted, 5, 10)?;
        let mut query =
            Query { order: query.order.or(Some(Order::Score)), is_lenient: false, ..query };
        let flags = [
            (PURCHASABLE, true),
            (ONLINE, wanted.online_only != Some(false)),
            (EXECUTABLE, wanted.executable_only == Some(true)),
        ];
        query.filter.flags = flags
            .into_iter()
            .filter(|(_, is_wanted)| *is_wanted)
            .fold(query.filter.flags, |all, (flag, _)| all | flag);
        let ids = match &wanted.resource_id {
            Some(id) => vec![id.parse().map_err(|error| Error::bad("resource_id", error))?],
            None => catalog.find(&query).await?.0,
        };
        let mut listings = catalog.fitting(&ids, &query.filter).await?;
        listings.retain(|it| self.terms(it).is_some());
        let Some((best, intent)) = listings.first().and_then(|it| Some((it, self.terms(it)?)))
        else {
            return Err(self.why_no_match(wanted, &ids).await);
        };
        let executable = best.has_live_recipient();
        let mut alternatives = catalog.shown(listings).await?;
        if catalog.store().put_intent(&intent, &[]).await? == Commit::Conflict {
            return Err(Unavailable::Overloaded.into());
        }
        Ok(RouteQuote {
            intent_id: intent.id.into(),
            expires_at: intent.expires_at.seconds(),
            resource: alternatives.remove(0),
            pricing: pricing(&intent),
            payment_requirements: self.requirements(&intent),
            executable,
            note: NOTE.into(),
            alternatives,
        })
    }

    async fn why_no_match(&self, wanted: &Wanted, ids: &[ResourceId]) -> Error {
        let currency = match (&wanted.resource_id, ids, &wanted.asset) {
            (Some(_), [id], _) => {
                self.catalog.listing(*id).await.ok().and_then(|it| Some(it.price?.currency))
            }
            (.., Some(asset)) => self.catalog.currency(asset).ok().cloned(),
            _ => None,
        };
        currency
            .filter(|it| self.catalog.lane(it).is_none())
            .map_or(Error::NoMatch, |it| Error::NoLane(it.name))
    }

    fn terms(&self, listing: &Listing) -> Option<Intent> {
        let (catalog, price) = (&self.catalog, listing.price.as_ref()?);
        let (lane, now) = (catalog.lane(&price.currency)?, catalog.now());
        Some(Intent {
            id: IntentId::new(now),
            version: 1,
            resource: listing.id,
            currency: lane.name.clone(),
            asset: lane.asset.clone(),
            seller: listing
                .payout_address
                .as_ref()?
                .parse()
                .ok()
                .filter(|it| !catalog.is_reserved(&price.currency, *it))?,
            price: price.amount,
            marketplace: lane.vault.account(),
            expires_at: now + catalog.0.config.quote_life,
            claim: None,
            books: Books::default(),
            due_at: None,
            busy_until: None,
            delivered: None,
            is_void: false,
        })
    }

    pub(super) fn requirements(&self, intent: &Intent) -> PaymentRequirements {
        let (asset, split) = (&intent.asset, intent.split());
        let signing = self.settler().signing_terms(&asset.network);
        let binding = if signing.is_some() { "memo" } else { "nonce" };
        let leg = |leg, pay_to, amount| json!({ "payTo": pay_to, "amount": amount, binding: intent.nonce(leg) });
        let mut extra = signing
            .map_or_else(|| json!({ "name": asset.name, "version": asset.version }), Into::into);
        extra["intentId"] = json!(intent.id);
        extra["legs"] = json!({ "seller": leg(Leg::Seller, intent.seller, split.seller), "fee": leg(Leg::Fee, intent.marketplace, split.fee) });
        PaymentRequirements {
            scheme: split_scheme(&asset.network).into(),
            network: asset.network.to_string(),
            amount: Some(split.total.into()),
            asset: asset.address.into(),
            pay_to: intent.seller.into(),
            max_timeout_seconds: Some(self.catalog.0.config.quote_life.as_secs()),
            extra: extra.as_object().cloned(),
            ..PaymentRequirements::default()
        }
    }
}
