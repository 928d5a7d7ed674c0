//! What the stream says about each event.

use abi_core::{Address, Amount, StoreError, logs::Place};
use serde::Serialize;

use super::{Announcement, Index, calls, directory::Directory, view::View};
use crate::{
    Event,
    event::{ABI_POOL, Standing},
    records::{self, News},
    report::{Addr, Hash, Price, Tokens, Usdg, out_of_100},
};

/// A JSON object of these fields. `json!` would round their amounts.
macro_rules! object {
    ($($name:ident: $value:expr),+ $(,)?) => {{
        let fields = [$(format!(r#""{}":{}"#, stringify!($name), text(&$value))),+];
        format!("{{{}}}", fields.join(","))
    }};
}

fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("an answer has only strings for keys")
}

/// An answer of a read route, with the height that the stream adds.
fn in_block(answer: impl Serialize, block: u64) -> String {
    let mut object = text(&answer);
    object.pop();
    format!(r#"{object},"block":{block}}}"#)
}

impl Index {
    pub(super) async fn announce(
        &self,
        news: Vec<(u64, News)>,
        view: &View,
    ) -> Result<Vec<Announcement>, StoreError> {
        let (directory, abi_pool) =
            (&*view.directory, self.setup().deployment.contract("abiPool").ok());
        let mut announcements = Vec::with_capacity(news.len());
        for (id, news) in news {
            let (name, data) = match news {
                News::Reorg(block) => ("reorg", object! { block: block }),
                News::Call(call) => {
                    ("call", in_block(calls::shown(&call, directory), call.place.height))
                }
                News::Other(place, Event::Grant { agent, abi, reason_uri }) => {
                    let grant = records::Grant { place, agent, abi, reason_uri };
                    (
                        "grant",
                        in_block(self.explain(vec![grant], directory).await?.pop(), place.height),
                    )
                }
                News::Other(place, event) => describe(event, place, directory, abi_pool)
                    .ok_or(StoreError::Corrupt("event"))?,
            };
            announcements.push(Announcement { id, name, data });
        }
        Ok(announcements)
    }
}

/// An amount of either side of a pool.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Leg {
    Usdg(Usdg),
    Tokens(Tokens),
}

fn describe(
    event: Event,
    place: Place,
    directory: &Directory,
    abi_pool: Option<Address>,
) -> Option<(&'static str, String)> {
    let (tx, block, t) = (Hash(place.transaction), place.height, place.time);
    Some(match event {
        Event::Swap { agent, trader, is_buy, usdg, tokens, reserves } => {
            let (money, tokens) = (Leg::Usdg(usdg.into()), Leg::Tokens(tokens.into()));
            let (amount_in, amount_out) = if is_buy { (money, tokens) } else { (tokens, money) };
            let (ticker, pool) = match directory.get(agent) {
                Some(profile) => (Some(&*profile.ticker), Some(profile.record.launch.pool)),
                None => {
                    ((agent == ABI_POOL).then_some("ABI"), abi_pool.filter(|_| agent == ABI_POOL))
                }
            };
            let data = object! {
                agentId: agent, ticker: ticker, pool: pool.map(Addr), trader: Addr(trader),
                side: if is_buy { "buy" } else { "sell" }, usdgIn: is_buy,
                amountIn: amount_in, amountOut: amount_out, volumeUsdg: money,
                price: Price::from(reserves.price()), tx: tx, block: block, t: t,
            };
            ("swap", data)
        }
        Event::Buyback { agent, usdg, tokens } => {
            let data = object! {
                agentId: agent, ticker: directory.ticker(agent), usdgIn: Usdg::from(usdg),
                tokensBurned: Tokens::from(tokens), tx: tx, block: block, t: t,
            };
            ("buyback", data)
        }
        Event::AbiBuyback { usdg, eth, abi } => {
            let data = object! {
                usdgIn: Usdg::from(usdg), ethIn: Tokens::from(eth), abiOut: Tokens::from(abi),
                tx: tx, block: block, t: t,
            };
            ("abi.buyback", data)
        }
        Event::PonsHarvest { to_team, to_protocol } => {
            let data = object! {
                claimed: Tokens::from(Amount::saturating_add(to_team, to_protocol)),
                toTeam: Tokens::from(to_team), toProtocol: Tokens::from(to_protocol),
                tx: tx, block: block, t: t,
            };
            ("pons.harvest", data)
        }
        Event::EpochFinalized(epoch) => {
            let (ids, scores, rewards): (Vec<_>, Vec<_>, Vec<_>) = (epoch.standings.iter())
                .map(|&Standing { agent, score, reward }| {
                    (agent, out_of_100(score), Tokens::from(reward))
                })
                .collect();
            let data = object! {
                arenaId: epoch.arena, epoch: epoch.number, emitted: Tokens::from(epoch.emitted),
                agentIds: ids, scores: scores, rewards: rewards, tx: tx, block: block, t: t,
            };
            ("epoch.finalized", data)
        }
        Event::Launched(launch) => {
            let name = directory.get(launch.id).map_or(&*launch.name, |profile| &profile.name);
            let data = object! {
                agentId: launch.id, name: name, ticker: &launch.ticker, arenaId: launch.arena,
                operator: Addr(launch.operator), tx: tx, block: block, t: t,
            };
            ("agent.launched", data)
        }
        _ => return None,
    })
}
