//! Folds events into the tables. The result does not depend on how blocks are grouped.

use std::{
    collections::{BTreeSet, hash_map::Entry},
    sync::Arc,
};

use abi_core::{
    Address, Amount, B256, StoreError,
    logs::{Header, Place},
};
use alloy_primitives::map::HashMap;

use super::{
    Failure, Session, documents,
    holders::Move,
    requests,
    watch::Occurrence,
    writer::{Change, Finality},
};
use crate::{
    AgentId, Event, Store,
    event::{ABI_POOL, Epoch, Launch},
    records::*,
    report::ActivityKind,
    table::Edits,
};

/// The changes that some blocks make, before they are stored.
pub(super) struct Draft<'a> {
    pub(super) store: &'a dyn Store,
    /// As it was before these blocks.
    pub(super) cursor: Option<Header>,
    pub(super) protocol: Protocol,
    pub(super) edits: Edits,
    agents: HashMap<AgentId, Agent>,
    totals: HashMap<Series, Totals>,
    pub(super) calls: Vec<Call>,
    pub(super) moves: Vec<Move>,
    documents: Vec<(B256, Fetch)>,
    profiles: BTreeSet<AgentId>,
    has_new_arenas: bool,
}

impl Session<'_> {
    /// Stores the events of the blocks up to `last`, with their rollups and the cursor.
    pub(super) async fn apply(
        &self,
        found: Vec<Occurrence>,
        last: Header,
        finality: Finality,
    ) -> Result<(), Failure> {
        let mut writer = self.writer.lock().await;
        // Nobody waits for the history that a new index starts with.
        let is_news = writer.head.progress.has_caught_up || !matches!(finality, Finality::Final);
        let store = &*self.parts.setup.store;
        let mut draft = Draft::begin(store, writer.head.protocol.clone(), &found).await?;
        let mut news = Vec::new();
        let mut skills = requests::skills(self.parts.requests.get(), &found).await?;
        for (position, Occurrence { event, place, .. }) in found.into_iter().enumerate() {
            if draft.fold(&event, place, skills.remove(&position)).is_some() && is_news {
                news.extend(draft.news_of(event, place));
            }
        }
        let documents = std::mem::take(&mut draft.documents);
        let mut change = Change { news, ..draft.finish(last).await? };
        if let Finality::Open { final_height } = finality {
            writer.make_undoable(&mut change.edits, last.height, final_height).await?;
        }
        let has_queued = documents::read_or_queue(store, documents, &mut change.edits).await?;
        writer.write(change, |head| head.progress.error = None).await?;
        if has_queued {
            self.queued.notify_one();
        }
        Ok(())
    }
}

pub(super) fn add(sum: &mut Amount, amount: Amount) {
    *sum = sum.saturating_add(amount);
}

impl<'a> Draft<'a> {
    /// Reads the agents that the events are about.
    async fn begin(
        store: &'a dyn Store,
        protocol: Protocol,
        found: &[Occurrence],
    ) -> Result<Self, StoreError> {
        let ids: BTreeSet<_> = found.iter().flat_map(|it| it.event.agents()).collect();
        let agents = AGENTS.get_each(store, ids.iter().copied().collect()).await?;
        let mut draft = Self {
            store,
            cursor: protocol.cursor,
            protocol,
            edits: Edits::default(),
            agents: agents.into_iter().flatten().map(|it| (it.launch.id, it)).collect(),
            totals: HashMap::default(),
            calls: Vec::new(),
            moves: Vec::new(),
            documents: Vec::new(),
            profiles: BTreeSet::new(),
            has_new_arenas: false,
        };
        let whole = (!found.is_empty()).then_some(WHOLE);
        draft.load_totals(ids.into_iter().map(series_of).chain(whole).collect()).await?;
        Ok(draft)
    }

    pub(super) async fn load_totals(&mut self, series: Vec<Series>) -> Result<(), StoreError> {
        let stored =
            TOTALS.get_each(self.store, series.iter().map(|it| (*it, NOW)).collect()).await?;
        self.totals
            .extend(series.into_iter().zip(stored.into_iter().map(Option::unwrap_or_default)));
        Ok(())
    }

    /// The current values of a series that has been loaded, for what keeps no history.
    pub(super) fn current(&mut self, series: Series) -> &mut Totals {
        self.totals.entry(series).or_default()
    }

    /// Changes a series that has been loaded, and keeps what it was before this second.
    pub(super) fn record(&mut self, series: Series, time: u64, change: impl FnOnce(&mut Totals)) {
        let totals = self.totals.entry(series).or_default();
        if totals.changed_at < Some(time) {
            self.edits.add(&TOTALS, (series, time), totals);
            totals.changed_at = Some(time);
        }
        change(totals);
    }

    /// Changes an agent's series, and the protocol's alike.
    fn record_both(&mut self, agent: AgentId, time: u64, change: impl Fn(&mut Totals)) {
        self.record(series_of(agent), time, &change);
        if agent != ABI_POOL {
            self.record(WHOLE, time, change);
        }
    }

    fn profile(&mut self, id: AgentId) -> Option<&mut Agent> {
        let agent = self.agents.get_mut(&id)?;
        self.profiles.insert(id);
        Some(agent)
    }

    fn treasury(&self, id: AgentId) -> Option<Address> {
        Some(self.agents.get(&id)?.launch.treasury)
    }

    /// `None` if the event is about an agent that was never launched, or launches one twice.
    fn fold(&mut self, event: &Event, place: Place, requested: Option<Arc<str>>) -> Option<()> {
        let time = place.time;
        self.protocol.events += 1;
        match *event {
            Event::Launched(ref launch) => self.launch(launch, time)?,
            Event::MetadataSet { agent, ref uri } => self.set_metadata(agent, uri, place)?,
            Event::Qualified { agent } => self.profile(agent)?.qualified = true,
            Event::Priced { agent, reserves } => match self.current(series_of(agent)) {
                // The first price stands for all time before it, so that a chart never starts at 0.
                totals if totals.price == Amount::ZERO => totals.price = reserves.price(),
                _ => self.record(series_of(agent), time, |it| it.price = reserves.price()),
            },
            Event::Swap { agent, trader, is_buy, usdg, tokens, ref reserves } => {
                self.record_both(agent, time, |totals| {
                    totals.trades += 1;
                    add(&mut totals.volume, usdg);
                });
                self.current(series_of(agent)).price = reserves.price();
                // A buyback's own swap is listed once, as a buyback.
                if self.treasury(agent).is_some_and(|treasury| treasury != trader) {
                    let kind = if is_buy { ActivityKind::Buy } else { ActivityKind::Sell };
                    self.list(agent, kind, place, trader, usdg, tokens);
                }
            }
            Event::Payment { agent, payer, usdg } => {
                let edition = self.agents.get(&agent).filter(|_| usdg > Amount::ZERO)?.editions;
                self.record_both(agent, time, |totals| totals.add_call(usdg));
                self.current(series_of(agent)).owes_sync = true;
                self.calls.push(Call { place, agent, edition, payer, usdg, requested });
            }
            Event::Revenue { agent, protocol_fee, buyback, operator } => {
                let treasury = self.treasury(agent)?;
                self.record_both(agent, time, |totals| {
                    add(&mut totals.protocol_fee, protocol_fee);
                    add(&mut totals.set_aside, buyback);
                    add(&mut totals.operator, operator);
                });
                self.current(series_of(agent)).owes_sync = false;
                let gross = [protocol_fee, buyback, operator].into_iter().sum();
                self.list(agent, ActivityKind::Revenue, place, treasury, gross, Amount::ZERO);
            }
            Event::Buyback { agent, usdg, tokens } => {
                let treasury = self.treasury(agent)?;
                self.record_both(agent, time, |totals| add(&mut totals.buybacks, usdg));
                self.list(agent, ActivityKind::Buyback, place, treasury, usdg, tokens);
            }
            Event::TokenMoved { agent, from, to, tokens } => {
                self.moves.push(Move { agent, from, to, tokens });
            }
            Event::Staked { agent, total } => {
                let before = std::mem::replace(&mut self.profile(agent)?.staked, total);
                self.protocol.staked =
                    self.protocol.staked.saturating_sub(before).saturating_add(total);
            }
            Event::Grant { agent, abi, ref reason_uri } => {
                self.record(WHOLE, time, |totals| add(&mut totals.grants, abi));
                let grant = Grant { place, agent, abi, reason_uri: reason_uri.clone() };
                self.edits.put(&GRANTS, (agent, self.protocol.events), &grant);
                self.edits.put(&GRANTS, (ANY_AGENT, self.protocol.events), &grant);
                self.want(place, reason_uri, None);
            }
            Event::GrantBudget { weekly_cap, funds } => {
                (self.protocol.weekly_grant_cap, self.protocol.grant_funds) = (weekly_cap, funds);
            }
            Event::FeeSet { bps } => self.protocol.fee_bps = Some(bps),
            Event::ArenaSet(ref arena) => {
                self.edits.put(&ARENAS, arena.id, arena);
                self.has_new_arenas = true;
            }
            Event::EpochFinalized(ref epoch) => self.finalize(epoch),
            Event::AbiBuyback { abi, .. } => {
                self.record(WHOLE, time, |it| add(&mut it.abi_bought, abi))
            }
            Event::PonsHarvest { to_protocol, .. } => {
                self.record(WHOLE, time, |totals| add(&mut totals.pons_fees, to_protocol));
            }
        }
        Some(())
    }

    fn launch(&mut self, launch: &Launch, time: u64) -> Option<()> {
        let Entry::Vacant(vacancy) = self.agents.entry(launch.id) else { return None };
        (launch.id != ABI_POOL).then_some(())?;
        vacancy.insert(Agent {
            launch: launch.clone(),
            launched_at: time,
            editions: 0,
            metadata_uri: String::new(),
            qualified: false,
            last_score: None,
            staked: Amount::ZERO,
        });
        self.profiles.insert(launch.id);
        Some(())
    }

    fn set_metadata(&mut self, id: AgentId, uri: &str, place: Place) -> Option<()> {
        let agent = self.profile(id)?;
        (agent.editions, agent.metadata_uri) = (agent.editions + 1, uri.to_owned());
        let number = agent.editions;
        let document = self.want(place, uri, Some((id, number)));
        let edition = Edition { document, since: place.time, sequence: self.protocol.events };
        self.edits.put(&EDITIONS, (id, number), &edition);
        Some(())
    }

    fn want(&mut self, place: Place, uri: &str, subject: Option<(AgentId, u32)>) -> B256 {
        let id = document_id(place, uri, subject.map(|(agent, _)| agent));
        self.documents.push((id, Fetch { uri: uri.to_owned(), subject, failures: 0 }));
        id
    }

    /// An epoch in which nobody scored is no consensus, and leaves the last one standing.
    fn finalize(&mut self, epoch: &Epoch) {
        if epoch.standings.iter().any(|standing| standing.score > 0) {
            self.edits.put(&EPOCHS, epoch.arena, epoch);
            for standing in &epoch.standings {
                if let Some(agent) = self.profile(standing.agent) {
                    agent.last_score = Some(standing.score);
                }
            }
        }
    }

    fn list(
        &mut self,
        agent: AgentId,
        kind: ActivityKind,
        place: Place,
        account: Address,
        usdg: Amount,
        tokens: Amount,
    ) {
        let price = self.current(series_of(agent)).price;
        let activity = Activity { kind, place, account, usdg, tokens, price };
        self.edits.add(&ACTIVITY, (agent, self.protocol.events), &activity);
        if kind == ActivityKind::Buyback {
            self.edits.add(&BUYBACKS, (agent, self.protocol.events), &activity);
        }
    }

    /// What the stream says of the event that has just been folded.
    fn news_of(&self, event: Event, place: Place) -> Option<News> {
        match event {
            Event::Payment { .. } => self.calls.last().cloned().map(News::Call),
            Event::Swap { .. }
            | Event::Buyback { .. }
            | Event::AbiBuyback { .. }
            | Event::PonsHarvest { .. }
            | Event::EpochFinalized(_)
            | Event::Launched(_)
            | Event::Grant { .. } => Some(News::Other(place, event)),
            _ => None,
        }
    }

    async fn finish(mut self, last: Header) -> Result<Change, StoreError> {
        self.file_calls().await?;
        self.move_tokens().await?;
        for (series, totals) in &self.totals {
            self.edits.put(&TOTALS, (*series, NOW), totals);
        }
        for (id, agent) in self.agents.iter().filter(|(id, _)| self.profiles.contains(id)) {
            self.edits.put(&AGENTS, *id, agent);
        }
        let touched = Touched {
            agents: self.agents.into_keys().collect(),
            profiles: self.profiles.into_iter().collect(),
            documented: Vec::new(),
            arenas: self.has_new_arenas,
        };
        let protocol = Some(Protocol { cursor: Some(last), ..self.protocol });
        Ok(Change { protocol, edits: self.edits, news: Vec::new(), touched })
    }
}
