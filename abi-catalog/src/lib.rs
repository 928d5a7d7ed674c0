//! Finds, compares and buys from any x402 API.
//!
//! - [`Catalog`] keeps the listings, scans their endpoints, and answers searches.
//! - [`Router`] quotes, takes a purchase's two payments, and passes a call through to its seller.
//! - [`score::of`] is the X402 Score, as a pure function.
//!
//! `abi-http` puts them on HTTP.
//!
//! ```
//! let split = abi_catalog::Split::of(1_000_000.into());
//! assert_eq!((split.fee, split.total), (5_000.into(), 1_005_000.into()));
//! ```

mod challenge;
#[cfg(feature = "conformance")]
pub mod conformance;
mod endpoint;
mod error;
pub mod health;
mod index;
pub mod intent;
pub mod listing;
mod places;
pub mod report;
pub mod request;
mod router;
pub mod score;
mod service;
mod split;
pub mod store;
mod words;

pub use error::Error;
pub use router::{Execution, PURPOSE, Router, reissue_refund};
pub use service::{Catalog, Config, Lane, Setup, VERIFICATION_PATH, set_disabled};
pub use split::{FEE_BASIS_POINTS, Split};
pub use store::Store;
