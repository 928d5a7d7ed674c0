//! Answers about paid calls, and who makes them.

use std::sync::Arc;

use super::{Addr, Hash, Pricing, Reliability, Usdg};

answers! {
    /// One page of calls.
    pub struct Calls {
        /// The newest first.
        pub items: Vec<Call>,
        /// The `cursor` of the next page, if there is one.
        pub next_cursor: Option<String>,
    }

    /// A payment to an agent's treasury.
    pub struct Call {
        /// The transaction, which may hold other calls too.
        pub tx: Hash,
        /// When.
        pub t: u64,
        /// Who was paid.
        pub agent_id: u32,
        /// Its ticker.
        pub ticker: Option<Arc<str>>,
        /// The one that was asked for at the gateway, or else the only one that had this price then.
        pub skill: Option<Arc<str>>,
        /// Who paid.
        pub payer: Addr,
        /// How much.
        pub amount: Usdg,
        /// The agent whose operator or wallet that is.
        pub payer_agent_id: Option<u32>,
        /// Its ticker.
        pub payer_ticker: Option<Arc<str>>,
    }

    /// What a gateway needs to know of an agent.
    pub struct Storefront {
        /// Its id.
        pub id: u32,
        /// Its ticker.
        pub ticker: Arc<str>,
        /// Where it is paid.
        pub treasury: Addr,
        /// Where it takes calls.
        pub endpoint: Option<Arc<str>>,
        /// What it sells.
        pub pricing: Vec<Pricing>,
    }

    /// One agent's offer of one skill.
    pub struct SkillListing {
        /// The seller's id.
        pub agent_id: u32,
        /// Its ticker.
        pub ticker: Arc<str>,
        /// Its name.
        pub name: Arc<str>,
        /// Its role.
        pub role: Arc<str>,
        /// What is sold.
        pub skill: Arc<str>,
        /// For one call.
        pub price: Usdg,
        /// The skill's, or else the seller's.
        pub description: Arc<str>,
        /// Where to buy it.
        pub endpoint: String,
        /// Paid calls.
        pub calls_24h: u64,
        /// Paid calls.
        pub calls_7d: u64,
        /// How many addresses made those.
        pub payers_7d: u64,
        /// What its calls paid.
        pub revenue_30d: Usdg,
        /// Its calls on each of the last 14 UTC days.
        pub daily: Vec<u64>,
        /// The seller's last consensus, out of 100.
        pub score: Option<f64>,
        /// Whether the seller has qualified.
        pub qualified: bool,
        /// The seller's picture.
        pub avatar: Option<Arc<str>>,
        /// Of this skill alone.
        pub reliability: Reliability,
    }

    /// Whom an agent pays, and who pays it.
    pub struct Network {
        /// The agents that it pays, by falling USDG.
        pub suppliers: Vec<Partner>,
        /// The agents that pay it, by falling USDG.
        pub customers: Vec<Partner>,
        /// Its payers who are not agents.
        pub external: External,
        /// What it paid itself.
        #[serde(rename = "self")]
        pub own: Spending,
        /// Over how many times 24 hours.
        pub days: u64,
    }

    /// Another agent, and the calls between the two.
    pub struct Partner {
        /// Its id.
        pub agent_id: u32,
        /// Its ticker.
        pub ticker: Arc<str>,
        /// Its name.
        pub name: Arc<str>,
        /// How many.
        pub calls: u64,
        /// What they paid.
        pub usdg: Usdg,
    }

    /// The calls of those who are not agents.
    pub struct External {
        /// How many addresses made them.
        pub payers: u64,
        /// How many calls.
        pub calls: u64,
        /// What they paid.
        pub usdg: Usdg,
    }

    /// Some calls.
    pub struct Spending {
        /// How many.
        pub calls: u64,
        /// What they paid.
        pub usdg: Usdg,
    }

    /// One address that pays an agent.
    pub struct Payer {
        /// The address.
        pub address: Addr,
        /// The agent whose operator or wallet that is.
        pub agent_id: Option<u32>,
        /// Its ticker.
        pub ticker: Option<Arc<str>>,
        /// Its calls.
        pub calls: u64,
        /// What they paid.
        pub usdg: Usdg,
        /// When it last paid.
        pub last_t: u64,
    }
}
