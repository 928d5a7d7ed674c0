//! The settings of the ANM lane.

use std::{env, path::Path, sync::Arc};

use abi_catalog::Lane;
use abi_chain::animica::{AnmChain, AnmConfig, AnmKey, AnmVault};
use abi_core::{B256, Chain, Transport};
use abi_escrow::Till;
use abi_http::SystemClock;
use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::secrets::Secrets;

const NAME: &str = "ANM";
const ESCROW_KEY_VARIABLE: &str = "ABI_ANM_ESCROW_KEY";
const FEE_KEY_VARIABLE: &str = "ABI_ANM_FEE_KEY";

/// The file's `[animica]`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Animica {
    pub(crate) rpc_urls: Option<Secrets>,
    escrow_key: Option<Secrets>,
    fee_key: Option<Secrets>,
    chain_id: Option<u64>,
    genesis_hash: Option<B256>,
    confirmations: Option<u64>,
    final_confirmations: Option<u64>,
}

/// The chain, and the seeds of the products that take its coin.
pub(crate) struct AnmNetwork {
    pub(crate) chain: AnmChain,
    pub(crate) escrow_seed: Option<B256>,
    pub(crate) fee_seed: Option<B256>,
}

impl Animica {
    /// It is on if a key of its own is set, even with no section.
    pub(crate) fn or_implied(section: Option<Self>) -> Option<Self> {
        let has_key =
            [ESCROW_KEY_VARIABLE, FEE_KEY_VARIABLE].iter().any(|it| env::var_os(it).is_some());
        section.or(has_key.then(Self::default))
    }

    pub(crate) async fn connect(
        &self,
        directory: &Path,
        transport: Arc<dyn Transport>,
    ) -> Result<AnmChain> {
        let mut config = AnmConfig::default();
        let urls = self.rpc_urls.as_ref().context("name a node with --anm-rpc-url")?;
        config.rpc_urls = urls.read(directory).context("rpc_urls")?;
        (config.chain_id, config.genesis_hash) = (self.chain_id, self.genesis_hash);
        config.confirmations = self.confirmations.unwrap_or(config.confirmations);
        config.final_confirmations = self.final_confirmations.unwrap_or(config.final_confirmations);
        Ok(AnmChain::connect(config, transport, Arc::new(SystemClock)).await?)
    }

    pub(crate) async fn open(
        mut self,
        directory: &Path,
        transport: Arc<dyn Transport>,
    ) -> Result<AnmNetwork> {
        let seed = |given: Option<Secrets>, variable| {
            Secrets::given_or_set(given, variable).map(|it| it.seed(directory)).transpose()
        };
        let escrow_seed =
            seed(self.escrow_key.take(), ESCROW_KEY_VARIABLE).context("escrow_key")?;
        let fee_seed = seed(self.fee_key.take(), FEE_KEY_VARIABLE).context("fee_key")?;
        ensure!(
            escrow_seed.or(fee_seed).is_some(),
            "set {ESCROW_KEY_VARIABLE} for jobs in ANM, {FEE_KEY_VARIABLE} for purchases in ANM, or both"
        );
        Ok(AnmNetwork { chain: self.connect(directory, transport).await?, escrow_seed, fee_seed })
    }
}

impl AnmNetwork {
    fn vault(&self, seed: Option<B256>) -> Option<AnmVault> {
        Some(AnmVault::new(&self.chain, AnmKey::from_seed(seed?)))
    }

    pub(crate) fn till(&self) -> Option<Till> {
        Some(Till::new(NAME, self.chain.assets()[0].clone(), self.vault(self.escrow_seed)?, None))
    }

    pub(crate) fn lane(&self) -> Option<Lane> {
        Some(Lane::new(NAME, self.chain.assets()[0].clone(), self.vault(self.fee_seed)?))
    }
}
