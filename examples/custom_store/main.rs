//! A facilitator's store, written against the public API alone. This one keeps everything in
//! memory, so it shows the contract and is no place for real money.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Mutex, MutexGuard, PoisonError},
};

use abi_core::{
    Account, Amount, Commit, Network, ProofId, StoreError, Timestamp, async_trait,
    chain::Block,
    ledger::{Entry, EntryKind},
};
use abi_x402::settlement::{Change, Dispatch, Settlement, Status, Store, conformance};

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Default)]
struct MemoryStore(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    settlements: Vec<Settlement>,
    index: HashMap<ProofId, usize>,
    dispatches: Vec<Dispatch>,
    ledger: Vec<Entry>,
    feed: Vec<ProofId>,
    cursors: HashMap<String, u64>,
}

impl Tables {
    fn settlement(&self, id: &ProofId) -> Option<&Settlement> {
        self.settlements.get(*self.index.get(id)?)
    }

    fn allows(&self, change: &Change) -> bool {
        let follows = |new: &Settlement| {
            new.version == self.settlement(&new.id).map_or(0, |it| it.version) + 1
        };
        let is_new = |new: &Dispatch| {
            !self.dispatches.iter().any(|it| (&it.slot, it.revision) == (&new.slot, new.revision))
        };
        is_distinct(&change.settlements, |a, b| a.id == b.id)
            && is_distinct(&change.dispatches, |a, b| {
                (&a.slot, a.revision) == (&b.slot, b.revision)
            })
            && is_distinct(&change.closed, PartialEq::eq)
            && change.settlements.iter().all(follows)
            && change.dispatches.iter().all(is_new)
            && change.closed.iter().all(|slot| self.dispatches.iter().any(|it| it.slot == *slot))
    }
}

impl MemoryStore {
    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The settlements for which `rank` gives a key, in its order. A real store has an index.
    fn select<K: Ord>(
        &self,
        network: &Network,
        limit: usize,
        rank: impl Fn(&Settlement) -> Option<K>,
    ) -> Result<Vec<Settlement>> {
        let mut found = self.tables().settlements.clone();
        found.retain(|it| it.transfer.network == *network && rank(it).is_some());
        found.sort_by_key(rank);
        found.truncate(limit);
        Ok(found)
    }
}

fn is_distinct<T>(all: &[T], same: impl Fn(&T, &T) -> bool) -> bool {
    all.iter().enumerate().all(|(index, it)| !all[..index].iter().any(|other| same(it, other)))
}

/// Positions count from 1.
fn page<T: Clone>(all: &[T], after: u64, limit: usize) -> Vec<(u64, T)> {
    (1..).zip(all.iter().cloned()).filter(|(position, _)| *position > after).take(limit).collect()
}

#[async_trait]
impl Store for MemoryStore {
    async fn find(&self, ids: &[ProofId]) -> Result<Vec<Option<Settlement>>> {
        let tables = self.tables();
        Ok(ids.iter().map(|id| tables.settlement(id).cloned()).collect())
    }

    async fn settlements(&self, after: u64, limit: usize) -> Result<Vec<(u64, Settlement)>> {
        Ok(page(&self.tables().settlements, after, limit))
    }

    async fn commit(&self, change: &Change) -> Result<Commit> {
        let tables = &mut *self.tables();
        if !tables.allows(change) {
            return Ok(Commit::Conflict);
        }
        for new in change.settlements.iter().cloned() {
            let index = *tables.index.entry(new.id).or_insert(tables.settlements.len());
            match tables.settlements.get_mut(index) {
                Some(old) => *old = new,
                None => tables.settlements.push(new),
            }
        }
        tables.dispatches.extend_from_slice(&change.dispatches);
        tables.dispatches.retain(|it| !change.closed.contains(&it.slot));
        tables.ledger.extend_from_slice(&change.entries);
        tables.feed.extend_from_slice(&change.announced);
        Ok(Commit::Applied)
    }

    async fn due(
        &self,
        network: &Network,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<Settlement>> {
        self.select(network, limit, |it| it.review_at.filter(|at| *at <= now))
    }

    async fn in_flight(&self, network: &Network, limit: usize) -> Result<Vec<Settlement>> {
        self.select(network, limit, |it| it.status.is_in_flight().then_some(it.accepted_at))
    }

    async fn reversed(&self, network: &Network, limit: usize) -> Result<Vec<Settlement>> {
        let newest_first = |it: &Settlement| std::cmp::Reverse(it.accepted_at);
        self.select(network, limit, |it| (it.status == Status::Reversed).then(|| newest_first(it)))
    }

    async fn unfinal_blocks(&self, network: &Network) -> Result<Vec<Block>> {
        let settled =
            self.select(network, usize::MAX, |it| (it.status == Status::Settled).then_some(()))?;
        Ok(Vec::from_iter(settled.iter().filter_map(|it| it.block).collect::<BTreeSet<_>>()))
    }

    async fn settled_in(
        &self,
        network: &Network,
        block: Block,
        limit: usize,
    ) -> Result<Vec<Settlement>> {
        self.select(network, limit, |it| {
            (it.status == Status::Settled && it.block == Some(block)).then_some(())
        })
    }

    async fn dispatches(&self, network: &Network, sender: Account) -> Result<Vec<Dispatch>> {
        let mut found = self.tables().dispatches.clone();
        found.retain(|it| (&it.slot.network, it.slot.sender) == (network, sender));
        found.sort_by_key(|it| (it.slot.sequence, it.revision));
        Ok(found)
    }

    async fn gas_spent(&self, network: &Network, since: Timestamp) -> Result<Amount> {
        let counts =
            |it: &&Entry| it.kind == EntryKind::Gas && it.network == *network && it.at >= since;
        Ok(self.tables().ledger.iter().filter(counts).map(|it| it.amount).sum())
    }

    async fn ledger(&self, after: u64, limit: usize) -> Result<Vec<(u64, Entry)>> {
        Ok(page(&self.tables().ledger, after, limit))
    }

    async fn feed(&self, consumer: &str, limit: usize) -> Result<Vec<(u64, Settlement)>> {
        let tables = self.tables();
        let unread = page(&tables.feed, tables.cursors.get(consumer).copied().unwrap_or(0), limit);
        Ok(unread
            .into_iter()
            .filter_map(|(at, id)| Some((at, tables.settlement(&id)?.clone())))
            .collect())
    }

    async fn acknowledge(&self, consumer: &str, position: u64) -> Result<()> {
        let mut tables = self.tables();
        let cursor = tables.cursors.entry(consumer.to_owned()).or_default();
        *cursor = position.max(*cursor);
        Ok(())
    }
}

#[tokio::main]
async fn main() {
    conformance::run(&MemoryStore::default()).await;
    println!("it conforms, and can be given to `App::builder`");
}

#[test]
fn it_conforms() {
    main();
}
