#![doc = include_str!("../README.md")]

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
