#![doc = include_str!("../README.md")]

mod account;
mod answers;
pub mod chain;
mod clock;
pub mod custody;
pub mod id;
pub mod input;
pub mod json;
mod key;
mod lease;
pub mod ledger;
pub mod logs;
pub mod members;
mod money;
mod network;
mod notes;
mod refusal;
mod store;
pub mod totals;
mod transfer;
pub mod transport;

pub use account::{Account, AccountError};
pub use alloy_primitives::{Address, B256, Bytes, U256};
pub use async_trait::async_trait;
pub use chain::Chain;
pub use clock::{Clock, Timestamp};
pub use key::Key;
pub use lease::{Lease, Leases};
pub use money::{Amount, AmountError};
pub use network::{Asset, Network};
pub use notes::Notes;
pub use refusal::Refusal;
pub use store::{Commit, StoreError};
pub use transfer::{ProofId, Transfer, digest};
pub use transport::Transport;
