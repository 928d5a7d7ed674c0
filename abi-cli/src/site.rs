//! The flags that say where the books and the chains are.

use std::{
    env,
    path::{Path, PathBuf},
};

use abi_core::Address;
use anyhow::{Result, ensure};

use crate::{
    config::{Config, Network},
    database::Database,
    secrets::Secrets,
};

const DEFAULT_DB: &str = "abi.db";
const RPC_URL_VARIABLE: &str = "ABI_RPC_URL";

#[derive(clap::Args)]
pub(crate) struct Books {
    /// A TOML file, for several networks and for every other setting. Flags add to it or override it.
    #[arg(long, value_name = "FILE", global = true)]
    config: Option<PathBuf>,
    /// A SQLite file, or a postgres:// URL [default: abi.db].
    #[arg(long, value_name = "FILE|URL", env = "ABI_DB", hide_env_values = true, global = true)]
    db: Option<String>,
    /// The PostgreSQL schema that holds abi's tables.
    #[arg(long, value_name = "NAME", global = true)]
    db_schema: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Site {
    #[command(flatten)]
    books: Books,
    /// A JSON-RPC endpoint. Repeat it to name others of the same chain to fail over to
    /// [default: ABI_RPC_URL, with commas between, unless there is a --config].
    #[arg(long, value_name = "URL")]
    rpc_url: Vec<String>,
    /// The address of an EIP-3009 token on that chain. May be repeated.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    asset: Vec<Address>,
    /// An Animica node's JSON-RPC endpoint, for payments in ANM. May be repeated, to fail over.
    #[arg(long, value_name = "URL")]
    anm_rpc_url: Vec<String>,
}

pub(crate) fn address(text: &str) -> Result<Address, &'static str> {
    text.trim().parse().map_err(|_| "write an address as 0x and 40 hex digits")
}

impl Books {
    pub(crate) fn read(self) -> Result<(Config, Database)> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let schema = self.db_schema.or(config.db_schema.take());
        let database = match (self.db, &config.db) {
            (None, Some(db)) => Database::new(db, schema, &config.directory),
            (db, _) => Database::new(db.as_deref().unwrap_or(DEFAULT_DB), schema, Path::new("")),
        };
        Ok((config, database?))
    }
}

impl Site {
    /// Also returns the RPC URLs, if they came with no asset and so make no network.
    pub(crate) fn read(mut self) -> Result<(Config, Database, Vec<String>)> {
        if self.rpc_url.is_empty()
            && self.books.config.is_none()
            && env::var_os(RPC_URL_VARIABLE).is_some()
        {
            self.rpc_url = Secrets::env(RPC_URL_VARIABLE).read(Path::new(""))?;
        }
        ensure!(
            self.asset.is_empty() || !self.rpc_url.is_empty(),
            "--asset needs --rpc-url or {RPC_URL_VARIABLE}"
        );
        let (mut config, database) = self.books.read()?;
        if !self.anm_rpc_url.is_empty() {
            config.animica.get_or_insert_default().rpc_urls = Some(Secrets::Many(self.anm_rpc_url));
        }
        if self.asset.is_empty() {
            return Ok((config, database, self.rpc_url));
        }
        config.networks.push(Network::new(self.rpc_url, self.asset));
        Ok((config, database, Vec::new()))
    }
}
