//! Lists of paid calls.

use std::ops::Range;

use abi_core::{Address, StoreError};

use super::{Index, directory::Directory};
use crate::{
    Error, Store,
    records::{self, ANY_AGENT, ANY_PAYER, CALLS, LISTS, List},
    report::{Addr, Call, Calls, Hash},
    store::Order,
};

const RUNS_PER_READ: usize = 256;
const CALLS_PER_READ: usize = 2048;

/// Which calls are wanted.
#[derive(Debug, Clone, Copy, Default)]
pub struct CallFilter<'a> {
    /// Those to this agent.
    pub agent: Option<&'a str>,
    /// Those of this payer.
    pub payer: Option<Address>,
    /// Those that follow the page with this [`next_cursor`](Calls::next_cursor).
    pub cursor: Option<u64>,
}

impl Index {
    /// The newest calls that match.
    pub async fn calls(&self, filter: CallFilter<'_>, limit: u16) -> Result<Calls, Error> {
        let (view, limit) = (self.view()?, usize::from(limit));
        let agent = filter.agent.map(|agent| view.directory.find(agent)).transpose()?;
        let end = filter.cursor.unwrap_or(u64::MAX).min(view.head.protocol.calls);
        // One more than is shown, to know whether there is a next page.
        let mut found = match (filter.payer, agent) {
            _ if end == 0 || filter.payer == Some(ANY_PAYER) => Vec::new(),
            (None, None) => {
                CALLS.scan(self.store(), 0..=end - 1, Order::Falling, limit + 1).await?
            }
            (payer, agent) => {
                let list = (payer.unwrap_or(ANY_PAYER), agent.map_or(ANY_AGENT, |it| it.id()));
                listed(self.store(), list, 0..end, limit + 1).await?
            }
        };
        let has_more = found.len() > limit;
        found.truncate(limit);
        Ok(Calls {
            next_cursor: found.last().filter(|_| has_more).map(|(number, _)| number.to_string()),
            items: found.iter().map(|(_, call)| shown(call, &view.directory)).collect(),
        })
    }
}

/// The newest calls of a list that have one of these numbers.
async fn listed(
    store: &dyn Store,
    list: List,
    among: Range<u64>,
    limit: usize,
) -> Result<Vec<(u64, records::Call)>, StoreError> {
    let (mut numbers, mut end) = (Vec::new(), among.end);
    while numbers.len() < limit && end > among.start {
        let rows = (limit - numbers.len()).min(RUNS_PER_READ);
        let runs = LISTS.scan(store, (list, 0)..=(list, end - 1), Order::Falling, rows).await?;
        end = runs.last().filter(|_| runs.len() == rows).map_or(0, |((_, first), _)| *first);
        let falling = runs.into_iter().flat_map(|(_, run)| run.into_iter().rev());
        numbers.extend(falling.filter(|number| among.contains(number)));
    }
    numbers.truncate(limit);
    let calls = CALLS.get_each(store, numbers.clone()).await?;
    // A reorg between the two reads gives the same numbers to other calls.
    let belongs = |call: &records::Call| {
        [ANY_PAYER, call.payer].contains(&list.0) && [ANY_AGENT, call.agent].contains(&list.1)
    };
    let calls = numbers.into_iter().zip(calls);
    Ok(calls.filter_map(|(number, call)| Some((number, call.filter(belongs)?))).collect())
}

/// The first call of a list that has one of these numbers.
pub(super) async fn oldest_listed(
    store: &dyn Store,
    list: List,
    among: Range<u64>,
) -> Result<Option<records::Call>, StoreError> {
    let begun = LISTS.scan(store, (list, 0)..=(list, among.start), Order::Falling, 1).await?;
    let next = LISTS.scan(store, (list, among.start)..=(list, among.end), Order::Rising, 1).await?;
    match begun.into_iter().chain(next).flat_map(|(_, run)| run).find(|it| among.contains(it)) {
        Some(number) => CALLS.get(store, number).await,
        None => Ok(None),
    }
}

/// Visits every call of a list that has one of these numbers, newest first.
pub(super) async fn each_listed(
    store: &dyn Store,
    list: List,
    mut among: Range<u64>,
    mut visit: impl FnMut(&records::Call) + Send,
) -> Result<(), StoreError> {
    loop {
        let calls = listed(store, list, among.clone(), CALLS_PER_READ).await?;
        calls.iter().for_each(|(_, call)| visit(call));
        match calls.last() {
            Some((number, _)) if calls.len() == CALLS_PER_READ => among.end = *number,
            _ => return Ok(()),
        }
    }
}

pub(super) fn shown(call: &records::Call, directory: &Directory) -> Call {
    let (seller, buyer) = (directory.get(call.agent), directory.buyer(call.payer, call.agent));
    Call {
        tx: Hash(call.place.transaction),
        t: call.place.time,
        agent_id: call.agent,
        ticker: seller.map(|seller| seller.ticker.clone()),
        skill: directory.skill_of(call).cloned(),
        payer: Addr(call.payer),
        amount: call.usdg.into(),
        payer_agent_id: buyer.map(|buyer| buyer.id()),
        payer_ticker: buyer.map(|buyer| buyer.ticker.clone()),
    }
}
