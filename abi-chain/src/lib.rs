//! Implementations of [`abi_core::Chain`], one Cargo feature for each kind of network.
//!
//! They reach the world only through a [`Transport`](abi_core::Transport) and a
//! [`Clock`](abi_core::Clock), so they need no particular runtime and spawn nothing.

#[cfg(feature = "animica")]
pub mod animica;
#[cfg(feature = "evm")]
pub mod evm;
#[cfg(any(feature = "animica", feature = "evm"))]
#[cfg_attr(not(feature = "evm"), allow(dead_code, reason = "only EVM networks need all of it"))]
mod rpc;
