//! The settler's public face.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Amount, Asset, B256, Chain, Clock, Commit, Network, ProofId, Refusal, Timestamp, Transfer,
    chain::Need,
};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;

use super::{
    Config, Health, Purpose, Settlement, Status, Store,
    admission::{Examined, Order, Quotas},
    desk::Desk,
};
use crate::{Error, Unavailable};

/// A caller also looks in the store this often, in case it was not told of an outcome.
const POLL: Duration = Duration::from_secs(1);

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
        let quotas = Arc::new(Mutex::new(Quotas::new(&config)));
        let (mut desks, mut workers) = (Vec::<Arc<Desk>>::new(), FuturesUnordered::new());
        for chain in chains {
            if desks.iter().any(|desk| desk.network == *chain.network()) {
                return Err(StartError::Repeated(chain.network().clone()));
            }
            let opening = Desk::open(chain, store.clone(), clock.clone(), quotas.clone(), &config);
            let (desk, its_workers) = opening.await?;
            desks.push(desk);
            workers.extend(its_workers);
        }
        let settler = Self { desks: desks.into(), store, clock, patience: config.patience };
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
            Examined::Known(known) => Forecast::Known(Box::new(refreshed(desk, known).await?)),
            Examined::Payable(payable) => {
                Forecast::Payable { available: desk.room_for(&order, &payable.finding)? }
            }
        })
    }

    /// Sets the amount aside from the payer's balance until `until`, without sending anything.
    /// Follow it with [`Settler::settle`] or [`Settler::release`].
    pub async fn reserve(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        until: Timestamp,
    ) -> Result<(), Error> {
        let (desk, order) = self.order(transfer, purpose)?;
        loop {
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
        self.settle_by(transfer, purpose, self.deadline()).await
    }

    /// When a call that begins now should answer.
    pub(crate) fn deadline(&self) -> Timestamp {
        self.clock.now() + self.patience
    }

    pub(crate) async fn settle_by(
        &self,
        transfer: &Arc<Transfer>,
        purpose: &Purpose,
        deadline: Timestamp,
    ) -> Result<Settlement, Error> {
        let (desk, order) = self.order(transfer, purpose)?;
        let mut waiter = desk.waiters.watch(order.id);
        let mut settlement = enqueue(desk, &order).await?;
        while settlement.status.is_in_flight() && desk.now() < deadline {
            let pause = POLL.min(deadline.since(desk.now()));
            let newer =
                match self.clock.timeout(pause, waiter.outcome_after(settlement.version)).await {
                    Some(told) => told,
                    None => desk.find(order.id).await.ok().flatten(),
                };
            settlement =
                newer.filter(|newer| newer.version > settlement.version).unwrap_or(settlement);
        }
        Ok(settlement)
    }

    /// Durably marks a paid settlement as reported to `key`, unless it is marked already.
    /// Returns it as it then is.
    pub(crate) async fn report(
        &self,
        mut settlement: Settlement,
        key: B256,
    ) -> Result<Settlement, Error> {
        let desk = self.desk(&settlement.transfer.network)?;
        while settlement.status.is_paid() && settlement.report_key.is_none() {
            let marked = Settlement { report_key: Some(key), ..settlement.clone() };
            settlement = match desk.replace(&settlement, marked, None).await? {
                Some(marked) => marked,
                None => desk.find(settlement.id).await?.unwrap_or(settlement),
            };
        }
        Ok(settlement)
    }

    /// What became of a proof. A payment that failed and could still go through is checked again.
    pub async fn find(
        &self,
        network: &Network,
        id: ProofId,
    ) -> Result<Option<Settlement>, Unavailable> {
        let Ok(desk) = self.desk(network) else { return Ok(None) };
        match desk.find(id).await? {
            Some(known) => refreshed(desk, known).await.map(Some),
            None => Ok(None),
        }
    }

    fn desk(&self, network: &Network) -> Result<&Desk, Refusal> {
        let desk = self.desks.iter().find(|desk| desk.network == *network);
        desk.map(|desk| &**desk).ok_or(Refusal::Network)
    }

    fn order<'a>(
        &self,
        transfer: &'a Arc<Transfer>,
        purpose: &'a Purpose,
    ) -> Result<(&Desk, Order<'a>), Refusal> {
        let desk = self.desk(&transfer.network)?;
        if !desk.chain.assets().iter().any(|asset| asset.address == transfer.asset) {
            return Err(Refusal::Asset);
        }
        Ok((desk, Order { id: transfer.id(), transfer, purpose }))
    }
}

/// Why a settler did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Two chains are the same network.
    #[error("network {0} is configured twice; list its assets and RPC URLs together")]
    Repeated(Network),
    /// The chain or the store did not answer.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

async fn refreshed(desk: &Desk, known: Settlement) -> Result<Settlement, Unavailable> {
    let is_watched = !known.status.is_in_flight() && known.review_at.is_some();
    // Asking about a spent nonce takes a search of the logs, which strangers may not set off.
    let is_watched = is_watched && known.reason != Some(Refusal::NonceUsed);
    if is_watched { desk.review(known, false).await } else { Ok(known) }
}

/// Makes sure that the payment is on its way, or past that.
async fn enqueue(desk: &Desk, order: &Order<'_>) -> Result<Settlement, Error> {
    loop {
        let (queued, written) = match desk.examine(order, Need::Plan, desk.now()).await? {
            Examined::Payable(payable) => desk.admit(order, payable, None).await?,
            Examined::Known(known) if known.status == Status::Reserved => {
                desk.dispatch(&known).await
            }
            Examined::Known(known) => return Ok(refreshed(desk, known).await?),
        };
        match written {
            Ok(Commit::Applied) => return Ok(queued),
            Ok(Commit::Conflict) => {}
            // The write may have happened. Unless the store denies it, the payment is in flight.
            Err(error) => {
                return match desk.find(order.id).await {
                    Ok(stored) if stored.as_ref().is_none_or(|s| s.version < queued.version) => {
                        Err(error.into())
                    }
                    _ => Ok(queued),
                };
            }
        }
    }
}
