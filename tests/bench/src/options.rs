//! The command line.

use std::time::Duration;

use clap::{Parser, ValueEnum, value_parser};

use crate::{accounts::PAYERS, chain::BLOCK_TIME, proxy::RPC_DELAY, server::Server};

/// Benchmarks abi beside its peers, on local chains.
#[derive(Parser)]
pub(crate) struct Options {
    /// What to measure.
    #[arg(default_value = "facilitator")]
    pub(crate) suite: Suite,
    /// How often each figure is measured, of which the median is given. The facilitator's always take 3.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    pub(crate) turns: u8,
    /// Measure reads, jobs, board, catalog, scanner or purchases on PostgreSQL, and not on SQLite.
    #[arg(long)]
    pub(crate) postgres: bool,
    /// Give reads, board or catalog lopsided data: one party has most of it, and texts are long.
    #[arg(long)]
    pub(crate) skewed: bool,
    /// Measure only the read routes that contain this.
    #[arg(long, default_value = "")]
    pub(crate) route: String,
    /// The facilitators to run.
    #[arg(long, value_delimiter = ',', default_value = "official,x402-rs,abi,abi-postgres")]
    pub(crate) only: Vec<Server>,
    /// The phases to run.
    #[arg(long, value_delimiter = ',', default_value = "verify,settle,lone,memory")]
    pub(crate) phases: Vec<Phase>,
    /// The client counts to try. Each server is reported at its best one.
    #[arg(long, value_delimiter = ',', default_value = "256,1024,4096")]
    #[arg(value_parser = value_parser!(u16).range(1..=8192))]
    pub(crate) clients: Vec<u16>,
    /// How long each client count is measured.
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=60))]
    seconds: u64,
    #[command(flatten)]
    pub(crate) conditions: Conditions,
}

/// What the facilitators work under. The other suites keep the usual ones.
#[derive(Clone, Copy, clap::Args)]
pub(crate) struct Conditions {
    /// The time between blocks.
    #[arg(long, default_value_t = Self::USUAL.block_ms)]
    pub(crate) block_ms: u64,
    /// What is added to each RPC request.
    #[arg(long, default_value_t = Self::USUAL.rpc_ms)]
    pub(crate) rpc_ms: u64,
    /// How many payers take turns.
    #[arg(long, default_value_t = Self::USUAL.payers)]
    pub(crate) payers: usize,
    /// Make every tenth payment bad: forged, or from a payer with no money.
    #[arg(long)]
    pub(crate) some_bad: bool,
}

impl Conditions {
    pub(crate) const USUAL: Self = Self {
        block_ms: BLOCK_TIME.as_millis() as u64,
        rpc_ms: RPC_DELAY.as_millis() as u64,
        payers: PAYERS,
        some_bad: false,
    };

    pub(crate) fn block_time(self) -> Duration {
        Duration::from_millis(self.block_ms)
    }
}

impl Options {
    pub(crate) fn abi(&self) -> Server {
        if self.postgres { Server::AbiPostgres } else { Server::Abi }
    }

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

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Suite {
    /// Verify and settle, beside the other open x402 facilitators.
    Facilitator,
    /// The indexer's backfill, beside Ponder's.
    Backfill,
    /// The index's routes, stream and memory, as history grows.
    Reads,
    /// Paid calls, beside the official seller middleware.
    Gateway,
    /// Ask by keywords, as skills grow.
    Ask,
    /// Whole jobs, beside the other facilitators' bare settlements.
    Jobs,
    /// The job board, as history grows.
    Board,
    /// Search, list and quote, as the catalog grows.
    Catalog,
    /// One scan of every endpoint, and reads meanwhile.
    Scanner,
    /// Start-up, the commands and the routes of an operator, as settlements pile up.
    Upkeep,
    /// Two-leg purchases, beside the other facilitators' bare settlements.
    Purchases,
}
