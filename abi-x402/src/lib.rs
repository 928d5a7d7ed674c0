//! Takes x402 payments.

pub mod paywall;
pub mod settlement;
