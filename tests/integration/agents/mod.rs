//! The agent protocol's index, from real contracts to HTTP.

mod blobs;
mod commands;
mod histories;
mod indexing;
pub(crate) mod known;
mod refusals;
mod routes;
mod stream;
mod syncing;
pub(crate) mod world;
