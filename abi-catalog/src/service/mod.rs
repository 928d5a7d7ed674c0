//! The catalog's service.

mod bazaar;
pub(crate) mod browsing;
mod listing;
mod probe;
mod providers;
mod scanner;
mod searching;
mod setup;

use std::{collections::HashMap, sync::Arc};

use abi_core::{B256, Commit, StoreError, Timestamp, Transport};
use abi_x402::settlement::Settler;
use parking_lot::{Mutex, RwLock};
pub use providers::VERIFICATION_PATH;
pub use setup::{Config, Lane, Setup};

use crate::{
    Error, Store,
    health::History,
    index::Index,
    intent::sales_key,
    listing::{Currency, Listing, ResourceId, State},
    places::Places,
    report::Resource,
    store::Edit,
    words,
};

const REVISIONS_AT_ONCE: usize = 4096;

/// Lists, scans and finds endpoints. Clones are cheap.
#[derive(Clone)]
pub struct Catalog(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) settler: Settler,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) config: Config,
    /// Those that can be paid here.
    pub(crate) lanes: Vec<Lane>,
    /// One for each lane, and then those that can only be listed.
    pub(crate) currencies: Vec<Currency>,
    index: RwLock<Index>,
    crowds: searching::Crowds,
    scans: Places,
    pub(crate) calls: Places,
    scanned_at: Mutex<Timestamp>,
    /// Why endpoints of the bazaar extension were not listed, and until when that stands.
    rejections: Mutex<HashMap<B256, (String, Timestamp)>>,
}

impl Catalog {
    pub(crate) fn store(&self) -> &dyn Store {
        &*self.0.store
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.0.settler.clock().now()
    }

    /// The bits of the currencies that have lanes.
    pub(crate) fn payable(&self) -> u8 {
        (1 << self.0.lanes.len()) - 1
    }

    pub(crate) fn lane(&self, currency: &Currency) -> Option<&Lane> {
        self.0.lanes.get(self.0.currencies.iter().position(|it| it == currency)?)
    }

    /// Brings the index up to every write that has returned, on any replica.
    async fn catch_up(&self) -> Result<(), StoreError> {
        loop {
            let after = self.0.index.read().change;
            let revisions = self.store().revisions(after, REVISIONS_AT_ONCE).await?;
            if !revisions.is_empty() {
                let mut index = self.0.index.write();
                revisions.iter().for_each(|it| index.apply(it, &self.0.currencies, self.payable()));
            }
            if revisions.len() < REVISIONS_AT_ONCE {
                return Ok(());
            }
        }
    }

    /// Even if it is disabled.
    pub(crate) async fn listing(&self, id: ResourceId) -> Result<Listing, Error> {
        let found = self.store().listings(&[id]).await?.pop().flatten();
        found.filter(|it| it.state != State::Removed).ok_or(Error::NotFound("resource"))
    }

    pub(crate) async fn shown(&self, listings: Vec<Listing>) -> Result<Vec<Resource>, StoreError> {
        let sales = self
            .store()
            .totals(&listings.iter().map(|it| sales_key(it.id)).collect::<Vec<_>>())
            .await?;
        let shown = listings.into_iter().zip(sales).map(|(listing, sales)| {
            let lacks_lane =
                listing.price.as_ref().is_some_and(|it| self.lane(&it.currency).is_none());
            let obstacle = lacks_lane
                .then_some("this marketplace takes no payments in its asset; call it directly")
                .or(listing.obstacle());
            Resource::of(listing, obstacle, sales.count)
        });
        Ok(shown.collect())
    }
}

async fn entry(store: &dyn Store, id: ResourceId) -> Result<(Listing, History), Error> {
    let found = store.entries(&[id]).await?.pop().flatten();
    found.filter(|(listing, _)| listing.state != State::Removed).ok_or(Error::NotFound("resource"))
}

/// Stores what `change` makes of a listing, as that is by then.
async fn revise(
    store: &dyn Store,
    id: ResourceId,
    change: impl Fn(&mut Edit) -> Result<(), Error>,
) -> Result<Edit, Error> {
    loop {
        let (listing, history) = entry(store, id).await?;
        let old_text = (
            listing.name.clone(),
            listing.tags.clone(),
            listing.category,
            listing.description.clone(),
        );
        let mut edit = Edit {
            listing: Listing { version: listing.version + 1, ..listing },
            history,
            words: None,
            details: None,
        };
        change(&mut edit)?;
        let new = &edit.listing;
        if new.state == State::Removed {
            (edit.history, edit.words, edit.details) =
                (History::default(), Some(Default::default()), Some("{}".into()));
        } else if (&new.name, &new.tags, new.category, &new.description)
            != (&old_text.0, &old_text.1, old_text.2, &old_text.3)
        {
            edit.words = Some(words::of_listing(new));
        }
        if store.put_listing(&edit).await? == Commit::Applied {
            return Ok(edit);
        }
    }
}

/// The operator's switch. A disabled listing is hidden and cannot be bought, edited, delisted or listed again.
pub async fn set_disabled(
    store: &dyn Store,
    id: ResourceId,
    is_disabled: bool,
) -> Result<Listing, Error> {
    let switch = |edit: &mut Edit| {
        edit.listing.state = if is_disabled { State::Disabled } else { State::Listed };
        Ok(())
    };
    Ok(revise(store, id, switch).await?.listing)
}
