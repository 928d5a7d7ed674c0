//! Brings a database's schema up to this release's.

use std::cmp::Ordering;

use abi_core::{Commit, StoreError};

use crate::{
    Driver, FullText, Statement, Step,
    column::{Columns, row},
};

/// Version 1 first. Add to the end, and never edit one that has been released.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1-settlements.sql"),
    include_str!("../migrations/2-sales.sql"),
    include_str!("../migrations/3-leases.sql"),
    include_str!("../migrations/4-agents.sql"),
    include_str!("../migrations/5-attempts.sql"),
    include_str!("../migrations/6-jobs.sql"),
    include_str!("../migrations/7-catalog.sql"),
];

const CREATE_VERSIONS: &str =
    "CREATE TABLE IF NOT EXISTS schema_versions (version {integer} PRIMARY KEY)";
const NEWEST_VERSION: &str = "SELECT COALESCE(MAX(version), 0) FROM schema_versions";
const CLAIM_VERSION: &str =
    "INSERT INTO schema_versions (version) VALUES ($1) ON CONFLICT DO NOTHING";

pub(crate) async fn migrate<D: Driver>(driver: &D) -> Result<(), StoreError> {
    let _ = driver.write(steps(driver, CREATE_VERSIONS)).await?;
    loop {
        let found = stored_version(driver).await?;
        let known = MIGRATIONS.len() as u32;
        if found > known {
            return Err(StoreError::NewerSchema { found, known });
        }
        let Some(migration) = MIGRATIONS.get(found as usize) else { return Ok(()) };
        let mut script = vec![Statement::new(CLAIM_VERSION, [row![found + 1]]).guarded()];
        script.extend(steps(driver, migration));
        // A conflict means that another replica has just made this step.
        let (Commit::Applied | Commit::Conflict) = driver.write(script).await?;
    }
}

pub(crate) async fn check(driver: &impl Driver) -> Result<(), StoreError> {
    let (found, known) = (stored_version(driver).await?, MIGRATIONS.len() as u32);
    match found.cmp(&known) {
        Ordering::Less => Err(StoreError::OlderSchema),
        Ordering::Equal => Ok(()),
        Ordering::Greater => Err(StoreError::NewerSchema { found, known }),
    }
}

async fn stored_version(driver: &impl Driver) -> Result<u32, StoreError> {
    let rows = driver.read(Statement::new(NEWEST_VERSION, [row![]])).await?;
    Columns::from(rows.into_iter().flatten().next().unwrap_or_default()).read()
}

/// Splits at every semicolon, so a migration has none in a comment or a string.
fn steps<D: Driver>(driver: &D, migration: &str) -> Vec<Step> {
    let sql = migration
        .replace("{key}", D::DIALECT.key)
        .replace("{integer}", D::DIALECT.integer)
        .replace("{bytes}", D::DIALECT.bytes)
        .replace("{clustered}", D::CLUSTERED)
        .replace("{listing_words}", driver.full_text().map_or("", FullText::schema));
    let statements = sql.split(';').map(str::trim).filter(|statement| !statement.is_empty());
    statements.map(|sql| Statement::new(sql.to_owned(), [row![]]).unguarded()).collect()
}
