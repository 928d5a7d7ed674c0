//! A shared map of bounded size, for what is good to know and safe to forget.

use std::{collections::HashMap, hash::Hash};

use parking_lot::Mutex;

const MAX_NOTES: usize = 65_536;

/// Holds up to 65,536 entries, and forgets them all when one more comes.
#[derive(Debug)]
pub struct Notes<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Notes<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Copy> Notes<K, V> {
    /// What was noted under `key`.
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().get(key).copied()
    }

    /// Notes `value` under `key`.
    pub fn insert(&self, key: K, value: V) {
        let mut notes = self.0.lock();
        if notes.len() == MAX_NOTES {
            notes.clear();
        }
        notes.insert(key, value);
    }

    /// Forgets what was noted under `key`.
    pub fn remove(&self, key: &K) {
        self.0.lock().remove(key);
    }
}
