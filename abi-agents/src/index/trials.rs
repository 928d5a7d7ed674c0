//! How the calls that gateways forwarded in the last week went.
//!
//! Each is read once as it enters the week and once as it leaves, so the median is exact.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use abi_core::StoreError;

use super::Index;
use crate::{AgentId, DAY, Store, WEEK, metadata, store::Attempt};

/// With fewer, a rate or a median says little.
const MIN_ATTEMPTS: u64 = 10;
const PAGE: usize = 1024;
const TRIM_EVERY_SECONDS: u64 = 60;

/// One agent's calls: for one skill, or for any.
type Scope = (AgentId, Option<Arc<str>>);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Trial {
    pub(super) attempts: u64,
    pub(super) demos: u64,
    successes: u64,
    median_ms: Option<u64>,
}

impl Trial {
    /// Its successes and attempts, once there are enough.
    pub(super) fn record(self) -> Option<(u64, u64)> {
        (self.attempts >= MIN_ATTEMPTS).then_some((self.successes, self.attempts))
    }

    pub(super) fn median_ms(self) -> Option<u64> {
        self.record().and(self.median_ms)
    }
}

#[derive(Clone, Default)]
pub(super) struct Trials(HashMap<Scope, Trial>);

impl Trials {
    pub(super) fn of(&self, agent: AgentId, skill: Option<&Arc<str>>) -> Trial {
        self.0.get(&(agent, skill.cloned())).copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct TrialWindow {
    trials: Arc<Trials>,
    /// How many outputs took each number of milliseconds.
    latencies: HashMap<Scope, BTreeMap<u64, u64>>,
    /// Scopes whose median is out of date.
    changed: HashSet<Scope>,
    /// The positions of the last attempt that has entered, and of the last that has left.
    entered: u64,
    left: u64,
    /// None leaves before this second.
    steady_until: u64,
    slid_at: u64,
    trimmed_at: u64,
}

impl TrialWindow {
    /// `now` is the clock's second. After an error it goes on from where it was.
    pub(super) async fn slide(
        &mut self,
        store: &dyn Store,
        now: u64,
    ) -> Result<Arc<Trials>, StoreError> {
        // After so long a freeze, some that it counts may have been trimmed.
        if now >= self.slid_at + DAY {
            *self = Self::default();
        }
        self.slid_at = now;
        loop {
            let page = store.attempts(self.entered, PAGE).await?;
            for (position, attempt) in &page {
                // One that is old already may be trimmed before it could be read again.
                if self.left == self.entered && attempt.time + WEEK <= now {
                    self.left = *position;
                } else {
                    self.count(attempt, 1);
                }
                self.entered = *position;
            }
            if page.len() < PAGE {
                break;
            }
        }
        while self.left < self.entered && now >= self.steady_until {
            let page = store.attempts(self.left, PAGE).await?;
            if page.first().is_none_or(|(position, _)| *position > self.entered) {
                break;
            }
            for (position, attempt) in
                page.iter().take_while(|it| it.0 <= self.entered).collect::<Vec<_>>()
            {
                self.steady_until = attempt.time + WEEK;
                if now < self.steady_until {
                    break;
                }
                self.count(attempt, -1);
                self.left = *position;
            }
        }
        if self.left > 0 && now >= self.trimmed_at + TRIM_EVERY_SECONDS {
            // A day later, so that every replica has seen them leave.
            store.trim_attempts(self.left, now.saturating_sub(WEEK + DAY)).await?;
            self.trimmed_at = now;
        }
        for scope in self.changed.drain() {
            let (trials, latencies) =
                (&mut Arc::make_mut(&mut self.trials).0, self.latencies.get(&scope));
            let Some(trial) = trials.get_mut(&scope).filter(|trial| trial.attempts > 0) else {
                trials.remove(&scope);
                self.latencies.remove(&scope);
                continue;
            };
            let mut below = 0;
            trial.median_ms = latencies.into_iter().flatten().find_map(|(ms, count)| {
                below += count;
                (2 * below >= trial.successes).then_some(*ms)
            });
        }
        Ok(self.trials.clone())
    }

    fn count(&mut self, attempt: &Attempt, step: i64) {
        let add = |count: &mut u64, applies: bool| {
            *count = count.saturating_add_signed(step * i64::from(applies))
        };
        for scope in [(attempt.agent, None), (attempt.agent, Some(attempt.skill.clone()))] {
            let trial = Arc::make_mut(&mut self.trials).0.entry(scope.clone()).or_default();
            add(&mut trial.attempts, true);
            add(&mut trial.demos, attempt.is_demo);
            add(&mut trial.successes, attempt.latency_ms.is_some());
            if let Some(ms) = attempt.latency_ms {
                let latencies = self.latencies.entry(scope.clone()).or_default();
                add(latencies.entry(ms).or_default(), true);
                if latencies[&ms] == 0 {
                    latencies.remove(&ms);
                }
            }
            self.changed.insert(scope);
        }
    }
}

impl Index {
    /// Counts a forwarded call towards reliability. `latency` is that of its output, if it gave one.
    pub async fn record(
        &self,
        agent: AgentId,
        skill: &str,
        latency: Option<Duration>,
        is_demo: bool,
    ) -> Result<(), StoreError> {
        let (time, skill) =
            (self.0.parts.clock.now().seconds(), metadata::skill(skill).unwrap_or_default());
        let latency_ms = latency.map(|latency| latency.as_millis() as u64);
        self.store().log_attempt(&Attempt { time, agent, skill, latency_ms, is_demo }).await
    }
}
