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
mod doctor;
mod escrow;
mod exit;
mod jobs;
mod keygen;
mod local;
mod mcp;
mod ops;
mod plan;
mod process;
mod progress;
mod receipt;
mod secrets;
mod sell;
mod serve;
mod shop;
mod site;
mod upkeep;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use tracing::level_filters::LevelFilter;

use crate::exit::Exit;

/// The C library's allocator takes a sixth of the CPU under load.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Lets agents and APIs pay each other over x402.
#[derive(Parser)]
#[command(name = "abi", version, after_help = exit::HELP)]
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
    /// Give an AI agent tools to search, pay, hire and work, as an MCP server on standard input and output.
    Mcp(mcp::Options),
    /// Make the keys that a deployment needs.
    Keygen(keygen::Options),
    /// Check what `abi serve` would do with these settings, against the live chain and database. It sends nothing.
    Doctor(serve::Options),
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
    /// Print the completions of a shell.
    Completions {
        /// Which shell.
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

/// Each command's examples.
const EXAMPLES: [(&str, &str); 18] = [
    ("dev", "abi dev"),
    ("ask", r#"abi ask "Audit my Solidity vault" --max-price 1"#),
    ("call", r#"abi call AUDIT code.audit --input '"contract Vault {}"'"#),
    ("agents", "abi agents --json"),
    ("agent", "abi agent launch --name Counter --ticker COUNT --price text.count=0.01"),
    ("search", "abi search count words --max-price 0.05"),
    ("list", "abi list https://api.example/count --name Counter --price 0.01 --payout-address 0x…"),
    ("buy", r#"abi buy count words --body '{"text": "one two"}'"#),
    (
        "jobs",
        "abi jobs register Ada\nabi jobs post Summarize --capability web.summarize --budget 0.50\nabi jobs list",
    ),
    ("receipt", "abi receipt verify receipt.json --key @marketplace.key"),
    ("mcp", "abi mcp --budget 5 --max-price 0.50"),
    ("keygen", "abi keygen facilitator jobs --out abi.env"),
    ("doctor", "abi doctor --config abi.toml"),
    ("serve", "abi serve --rpc-url https://node.example --asset 0x…\nabi serve --config abi.toml"),
    ("deploy", "abi deploy --rpc-url http://127.0.0.1:8545"),
    ("ops", "abi ops jobs\nabi ops resolve job_… refund"),
    ("backup", "abi backup copy.db --db abi.db"),
    ("audit", "abi audit --config abi.toml"),
];

fn interface() -> clap::Command {
    EXAMPLES.into_iter().fold(Command::command(), |all, (name, examples)| {
        all.mut_subcommand(name, |command| {
            let more = command.get_after_help().map(|it| format!("\n\n{it}")).unwrap_or_default();
            command.after_help(format!("Examples:\n  {}{more}", examples.replace('\n', "\n  ")))
        })
    })
}

#[tokio::main]
async fn main() -> ExitCode {
    let command =
        Command::from_arg_matches(&interface().get_matches()).unwrap_or_else(|error| error.exit());
    let is_server = matches!(command, Command::Dev(_) | Command::Serve(_));
    process::start_logging(if is_server { LevelFilter::INFO } else { LevelFilter::WARN });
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
        Command::Mcp(options) => mcp::run(options).await,
        Command::Keygen(options) => keygen::run(options),
        Command::Doctor(options) => doctor::run(options).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut interface(), "abi", &mut script);
            api::print_text(&String::from_utf8_lossy(&script))
        }
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            exit::advice(&error).into_iter().for_each(|advice| eprintln!("{advice}"));
            ExitCode::from(Exit::of(&error) as u8)
        },
        |()| ExitCode::SUCCESS,
    )
}
