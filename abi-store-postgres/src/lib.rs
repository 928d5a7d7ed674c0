#![doc = include_str!("../README.md")]

mod driver;
mod error;
mod pool;
mod reader;
mod session;
mod value;
mod writer;

use abi_core::StoreError;
use abi_store_sql::SqlStore;
pub use deadpool_postgres::{self, Pool};
pub use driver::Postgres;
pub use pool::pool;

/// Every store, on PostgreSQL.
pub type PostgresStore = SqlStore<Postgres>;

/// Opens the store, creating or migrating its tables as needed. Replicas may do so together.
///
/// The tables are in `schema`, which is created if it is missing, or else where the pool's
/// connections put theirs. The pool may be the service's own: no setting outlives a transaction.
pub async fn open(pool: Pool, schema: Option<&str>) -> Result<PostgresStore, StoreError> {
    let driver = Postgres::start(pool, schema)?;
    driver.create_schema().await?;
    SqlStore::open(driver).await
}

/// Opens a store that exists, and creates or migrates nothing.
pub async fn open_to_read(pool: Pool, schema: Option<&str>) -> Result<PostgresStore, StoreError> {
    SqlStore::open_to_read(Postgres::start(pool, schema)?).await
}
