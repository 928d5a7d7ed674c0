//! Limits of the form "so many in any minute".

use std::{
    collections::{HashMap, VecDeque},
    hash::Hash,
    num::NonZeroU32,
    time::Duration,
};

use abi_core::Timestamp;

const MINUTE: Duration = Duration::from_secs(60);
/// With this many keys active in a minute, new ones wait.
const MAX_KEYS: usize = 100_000;

/// Allows each key a number of events in any 60 seconds. A token bucket would allow twice that.
#[derive(Debug)]
pub struct RateLimit<K> {
    per_minute: usize,
    events: HashMap<K, VecDeque<Timestamp>>,
    swept_at: Timestamp,
}

impl<K: Hash + Eq> RateLimit<K> {
    /// A limit with nothing counted yet.
    pub fn per_minute(events: NonZeroU32) -> Self {
        Self { per_minute: events.get() as usize, events: HashMap::new(), swept_at: Timestamp(0) }
    }

    /// Counts one event, or says how long until there is room for it.
    pub fn take(&mut self, key: K, now: Timestamp) -> Result<(), Duration> {
        self.check(&key, now)?;
        let events = self.events.entry(key).or_default();
        if events.len() == self.per_minute {
            events.pop_front();
        }
        events.push_back(now);
        Ok(())
    }

    /// Like [`RateLimit::take`], but counts nothing.
    pub fn check(&mut self, key: &K, now: Timestamp) -> Result<(), Duration> {
        if now.since(self.swept_at) >= MINUTE {
            self.events.retain(|_, events| events.back().is_some_and(|&last| last + MINUTE > now));
            self.swept_at = now;
        }
        let blocked_since = match self.events.get(key) {
            Some(events) if events.len() == self.per_minute => events.front().copied(),
            None if self.events.len() >= MAX_KEYS => Some(self.swept_at),
            _ => None,
        };
        match blocked_since {
            Some(since) if since + MINUTE > now => Err((since + MINUTE).since(now)),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_minute_holds_more_than_the_limit() {
        let mut limit = RateLimit::per_minute(NonZeroU32::new(2).unwrap());
        let at = Timestamp::from_seconds;
        assert_eq!(limit.take("a", at(100)), Ok(()));
        assert_eq!(limit.take("a", at(150)), Ok(()));
        assert_eq!(limit.take("a", at(151)), Err(Duration::from_secs(9)));
        assert_eq!(limit.take("b", at(151)), Ok(()));
        assert_eq!(limit.take("a", at(160)), Ok(()));
        assert_eq!(limit.take("a", at(161)), Err(Duration::from_secs(49)));
    }

    #[test]
    fn idle_keys_are_forgotten() {
        let mut limit = RateLimit::per_minute(NonZeroU32::MIN);
        let at = Timestamp::from_seconds;
        assert!((0..MAX_KEYS).all(|key| limit.take(key, at(100)).is_ok()));
        assert_eq!(limit.take(MAX_KEYS, at(130)), Err(Duration::from_secs(30)));
        assert_eq!(limit.take(MAX_KEYS, at(160)), Ok(()));
        assert_eq!(limit.events.len(), 1);
    }
}
