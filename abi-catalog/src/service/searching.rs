//! Finds listings by their words. Filters, orders and totals hold for every match, however many there are.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Catalog, browsing::Query};
use crate::{Error, Store, index::Order, store::Reach};

/// The store ranks fewer matches than this. Among more, relevance says less than the score.
const RANKED: usize = 500;
/// With this many, a search looks no further.
const PLENTY: usize = 100;
const KEPT_CROWDS: usize = 64;

type Search = (Vec<String>, Reach);
type Crowd = Arc<[u32]>;

/// The serials that common words match, highest first. The store is slow to list them.
#[derive(Default)]
pub(super) struct Crowds {
    /// Each with the index's wording from before it was read.
    kept: Mutex<HashMap<Search, (u64, Crowd)>>,
    /// Those who lack the same one wait for one of them to read it.
    reading: futures_util::lock::Mutex<()>,
}

impl Crowds {
    fn get(&self, search: &Search, wording: u64) -> Option<Crowd> {
        self.kept.lock().get(search).filter(|(since, _)| *since >= wording).map(|it| it.1.clone())
    }

    async fn read(&self, store: &dyn Store, search: Search, wording: u64) -> Result<Crowd, Error> {
        let _turn = self.reading.lock().await;
        if let Some(crowd) = self.get(&search, wording) {
            return Ok(crowd);
        }
        let mut serials = store.all_matches(&search.0, search.1).await?;
        serials.sort_unstable();
        let crowd: Crowd = serials.into_iter().rev().flat_map(u32::try_from).collect();
        let mut kept = self.kept.lock();
        if kept.len() >= KEPT_CROWDS {
            kept.clear();
        }
        kept.insert(search, (wording, crowd.clone()));
        Ok(crowd)
    }
}

impl Catalog {
    /// The matches up to the end of the query's page, and how many there are in all.
    ///
    /// One in the name or tags comes before one in the description, whatever the order.
    pub(super) async fn matches(
        &self,
        words: &[String],
        query: &Query<'_>,
    ) -> Result<(Vec<usize>, usize), Error> {
        let (mut found, mut total) = (Vec::new(), 0);
        for reach in [Reach::Headline, Reach::All, Reach::Any] {
            let is_wanted = match reach {
                _ if words.is_empty() => false,
                Reach::Headline | Reach::All => total < PLENTY,
                Reach::Any => total == 0 && query.is_lenient && words.len() > 1,
            };
            if is_wanted {
                // Each reach takes in the one before.
                let (mut more, count) = self.within(reach, words, query).await?;
                more.retain(|serial| !found.contains(serial));
                found.extend(more);
                total = count.max(found.len());
            }
        }
        Ok((found, total))
    }

    async fn within(
        &self,
        reach: Reach,
        words: &[String],
        Query { filter, order, offset, limit, .. }: &Query<'_>,
    ) -> Result<(Vec<usize>, usize), Error> {
        let (key, wording) = ((words.to_vec(), reach), self.0.index.read().wording);
        let crowd = match self.0.crowds.get(&key, wording) {
            Some(crowd) => crowd,
            None => {
                let ranked = self.store().search(words, reach, RANKED).await?;
                if ranked.len() < RANKED {
                    let found = self.0.index.read().among(&ranked, filter, *order);
                    let count = found.len();
                    return Ok((found, count));
                }
                self.0.crowds.read(self.store(), key, wording).await?
            }
        };
        let (order, count) = (order.unwrap_or(Order::Score), PLENTY.max(offset + limit));
        Ok(self.0.index.read().best_among(&crowd, filter, order, count))
    }
}
