//! The catalog's store: listings, their words, origins and intents.

mod full_text;

use abi_catalog::{
    health::History,
    intent::{Intent, IntentId},
    listing::{Listing, ResourceId, State},
    store::{Edit, Owner, Reach, Revision, Store},
};
use abi_core::{B256, Commit, StoreError, Timestamp, members::MemberId, totals::Tally};
use async_trait::async_trait;
pub use full_text::FullText;

use crate::{
    Driver, SqlStore, Statement,
    column::{Columns, json, row},
    totals,
};

const LISTING: &str = "SELECT record FROM listings WHERE id = $1";
const ENTRY: &str = "SELECT record, history FROM listings WHERE id = $1";
const WITH_KEY: &str = "SELECT record FROM listings WHERE endpoint_key = $1";
const OF_PROVIDER: &str =
    "SELECT record FROM listings WHERE provider = $1 AND id > $2 ORDER BY id LIMIT $3";
const OF_ORIGIN: &str =
    "SELECT record FROM listings WHERE origin = $1 AND id > $2 ORDER BY id LIMIT $3";
const REVISIONS: &str =
    "SELECT changed, serial, record FROM listings WHERE changed > $1 ORDER BY changed LIMIT $2";

const INSERT: &str = "
    INSERT INTO listings (id, version, endpoint_key, provider, origin, record, history, changed)
    VALUES ($1, $2, $3, $4, $5, $6, $7, (SELECT COALESCE(MAX(changed), 0) + 1 FROM listings WHERE changed > 0))
    ON CONFLICT DO NOTHING";
const UPDATE: &str = "
    UPDATE listings SET version = $2, endpoint_key = $3, provider = $4, origin = $5, record = $6, history = $7,
        changed = (SELECT MAX(changed) + 1 FROM listings WHERE changed > 0)
    WHERE id = $1 AND version + 1 = $2";

const DETAILS: &str = "SELECT body FROM listing_details WHERE listing = $1";
const PUT_DETAILS: &str = "INSERT INTO listing_details (listing, body) VALUES ($1, $2) ON CONFLICT (listing) DO UPDATE SET body = $2";

const OWNER: &str = "SELECT owner FROM origins WHERE origin = $1";
const PUT_OWNER: &str = "INSERT INTO origins (origin, owner) VALUES ($1, $2) ON CONFLICT (origin) DO UPDATE SET owner = $2";

const INTENT: &str = "SELECT record FROM intents WHERE id = $1";
const INTENT_WITH_KEY: &str = "SELECT record FROM intents WHERE claim_key = $1";
const DUE: &str = "SELECT record FROM intents WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
const INSERT_INTENT: &str = "
    INSERT INTO intents (id, version, lapses_at, due_at, claim_key, record) VALUES ($1, $2, $3, $4, $5, $6)
    ON CONFLICT DO NOTHING";
const UPDATE_INTENT: &str = "
    UPDATE intents SET version = $2, lapses_at = $3, due_at = $4, claim_key = $5, record = $6
    WHERE id = $1 AND version + 1 = $2
        AND NOT EXISTS (SELECT 1 FROM intents AS other WHERE other.claim_key = $5 AND other.id <> $1)";
const LAPSED: &str = "SELECT id FROM intents WHERE lapses_at < $1 LIMIT 1";
const PRUNE: &str = "DELETE FROM intents WHERE id IN (SELECT id FROM intents WHERE lapses_at < $1 ORDER BY lapses_at LIMIT $2)";

impl<D: Driver> SqlStore<D> {
    fn engine(&self) -> Result<FullText, StoreError> {
        let lacking = || StoreError::Unavailable("its driver names no search engine".into());
        self.driver.full_text().ok_or_else(lacking)
    }
}

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn listings(&self, ids: &[ResourceId]) -> Result<Vec<Option<Listing>>, StoreError> {
        self.select_each(LISTING, ids.iter().map(|id| row![*id]), Columns::json).await
    }

    async fn entries(
        &self,
        ids: &[ResourceId],
    ) -> Result<Vec<Option<(Listing, History)>>, StoreError> {
        self.select_each(ENTRY, ids.iter().map(|id| row![*id]), |row| {
            Ok((row.json()?, row.json()?))
        })
        .await
    }

    async fn listing_details(&self, id: ResourceId) -> Result<Option<String>, StoreError> {
        Ok(self.select(DETAILS, row![id], Columns::read).await?.pop())
    }

    async fn listing_with_key(&self, key: B256) -> Result<Option<Listing>, StoreError> {
        Ok(self.select(WITH_KEY, row![key], Columns::json).await?.pop())
    }

    async fn listings_by(
        &self,
        owner: Owner<'_>,
        after: ResourceId,
        limit: usize,
    ) -> Result<Vec<Listing>, StoreError> {
        let (sql, parameters) = match owner {
            Owner::Provider(provider) => (OF_PROVIDER, row![provider, after, limit]),
            Owner::Origin(origin) => (OF_ORIGIN, row![origin.to_owned(), after, limit]),
        };
        self.select(sql, parameters, Columns::json).await
    }

    async fn put_listing(&self, edit: &Edit) -> Result<Commit, StoreError> {
        let Edit { listing, history, words, details } = edit;
        let (id, kept) = (listing.id, Some(listing).filter(|it| it.state != State::Removed));
        let (key, provider, origin) = (
            kept.map(|it| it.key),
            kept.and_then(|it| it.provider),
            kept.map(|it| it.origin.clone()),
        );
        let row = row![id, listing.version, key, provider, origin, json(listing)?, json(history)?];
        let engine = self.driver.full_text();
        let words = words
            .iter()
            .filter(|_| engine.is_some())
            .map(|[name, tags, description]| row![id, *name, *tags, *description]);
        self.write([
            Statement::new(if listing.version == 1 { INSERT } else { UPDATE }, [row]).guarded(),
            Statement::new(engine.map_or("", FullText::put), words).unguarded(),
            Statement::new(PUT_DETAILS, details.iter().map(|body| row![id, *body])).unguarded(),
        ])
        .await
    }

    async fn revisions(&self, after: u64, limit: usize) -> Result<Vec<Revision>, StoreError> {
        let decode = |row: &mut Columns| {
            Ok(Revision { change: row.read()?, serial: row.read()?, listing: row.json()? })
        };
        self.select(REVISIONS, row![after, limit], decode).await
    }

    async fn search(
        &self,
        words: &[String],
        reach: Reach,
        limit: usize,
    ) -> Result<Vec<u64>, StoreError> {
        let engine = self.engine()?;
        match engine.query(words, reach) {
            query if query.is_empty() => Ok(Vec::new()),
            query => self.select(engine.search(), row![query, limit], Columns::read).await,
        }
    }

    async fn all_matches(&self, words: &[String], reach: Reach) -> Result<Vec<u64>, StoreError> {
        let engine = self.engine()?;
        match engine.query(words, reach) {
            query if query.is_empty() => Ok(Vec::new()),
            query => self.select(engine.all_matches(), row![query], Columns::read).await,
        }
    }

    async fn origin_owner(&self, origin: &str) -> Result<Option<MemberId>, StoreError> {
        Ok(self.select(OWNER, row![origin.to_owned()], Columns::read).await?.pop())
    }

    async fn put_origin_owner(&self, origin: &str, owner: MemberId) -> Result<(), StoreError> {
        self.write([Statement::new(PUT_OWNER, [row![origin.to_owned(), owner]]).unguarded()])
            .await
            .map(drop)
    }

    async fn intents(&self, ids: &[IntentId]) -> Result<Vec<Option<Intent>>, StoreError> {
        self.select_each(INTENT, ids.iter().map(|id| row![*id]), Columns::json).await
    }

    async fn intent_with_key(&self, key: B256) -> Result<Option<Intent>, StoreError> {
        Ok(self.select(INTENT_WITH_KEY, row![key], Columns::json).await?.pop())
    }

    async fn put_intent(&self, intent: &Intent, tallies: &[Tally]) -> Result<Commit, StoreError> {
        let (lapses_at, key) = (
            intent.claim.is_none().then_some(intent.expires_at),
            intent.claim.as_ref().and_then(|it| it.key),
        );
        let row = row![intent.id, intent.version, lapses_at, intent.due_at, key, json(intent)?];
        let sql = if intent.version == 1 { INSERT_INTENT } else { UPDATE_INTENT };
        self.write([Statement::new(sql, [row]).guarded(), totals::add(tallies)]).await
    }

    async fn due_intents(&self, now: Timestamp, limit: usize) -> Result<Vec<Intent>, StoreError> {
        self.select(DUE, row![now, limit], Columns::json).await
    }

    async fn prune_intents(&self, before: Timestamp, limit: usize) -> Result<(), StoreError> {
        // A read first, so that an idle server writes nothing.
        let lapsed = self.select(LAPSED, row![before], Columns::read::<IntentId>).await?;
        self.write([Statement::new(PRUNE, lapsed.iter().map(|_| row![before, limit])).unguarded()])
            .await
            .map(drop)
    }
}
