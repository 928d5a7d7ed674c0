//! Leases, on the database's clock.

use std::time::Duration;

use abi_core::{B256, Commit, Lease, Leases, StoreError, Timestamp};
use async_trait::async_trait;

use crate::{Driver, SqlStore, Statement, Step, column::row};

const ACQUIRE: &str = "
    INSERT INTO leases (name, holder, token, lapses_at) VALUES ($1, $2, 1, {now} + $3)
    ON CONFLICT (name) DO UPDATE SET holder = $2, lapses_at = {now} + $3,
        token = leases.token + CASE WHEN leases.holder = $2 THEN 0 ELSE 1 END
    WHERE leases.holder = $2 OR leases.lapses_at <= {now}";

const TOKEN: &str = "SELECT token FROM leases WHERE name = $1 AND holder = $2";

const FENCE: &str = "UPDATE leases SET token = token WHERE name = $1 AND token = $2";

/// Undoes its script unless the lease, if there is one, is still the newest.
pub(crate) fn fence(lease: Option<&Lease>) -> Step {
    Statement::new(FENCE, lease.map(|lease| row![lease.name.clone(), lease.token])).guarded()
}

#[async_trait]
impl<D: Driver> Leases for SqlStore<D> {
    async fn acquire(
        &self,
        name: &str,
        holder: B256,
        term: Duration,
    ) -> Result<Option<Lease>, StoreError> {
        let sql = ACQUIRE.replace("{now}", D::DIALECT.now);
        let acquire = Statement::new(sql, [row![name.to_owned(), holder, Timestamp(0) + term]]);
        if self.driver.write(vec![acquire.guarded()]).await? == Commit::Conflict {
            return Ok(None);
        }
        let mut tokens =
            self.select(TOKEN, row![name.to_owned(), holder], |row| row.read()).await?;
        Ok(tokens.pop().map(|token| Lease { name: name.to_owned(), token }))
    }
}
