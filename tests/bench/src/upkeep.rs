//! What an operator runs and asks, with few settlements in the books and with ten times as many.

use std::time::{Duration, Instant};

use abi_devnet::TokenSpec;
use alloy_primitives::keccak256;
use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::{
    accounts,
    agents::{median, server::Reader},
    client::Operation,
    options::Options,
    paths::Paths,
    payments,
    rig::{Fixture, Rig},
};

const SIZES: [usize; 2] = [10_000, 100_000];
const CLIENTS: u16 = 1024;
const SAMPLES: usize = 101;
const ROUTES: [&str; 8] = [
    "/",
    "/ready",
    "/metrics",
    "/openapi.json",
    "/console/",
    "/v1/x402/supported",
    "/v1/x402/settlements/{first}",
    "/api/v1/ops/settlements",
];

/// Each thing that was timed, and its milliseconds.
async fn measure(fixture: &Fixture, options: &Options) -> Result<Vec<(&'static str, f64)>> {
    let (mut rig, mut times) = (Rig::start(fixture, options.abi()).await?, Vec::new());
    let settled = rig.run(Operation::Settle, CLIENTS, Duration::from_secs(600)).await?.tally;
    ensure!(settled.successes == fixture.payments.len() as u64, "some payments failed");

    let first = format!("{}/{}", accounts::payers(1)[0].address, keccak256(0_usize.to_be_bytes()));
    let mut reader = Reader::connect(rig.server.address).await?;
    for route in ROUTES {
        let (path, mut samples) = (route.replace("{first}", &first), Vec::new());
        for _ in 0..SAMPLES {
            let began = Instant::now();
            reader.get(&path).await?;
            samples.push(began.elapsed().as_secs_f64() * 1000.0);
        }
        times.push((route, median(samples)));
    }

    let (rpc, asset) = (format!("http://{}", rig.proxy.address), TokenSpec::usdg().address);
    let chain = format!("--rpc-url {rpc} --asset {asset}");
    let commands = [
        ("abi audit", format!("audit {chain}")),
        ("abi doctor", format!("doctor {chain}")),
        ("abi ops jobs", "ops jobs".into()),
        ("abi backup", "backup copy.db".into()),
    ];
    for (name, arguments) in
        commands.into_iter().filter(|it| it.0 != "abi backup" || !options.postgres)
    {
        let mut command = Command::new(&fixture.paths.abi);
        command
            .args(arguments.split(' '))
            .args(options.abi().database(&fixture.paths, rig.database.path()));
        command
            .current_dir(&rig.database)
            .env("ABI_RELAYER_KEY", accounts::relayer().key.to_string());
        let began = Instant::now();
        let output = command.output().await?;
        ensure!(output.status.success(), "{name}: {output:?}");
        times.push((name, began.elapsed().as_secs_f64() * 1000.0));
    }
    times.push(("From a start until it is ready", rig.server.restart("/ready").await?));
    Ok(times)
}

pub(crate) async fn run(paths: Paths, options: &Options) -> Result<()> {
    let conditions = options.conditions;
    let all = payments::sign(SIZES[1], conditions)?;
    let few = Fixture { paths, payments: all[..SIZES[0]].into(), conditions };
    let small = measure(&few, options).await?;
    let large = measure(&Fixture { payments: all.into(), ..few }, options).await?;
    println!("| ms | At {} | At {} | Slower by |\n|---|---|---|---|", SIZES[0], SIZES[1]);
    for ((name, few), (_, many)) in small.into_iter().zip(large) {
        println!("| `{name}` | {few:.2} | {many:.2} | {:.2}× |", many / few);
    }
    Ok(())
}
