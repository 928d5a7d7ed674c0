//! The settler's store: settlements, dispatches, the ledger and the feed.

mod queries;
mod rows;

use abi_core::{
    Account, Amount, Commit, Leases, Network, ProofId, StoreError, Timestamp, chain::Block,
    ledger::Entry,
};
use abi_x402::settlement::{Change, Dispatch, Settlement, Store};
use async_trait::async_trait;

use crate::{
    Driver, SqlStore, Statement,
    column::{Columns, row},
    leases,
};

/// Gas entries read at once. SQL cannot add 256-bit numbers, so they are summed here.
const GAS_PAGE_ROWS: usize = 1024;

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn find(&self, ids: &[ProofId]) -> Result<Vec<Option<Settlement>>, StoreError> {
        self.select_each(queries::FIND, ids.iter().map(|id| row![*id]), rows::to_settlement).await
    }

    async fn settlements(
        &self,
        after: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Settlement)>, StoreError> {
        let decode = |row: &mut Columns| Ok((row.read()?, rows::to_settlement(row)?));
        self.select(queries::PAGE, row![after, limit], decode).await
    }

    async fn commit(&self, change: &Change) -> Result<Commit, StoreError> {
        let Change { settlements, dispatches, closed, entries, announced, fence } = change;
        let new = settlements.iter().filter(|settlement| settlement.version == 1);
        let known = settlements.iter().filter(|settlement| settlement.version != 1);
        let dispatches = dispatches.iter().map(rows::from_dispatch);
        let script = [
            leases::fence(fence.as_ref()),
            Statement::new(queries::INSERT, new.map(rows::from_settlement)).guarded(),
            Statement::new(queries::UPDATE, known.map(rows::from_state)).guarded(),
            Statement::new(queries::INSERT_DISPATCH, dispatches).guarded(),
            Statement::new(queries::CLOSE_SLOT, closed.iter().map(rows::from_slot)).guarded(),
            Statement::new(queries::BOOK, entries.iter().map(rows::from_entry)).unguarded(),
            Statement::new(queries::ANNOUNCE, announced.iter().map(|id| row![*id])).unguarded(),
        ];
        self.write(script).await
    }

    async fn due(
        &self,
        network: &Network,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError> {
        self.select(queries::DUE, row![*network, now, limit], rows::to_settlement).await
    }

    async fn in_flight(
        &self,
        network: &Network,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError> {
        self.select(queries::IN_FLIGHT, row![*network, limit], rows::to_settlement).await
    }

    async fn reversed(
        &self,
        network: &Network,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError> {
        self.select(queries::REVERSED, row![*network, limit], rows::to_settlement).await
    }

    async fn unfinal_blocks(&self, network: &Network) -> Result<Vec<Block>, StoreError> {
        self.select(queries::UNFINAL_BLOCKS, row![*network], rows::to_block).await
    }

    async fn settled_in(
        &self,
        network: &Network,
        block: Block,
        limit: usize,
    ) -> Result<Vec<Settlement>, StoreError> {
        let parameters = row![*network, block.height, block.hash, limit];
        self.select(queries::SETTLED_IN, parameters, rows::to_settlement).await
    }

    async fn dispatches(
        &self,
        network: &Network,
        sender: Account,
    ) -> Result<Vec<Dispatch>, StoreError> {
        self.select(queries::DISPATCHES, row![*network, sender], rows::to_dispatch).await
    }

    async fn gas_spent(&self, network: &Network, since: Timestamp) -> Result<Amount, StoreError> {
        let decode = |row: &mut Columns| Ok(((row.read()?, row.read()?), row.read()?));
        let (mut after, mut total) = ((since, 0_u64), Amount::ZERO);
        loop {
            let parameters = row![*network, after.0, after.1, GAS_PAGE_ROWS];
            let page = self.select(queries::GAS_PAGE, parameters, decode).await?;
            for &(key, fee) in &page {
                (after, total) = (key, total.saturating_add(fee));
            }
            if page.len() < GAS_PAGE_ROWS {
                return Ok(total);
            }
        }
    }

    async fn ledger(&self, after: u64, limit: usize) -> Result<Vec<(u64, Entry)>, StoreError> {
        let decode = |row: &mut Columns| Ok((row.read()?, rows::to_entry(row)?));
        self.select(queries::LEDGER, row![after, limit], decode).await
    }

    async fn feed(
        &self,
        consumer: &str,
        limit: usize,
    ) -> Result<Vec<(u64, Settlement)>, StoreError> {
        let decode = |row: &mut Columns| Ok((row.read()?, rows::to_settlement(row)?));
        self.select(queries::FEED, row![consumer.to_owned(), limit], decode).await
    }

    async fn acknowledge(&self, consumer: &str, position: u64) -> Result<(), StoreError> {
        let advance = Statement::new(queries::ACKNOWLEDGE, [row![consumer.to_owned(), position]]);
        self.driver.write(vec![advance.unguarded()]).await.map(drop)
    }

    fn leases(&self) -> Option<&dyn Leases> {
        self.driver.is_shared().then_some(self)
    }
}
