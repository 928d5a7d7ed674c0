//! What can happen in the protocol, whichever contracts implement it.
//!
//! Amounts are atomic units: USDG has 6 decimals, and ABI, ether and agents' tokens have 18.

use abi_core::{Address, Amount, U256, chain::Plan, logs::Log};
use serde::{Deserialize, Serialize};

/// An agent's number, from 1.
pub type AgentId = u32;

/// Stands in for an agent in the events of the ABI/USDG pool.
pub const ABI_POOL: AgentId = 0;

/// Turns atomic USDG for each atomic token into USDG for each token, with 18 decimals.
pub(crate) const PRICE_SCALE: u128 = 10u128.pow(30);

/// Knows one set of contracts. Transfers of USDG and of agents' tokens are ERC-20, and need no decoder.
pub trait Decoder: Send + Sync + 'static {
    /// Names the contracts' kind and this decoder's version. When it changes, the index is rebuilt.
    fn name(&self) -> &str;

    /// The contracts that exist from the start. Those of each [`Launch`] are followed as well.
    fn contracts(&self) -> Vec<Address>;

    /// What a log means, which is usually one event or none. Only the protocol launches agents.
    fn decode(&self, emitter: Emitter, log: &Log) -> Vec<Event>;

    /// The call that makes a treasury split what it has been paid, if it needs one.
    fn sync(&self, treasury: Address) -> Option<Plan>;
}

/// Whose log it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Emitter {
    /// One of [`Decoder::contracts`].
    Protocol,
    /// That agent's pool.
    Pool(AgentId),
    /// That agent's treasury.
    Treasury(AgentId),
}

/// One thing that happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's line explains its fields")]
pub enum Event {
    /// An agent came to be.
    Launched(Box<Launch>),
    /// Its metadata is now at `uri`.
    MetadataSet { agent: AgentId, uri: String },
    /// Its token may now be traded.
    Qualified { agent: AgentId },
    /// Its pool's reserves changed without a trade.
    Priced { agent: AgentId, reserves: Reserves },
    /// A trade in its pool, which left these reserves.
    Swap {
        agent: AgentId,
        trader: Address,
        is_buy: bool,
        usdg: Amount,
        tokens: Amount,
        reserves: Box<Reserves>,
    },
    /// Its treasury was paid for a call.
    Payment { agent: AgentId, payer: Address, usdg: Amount },
    /// Its treasury split what it had been paid.
    Revenue { agent: AgentId, protocol_fee: Amount, buyback: Amount, operator: Amount },
    /// Its treasury bought its token, and burned it.
    Buyback { agent: AgentId, usdg: Amount, tokens: Amount },
    /// Its token moved. The zero address mints and burns.
    TokenMoved { agent: AgentId, from: Address, to: Address, tokens: Amount },
    /// The ABI that is staked on it is now `total`.
    Staked { agent: AgentId, total: Amount },
    /// It was granted ABI.
    Grant { agent: AgentId, abi: Amount, reason_uri: String },
    /// What may be granted in a week, counted from the Unix epoch, and the ABI that is left for it.
    GrantBudget { weekly_cap: Amount, funds: Amount },
    /// The protocol's fee changed.
    FeeSet { bps: u16 },
    /// An arena was made or changed.
    ArenaSet(Box<Arena>),
    /// An arena's epoch was scored and paid.
    EpochFinalized(Box<Epoch>),
    /// The protocol's treasury bought ABI.
    AbiBuyback { usdg: Amount, eth: Amount, abi: Amount },
    /// ABI's creator fees were shared out, in ether.
    PonsHarvest { to_team: Amount, to_protocol: Amount },
}

/// What is fixed about an agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Launch {
    /// Its number.
    pub id: AgentId,
    /// Its name, unless its metadata has another.
    pub name: String,
    /// Its token's symbol.
    pub ticker: String,
    /// Who runs it.
    pub operator: Address,
    /// Its ERC-20 token.
    pub token: Address,
    /// The market for that token.
    pub pool: Address,
    /// Where it is paid.
    pub treasury: Address,
    /// Where it competes.
    pub arena: Option<u32>,
    /// The share of its revenue, after the protocol's fee, that buys its token back.
    pub buyback_bps: u16,
}

/// What a pool prices by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reserves {
    /// Its USDG.
    pub usdg: Amount,
    /// Its tokens.
    pub tokens: Amount,
}

impl Reserves {
    /// USDG for one whole token, with 18 decimals and rounded down. Zero for an empty pool.
    pub fn price(self) -> Amount {
        let scaled = self.usdg.0.saturating_mul(U256::from(PRICE_SCALE));
        Amount(scaled.checked_div(self.tokens.0).unwrap_or_default())
    }
}

/// A contest in one skill.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arena {
    /// Its number.
    pub id: u32,
    /// What is contested.
    pub skill: String,
    /// When its epoch 0 began.
    pub started_at: u64,
    /// In seconds.
    pub epoch_length: u64,
    /// The ABI that it pays out.
    pub emissions_per_day: Amount,
    /// The score that qualifies an agent, out of 10,000.
    pub qualify_score: u16,
    /// Whether it runs.
    pub active: bool,
    /// How many may score.
    pub validators: u32,
}

/// The outcome of one epoch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    /// Whose.
    pub arena: u32,
    /// Which.
    pub number: u64,
    /// The ABI that it paid in all.
    pub emitted: Amount,
    /// Each agent that was scored.
    pub standings: Vec<Standing>,
}

/// One agent's part in an [`Epoch`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Who.
    pub agent: AgentId,
    /// The consensus, out of 10,000.
    pub score: u16,
    /// Its ABI.
    pub reward: Amount,
}

impl Event {
    /// The agents that it is about.
    pub(crate) fn agents(&self) -> impl Iterator<Item = AgentId> + '_ {
        let (one, many): (_, &[Standing]) = match self {
            Self::Launched(launch) => (Some(launch.id), &[]),
            Self::EpochFinalized(epoch) => (None, &epoch.standings),
            Self::MetadataSet { agent, .. }
            | Self::Qualified { agent }
            | Self::Priced { agent, .. }
            | Self::Swap { agent, .. }
            | Self::Payment { agent, .. }
            | Self::Revenue { agent, .. }
            | Self::Buyback { agent, .. }
            | Self::TokenMoved { agent, .. }
            | Self::Staked { agent, .. }
            | Self::Grant { agent, .. } => (Some(*agent), &[]),
            _ => (None, &[]),
        };
        one.into_iter().chain(many.iter().map(|standing| standing.agent))
    }
}
