//! The ANM lane, against a model of a node.

mod clients;
mod funding;
mod market;
mod payouts;
mod purchasing;
mod reissuing;
mod starting;
