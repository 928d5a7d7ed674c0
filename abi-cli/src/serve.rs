//! `abi serve`: the facilitator, the agents' index, the gateway, the catalog and jobs, on real networks.

use std::{env, net::SocketAddr, path::PathBuf};

use abi_core::Address;
use anyhow::{Context, Result, ensure};

use crate::{
    agents,
    config::{Network, RELAYER_KEY_VARIABLE},
    database::Database,
    escrow,
    plan::{API_KEY_VARIABLE, Plan},
    process,
    secrets::Secrets,
    site::{Site, address},
};

#[derive(clap::Args)]
#[command(after_help = "Environment:
  ABI_RPC_URL        In place of --rpc-url, which other users of the machine can see
  ABI_RELAYER_KEY    The private keys that pay for gas, separated by commas
  ABI_API_KEY        If set, verify and settle need one of these as a Bearer token
  ABI_GATEWAY_KEY    The private key that signs the calls that agents get
  ABI_FEE_KEY        The private key that gets the router's fees. It turns the catalog on
  ABI_ESCROW_KEY     The private key that holds jobs' money. It turns jobs on
  ABI_ANM_FEE_KEY, ABI_ANM_ESCROW_KEY
                     The same two for ANM, each a seed of 64 hex digits. They need --anm-rpc-url
  ABI_RECEIPT_KEY    64 random hex digits: the seed of the key that signs their receipts
  ANTHROPIC_API_KEY  If set, Ask consults Claude. See also ABI_ASK_MODEL and ANTHROPIC_BASE_URL
  RUST_LOG           What to log [default: info]")]
pub(crate) struct Options {
    #[command(flatten)]
    site: Site,
    /// Index the agent protocol that this file describes. With --rpc-url and a relayer key but no
    /// --asset, it also takes payments in its USDG.
    #[arg(long, value_name = "FILE")]
    deployment: Option<PathBuf>,
    /// The address and port to listen on [default: 127.0.0.1:8787].
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Settle only payments to this address. May be repeated.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pay_to: Vec<Address>,
    /// Pay the gas for anyone, beyond loopback or behind a proxy.
    #[arg(long)]
    open: bool,
    /// Lift the rate limits, the daily gas budget, and each client's quotas.
    #[arg(long)]
    no_rate_limit: bool,
    #[command(flatten)]
    jobs: escrow::Flags,
}

impl Options {
    pub(crate) fn plan(self) -> Result<(Plan, Database)> {
        let (mut config, database, bare_urls) = self.site.read()?;
        let in_file = config.agents.deployment.as_ref().map(|path| config.directory.join(path));
        let deployment = self.deployment.or(in_file).map(|path| agents::read(&path)).transpose()?;
        if !bare_urls.is_empty() {
            let usdg = deployment.as_ref().context("--rpc-url needs --asset or --deployment")?.usdg;
            if config.networks.is_empty() && env::var_os(RELAYER_KEY_VARIABLE).is_some() {
                config.networks.push(Network::new(bare_urls.clone(), vec![usdg]));
            }
            config.agents.rpc_urls = Some(Secrets::Many(bare_urls));
        }
        config.listen = self.listen.or(config.listen);
        self.jobs.apply(&mut config.jobs);
        let facilitator = &mut config.facilitator;
        facilitator.open |= self.open;
        if !self.pay_to.is_empty() {
            facilitator.pay_to.get_or_insert_default().extend(self.pay_to);
        }
        if env::var_os(API_KEY_VARIABLE).is_some() {
            let from_variable = Secrets::env(API_KEY_VARIABLE);
            ensure!(
                facilitator.api_keys.as_ref().is_none_or(|keys| *keys == from_variable),
                "both {API_KEY_VARIABLE} and the file's api_keys are set; keep one"
            );
            facilitator.api_keys = Some(from_variable);
        }
        Ok((Plan::new(config, deployment, self.no_rate_limit)?, database))
    }
}

pub(crate) async fn run(options: Options) -> Result<()> {
    let (plan, database) = options.plan()?;
    let listener = process::listen(plan.listen)?;
    let (local_only, connected) = (plan.local_only, plan.connect().await?);
    let app = connected.build(database.open().await?).await?;
    let router = local_only.into_iter().fold(app.router, |router, it| it.guard(router));
    process::serve(listener, router, app.workers).await
}
