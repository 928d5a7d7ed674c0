//! Purchases, each of which pays a seller and the fee.

use std::{collections::HashMap, net::SocketAddr, rc::Rc, time::Duration};

use alloy_primitives::{Address, B256};
use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    listings::{self, Scans},
    request::QUOTE,
    sellers::{ORIGINS, Sellers},
};
use crate::{
    accounts::{self, Account, PAYERS},
    agents::server::Reader,
    chain::Chain,
    client::{Client, Operation, Route},
    load::{self, Supply, Tally},
    options::Options,
    paths::Paths,
    payments::Signer,
    peer,
    phases::WARM_UP,
    process::cpu_time,
    proxy::{Proxy, RPC_DELAY},
    server::Server,
};

const TARGET: f64 = 2.0;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Leg {
    pay_to: Address,
    amount: String,
    nonce: B256,
}

/// A quote with both legs signed.
#[derive(Clone)]
struct Order {
    body: String,
    /// What the seller's listing asks, and to whom.
    price: u64,
    seller: Address,
}

async fn order(
    reader: &mut Reader,
    signer: &Signer,
    payer: &Account,
    resource: &Value,
) -> Result<Order> {
    let wanted = json!({ "resource_id": resource["resource_id"] }).to_string();
    let quote: Value = serde_json::from_slice(reader.post(QUOTE, &wanted).await?)?;
    let sign = |name: &str| {
        let leg = Leg::deserialize(&quote["payment_requirements"]["extra"]["legs"][name])?;
        signer.payload(payer, leg.pay_to, leg.amount.parse()?, leg.nonce)
    };
    let legs = json!({ "seller": sign("seller")?, "fee": sign("fee")? });
    Ok(Order {
        body: json!({ "intent_id": quote["intent_id"], "payment": { "legs": legs } }).to_string(),
        price: resource["pricing"]["seller_price_atomic"].as_str().context("no price")?.parse()?,
        seller: Address::deserialize(&resource["payout_address"])?,
    })
}

/// The payers take turns, and so do the listings.
async fn orders(address: SocketAddr, count: usize) -> Result<Vec<Order>> {
    let page = Reader::connect(address).await?.json("/api/v1/resources?limit=100").await?;
    let (signer, payers) = (Signer::new()?, accounts::payers(PAYERS));
    let of_payer = async |payer: usize| {
        let (mut reader, mut orders) = (Reader::connect(address).await?, Vec::new());
        for number in (payer..count).step_by(PAYERS) {
            let resource = &page["resources"][number % ORIGINS];
            orders.push(order(&mut reader, &signer, &payers[payer], resource).await?);
        }
        anyhow::Ok(orders)
    };
    let all = try_join_all((0..PAYERS).map(of_payer)).await?;
    Ok((0..count).map(|number| all[number % PAYERS][number / PAYERS].clone()).collect())
}

/// Every purchase must succeed, so that the balances can be known to the unit.
async fn buy(
    address: SocketAddr,
    supply: &Rc<Supply>,
    clients: u16,
    duration: Duration,
) -> Result<Tally> {
    let (route, mut connections) =
        (Route { address, prefix: "/api/v1", operation: Operation::Purchase }, Vec::new());
    for _ in 0..clients {
        connections.push(Client::connect(route).await?);
    }
    let tally = load::run(connections, supply, duration).await;
    if let Some(error) = &tally.first_error {
        bail!("{} of {} purchases failed; the first: {error}", tally.errors(), tally.sent);
    }
    Ok(tally)
}

async fn audit(chain: &Chain, bought: &[Order]) -> Result<()> {
    let (mut owed, fees) = (HashMap::<_, u64>::new(), super::fees().address);
    for Order { price, seller, .. } in bought {
        *owed.entry(*seller).or_default() += price;
        *owed.entry(fees).or_default() += price.div_ceil(200);
    }
    for (account, amount) in owed {
        let held = u64::try_from(chain.devnet.balance(account).await?)?;
        ensure!(held == amount, "{account} holds {held}, and the purchases give it {amount}");
    }
    Ok(())
}

/// Purchases a second, from the first request to the last answer.
async fn trial(
    paths: &Paths,
    server: Server,
    sellers: &Sellers,
    clients: u16,
    duration: Duration,
) -> Result<f64> {
    let chain = Chain::start(paths).await?;
    // Or the chain would seem to finalize at once while it is young.
    chain.devnet.mine(abi_devnet::FINALITY_DEPTH).await?;
    let proxy = Proxy::start(chain.anvil.address, RPC_DELAY)?;
    let data = listings::store(paths, server, false, sellers, ORIGINS, Scans::Done).await?;
    let process = super::serve(paths, server, proxy.address, data.path()).await?;
    let orders = orders(process.address, peer::supplied(WARM_UP + duration)).await?;
    let supply = Rc::new(Supply::new(orders.iter().map(|it| it.body.clone()).collect()));
    let warm_up = buy(process.address, &supply, clients, WARM_UP).await?;

    let cpu = || {
        anyhow::Ok([process.cpu_time()?, chain.anvil.cpu_time()?, cpu_time(std::process::id())?])
    };
    let (first_block, before) = (chain.height().await? + 1, cpu()?);
    let tally = buy(process.address, &supply, clients, duration).await?;
    let (after, count) = (cpu()?, tally.successes);
    ensure!(count > 0, "the warm-up spent every order");
    audit(&chain, &orders[..(warm_up.successes + count) as usize]).await?;

    let [own, anvil, harness] =
        [0, 1, 2].map(|index| (after[index] - before[index]).as_micros() / u128::from(count));
    let (gas, memory) = (chain.gas_used_from(first_block).await? / count, process.peak_memory()?);
    eprintln!(
        "{server}: {count} purchases in {:.1?}, {:.0}/s; {gas} gas and µs of CPU each: {own}, anvil {anvil}, harness {harness}; {memory:.0} MB",
        tally.elapsed,
        tally.rate()
    );
    Ok(tally.rate())
}

pub(crate) async fn run(paths: Paths, options: &Options) -> Result<()> {
    let sellers = Sellers::start(ORIGINS)?;
    let trial = async |paths: &Paths, server, clients| {
        trial(paths, server, &sellers, clients, options.duration()).await
    };
    peer::compare(paths, options, "two-leg purchases", TARGET, trial).await
}
