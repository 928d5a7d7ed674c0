//! Takes x402 payments, with no I/O of its own.
//!
//! - [`settlement::Settler`] is the one way in which money moves. It needs a store, a
//!   [`Chain`](abi_core::Chain) for each network, and a clock.
//! - [`Facilitator`] verifies and settles for other sellers.
//! - [`paywall::Paywall`] sells one answer for one payment.
//! - [`gateway::Gateway`] sells other agents' skills by the call.
//! - [`wire`] is the protocol's JSON.
//!
//! `abi-http` puts these on HTTP.

mod error;
mod facilitator;
pub mod gateway;
pub mod paywall;
mod rate;
pub mod settlement;
mod turns;
pub mod wire;

pub use error::{Error, Unavailable};
pub use facilitator::{Echo, Facilitator};
pub use rate::RateLimit;
