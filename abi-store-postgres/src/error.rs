//! Why the database failed. No cause holds the URL.

use std::{error::Error, iter};

use abi_core::StoreError;
use deadpool_postgres::{PoolError, tokio_postgres};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "its URL cannot be read; write postgres://USER:PASSWORD@HOST/NAME, with the password percent-encoded"
    )]
    Url,
    #[error("a schema's name is 1 to 63 letters, digits and underscores")]
    Schema,
    #[error("it gave no answer in time")]
    Timeout,
    #[error("its tasks have stopped; keep the runtime that opened it")]
    Stopped,
    #[error("no connection")]
    Pool(#[from] PoolError),
    #[error(transparent)]
    Postgres(#[from] tokio_postgres::Error),
}

impl From<Cause> for StoreError {
    fn from(cause: Cause) -> Self {
        let causes = iter::successors(Some(&cause as &dyn Error), |&cause| cause.source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        Self::Unavailable(format!("PostgreSQL: {}", causes.join(": ")))
    }
}
