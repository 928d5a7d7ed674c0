//! The server that `tests/with-postgres` provides.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use abi_store_postgres::PostgresStore;

pub(crate) fn url() -> Option<String> {
    std::env::var("ABI_TEST_POSTGRES").ok()
}

pub(crate) fn required_url() -> String {
    url().expect("run this under tests/with-postgres")
}

pub(crate) fn fresh_schema() -> String {
    static MADE: AtomicU64 = AtomicU64::new(0);
    format!("test_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed))
}

pub(crate) async fn open(url: &str, schema: &str) -> PostgresStore {
    abi_store_postgres::open(abi_store_postgres::pool(url).unwrap(), Some(schema)).await.unwrap()
}
