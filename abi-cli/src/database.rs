//! Opens whichever database a setting names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use abi_core::StoreError;
use abi_x402::{paywall, settlement::Store};
use anyhow::{Result, bail, ensure};

/// Every store that the server needs.
pub(crate) trait Stores:
    Store + paywall::Store + abi_agents::Store + abi_escrow::Store + abi_catalog::Store
{
}

impl<S: Store + paywall::Store + abi_agents::Store + abi_escrow::Store + abi_catalog::Store> Stores
    for S
{
}

pub(crate) enum Database {
    Sqlite(PathBuf),
    Postgres { url: String, schema: Option<String> },
}

impl Database {
    /// A relative path starts from `directory`.
    pub(crate) fn new(name: &str, schema: Option<String>, directory: &Path) -> Result<Self> {
        match name.trim().split_once("://") {
            None if ["postgres:", "postgresql:", "host=", "password="]
                .iter()
                .any(|it| name.contains(it)) =>
            {
                bail!("write a PostgreSQL db as postgres://USER:PASSWORD@HOST/NAME")
            }
            None => {
                ensure!(
                    schema.is_none(),
                    "db_schema is for PostgreSQL, and db names a SQLite file"
                );
                Ok(Self::Sqlite(directory.join(name)))
            }
            Some((scheme, rest))
                if ["postgres", "postgresql"].contains(&&*scheme.to_ascii_lowercase()) =>
            {
                Ok(Self::Postgres { url: format!("postgres://{rest}"), schema })
            }
            Some(_) => bail!("db must be the path of a SQLite file, or a postgres:// URL"),
        }
    }

    pub(crate) async fn open(&self) -> Result<Arc<dyn Stores>> {
        Ok(match self {
            Self::Sqlite(path) => Arc::new(abi_store_sqlite::open(path).await?),
            Self::Postgres { url, schema } => Arc::new(
                abi_store_postgres::open(abi_store_postgres::pool(url)?, schema.as_deref()).await?,
            ),
        })
    }

    /// Opens it for an operator's writes, beside a running server.
    pub(crate) async fn open_beside(&self) -> Result<Arc<dyn Stores>> {
        match self {
            Self::Sqlite(path) => Ok(Arc::new(abi_store_sqlite::open_beside(path).await?)),
            Self::Postgres { .. } => self.open_to_read().await,
        }
    }

    /// Opens it to read. `None` if a server would create or migrate it.
    pub(crate) async fn open_if_made(&self) -> Result<Option<Arc<dyn Stores>>> {
        if let Self::Sqlite(path) = self
            && !path.exists()
        {
            let has_directory = std::path::absolute(path)?.parent().is_some_and(Path::is_dir);
            ensure!(has_directory, "the directory of {} does not exist; make it", path.display());
            return Ok(None);
        }
        match self.open_to_read().await {
            Err(error) if error.downcast_ref() == Some(&StoreError::OlderSchema) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Opens it beside a running server, and creates or migrates nothing.
    pub(crate) async fn open_to_read(&self) -> Result<Arc<dyn Stores>> {
        Ok(match self {
            Self::Sqlite(path) => Arc::new(abi_store_sqlite::open_to_read(path).await?),
            Self::Postgres { url, schema } => {
                let pool = abi_store_postgres::pool(url)?;
                Arc::new(abi_store_postgres::open_to_read(pool, schema.as_deref()).await?)
            }
        })
    }
}
