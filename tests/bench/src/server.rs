//! The facilitators, and how each is started.

use std::{ffi::OsString, fmt, net::SocketAddr, path::Path, process::Command, sync::Arc};

use abi_devnet::{Setup, TokenSpec};
use alloy_primitives::{hex, keccak256};
use anyhow::Result;
use clap::ValueEnum;

use crate::{accounts, paths::Paths};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Server {
    Official,
    X402Rs,
    Abi,
    AbiPostgres,
}

impl Server {
    /// What comes before `/supported`, `/verify` and `/settle`.
    pub(crate) fn prefix(self) -> &'static str {
        match self {
            Self::Abi | Self::AbiPostgres => "/v1/x402",
            Self::Official | Self::X402Rs => "",
        }
    }

    pub(crate) fn command(
        self,
        paths: &Paths,
        listen: SocketAddr,
        rpc: SocketAddr,
        data: &Path,
    ) -> Command {
        let (listen, rpc_url) = (listen.to_string(), format!("http://{rpc}"));
        let key = accounts::relayer().key.to_string();
        let peer = |program: &Path| {
            let mut command = Command::new(program);
            command.env("LISTEN", &listen).env("RPC_URL", &rpc_url);
            command.env("CHAIN_ID", Setup::usdg().chain_id().to_string()).env("RELAYER_KEY", &key);
            command
        };
        let mut command;
        match self {
            Self::Official => {
                command = peer(Path::new("node"));
                command.env("NODE_ENV", "production").arg(&paths.official);
            }
            Self::X402Rs => command = peer(&paths.x402_rs),
            Self::Abi | Self::AbiPostgres => {
                command = Command::new(&paths.abi);
                command.env("ABI_RELAYER_KEY", &key);
                command.args(["serve", "--listen", &listen]).args(self.database(paths, data));
                command.args([
                    "--rpc-url",
                    &rpc_url,
                    "--asset",
                    &TokenSpec::usdg().address.to_string(),
                ]);
                command.arg("--no-rate-limit");
            }
        }
        // A proxy set in the environment would take the load off this machine.
        command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
        command
    }
}

/// What a suite fills before the server starts.
pub(crate) trait Stores: abi_catalog::Store + abi_escrow::Store {}

impl<T: abi_catalog::Store + abi_escrow::Store> Stores for T {}

impl Server {
    pub(crate) async fn store(self, paths: &Paths, data: &Path) -> Result<Arc<dyn Stores>> {
        if self == Self::AbiPostgres {
            let pool = abi_store_postgres::pool(&paths.postgres)?;
            return Ok(Arc::new(abi_store_postgres::open(pool, Some(&schema(data))).await?));
        }
        Ok(Arc::new(abi_store_sqlite::open(data.join("abi.db")).await?))
    }

    /// The flags that name its database.
    pub(crate) fn database(self, paths: &Paths, data: &Path) -> Vec<OsString> {
        match self {
            Self::AbiPostgres => {
                ["--db", &paths.postgres, "--db-schema", &schema(data)].map(Into::into).into()
            }
            _ => vec!["--db".into(), data.join("abi.db").into()],
        }
    }
}

fn schema(data: &Path) -> String {
    format!("bench_{}", hex::encode(&keccak256(data.as_os_str().as_encoded_bytes())[..8]))
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Official => "official",
            Self::X402Rs => "x402-rs",
            Self::Abi => "abi",
            Self::AbiPostgres => "abi-postgres",
        })
    }
}
