//! Follows an on-chain agent protocol, and answers questions about it.
//!
//! A [`Decoder`] turns one deployment's logs into [`Event`]s. The indexer folds those into a
//! [`Store`], and an [`Index`] reads it, on any number of replicas.
//!
//! ```
//! # use std::sync::Arc;
//! # use abi_core::{Clock, Transport, logs::Logs};
//! use abi_agents::{Deployment, Index, Setup, Store, reference::Reference};
//!
//! # async fn run(
//! #     file: &str, store: Arc<dyn Store>, logs: Arc<dyn Logs>, transport: Arc<dyn Transport>,
//! #     clock: Arc<dyn Clock>, spawn: fn(abi_agents::Worker),
//! # ) -> Result<(), Box<dyn std::error::Error>> {
//! let deployment: Deployment = file.parse()?;
//! let decoder = Reference::new(&deployment)?;
//! let setup = Setup::new(deployment, decoder, store, logs, transport);
//! let (index, workers) = Index::start(setup, clock).await?;
//! workers.into_iter().for_each(spawn);
//! println!("{} USDG", index.agent("scout").await?.revenue_30d);
//! # Ok(())
//! # }
//! ```

pub mod ask;
pub mod blobs;
#[cfg(feature = "conformance")]
pub mod conformance;
mod deployment;
mod error;
pub mod event;
mod index;
mod indexer;
mod metadata;
mod records;
pub mod reference;
pub mod report;
mod route;
mod setup;
pub mod store;
mod table;

pub use deployment::{Deployment, DeploymentError};
pub use error::Error;
pub use event::{AgentId, Decoder, Event};
pub use index::{Announcement, CallFilter, Index, Subscription, Timeframe};
pub use indexer::Requests;
pub use route::{PoolKey, Route};
pub use setup::{GrantOffer, Setup, Worker};
pub use store::Store;

const HOUR: u64 = 60 * 60;
const DAY: u64 = 24 * HOUR;
const WEEK: u64 = 7 * DAY;
const MONTH: u64 = 30 * DAY;
