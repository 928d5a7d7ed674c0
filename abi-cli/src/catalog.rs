//! The settings of the catalog.

use std::{env, num::NonZeroU32, path::Path, sync::Arc, time::Duration};

use abi_catalog::{Lane, Setup, Store};
use abi_chain::evm::EvmVault;
use abi_core::{Address, Asset, Transport};
use anyhow::{Context, Result};
use serde::Deserialize;

use crate::{currency, secrets::Secrets};

const FEE_KEY_VARIABLE: &str = "ABI_FEE_KEY";

/// The file's `[catalog]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Catalog {
    fee_key: Option<Secrets>,
    asset: Option<Address>,
    chain_id: Option<u64>,
    currency: Option<String>,
    scan_interval_seconds: Option<NonZeroU32>,
    capacity: Option<usize>,
}

impl Catalog {
    /// It is on if a key of its own is set, even with no section.
    pub(crate) fn or_implied(section: Option<Self>, in_anm: bool) -> Option<Self> {
        section.or_else(|| (in_anm || env::var_os(FEE_KEY_VARIABLE).is_some()).then(Self::default))
    }

    pub(crate) fn read(
        self,
        directory: &Path,
        assets: &[Asset],
        anm: Option<Lane>,
        store: Arc<dyn Store>,
        transport: Arc<dyn Transport>,
    ) -> Result<Setup> {
        let key = Secrets::given_or_set(self.fee_key, FEE_KEY_VARIABLE);
        let evm = key.map(|key| {
            let (name, asset) = currency::choose(assets, self.asset, self.chain_id, self.currency)?;
            let (key, _) = key.key(directory).context("fee_key")?;
            anyhow::Ok(Lane::new(&name, asset, EvmVault::new(key)))
        });
        let mut lanes = evm.transpose()?.into_iter().chain(anm);
        let first = lanes.next().with_context(|| format!("set {FEE_KEY_VARIABLE}, or fee_key"))?;
        let mut setup = Setup::new(first, store, transport);
        setup.lanes.extend(lanes);
        if let Some(seconds) = self.scan_interval_seconds {
            setup.config.scan_interval = Duration::from_secs(seconds.get().into());
        }
        setup.config.capacity = self.capacity.unwrap_or(setup.config.capacity);
        Ok(setup)
    }
}
