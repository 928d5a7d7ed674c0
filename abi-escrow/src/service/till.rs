//! One currency: where it is held, and what moving it costs.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Amount, Asset, Timestamp,
    custody::{CoinPrice, Vault},
};
use abi_x402::settlement::{Health, Settler};
use parking_lot::Mutex;

use crate::{Error, fee, job::Currency};

/// How long the last price serves while no newer one can be read.
const PRICE_LIFE: Duration = Duration::from_mins(15);

/// A currency that jobs may be paid in.
pub struct Till {
    currency: Currency,
    pub(super) vault: Arc<dyn Vault>,
    coin: Option<Arc<dyn CoinPrice>>,
    last_price: Mutex<Option<(Amount, Timestamp)>>,
}

impl Till {
    /// `name` is what buyers call the asset. `coin` prices its network's gas: with none, the fee has no floor.
    pub fn new(
        name: &str,
        asset: Asset,
        vault: impl Vault,
        coin: Option<Arc<dyn CoinPrice>>,
    ) -> Self {
        let currency = Currency {
            name: name.trim().to_ascii_uppercase(),
            asset,
            escrow: vault.account(),
            chain_fee: vault.chain_fee(),
        };
        Self { currency, vault: Arc::new(vault), coin, last_price: Mutex::default() }
    }

    /// What it holds, and where.
    pub fn currency(&self) -> &Currency {
        &self.currency
    }

    pub(super) async fn refresh(&self, settler: &Settler) {
        let Some(coin) = &self.coin else { return };
        match coin.price().await {
            Ok(price) => *self.last_price.lock() = Some((price, settler.clock().now())),
            Err(error) => tracing::warn!(%error, "could not read the price of the gas coin"),
        }
    }

    /// `None` while no node answers.
    pub(super) fn network(&self, settler: &Settler) -> Option<Health> {
        settler
            .health()
            .into_iter()
            .find(|it| it.network == self.currency.asset.network && it.node_answers)
    }

    pub(super) fn gas_floor(&self, settler: &Settler) -> Result<Amount, Error> {
        if self.coin.is_none() {
            return Ok(Amount::ZERO);
        }
        let coin =
            self.last_price.lock().filter(|(_, at)| settler.clock().now().since(*at) < PRICE_LIFE);
        let gas = self.network(settler).and_then(|it| it.gas_price);
        let (gas, (coin, _)) = gas.zip(coin).ok_or(Error::GasPriceUnknown)?;
        Ok(fee::gas_floor(gas.current, coin, self.currency.asset.decimals))
    }
}
