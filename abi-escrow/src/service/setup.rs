//! What an escrow is made of, and how it starts.

use std::{iter, sync::Arc, time::Duration};

use abi_core::{Account, Amount, Transport};
use abi_x402::settlement::{Settler, StartError, Workers};
use futures_util::{FutureExt, future::join_all};
use tokio::sync::{Notify, mpsc};

use super::{BELLS, Escrow, PURPOSE, Parts, Till};
use crate::{
    Office, Store,
    job::{Currency, WORTH_DECIMALS},
    receipt::ReceiptKey,
    report::Holdings,
};

/// Errands of each kind that can wait in memory. Any more wait in the store.
const QUEUE_LENGTH: usize = 16_384;

/// What an operator may choose about jobs.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// How long a silent buyer, or a verifier that is down, has before the worker is paid. Default 3 days.
    pub review_window: Duration,
    /// How long submit and accept wait for the payout. Default 20 s.
    pub patience: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self { review_window: Duration::from_hours(3 * 24), patience: Duration::from_secs(20) }
    }
}

/// The parts of an [`Escrow`].
#[non_exhaustive]
pub struct Setup {
    /// One for each currency.
    pub tills: Vec<Till>,
    /// Signs the receipts. Give every replica the same.
    pub receipt_key: ReceiptKey,
    /// Keeps the jobs.
    pub store: Arc<dyn Store>,
    /// Calls the buyers' verifiers.
    pub transport: Arc<dyn Transport>,
    /// The rest.
    pub config: Config,
}

impl Setup {
    /// One currency, with the defaults.
    pub fn new(
        till: Till,
        receipt_key: ReceiptKey,
        store: Arc<dyn Store>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self { tills: vec![till], receipt_key, store, transport, config: Config::default() }
    }

    /// What the settler's [`custody`](abi_x402::settlement::Config::custody) must hold.
    pub fn custody(&self) -> impl Iterator<Item = (Account, Arc<str>)> {
        self.tills.iter().map(|till| (till.currency().escrow, PURPOSE.into()))
    }
}

impl Escrow {
    /// Resumes whatever the store holds. Run the workers, beside the settler's.
    pub async fn start(settler: Settler, setup: Setup) -> Result<(Self, Workers), StartError> {
        let Setup { tills, receipt_key, store, transport, config } = setup;
        let currencies: Vec<_> = tills.iter().map(Till::currency).collect();
        for (position, Currency { name, asset, escrow, .. }) in currencies.iter().enumerate() {
            settler.check_custody(asset, *escrow, PURPOSE)?;
            let is_twin = |other: &&Currency| other.name == *name || other.asset == *asset;
            if asset.decimals > WORTH_DECIMALS || currencies[..position].iter().any(is_twin) {
                let why = format!(
                    "{name} must be given once, and have at most {WORTH_DECIMALS} decimals"
                );
                return Err(StartError::Unsafe(why));
            }
        }
        adopt(&*store, &currencies).await?;
        let clock = settler.clock().clone();
        store.put_receipt_key(receipt_key.public(), clock.now()).await?;
        join_all(tills.iter().map(|till| till.refresh(&settler))).await;

        let [(sends, to_send), (asks, to_ask)] = [(); 2].map(|()| mpsc::channel(QUEUE_LENGTH));
        let (office, bells) =
            (Office::new(store, clock), iter::repeat_with(Notify::new).take(BELLS).collect());
        let escrow = Self(Arc::new(Parts {
            office,
            settler,
            tills,
            transport,
            receipt_key,
            config,
            sends,
            asks,
            bells,
            large_checks: Default::default(),
        }));
        Ok((escrow.clone(), escrow.work(to_send, to_ask).boxed()))
    }
}

/// Money that is held under other settings could not be paid out under these.
async fn adopt(store: &dyn Store, currencies: &[&Currency]) -> Result<(), StartError> {
    let stored = store.currencies().await?;
    for old @ Currency { name, asset, escrow, .. } in
        stored.iter().filter(|old| !currencies.contains(old))
    {
        if currencies.iter().any(|new| new.name == *name && new.asset != *asset) {
            return Err(StartError::Unsafe(format!(
                "this database's jobs in {name} are in {} on {}; name that asset, or use another database",
                asset.address, asset.network
            )));
        }
        let held = Holdings::read(store, old).await?.total();
        let withdrawals = store.open_withdrawals().await?;
        if held > Amount::ZERO || withdrawals.iter().any(|it| it.currency == *old) {
            return Err(StartError::Unsafe(format!(
                "the escrow {escrow} still holds {name}; keep its key until its jobs are over and its fees are withdrawn"
            )));
        }
    }
    for new in currencies.iter().filter(|new| !stored.contains(new)) {
        store.put_currency(new).await?;
    }
    Ok(())
}
