//! One agent: the chain's record, joined with its metadata.

use std::{collections::HashMap, sync::Arc};

use abi_core::{Address, Amount, B256, StoreError};

use crate::{
    AgentId, Store,
    metadata::{Metadata, Offer},
    records::{Agent, CONTENTS, EDITIONS, Edition, MAX_EDITIONS, METADATA},
    report::Pricing,
    store::Order,
    table::under,
};

/// The newest of an agent's wallets that are still its own.
const MAX_WALLETS: usize = 8;
/// Documents that are in memory at once while profiles are read.
const DOCUMENTS_PER_READ: usize = 128;

/// The skill of each price that only one has.
type Prices = HashMap<Amount, Arc<str>>;

#[derive(Clone)]
pub(super) struct Profile {
    pub(super) record: Agent,
    pub(super) ticker: Arc<str>,
    pub(super) name: Arc<str>,
    /// The newest that could be read.
    pub(super) metadata: Metadata,
    /// Oldest first. One that could not be read keeps the prices of the one before.
    pub(super) editions: Vec<PriceList>,
    /// Each wallet that it has declared, and when it did. The newest is last.
    pub(super) wallets: Vec<(Address, u64)>,
}

#[derive(Clone)]
pub(super) struct PriceList {
    pub(super) number: u32,
    pub(super) since: u64,
    pub(super) skills: Arc<Prices>,
}

impl Profile {
    pub(super) fn id(&self) -> AgentId {
        self.record.launch.id
    }

    pub(super) fn prices(&self, edition: u32) -> Option<&Prices> {
        let index = edition.checked_sub(self.editions.first()?.number)?;
        Some(&*self.editions.get(index as usize)?.skills).filter(|skills| !skills.is_empty())
    }

    /// What it says of a skill, or else of itself.
    pub(super) fn description_of(&self, skill: &str) -> Arc<str> {
        let offer = self.metadata.pricing.iter().find(|offer| *offer.skill == *skill);
        offer
            .and_then(|it| it.description.clone())
            .or(self.metadata.description.clone())
            .unwrap_or_default()
    }

    pub(super) fn pricing(&self) -> Vec<Pricing> {
        let pricing = self.metadata.pricing.iter().cloned();
        pricing
            .map(|Offer { skill, price, description }| Pricing {
                skill,
                price: price.into(),
                description,
            })
            .collect()
    }

    /// Its wallets and its operator, each once.
    pub(super) fn payers(&self) -> impl Iterator<Item = Address> {
        let (operator, wallets) = (self.record.launch.operator, self.wallets.iter());
        wallets.map(|(wallet, _)| *wallet).filter(move |it| *it != operator).chain([operator])
    }

    pub(super) async fn load(
        store: &dyn Store,
        records: Vec<Agent>,
    ) -> Result<Vec<Self>, StoreError> {
        let ranges = records.iter().map(|record| under(record.launch.id)).collect();
        let stored =
            EDITIONS.scan_each(store, ranges, Order::Falling, MAX_EDITIONS as usize).await?;
        let mut editions = Vec::new();
        for (position, rows) in stored.into_iter().enumerate() {
            editions.extend(rows.into_iter().rev().map(|((_, number), it)| (position, number, it)));
        }
        let mut profiles: Vec<_> = records.into_iter().map(Self::bare).collect();
        for some in editions.chunks(DOCUMENTS_PER_READ) {
            let hashes =
                CONTENTS.get_each(store, some.iter().map(|it| it.2.document).collect()).await?;
            let mut distinct: Vec<B256> = hashes.iter().flatten().copied().collect();
            distinct.sort_unstable();
            distinct.dedup();
            let read = METADATA.get_each(store, distinct.clone()).await?;
            let read = distinct.into_iter().zip(read).filter_map(|(hash, it)| Some((hash, it?)));
            let read: HashMap<_, _> =
                read.map(|(hash, it)| (hash, (Arc::new(by_price(&it)), it))).collect();
            for (&(position, number, edition), hash) in some.iter().zip(hashes) {
                profiles[position].advance(number, edition, hash.and_then(|hash| read.get(&hash)));
            }
        }
        Ok(profiles)
    }

    fn bare(record: Agent) -> Self {
        let (ticker, name) =
            (record.launch.ticker.as_str().into(), record.launch.name.as_str().into());
        let (metadata, editions, wallets) = Default::default();
        Self { record, ticker, name, metadata, editions, wallets }
    }

    fn advance(&mut self, number: u32, edition: Edition, read: Option<&(Arc<Prices>, Metadata)>) {
        let skills = read.map(|it| &it.0).or(self.editions.last().map(|last| &last.skills));
        let skills = skills.cloned().unwrap_or_default();
        self.editions.push(PriceList { number, since: edition.since, skills });
        let Some((_, metadata)) = read else { return };
        if let Some(wallet) = metadata.wallet.filter(|it| Some(*it) != self.metadata.wallet) {
            self.wallets.retain(|(former, _)| *former != wallet);
            self.wallets.push((wallet, edition.sequence));
            self.wallets.drain(..self.wallets.len().saturating_sub(MAX_WALLETS));
        }
        self.name =
            metadata.name.clone().unwrap_or_else(|| self.record.launch.name.as_str().into());
        self.metadata = metadata.clone();
    }
}

fn by_price(metadata: &Metadata) -> Prices {
    let offers = &metadata.pricing;
    let is_alone = |price| offers.iter().filter(|offer| offer.price == price).count() == 1;
    offers.iter().filter(|it| is_alone(it.price)).map(|it| (it.price, it.skill.clone())).collect()
}
