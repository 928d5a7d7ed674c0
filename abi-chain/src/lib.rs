#![doc = include_str!("../README.md")]

#[cfg(feature = "animica")]
pub mod animica;
#[cfg(feature = "evm")]
pub mod evm;
#[cfg(any(feature = "animica", feature = "evm"))]
#[cfg_attr(not(feature = "evm"), allow(dead_code, reason = "only EVM networks need all of it"))]
mod rpc;
