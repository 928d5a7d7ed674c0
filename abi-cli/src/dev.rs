//! `abi dev`: a facilitator on chains of its own.

use std::{fmt::Write, net::SocketAddr, sync::Arc};

use abi_chain::evm::{EvmChain, EvmConfig, LocalKey};
use abi_devnet::{Devnet, Setup, WALLET_FACTORY, address_of, test_key};
use abi_http::{App, SystemClock};
use anyhow::Result;
use axum::Router;

use crate::process;

/// Past the ten accounts that are the user's.
const RELAYER_KEY: usize = 402;
const RELAYER_GAS: u128 = 10u128.pow(24);

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The address and port to listen on.
    #[arg(long, value_name = "ADDR", default_value = process::DEFAULT_LISTEN)]
    listen: SocketAddr,
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let listener = process::listen(options.listen)?;
    let url = format!("http://{}", listener.local_addr()?);
    let mut banner = format!("abi dev is at {url}\n\n  Facilitator  {url}/v1/x402\n");

    let mut app = App::builder(Arc::new(abi_store_sqlite::temporary().await?)).no_rate_limit();
    let mut nodes = Router::new();
    for setup in [Setup::usdg(), Setup::usdc()] {
        let devnet = Devnet::start(setup).await?;
        let (chain_id, token, key) = (devnet.chain_id(), devnet.token(), test_key(RELAYER_KEY));
        devnet.fund_gas(address_of(key), RELAYER_GAS).await?;
        let mut config = EvmConfig::new(devnet.url(), token.address, LocalKey::from_bytes(key)?);
        config.wallet_factories.push(WALLET_FACTORY);
        app =
            app.chain(EvmChain::connect(config, devnet.transport(), Arc::new(SystemClock)).await?);

        let path = format!("/dev/rpc/{chain_id}");
        nodes = nodes.nest_service(&path, abi_devnet::router(devnet.transport(), devnet.url()));
        writeln!(banner, "  Chain {chain_id}  {url}{path}  {} {}", token.symbol, token.address)?;
    }
    let app = app.build().await?;

    println!(
        "{banner}
The first ten accounts of the mnemonic \"test test … junk\" hold gas and 1,000,000 of each token.
The first is {}, with the key {}.

For development only: the keys are public, anyone may mint, there is no rate limit or gas budget,
and everything is forgotten when it stops.",
        address_of(test_key(0)),
        test_key(0),
    );
    process::serve(listener, app.router.merge(nodes.layer(abi_http::cors())), app.workers).await
}
