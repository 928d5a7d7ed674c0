//! Group commit: whatever queued during one transaction shares the next.

use abi_core::{Commit, StoreError};
use abi_store_sql::Step;
use deadpool_postgres::{Object, Pool};
use futures_util::{StreamExt, stream::FuturesOrdered};
use tokio::sync::{mpsc, oneshot};

use crate::{
    error::Cause,
    session::{Session, in_time},
    value::Parameter,
};

/// The most scripts in one transaction.
const MAX_GROUP: usize = 1024;

type Outcome = Result<Commit, StoreError>;

pub(crate) struct Write {
    pub(crate) script: Vec<Step>,
    pub(crate) reply: oneshot::Sender<Outcome>,
}

/// Commits what arrives, until the queue is closed and empty.
pub(crate) async fn write_groups(pool: Pool, begin: String, mut queue: mpsc::Receiver<Write>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, MAX_GROUP).await > 0 {
        let outcomes = match in_time(commit(&pool, &begin, &group)).await {
            Ok(outcomes) => outcomes,
            // If only the reply to `COMMIT` was lost, they have happened. Callers look that up.
            Err(cause) => vec![Err(cause.into()); group.len()],
        };
        for (write, outcome) in group.drain(..).zip(outcomes) {
            let _ = write.reply.send(outcome);
        }
    }
}

/// A savepoint would cost a round trip for each script. So all are sent at once, and if one must
/// be undone, the transaction begins again without it.
async fn commit(pool: &Pool, begin: &str, group: &[Write]) -> Result<Vec<Outcome>, Cause> {
    let mut session = Session::new();
    let client = session.connect(pool).await?;
    let mut left_out = vec![None; group.len()];
    loop {
        client.batch_execute(begin).await?;
        match attempt(client, group, &left_out).await? {
            Ok(outcomes) => {
                client.batch_execute("COMMIT").await?;
                session.end();
                return Ok(outcomes);
            }
            Err((index, outcome)) => {
                client.batch_execute("ROLLBACK").await?;
                left_out[index] = Some(outcome);
            }
        }
    }
}

/// The outcome of each script, or else the position and outcome of the first that must be undone.
async fn attempt(
    client: &Object,
    group: &[Write],
    left_out: &[Option<Outcome>],
) -> Result<Result<Vec<Outcome>, (usize, Outcome)>, Cause> {
    // Each is sent when it is first polled, which is in this order.
    let mut executions = FuturesOrdered::new();
    for (index, write) in group.iter().enumerate().filter(|(index, _)| left_out[*index].is_none()) {
        for Step { statement, guarded } in &write.script {
            let prepared = client.prepare_cached(&statement.sql).await?;
            for parameters in &statement.parameters {
                let prepared = prepared.clone();
                executions.push_back(async move {
                    let changed =
                        client.execute_raw(&prepared, parameters.iter().map(Parameter)).await;
                    (index, changed.map(|rows| rows > 0 || !guarded))
                });
            }
        }
    }

    let mut outcomes: Vec<_> =
        left_out.iter().map(|it| it.clone().unwrap_or(Ok(Commit::Applied))).collect();
    while let Some((index, holds)) = executions.next().await {
        let is_one_statement =
            matches!(&group[index].script[..], [it] if it.statement.parameters.len() == 1);
        match holds {
            Ok(true) => {}
            Ok(false) if is_one_statement => outcomes[index] = Ok(Commit::Conflict),
            Ok(false) => return Ok(Err((index, Ok(Commit::Conflict)))),
            Err(error) if error.is_closed() => return Err(error.into()),
            Err(error) => return Ok(Err((index, Err(Cause::from(error).into())))),
        }
    }
    Ok(Ok(outcomes))
}
