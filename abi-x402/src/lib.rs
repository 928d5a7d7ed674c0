#![doc = include_str!("../README.md")]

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
