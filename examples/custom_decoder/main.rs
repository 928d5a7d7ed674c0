//! Indexes contracts that are not the reference set, with a `Decoder` of one's own.
//!
//! This marketplace is a single contract that lists sellers. It has no tokens, pools or arenas, and
//! a seller is paid at its own address. Calls, payers and skills come from the index unchanged.

use std::{sync::Arc, time::Duration};

use abi_agents::{
    Decoder, Deployment, Event, Index, Setup,
    blobs::Blob,
    event::{Emitter, Launch},
};
use abi_chain::evm::EvmLogs;
use abi_core::{Address, U256, chain::Plan, logs::Log};
use abi_devnet::{Devnet, address_of, protocol::calls::Coin, test_key};
use abi_http::{HttpTransport, SystemClock};
use alloy_sol_types::{SolEvent, sol};
use anyhow::ensure;

sol! {
    event Listed(uint32 indexed id, address indexed seller, string handle, string profile);
    function list(string handle, string profile);
}

struct Listings {
    board: Address,
}

impl Decoder for Listings {
    fn name(&self) -> &str {
        "listings 1"
    }

    fn contracts(&self) -> Vec<Address> {
        vec![self.board]
    }

    fn decode(&self, emitter: Emitter, log: &Log) -> Vec<Event> {
        // A seller's own address is followed too, and could log anything.
        let (Emitter::Protocol, Ok(listed)) = (emitter, Listed::decode_log_data(&log.data)) else {
            return Vec::new();
        };
        let launch = Launch {
            id: listed.id,
            name: listed.handle.clone(),
            ticker: listed.handle,
            operator: listed.seller,
            treasury: listed.seller,
            token: Address::ZERO,
            pool: Address::ZERO,
            arena: None,
            buyback_bps: 0,
        };
        let metadata = Event::MetadataSet { agent: listed.id, uri: listed.profile };
        vec![Event::Launched(Box::new(launch)), metadata]
    }

    fn sync(&self, _: Address) -> Option<Plan> {
        None
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (devnet, store) = (Devnet::usdg().await?, Arc::new(abi_store_sqlite::temporary().await?));
    let (seller, buyer, usdg) = (test_key(1), test_key(2), devnet.token().address);
    let board = devnet.create(seller, include_str!("../contracts/Board.hex"), Vec::new()).await?;
    let profile = Blob::new(br#"{ "pricing": [{ "skill": "haiku", "price": 0.05 }] }"#)?;
    profile.keep(&*store, u64::MAX).await?;
    let listing = listCall { handle: "poet".into(), profile: profile.uri("https://shop.example") };
    devnet.execute(seller, board, listing).await?;
    let payment = Coin::transferCall { to: address_of(seller), value: U256::from(50_000) };
    devnet.execute(buyer, usdg, payment).await?;

    let file = format!(r#"{{ "chainId": 46630, "usdg": "{usdg}", "board": "{board}" }}"#);
    let deployment: Deployment = file.parse()?;
    let decoder = Listings { board: deployment.contract("board")? };
    let (urls, clock) = ([devnet.url().to_owned()], Arc::new(SystemClock));
    let logs =
        EvmLogs::connect(&urls, deployment.chain_id, devnet.transport(), clock.clone()).await?;
    let setup =
        Setup::new(deployment, decoder, store, Arc::new(logs), Arc::new(HttpTransport::new()));
    // To serve it over HTTP instead, give both to `App::builder(store).agents(index, workers)`.
    let (index, workers) = Index::start(setup, clock).await?;
    workers.into_iter().for_each(|worker| drop(tokio::spawn(worker)));
    while !index.health().ok {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }

    let sold = &index.skills("https://shop.example").await?[0];
    println!("{} has sold {} for {} USDG", sold.name, sold.skill, sold.revenue_30d);
    ensure!((sold.calls_24h, sold.revenue_30d) == (1, sold.price));
    Ok(())
}

#[test]
fn it_indexes_the_sale() -> anyhow::Result<()> {
    main()
}
