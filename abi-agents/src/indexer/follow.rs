//! Chooses how to advance, and follows the blocks that a reorg could still replace.

use std::{pin::pin, time::Duration};

use abi_core::{
    Timestamp,
    chain::ChainError,
    logs::{Extract, Header},
};
use futures_util::{StreamExt, stream};

use super::{
    Failure, Session,
    backfill::Span,
    requests,
    watch::{self, Watch},
    writer::Finality,
};

/// Public nodes refuse many more.
const BLOCKS_AT_ONCE: usize = 8;
/// Further behind than this, it is worth asking whether some of the way is final.
const NEAR: u64 = 16;
const FINALITY_LIFETIME: Duration = Duration::from_secs(10);
/// The most blocks that are followed before the head and finality are read again.
const BLOCKS_PER_PASS: u64 = 1024;
const BEHIND_FOR: Duration = Duration::from_secs(15);
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// What one pass leaves for the next.
#[derive(Default)]
struct Bearings {
    final_height: u64,
    final_read_at: Timestamp,
    /// Since when the node's head has been below what is indexed.
    behind_since: Option<Timestamp>,
    span: Span,
}

impl Session<'_> {
    pub(super) async fn follow_chain(&self) -> Result<!, Failure> {
        let (mut bearings, interval) = (Bearings::default(), self.parts.setup.poll_interval);
        let mut backoff = interval;
        loop {
            let before = self.cursor().await;
            match self.pass(&mut bearings).await {
                Ok(true) => {}
                Ok(false) => {
                    backoff = interval;
                    self.parts.clock.sleep(interval).await;
                }
                Err(Failure::Chain(error)) => {
                    tracing::warn!(%error, "could not follow the chain");
                    self.writer.lock().await.report_failure().await?;
                    // A node that throttles and still serves should not slow indexing for good.
                    let is_stuck = self.cursor().await == before;
                    backoff = if is_stuck { (backoff * 2).min(MAX_PAUSE) } else { interval };
                    self.parts.clock.sleep(backoff).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    async fn cursor(&self) -> Option<Header> {
        self.writer.lock().await.head.protocol.cursor
    }

    /// Returns whether there is more to do at once.
    async fn pass(&self, bearings: &mut Bearings) -> Result<bool, Failure> {
        let (setup, now) = (&self.parts.setup, self.parts.clock.now());
        let (head, cursor) = (setup.logs.head().await?, self.cursor().await);
        let next = cursor.map_or(setup.deployment.start_block, |cursor| cursor.height + 1);
        self.writer.lock().await.chain_height = Some(head.height);

        // It may lag, or be on a shorter fork. Only its next blocks can tell which.
        if head.height < cursor.map_or(next, |cursor| cursor.height) {
            if now.since(*bearings.behind_since.get_or_insert(now)) < BEHIND_FOR {
                return Ok(false);
            }
            return Err(ChainError::Node(format!(
                "its head is {}, below block {next}",
                head.height
            ))
            .into());
        }
        bearings.behind_since = None;

        let is_stale = now.since(bearings.final_read_at) >= FINALITY_LIFETIME;
        if head.height >= next && (is_stale || head.height - next > NEAR) {
            bearings.final_height = setup.logs.final_height().await?.min(head.height);
            bearings.final_read_at = now;
        }
        // After finality was read, so that every final block descends from a cursor that passes.
        if let Some(cursor) = cursor {
            let canonical = match head.height - cursor.height {
                0 => Some(head.hash),
                1 if bearings.final_height < next => Some(head.parent),
                _ => setup.logs.header(next).await?.map(|child| child.parent),
            };
            match canonical {
                Some(hash) if hash == cursor.hash => {}
                Some(_) => return self.rewind().await.map(|()| true),
                None => return Ok(false),
            }
        }

        if next <= bearings.final_height.min(head.height) {
            self.backfill(next..=bearings.final_height, &mut bearings.span).await?;
            return Ok(true);
        }
        let last = head.height.min(next.saturating_add(BLOCKS_PER_PASS));
        let is_whole = self.follow_blocks(cursor, next, last, bearings.final_height).await?;
        if is_whole && last == head.height {
            self.writer.lock().await.report_caught_up().await?;
        }
        Ok(is_whole && last < head.height)
    }

    /// Each revision ends at the first block with events, so that undoing it takes back no other's.
    /// Returns whether it reached `last`.
    async fn follow_blocks(
        &self,
        mut cursor: Option<Header>,
        first: u64,
        last: u64,
        final_height: u64,
    ) -> Result<bool, Failure> {
        let blocks = stream::iter(first..=last).map(|height| self.parts.setup.logs.block(height));
        let mut blocks = pin!(blocks.buffered(BLOCKS_AT_ONCE));
        let mut outcome = Ok(true);
        while let Some(block) = blocks.next().await {
            let follows = |block: &Extract| cursor.is_none_or(|it| it.hash == block.last.parent);
            let Extract { last: header, logs } = match block.map(|block| block.filter(follows)) {
                Ok(Some(block)) => block,
                other => {
                    outcome = other.map(|_| false);
                    break;
                }
            };
            let mut found = self.watch.write().read_protocol(&logs);
            self.watch.read().read_agents(&logs, &mut found);
            requests::add_nonces(&mut found, &logs, self.parts.setup.deployment.usdg);
            watch::sort(&mut found);
            cursor = Some(header);
            if !found.is_empty() {
                self.apply(found, header, Finality::Open { final_height }).await?;
            }
        }
        let stored = self.cursor().await;
        if let Some(header) = cursor.filter(|it| Some(*it) != stored) {
            self.apply(Vec::new(), header, Finality::Open { final_height }).await?;
        }
        Ok(outcome?)
    }

    async fn rewind(&self) -> Result<(), Failure> {
        self.writer.lock().await.rewind().await?;
        let watch = Watch::load(&self.parts.setup).await?;
        *self.watch.write() = watch;
        Ok(())
    }
}
