//! Starts the agents' index from its settings.

use std::{collections::HashMap, fs, path::Path, sync::Arc, time::Duration};

use abi_agents::{Deployment, Index, Setup, Store, Worker, reference::Reference};
use abi_chain::evm::EvmLogs;
use abi_core::{Network, Transport};
use abi_http::SystemClock;
use anyhow::{Context, Result};

use crate::config::Agents;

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
        if let Some(interval) = self.poll_interval_ms {
            setup.poll_interval = Duration::from_millis(interval.get().into());
        }
        if let Some(capacity) = self.blob_capacity_mib {
            setup.blob_capacity = u64::from(capacity) << 20;
        }
        Ok(Index::start(setup, clock).await?)
    }
}
