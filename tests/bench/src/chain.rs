//! A fresh anvil with USDG, Multicall3 and funded accounts, and what the harness reads from it.

use std::{process::Command, sync::Arc, time::Duration};

use abi_devnet::{Devnet, Setup};
use abi_http::HttpTransport;
use alloy_primitives::{Address, U64, address};
use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::{accounts, options::Conditions, paths::Paths, payments::AMOUNT, process::Process};

pub(crate) const BLOCK_TIME: Duration = Duration::from_millis(250);
const RELAYER_WEI: u128 = 10_u128.pow(24);
const PAYER_BALANCE: u128 = 10_u128.pow(12);

/// x402-rs does not start unless its signature validator, Permit2 and its Permit2 proxy have code.
/// It calls none of them for a plain key's EIP-3009 payment.
const NEEDED_BY_X402_RS: [Address; 3] = [
    address!("0xdAcD51A54883eb67D95FAEb2BBfdC4a9a6BD2a3B"),
    address!("0x000000000022D473030F116dDEE9F6B43aC78BA3"),
    address!("0x402085c248EeA27D92E8b30b2C58ed07f9E20001"),
];

/// Blocks are large enough to limit nobody. A few old states stay in memory and none goes to disk;
/// with none at all, a call on `latest` fails whenever a block overtakes it.
pub(crate) fn anvil_flags(block_time: Duration) -> String {
    format!(
        "--chain-id {} --block-time {} --gas-limit 1000000000 --max-transactions 100000 \
         --prune-history 16 --quiet",
        Setup::usdg().chain_id(),
        block_time.as_secs_f64()
    )
}

/// The harness talks to anvil directly, so its own calls are neither delayed nor counted.
pub(crate) struct Chain {
    pub(crate) anvil: Process,
    pub(crate) devnet: Devnet,
}

impl Chain {
    pub(crate) async fn start(paths: &Paths) -> Result<Self> {
        Self::start_under(paths, Conditions::USUAL).await
    }

    pub(crate) async fn start_under(paths: &Paths, conditions: Conditions) -> Result<Self> {
        let anvil = Process::start(&paths.scratch.join("anvil.log"), |listen| {
            let mut command = Command::new(&paths.anvil);
            command.arg(format!("--host={}", listen.ip())).arg(format!("--port={}", listen.port()));
            command.args(anvil_flags(conditions.block_time()).split_whitespace());
            command
        })
        .await?;
        let url = format!("http://{}", anvil.address);
        let devnet = Devnet::install(Arc::new(HttpTransport::new()), &url, Setup::usdg()).await?;
        for address in NEEDED_BY_X402_RS {
            devnet.set_code(address, &[0]).await?;
        }
        devnet.fund_gas(accounts::relayer().address, RELAYER_WEI).await?;
        let payers: Vec<_> =
            accounts::payers(conditions.payers).iter().map(|payer| payer.address).collect();
        devnet.mint_each(&payers, PAYER_BALANCE).await?;
        Ok(Self { anvil, devnet })
    }

    /// How many payments have reached the recipient.
    pub(crate) async fn paid(&self) -> Result<u64> {
        let balance = u64::try_from(self.devnet.balance(accounts::recipient()).await?)?;
        ensure!(balance % AMOUNT == 0, "the recipient holds {balance}: not whole payments");
        Ok(balance / AMOUNT)
    }

    pub(crate) async fn height(&self) -> Result<u64> {
        Ok(self.devnet.block_number().await?)
    }

    /// The gas of block `first` and all after it. Only the relayer sends transactions by then.
    pub(crate) async fn gas_used_from(&self, first: u64) -> Result<u64> {
        let mut gas = 0;
        for number in first..=self.height().await? {
            let params = json!([U64::from(number), false]);
            let block = self.devnet.rpc("eth_getBlockByNumber", params).await?;
            gas += U64::deserialize(&block["gasUsed"])?.to::<u64>();
        }
        Ok(gas)
    }
}
