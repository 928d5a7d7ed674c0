//! Reads that wait for a connection share its next transaction, which costs more than most of them do.

use std::sync::Arc;

use abi_core::StoreError;
use abi_store_sql::{Row, Statement};
use deadpool_postgres::{
    Object, Pool,
    tokio_postgres::{self, error::SqlState},
};
use futures_util::{
    TryStreamExt,
    future::{join, join_all, ready, try_join_all},
};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::{
    error::Cause,
    session::{Session, in_time},
    value::{Parameter, decode},
};

/// The most queries in one transaction.
const MAX_GROUP: usize = 64;

pub(crate) struct Read {
    pub(crate) query: Statement,
    pub(crate) reply: oneshot::Sender<Result<Vec<Vec<Row>>, StoreError>>,
}

/// Answers what arrives, until the queue is closed and empty. It leaves a connection for the writer.
pub(crate) async fn read_groups(pool: Pool, begin: Arc<str>, mut queue: mpsc::Receiver<Read>) {
    let turns = Arc::new(Semaphore::new(pool.status().max_size.max(2) - 1));
    while let Ok(turn) = turns.clone().acquire_owned().await {
        let (mut group, pool, begin) = (Vec::new(), pool.clone(), begin.clone());
        if queue.recv_many(&mut group, MAX_GROUP).await == 0 {
            return;
        }
        group.retain(|read| !read.reply.is_closed());
        tokio::spawn(async move {
            if let Err(cause) = in_time(answer(&pool, &begin, &mut group)).await {
                let error = StoreError::from(cause);
                group.into_iter().for_each(|read| drop(read.reply.send(Err(error.clone()))));
            }
            drop(turn);
        });
    }
}

/// The server runs nothing after an error, so those behind one begin again.
async fn answer(pool: &Pool, begin: &str, group: &mut Vec<Read>) -> Result<(), Cause> {
    let mut session = Session::new();
    let client = session.connect(pool).await?;
    while !group.is_empty() {
        let selects = join_all(group.iter().map(|read| select(client, &read.query)));
        let (begun, results) = join(client.batch_execute(begin), selects).await;
        begun?;
        for (read, result) in std::mem::take(group).into_iter().zip(results) {
            match result {
                Err(error) if error.code() == Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => {
                    group.push(read)
                }
                Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                    drop(read.reply.send(Err(StoreError::OlderSchema)))
                }
                result => drop(read.reply.send(result.map_err(|it| Cause::from(it).into()))),
            }
        }
        client.batch_execute("ROLLBACK").await?;
    }
    session.end();
    Ok(())
}

/// Sends every set of parameters without waiting for the one before.
async fn select(
    client: &Object,
    query: &Statement,
) -> Result<Vec<Vec<Row>>, tokio_postgres::Error> {
    let prepared = &client.prepare_cached(&query.sql).await?;
    let sets = query.parameters.iter().map(|parameters| async move {
        let rows = client.query_raw(prepared, parameters.iter().map(Parameter)).await?;
        rows.and_then(|row| ready(decode(row))).try_collect().await
    });
    try_join_all(sets).await
}
