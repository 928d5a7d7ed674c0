//! Starts the agents' index and the gateway from their settings.

use std::{collections::HashMap, env, fs, path::Path, sync::Arc, time::Duration};

use abi_agents::{Deployment, Index, Setup, Store, Worker, ask::Model, reference::Reference};
use abi_chain::evm::EvmLogs;
use abi_core::{Network, Transport};
use abi_http::SystemClock;
use abi_x402::gateway;
use anyhow::{Context, Result};

use crate::{
    config::{Agents, Gateway},
    secrets::Secrets,
};

const GATEWAY_KEY_VARIABLE: &str = "ABI_GATEWAY_KEY";
const MODEL_KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";

/// What Ask consults, if it has a key.
pub(crate) fn model() -> Result<Option<Model>> {
    let set =
        |name| env::var(name).ok().map(|value| value.trim().to_owned()).filter(|it| !it.is_empty());
    let Some(key) = set(MODEL_KEY_VARIABLE) else { return Ok(None) };
    let mut model =
        Model::new(&key).with_context(|| format!("{MODEL_KEY_VARIABLE} is not a key"))?;
    model.name = set("ABI_ASK_MODEL").unwrap_or(model.name);
    model.base_url = set("ANTHROPIC_BASE_URL").unwrap_or(model.base_url);
    Ok(Some(model))
}

pub(crate) fn read(path: &Path) -> Result<Deployment> {
    let read = || {
        let deployment = fs::read_to_string(path)?.parse()?;
        Reference::new(&deployment)?;
        anyhow::Ok(deployment)
    };
    read().with_context(|| format!("could not read the deployment {}", path.display()))
}

impl Agents {
    /// With no RPC URLs of its own, it takes those that `nodes` has for the deployment's chain.
    pub(crate) async fn start(
        self,
        deployment: Deployment,
        directory: &Path,
        mut nodes: HashMap<Network, Vec<String>>,
        store: Arc<dyn Store>,
        transport: Arc<dyn Transport>,
    ) -> Result<(Index, Vec<Worker>)> {
        let (chain_id, clock) = (deployment.chain_id, Arc::new(SystemClock));
        let urls = match self.rpc_urls {
            Some(urls) => urls.read(directory).context("rpc_urls")?,
            None => nodes.remove(&Network::evm(chain_id)).with_context(|| {
                format!("the deployment is on chain {chain_id}; name a node of it with --rpc-url")
            })?,
        };
        let logs = EvmLogs::connect(&urls, chain_id, transport.clone(), clock.clone()).await?;
        let decoder = Reference::new(&deployment)?;
        let mut setup = Setup::new(deployment, decoder, store, Arc::new(logs), transport);
        setup.model = model()?;
        if let Some(interval) = self.poll_interval_ms {
            setup.poll_interval = Duration::from_millis(interval.get().into());
        }
        if let Some(capacity) = self.blob_capacity_mib {
            setup.blob_capacity = u64::from(capacity) << 20;
        }
        Ok(Index::start(setup, clock).await?)
    }
}

impl Gateway {
    pub(crate) fn read(self, directory: &Path) -> Result<gateway::Config> {
        let mut config = gateway::Config::default();
        let from_variable =
            env::var_os(GATEWAY_KEY_VARIABLE).map(|_| Secrets::env(GATEWAY_KEY_VARIABLE));
        match self.key.or(from_variable) {
            Some(key) => {
                config.key = Some(Arc::new(key.key(directory).context("the gateway's key")?.0))
            }
            None => {
                tracing::warn!("without {GATEWAY_KEY_VARIABLE}, no call is forwarded to an agent")
            }
        }
        (config.previous_signer, config.demo_responder) =
            (self.previous_signer, self.demo_responder);
        config.timeout =
            self.timeout_seconds.map_or(config.timeout, |it| Duration::from_secs(it.get().into()));
        config.max_output_bytes =
            self.max_output_kib.map_or(config.max_output_bytes, |it| usize::from(it.get()) << 10);
        config.calls_per_agent = self.calls_per_agent.unwrap_or(config.calls_per_agent);
        Ok(config)
    }
}
