//! The `abi` binary: configuration and wiring only.

mod agents;
mod config;
mod database;
mod deploy;
mod dev;
mod process;
mod secrets;
mod serve;
mod site;
mod upkeep;

use std::process::ExitCode;

use clap::Parser;

/// Lets agents and APIs pay each other over x402.
#[derive(Parser)]
#[command(name = "abi", version)]
enum Command {
    /// Run everything on two local chains, with test money and demo agents. Needs no key, file or network.
    Dev(dev::Options),
    /// Run the facilitator and the agents' index against real nodes.
    Serve(serve::Options),
    /// Put the agent protocol's unaudited reference contracts on a test chain.
    Deploy(deploy::Options),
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
