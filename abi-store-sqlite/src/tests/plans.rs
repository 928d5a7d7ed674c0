//! No query may cost more as history grows.

use std::collections::BTreeSet;

use abi_core::{Commit, StoreError};
use abi_store_sql::{Dialect, Driver, FullText, Row, SqlStore, Statement, Step};
use async_trait::async_trait;
use parking_lot::Mutex;

use super::{conform, scratch};
use crate::{Sqlite, connection};

/// Notes every statement that it passes on.
struct Recorder(Sqlite, Mutex<BTreeSet<String>>);

#[async_trait]
impl Driver for Recorder {
    const DIALECT: Dialect = Sqlite::DIALECT;
    const CLUSTERED: &str = Sqlite::CLUSTERED;

    fn full_text(&self) -> Option<FullText> {
        self.0.full_text()
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn read(&self, query: Statement) -> Result<Vec<Vec<Row>>, StoreError> {
        self.1.lock().insert(query.sql.to_string());
        self.0.read(query).await
    }

    async fn write(&self, script: Vec<Step>) -> Result<Commit, StoreError> {
        self.1.lock().extend(script.iter().map(|step| step.statement.sql.to_string()));
        self.0.write(script).await
    }
}

#[tokio::test]
async fn no_query_scans_history() {
    let (_directory, path) = scratch();
    let recorder = Recorder(Sqlite::open(&path).unwrap(), Mutex::default());
    let store = SqlStore::open(recorder).await.unwrap();
    let statements = &store.driver().1;
    statements.lock().clear();
    conform(&store).await;

    let connection = connection::reader(&path).unwrap();
    let mut searches = 0;
    // The search engine has indexes of its own, and ranks only so many.
    for sql in statements.lock().iter().filter(|sql| !sql.contains("MATCH")) {
        let mut plan = connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}")).unwrap();
        for step in plan.raw_query().mapped(|row| row.get::<_, String>("detail")) {
            let step = step.unwrap();
            // `blocks` and `so_far` are queries' own results, and what is in flight is not history.
            let scans =
                step.starts_with("SCAN") && !["SCAN blocks", "SCAN so_far"].contains(&&*step);
            let sorts = step.contains("TEMP B-TREE")
                && !sql.contains("RECURSIVE")
                && !sql.contains("'queued'");
            // The reversed are read in their index's order, and only up to a limit.
            let bounded = !step.starts_with("SEARCH")
                || step.contains("settlements_reversed")
                || step.ends_with("?)") && !step.ends_with("(network=?)");
            assert!(!scans && !sorts && bounded && !step.contains("AUTOMATIC"), "{step} in {sql}");
            searches += usize::from(step.starts_with("SEARCH"));
        }
    }
    assert!(searches > 20, "only {searches} searches were explained");
}
