//! Makes revisions, and takes them back.

use abi_core::{B256, Commit, StoreError};
use bytes::{Bytes, BytesMut};

use super::{Failure, Parts};
use crate::{
    Store,
    records::{HEAD, Head, JOURNAL, NEWS, News, Protocol, Touched, UNDO, Undo},
    store::Order,
    table::{Edits, decode, encode},
};

/// A reader that is more revisions behind reads everything again.
pub(crate) const KEPT_VERSIONS: u64 = 1024;
/// How many events a stream can be resumed across.
pub(crate) const KEPT_NEWS: u64 = 100_000;
/// An indexer with nothing to write says this often that it lives.
const HEARTBEAT_SECONDS: u64 = 10;
/// Entries that one revision clears away.
const SWEEP: usize = 10_000;
const UNDO_SWEEP: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Finality {
    Final,
    Open { final_height: u64 },
}

/// All that one revision does.
#[derive(Default)]
pub(super) struct Change {
    /// The protocol's new state, if blocks were added or taken back.
    pub(super) protocol: Option<Protocol>,
    pub(super) edits: Edits,
    pub(super) news: Vec<News>,
    pub(super) touched: Touched,
}

pub(super) struct Writer<'a> {
    parts: &'a Parts,
    pub(super) head: Head,
    stored: Option<Bytes>,
    pub(super) chain_height: Option<u64>,
    /// No undo record is below this height.
    undo_from: u64,
}

/// The head, and its bytes. Of another set-up's or release's head, only the stamp is read.
pub(crate) async fn read_head(parts: &Parts) -> Result<(Head, Option<Bytes>), StoreError> {
    let key = HEAD.key((), &mut BytesMut::new());
    let found = parts.setup.store.scan(vec![key.clone()..=key], Order::Rising, 1).await?;
    let Some((_, stored)) = found.into_iter().flatten().next() else {
        let mut head = Head::default();
        head.stamp.identity = parts.identity;
        return Ok((head, None));
    };
    let mut head = Head { stamp: decode(&stored)?, ..Head::default() };
    if head.stamp.identity == parts.identity {
        head = decode(&stored)?;
    }
    Ok((head, Some(stored)))
}

impl<'a> Writer<'a> {
    /// Writes at once, which fences off any earlier indexer.
    pub(super) async fn open(parts: &'a Parts) -> Result<Self, Failure> {
        let (head, stored) = read_head(parts).await?;
        let chain_height = head.progress.chain_height;
        let mut writer = Self { parts, head, stored, chain_height, undo_from: 0 };
        if writer.head.stamp.identity != parts.identity {
            tracing::warn!("the index is of another deployment or release; rebuilding it");
            writer.clear().await?;
        }
        writer.write(Change::default(), |_| {}).await?;
        Ok(writer)
    }

    fn store(&self) -> &'a dyn Store {
        &*self.parts.setup.store
    }

    /// Stores `change`, with whatever `amend` does to the head.
    pub(super) async fn write(
        &mut self,
        Change { protocol, mut edits, news, touched }: Change,
        amend: impl FnOnce(&mut Head),
    ) -> Result<(), Failure> {
        let mut head = self.head.clone();
        head.stamp.version += 1;
        head.protocol = protocol.unwrap_or(head.protocol);
        head.progress.chain_height = self.chain_height;
        head.progress.written_at = self.parts.clock.now().seconds();
        amend(&mut head);

        edits.put(&JOURNAL, head.stamp.version, &touched);
        if let Some(old) = head.stamp.version.checked_sub(KEPT_VERSIONS) {
            edits.remove(&JOURNAL, old);
        }
        for news in &news {
            head.stamp.announced += 1;
            edits.put(&NEWS, head.stamp.announced, news);
            if let Some(old) = head.stamp.announced.checked_sub(KEPT_NEWS) {
                edits.remove(&NEWS, old);
            }
        }

        let buffer = &mut BytesMut::new();
        let (key, stored) = (HEAD.key((), buffer), encode(&head, buffer));
        let revision = edits.into_revision((key, stored.clone()), self.stored.clone());
        if self.store().revise(revision).await? == Commit::Conflict {
            return Err(Failure::Superseded);
        }
        (self.head, self.stored) = (head, Some(stored));
        self.parts.revised.notify_one();
        Ok(())
    }

    /// Adds to `edits` a record of what they replace, and drops the records that finality has passed.
    pub(super) async fn make_undoable(
        &mut self,
        edits: &mut Edits,
        height: u64,
        final_height: u64,
    ) -> Result<(), StoreError> {
        let keys: Vec<_> = edits.list.iter().map(|(key, _)| key.clone()).collect();
        let ranges = keys.iter().map(|key| key.clone()..=key.clone()).collect();
        let found = self.store().scan(ranges, Order::Rising, 1).await?;
        let before = found.into_iter().map(|mut entries| Some(entries.pop()?.1));
        let added = edits.additions.iter().map(|(key, _)| (key.clone(), None));
        let entries = keys.into_iter().zip(before).chain(added).collect();
        edits.put(&UNDO, height, &Undo { protocol: self.head.protocol.clone(), entries });

        if self.undo_from <= final_height {
            let passed =
                UNDO.scan(self.store(), self.undo_from..=final_height, Order::Rising, UNDO_SWEEP);
            let passed = passed.await?;
            let swept = passed.last().filter(|_| passed.len() == UNDO_SWEEP);
            self.undo_from = swept.map_or(final_height, |(height, _)| *height) + 1;
            passed.iter().for_each(|(height, _)| edits.remove(&UNDO, *height));
        }
        Ok(())
    }

    /// Takes back the newest blocks' revision. If that was final, nothing stored can be trusted.
    pub(super) async fn rewind(&mut self) -> Result<(), Failure> {
        let Some(cursor) = self.head.protocol.cursor else { return Ok(()) };
        let Some(Undo { protocol, entries }) = UNDO.get(self.store(), cursor.height).await? else {
            tracing::error!(cursor.height, "a final block has changed; rebuilding the index");
            return self.clear().await;
        };
        tracing::info!(cursor.height, "a reorg undid a block");
        let had_events = protocol.events != self.head.protocol.events;
        let mut change = Change { protocol: Some(protocol), ..Change::default() };
        change.edits.list = entries;
        change.edits.remove(&UNDO, cursor.height);
        change.news.extend(had_events.then_some(News::Reorg(cursor.height)));
        self.write(change, |head| {
            if had_events {
                head.stamp.rewound_at = head.stamp.version;
            }
        })
        .await
    }

    /// Removes everything but the stamp. After a crash in the middle, the next start goes on.
    async fn clear(&mut self) -> Result<(), Failure> {
        let reset = |identity| {
            move |head: &mut Head| {
                *head = Head { stamp: head.stamp, ..Head::default() };
                (head.stamp.identity, head.stamp.rewound_at) = (identity, head.stamp.version);
            }
        };
        let mut first = Bytes::from_static(&[1]);
        loop {
            let rest = vec![first..=Bytes::from_static(&[0xff])];
            let entries = self.store().scan(rest, Order::Rising, SWEEP).await?.concat();
            let Some((last, _)) = entries.last() else { break };
            first = [last, &[0][..]].concat().into();
            let mut change = Change::default();
            change.edits.list = entries.into_iter().map(|(key, _)| (key, None)).collect();
            self.write(change, reset(B256::ZERO)).await?;
        }
        self.undo_from = 0;
        let news = vec![News::Reorg(self.parts.setup.deployment.start_block)];
        self.write(Change { news, ..Change::default() }, reset(self.parts.identity)).await
    }

    pub(super) async fn report_caught_up(&mut self) -> Result<(), Failure> {
        self.report(true, None).await
    }

    /// What the node said stays in the log.
    pub(super) async fn report_failure(&mut self) -> Result<(), Failure> {
        let error = Some("the RPC node gave no usable answer".into());
        self.report(self.head.progress.has_caught_up, error).await
    }

    async fn report(&mut self, has_caught_up: bool, error: Option<String>) -> Result<(), Failure> {
        let (old, chain_height) = (&self.head.progress, self.chain_height);
        let new = crate::records::Progress { has_caught_up, error, chain_height, ..*old };
        let age = self.parts.clock.now().seconds().abs_diff(old.written_at);
        if new == *old && age < HEARTBEAT_SECONDS {
            return Ok(());
        }
        self.write(Change::default(), |head| {
            (head.progress.has_caught_up, head.progress.error) = (new.has_caught_up, new.error);
        })
        .await
    }
}
