//! Limits how many requests are out to one origin, and to all.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use parking_lot::Mutex;

/// A short stand-in for a text.
pub(crate) fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(text.to_ascii_lowercase())
}

#[derive(Default)]
pub(crate) struct Places(Mutex<(HashMap<u64, usize>, usize)>);

/// Dropping it frees it.
pub(crate) struct Place<'a>(&'a Places, u64);

impl Places {
    pub(crate) fn take(&self, origin: u64, per_origin: usize, in_all: usize) -> Option<Place<'_>> {
        let (origins, total) = &mut *self.0.lock();
        if *total >= in_all || origins.get(&origin).is_some_and(|taken| *taken >= per_origin) {
            return None;
        }
        *origins.entry(origin).or_default() += 1;
        *total += 1;
        Some(Place(self, origin))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let (origins, total) = &mut *self.0.0.lock();
        *total -= 1;
        if let Some(rest @ 1..) = origins.remove(&self.1).map(|taken| taken - 1) {
            origins.insert(self.1, rest);
        }
    }
}
