//! Who the agents are: the chain's records, joined with their metadata.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use abi_core::{Address, Amount, StoreError};

use crate::{
    AgentId, Error, Store,
    event::Arena,
    metadata::{self, Metadata},
    records::{AGENTS, ARENAS, Agent, EDITIONS, METADATA},
    store::Order,
    table::{all, under},
};

/// Calls from before this many changes of an agent's metadata have no skill.
const MAX_EDITIONS: usize = 1000;
/// Agents whose metadata is read at once.
const BATCH: usize = 256;

#[derive(Default)]
pub(super) struct Directory {
    pub(super) agents: BTreeMap<AgentId, Arc<Profile>>,
    pub(super) arenas: BTreeMap<u32, Arena>,
    by_ticker: HashMap<String, AgentId>,
    by_treasury: HashMap<Address, AgentId>,
    by_payer: HashMap<Address, AgentId>,
    by_arena: HashMap<u32, Vec<AgentId>>,
    by_skill: HashMap<Arc<str>, Vec<Amount>>,
}

pub(super) struct Profile {
    pub(super) record: Agent,
    pub(super) ticker: Arc<str>,
    pub(super) name: Arc<str>,
    /// The newest that could be read.
    pub(super) metadata: Metadata,
    /// Oldest first. One that could not be read keeps the prices of the one before.
    pub(super) editions: Vec<PriceList>,
    /// Every wallet that it has declared, and when it first did.
    wallets: HashMap<Address, u64>,
}

pub(super) struct PriceList {
    pub(super) number: u32,
    pub(super) since: u64,
    /// The skill of each price that only one has.
    pub(super) skills: Arc<HashMap<Amount, Arc<str>>>,
}

impl Profile {
    pub(super) fn id(&self) -> AgentId {
        self.record.launch.id
    }

    pub(super) fn prices(&self, edition: u32) -> Option<&HashMap<Amount, Arc<str>>> {
        let index = edition.checked_sub(self.editions.first()?.number)?;
        Some(&*self.editions.get(index as usize)?.skills).filter(|skills| !skills.is_empty())
    }

    pub(super) fn skill_at(&self, edition: u32, price: Amount) -> Option<&Arc<str>> {
        self.prices(edition)?.get(&price)
    }

    /// Its operator and its wallets.
    pub(super) fn payers(&self) -> impl Iterator<Item = Address> {
        let operator = self.record.launch.operator;
        self.wallets.keys().copied().filter(move |it| *it != operator).chain([operator])
    }

    fn pays_from(&self, payer: Address) -> bool {
        payer == self.record.launch.operator || self.wallets.contains_key(&payer)
    }

    async fn load(store: &dyn Store, records: Vec<Agent>) -> Result<Vec<Self>, StoreError> {
        let ranges = records.iter().map(|record| under(record.launch.id)).collect();
        let editions = EDITIONS.scan_each(store, ranges, Order::Falling, MAX_EDITIONS).await?;
        let ids = editions.iter().flat_map(|all| all.iter().rev()).map(|(_, it)| it.document);
        let mut documents = METADATA.get_each(store, ids.collect()).await?.into_iter();

        let mut profiles = Vec::new();
        for (record, stored) in records.into_iter().zip(editions) {
            let (mut metadata, mut skills) = (Metadata::default(), Arc::default());
            let (mut editions, mut wallets) = (Vec::new(), HashMap::new());
            for ((_, number), edition) in stored.into_iter().rev() {
                if let Some(document) = documents.next().flatten() {
                    (skills, metadata) = (Arc::new(by_price(&document)), document);
                    metadata.wallet.map(|wallet| wallets.entry(wallet).or_insert(edition.sequence));
                }
                editions.push(PriceList { number, since: edition.since, skills: skills.clone() });
            }
            let ticker = record.launch.ticker.as_str().into();
            let name = metadata.name.clone().unwrap_or_else(|| record.launch.name.as_str().into());
            profiles.push(Self { record, ticker, name, metadata, editions, wallets });
        }
        Ok(profiles)
    }
}

fn by_price(metadata: &Metadata) -> HashMap<Amount, Arc<str>> {
    let offers = &metadata.pricing;
    let is_alone = |price| offers.iter().filter(|offer| offer.price == price).count() == 1;
    offers.iter().filter(|it| is_alone(it.price)).map(|it| (it.price, it.skill.clone())).collect()
}

impl Directory {
    pub(super) async fn load(store: &dyn Store) -> Result<Self, StoreError> {
        let mut records = Vec::new();
        AGENTS.each(store, all(), |_, record| records.push(record)).await?;
        Self::assemble(store, BTreeMap::new(), records).await
    }

    /// The same, with these agents and the arenas read again.
    pub(super) async fn reload(
        &self,
        store: &dyn Store,
        mut ids: Vec<AgentId>,
    ) -> Result<Self, StoreError> {
        ids.sort_unstable();
        ids.dedup();
        let records = AGENTS.get_each(store, ids).await?.into_iter().flatten().collect();
        Self::assemble(store, self.agents.clone(), records).await
    }

    async fn assemble(
        store: &dyn Store,
        mut agents: BTreeMap<AgentId, Arc<Profile>>,
        records: Vec<Agent>,
    ) -> Result<Self, StoreError> {
        for batch in records.chunks(BATCH) {
            let profiles = Profile::load(store, batch.to_vec()).await?;
            agents.extend(profiles.into_iter().map(|profile| (profile.id(), Arc::new(profile))));
        }
        let mut directory = Self::default();
        let keep = |id, arena: Arena| {
            let skill = metadata::skill(&arena.skill).as_deref().unwrap_or_default().to_owned();
            directory.arenas.insert(id, Arena { skill, ..arena });
        };
        ARENAS.each(store, all(), keep).await?;

        // An address is its first agent's as an operator, or else that of the first to declare it.
        let mut claims = Vec::new();
        for (&id, profile) in &agents {
            let launch = &profile.record.launch;
            directory.by_ticker.entry(launch.ticker.to_uppercase()).or_insert(id);
            directory.by_treasury.entry(launch.treasury).or_insert(id);
            directory.by_payer.entry(launch.operator).or_insert(id);
            launch
                .arena
                .into_iter()
                .for_each(|arena| directory.by_arena.entry(arena).or_default().push(id));
            for offer in &profile.metadata.pricing {
                directory.by_skill.entry(offer.skill.clone()).or_default().push(offer.price);
            }
            claims
                .extend(profile.wallets.iter().map(|(wallet, declared)| (*declared, *wallet, id)));
        }
        claims.sort_unstable();
        for (_, wallet, id) in claims {
            directory.by_payer.entry(wallet).or_insert(id);
        }
        Ok(Self { agents, ..directory })
    }

    pub(super) fn get(&self, id: AgentId) -> Option<&Arc<Profile>> {
        self.agents.get(&id)
    }

    pub(super) fn ticker(&self, id: AgentId) -> Option<Arc<str>> {
        Some(self.get(id)?.ticker.clone())
    }

    /// By id or ticker.
    pub(super) fn find(&self, name: &str) -> Result<&Arc<Profile>, Error> {
        let name = name.trim();
        let id = name.parse().ok().or_else(|| self.by_ticker.get(&name.to_uppercase()).copied());
        id.and_then(|id| self.get(id)).ok_or(Error::UnknownAgent)
    }

    pub(super) fn paid_at(&self, treasury: Address) -> Option<AgentId> {
        self.by_treasury.get(&treasury).copied()
    }

    /// The agent that `payer` stands for when it pays `seller`. The seller's own addresses are its own.
    pub(super) fn buyer(&self, payer: Address, seller: AgentId) -> Option<&Arc<Profile>> {
        let claimant = self.by_payer.get(&payer)?;
        self.get(seller).filter(|seller| seller.pays_from(payer)).or_else(|| self.get(*claimant))
    }

    pub(super) fn competitors(&self, arena: u32) -> &[AgentId] {
        self.by_arena.get(&arena).map_or(&[], Vec::as_slice)
    }

    /// What each seller of a skill asks.
    pub(super) fn prices_of(&self, skill: &str) -> &[Amount] {
        self.by_skill.get(skill).map_or(&[], Vec::as_slice)
    }

    /// Whether each payer stands for the same agent in both.
    pub(super) fn links_alike(&self, other: &Self) -> bool {
        let same =
            |(a, b): (&Arc<Profile>, &Arc<Profile>)| Arc::ptr_eq(a, b) || a.wallets == b.wallets;
        self.agents.len() == other.agents.len()
            && self.agents.values().zip(other.agents.values()).all(same)
    }
}
