//! Every agent and arena, and the ways to find one.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::{Arc, OnceLock},
};

use abi_core::{Address, Amount, StoreError};

use alloy_primitives::map::AddressMap;

use super::profile::Profile;
use crate::{
    AgentId, Error, Store,
    ask::keywords::{DESCRIPTION, Keywords, NAME, ROLE},
    event::Arena,
    metadata,
    records::{AGENTS, ARENAS, Agent, Call, Touched},
    table::all,
};

/// Agents whose metadata is read at once.
const BATCH: usize = 256;

#[derive(Default)]
pub(super) struct Directory {
    pub(super) agents: BTreeMap<AgentId, Arc<Profile>>,
    pub(super) arenas: BTreeMap<u32, Arena>,
    by_ticker: HashMap<String, AgentId>,
    by_treasury: HashMap<Address, AgentId>,
    by_payer: AddressMap<AgentId>,
    by_arena: HashMap<u32, Vec<AgentId>>,
    by_skill: BTreeMap<Arc<str>, Vec<(AgentId, Amount)>>,
    /// Made when it is first needed, and kept until some metadata changes.
    keywords: Arc<OnceLock<Keywords>>,
}

impl Directory {
    pub(super) async fn load(store: &dyn Store) -> Result<Self, StoreError> {
        let mut records = Vec::new();
        AGENTS.each(store, all(), |_, record| records.push(record)).await?;
        Self::assemble(store, BTreeMap::new(), records).await
    }

    /// The same, with what has changed read again.
    pub(super) async fn reload(
        &self,
        store: &dyn Store,
        changed: Touched,
    ) -> Result<Self, StoreError> {
        let documented: HashSet<_> = changed.documented.into_iter().collect();
        let ids: HashSet<_> =
            changed.profiles.into_iter().chain(documented.iter().copied()).collect();
        let (mut agents, mut records) = (self.agents.clone(), Vec::new());
        for record in AGENTS.get_each(store, ids.into_iter().collect()).await?.into_iter().flatten()
        {
            let id = record.launch.id;
            match agents.get_mut(&id) {
                Some(old)
                    if old.record.editions == record.editions && !documented.contains(&id) =>
                {
                    Arc::make_mut(old).record = record;
                }
                _ => records.push(record),
            }
        }
        let keywords = if records.is_empty() { self.keywords.clone() } else { Arc::default() };
        Ok(Self { keywords, ..Self::assemble(store, agents, records).await? })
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

        // An operator's claim to an address beats a wallet's, which beats a former wallet's. Of
        // equal claims, the first counts.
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
                directory.by_skill.entry(offer.skill.clone()).or_default().push((id, offer.price));
            }
            let is_former = |wallet| Some(wallet) != profile.metadata.wallet;
            claims.extend(
                profile.wallets.iter().map(|&(it, declared)| (is_former(it), declared, it, id)),
            );
        }
        claims.sort_unstable();
        for (_, _, wallet, id) in claims {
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
        self.get(seller)
            .filter(|seller| seller.payers().any(|it| it == payer))
            .or_else(|| self.get(*claimant))
    }

    pub(super) fn competitors(&self, arena: u32) -> &[AgentId] {
        self.by_arena.get(&arena).map_or(&[], Vec::as_slice)
    }

    /// The skill that a call asked for, or else the only one that had its price.
    pub(super) fn skill_of<'a>(&'a self, call: &'a Call) -> Option<&'a Arc<str>> {
        call.requested
            .as_ref()
            .or_else(|| self.get(call.agent)?.prices(call.edition)?.get(&call.usdg))
    }

    /// Every skill that is on sale.
    pub(super) fn skills(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_skill.keys()
    }

    pub(super) fn keywords(&self) -> &Keywords {
        self.keywords.get_or_init(|| {
            let metadata = self.agents.values().map(|profile| &profile.metadata);
            let offers =
                metadata.flat_map(|seller| seller.pricing.iter().map(move |offer| (seller, offer)));
            Keywords::new(offers.flat_map(|(seller, offer)| {
                let description = offer.description.as_deref().or(seller.description.as_deref());
                let texts = [
                    (Some(&*offer.skill), NAME),
                    (description, DESCRIPTION),
                    (seller.role.as_deref(), ROLE),
                ];
                texts.map(|(text, weight)| (&offer.skill, text.unwrap_or_default(), weight))
            }))
        })
    }

    /// What each seller of a skill asks.
    pub(super) fn offers_of(&self, skill: &str) -> &[(AgentId, Amount)] {
        self.by_skill.get(skill).map_or(&[], Vec::as_slice)
    }

    /// Whether each payer stands for the same agent in both.
    pub(super) fn links_alike(&self, other: &Self) -> bool {
        let same =
            |(a, b): (&Arc<Profile>, &Arc<Profile>)| Arc::ptr_eq(a, b) || a.wallets == b.wallets;
        self.by_payer == other.by_payer
            && self.agents.len() == other.agents.len()
            && self.agents.values().zip(other.agents.values()).all(same)
    }
}
