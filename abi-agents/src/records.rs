//! The index's tables.
//!
//! Those that follow from the chain alone are undone by a reorg. What comes from elsewhere, such as
//! metadata, is kept apart and joined when it is read, so that it never matters when it arrived.

use std::sync::Arc;

use abi_core::{
    Address, Amount, B256, U256,
    logs::{Header, Place},
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    AgentId, Event,
    event::{Arena, Epoch, Launch},
    metadata::Metadata,
    report::ActivityKind,
    table::Table,
};

/// Raise it with any change to what is stored, and each index is rebuilt from its chain.
pub(crate) const LAYOUT: u64 = 1;

pub(crate) const HEAD: Table<(), Head> = Table::new(0);
/// By the version that made them.
pub(crate) const JOURNAL: Table<u64, Touched> = Table::new(1);
/// By the height that a revision reached, while that is not final.
pub(crate) const UNDO: Table<u64, Undo> = Table::new(2);
/// By their id in the stream.
pub(crate) const NEWS: Table<u64, News> = Table::new(3);
/// By when they are due, and their document's id.
pub(crate) const UNFETCHED: Table<(u64, B256), Fetch> = Table::new(4);
/// The hash of what each metadata document that could be read held.
pub(crate) const CONTENTS: Table<B256, B256> = Table::new(7);
/// By that hash, so that pointing to one document again and again fills no disk.
pub(crate) const METADATA: Table<B256, Metadata> = Table::new(5);
/// The skill that a grant's reason names.
pub(crate) const REASONS: Table<B256, String> = Table::new(6);

// The rest follow from the chain, and from what gateways knew before each payment was sent.

pub(crate) const AGENTS: Table<AgentId, Agent> = Table::new(16);
/// Each agent's metadata URIs, numbered from 1.
pub(crate) const EDITIONS: Table<(AgentId, u32), Edition> = Table::new(17);
pub(crate) const ARENAS: Table<u32, Arena> = Table::new(18);
/// Each arena's last epoch with a score above 0.
pub(crate) const EPOCHS: Table<u32, Epoch> = Table::new(19);
/// For each second in which a series changed, its totals before that second. At [`NOW`], its
/// current ones. So the first row from any time on holds the totals up to that time.
pub(crate) const TOTALS: Table<(Series, u64), Totals> = Table::new(20);
/// The numbers of the calls in each list, in runs that are keyed by their first.
pub(crate) const LISTS: Table<(List, u64), Vec<u64>> = Table::new(21);
/// By agent, UTC day and payer.
pub(crate) const PAID_TO: Table<(AgentId, (u32, Address)), Tally> = Table::new(22);
/// The same, by payer, UTC day and agent.
pub(crate) const PAID_BY: Table<(Address, (u32, AgentId)), Tally> = Table::new(23);
pub(crate) const BALANCES: Table<(AgentId, Address), Amount> = Table::new(24);
pub(crate) const HOLDERS: Table<(AgentId, (Amount, Address)), ()> = Table::new(25);
/// These three are keyed by [`Protocol::events`].
pub(crate) const ACTIVITY: Table<(AgentId, u64), Activity> = Table::new(26);
pub(crate) const BUYBACKS: Table<(AgentId, u64), Activity> = Table::new(27);
/// Each is there under its agent, and under [`ANY_AGENT`].
pub(crate) const GRANTS: Table<(AgentId, u64), Grant> = Table::new(28);
/// Numbered from 0, in the chain's order.
pub(crate) const CALLS: Table<u64, Call> = Table::new(29);

/// Only this many of an agent's editions count. Calls under earlier ones have no skill.
pub(crate) const MAX_EDITIONS: u32 = 100;

pub(crate) const NOW: u64 = u64::MAX;
pub(crate) const ANY_AGENT: AgentId = 0;
pub(crate) const ANY_PAYER: Address = Address::ZERO;

/// The calls of one payer to one agent, either of which may be any.
pub(crate) type List = (Address, AgentId);

/// An agent, and for its calls at one price, an edition of its metadata and that price.
pub(crate) type Series = (AgentId, (u32, Amount));

/// The protocol as a whole. No call has this price.
pub(crate) const WHOLE: Series = (0, (u32::MAX, Amount::ZERO));

/// All that an agent does. No call has this price.
pub(crate) fn series_of(agent: AgentId) -> Series {
    (agent, (0, Amount::ZERO))
}

/// An agent's calls that asked for this skill at a gateway.
pub(crate) fn requests_for(agent: AgentId, skill: &str) -> Series {
    (agent, (u32::MAX, Amount(U256::from_be_slice(&abi_core::digest([skill.as_bytes()])[..16]))))
}

/// Counted from the Unix epoch.
pub(crate) fn day_of(time: u64) -> u32 {
    (time / crate::DAY).try_into().unwrap_or(u32::MAX)
}

/// How far the index has come.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) stamp: Stamp,
    pub(crate) protocol: Protocol,
    pub(crate) progress: Progress,
}

/// What every layout's head begins with, so that its counters outlive a rebuild.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// Of the set-up that is indexed. Zero while an old index is being removed.
    pub(crate) identity: B256,
    /// One more with each revision.
    pub(crate) version: u64,
    /// The last version that took anything back.
    pub(crate) rewound_at: u64,
    /// The id of the newest event in the stream.
    pub(crate) announced: u64,
}

/// The part of the head that follows from the chain.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Protocol {
    /// The last block that is indexed.
    pub(crate) cursor: Option<Header>,
    pub(crate) events: u64,
    pub(crate) calls: u64,
    pub(crate) fee_bps: Option<u16>,
    pub(crate) staked: Amount,
    pub(crate) weekly_grant_cap: Amount,
    pub(crate) grant_funds: Amount,
}

/// How the indexer is doing, for replicas that do not run it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) chain_height: Option<u64>,
    /// Whether it has ever reached the head.
    pub(crate) has_caught_up: bool,
    /// Why the last pass failed, in words that anyone may read.
    pub(crate) error: Option<String>,
    /// The second of the last revision, by the indexer's clock.
    pub(crate) written_at: u64,
}

/// What one revision changed, so that readers need read nothing else again.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Touched {
    /// Agents that changed in any way.
    pub(crate) agents: Vec<AgentId>,
    /// Those whose record did.
    pub(crate) profiles: Vec<AgentId>,
    /// Those whose metadata has been fetched.
    pub(crate) documented: Vec<AgentId>,
    pub(crate) arenas: bool,
}

/// What a revision replaced.
#[derive(Serialize, Deserialize)]
pub(crate) struct Undo {
    pub(crate) protocol: Protocol,
    pub(crate) entries: Vec<(Bytes, Option<Bytes>)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum News {
    Call(Call),
    Other(Place, Event),
    /// Everything from this height on was taken back.
    Reorg(u64),
}

/// A document that is still to be read.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub(crate) uri: String,
    /// Whose metadata it is, and which edition. With none, it is a grant's reason.
    pub(crate) subject: Option<(AgentId, u32)>,
    pub(crate) failures: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Agent {
    pub(crate) launch: Launch,
    pub(crate) launched_at: u64,
    pub(crate) editions: u32,
    pub(crate) metadata_uri: String,
    pub(crate) qualified: bool,
    pub(crate) last_score: Option<u16>,
    pub(crate) staked: Amount,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub(crate) document: B256,
    pub(crate) since: u64,
    /// Counts the events before it.
    pub(crate) sequence: u64,
}

/// Sums since the start, and then some current values.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(crate) calls: u64,
    pub(crate) call_usdg: Amount,
    pub(crate) protocol_fee: Amount,
    pub(crate) set_aside: Amount,
    pub(crate) operator: Amount,
    pub(crate) buybacks: Amount,
    pub(crate) trades: u64,
    pub(crate) volume: Amount,
    pub(crate) abi_bought: Amount,
    pub(crate) pons_fees: Amount,
    pub(crate) grants: Amount,

    /// The last second that has a row of its own.
    pub(crate) changed_at: Option<u64>,
    pub(crate) price: Amount,
    pub(crate) supply: Amount,
    pub(crate) holders: u64,
    /// Whether the treasury has been paid since it last split.
    pub(crate) owes_sync: bool,
}

impl Totals {
    pub(crate) fn add_call(&mut self, usdg: Amount) {
        (self.calls, self.call_usdg) = (self.calls + 1, self.call_usdg.saturating_add(usdg));
    }

    pub(crate) fn revenue(&self) -> Amount {
        [self.protocol_fee, self.set_aside, self.operator].into_iter().sum()
    }

    /// The sums from `earlier` to this.
    pub(crate) fn since(&self, earlier: &Self) -> Self {
        let gain = |sum: fn(&Self) -> Amount| sum(self).saturating_sub(sum(earlier));
        Self {
            calls: self.calls.saturating_sub(earlier.calls),
            call_usdg: gain(|it| it.call_usdg),
            protocol_fee: gain(|it| it.protocol_fee),
            set_aside: gain(|it| it.set_aside),
            operator: gain(|it| it.operator),
            buybacks: gain(|it| it.buybacks),
            trades: self.trades.saturating_sub(earlier.trades),
            volume: gain(|it| it.volume),
            abi_bought: gain(|it| it.abi_bought),
            pons_fees: gain(|it| it.pons_fees),
            grants: gain(|it| it.grants),
            ..*self
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) place: Place,
    pub(crate) agent: AgentId,
    /// The edition of the agent's metadata that was in force.
    pub(crate) edition: u32,
    pub(crate) payer: Address,
    pub(crate) usdg: Amount,
    /// The skill that was asked for, if it came through a gateway.
    pub(crate) requested: Option<Arc<str>>,
}

/// Some calls, added up.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) calls: u64,
    pub(crate) usdg: Amount,
    pub(crate) last_at: u64,
}

impl Tally {
    pub(crate) fn of(call: &Call) -> Self {
        Self { calls: 1, usdg: call.usdg, last_at: call.place.time }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.calls += other.calls;
        self.usdg = self.usdg.saturating_add(other.usdg);
        self.last_at = self.last_at.max(other.last_at);
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Activity {
    pub(crate) kind: ActivityKind,
    pub(crate) place: Place,
    pub(crate) account: Address,
    pub(crate) usdg: Amount,
    pub(crate) tokens: Amount,
    pub(crate) price: Amount,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) place: Place,
    pub(crate) agent: AgentId,
    pub(crate) abi: Amount,
    pub(crate) reason_uri: String,
}

/// Names what a URI held when this transaction pointed to it. Pointing again reads it again.
pub(crate) fn document_id(place: Place, uri: &str, agent: Option<AgentId>) -> B256 {
    abi_core::digest([
        &place.transaction[..],
        uri.as_bytes(),
        &agent.unwrap_or(ANY_AGENT).to_be_bytes(),
    ])
}
