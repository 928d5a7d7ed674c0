//! The crates together, on a real EVM and a real database. Whether money moved is read from the chain.
//!
//! With `ABI_TEST_ANVIL` set to the path of anvil, each test gets an anvil in place of the devnet.
//! Under `tests/with-postgres`, each gets a PostgreSQL schema in place of SQLite.

#![allow(clippy::unwrap_used, clippy::panic, reason = "helpers fail as tests do")]

mod agents;
mod animica;
mod audit;
mod binary;
mod catalog;
mod doctor;
mod facilitator;
mod field_reports;
mod gateway;
mod jobs;
mod limits;
mod operations;
mod paywall;
mod postgres;
mod recovery;
mod relayer;
mod replicas;
mod retries;
mod rig;
mod simulation;
