//! Sells one answer for one payment.

mod store;

pub use store::{Answer, Charge, Sale, Stage, Store};
