//! Search, list and quote, with few listings and with many.

use std::cell::Cell;

use anyhow::{Result, ensure};

use super::{
    listings::{self, Scans},
    request::Request,
    sellers::Sellers,
};
use crate::{
    agents::{
        median,
        server::{Reader, rate},
        verdict,
    },
    chain::Chain,
    options::Options,
    paths::Paths,
};

const SIZES: [usize; 2] = [10_000, 100_000];
const TARGET: f64 = 3.0;

pub(crate) async fn run(paths: &Paths, options: &Options) -> Result<()> {
    let (chain, sellers) = (Chain::start(paths).await?, Sellers::start(SIZES[1])?);
    let mut servers = Vec::new();
    for size in SIZES {
        eprintln!("storing {size} listings");
        let data =
            listings::store(paths, options.abi(), options.skewed, &sellers, size, Scans::Done)
                .await?;
        let server = super::serve(paths, options.abi(), chain.anvil.address, data.path()).await?;
        let stats = Reader::connect(server.address).await?.json("/api/v1/stats").await?;
        ensure!(
            stats["by_status"]["active"] == size,
            "the catalog is not what was stored: {stats}"
        );
        servers.push((server, data));
    }
    println!(
        "| A second | At {} | At {} | Slower by | {TARGET}× | Answer, KB |\n|---|---|---|---|---|---|",
        SIZES[0], SIZES[1]
    );
    let mut firsts = Vec::new();
    for (server, _) in &servers {
        let page = Reader::connect(server.address).await?.json("/api/v1/resources?limit=1").await?;
        firsts.push(page["resources"][0].clone());
    }
    let (few, many) = (Request::all(&firsts[0]), Request::all(&firsts[1]));
    for requests in few.iter().zip(&many).filter(|(it, _)| it.name.contains(&options.route)) {
        let requests: [_; 2] = requests.into();
        let (mut rates, mut lengths) = ([Vec::new(), Vec::new()], [0.0; 2]);
        for _ in 0..options.turns {
            for (index, (server, _)) in servers.iter().enumerate() {
                let (bytes, answers) = (Cell::new(0), Cell::new(0));
                let ask = async |reader: &mut Reader, turn| {
                    let length = requests[index].send(reader, turn).await?;
                    bytes.update(|sum| sum + length);
                    answers.update(|count| count + 1);
                    Ok(())
                };
                rates[index].push(rate(server.address, options.duration() / 3, ask).await?);
                lengths[index] = bytes.get() as f64 / f64::from(answers.get()) / 1e3;
            }
        }
        let ([few, many], [short, long]) = (rates.map(median), lengths);
        println!(
            "| {} | {few:.0} | {many:.0} | {:.2}× | {} | {short:.1} to {long:.1} |",
            requests[0].name,
            few / many,
            verdict(few / many <= TARGET)
        );
    }
    ensure!(sellers.each_answered(0), "scans ran during the measurement");
    let [few, many] = [servers[0].0.peak_memory()?, servers[1].0.peak_memory()?];
    println!("\nPeak memory: {few:.0} MB and {many:.0} MB.");
    let path = "/api/v1/search?q=word1";
    let [few, many] = [servers[0].0.restart(path).await?, servers[1].0.restart(path).await?];
    println!("From a start to the first search: {few:.0} ms and {many:.0} ms.");
    Ok(())
}
