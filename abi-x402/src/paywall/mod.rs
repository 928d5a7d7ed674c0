//! Sells one answer for one payment.

#[cfg(feature = "conformance")]
pub mod conformance;
mod store;

pub use store::{Answer, Charge, Sale, Stage, Store};
