//! The one way in which money moves.

mod record;
mod store;

pub use record::{Purpose, Report, Settlement, Status};
pub use store::{Change, Dispatch, Slot, Store};
