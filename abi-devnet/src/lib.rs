#![doc = include_str!("../README.md")]

mod contracts;
mod devnet;
mod error;
mod faults;
mod jsonrpc;
mod keys;
mod node;
pub mod protocol;
mod server;

pub use devnet::{
    Delegate, Devnet, MULTICALL3, PendingTransaction, Setup, TokenKind, TokenSpec, Transfer,
    UndeployedWallet, WALLET_FACTORY,
};
pub use error::Error;
pub use faults::{Fault, Faults};
pub use jsonrpc::RpcError;
pub use keys::{address_of, sign, test_key};
pub use node::Node;
pub use server::{Server, router, serve};

/// How many blocks the `finalized` tag trails the head by, on a [`Node`] as on anvil.
pub const FINALITY_DEPTH: u64 = 64;
