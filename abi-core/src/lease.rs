//! One owner for a piece of work, among replicas that share a database.

use std::time::Duration;

use alloy_primitives::B256;
use async_trait::async_trait;

use crate::StoreError;

/// Grants leases. They lapse by the database's clock, so the replicas' own need not agree.
#[async_trait]
pub trait Leases: Send + Sync + 'static {
    /// Gives `holder` the lease for `term` from now, if it is free, has lapsed, or is its own.
    async fn acquire(
        &self,
        name: &str,
        holder: B256,
        term: Duration,
    ) -> Result<Option<Lease>, StoreError>;
}

/// The right to some work. A holder cannot know that it still has it, so each of its writes names
/// the lease, and the store refuses one whose token is not the newest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lease {
    /// Which work.
    pub name: String,
    /// Rises each time that the lease changes hands, and only then.
    pub token: u64,
}
