//! The results as Markdown.

use crate::{
    chain::anvil_flags,
    client::Operation,
    options::{Conditions, Options},
    phases::{Results, WARM_UP},
    rig::Trial,
    rows::{POSTGRES_ROWS, ROWS, Row},
    server::Server,
};

pub(crate) fn print(all: &[Results], options: &Options) {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let (Conditions { rpc_ms, payers, .. }, duration) = (options.conditions, options.duration());
    println!(
        "{cores} cores; {rpc_ms} ms added to each RPC request; one relayer key; {payers} payers; \
         {duration:?} at each client count after {WARM_UP:?} of warm-up.\n\n`anvil {}`\n",
        anvil_flags(options.conditions.block_time()),
    );
    print_comparison(all);
    print_profile(all);
}

fn print_comparison(all: &[Results]) {
    let servers = all.iter().map(|results| results.server.to_string());
    let last = ["abi ÷ better peer", "target", ""].map(String::from);
    print_header([String::new()].into_iter().chain(servers).chain(last).collect());
    for (rows, judged) in [(ROWS, Server::Abi), (POSTGRES_ROWS, Server::AbiPostgres)] {
        let has_values = |row: &&Row| all.iter().any(|results| (row.value)(results).is_some());
        rows.iter().filter(has_values).for_each(|row| print_row(&comparison(row, all, judged)));
    }
}

fn comparison(row: &Row, all: &[Results], judged: Server) -> Vec<String> {
    let abi = all.iter().find(|results| results.server == judged).and_then(row.value);
    let is_peer = |results: &&Results| matches!(results.server, Server::Official | Server::X402Rs);
    let peers = all.iter().filter(is_peer).filter_map(row.value);
    let peer = row.better.and_then(|better| peers.reduce(better));

    let mut cells = vec![row.name.to_owned()];
    for results in all {
        let value = (row.value)(results);
        cells.push(value.map(|value| format!("{value:.*}", row.decimals)).unwrap_or_default());
    }
    let ratio = abi.zip(peer).map(|(abi, peer)| abi / peer);
    cells.push(ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default());
    cells.push(row.target.map(|target| target.to_string()).unwrap_or_default());
    let met = row.target.zip(abi).and_then(|(target, abi)| target.is_met(abi, ratio));
    cells.push(met.map_or("", |met| if met { "met" } else { "**missed**" }).to_owned());
    cells
}

/// Where the time and the RPC calls of each best trial went.
fn print_profile(all: &[Results]) {
    let mut rows = Vec::new();
    for results in all {
        let trials = [(Operation::Verify, &results.verify), (Operation::Settle, &results.settle)];
        for (operation, trial) in trials {
            let label = format!("{} {operation}", results.server);
            rows.extend(trial.as_ref().map(|trial| profile(label, trial)));
        }
    }
    if !rows.is_empty() {
        println!();
        let header =
            ["per success", "server CPU µs", "anvil CPU µs", "harness CPU µs", "RPC calls"];
        print_header(header.map(String::from).into());
        rows.iter().for_each(|row| print_row(row));
    }
}

fn profile(label: String, trial: &Trial) -> Vec<String> {
    let cpu = trial.cpu.map(|time| format!("{:.0}", trial.per_success(time.as_micros() as f64)));
    let calls = trial.calls.iter();
    let calls = calls.map(|(method, n)| format!("{method} {:.4}", trial.per_success(*n as f64)));
    [label].into_iter().chain(cpu).chain([calls.collect::<Vec<_>>().join(", ")]).collect()
}

fn print_header(cells: Vec<String>) {
    print_row(&cells);
    println!("|{}", "---|".repeat(cells.len()));
}

fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}
