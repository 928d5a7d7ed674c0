//! Paid calls, Ask, the client and the seller's layer.

mod ask;
mod calls;
mod client;
mod commands;
mod market;
