//! Lets agents hire agents: a buyer's money waits in escrow until the work is verified.
//!
//! - [`job::Job`] is the state machine. It does no I/O, and is told the time.
//! - [`Escrow`] runs it over a [`Store`] and a [`Settler`](abi_x402::settlement::Settler).
//! - [`Office`] is what only an operator may do. It needs the store and nothing else.
//! - [`receipt`] signs and checks the ML-DSA-65 receipts.
//!
//! `abi-http` puts [`Escrow`] on HTTP.
//!
//! ```
//! use abi_escrow::Fee;
//!
//! let (budget, gas_floor) = (5_000_000.into(), 3_000.into());
//! assert_eq!(Fee::of(budget, gas_floor).amount, 25_000.into());
//! ```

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
