//! Keeps answers for as long as they are exactly true.

use std::{collections::HashMap, hash::Hash, ops::Range, sync::Arc};

use abi_core::StoreError;
use parking_lot::RwLock;
use tokio::sync::Mutex;

/// Past this many answers, all are forgotten.
const CAPACITY: usize = 100_000;

/// An answer `V` for each question `K`, which holds while what it rests on, `B`, is the same.
pub(super) struct Memo<K, B, V> {
    kept: RwLock<HashMap<K, Kept<B, V>>>,
    capacity: usize,
    /// Those who lack the same answer wait for one of them to read it.
    reading: Mutex<()>,
}

struct Kept<B, V> {
    basis: B,
    seconds: Range<u64>,
    answer: Arc<V>,
}

impl<K, B, V> Default for Memo<K, B, V> {
    fn default() -> Self {
        Self::with_capacity(CAPACITY)
    }
}

impl<K, B, V> Memo<K, B, V> {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self { kept: RwLock::default(), capacity, reading: Mutex::default() }
    }
}

impl<K: Copy + Eq + Hash, B: Copy + PartialEq, V> Memo<K, B, V> {
    /// `read` gets the questions that lack an answer. It gives each one's, and the first second at
    /// which that no longer holds.
    pub(super) async fn get_each<F>(
        &self,
        asked: &[(K, B)],
        now: u64,
        read: impl FnOnce(Vec<K>) -> F,
    ) -> Result<Vec<Arc<V>>, StoreError>
    where
        F: Future<Output = Result<Vec<(V, u64)>, StoreError>>,
    {
        if let Some(answers) = self.look_up(asked, now).into_iter().collect() {
            return Ok(answers);
        }
        let _reading = self.reading.lock().await;
        let mut answers = self.look_up(asked, now);
        let lacking: Vec<_> =
            asked.iter().zip(&mut answers).filter(|(_, it)| it.is_none()).collect();
        if !lacking.is_empty() {
            let fresh = read(lacking.iter().map(|((question, _), _)| *question).collect()).await?;
            let mut kept = self.kept.write();
            if kept.len() > self.capacity {
                kept.clear();
            }
            for ((&(question, basis), slot), (answer, until)) in lacking.into_iter().zip(fresh) {
                let answer = slot.insert(Arc::new(answer)).clone();
                kept.insert(question, Kept { basis, seconds: now..until, answer });
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    pub(super) async fn get(
        &self,
        asked: (K, B),
        now: u64,
        read: impl Future<Output = Result<(V, u64), StoreError>>,
    ) -> Result<Arc<V>, StoreError> {
        let read = |_| async { Ok(vec![read.await?]) };
        Ok(self.get_each(&[asked], now, read).await?.remove(0))
    }

    fn look_up(&self, asked: &[(K, B)], now: u64) -> Vec<Option<Arc<V>>> {
        let kept = self.kept.read();
        let answer = |(question, basis): &(K, B)| {
            let kept =
                kept.get(question).filter(|it| it.basis == *basis && it.seconds.contains(&now));
            kept.map(|kept| kept.answer.clone())
        };
        asked.iter().map(answer).collect()
    }
}
