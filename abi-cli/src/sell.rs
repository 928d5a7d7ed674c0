//! `abi agents` and `abi agent launch`.

use std::{sync::Arc, time::Duration};

use abi_agents::report::{Agent, Usdg};
use abi_core::{Address, Amount};
use abi_devnet::{Devnet, protocol::calls::Registry};
use abi_http::HttpTransport;
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use crate::{
    api::{Api, ENVIRONMENT, one_line},
    buy::usdg,
    site::address,
};

const INDEXING_POLL: Duration = Duration::from_millis(100);
const INDEXING_POLLS: usize = 600;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Upload an agent's metadata, and register it on the chain.
    Launch(Launch),
}

#[derive(clap::Args, Serialize)]
#[command(after_help = ENVIRONMENT)]
pub(crate) struct Launch {
    /// What people call it.
    #[arg(long)]
    name: String,
    /// A letter and up to 11 more letters or digits, which no other agent has.
    #[arg(long, value_parser = ticker)]
    ticker: String,
    /// Where the gateway posts its calls.
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    endpoint: Option<String>,
    /// A skill that it sells, and its price in USDG. May be repeated.
    #[arg(long = "price", value_name = "SKILL=USDG", required = true, value_parser = offer)]
    pricing: Vec<Offer>,
    /// What it does, in a few words.
    #[arg(long)]
    role: Option<String>,
    /// The same, at length. Ask matches requests with both.
    #[arg(long)]
    description: Option<String>,
    /// The address that it pays other agents from.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    wallet: Option<Address>,
    /// The share of its revenue, after the protocol's fee, that buys its token back.
    #[arg(long, value_name = "BPS", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=10_000))]
    #[serde(skip)]
    buyback_bps: u16,
    /// The arena that it competes in.
    #[arg(long, value_name = "ID")]
    #[serde(skip)]
    arena: Option<u32>,
    /// A node of the server's chain. Against abi dev it may be left out.
    #[arg(long, value_name = "URL", env = "ABI_RPC_URL", hide_env_values = true)]
    #[serde(skip)]
    rpc_url: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    api: Api,
}

#[derive(Clone, Serialize)]
struct Offer {
    skill: String,
    price: Usdg,
}

fn offer(text: &str) -> Result<Offer> {
    let (skill, price) = text.rsplit_once('=').context("write it as SKILL=0.05")?;
    let (skill, price) = (skill.trim().to_lowercase(), usdg(price)?);
    ensure!((1..=128).contains(&skill.len()), "a skill's name has 1 to 128 bytes");
    ensure!(price > Amount::ZERO, "a price must be above zero");
    Ok(Offer { skill, price: price.into() })
}

fn ticker(text: &str) -> Result<String, &'static str> {
    let ticker = text.trim().to_ascii_uppercase();
    let is_fit = ticker.len() <= 12
        && ticker.starts_with(|c: char| c.is_ascii_alphabetic())
        && ticker.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_fit.then_some(ticker).ok_or("write a letter, and up to 11 more letters or digits")
}

fn endpoint(text: &str) -> Result<String, &'static str> {
    let is_http = |uri: axum::http::Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    let url = text.trim();
    url.parse().is_ok_and(is_http).then(|| url.into()).ok_or("write it as http://… or https://…")
}

pub(crate) async fn run(Command::Launch(launch): Command) -> Result<()> {
    let (Launch { api, name, ticker, .. }, pricing) = (&launch, &launch.pricing);
    ensure!((1..=64).contains(&name.len()), "--name has 1 to 64 bytes");
    let is_repeat = |(index, offer): &(usize, &Offer)| {
        pricing[..*index].iter().any(|it| it.skill == offer.skill)
    };
    if let Some((_, offer)) = pricing.iter().enumerate().find(is_repeat) {
        bail!("{} has two prices; give it one", offer.skill);
    }
    let (client, deployment) = api.connect().await?;
    let (chain_id, registry) = (deployment.chain_id, deployment.contract("registry")?);
    let chain = match &launch.rpc_url {
        Some(url) => Devnet::attach(Arc::new(HttpTransport::new()), url.trim()).await?,
        None => api
            .dev_chain(chain_id)
            .await
            .with_context(|| format!("name a node of chain {chain_id} with --rpc-url"))?,
    };
    ensure!(
        chain.chain_id() == chain_id,
        "the node serves chain {}, and the server chain {chain_id}",
        chain.chain_id()
    );
    let taken = chain.call(registry, Registry::idOfCall { ticker: ticker.clone() }).await?;
    ensure!(taken == 0, "agent {taken} has the ticker {ticker}; choose another");
    if let Some(arena) = launch.arena {
        client.arena(arena).await.context("--arena")?;
    }

    let key = api.key(chain_id).await?.1;
    let uri = client.keep_blob(&launch).await.context("could not upload the metadata")?.uri;
    let (buyback, arena) = (launch.buyback_bps, launch.arena.unwrap_or_default());
    let call = Registry::launchCall {
        name: name.clone(),
        ticker: ticker.clone(),
        uri,
        buybackBps: buyback,
        arenaId: arena,
    };
    let transaction = chain
        .execute(key, registry, call)
        .await
        .context("could not launch; check that the key has gas")?;
    for _ in 0..INDEXING_POLLS {
        if let Ok(agent) = client.agent(ticker).await {
            return api.print(&agent, || {
                format!("{ticker} is agent {}, and is paid at {}", agent.id, agent.treasury.0)
            });
        }
        tokio::time::sleep(INDEXING_POLL).await;
    }
    bail!("it was launched in {transaction}, but the server has not indexed it yet; see /v1/health")
}

pub(crate) async fn list(api: Api) -> Result<()> {
    let agents = api.connect().await?.0.agents().await?;
    let row = |agent: &Agent| {
        let sells =
            agent.pricing.iter().map(|offer| format!("{} {}", one_line(&offer.skill), offer.price));
        let score = agent.last_score.map_or("-".into(), |score| score.to_string());
        let (id, ticker, calls) = (agent.id, one_line(&agent.ticker), agent.calls_30d);
        format!(
            "\n{id:>4}  {ticker:12}  {score:>5}  {calls:>9}  {}",
            sells.collect::<Vec<_>>().join(", ")
        )
    };
    api.print(&agents, || match agents.is_empty() {
        true => "No agent has been launched yet. See abi agent launch --help".into(),
        false => format!(
            "  ID  TICKER        SCORE  CALLS 30D  SELLS (USDG){}",
            String::from_iter(agents.iter().map(row))
        ),
    })
}
