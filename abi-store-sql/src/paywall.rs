//! The paywall's store: sales and their answers.

use abi_core::{B256, Commit, ProofId, StoreError, Timestamp};
use abi_x402::paywall::{Answer, Charge, Sale, Store};
use async_trait::async_trait;

use crate::{
    Driver, Row, SqlStore, Statement,
    column::{Columns, row},
};

/// Surrounds the columns of a sale, in the order of [`from_sale`] and [`to_sale`].
macro_rules! with_sale {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " id, version, name, payment, request, keys, stage, asked, paid_by, busy_until,
            keep_until ",
            $after
        )
    };
}

const BY_ID: &str = with_sale!("SELECT", "FROM sales WHERE id = $1");
const BY_NAME: &str = with_sale!("SELECT", "FROM sales WHERE name = $1");

const INSERT: &str = with_sale!(
    "INSERT INTO sales (",
    ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING"
);

const UPDATE: &str = "
    UPDATE sales SET version = $2, name = $3, payment = $4, request = $5, keys = $6, stage = $7,
        asked = $8, paid_by = $9, busy_until = $10, keep_until = $11
    WHERE id = $1 AND version + 1 = $2
        AND NOT EXISTS (SELECT 1 FROM sales AS other WHERE other.name = $3 AND other.id <> $1)";

const INSERT_ANSWER: &str = "
    INSERT INTO answers (sale, status, headers, body)
    VALUES ((SELECT serial FROM sales WHERE id = $1), $2, $3, $4)
    ON CONFLICT DO NOTHING";

const ANSWER: &str =
    "SELECT status, headers, body FROM sales JOIN answers ON sale = serial WHERE id = $1";

const PRUNE: &str = "
    DELETE FROM sales WHERE serial IN (
        SELECT serial FROM sales WHERE keep_until < $1 ORDER BY keep_until LIMIT $2)";

#[async_trait]
impl<D: Driver> Store for SqlStore<D> {
    async fn sale(&self, id: ProofId) -> Result<Option<Sale>, StoreError> {
        Ok(self.select(BY_ID, row![id], to_sale).await?.pop())
    }

    async fn sale_named(&self, name: B256) -> Result<Option<Sale>, StoreError> {
        Ok(self.select(BY_NAME, row![name], to_sale).await?.pop())
    }

    async fn put_sale(&self, sale: &Sale, answer: Option<&Answer>) -> Result<Commit, StoreError> {
        let sql = if sale.version == 1 { INSERT } else { UPDATE };
        let mut script = vec![Statement::new(sql, [from_sale(sale)]).guarded()];
        if let Some(answer) = answer {
            let answer = row![sale.id, answer.status, answer.headers, answer.body];
            script.push(Statement::new(INSERT_ANSWER, [answer]).unguarded());
        }
        self.driver.write(script).await
    }

    async fn answer(&self, id: ProofId) -> Result<Option<Answer>, StoreError> {
        Ok(self.select(ANSWER, row![id], to_answer).await?.pop())
    }

    async fn prune_sales(&self, now: Timestamp, limit: usize) -> Result<(), StoreError> {
        let prune = Statement::new(PRUNE, [row![now, limit]]);
        self.driver.write(vec![prune.unguarded()]).await.map(drop)
    }
}

fn from_sale(sale: &Sale) -> Row {
    let (asked, paid_by) = match &sale.charge {
        Charge::NotAsked => (false, None),
        Charge::Asked => (true, None),
        Charge::Paid(transaction) => (true, Some(transaction.clone())),
    };
    row![
        sale.id,
        sale.version,
        sale.name,
        sale.payment,
        sale.request,
        sale.keys,
        sale.stage,
        asked,
        paid_by,
        sale.busy_until,
        sale.keep_until,
    ]
}

fn to_sale(row: &mut Columns) -> Result<Sale, StoreError> {
    Ok(Sale {
        id: row.read()?,
        version: row.read()?,
        name: row.read()?,
        payment: row.read()?,
        request: row.read()?,
        keys: row.read()?,
        stage: row.read()?,
        charge: match (row.read()?, row.read()?) {
            (_, Some(transaction)) => Charge::Paid(transaction),
            (true, None) => Charge::Asked,
            (false, None) => Charge::NotAsked,
        },
        busy_until: row.read()?,
        keep_until: row.read()?,
    })
}

fn to_answer(row: &mut Columns) -> Result<Answer, StoreError> {
    Ok(Answer { status: row.read()?, headers: row.read()?, body: row.read()? })
}
