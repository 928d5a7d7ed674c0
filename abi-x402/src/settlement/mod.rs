//! The one way in which money moves.
//!
//! A [`Settler`] checks a payment, stores it, and hands it to a *lane*, which owns one sender's
//! sequence numbers. Lanes store each transaction before they broadcast it, and read each verdict
//! from its receipt. Whatever a receipt does not prove goes to a *review*, which asks the chain.
//!
//! Where payers sign whole transactions, a *courier* takes the lanes' place, and every verdict is a review's.

mod admission;
mod audit;
mod batcher;
mod config;
#[cfg(feature = "conformance")]
pub mod conformance;
mod courier;
mod custody;
mod desk;
mod direct;
mod feed;
mod finality;
mod follow_up;
mod holds;
mod lane;
mod market;
mod pair;
mod purpose;
mod record;
mod reissue;
mod review;
mod rules;
mod settler;
mod store;
mod ticket;
mod waiters;
mod write;

pub(crate) use admission::EXPIRY_MARGIN;
pub use audit::{Audit, Discrepancy, audit, audit_with_progress};
pub use config::Config;
pub use follow_up::FollowUp;
pub use market::Health;
pub use purpose::Purpose;
pub use record::{Settlement, Standing, Status};
pub use reissue::{find_as_one, reissue};
pub use settler::{Forecast, Settler, StartError, Workers};
pub use store::{Change, Dispatch, Slot, Store};
