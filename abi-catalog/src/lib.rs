#![doc = include_str!("../README.md")]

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
