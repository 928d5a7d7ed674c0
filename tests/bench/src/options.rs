//! The command line.

use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use crate::server::Server;

/// Benchmarks abi beside the other open x402 facilitators, on a local anvil.
#[derive(Parser)]
pub(crate) struct Options {
    /// The servers to run.
    #[arg(long, value_delimiter = ',', default_value = "official,x402-rs,abi,abi-postgres")]
    pub(crate) only: Vec<Server>,
    /// The phases to run.
    #[arg(long, value_delimiter = ',', default_value = "verify,settle,lone,memory")]
    pub(crate) phases: Vec<Phase>,
    /// The client counts to try. Each server is reported at its best one.
    #[arg(long, value_delimiter = ',', default_value = "256,1024")]
    #[arg(value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) clients: Vec<u16>,
    /// How long each client count is measured.
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=60))]
    seconds: u64,
}

impl Options {
    pub(crate) fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Phase {
    /// Verify under load.
    Verify,
    /// Settle under load.
    Settle,
    /// The latency of one request at a time.
    Lone,
    /// abi's memory over a ten times longer settle run.
    Memory,
}
