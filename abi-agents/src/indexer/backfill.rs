//! Reads final blocks in ranges, several at once, while earlier ones are being stored.

use std::{
    ops::RangeInclusive,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use abi_core::{
    chain::ChainError,
    logs::{Extract, Filter, Header},
};
use futures_util::{StreamExt, TryStreamExt, future::try_join, stream};
use tokio::sync::mpsc;

use super::{
    Failure, Session, requests,
    watch::{self, Occurrence},
    writer::Finality,
};

use crate::Event;

const FIRST_SPAN: u64 = 16;
const MAX_SPAN: u64 = 1_000_000;
/// Under the 10,000 results that many nodes allow.
const AIMED_LOGS: u64 = 8_000;
/// A range with more events is read again in parts, so that memory and transactions stay small.
const MAX_EVENTS: usize = 30_000;
const RANGES_AT_ONCE: usize = 2;
const FILTERS_AT_ONCE: usize = 2;
/// Ranges that have been read, and wait for the store.
const WAITING_RANGES: usize = 2;

/// How many blocks to ask for at once.
pub(super) struct Span {
    blocks: AtomicU64,
    /// In 64ths of a block, so that it creeps up again after a refusal.
    ceiling: AtomicU64,
}

impl Default for Span {
    fn default() -> Self {
        Self { blocks: FIRST_SPAN.into(), ceiling: (MAX_SPAN * 64).into() }
    }
}

impl Span {
    fn served(&self, blocks: u64, logs: usize) {
        let ceiling = self.ceiling.load(Relaxed);
        self.ceiling.store((ceiling + ceiling / 64).min(MAX_SPAN * 64), Relaxed);
        let aimed = blocks * AIMED_LOGS / (logs as u64).max(AIMED_LOGS / 4);
        self.blocks.store(aimed.min(ceiling / 64).max(1), Relaxed);
    }

    fn refused(&self, blocks: u64) {
        self.blocks.store(blocks / 2, Relaxed);
        self.ceiling.store(blocks / 2 * 64, Relaxed);
    }
}

/// Why reading stopped early. What was read before is stored all the same.
enum Halt {
    TooWide(RangeInclusive<u64>),
    Chain(ChainError),
}

fn width(heights: &RangeInclusive<u64>) -> u64 {
    heights.end() - heights.start() + 1
}

impl Session<'_> {
    /// Indexes `heights`, or as many as come before a range that was refused.
    pub(super) async fn backfill(
        &self,
        heights: RangeInclusive<u64>,
        span: &mut Span,
    ) -> Result<(), Failure> {
        let (span, (mut next, last)) = (&*span, heights.into_inner());
        let ranges = std::iter::from_fn(move || {
            let range = next..=last.min(next + span.blocks.load(Relaxed) - 1);
            next = range.end() + 1;
            (!range.is_empty()).then_some(range)
        });
        let requested_since = match self.parts.requests.get() {
            Some(requests) => requests.since().await?,
            None => None,
        };
        let (ready, mut waiting) = mpsc::channel(WAITING_RANGES);
        let reading = async move {
            // Launches are learned in order, and before the same range's other logs are asked for.
            let mut read = stream::iter(ranges)
                .map(|heights| self.protocol_logs(heights))
                .buffered(RANGES_AT_ONCE)
                .map(|read| {
                    let read = read.map(|(heights, Extract { last, logs })| {
                        (heights, last, self.watch.write().read_protocol(&logs))
                    });
                    async move { self.add_agent_logs(read?, span, requested_since).await }
                })
                .buffered(RANGES_AT_ONCE);
            while let Some(range) = read.next().await {
                match range {
                    Ok(range) => drop(ready.send(range).await),
                    Err(halt) => return Ok(Some(halt)),
                }
            }
            Ok(None)
        };
        let storing = async {
            while let Some((mut last, mut found)) = waiting.recv().await {
                while found.len() < 2 * AIMED_LOGS as usize
                    && let Ok((later, more)) = waiting.try_recv()
                {
                    last = later;
                    found.extend(more);
                }
                self.apply(found, last, Finality::Final).await?;
            }
            Ok::<_, Failure>(())
        };
        match try_join(reading, storing).await?.0 {
            None => {}
            Some(Halt::Chain(error)) => {
                // Nodes and proxies have many more words for "too much" than are known.
                span.blocks.store(span.blocks.load(Relaxed).div_ceil(2), Relaxed);
                return Err(error.into());
            }
            Some(Halt::TooWide(heights)) if width(&heights) > 1 => span.refused(width(&heights)),
            Some(Halt::TooWide(heights)) => {
                let message = format!("it refuses the logs of block {} alone", heights.start());
                return Err(ChainError::Node(message).into());
            }
        }
        Ok(())
    }

    async fn logs(&self, heights: &RangeInclusive<u64>, filter: Filter) -> Result<Extract, Halt> {
        let extract = self.parts.setup.logs.range(heights.clone(), &filter).await;
        extract.map_err(Halt::Chain)?.ok_or_else(|| Halt::TooWide(heights.clone()))
    }

    async fn protocol_logs(
        &self,
        heights: RangeInclusive<u64>,
    ) -> Result<(RangeInclusive<u64>, Extract), Halt> {
        let filter = self.watch.read().protocol.clone();
        let extract = self.logs(&heights, filter).await?;
        Ok((heights, extract))
    }

    async fn add_agent_logs(
        &self,
        (heights, last, mut found): (RangeInclusive<u64>, Header, Vec<Occurrence>),
        span: &Span,
        requested_since: Option<u64>,
    ) -> Result<(Header, Vec<Occurrence>), Halt> {
        let filters = self.watch.read().filters(last.height);
        let extracts = stream::iter(filters).map(|filter| self.logs(&heights, filter));
        let mut extracts = extracts.buffer_unordered(FILTERS_AT_ONCE);
        while let Some(extract) = extracts.try_next().await? {
            if extract.last != last {
                return Err(Halt::Chain(ChainError::Node("nodes differ on a final block".into())));
            }
            self.watch.read().read_agents(&extract.logs, &mut found);
            if found.len() > MAX_EVENTS && width(&heights) > 1 {
                return Err(Halt::TooWide(heights.clone()));
            }
        }
        let mut logs = found.len();
        let has_payments = found.iter().any(|it| matches!(it.event, Event::Payment { .. }));
        if has_payments && requested_since.is_some_and(|since| since <= last.time) {
            let usdg = self.parts.setup.deployment.usdg;
            let used = self.logs(&heights, requests::authorizations(usdg)).await?.logs;
            requests::add_nonces(&mut found, &used, usdg);
            logs = logs.max(used.len());
        }
        span.served(width(&heights), logs);
        watch::sort(&mut found);
        Ok((last, found))
    }
}
