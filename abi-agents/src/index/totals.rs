//! Any window of any series is the difference of two rows.

use abi_core::StoreError;

use crate::{
    DAY, Store,
    records::{NOW, Series, TOTALS, Totals},
    store::Order,
};

/// A series before some second.
#[derive(Default)]
pub(super) struct Mark {
    pub(super) totals: Totals,
    /// When it next changed, if it has.
    next_change: Option<u64>,
}

impl Mark {
    /// When a window that begins here first loses something.
    pub(super) fn steady_until(&self, window: u64) -> u64 {
        self.next_change.map_or(u64::MAX, |time| time.saturating_add(window))
    }
}

/// Each series as it was before its second, all from one version of the index.
pub(super) async fn before_each(
    store: &dyn Store,
    wanted: Vec<(Series, u64)>,
) -> Result<Vec<Mark>, StoreError> {
    let ranges = wanted.into_iter().map(|(series, time)| (series, time)..=(series, NOW)).collect();
    let mark = |((_, time), totals)| Mark { totals, next_change: (time != NOW).then_some(time) };
    let found = TOTALS.scan_each(store, ranges, Order::Rising, 1).await?;
    Ok(found.into_iter().map(|mut rows| rows.pop().map(mark).unwrap_or_default()).collect())
}

pub(super) async fn before<const N: usize>(
    store: &dyn Store,
    series: Series,
    times: [u64; N],
) -> Result<[Mark; N], StoreError> {
    let mut marks = before_each(store, times.map(|time| (series, time)).into()).await?.into_iter();
    Ok(times.map(|_| marks.next().unwrap_or_default()))
}

/// What a series gained from each time to the next, with its current values at the later one.
pub(super) async fn steps(
    store: &dyn Store,
    series: Series,
    times: Vec<u64>,
) -> Result<Vec<Totals>, StoreError> {
    let marks = before_each(store, times.into_iter().map(|time| (series, time)).collect()).await?;
    Ok(marks.array_windows().map(|[from, to]| to.totals.since(&from.totals)).collect())
}

/// When each of the last `days` UTC days began, and then when today ends.
pub(super) fn midnights(now: u64, days: u64) -> Vec<u64> {
    let tomorrow = now / DAY + 1;
    (tomorrow.saturating_sub(days)..=tomorrow).map(|day| day * DAY).collect()
}
