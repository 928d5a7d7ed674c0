//! What one replica holds in memory, and how it keeps that level with the store.

use std::{collections::HashMap, sync::Arc, time::Duration};

use abi_core::StoreError;

use super::{
    Index,
    crowd::{Counts, Crowd},
    directory::Directory,
    trials::{TrialWindow, Trials},
};
use crate::{
    AgentId, DAY, Error, WEEK,
    indexer::{KEPT_VERSIONS, Parts, read_head},
    records::{Head, JOURNAL, Touched},
    report::Reliability,
    store::Order,
};

/// How soon a replica sees another's revision.
const SHARED_INTERVAL: Duration = Duration::from_millis(100);
/// How soon a window moves on while nothing is indexed.
const LONE_INTERVAL: Duration = Duration::from_secs(1);
/// For this long after the store fails, the last view still answers.
const GRACE: Duration = Duration::from_secs(5);

/// The index at one version and one second.
#[derive(Clone, Default)]
pub(super) struct View {
    pub(super) head: Head,
    pub(super) now: u64,
    pub(super) directory: Arc<Directory>,
    pub(super) day: Arc<Counts>,
    pub(super) week: Arc<Counts>,
    pub(super) trials: Arc<Trials>,
    /// The version at which everything was last read.
    base: u64,
    /// The version at which each agent has changed since.
    touched: Arc<HashMap<AgentId, u64>>,
    /// The last version at which a payer came to stand for another agent, or calls were taken back.
    pub(super) relinked_at: u64,
    pub(super) failure: Option<Error>,
}

impl View {
    /// Differs whenever anything about the agent does.
    pub(super) fn version_of(&self, agent: AgentId) -> u64 {
        self.touched.get(&agent).copied().unwrap_or(self.base)
    }

    /// The first second of a window that ends now.
    pub(super) fn edge(&self, seconds: u64) -> u64 {
        (self.now + 1).saturating_sub(seconds)
    }

    pub(super) fn reliability(&self, agent: AgentId, skill: Option<&Arc<str>>) -> Reliability {
        let trial = self.trials.of(agent, skill);
        Reliability {
            success_rate_7d: trial
                .record()
                .map(|(successes, attempts)| successes as f64 / attempts as f64),
            p50_latency_ms: trial.median_ms(),
            repeat_payer_share_7d: self.week.of(Some(agent), skill).repeat_share(),
            attempts_7d: trial.attempts,
            demo_attempts_7d: trial.demos,
        }
    }

    pub(super) fn updated_at(&self) -> u64 {
        self.head.protocol.cursor.map_or(0, |cursor| cursor.time)
    }
}

/// What only the worker that makes views needs.
#[derive(Default)]
pub(super) struct Follower {
    /// The last day's calls and the last week's. Absent while they may be wrong.
    crowds: Option<(Crowd, Crowd)>,
    trials: TrialWindow,
}

impl Index {
    pub(super) async fn follow(self, mut follower: Follower) {
        let parts = &*self.0.parts;
        let interval =
            if self.store().leases().is_some() { SHARED_INTERVAL } else { LONE_INTERVAL };
        let mut read_at = parts.clock.now();
        loop {
            parts.clock.timeout(interval, parts.revised.notified()).await;
            let old = self.latest();
            let step = async {
                let view = Arc::new(follower.refresh(parts, &old).await?);
                *self.0.view.write() = view.clone();
                self.publish(&view).await
            };
            match step.await {
                Ok(()) => read_at = parts.clock.now(),
                Err(error) => {
                    tracing::warn!(%error, "could not read the index");
                    if parts.clock.now().since(read_at) >= GRACE {
                        let failure = Some(error.into());
                        *self.0.view.write() =
                            Arc::new(View { failure, ..View::clone(&self.latest()) });
                    }
                    parts.clock.sleep(LONE_INTERVAL).await;
                }
            }
        }
    }
}

impl Follower {
    /// Reads only what has changed since `old`. What it reads after the head may be newer than the
    /// head, and is then read again the next time.
    pub(super) async fn refresh(&mut self, parts: &Parts, old: &View) -> Result<View, StoreError> {
        let (store, (head, _)) = (&*parts.setup.store, read_head(parts).await?);
        let (stamp, seen) = (head.stamp, old.head.stamp.version);
        if stamp.identity != parts.identity {
            return Ok(View { head, failure: Some(Error::Rebuilding), ..View::default() });
        }
        let mut view = View { head, failure: None, ..old.clone() };
        view.now = parts.clock.now().seconds().max(view.updated_at());

        view.trials = self.trials.slide(store, parts.clock.now().seconds()).await?;

        let follows = old.head.stamp.identity == stamp.identity
            && (stamp.rewound_at..=stamp.version).contains(&seen)
            && stamp.version - seen < KEPT_VERSIONS;
        let journal = match follows && stamp.version > seen {
            true => {
                JOURNAL.scan(store, seen + 1..=stamp.version, Order::Rising, usize::MAX).await?
            }
            false => Vec::new(),
        };
        let follows = follows && journal.len() as u64 == stamp.version - seen;
        let mut changed = Touched::default();
        for (version, touched) in journal {
            if !touched.agents.is_empty() {
                Arc::make_mut(&mut view.touched)
                    .extend(touched.agents.iter().map(|id| (*id, version)));
            }
            changed.profiles.extend(touched.profiles);
            changed.documented.extend(touched.documented);
            changed.arenas |= touched.arenas;
        }
        if !follows {
            view.directory = Arc::new(Directory::load(store).await?);
            (view.base, view.touched) = (stamp.version, Arc::default());
        } else if changed.arenas || !changed.profiles.is_empty() || !changed.documented.is_empty() {
            view.directory = Arc::new(old.directory.reload(store, changed).await?);
        }

        if !follows
            || !(Arc::ptr_eq(&old.directory, &view.directory)
                || old.directory.links_alike(&view.directory))
        {
            view.relinked_at = stamp.version;
        }

        let (day, week) = match self.crowds.take().filter(|_| follows && view.now >= old.now) {
            Some((mut day, mut week)) => {
                day.reprice(store, &old.directory, &view.directory).await?;
                week.reprice(store, &old.directory, &view.directory).await?;
                self.crowds.insert((day, week))
            }
            None => self.crowds.insert((Crowd::new(DAY), Crowd::new(WEEK))),
        };
        let slid = async {
            Ok::<_, StoreError>((day.slide(store, &view).await?, week.slide(store, &view).await?))
        }
        .await;
        (view.day, view.week) = slid.inspect_err(|_| self.crowds = None)?;
        Ok(view)
    }
}
