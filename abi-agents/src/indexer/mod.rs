//! Keeps the store level with the chain. Among replicas, one does so at a time.

mod backfill;
mod calls;
mod documents;
mod draft;
mod follow;
mod holders;
mod requests;
mod watch;
mod writer;

use std::{
    pin::pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use abi_core::{B256, Clock, Leases, StoreError, chain::ChainError};
use futures_util::future::{select, try_join};
use parking_lot::RwLock;
use tokio::sync::{Mutex, Notify};

pub use self::requests::Requests;
pub(crate) use self::writer::{KEPT_NEWS, KEPT_VERSIONS, read_head};
use self::{watch::Watch, writer::Writer};
use crate::Setup;

const LEASE: &str = "indexer";
/// How long indexing pauses when its replica dies.
const TERM: Duration = Duration::from_secs(10);
const ASK_EVERY: Duration = Duration::from_secs(2);
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// What the indexer and the readers of one replica share.
pub(crate) struct Parts {
    pub(crate) setup: Setup,
    pub(crate) identity: B256,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) requests: OnceLock<Arc<dyn Requests>>,
    /// Told of each revision that this replica makes.
    pub(crate) revised: Notify,
}

/// One stretch of indexing. It ends when its picture of the store may be out of date.
struct Session<'a> {
    parts: &'a Parts,
    writer: Mutex<Writer<'a>>,
    watch: RwLock<Watch<'a>>,
    /// Told of each document that is queued.
    queued: Notify,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Chain(#[from] ChainError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("another indexer has written")]
    Superseded,
}

pub(crate) async fn run(parts: Arc<Parts>) {
    let holder = B256::new(rand::random());
    loop {
        let session = async {
            let Err(failure) = Session::run(&parts).await;
            tracing::warn!(%failure, "the indexer starts again");
        };
        match parts.setup.store.leases() {
            None => session.await,
            Some(leases) if holds(leases, holder).await => {
                let keep = async {
                    parts.clock.sleep(ASK_EVERY).await;
                    while holds(leases, holder).await {
                        parts.clock.sleep(ASK_EVERY).await;
                    }
                };
                select(pin!(session), pin!(keep)).await;
            }
            Some(_) => {}
        }
        parts.clock.sleep(RESTART_PAUSE).await;
    }
}

async fn holds(leases: &dyn Leases, holder: B256) -> bool {
    matches!(leases.acquire(LEASE, holder, TERM).await, Ok(Some(_)))
}

impl<'a> Session<'a> {
    async fn run(parts: &'a Parts) -> Result<!, Failure> {
        let writer = Mutex::new(Writer::open(parts).await?);
        let watch = RwLock::new(Watch::load(&parts.setup).await?);
        let session = Self { parts, writer, watch, queued: Notify::new() };
        let Err(failure) = try_join(session.follow_chain(), session.fetch_documents()).await;
        Err(failure)
    }
}
