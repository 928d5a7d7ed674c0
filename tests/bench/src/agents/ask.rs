//! Ask by keywords, over 100 skills and over 10,000.

use std::{
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use abi_devnet::{Devnet, protocol::Protocol, test_key};
use anyhow::{Result, ensure};
use axum::{Json, Router, extract::Path, routing::get};
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use tokio::{net::TcpListener, time::sleep};

use super::{
    history::popular,
    median,
    server::{Indexer, Reader},
    verdict,
};
use crate::paths::Paths;

const AGENTS: u64 = 100;
const VOCABULARY: usize = 5_000;
const REQUESTS: usize = 5_000;
const TARGET: f64 = 3.0;

/// A few words are in most texts, and most words are in few.
fn text(random: &mut StdRng, words: usize, separator: &str) -> String {
    Vec::from_iter((0..words).map(|_| format!("word{}", popular(random, VOCABULARY))))
        .join(separator)
}

fn metadata(skills: u64, agent: u64) -> Value {
    let random = &mut StdRng::seed_from_u64(agent);
    let offer = |number| {
        let skill = format!("{}.{agent}x{number}", text(random, 2, "."));
        json!({ "skill": skill, "price": "0.01", "description": text(random, 12, " ") })
    };
    json!({ "pricing": Vec::from_iter((0..skills).map(offer)), "role": text(random, 2, " ") })
}

pub(crate) async fn run(paths: &Paths, turns: usize) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let origin = format!("http://{}", listener.local_addr()?);
    let router = Router::new().route(
        "/{skills}/{agent}",
        get(async |Path((skills, agent))| Json(metadata(skills, agent))),
    );
    tokio::spawn(abi_http::serve(listener, router, std::future::pending()));

    let mut sites = Vec::new();
    for skills in [1, 100] {
        let devnet = Devnet::usdg().await?;
        let protocol = Protocol::deploy(&devnet, test_key(0)).await?;
        for agent in 0..AGENTS {
            protocol
                .launch(
                    test_key(1),
                    &format!("A{agent}"),
                    &format!("{origin}/{skills}/{agent}"),
                    0,
                    0,
                )
                .await?;
        }
        let node = abi_devnet::serve(devnet.transport(), devnet.url()).await?;
        let indexer = Indexer::start(paths, &protocol, node.url(), false).await?;
        let mut reader = Reader::connect(indexer.process.address).await?;
        while reader.json("/v1/skills").await?["items"][(AGENTS * skills - 1) as usize].is_null() {
            sleep(Duration::from_millis(200)).await;
        }
        let began = Instant::now();
        reader.post("/v1/ask/route", r#"{"request":"word0"}"#).await?;
        sites.push((reader, began.elapsed(), Vec::new(), indexer, node));
    }
    let random = &mut StdRng::seed_from_u64(AGENTS);
    for _ in 0..turns {
        let requests = Vec::from_iter(
            (0..REQUESTS).map(|_| json!({ "request": text(random, 8, " ") }).to_string()),
        );
        for (reader, _, times, ..) in &mut sites {
            let (began, mut matched) = (Instant::now(), 0);
            for request in &requests {
                matched += usize::from(
                    !reader.post("/v1/ask/route", request).await?.starts_with(br#"{"skill":null"#),
                );
            }
            ensure!(matched > REQUESTS * 9 / 10, "only {matched} requests found a skill");
            times.push(began.elapsed().as_secs_f64() * 1e6 / REQUESTS as f64);
        }
    }
    let [small, large] = [0, 1].map(|site| median(sites[site].2.clone()));
    println!(
        "One request at a time: {small:.0} µs over 100 skills, and {large:.0} µs over 10,000."
    );
    println!("{:.2}×; {TARGET}× is {}.", large / small, verdict(large / small <= TARGET));
    println!("The first after metadata changes: {:.1?} and {:.1?}.", sites[0].1, sites[1].1);
    Ok(())
}
