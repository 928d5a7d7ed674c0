//! Those who hold API keys.

use abi_core::{
    Amount, B256, Commit, StoreError,
    members::{Member, MemberId, Store},
    totals::{Store as _, Tally},
};
use async_trait::async_trait;

use crate::{
    Driver, SqlStore, Statement,
    column::{Columns, json, row},
    totals,
};

const COUNT: &str = "members";
const BY_ID: &str = "SELECT record FROM members WHERE id = $1";
const BY_KEY: &str = "SELECT record FROM members WHERE key_digest = $1";
const INSERT: &str = "INSERT INTO members (id, version, key_digest, record) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
const UPDATE: &str = "UPDATE members SET version = $2, key_digest = $3, record = $4 WHERE id = $1 AND version + 1 = $2";

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn member(&self, id: MemberId) -> Result<Option<Member>, StoreError> {
        Ok(self.select(BY_ID, row![id], Columns::json).await?.pop())
    }

    async fn member_with_key(&self, digest: B256) -> Result<Option<Member>, StoreError> {
        Ok(self.select(BY_KEY, row![digest], Columns::json).await?.pop())
    }

    async fn put_member(&self, member: &Member) -> Result<Commit, StoreError> {
        let row = [row![member.id, member.version, member.key_digest, json(member)?]];
        let script = match member.version {
            1 => vec![
                Statement::new(INSERT, row).guarded(),
                totals::add(&[Tally::one(COUNT.into(), Amount::ZERO)]),
            ],
            _ => vec![Statement::new(UPDATE, row).guarded()],
        };
        self.driver.write(script).await
    }

    async fn member_count(&self) -> Result<u64, StoreError> {
        Ok(self.totals(&[COUNT.into()]).await?.iter().map(|total| total.count).sum())
    }
}
