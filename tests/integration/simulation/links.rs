//! A replica's ways to the database and the node. Every call takes time on both sides of its
//! effect, so a crash can fall between any two steps.

use std::{collections::HashSet, sync::Arc, time::Duration};

use abi_chain::animica::Transaction;
use abi_core::{
    B256, Clock, Commit, StoreError, Timestamp, Transport, async_trait,
    transport::{Exchange, TransportError},
};
use abi_store_sql::{Dialect, Driver, FullText, Row, Statement, Step, Value};
use abi_store_sqlite::SqliteStore;
use alloy_primitives::keccak256;
use bytes::Bytes;
use parking_lot::Mutex;
use rand::{RngExt, rngs::StdRng};
use tokio::time::{Instant, sleep, sleep_until};

use crate::rig::{SEND, TestClock, animica::ANM_SEND, disk};

/// What all replicas share, and what an observer sees of them.
pub(super) struct World {
    pub(super) clock: TestClock,
    pub(super) dice: Mutex<StdRng>,
    pub(super) sqlite: Arc<SqliteStore>,
    pub(super) is_shared: bool,
    /// The share of calls that fail, before or after their effect.
    pub(super) failure_rate: Mutex<f64>,
    /// When each transaction was stored, and its bytes.
    pub(super) stored: Mutex<Vec<(Timestamp, Bytes)>>,
    /// The same, without those that only reprice one that is out already.
    pub(super) originals: Mutex<Vec<(Timestamp, Bytes)>>,
    /// When each was first broadcast, and its bytes.
    pub(super) broadcast: Mutex<Vec<(Timestamp, Bytes)>>,
    pub(super) sent_unstored: Mutex<HashSet<B256>>,
}

impl World {
    pub(super) fn below(&self, end: u64) -> u64 {
        self.dice.lock().random_range(0..end)
    }

    pub(super) fn chance(&self, probability: f64) -> bool {
        self.dice.lock().random_bool(probability)
    }

    pub(super) async fn pause(&self, most_ms: u64) {
        sleep(Duration::from_millis(1 + self.below(most_ms))).await;
    }
}

/// SQLite's threads are waited for in place, so that they cannot change the order of events.
pub(super) fn in_place<T>(work: impl Future<Output = T>) -> T {
    futures_executor::block_on(tokio::task::coop::unconstrained(work))
}

#[derive(Clone)]
pub(super) struct Link {
    pub(super) world: Arc<World>,
    pub(super) node: Arc<dyn Transport>,
    pub(super) frozen_until: Arc<Mutex<Instant>>,
}

impl Link {
    /// One way of a call. Returns whether it got through.
    async fn travel(&self, most_ms: u64) -> bool {
        let failure_rate = *self.world.failure_rate.lock();
        let is_late = self.world.chance(failure_rate / 4.0);
        self.world.pause(if is_late { 4000 } else { most_ms }).await;
        let thaw = *self.frozen_until.lock();
        sleep_until(thaw).await;
        !self.world.chance(failure_rate)
    }

    async fn on_disk<T>(
        &self,
        effect: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        if !self.travel(5).await {
            return Err(disk::failure());
        }
        let outcome = in_place(effect);
        if self.travel(5).await { outcome } else { Err(disk::failure()) }
    }
}

#[async_trait]
impl Driver for Link {
    const DIALECT: Dialect = disk::TEST_DIALECT;

    fn full_text(&self) -> Option<FullText> {
        self.world.sqlite.driver().full_text()
    }

    fn is_shared(&self) -> bool {
        self.world.is_shared
    }

    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError> {
        self.on_disk(self.world.sqlite.driver().read(query)).await
    }

    async fn write(&self, mut script: Vec<Step>) -> Result<Commit, StoreError> {
        let World { clock, sqlite, stored, originals, .. } = &*self.world;
        let dispatches = script.iter().filter(|it| it.statement.sql.contains("INTO dispatches"));
        let revisions =
            dispatches.flat_map(|it| &it.statement.parameters).map(|row| match &row[3..6] {
                [Value::Integer(revision), _, Value::Bytes(raw)] => (*revision, raw.clone()),
                other => panic!("not a revision, a hash and a transaction: {other:?}"),
            });
        // On Animica, a settlement holds its whole transaction.
        let settlements = script.iter().filter(|it| it.statement.sql.contains("INTO settlements"));
        let whole = settlements.flat_map(|it| &it.statement.parameters).flatten().filter_map(
            |it| match it {
                Value::Bytes(raw) if Transaction::decode(raw).is_ok() => Some((0, raw.clone())),
                _ => None,
            },
        );
        let revisions: Vec<_> = revisions.chain(whole).collect();
        let writing = async {
            disk::set_time(&mut script, *clock);
            let commit = sqlite.driver().write(script).await.unwrap();
            for (revision, raw) in revisions.into_iter().filter(|_| commit == Commit::Applied) {
                originals.lock().extend((revision == 0).then(|| (clock.now(), raw.clone())));
                stored.lock().push((clock.now(), raw));
            }
            Ok(commit)
        };
        self.on_disk(writing).await
    }
}

#[async_trait]
impl Transport for Link {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let call: serde_json::Value = serde_json::from_slice(exchange.request.body()).unwrap();
        if call["method"] == SEND || call["method"] == ANM_SEND {
            let raw = call["params"][0].as_str().unwrap().parse::<abi_core::Bytes>().unwrap().0;
            let World { clock, stored, broadcast, sent_unstored, .. } = &*self.world;
            if !stored.lock().iter().any(|(_, it)| *it == raw) {
                sent_unstored.lock().insert(keccak256(&raw));
            }
            if !broadcast.lock().iter().any(|(_, it)| *it == raw) {
                broadcast.lock().push((clock.now(), raw));
            }
        }
        if !self.travel(40).await {
            return Err(TransportError::Connect("lost".into()));
        }
        let reply = self.node.send(exchange).await;
        if self.travel(40).await { reply } else { Err(TransportError::Timeout) }
    }
}

/// A replica's wall clock, which may jump. Its timers do not.
pub(super) struct WallClock {
    pub(super) true_time: TestClock,
    pub(super) offset_ms: Mutex<i64>,
}

#[async_trait]
impl Clock for WallClock {
    fn now(&self) -> Timestamp {
        Timestamp(self.true_time.now().0.saturating_add_signed(*self.offset_ms.lock()))
    }

    async fn sleep(&self, duration: Duration) {
        sleep(duration).await;
    }
}

/// A buyer's verifier that is slow, fickle, and sometimes down.
pub(super) struct Verifier(pub(super) Arc<World>);

#[async_trait]
impl Transport for Verifier {
    async fn send(&self, _: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        self.0.pause(3_000).await;
        let verdict = format!(r#"{{"pass":{}}}"#, self.0.chance(0.5));
        if self.0.chance(0.3) {
            Err(TransportError::Timeout)
        } else {
            Ok(http::Response::new(verdict.into()))
        }
    }
}
