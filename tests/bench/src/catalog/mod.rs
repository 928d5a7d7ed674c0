//! The catalog and the router: reads as listings grow, the scanner, and purchases beside the peers'
//! bare settlements.

pub(crate) mod growth;
mod listings;
pub(crate) mod purchases;
mod request;
pub(crate) mod scanner;
mod sellers;

use std::{fs, net::SocketAddr, path::Path};

use anyhow::Result;

use crate::{
    accounts::{self, Account},
    paths::Paths,
    process::Process,
    server::Server,
};

/// No endpoint is due twice in one run.
const CONFIG: &str = r#"
allow_outbound = ["127.0.0.1"]

[catalog]
scan_interval_seconds = 86400
"#;

fn fees() -> Account {
    accounts::named("fees")
}

/// `abi serve` with the catalog on.
async fn serve(paths: &Paths, server: Server, rpc: SocketAddr, data: &Path) -> Result<Process> {
    let config = data.join("abi.toml");
    fs::write(&config, CONFIG)?;
    Process::start(&paths.scratch.join("catalog.log"), |listen| {
        let mut command = server.command(paths, listen, rpc, data);
        command.arg("--config").arg(&config).env("ABI_FEE_KEY", fees().key.to_string());
        command
    })
    .await
}
