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

/// No time-out of the server's ends a writer that froze in the middle of a message. Its client has
/// given up on a transaction of this age.
const EVICT: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = hashtext('abi')::oid AND objsubid = 2
        AND datname = current_database() AND xact_start < now() - interval '10 s'";

type Outcome = Result<Commit, StoreError>;

pub(crate) struct Write {
    pub(crate) script: Vec<Step>,
    pub(crate) reply: oneshot::Sender<Outcome>,
}

/// What became of one script in one attempt.
enum Fate {
    Stands(Commit),
    /// It has left something behind that must be undone.
    Spoiled(Outcome),
}

/// Commits what arrives, until the queue is closed and empty.
pub(crate) async fn write_groups(pool: Pool, begin: String, mut queue: mpsc::Receiver<Write>) {
    let mut group = Vec::new();
    while queue.recv_many(&mut group, MAX_GROUP).await > 0 {
        let mut set_aside = Vec::new();
        let mut written = in_time(commit(&pool, &begin, &mut group, &mut set_aside)).await;
        while written.is_ok()
            && let Some(write) = set_aside.pop()
        {
            group.push(write);
            written = in_time(commit(&pool, &begin, &mut group, &mut Vec::new())).await;
        }
        if let Err(cause) = written {
            // If only the reply to `COMMIT` was lost, they have happened. Callers look that up.
            let error = StoreError::from(cause);
            group.drain(..).chain(set_aside).for_each(|it| drop(it.reply.send(Err(error.clone()))));
            let _ = in_time(async { Ok(pool.get().await?.batch_execute(EVICT).await?) }).await;
        }
    }
}

/// A savepoint would cost a round trip for each script. So all are sent at once, and if any must be
/// undone, the rest begin again without them. Those are set aside to be judged alone, since one may
/// have tripped over another's remains. On success the group has been answered, and is empty.
async fn commit(
    pool: &Pool,
    begin: &str,
    group: &mut Vec<Write>,
    set_aside: &mut Vec<Write>,
) -> Result<(), Cause> {
    let mut session = Session::new();
    let client = session.connect(pool).await?;
    while !group.is_empty() {
        client.batch_execute(begin).await?;
        let fates = attempt(client, group).await?;
        let is_sound = fates.iter().all(|fate| matches!(fate, Fate::Stands(_)));
        client.batch_execute(if is_sound { "COMMIT" } else { "ROLLBACK" }).await?;
        let is_alone = group.len() == 1;
        for (write, fate) in std::mem::take(group).into_iter().zip(fates) {
            match fate {
                Fate::Stands(commit) if is_sound => drop(write.reply.send(Ok(commit))),
                Fate::Stands(_) => group.push(write),
                Fate::Spoiled(outcome) if is_alone => drop(write.reply.send(outcome)),
                Fate::Spoiled(_) => set_aside.push(write),
            }
        }
    }
    session.end();
    Ok(())
}

async fn attempt(client: &Object, group: &[Write]) -> Result<Vec<Fate>, Cause> {
    // Within one transaction, each update of a row makes the next one slower. A script that has
    // tallies and conflicts is spoiled, so they count only for those that stand.
    let totals = Step::of_totals(group.iter().flat_map(|it| &it.script));
    let last = group.iter().rposition(|it| it.script.iter().any(Step::adds_to_totals));
    let steps = group.iter().enumerate().flat_map(|(index, write)| {
        write.script.iter().filter(|it| !it.adds_to_totals()).map(move |step| (index, step))
    });
    let steps = Vec::from_iter(steps.chain(last.map(|index| (index, &totals))));

    // Each is sent when it is first polled, which is in this order.
    let mut executions = FuturesOrdered::new();
    for (index, Step { statement, guarded }) in steps {
        let prepared = client.prepare_cached(&statement.sql).await?;
        for parameters in &statement.parameters {
            let prepared = prepared.clone();
            executions.push_back(async move {
                let changed = client.execute_raw(&prepared, parameters.iter().map(Parameter)).await;
                (index, changed.map(|rows| rows > 0 || !guarded))
            });
        }
    }

    let mut fates: Vec<_> = group.iter().map(|_| Fate::Stands(Commit::Applied)).collect();
    while let Some((index, holds)) = executions.next().await {
        let is_one_statement =
            matches!(&group[index].script[..], [it] if it.statement.parameters.len() == 1);
        match holds {
            Ok(true) => {}
            Ok(false) if is_one_statement => fates[index] = Fate::Stands(Commit::Conflict),
            Ok(false) => fates[index] = Fate::Spoiled(Ok(Commit::Conflict)),
            Err(error) if error.is_closed() => return Err(error.into()),
            // The server runs nothing after an error. A guard that failed before it still decides.
            Err(error) => {
                if matches!(fates[index], Fate::Stands(_)) {
                    fates[index] = Fate::Spoiled(Err(Cause::from(error).into()));
                }
                break;
            }
        }
    }
    Ok(fates)
}
