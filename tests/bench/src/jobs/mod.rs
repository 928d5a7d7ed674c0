//! The job network: whole jobs beside the peers' bare settlements, and the board as history grows.

pub(crate) mod board;
pub(crate) mod whole;

use std::{net::SocketAddr, path::Path};

use anyhow::Result;

use crate::{accounts, paths::Paths, process::Process, server::Server};

/// `abi serve` with jobs on. The coin is so cheap that the fee is its half a percent.
async fn serve(paths: &Paths, server: Server, rpc: SocketAddr, data: &Path) -> Result<Process> {
    Process::start(&paths.scratch.join("jobs.log"), |listen| {
        let mut command = server.command(paths, listen, rpc, data);
        command
            .args(["--gas-coin-price", "0.001"])
            .env("ABI_ESCROW_KEY", accounts::named("escrow").key.to_string());
        command.env("ABI_RECEIPT_KEY", accounts::named("receipts").key.to_string());
        command
    })
    .await
}
