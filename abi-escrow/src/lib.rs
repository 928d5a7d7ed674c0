#![doc = include_str!("../README.md")]

mod audit;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod fee;
pub mod job;
mod office;
pub mod receipt;
pub mod report;
pub mod request;
mod schema;
mod service;
pub mod store;
mod verification;

pub use audit::{Audit, audit};
pub use error::Error;
pub use fee::{FEE_BASIS_POINTS, Fee, FeeBasis};
pub use office::Office;
pub use service::{Config, Escrow, Funding, PURPOSE, Setup, Till};
pub use store::Store;
pub use verification::Verification;
