//! A connection for the length of one transaction.

use std::time::Duration;

use deadpool_postgres::{Object, Pool};

use crate::error::Cause;

/// From asking for a connection to the end of the transaction.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Closes its connection when dropped, since that may be inside a transaction.
pub(crate) struct Session(Option<Object>);

impl Session {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    pub(crate) async fn connect(&mut self, pool: &Pool) -> Result<&Object, Cause> {
        Ok(self.0.insert(pool.get().await?))
    }

    /// Gives the connection back to the pool.
    pub(crate) fn end(mut self) {
        self.0 = None;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T, Cause>>) -> Result<T, Cause> {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or(Err(Cause::Timeout))
}
