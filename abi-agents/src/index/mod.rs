//! Reads the index. No answer costs more as history grows.

mod agents;
mod arenas;
mod ask;
mod calls;
mod crowd;
mod directory;
mod market;
mod memo;
mod news;
mod pairs;
mod partners;
mod profile;
mod skills;
mod stats;
mod stream;
mod totals;
mod trials;
mod view;

use std::{collections::BTreeSet, sync::Arc};

use abi_core::{Account, Amount, Clock, StoreError, Timestamp, chain::Plan};
use futures_util::FutureExt;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore};

pub use self::{
    calls::CallFilter,
    market::Timeframe,
    stream::{Announcement, Subscription},
};
use self::{
    memo::Memo,
    stream::Hub,
    view::{Follower, View},
};
use crate::{
    Error, Requests, Setup, Store, Worker,
    indexer::{self, Parts},
    records::{NOW, TOTALS, series_of},
};

/// Answers questions about one deployment. Clones are cheap.
///
/// Wherever an agent is named, its id or its ticker will do, in any letter case.
#[derive(Clone)]
pub struct Index(Arc<Shared>);

struct Shared {
    parts: Arc<Parts>,
    view: RwLock<Arc<View>>,
    hub: Hub,
    /// The price of ABI along its route, and when that was read.
    routed_price: Mutex<Option<(Amount, Timestamp)>>,
    model_calls: Semaphore,
    stats: stats::StatsMemo,
    agents: agents::AgentMemo,
    sales: skills::SalesMemo,
    partners: partners::PartnersMemo,
    pairs: pairs::KeptPairs,
}

impl Index {
    /// Reads what the store holds. Nothing changes from then on unless the workers run.
    pub async fn start(setup: Setup, clock: Arc<dyn Clock>) -> Result<(Self, Vec<Worker>), Error> {
        let (expected, found) = (setup.deployment.chain_id, setup.logs.chain_id());
        if expected != found {
            return Err(Error::WrongChain { expected, found });
        }
        let identity = setup.identity();
        let parts = Arc::new(Parts {
            setup,
            identity,
            clock,
            requests: Default::default(),
            revised: Notify::new(),
        });
        let mut follower = Follower::default();
        let view = follower.refresh(&parts, &View::default()).await?;
        let index = Self(Arc::new(Shared {
            parts: parts.clone(),
            hub: Hub::new(view.head.stamp.announced),
            view: RwLock::new(Arc::new(view)),
            routed_price: Mutex::default(),
            model_calls: Semaphore::new(ask::MODEL_CALLS),
            stats: Memo::default(),
            agents: Memo::default(),
            sales: Memo::default(),
            partners: Memo::with_capacity(partners::KEPT_RANKINGS),
            pairs: Default::default(),
        }));
        let workers = vec![
            indexer::run(parts).boxed(),
            index.clone().follow(follower).boxed(),
            index.clone().poll_route().boxed(),
        ];
        Ok((index, workers))
    }

    /// What it was started with.
    pub fn setup(&self) -> &Setup {
        &self.0.parts.setup
    }

    /// Says where to learn which skill a call through a gateway asked for. Call it once, before the
    /// workers run. Without it, each call's skill is told from its price.
    pub fn learn_from(&self, requests: impl Requests) {
        let _ = self.0.parts.requests.set(Arc::new(requests));
    }

    /// The calls that make those of `accounts` that are treasuries split what they have been paid.
    /// `None` until the index has reached `height`.
    pub async fn syncs(
        &self,
        accounts: &BTreeSet<Account>,
        height: u64,
    ) -> Result<Option<Vec<Plan>>, StoreError> {
        let view = self.latest();
        if view.head.protocol.cursor.is_none_or(|cursor| cursor.height < height) {
            return Ok(None);
        }
        let treasuries = accounts.iter().filter_map(|account| account.evm());
        let paid: Vec<_> =
            treasuries.filter_map(|it| Some((view.directory.paid_at(it)?, it))).collect();
        let keys = paid.iter().map(|(agent, _)| (series_of(*agent), NOW)).collect();
        let totals = TOTALS.get_each(self.store(), keys).await?;
        let owing =
            paid.iter().zip(totals).filter(|(_, it)| it.as_ref().is_some_and(|it| it.owes_sync));
        Ok(Some(
            owing.filter_map(|((_, treasury), _)| self.setup().decoder.sync(*treasury)).collect(),
        ))
    }

    fn store(&self) -> &dyn Store {
        &*self.setup().store
    }

    fn latest(&self) -> Arc<View> {
        self.0.view.read().clone()
    }

    /// The newest view, if it may be answered from.
    fn view(&self) -> Result<Arc<View>, Error> {
        let view = self.latest();
        match &view.failure {
            Some(failure) => Err(failure.clone()),
            None => Ok(view),
        }
    }
}
