//! Finds listings by their words. Filters, orders and totals hold for every match, however many there are.

use std::{collections::HashMap, sync::Arc};

use super::{Catalog, browsing::Query};
use crate::{Error, index::Order, store::Reach};

/// The store ranks fewer matches than this. Among more, relevance says less than the score.
const RANKED: usize = 500;
/// With this many, a search looks no further.
const PLENTY: usize = 100;
const KEPT_CROWDS: usize = 64;

/// The serials that common words match, highest first. The store is slow to list them.
#[derive(Default)]
pub(super) struct Crowds {
    /// That of the index, when they were read.
    wording: u64,
    by_words: HashMap<(Vec<String>, Reach), Arc<[u32]>>,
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
        let kept = {
            let crowds = self.0.crowds.lock();
            crowds.by_words.get(&key).filter(|_| crowds.wording == wording).cloned()
        };
        let crowd = match kept {
            Some(crowd) => crowd,
            None => {
                let ranked = self.store().search(words, reach, RANKED).await?;
                if ranked.len() < RANKED {
                    let found = self.0.index.read().among(&ranked, filter, *order);
                    let count = found.len();
                    return Ok((found, count));
                }
                self.read_crowd(key, wording).await?
            }
        };
        let (order, count) = (order.unwrap_or(Order::Score), PLENTY.max(offset + limit));
        Ok(self.0.index.read().best_among(&crowd, filter, order, count))
    }

    async fn read_crowd(
        &self,
        key: (Vec<String>, Reach),
        wording: u64,
    ) -> Result<Arc<[u32]>, Error> {
        let mut serials = self.store().all_matches(&key.0, key.1).await?;
        serials.sort_unstable();
        let crowd: Arc<[u32]> = serials.into_iter().rev().flat_map(u32::try_from).collect();
        let mut crowds = self.0.crowds.lock();
        if crowds.wording != wording || crowds.by_words.len() >= KEPT_CROWDS {
            *crowds = Crowds { wording, by_words: HashMap::new() };
        }
        crowds.by_words.insert(key, crowd.clone());
        Ok(crowd)
    }
}
