//! A rate of abi's own, beside the better peer's bare settlements.

use std::time::Duration;

use anyhow::Result;

use crate::{
    agents::{median, verdict},
    client::Operation,
    options::{Conditions, Options},
    paths::Paths,
    payments,
    phases::{MOST_SETTLES_A_SECOND, WARM_UP, warm_rig},
    rig::Fixture,
    server::Server,
};

/// The most payments that can be spent in that time.
pub(crate) fn supplied(time: Duration) -> usize {
    time.as_secs() as usize * MOST_SETTLES_A_SECOND as usize
}

/// Finds the better peer and its best client count. It then takes turns with `trial`, which gives a rate of `what`.
pub(crate) async fn compare(
    paths: Paths,
    options: &Options,
    what: &str,
    target: f64,
    trial: impl AsyncFn(&Paths, Server, u16) -> Result<f64>,
) -> Result<()> {
    let conditions = Conditions::USUAL;
    let payments = payments::sign(supplied(WARM_UP + options.duration()), conditions)?.into();
    let fixture = Fixture { paths, payments, conditions };
    let settle = async |server, clients| {
        let mut rig = warm_rig(&fixture, server, Operation::Settle, clients).await?;
        let rate = rig.run(Operation::Settle, clients, options.duration()).await?.tally.rate();
        eprintln!("{server} at {clients} clients: {rate:.0} settlements/s");
        anyhow::Ok(rate)
    };
    let mut best = (0.0, Server::X402Rs, 1);
    for &server in options.only.iter().filter(|it| matches!(it, Server::Official | Server::X402Rs))
    {
        for &clients in &options.clients {
            let rate = settle(server, clients).await?;
            best = if rate > best.0 { (rate, server, clients) } else { best };
        }
    }
    let (ours, clients) = (options.abi(), options.clients.iter().copied().max().unwrap_or(1));
    let (mut peers, mut rates) = (Vec::new(), Vec::new());
    for _ in 0..options.turns {
        peers.push(settle(best.1, best.2).await?);
        rates.push(trial(&fixture.paths, ours, clients).await?);
    }
    let (peer, rate) = (median(peers), median(rates));
    println!(
        "| | a second |\n|---|---|\n| {}: bare settlements | {peer:.0} |\n| {ours}: {what} | {rate:.0} |",
        best.1
    );
    println!("\n{:.2}×; {target}× is {}.", rate / peer, verdict(rate >= target * peer));
    Ok(())
}
