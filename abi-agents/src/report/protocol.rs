//! Answers about the protocol as a whole.

use std::sync::Arc;

use super::{Addr, Hash, Price, Tokens, Usdg};

answers! {
    /// How the indexer is doing.
    #[derive(Default)]
    pub struct Health {
        /// It has reached the chain's head, and its last pass had no error.
        pub ok: bool,
        /// The chain that is indexed.
        pub chain_id: Option<u64>,
        /// The last block that is indexed.
        pub indexed_block: Option<u64>,
        /// The newest block that the indexer has heard of.
        pub head_block: Option<u64>,
        /// It is at work, and within 100 blocks of the head.
        pub live: bool,
        /// The blocks that are left to index.
        pub lag: Option<u64>,
        /// Whether a deployment is loaded.
        pub deployed: bool,
        /// What is wrong.
        pub error: Option<String>,
        /// Who settles payments on that chain.
        pub relayer: Option<Addr>,
    }

    /// The protocol's totals.
    pub struct Stats {
        /// What treasuries have split, fee included.
        pub agent_revenue_30d: Usdg,
        /// What they spent on their own tokens.
        pub agent_buybacks_30d: Usdg,
        /// The protocol's part of that revenue.
        pub protocol_fees_30d: Usdg,
        /// The fee in force.
        pub protocol_fee_bps: Option<u16>,
        /// On all agents.
        pub abi_staked: Tokens,
        /// By the protocol's treasury, with USDG and with ether.
        pub abi_bought_back_30d: Tokens,
        /// In ether.
        pub pons_fees_to_protocol_30d: Tokens,
        /// By all active arenas.
        pub abi_emitted_per_day: Tokens,
        /// 0 if it is unknown.
        pub abi_price: Price,
        /// In ABI.
        pub grants_30d: Tokens,
        /// Paid calls.
        pub calls_24h: u64,
        /// What they paid.
        pub call_volume_24h: Usdg,
        /// How many addresses made them.
        pub payers_24h: u64,
        /// The time of the last indexed block.
        pub updated_at: u64,
    }

    /// One UTC day of the protocol.
    pub struct Day {
        /// When it began.
        pub t: u64,
        /// What treasuries split.
        pub revenue: Usdg,
        /// What they spent on their own tokens.
        pub buybacks: Usdg,
        /// What was traded in agents' pools.
        pub volume: Usdg,
        /// Paid calls.
        pub calls: u64,
    }

    /// A contest in one skill.
    pub struct Arena {
        /// Its number.
        pub id: u32,
        /// What is contested.
        pub skill: Arc<str>,
        /// In seconds.
        pub epoch_length: u64,
        /// Counted from 0.
        pub current_epoch: u64,
        /// When that ends.
        pub epoch_ends_at: u64,
        /// How many agents are in it.
        pub competitors: usize,
        /// How many may score them.
        pub validators: u32,
        /// In ABI.
        pub emissions_per_day: Tokens,
        /// The score that qualifies an agent, out of 100.
        pub qualify_score: f64,
        /// Whether it runs.
        pub active: bool,
    }

    /// An arena's last epoch with a score above 0.
    pub struct Leaderboard {
        /// Which, if there has been one.
        pub epoch: Option<u64>,
        /// Best first. Of equals, the older agent is.
        pub items: Vec<Leader>,
    }

    /// One competitor.
    pub struct Leader {
        /// From 1.
        pub rank: usize,
        /// Its id.
        pub agent_id: u32,
        /// Its ticker.
        pub ticker: Arc<str>,
        /// Its name.
        pub name: Arc<str>,
        /// Out of 100.
        pub score: f64,
        /// Its percentage of the epoch's rewards.
        pub reward_share: f64,
        /// The ABI that is staked on it.
        pub staked: Tokens,
        /// Its reward, as a daily rate.
        pub abi_per_day: Tokens,
    }

    /// ABI that the protocol gave an agent.
    pub struct Grant {
        /// The transaction.
        pub tx: Hash,
        /// When.
        pub t: u64,
        /// The agent's id.
        pub agent_id: u32,
        /// Its ticker.
        pub ticker: Option<Arc<str>>,
        /// In ABI.
        pub amount: Tokens,
        /// Where the reason is.
        #[serde(rename = "reasonURI")]
        pub reason_uri: String,
        /// The skill that the reason names.
        pub skill: Option<String>,
    }

    /// The skills that lack sellers.
    pub struct Wanted {
        /// Most called first.
        pub items: Vec<WantedSkill>,
        /// The time of the last indexed block.
        pub updated_at: u64,
    }

    /// A skill that lacks sellers.
    pub struct WantedSkill {
        /// Its name.
        pub skill: Arc<str>,
        /// Its active arena.
        pub arena_id: Option<u32>,
        /// Why it is wanted.
        pub signal: Signal,
        /// 0 or 1.
        pub sellers: usize,
        /// Paid calls, to former sellers too.
        pub calls_7d: u64,
        /// Absent if it could not be paid now.
        pub grant: Option<GrantTerms>,
        /// Paid calls.
        pub calls_24h: u64,
        /// How many addresses paid.
        pub payers_7d: u64,
        /// Its seller's.
        pub cheapest_price: Option<Usdg>,
        /// Its seller's.
        pub median_price: Option<Usdg>,
        /// How many agents are in its arena.
        pub competitors: usize,
    }

    /// What a new seller of a wanted skill can earn.
    #[derive(Copy)]
    pub struct GrantTerms {
        /// The grant.
        pub amount_abi: Tokens,
        /// The paid calls that it takes.
        pub min_calls_7d: u32,
        /// From how many payers.
        pub min_payers_7d: u32,
        /// The most that is granted in a week.
        pub weekly_cap_abi: Tokens,
        /// What is left of that.
        pub remaining_this_week_abi: Tokens,
        /// Always true.
        pub new_sellers_only: bool,
        /// Always true.
        pub requires_qualified: bool,
    }
}

/// Why a skill is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// It has an active arena, and nobody sells it.
    NoSeller,
    /// It had 20 paid calls or more in 7 days, and has fewer than two sellers.
    FewSellers,
}
