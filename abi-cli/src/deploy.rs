//! `abi deploy`: the reference contracts, on a test chain.

use std::{fs, path::PathBuf, sync::Arc};

use abi_core::Address;
use abi_devnet::{Devnet, protocol::Protocol};
use abi_http::HttpTransport;
use anyhow::{Context, Result, ensure};

use crate::{progress, secrets::private_key, site::address};

/// Local nodes, and the testnets of Robinhood, Base, Arbitrum, Optimism and Ethereum.
const TEST_CHAINS: [u64; 7] = [1337, 31337, 46630, 84532, 421614, 11155420, 11155111];

#[derive(clap::Args)]
#[command(after_help = "Environment:
  ABI_PRIVATE_KEY  The key that pays the gas, and then owns the contracts")]
pub(crate) struct Options {
    /// The chain's JSON-RPC endpoint.
    #[arg(long, value_name = "URL", env = "ABI_RPC_URL", hide_env_values = true)]
    rpc_url: String,
    /// The token that agents are paid in [default: a new test token, which anyone may mint].
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    usdg: Option<Address>,
    /// Where to write <chainId>.json.
    #[arg(long, value_name = "DIR", default_value = "deployments")]
    out: PathBuf,
    /// Deploy on this chain, which is a test chain that abi does not know.
    #[arg(long, value_name = "ID")]
    test_chain: Option<u64>,
}

pub(crate) async fn run(Options { rpc_url, usdg, out, test_chain }: Options) -> Result<()> {
    let (_, key) = private_key()?;
    let sent = progress::counter("of about 17 transactions sent");
    let transport = Arc::new(progress::Sending(Arc::new(HttpTransport::new()), sent.clone()));
    let chain = Devnet::attach(transport, rpc_url.trim()).await;
    let chain = chain.context("could not reach the node")?;
    let chain_id = chain.chain_id();
    ensure!(
        TEST_CHAINS.contains(&chain_id) || test_chain == Some(chain_id),
        "the contracts are unaudited, and chain {chain_id} is not known as a test chain; \
        if it is one, pass --test-chain {chain_id}"
    );
    let path = out.join(format!("{chain_id}.json"));
    ensure!(!path.exists(), "{} exists; move it away, or choose another --out", path.display());
    fs::create_dir_all(&out).with_context(|| format!("could not create {}", out.display()))?;

    sent.suspend(|| eprintln!("deploying on chain {chain_id}"));
    let deploying = async {
        let chain = match usdg {
            Some(address) => chain.with_usdg(address).await?,
            None => chain.deploy_usdg(key).await?,
        };
        Protocol::deploy(&chain, key).await
    };
    let deployment =
        deploying.await.context("could not deploy; check that the key has gas")?.deployment();
    sent.finish_and_clear();
    let text = serde_json::to_string_pretty(&deployment)? + "\n";
    print!("{text}");
    fs::write(&path, text)
        .with_context(|| format!("could not write {}; save the above", path.display()))?;
    eprintln!("index it with: abi serve --rpc-url URL --deployment {}", path.display());
    Ok(())
}
