//! Every listing in 16 bytes, so that any mix of filters, an order and an exact count take one quick pass.
//!
//! No set of database indexes serves all of those. Each replica keeps this from the store's changes.

use std::{
    cmp::Reverse,
    hash::{BuildHasher, RandomState},
};

use abi_core::{Amount, Timestamp, U256};

use crate::{
    Split,
    health::Status,
    listing::{Category, Currency, Listing, ResourceId, State},
    places::hash,
    score,
    store::Revision,
};

pub(crate) const LISTED: u8 = 1;
pub(crate) const ONLINE: u8 = 2;
pub(crate) const PURCHASABLE: u8 = 4;
/// The endpoint's own 402 has the listing's terms.
pub(crate) const EXECUTABLE: u8 = 8;
pub(crate) const HAS_CHALLENGE: u8 = 16;
pub(crate) const HAS_BAZAAR: u8 = 32;
/// Among the bits of currencies.
pub(crate) const FREE: u8 = 128;
/// The first currency is the catalog's own.
pub(crate) const OWN_OR_FREE: u8 = 1 | FREE;
const UNKNOWN_CURRENCY: u8 = 64;
pub(crate) const MAX_CURRENCIES: usize = 6;
/// Totals are compared with this many decimals. A finer one rounds up and a ceiling down, so none is exceeded.
pub(crate) const DECIMALS: u8 = 9;

#[derive(Clone, Copy, Default)]
struct Row {
    total: u64,
    /// The most, if it is unknown.
    latency_ms: u16,
    /// One more than it, or 0 with none.
    score: u8,
    category: u8,
    currency: u8,
    status: u8,
    flags: u8,
}

impl Row {
    fn is_online(&self) -> bool {
        self.flags & ONLINE != 0
    }

    /// No rate of exchange is known, so other currencies come after the catalog's own.
    fn price(&self) -> u64 {
        let is_foreign = self.currency & OWN_OR_FREE == 0;
        self.total.saturating_add(u64::from(is_foreign) << 55)
    }
}

/// What a pass seldom needs.
#[derive(Clone, Copy)]
pub(crate) struct Rest {
    pub(crate) id: ResourceId,
    pub(crate) origin: u64,
    pub(crate) next_scan_at: Timestamp,
    pay_to: u64,
    text: u64,
}

/// By the listings' serials.
#[derive(Default)]
pub(crate) struct Index {
    rows: Vec<Row>,
    rest: Vec<Option<Rest>>,
    /// The last change that it holds.
    pub(crate) change: u64,
    pub(crate) listed: usize,
    /// Rises whenever a search might match other listings than before.
    pub(crate) wording: u64,
    hasher: RandomState,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Filter {
    pub(crate) flags: u8,
    pub(crate) currencies: u8,
    pub(crate) category: Option<Category>,
    pub(crate) max_total: u64,
    pub(crate) min_score: Option<u8>,
    pub(crate) max_latency_ms: Option<u32>,
    pub(crate) pay_to: Option<u64>,
}

impl Filter {
    pub(crate) const ALL: Self = Self {
        flags: LISTED,
        currencies: u8::MAX,
        category: None,
        max_total: u64::MAX,
        min_score: None,
        max_latency_ms: None,
        pay_to: None,
    };

    fn admits(&self, row: &Row) -> bool {
        // Without branches, since which way each goes is unpredictable.
        (row.flags & self.flags == self.flags)
            & (row.currency & self.currencies != 0)
            & self.category.is_none_or(|it| it as u8 == row.category)
            & (row.total <= self.max_total)
            & self.min_score.is_none_or(|it| it < row.score)
            & self
                .max_latency_ms
                .is_none_or(|it| (row.latency_ms != u16::MAX) & (u32::from(row.latency_ms) <= it))
    }
}

/// Best first. Among equals, the newest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Order {
    /// Those that work first, and among equal scores the cheapest.
    Score,
    Price,
    Newest,
    Latency,
}

impl Order {
    fn key(self, row: &Row) -> u64 {
        match self {
            Self::Score => {
                let rank = u64::from(!row.is_online()) << 7 | u64::from(127 - row.score);
                rank << 56 | row.price().min((1 << 56) - 1)
            }
            Self::Price => row.price(),
            Self::Newest => 0,
            Self::Latency => row.latency_ms.into(),
        }
    }
}

fn scaled(amount: Amount, decimals: u8) -> u64 {
    let unit = |places: u8| U256::from(10).saturating_pow(U256::from(places));
    amount.0.saturating_mul(unit(DECIMALS)).div_ceil(unit(decimals)).saturating_to()
}

/// `currencies` are those that have bits, and `payable` the bits of those that can be paid here.
fn row(listing: &Listing, currencies: &[Currency], payable: u8) -> Row {
    let (health, status) = (&listing.health, listing.status());
    let currency = listing.price.as_ref().map_or(FREE, |price| {
        currencies
            .iter()
            .position(|it| *it == price.currency)
            .map_or(UNKNOWN_CURRENCY, |position| 1 << position)
    });
    let flags = [
        (LISTED, listing.state == State::Listed),
        (ONLINE, status == Status::Active),
        (PURCHASABLE, listing.obstacle().is_none() && currency & payable != 0),
        (EXECUTABLE, listing.has_live_recipient()),
        (HAS_CHALLENGE, health.live.is_some()),
        (HAS_BAZAAR, health.has_bazaar),
    ];
    Row {
        total: listing
            .price
            .as_ref()
            .map_or(0, |it| scaled(Split::of(it.amount).total, it.currency.decimals)),
        latency_ms: health.latency_p50_ms.and_then(|it| it.try_into().ok()).unwrap_or(u16::MAX),
        score: score::of(listing).map_or(0, |it| it + 1),
        category: listing.category as u8,
        currency,
        status: status as u8,
        flags: flags.into_iter().filter(|(_, holds)| *holds).map(|(flag, _)| flag).sum(),
    }
}

impl Filter {
    /// Judges a listing as it is now, which may be later than the index.
    pub(crate) fn still_admits(
        &self,
        listing: &Listing,
        currencies: &[Currency],
        payable: u8,
    ) -> bool {
        self.admits(&row(listing, currencies, payable))
    }
}

impl Index {
    pub(crate) fn apply(&mut self, revision: &Revision, currencies: &[Currency], payable: u8) {
        let (serial, listing) = (revision.serial as usize, &revision.listing);
        if revision.change <= self.change {
            return;
        }
        if serial >= self.rows.len() {
            self.rows.resize(serial + 1, Row::default());
            self.rest.resize(serial + 1, None);
        }
        let is_listed = listing.state == State::Listed;
        self.listed =
            self.listed + usize::from(is_listed) - usize::from(self.rest[serial].is_some());
        self.rows[serial] = row(listing, currencies, payable);
        let Listing { name, tags, category, description, .. } = listing;
        let text = self.hasher.hash_one((name, tags, *category as u8, description));
        self.wording += u64::from(is_listed && self.rest[serial].is_none_or(|it| it.text != text));
        self.rest[serial] = is_listed.then(|| Rest {
            text,
            id: listing.id,
            origin: hash(&listing.origin),
            next_scan_at: listing.health.next_scan_at,
            pay_to: listing.health.live.as_ref().map_or(0, |live| hash(&live.pay_to)),
        });
        self.change = revision.change;
    }

    fn has_recipient(&self, filter: &Filter, serial: usize) -> bool {
        filter.pay_to.is_none_or(|pay_to| self.rest[serial].is_some_and(|it| it.pay_to == pay_to))
    }

    pub(crate) fn id(&self, serial: usize) -> Option<ResourceId> {
        Some(self.rest.get(serial)?.as_ref()?.id)
    }

    /// The serials of one page of those that fit, and how many fit in all.
    pub(crate) fn best(
        &self,
        filter: &Filter,
        order: Order,
        offset: usize,
        limit: usize,
    ) -> (Vec<usize>, usize) {
        self.page(self.rows.iter().enumerate().rev(), filter, order, offset, limit)
    }

    /// The first page of those with these serials, which must fall.
    pub(crate) fn best_among(
        &self,
        serials: &[u32],
        filter: &Filter,
        order: Order,
        limit: usize,
    ) -> (Vec<usize>, usize) {
        let rows =
            serials.iter().filter_map(|&it| Some((it as usize, self.rows.get(it as usize)?)));
        self.page(rows, filter, order, 0, limit)
    }

    fn page<'a>(
        &self,
        newest_first: impl Iterator<Item = (usize, &'a Row)>,
        filter: &Filter,
        order: Order,
        offset: usize,
        limit: usize,
    ) -> (Vec<usize>, usize) {
        let (count, mut best, mut total, mut bar) = (offset + limit, Vec::new(), 0, None);
        // Returns the key that a later row must beat.
        let trim = |best: &mut Vec<(u64, Reverse<usize>)>| {
            let bar = (best.len() > count).then(|| best.select_nth_unstable(count).1.0);
            best.truncate(count);
            bar
        };
        for (serial, row) in newest_first {
            let (fits, key) =
                (filter.admits(row) & self.has_recipient(filter, serial), order.key(row));
            total += usize::from(fits);
            if fits & bar.is_none_or(|bar| key < bar) {
                best.push((key, Reverse(serial)));
                if best.len() > 2 * count {
                    bar = trim(&mut best);
                }
            }
        }
        trim(&mut best);
        if offset < best.len() {
            best.select_nth_unstable(offset);
        }
        let page = best.get_mut(offset..).unwrap_or_default();
        page.sort_unstable();
        (page.iter().map(|(_, Reverse(serial))| *serial).collect(), total)
    }

    /// Those of `serials` that fit: in that order, or else in their own with those that work first.
    pub(crate) fn among(
        &self,
        serials: &[u64],
        filter: &Filter,
        order: Option<Order>,
    ) -> Vec<usize> {
        let fits = |&serial: &usize| {
            self.rows.get(serial).is_some_and(|row| filter.admits(row))
                && self.has_recipient(filter, serial)
        };
        let mut found: Vec<_> =
            serials.iter().map(|serial| *serial as usize).filter(fits).collect();
        found.sort_by_key(|serial| {
            let row = &self.rows[*serial];
            order.map_or(u64::from(!row.is_online()), |order| order.key(row))
        });
        found
    }

    /// How many are listed in each category, and with each status.
    pub(crate) fn counts(&self) -> ([u64; 256], [u64; 256]) {
        let (mut categories, mut statuses) = ([0; 256], [0; 256]);
        for row in self.rows.iter().filter(|row| row.flags & LISTED != 0) {
            categories[usize::from(row.category)] += 1;
            statuses[usize::from(row.status)] += 1;
        }
        (categories, statuses)
    }

    /// Longest due first.
    pub(crate) fn due(&self, now: Timestamp) -> Vec<Rest> {
        let mut due: Vec<_> =
            self.rest.iter().flatten().filter(|it| it.next_scan_at <= now).copied().collect();
        due.sort_by_key(|it| it.next_scan_at);
        due
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn a_page_is_that_of_a_full_sort(totals in prop::collection::vec(0..30u64, 0..200), offset in 0..60usize, limit in 0..9usize) {
                let rows = totals.iter().map(|&total| Row { total, flags: LISTED, currency: 1, ..Row::default() });
                let index = Index { rows: rows.collect(), ..Index::default() };
                let mut sorted = Vec::from_iter((0..totals.len()).rev().filter(|it| totals[*it] <= 20));
                sorted.sort_by_key(|it| totals[*it]);
                let page = sorted.iter().copied().skip(offset).take(limit).collect();
                prop_assert_eq!(index.best(&Filter { max_total: 20, ..Filter::ALL }, Order::Price, offset, limit), (page, sorted.len()));
            }
    }
}
