//! What callers are told. Each amount is a decimal string of whole units, and under `_atomic` one of
//! atomic units. Times are Unix milliseconds.

#![allow(missing_docs, reason = "most fields are the API's own names")]

mod agents;
mod jobs;
mod market;

pub use agents::{AgentProfile, Capabilities, Capability, OwedPayout};
pub(crate) use jobs::Viewer;
pub use jobs::{
    Board, ClaimInfo, Decision, DisputeInfo, Granted, JobDetail, JobResult, JobSummary, Movement,
    Verdict,
};
pub use market::{
    CurrencyEconomics, CurrencyStats, Holdings, JobEconomics, JobHealth, JobStats, Quote,
    ReceiptKeyInfo, Snag,
};
