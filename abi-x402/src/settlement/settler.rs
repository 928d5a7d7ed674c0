//! The settler's public face.

use std::{collections::HashMap, sync::Arc, time::Duration};

use abi_core::{
    Account, Amount, Asset, Chain, Clock, Commit, Network, ProofId, Refusal, StoreError, Timestamp,
    Transfer, chain::Need,
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Config, FollowUp, Health, Purpose, Settlement, Status, Store,
    admission::{Examined, Order, Quotas},
    desk::Desk,
    reissue,
    ticket::Ticket,
};
use crate::{Error, Unavailable};

/// Everything that happens in the background. It never completes, and may be dropped at any time:
/// the next start picks up from the store.
pub type Workers = BoxFuture<'static, ()>;

/// Moves money on any number of networks, and spends each proof once. Clones are cheap.
///
/// Dropping the future of any method is safe. A payment that was accepted goes on without it.
#[derive(Clone)]
pub struct Settler {
    desks: Arc<[Arc<Desk>]>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    patience: Duration,
    custody: Arc<HashMap<Account, Arc<str>>>,
    pub(super) news: Arc<Notify>,
}

/// What [`Settler::verify`] expects of a payment.
#[derive(Debug, Clone)]
pub enum Forecast {
    /// It would go through.
    Payable {
        /// The payer's balance, less its other payments in flight.
        available: Amount,
    },
    /// This very payment was accepted before, for the same purpose.
    Known(Box<Settlement>),
}

impl Settler {
    /// Resumes whatever the store holds. Give it each network once, and run the workers.
    pub async fn start(
        store: Arc<dyn Store>,
        chains: Vec<Arc<dyn Chain>>,
        clock: Arc<dyn Clock>,
        config: Config,
    ) -> Result<(Self, Workers), StartError> {
        let (quotas, news) = (Arc::new(Mutex::new(Quotas::new(&config))), Arc::<Notify>::default());
        let (mut desks, mut workers) = (Vec::<Arc<Desk>>::new(), FuturesUnordered::new());
        for chain in chains {
            if desks.iter().any(|desk| desk.network == *chain.network()) {
                return Err(StartError::Repeated(chain.network().clone()));
            }
            let opening = Desk::open(
                chain,
                store.clone(),
                clock.clone(),
                quotas.clone(),
                news.clone(),
                &config,
            );
            let (desk, its_workers) = opening.await?;
            desks.push(desk);
            workers.extend(its_workers);
        }
        let Config { patience, custody, .. } = config;
        let settler =
            Self { desks: desks.into(), store, clock, patience, custody: custody.into(), news };
        Ok((settler, workers.count().then(|_| std::future::pending()).boxed()))
    }

    /// Every asset of every network.
    pub fn assets(&self) -> impl Iterator<Item = &Asset> {
        self.desks.iter().flat_map(|desk| desk.chain.assets())
    }

    /// The store, for its ledger and its feed.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// The clock that it goes by.
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.clock
    }

    /// How each network is doing.
    pub fn health(&self) -> Vec<Health> {
        let health = |desk: &Arc<Desk>| {
            let in_flight = desk.holds.lock().count();
            desk.market.lock().health(desk.network.clone(), in_flight, desk.now())
        };
        self.desks.iter().map(health).collect()
    }

    /// Runs the checks of [`Settler::settle`], and reserves nothing.
    pub async fn verify(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
    ) -> Result<Forecast, Error> {
        let (desk, order) = self.order(transfer, purpose)?;
        Ok(match desk.examine(&order, Need::Verdict, desk.now()).await? {
            Examined::Known(known) => Forecast::Known(Box::new(desk.refreshed(known).await?)),
            Examined::Payable(payable) => {
                Forecast::Payable { available: desk.room_for(&order, &payable.finding)? }
            }
        })
    }

    /// Sets the amount aside from the payer's balance until `until`, without sending anything.
    /// Follow it with [`Settler::settle_since`] or [`Settler::release`].
    pub async fn reserve(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        until: Timestamp,
    ) -> Result<(), Error> {
        loop {
            let (desk, order) = self.order(transfer, purpose)?;
            let order = Order { since: desk.now(), ..order };
            match desk.examine(&order, Need::Verdict, until).await? {
                Examined::Payable(payable) => {
                    let admitted = desk.admit(&order, payable, Some(until)).await?;
                    if admitted.1? == Commit::Applied {
                        return Ok(());
                    }
                }
                // Left by a crash. Released, it goes through every check again.
                Examined::Known(known) if known.status == Status::Reserved => {
                    desk.replace(&known, known.given_up(Refusal::NotSent, desk.now()), None)
                        .await?;
                }
                Examined::Known(known) => {
                    return Err(known.reason.unwrap_or(Refusal::Duplicate).into());
                }
            }
        }
    }

    /// Ends a reservation, if it is still one.
    pub async fn release(&self, transfer: &Arc<Transfer>, purpose: &Purpose) -> Result<(), Error> {
        let (desk, order) = self.order(transfer, purpose)?;
        let known = desk.find(order.id).await?;
        if let Some(known) = known.filter(|s| s.status == Status::Reserved && s.purpose == *purpose)
        {
            desk.replace(&known, known.given_up(Refusal::NotSent, desk.now()), None).await?;
        }
        Ok(())
    }

    /// Checks a payment, sends it, and waits for its outcome. A repeated call sends nothing more.
    ///
    /// If [`Config::patience`] runs out, the settlement comes back still in flight. An error means
    /// that this call ordered nothing to be sent.
    pub async fn settle(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
    ) -> Result<Settlement, Error> {
        self.settle_since(transfer, purpose, self.presented_at()).await
    }

    /// Settles what was reserved at `since`. If the reservation has been released since then, it
    /// comes back released: whoever was told that it is unpaid is not charged after all.
    pub async fn settle_since(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        since: Timestamp,
    ) -> Result<Settlement, Error> {
        let deadline = self.deadline();
        let mut ticket = self.submit(transfer, purpose, since).await?;
        ticket.wait(deadline).await;
        Ok(ticket.settlement)
    }

    /// What `account` holds of an asset, in the newest block.
    pub async fn balance(&self, asset: &Asset, account: Account) -> Result<Amount, Error> {
        let reading = self.desk(&asset.network)?.chain.balance(asset.address, account);
        Ok(reading.await?)
    }

    /// Whether this service holds the key of `account`, so that it is nobody's payout address.
    pub fn is_in_custody(&self, account: Account) -> bool {
        self.custody.contains_key(&account)
    }

    /// Refuses a product whose asset is not served, or whose account is not in custody for its kind alone.
    pub fn check_custody(
        &self,
        asset: &Asset,
        account: Account,
        kind: &str,
    ) -> Result<(), StartError> {
        if !self.assets().any(|served| served == asset) {
            return Err(StartError::Unserved);
        }
        let is_held = self.custody.get(&account).is_some_and(|it| **it == *kind);
        let cause = || format!("the {kind} needs a key of its own, in the settler's custody");
        is_held.then_some(()).ok_or_else(|| StartError::Unsafe(cause()))
    }

    /// When a call that begins now was made. A replica may have been frozen with it unread, for
    /// however long, so among replicas every release has come after it.
    pub(crate) fn presented_at(&self) -> Timestamp {
        if self.store.leases().is_some() { Timestamp(0) } else { self.clock.now() }
    }

    /// When a call that begins now should answer.
    pub(crate) fn deadline(&self) -> Timestamp {
        self.clock.now() + self.patience
    }

    /// The first half of [`Settler::settle_since`].
    pub(crate) async fn submit(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        since: Timestamp,
    ) -> Result<Ticket<'_>, Error> {
        let (desk, order) = self.order(transfer, purpose)?;
        desk.enqueue(&Order { since, ..order }).await
    }

    /// What became of a proof. A payment that failed and could still go through is checked again.
    pub async fn find(
        &self,
        network: &Network,
        id: ProofId,
    ) -> Result<Option<Settlement>, Unavailable> {
        let Ok(desk) = self.desk(network) else { return Ok(None) };
        match desk.find(id).await? {
            Some(known) => {
                let known = desk.refreshed(known).await?;
                Ok(Some(reissue::as_one(&*self.store, known).await?))
            }
            None => Ok(None),
        }
    }

    /// A worker that reads the feed as `consumer`, and sends the calls that `planner` asks for. They
    /// stop once half of the day's gas budget is spent, and their outcome is not checked.
    /// `None` for an unknown network.
    pub fn follow_up(
        &self,
        network: &Network,
        consumer: &str,
        planner: impl FollowUp,
    ) -> Option<Workers> {
        Some(self.desk(network).ok()?.clone().follow_up(consumer.to_owned(), planner).boxed())
    }

    pub(super) fn desk(&self, network: &Network) -> Result<&Arc<Desk>, Refusal> {
        self.desks.iter().find(|desk| desk.network == *network).ok_or(Refusal::Network)
    }

    pub(super) fn order<'a>(
        &self,
        transfer: &'a Arc<Transfer>,
        purpose: &'a Purpose,
    ) -> Result<(&Desk, Order<'a>), Refusal> {
        let desk = self.desk(&transfer.network)?;
        if !desk.chain.assets().iter().any(|asset| asset.address == transfer.asset) {
            return Err(Refusal::Asset);
        }
        let [from, to] = [transfer.from, transfer.to].map(|account| self.custody.get(&account));
        if from.or(to).is_some_and(|kind| *kind != purpose.kind) {
            return Err(Refusal::ReservedAddress);
        }
        let (id, since, is_own) = (transfer.id(), self.presented_at(), from.is_some());
        Ok((desk, Order { id, transfer, purpose, since, is_own }))
    }
}

/// Why a settler did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Two chains are the same network.
    #[error("network {0} is configured twice; list its assets and RPC URLs together")]
    Repeated(Network),
    /// A product is to be paid in an asset that no chain takes.
    #[error(
        "the asset of the gateway, the catalog or jobs is not among those of the chains; add it to one"
    )]
    Unserved,
    /// A product is set up in a way that could lose money.
    #[error("{0}")]
    Unsafe(String),
    /// The chain or the store did not answer.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl From<StoreError> for StartError {
    fn from(error: StoreError) -> Self {
        Self::Unavailable(error.into())
    }
}
