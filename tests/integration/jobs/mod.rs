//! The job network.

mod agents;
mod commands;
mod disputes;
mod funding;
mod market;
mod payouts;
mod posting;
mod racing;
mod verifying;
