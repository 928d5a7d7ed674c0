//! The job network.

mod agents;
mod commands;
mod disputes;
mod funding;
pub(crate) mod market;
mod payouts;
mod posting;
mod racing;
mod verifying;
