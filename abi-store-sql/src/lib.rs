#![doc = include_str!("../README.md")]

mod agents;
mod catalog;
mod column;
mod driver;
mod jobs;
mod leases;
mod members;
mod migrations;
mod paywall;
mod settlement;
mod totals;

use abi_core::{Commit, StoreError};
pub use catalog::FullText;
use column::Columns;
pub use driver::{Dialect, Driver, Row, Statement, Step, Value};

/// Every store, on the database behind one driver.
#[derive(Debug)]
pub struct SqlStore<D> {
    driver: D,
}

impl<D: Driver> SqlStore<D> {
    /// Brings the schema up to date. A database that a later release has migrated is left as it is,
    /// and refused with [`StoreError::NewerSchema`].
    pub async fn open(driver: D) -> Result<Self, StoreError> {
        migrations::migrate(&driver).await?;
        Ok(Self { driver })
    }

    /// Changes nothing, so the schema must be this release's already.
    pub async fn open_to_read(driver: D) -> Result<Self, StoreError> {
        migrations::check(&driver).await?;
        Ok(Self { driver })
    }

    /// The driver underneath.
    pub fn driver(&self) -> &D {
        &self.driver
    }

    /// Runs those of the steps that have something to do.
    async fn write<const N: usize>(&self, script: [Step; N]) -> Result<Commit, StoreError> {
        let script: Vec<_> =
            script.into_iter().filter(|step| !step.statement.parameters.is_empty()).collect();
        if script.is_empty() { Ok(Commit::Applied) } else { self.driver.write(script).await }
    }

    /// Runs a query that has at most one row for each set of parameters.
    async fn select_each<T>(
        &self,
        sql: &'static str,
        parameters: impl Iterator<Item = Row>,
        decode: fn(&mut Columns) -> Result<T, StoreError>,
    ) -> Result<Vec<Option<T>>, StoreError> {
        let query = Statement::new(sql, parameters);
        if query.parameters.is_empty() {
            return Ok(Vec::new());
        }
        let found = self.driver.read(query).await?;
        found
            .into_iter()
            .map(|mut rows| rows.pop().map(|row| decode(&mut row.into())).transpose())
            .collect()
    }

    /// Runs one query and decodes its rows.
    async fn select<T>(
        &self,
        sql: &'static str,
        parameters: Row,
        decode: impl Fn(&mut Columns) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let rows = self.driver.read(Statement::new(sql, [parameters])).await?;
        rows.into_iter().flatten().map(|row| decode(&mut row.into())).collect()
    }
}
