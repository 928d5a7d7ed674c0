//! What a catalog is made of, and how it starts.

use std::{sync::Arc, time::Duration};

use abi_core::{Account, Asset, Network, Transport, custody::Vault};
use abi_x402::settlement::{Settler, StartError, Workers};
use futures_util::{FutureExt, future::join};

use super::{Catalog, Parts};
use crate::{PURPOSE, Router, Store, index::MAX_CURRENCIES, listing::Currency};

/// What an operator may choose about the catalog.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// From one scan of an endpoint to the next. Default 5 minutes.
    pub scan_interval: Duration,
    /// How long a quote can be paid. Default 5 minutes.
    pub quote_life: Duration,
    /// The most listings. Default 200,000.
    pub capacity: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            scan_interval: Duration::from_secs(300),
            quote_life: Duration::from_secs(300),
            capacity: 200_000,
        }
    }
}

/// A currency that purchases and fees may be paid in.
pub struct Lane {
    pub(crate) name: String,
    pub(crate) asset: Asset,
    pub(crate) vault: Arc<dyn Vault>,
}

impl Lane {
    /// `name` is what providers call the asset. `vault` gets the fees, and sends back any that is owed.
    pub fn new(name: &str, asset: Asset, vault: impl Vault) -> Self {
        Self { name: name.trim().to_ascii_uppercase(), asset, vault: Arc::new(vault) }
    }
}

/// The parts of a [`Catalog`] and its [`Router`].
#[non_exhaustive]
pub struct Setup {
    /// One for each currency. A listing that names none is in the first.
    pub lanes: Vec<Lane>,
    /// Keeps the listings and the intents.
    pub store: Arc<dyn Store>,
    /// Calls the listed endpoints.
    pub transport: Arc<dyn Transport>,
    /// The rest.
    pub config: Config,
}

impl Setup {
    /// One currency, with the defaults.
    pub fn new(lane: Lane, store: Arc<dyn Store>, transport: Arc<dyn Transport>) -> Self {
        Self { lanes: vec![lane], store, transport, config: Config::default() }
    }

    /// What the settler's [`custody`](abi_x402::settlement::Config::custody) must hold.
    pub fn custody(&self) -> impl Iterator<Item = (Account, Arc<str>)> {
        self.lanes.iter().map(|lane| (lane.vault.account(), PURPOSE.into()))
    }
}

impl Catalog {
    /// Reads the listings, and resumes whatever the store holds. Run the workers, beside the settler's.
    pub async fn start(settler: Settler, setup: Setup) -> Result<(Self, Workers), StartError> {
        let (Setup { lanes, store, transport, config }, mut currencies) =
            (setup, Vec::<Currency>::new());
        for Lane { name, asset, vault } in &lanes {
            settler.check_custody(asset, vault.account(), PURPOSE)?;
            if currencies.len() + 1 == MAX_CURRENCIES
                || currencies.iter().any(|it| it.name == *name)
            {
                return Err(StartError::Unsafe(format!(
                    "give fewer than {MAX_CURRENCIES} currencies, and {name} once"
                )));
            }
            let (network, decimals) = (asset.network.clone(), asset.decimals);
            currencies.push(Currency {
                name: name.clone(),
                network,
                asset: asset.address.into(),
                decimals,
            });
        }
        if currencies.iter().all(|it| it.name != "ANM") {
            currencies.push(Currency {
                name: "ANM".into(),
                network: Network::animica(1),
                asset: Account::Anm.into(),
                decimals: 9,
            });
        }
        let scanned_at = settler.clock().now().into();
        let (index, scans, rejections) = Default::default();
        let catalog = Self(Arc::new(Parts {
            store,
            settler,
            transport,
            config,
            lanes,
            currencies,
            index,
            scans,
            scanned_at,
            rejections,
            calls: Default::default(),
            crowds: Default::default(),
        }));
        catalog.catch_up().await?;
        let workers = join(catalog.clone().keep_scanning(), catalog.router().keep_books());
        Ok((catalog, workers.map(drop).boxed()))
    }

    /// What buys from its listings.
    pub fn router(&self) -> Router {
        Router { catalog: self.clone() }
    }

    /// What listings may be priced in, each with the account that gets its fees if it can be paid here.
    pub fn currencies(&self) -> impl Iterator<Item = (&Currency, Option<Account>)> {
        self.0.currencies.iter().map(|it| (it, self.lane(it).map(|lane| lane.vault.account())))
    }
}
