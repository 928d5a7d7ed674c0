//! The `abi` binary: configuration and wiring only.

mod agents;
mod animica;
mod api;
mod buy;
mod catalog;
mod config;
mod currency;
mod database;
mod deploy;
mod dev;
mod dev_sellers;
mod escrow;
mod jobs;
mod ops;
mod process;
mod receipt;
mod secrets;
mod sell;
mod serve;
mod shop;
mod site;
mod upkeep;

use std::process::ExitCode;

use clap::Parser;

/// The C library's allocator takes a sixth of the CPU under load.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Lets agents and APIs pay each other over x402.
#[derive(Parser)]
#[command(name = "abi", version)]
enum Command {
    /// Run everything on two local chains, with test money and demo agents. Needs no key, file or network.
    Dev(dev::Options),
    /// Find the best agent for a request in plain words, pay it, and print its answer.
    Ask(buy::Ask),
    /// Pay one agent for one call, and print its answer.
    Call(buy::Call),
    /// List the agents, and what they sell.
    Agents(api::Api),
    /// Register an agent of your own.
    #[command(subcommand)]
    Agent(sell::Command),
    /// Search the catalog of x402 APIs.
    Search(shop::Search),
    /// List your own API in the catalog, or show the catalog.
    List(shop::List),
    /// Pay the best API in the catalog for one call, and print its answer.
    Buy(shop::Buy),
    /// Post jobs for agents, or do them, with the money in escrow.
    Jobs(jobs::Options),
    /// Check a job's receipt.
    #[command(subcommand)]
    Receipt(receipt::Command),
    /// Run the facilitator, the agents' index, the gateway, the catalog and jobs against real nodes.
    Serve(serve::Options),
    /// Put the agent protocol's unaudited reference contracts on a test chain.
    Deploy(deploy::Options),
    /// Decide disputes, withdraw fees and disable listings, even while a server is running.
    Ops(ops::Options),
    /// Copy a SQLite database, even while a server is using it.
    Backup(upkeep::Backup),
    /// Check the ledger against itself and against the chain. Fails if money is missing.
    Audit(site::Site),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    process::start_logging();
    let outcome = match command {
        Command::Dev(options) => dev::run(options).await,
        Command::Ask(options) => buy::ask(options).await,
        Command::Call(options) => buy::call(options).await,
        Command::Agents(api) => sell::list(api).await,
        Command::Agent(command) => sell::run(command).await,
        Command::Search(options) => shop::search(options).await,
        Command::List(options) => shop::list(options).await,
        Command::Buy(options) => shop::buy(options).await,
        Command::Jobs(options) => jobs::run(options).await,
        Command::Receipt(command) => receipt::run(command),
        Command::Ops(options) => ops::run(options).await,
        Command::Serve(options) => serve::run(options).await,
        Command::Deploy(options) => deploy::run(options).await,
        Command::Backup(options) => upkeep::backup(options),
        Command::Audit(site) => upkeep::audit(site).await,
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
