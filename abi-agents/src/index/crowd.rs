//! Distinct payers, which do not add up, over a window that slides along the calls.
//!
//! Each call is read once as it enters and once as it leaves. Memory goes by the window's distinct
//! payers, whatever came before it.

use std::{collections::HashMap, ops::Range, sync::Arc};

use abi_core::{Address, StoreError};

use super::{calls, directory::Directory, totals, view::View};
use crate::{
    AgentId, Store, WEEK,
    records::{ANY_PAYER, CALLS, Call, WHOLE},
};

/// With fewer payers, the share that came back says little.
const MIN_PAYERS: u64 = 5;

/// Which calls: those to one agent or to any, for one skill or for any.
pub(super) type Scope = (Option<AgentId>, Option<Arc<str>>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Count {
    pub(super) calls: u64,
    pub(super) payers: u64,
    /// The payers with two calls or more.
    repeaters: u64,
}

impl Count {
    pub(super) fn repeat_share(self) -> Option<f64> {
        (self.payers >= MIN_PAYERS).then(|| self.repeaters as f64 / self.payers as f64)
    }
}

#[derive(Clone, Default)]
pub(super) struct Counts {
    slots: Arc<HashMap<Scope, u32>>,
    counts: Vec<Count>,
}

impl Counts {
    pub(super) fn of(&self, agent: Option<AgentId>, skill: Option<&Arc<str>>) -> Count {
        let slot = self.slots.get(&(agent, skill.cloned()));
        slot.map_or_else(Count::default, |slot| self.counts[*slot as usize])
    }

    /// Every skill that has had a call.
    pub(super) fn skills(&self) -> impl Iterator<Item = &Arc<str>> {
        self.slots
            .keys()
            .filter(|(agent, _)| agent.is_none())
            .filter_map(|(_, skill)| skill.as_ref())
    }

    fn slot(&mut self, scope: Scope) -> u32 {
        if let Some(slot) = self.slots.get(&scope) {
            return *slot;
        }
        let slot = self.counts.len() as u32;
        Arc::make_mut(&mut self.slots).insert(scope, slot);
        self.counts.push(Count::default());
        slot
    }
}

pub(super) struct Crowd {
    seconds: u64,
    /// The numbers of the calls that are counted.
    held: Range<u64>,
    /// No call leaves before this second.
    steady_until: u64,
    counts: Arc<Counts>,
    /// For each slot, how many calls each payer has in it.
    payers: Vec<HashMap<Address, u32>>,
    /// The newest edition under which each agent has had a call counted.
    editions: HashMap<AgentId, u32>,
}

impl Crowd {
    pub(super) fn new(seconds: u64) -> Self {
        let (counts, payers, editions) = Default::default();
        Self { seconds, held: 0..0, steady_until: 0, counts, payers, editions }
    }

    /// Counts the calls of an agent again if metadata that came late gives them other skills.
    pub(super) async fn reprice(
        &mut self,
        store: &dyn Store,
        old: &Directory,
        new: &Directory,
    ) -> Result<(), StoreError> {
        if std::ptr::eq(old, new) {
            return Ok(());
        }
        let differs = |id, newest| {
            old.get(id).zip(new.get(id)).is_some_and(|(old, new)| {
                let mut editions =
                    old.editions.iter().map(|it| it.number).filter(|it| *it <= newest);
                !Arc::ptr_eq(old, new) && editions.any(|it| old.prices(it) != new.prices(it))
            })
        };
        let repriced = self.editions.iter().filter(|(id, newest)| differs(**id, **newest));
        for agent in repriced.map(|(id, _)| *id).collect::<Vec<_>>() {
            let held = self.held.clone();
            let recount = |call: &Call| {
                self.count(call, new, true);
                self.count(call, old, false);
            };
            calls::each_listed(store, (ANY_PAYER, agent), held, recount).await?;
        }
        Ok(())
    }

    /// Moves the window to the view's second and newest call.
    pub(super) async fn slide(
        &mut self,
        store: &dyn Store,
        view: &View,
    ) -> Result<Arc<Counts>, StoreError> {
        let (mut first, end) = (self.held.start, view.head.protocol.calls);
        if view.now >= self.steady_until || end != self.held.end {
            let [before] = totals::before(store, WHOLE, [view.edge(self.seconds)]).await?;
            first = before.totals.calls.clamp(first, end.max(first));
            self.steady_until = before.steady_until(self.seconds);
        }
        let leaving = self.held.start..first.min(self.held.end);
        for (numbers, enters) in [(leaving, false), (first.max(self.held.end)..end, true)] {
            if !numbers.is_empty() {
                let count = |_, call| self.count(&call, &view.directory, enters);
                CALLS.each(store, numbers.start..=numbers.end - 1, count).await?;
            }
        }
        self.held = first..end;
        Ok(self.counts.clone())
    }

    fn count(&mut self, call: &Call, directory: &Directory, enters: bool) {
        let agent = Some(call.agent);
        let skill = directory.skill_of(call);
        // Each window keeps only the scopes that an answer shows.
        let scopes = match self.seconds {
            WEEK => [
                Some((agent, None)),
                skill.map(|it| (agent, Some(it.clone()))),
                skill.map(|it| (None, Some(it.clone()))),
            ],
            _ => [Some((None, None)), skill.map(|it| (None, Some(it.clone()))), None],
        };
        let newest = self.editions.entry(call.agent).or_default();
        *newest = call.edition.max(*newest);

        let counts = Arc::make_mut(&mut self.counts);
        for scope in scopes.into_iter().flatten() {
            let slot = counts.slot(scope) as usize;
            self.payers.resize_with(counts.counts.len(), HashMap::new);
            let (count, payers) = (&mut counts.counts[slot], &mut self.payers[slot]);
            let calls = payers.entry(call.payer).or_default();
            let before = *calls;
            *calls = if enters { before + 1 } else { before.saturating_sub(1) };
            let after = *calls;
            count.calls = count.calls + u64::from(after) - u64::from(before);
            count.payers = count.payers + u64::from(after >= 1) - u64::from(before >= 1);
            count.repeaters = count.repeaters + u64::from(after >= 2) - u64::from(before >= 2);
            if after == 0 {
                payers.remove(&call.payer);
                payers.shrink_to(2 * payers.len());
            }
        }
    }
}
