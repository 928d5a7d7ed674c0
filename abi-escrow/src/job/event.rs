//! A job's history. It is public, so it holds nothing of the input, an output or a reason.

use abi_core::{B256, Timestamp, members::MemberId};
use serde::{Deserialize, Serialize};

/// One thing that happened to a job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = JobEvent))]
pub struct Event {
    /// From 1, without gaps.
    pub number: u32,
    /// What happened.
    #[serde(rename = "type")]
    pub kind: EventKind,
    /// When, in Unix milliseconds.
    #[cfg_attr(feature = "openapi", schema(value_type = u64))]
    pub at: Timestamp,
    /// Who did it, or whose claim it ended.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub agent_id: Option<MemberId>,
    /// What moved the money.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub transaction: Option<B256>,
}

/// What an [`Event`] records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = JobEventType))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum EventKind {
    Posted,
    PaymentReceived,
    PaymentReversed,
    Cancelled,
    Expired,
    Claimed,
    ClaimLapsed,
    Abandoned,
    CheckFailed,
    Submitted,
    Accepted,
    Passed,
    ReviewLapsed,
    Disputed,
    Conceded,
    Resolved,
    WorkerPaid,
    Refunded,
    PayoutReversed,
}

/// The events of one command.
pub(super) struct Log {
    pub(super) now: Timestamp,
    earlier: u32,
    pub(super) events: Vec<Event>,
}

impl Log {
    pub(super) fn new(now: Timestamp, earlier: u32) -> Self {
        Self { now, earlier, events: Vec::new() }
    }

    pub(super) fn count(&self) -> u32 {
        self.earlier + self.events.len() as u32
    }

    pub(super) fn add(&mut self, kind: EventKind) -> &mut Event {
        let number = self.count() + 1;
        self.events.push_mut(Event {
            number,
            kind,
            at: self.now,
            agent_id: None,
            transaction: None,
        })
    }

    pub(super) fn by(&mut self, kind: EventKind, agent: impl Into<Option<MemberId>>) {
        self.add(kind).agent_id = agent.into();
    }
}
