//! The threads that own the connections, and the queues that lead to them.

use std::{
    path::Path,
    sync::Arc,
    thread::{self, JoinHandle},
};

use abi_core::{Commit, StoreError};
use abi_store_sql::{Dialect, Driver, FullText, Row, Statement, Step};
use async_channel::{Receiver, Sender};
use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::{
    connection,
    error::Cause,
    lock::Lock,
    statement,
    writer::{Write, write_groups},
};

/// Two, so that one long read does not hold up the rest.
const READERS: usize = 2;
/// The reads, and the writes, that can be queued. Further callers wait their turn.
const QUEUE_LENGTH: usize = 1024;
/// What errors call a database that has no path.
pub(crate) const TEMPORARY: &str = "the temporary database";

type Shared = Arc<Mutex<Connection>>;
type Read = Job<Statement, Vec<Vec<Row>>>;

/// The SQLite [`Driver`]. Get a store on it from [`open`](crate::open) or
/// [`temporary`](crate::temporary).
#[derive(Debug)]
pub struct Sqlite {
    name: String,
    reads: Sender<Read>,
    writes: Sender<Write>,
    threads: Vec<JoinHandle<()>>,
    // Dropped in this order: the last connection folds the log in, and then the lock is freed.
    pub(crate) writer: Shared,
    _lock: Option<Lock>,
}

impl Sqlite {
    pub(crate) fn open(path: &Path) -> Result<Self, Cause> {
        let writer = share(connection::writer(path)?);
        let lock = Lock::acquire(path)?;
        let readers = (0..READERS).map(|_| connection::reader(path).map(share));
        Self::start(
            path.display().to_string(),
            writer,
            readers.collect::<Result<_, _>>()?,
            Some(lock),
        )
    }

    pub(crate) fn open_to_read(path: &Path) -> Result<Self, Cause> {
        let only = share(connection::reader(path)?);
        Self::start(path.display().to_string(), only.clone(), vec![only], None)
    }

    pub(crate) fn open_beside(path: &Path) -> Result<Self, Cause> {
        let reader = share(connection::reader(path)?);
        Self::start(
            path.display().to_string(),
            share(connection::writer(path)?),
            vec![reader],
            None,
        )
    }

    pub(crate) fn temporary() -> Result<Self, Cause> {
        // No second connection can reach a database that has no name.
        let only = share(connection::temporary()?);
        Self::start(TEMPORARY.into(), only.clone(), vec![only], None)
    }

    /// See [`connection::adopt`].
    pub(crate) fn adopt(&self) -> Result<(), Cause> {
        connection::adopt(&self.writer.lock())
    }

    fn start(
        name: String,
        writer: Shared,
        readers: Vec<Shared>,
        lock: Option<Lock>,
    ) -> Result<Self, Cause> {
        let (reads, read_queue) = async_channel::bounded(QUEUE_LENGTH);
        let (writes, write_queue) = async_channel::bounded(QUEUE_LENGTH);
        let mut driver =
            Self { name, reads, writes, threads: Vec::new(), writer: writer.clone(), _lock: lock };
        driver.spawn("sqlite-writer", move || write_groups(&writer, &write_queue))?;
        for reader in readers {
            let queue = read_queue.clone();
            driver.spawn("sqlite-reader", move || answer_reads(&reader, &queue))?;
        }
        Ok(driver)
    }

    fn spawn(&mut self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Cause> {
        self.threads.push(thread::Builder::new().name(name.into()).spawn(work)?);
        Ok(())
    }

    async fn ask<Q, A>(&self, queue: &Sender<Job<Q, A>>, request: Q) -> Result<A, StoreError> {
        let (reply, answer) = oneshot::channel();
        // A job that cannot be queued is dropped, which ends the wait for its answer.
        drop(queue.send(Job { request, reply }).await);
        answer.await.unwrap_or(Err(Cause::Stopped)).map_err(|cause| cause.at(&self.name))
    }
}

#[async_trait]
impl Driver for Sqlite {
    const DIALECT: Dialect = Dialect {
        key: "INTEGER PRIMARY KEY",
        integer: "INTEGER",
        bytes: "BLOB",
        now: "CAST(unixepoch('subsec') * 1000 AS INTEGER)",
    };

    const CLUSTERED: &str = "WITHOUT ROWID";

    fn full_text(&self) -> Option<FullText> {
        Some(FullText::Fts5)
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError> {
        self.ask(&self.reads, query).await
    }

    async fn write(&self, script: Vec<Step>) -> Result<Commit, StoreError> {
        self.ask(&self.writes, script).await
    }
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        self.reads.close();
        self.writes.close();
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}

/// A request, and the way back to whoever made it.
pub(crate) struct Job<Q, A> {
    pub(crate) request: Q,
    reply: oneshot::Sender<Result<A, Cause>>,
}

impl<Q, A> Job<Q, A> {
    pub(crate) fn answer(self, answer: Result<A, Cause>) {
        // The caller may have stopped waiting.
        let _ = self.reply.send(answer);
    }
}

fn share(connection: Connection) -> Shared {
    Arc::new(Mutex::new(connection))
}

fn answer_reads(connection: &Mutex<Connection>, queue: &Receiver<Read>) {
    while let Ok(read) = queue.recv_blocking() {
        if !read.reply.is_closed() {
            let rows = statement::read(&mut connection.lock(), &read.request);
            read.answer(rows.map_err(Cause::from));
        }
    }
}
