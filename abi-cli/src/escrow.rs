//! The settings of the job network.

use std::{collections::HashMap, env, num::NonZeroU16, path::Path, sync::Arc, time::Duration};

use abi_chain::evm::{EvmLogs, EvmVault, LocalKey, PriceFeed};
use abi_core::{
    Address, Amount, Asset, Network, Transport,
    custody::{CoinPrice, PRICE_DECIMALS},
};
use abi_escrow::{Setup, Store, Till, job::Currency, receipt::ReceiptKey};
use abi_http::SystemClock;
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::{animica::AnmNetwork, currency, secrets::Secrets, site::address};

const ESCROW_KEY_VARIABLE: &str = "ABI_ESCROW_KEY";
const RECEIPT_KEY_VARIABLE: &str = "ABI_RECEIPT_KEY";

/// The file's `[jobs]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Jobs {
    escrow_key: Option<Secrets>,
    receipt_key: Option<Secrets>,
    asset: Option<Address>,
    chain_id: Option<u64>,
    currency: Option<String>,
    gas_coin_price: Option<String>,
    gas_coin_feed: Option<Address>,
    review_window_hours: Option<NonZeroU16>,
}

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// For jobs' least fee: what one of the coin that pays for gas is worth in their asset.
    #[arg(long, value_name = "PRICE", conflicts_with = "gas_coin_feed")]
    gas_coin_price: Option<String>,
    /// The same, from a Chainlink aggregator such as ETH / USD.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    gas_coin_feed: Option<Address>,
}

impl Flags {
    /// Jobs are on once anything is said about them.
    pub(crate) fn apply(self, jobs: &mut Option<Jobs>) {
        if self.gas_coin_price.is_some() || self.gas_coin_feed.is_some() {
            let jobs = jobs.get_or_insert_default();
            (jobs.gas_coin_price, jobs.gas_coin_feed) = (self.gas_coin_price, self.gas_coin_feed);
        } else if env::var_os(ESCROW_KEY_VARIABLE).is_some() {
            jobs.get_or_insert_default();
        }
    }
}

impl Jobs {
    pub(crate) async fn read(
        mut self,
        directory: &Path,
        assets: &[Asset],
        nodes: &HashMap<Network, Vec<String>>,
        anm: Option<&AnmNetwork>,
        store: Arc<dyn Store>,
        transport: Arc<dyn Transport>,
    ) -> Result<Setup> {
        let (mut tills, mut secrets) = (Vec::new(), Vec::new());
        if let Some(key) = Secrets::given_or_set(self.escrow_key.take(), ESCROW_KEY_VARIABLE) {
            let (key, bytes) = key.key(directory).context("escrow_key")?;
            tills.push(self.till(key, assets, nodes, &transport).await?);
            secrets.push(bytes);
        }
        tills.extend(anm.and_then(AnmNetwork::till));
        secrets.extend(anm.iter().flat_map(|it| [it.escrow_seed, it.fee_seed]).flatten());
        for Currency { name, escrow, .. } in tills.iter().map(Till::currency) {
            tracing::info!(currency = name, %escrow, "taking jobs");
        }
        let mut tills = tills.into_iter();
        let first =
            tills.next().with_context(|| format!("set {ESCROW_KEY_VARIABLE}, or escrow_key"))?;

        let seed = self.receipt_key.unwrap_or_else(|| Secrets::env(RECEIPT_KEY_VARIABLE));
        let seed = seed.seed(directory).context("receipt_key")?;
        ensure!(
            !secrets.contains(&seed),
            "receipt_key must not be the escrow's key, or any that holds money"
        );
        let mut setup = Setup::new(first, ReceiptKey::from_seed(seed), store, transport);
        setup.tills.extend(tills);
        if let Some(hours) = self.review_window_hours {
            setup.config.review_window = Duration::from_secs(u64::from(hours.get()) * 3600);
        }
        Ok(setup)
    }

    async fn till(
        &self,
        key: LocalKey,
        assets: &[Asset],
        nodes: &HashMap<Network, Vec<String>>,
        transport: &Arc<dyn Transport>,
    ) -> Result<Till> {
        let (name, asset) =
            currency::choose(assets, self.asset, self.chain_id, self.currency.clone())?;
        let coin: Arc<dyn CoinPrice> = match (&self.gas_coin_price, self.gas_coin_feed) {
            (Some(price), None) => {
                Arc::new(Amount::from_decimal(price, PRICE_DECIMALS).context("gas_coin_price")?)
            }
            (None, Some(contract)) => {
                let (urls, chain_id) = nodes
                    .get(&asset.network)
                    .zip(asset.network.chain_id())
                    .context("gas_coin_feed needs an EVM network")?;
                let clock = Arc::new(SystemClock);
                let node =
                    EvmLogs::connect(urls, chain_id, transport.clone(), clock.clone()).await?;
                Arc::new(PriceFeed::new(Arc::new(node), contract, clock))
            }
            _ => bail!(
                "the least fee needs the price of the coin that pays for gas; give either --gas-coin-feed or --gas-coin-price"
            ),
        };
        Ok(Till::new(&name, asset, EvmVault::new(key), Some(coin)))
    }
}
