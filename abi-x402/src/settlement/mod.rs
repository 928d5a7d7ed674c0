//! The one way in which money moves.

#[cfg(feature = "conformance")]
pub mod conformance;
mod record;
mod store;

pub use record::{Purpose, Report, Settlement, Status};
pub use store::{Change, Dispatch, Slot, Store};
