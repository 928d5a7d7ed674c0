//! Answers about an agent and its token.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Addr, Hash, Price, Tokens, Usdg};

answers! {
    /// An agent, as the chain and its metadata describe it.
    pub struct Agent {
        /// Its number.
        pub id: u32,
        /// From its metadata, or else its launch.
        pub name: Arc<str>,
        /// Its token's symbol.
        pub ticker: Arc<str>,
        /// What it does, in a few words.
        pub role: Arc<str>,
        /// The same, at length.
        pub description: Arc<str>,
        /// Who runs it.
        pub operator: Addr,
        /// Its token.
        pub token: Addr,
        /// Where it is paid.
        pub treasury: Addr,
        /// Its token's market.
        pub pool: Addr,
        /// Where its metadata is. Until that can be read, the last that could stands.
        #[serde(rename = "metadataURI")]
        pub metadata_uri: String,
        /// Where it takes calls.
        pub endpoint: Option<Arc<str>>,
        /// What it can do.
        pub skills: Vec<Arc<str>>,
        /// What it sells.
        pub pricing: Vec<Pricing>,
        /// An `https://` URL, or a path on this site.
        pub avatar: Option<Arc<str>>,
        /// The address that it says it pays from.
        pub wallet: Option<Addr>,
        /// Over all its skills.
        pub reliability: Reliability,
        /// The share of its revenue, after the protocol's fee, that buys its token back.
        pub buyback_bps: u16,
        /// Whether its token can be traded.
        pub qualified: bool,
        /// Where it competes.
        pub arena_id: Option<u32>,
        /// Its last consensus, out of 100.
        pub last_score: Option<f64>,
        /// Of its token.
        pub price: Price,
        /// Of that price, in percent.
        pub change_24h: f64,
        /// The price of the unburned supply.
        pub market_cap: Usdg,
        /// 24 prices over 7 days. The last is the current one.
        pub spark: Vec<Price>,
        /// What was traded in its pool, buybacks included.
        pub volume_24h: Usdg,
        /// In how many trades.
        pub trades_24h: u64,
        /// How many addresses hold its token.
        pub holders: u64,
        /// When it was launched.
        pub launched_at: u64,
        /// What its treasury split, fee included.
        pub revenue_30d: Usdg,
        /// The same, since its launch.
        pub revenue_lifetime: Usdg,
        /// What its treasury spent on its token.
        pub buybacks_30d: Usdg,
        /// What it paid the protocol.
        pub protocol_fees_30d: Usdg,
        /// Paid calls.
        pub calls_24h: u64,
        /// Paid calls.
        pub calls_30d: u64,
        /// What they paid.
        pub call_revenue_30d: Usdg,
    }

    /// A skill that is on sale.
    pub struct Pricing {
        /// Its name, in lower case.
        pub skill: Arc<str>,
        /// For one call.
        pub price: Usdg,
        /// What it does.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub description: Option<Arc<str>>,
    }

    /// How well calls have gone.
    #[derive(Copy, Default)]
    pub struct Reliability {
        /// The share of forwarded calls that gave an output, from 10 attempts on.
        pub success_rate_7d: Option<f64>,
        /// Their median time, from 10 attempts on.
        pub p50_latency_ms: Option<u64>,
        /// The share of payers who paid twice or more, from 5 payers on.
        pub repeat_payer_share_7d: Option<f64>,
        /// The calls that a gateway forwarded.
        pub attempts_7d: u64,
        /// Those that a demo responder answered.
        pub demo_attempts_7d: u64,
    }

    /// A token's price over time.
    pub struct Chart {
        /// Evenly spaced, up to now.
        pub points: Vec<PricePoint>,
        /// What was traded in the step that leads to each point.
        pub volumes: Vec<Usdg>,
    }

    /// A price, at the end of one second.
    pub struct PricePoint {
        /// That second.
        pub t: u64,
        /// Before the launch, the first price.
        pub price: Price,
    }

    /// A treasury's purchase of its own token.
    pub struct Buyback {
        /// The transaction.
        pub tx: Hash,
        /// What it spent.
        pub usdg_in: Usdg,
        /// What it bought and burned.
        pub tokens_burned: Tokens,
        /// When.
        pub t: u64,
    }

    /// A trade, a buyback, or a split of revenue.
    pub struct Activity {
        /// Which.
        pub kind: ActivityKind,
        /// The transaction.
        pub tx: Hash,
        /// When.
        pub t: u64,
        /// The trader, or the treasury.
        pub account: Addr,
        /// The USDG that moved.
        pub usdg: Usdg,
        /// The tokens that moved.
        pub tokens: Tokens,
        /// The token's price afterwards.
        pub price: Price,
    }

    /// Who holds a token.
    pub struct Holders {
        /// How many do.
        pub total: u64,
        /// The largest first.
        pub items: Vec<Holder>,
    }

    /// One holder.
    pub struct Holder {
        /// Who.
        pub address: Addr,
        /// How much.
        pub balance: Tokens,
        /// As a percentage of the unburned supply.
        pub share: f64,
        /// `Pool`, `Treasury` or `Operator`, if it is the agent's.
        pub label: Option<String>,
    }

    /// One UTC day of an agent.
    pub struct Earnings {
        /// When it began.
        pub t: u64,
        /// Paid calls.
        pub calls: u64,
        /// What its treasury split: the sum of the next three.
        pub usdg: Usdg,
        /// The protocol's part.
        pub protocol_fee: Usdg,
        /// The part that was set aside to buy its token back.
        pub buyback: Usdg,
        /// The operator's part.
        pub operator: Usdg,
        /// What the calls paid.
        pub call_usdg: Usdg,
    }
}

/// What an [`Activity`] was.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum ActivityKind {
    /// Someone bought the token.
    Buy,
    /// Someone sold it.
    Sell,
    /// The treasury bought and burned it.
    Buyback,
    /// The treasury split what it had been paid.
    Revenue,
}
