//! What each payer has paid each seller, for one list of calls and one window.
//!
//! It is first made from daily tallies. One that took many rows is kept, and then only slides.

use std::ops::Range;

use abi_core::StoreError;
use alloy_primitives::map::HashMap;
use parking_lot::Mutex;

use super::{
    calls::{each_listed, oldest_listed},
    totals,
    view::View,
};
use crate::{
    DAY, Store,
    records::{ANY_PAYER, Call, List, PAID_BY, PAID_TO, Tally, WHOLE, day_of},
    table::Key,
};

/// With fewer calls, making it again is about as quick as sliding it.
const WORTH_KEEPING: u64 = 1_000;
/// Past this many pairs in all, some windows are forgotten.
const KEPT_PAIRS: usize = 250_000;

#[derive(Default)]
pub(super) struct Pairs {
    pub(super) tallies: HashMap<List, Tally>,
    /// The numbers of the calls that it covers.
    held: Range<u64>,
    /// [`Stamp::rewound_at`](crate::records::Stamp::rewound_at) when it was made.
    rewound_at: u64,
}

/// By list and seconds.
#[derive(Default)]
pub(super) struct KeptPairs(Mutex<HashMap<(List, u64), Pairs>>);

impl KeptPairs {
    /// Shows `read` the pairs of the last `seconds`, and says when they may first lose a call.
    pub(super) async fn read<T>(
        &self,
        store: &dyn Store,
        view: &View,
        (list, seconds): (List, u64),
        read: impl FnOnce(&Pairs) -> T,
    ) -> Result<(T, u64), StoreError> {
        let (edge, end) = (view.edge(seconds), view.head.protocol.calls);
        let [before] = totals::before(store, WHOLE, [edge]).await?;
        let wanted = before.totals.calls.min(end)..end;
        let kept =
            self.0.lock().remove(&(list, seconds)).filter(|Pairs { held, rewound_at, .. }| {
                *rewound_at == view.head.stamp.rewound_at
                    && held.contains(&wanted.start)
                    && held.end <= end
            });
        let pairs = match kept {
            Some(pairs) => pairs.slide(store, list, wanted.clone()).await?,
            None => Pairs::make(store, view, list, edge, wanted.clone()).await?,
        };
        let oldest = oldest_listed(store, list, wanted).await?;
        let answer = (read(&pairs), oldest.map_or(u64::MAX, |call| call.place.time + seconds));

        if pairs.tallies.values().map(|tally| tally.calls).sum::<u64>() >= WORTH_KEEPING {
            let mut kept = self.0.lock();
            let mut room = KEPT_PAIRS;
            kept.retain(|_, kept| {
                room.checked_sub(kept.tallies.len() + 100).inspect(|left| room = *left).is_some()
            });
            kept.insert((list, seconds), pairs);
        }
        Ok(answer)
    }
}

impl Pairs {
    /// The first day is there only in part, and the last may have grown since the view. So their
    /// calls are read one by one.
    async fn make(
        store: &dyn Store,
        view: &View,
        list: List,
        edge: u64,
        held: Range<u64>,
    ) -> Result<Self, StoreError> {
        let first_day = day_of(edge) + 1;
        let end_day = day_of(view.updated_at()).max(first_day);
        let [from, to] =
            totals::before(store, WHOLE, [first_day, end_day].map(|day| u64::from(day) * DAY))
                .await?;
        let [from, to] = [from, to].map(|mark| mark.totals.calls.clamp(held.start, held.end));

        let mut pairs =
            Self { held: held.clone(), rewound_at: view.head.stamp.rewound_at, ..Self::default() };
        match list {
            (ANY_PAYER, agent) => {
                let days = (agent, (first_day, Key::MIN))..=(agent, (end_day - 1, Key::MAX));
                PAID_TO
                    .each(store, days, |(_, (_, payer)), it| pairs.add((payer, agent), it))
                    .await?;
            }
            (payer, _) => {
                let days = (payer, (first_day, Key::MIN))..=(payer, (end_day - 1, Key::MAX));
                PAID_BY
                    .each(store, days, |(_, (_, agent)), it| pairs.add((payer, agent), it))
                    .await?;
            }
        }
        for numbers in [held.start..from, to..held.end] {
            each_listed(store, list, numbers, |call| pairs.enter(call)).await?;
        }
        Ok(pairs)
    }

    async fn slide(
        mut self,
        store: &dyn Store,
        list: List,
        held: Range<u64>,
    ) -> Result<Self, StoreError> {
        each_listed(store, list, self.held.end..held.end, |call| self.enter(call)).await?;
        each_listed(store, list, self.held.start..held.start, |call| self.leave(call)).await?;
        Ok(Self { held, ..self })
    }

    fn add(&mut self, pair: List, tally: Tally) {
        self.tallies.entry(pair).or_default().add(tally);
    }

    fn enter(&mut self, call: &Call) {
        self.add((call.payer, call.agent), Tally::of(call));
    }

    fn leave(&mut self, call: &Call) {
        let pair = (call.payer, call.agent);
        if let Some(tally) = self.tallies.remove(&pair).filter(|tally| tally.calls > 1) {
            self.add(
                pair,
                Tally {
                    calls: tally.calls - 1,
                    usdg: tally.usdg.saturating_sub(call.usdg),
                    ..tally
                },
            );
        }
    }
}
