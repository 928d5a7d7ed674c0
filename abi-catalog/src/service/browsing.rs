//! Lists, searches and counts.

use abi_core::{Amount, AmountError, input};
use abi_x402::wire::parse_network;
use futures_util::future::try_join;
use serde_json::Value;
use strum::VariantArray;

use super::{Catalog, entry, listing::category};
use crate::{
    Error,
    health::{History, Status},
    index::{DECIMALS, FREE, Filter, ONLINE, OWN_OR_FREE, Order},
    intent::total_keys,
    listing::{Category, Listing, ResourceId},
    report::{CategoryCount, MarketStats, Pagination, ResourceDetail, ResourcePage, Score, Volume},
    request::Wanted,
    score, words,
};

/// Which listings, in what order.
pub(crate) struct Query<'a> {
    pub(crate) text: Option<&'a str>,
    pub(crate) filter: Filter,
    pub(crate) order: Option<Order>,
    /// Whether a listing with only some of the words will do, if none has all.
    pub(crate) is_lenient: bool,
    pub(crate) offset: usize,
    pub(crate) limit: usize,
}

fn ceiling(text: &str) -> Result<u64, Error> {
    let text = text.trim();
    let end = text.find('.').map_or(text.len(), |point| point + 1 + usize::from(DECIMALS));
    let ceiling = match Amount::from_decimal(text, DECIMALS) {
        Err(AmountError::TooFine(_)) => Amount::from_decimal(&text[..end], DECIMALS),
        read => read,
    };
    Ok(ceiling.map_err(|error| Error::bad("max_price", error))?.0.saturating_to())
}

impl Catalog {
    /// The bits of the currencies on that network.
    pub(super) fn on_network(&self, network: Option<&str>) -> u8 {
        let Some(network) = network.map(parse_network) else { return u8::MAX };
        self.0
            .currencies
            .iter()
            .zip(0..)
            .filter(|(it, _)| it.network == network)
            .map(|(_, position)| 1 << position)
            .sum()
    }

    pub(crate) fn query<'a>(
        &self,
        wanted: &'a Wanted,
        usual: usize,
        most: usize,
    ) -> Result<Query<'a>, Error> {
        let is_open = wanted.network.is_none() && wanted.resource_id.is_none();
        let in_asset = match wanted.asset.as_deref() {
            // A bare price is in the catalog's own currency.
            None if wanted.max_price.is_some() && is_open => OWN_OR_FREE,
            None => u8::MAX,
            Some(name) if name.trim().eq_ignore_ascii_case("NONE") => FREE,
            Some(name) => {
                let currency = self.currency(name)?;
                1 << self.0.currencies.iter().take_while(|it| *it != currency).count()
            }
        };
        if wanted.min_score.is_some_and(|score| score > 100) {
            return Err(Error::bad("min_score", "give 0 to 100"));
        }
        let filter = Filter {
            flags: Filter::ALL.flags | if wanted.online_only == Some(true) { ONLINE } else { 0 },
            currencies: in_asset & self.on_network(wanted.network.as_deref()),
            category: wanted.category.as_deref().map(category).transpose()?,
            max_total: wanted.max_price.as_deref().map_or(Ok(u64::MAX), ceiling)?,
            min_score: wanted.min_score,
            max_latency_ms: wanted.max_latency_ms,
            pay_to: None,
        };
        let order = wanted.sort.as_deref().map(|it| input::keyword(it).parse()).transpose();
        let order =
            order.map_err(|_| Error::bad("sort", "give score, price, newest or latency"))?;
        let (offset, limit) = input::page(wanted.offset, wanted.limit, usual, most)?;
        Ok(Query {
            text: wanted.capability.as_deref(),
            filter,
            order,
            is_lenient: true,
            offset,
            limit,
        })
    }

    /// One page, and how many there are in all.
    pub(crate) async fn find(&self, query: &Query<'_>) -> Result<(Vec<ResourceId>, usize), Error> {
        let Query { filter, order, offset, limit, .. } = query;
        self.catch_up().await?;
        let (serials, total) = match query.text.filter(|text| !text.trim().is_empty()) {
            Some(text) => {
                let (found, total) = self.matches(&words::of_query(text), query).await?;
                (found.into_iter().skip(*offset).take(*limit).collect(), total)
            }
            None => {
                self.0.index.read().best(filter, order.unwrap_or(Order::Score), *offset, *limit)
            }
        };
        let index = self.0.index.read();
        Ok((serials.into_iter().filter_map(|serial| index.id(serial)).collect(), total))
    }

    /// Those that fit as they are now, which may be later than the index.
    pub(crate) async fn fitting(
        &self,
        ids: &[ResourceId],
        filter: &Filter,
    ) -> Result<Vec<Listing>, Error> {
        let listings = self.store().listings(ids).await?.into_iter().flatten();
        Ok(listings
            .filter(|it| filter.still_admits(it, &self.0.currencies, self.payable()))
            .collect())
    }

    /// Lists resources or, with a capability, searches them.
    pub async fn resources(&self, wanted: &Wanted) -> Result<ResourcePage, Error> {
        let query = self.query(wanted, 25, 100)?;
        let ((ids, total), Query { offset, limit, .. }) = (self.find(&query).await?, &query);
        Ok(ResourcePage {
            resources: self.shown(self.fitting(&ids, &query.filter).await?).await?,
            pagination: Pagination {
                limit: *limit,
                offset: *offset,
                total,
                has_more: offset + limit < total,
            },
        })
    }

    /// One resource, with its scans.
    pub async fn resource(&self, id: ResourceId) -> Result<ResourceDetail, Error> {
        let (listing, history) = entry(self.store(), id).await?;
        let details = self.details(&listing).await?;
        self.detail(listing, history, details).await
    }

    pub(super) async fn detail(
        &self,
        listing: Listing,
        history: History,
        details: Value,
    ) -> Result<ResourceDetail, Error> {
        let resource = self.shown(vec![listing]).await?.pop().ok_or(Error::NotFound("resource"))?;
        Ok(ResourceDetail {
            resource,
            details,
            scans: history.scans.into(),
            scan_days: history.days.into(),
            verification: None,
            api_key: None,
        })
    }

    /// A resource's score, with its parts.
    pub async fn score(&self, id: ResourceId) -> Result<Score, Error> {
        let listing = self.listing(id).await?;
        let score = score::of(&listing);
        Ok(Score {
            resource_id: id.into(),
            score,
            label: score::label(score).into(),
            observations: listing.health.scans,
            min_observations: score::MIN_OBSERVATIONS,
            components: score::components(&listing),
        })
    }

    /// Every category, even an empty one.
    pub async fn categories(&self) -> Result<Vec<CategoryCount>, Error> {
        self.catch_up().await?;
        let (counts, _) = self.0.index.read().counts();
        Ok(Category::VARIANTS
            .iter()
            .map(|&category| CategoryCount { category, count: counts[category as usize] })
            .collect())
    }

    /// How many listings there are, and what the ledger has booked.
    pub async fn stats(&self) -> Result<MarketStats, Error> {
        let keys: Vec<_> = self.0.lanes.iter().flat_map(|lane| total_keys(&lane.name)).collect();
        let (totals, ()) = try_join(self.store().totals(&keys), self.catch_up()).await?;
        let volumes = self.0.lanes.iter().zip(totals.as_chunks().0).map(
            |(lane, [sellers, fees, refunds])| {
                let (kept, decimals) =
                    (fees.amount.saturating_sub(refunds.amount), lane.asset.decimals);
                Volume {
                    asset: lane.name.clone(),
                    network: lane.asset.network.to_string(),
                    purchases: sellers.count,
                    fees_paid: fees.count.saturating_sub(refunds.count),
                    seller_volume: sellers.amount.to_fixed(decimals),
                    seller_volume_atomic: sellers.amount.into(),
                    fee_volume: kept.to_fixed(decimals),
                    fee_volume_atomic: kept.into(),
                }
            },
        );
        let (volumes, (_, counts)) = (volumes.collect(), self.0.index.read().counts());
        let shown = Status::VARIANTS.iter().filter(|it| **it != Status::Disabled);
        let by_status = shown.map(|&status| (status, counts[status as usize])).collect();
        Ok(MarketStats {
            resources: counts.iter().sum(),
            by_status,
            accounts: self.store().member_count().await?,
            volumes,
        })
    }
}
