//! Running totals. Each changes in the same write as the record that it counts, and follows from it.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::{Amount, StoreError};

/// A number of things, and the sum of their amounts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Total {
    /// How many.
    pub count: u64,
    /// How much.
    pub amount: Amount,
}

impl Total {
    /// Counts one more thing, of that amount.
    pub fn add(&mut self, amount: Amount) {
        *self = Self { count: self.count + 1, amount: self.amount.saturating_add(amount) };
    }
}

/// A change to one [`Total`], which never takes it below zero. Its amounts are below 2¹¹².
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tally {
    /// Which total.
    pub key: String,
    /// What to add.
    pub plus: Total,
    /// What to take away.
    pub minus: Total,
}

impl Tally {
    /// One more thing, of that amount.
    pub fn one(key: String, amount: Amount) -> Self {
        Self { key, plus: Total { count: 1, amount }, minus: Total::default() }
    }

    /// What replaces a record's share of the totals `before` with its share `after`.
    pub fn between(
        mut before: BTreeMap<String, Total>,
        after: BTreeMap<String, Total>,
    ) -> Vec<Self> {
        let mut tallies = Vec::new();
        for (key, plus) in after {
            let minus = before.remove(&key).unwrap_or_default();
            tallies.extend((plus != minus).then_some(Self { key, plus, minus }));
        }
        tallies.extend(before.into_iter().map(|(key, minus)| Self {
            key,
            plus: Total::default(),
            minus,
        }));
        tallies
    }
}

/// Reads what the [`Tally`]s of other writes have made.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The total under each key, in order and at one moment. An unknown key has zero.
    async fn totals(&self, keys: &[String]) -> Result<Vec<Total>, StoreError>;
}
