//! Group commit: whatever queued during one fsync shares the next.

use std::{iter, sync::Arc};

use abi_core::Commit;
use abi_store_sql::Step;
use async_channel::Receiver;
use parking_lot::Mutex;
use rusqlite::{Connection, Result};

use crate::{
    checkpoint::Checkpoints,
    driver::Job,
    error::Cause,
    statement::{apply, run},
};

/// The most scripts in one transaction.
const MAX_GROUP: usize = 1024;

pub(crate) type Write = Job<Vec<Step>, Commit>;

/// Commits what arrives, until the queue is closed and empty.
pub(crate) fn write_groups(connection: &Mutex<Connection>, queue: &Receiver<Write>) {
    let mut checkpoints = Checkpoints::new();
    while let Ok(first) = queue.recv_blocking() {
        let connection = connection.lock();
        let waiting = iter::from_fn(|| queue.try_recv().ok());
        let group: Vec<_> = iter::once(first).chain(waiting).take(MAX_GROUP).collect();
        // Even a conflict waits for the commit, since it may be with a write of this group.
        match commit(&connection, &group).map_err(Arc::new) {
            Ok(outcomes) => iter::zip(group, outcomes)
                .for_each(|(write, outcome)| write.answer(outcome.map_err(Cause::from))),
            Err(error) => {
                // It fails if SQLite has rolled back by itself.
                let _ = run(&connection, "ROLLBACK");
                group.into_iter().for_each(|write| write.answer(Err(Cause::Group(error.clone()))));
            }
        }
        if let Err(error) = checkpoints.run_if_due(&connection) {
            tracing::warn!(%error, "the database's log could not be folded into its file");
        }
    }
}

/// The outer error is the whole group's, and an inner one is a single script's.
fn commit(connection: &Connection, group: &[Write]) -> Result<Vec<Result<Commit>>> {
    run(connection, "BEGIN IMMEDIATE")?;
    if let [only] = group {
        // The transaction is its own, which saves a savepoint's copy of each page that it touches.
        let outcome = apply(connection, &only.request)?;
        run(connection, if outcome == Commit::Applied { "COMMIT" } else { "ROLLBACK" })?;
        return Ok(vec![Ok(outcome)]);
    }
    let outcomes = group.iter().map(|write| apply_atomically(connection, &write.request));
    let outcomes = outcomes.collect::<Result<_>>()?;
    run(connection, "COMMIT")?;
    Ok(outcomes)
}

fn apply_atomically(connection: &Connection, script: &[Step]) -> Result<Result<Commit>> {
    // One statement is atomic by itself, and a savepoint copies each page that is touched.
    let needs_savepoint = !matches!(script, [step] if step.statement.parameters.len() == 1);
    if needs_savepoint {
        run(connection, "SAVEPOINT script")?;
    }
    let outcome = match apply(connection, script) {
        // A full or failing disk ends the transaction, and takes the earlier scripts with it.
        Err(error) if connection.is_autocommit() => return Err(error),
        outcome => outcome,
    };
    if needs_savepoint {
        if !matches!(outcome, Ok(Commit::Applied)) {
            run(connection, "ROLLBACK TO script")?;
        }
        run(connection, "RELEASE script")?;
    }
    Ok(outcome)
}
