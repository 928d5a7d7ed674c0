//! Hands each event to any number of subscribers, none of whom waits for another.

use std::collections::VecDeque;

use abi_core::StoreError;
use parking_lot::RwLock;
use tokio::sync::{Mutex, watch};

use super::{Index, view::View};
use crate::{
    Error,
    indexer::{KEPT_NEWS, read_head},
    records::NEWS,
    store::Order,
};

/// The newest events are in memory. A subscriber who is further behind reads the store.
const IN_MEMORY: usize = 4096;
/// The most events that a subscriber takes at once.
const BATCH: usize = 128;
/// The most that are read from the store at once for everyone.
const PAGE: usize = 1024;

/// One event of the stream.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Announcement {
    /// One more than the last. It is the same on every replica.
    pub id: u64,
    /// Its kind, such as `call`.
    pub name: &'static str,
    /// A JSON object on one line.
    pub data: String,
}

pub(super) struct Hub {
    /// With no gap in their ids.
    recent: RwLock<VecDeque<Announcement>>,
    /// Replaced, which ends every subscription, if the store goes back to an earlier state.
    newest: RwLock<watch::Sender<u64>>,
    /// Those who are behind take turns, so that the store stays free for everything else.
    replaying: Mutex<()>,
}

impl Hub {
    pub(super) fn new(newest: u64) -> Self {
        let newest = RwLock::new(watch::Sender::new(newest));
        Self { recent: RwLock::default(), newest, replaying: Mutex::default() }
    }

    fn newest(&self) -> u64 {
        *self.newest.read().borrow()
    }
}

/// A place in the stream.
pub struct Subscription {
    index: Index,
    newest: watch::Receiver<u64>,
    /// The id of the last event that was taken.
    position: u64,
}

impl Index {
    /// Subscribes to what follows the event `after`, or else to what happens from now on.
    ///
    /// The last 100,000 events are kept. Asking for earlier ones starts from the oldest.
    pub async fn subscribe(&self, after: Option<u64>) -> Result<Subscription, Error> {
        let newest = self.0.hub.newest.read().subscribe();
        let known = *newest.borrow();
        let position = match after {
            None => known,
            // Another replica may be ahead of this one.
            Some(after) if after > known => {
                after.min(read_head(&self.0.parts).await?.0.stamp.announced)
            }
            Some(after) => {
                let kept = NEWS.scan(self.store(), after + 1..=u64::MAX, Order::Rising, 1).await?;
                kept.first().map_or(known, |(oldest, _)| oldest - 1)
            }
        };
        Ok(Subscription { index: self.clone(), newest, position })
    }

    /// Passes on the events up to the view's.
    pub(super) async fn publish(&self, view: &View) -> Result<(), StoreError> {
        let (hub, last) = (&self.0.hub, view.head.stamp.announced);
        if last < hub.newest() {
            *hub.newest.write() = watch::Sender::new(last);
            hub.recent.write().clear();
        }
        while view.failure.is_none() && hub.newest() < last {
            let first = hub.newest() + 1;
            let news = NEWS.scan(self.store(), first..=last, Order::Rising, PAGE).await?;
            let announcements = self.announce(news, view).await?;
            let newest = announcements.last().map_or(last, |it| it.id);
            {
                let mut recent = hub.recent.write();
                if announcements.first().is_none_or(|it| it.id != first) {
                    recent.clear();
                }
                let excess = (recent.len() + announcements.len()).saturating_sub(IN_MEMORY);
                recent.drain(..excess);
                recent.extend(announcements);
            }
            hub.newest.read().send_replace(newest);
        }
        Ok(())
    }
}

impl Subscription {
    /// The id of the last event that was taken, or of the one before the first that will be.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Waits for events, and passes one or more to `take`, in order. Dropping the future loses none.
    pub async fn next(&mut self, mut take: impl FnMut(&Announcement) + Send) -> Result<(), Error> {
        let first = self.position + 1;
        let newest = self.newest.wait_for(|newest| *newest >= first).await.map(|newest| *newest);
        let newest =
            newest.ok().filter(|newest| newest - first < KEPT_NEWS).ok_or(Error::Behind)?;
        let mut take = |announcement: &Announcement| {
            take(announcement);
            self.position = announcement.id;
        };
        {
            let recent = self.index.0.hub.recent.read();
            if let Some(skip) = recent.front().and_then(|oldest| first.checked_sub(oldest.id)) {
                recent.iter().skip(skip as usize).take(BATCH).for_each(take);
                return Ok(());
            }
        }
        let _turn = self.index.0.hub.replaying.lock().await;
        let view = self.index.view()?;
        let news = NEWS.scan(self.index.store(), first..=newest, Order::Rising, BATCH).await?;
        if news.first().is_none_or(|(id, _)| *id != first) {
            return Err(Error::Behind);
        }
        self.index.announce(news, &view).await?.iter().for_each(&mut take);
        Ok(())
    }
}
