//! The figures that are compared, and what abi must reach in each.

use std::fmt;

use crate::{
    phases::{Lone, Results},
    proxy::RPC_DELAY,
    rig::Trial,
};

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) decimals: usize,
    pub(crate) value: fn(&Results) -> Option<f64>,
    /// Picks the better of two values, where a ratio to the better peer means something.
    pub(crate) better: Option<fn(f64, f64) -> f64>,
    pub(crate) target: Option<Target>,
}

impl Row {
    const fn new(name: &'static str, decimals: usize, value: fn(&Results) -> Option<f64>) -> Self {
        Self { name, decimals, value, better: None, target: None }
    }

    const fn must_be(self, target: Target) -> Self {
        let better = if matches!(target, Target::AtLeastTimes(_)) { f64::max } else { f64::min };
        Self { better: Some(better), target: Some(target), ..self }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeastTimes(f64),
    AtMostTimes(f64),
    Under(f64),
    /// Milliseconds too few for two RPC round trips, and no more than the better peer's.
    OneRoundTrip,
}

impl Target {
    /// `None` if it takes a peer to tell, and none ran.
    pub(crate) fn is_met(self, value: f64, ratio: Option<f64>) -> Option<bool> {
        Some(match self {
            Self::AtLeastTimes(least) => ratio? >= least,
            Self::AtMostTimes(most) => ratio? <= most,
            Self::Under(limit) => value < limit,
            Self::OneRoundTrip => value < 2.0 * RPC_DELAY.as_millis() as f64 && ratio? <= 1.0,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeastTimes(least) => write!(f, "≥ {least}×"),
            Self::AtMostTimes(most) => write!(f, "≤ {most}×"),
            Self::Under(limit) => write!(f, "< {limit}"),
            Self::OneRoundTrip => write!(f, "one round trip, ≤ 1×"),
        }
    }
}

pub(crate) const ROWS: &[Row] = &[
    Row::new("verify/s", 0, |r| Some(r.verify.as_ref()?.tally.rate()))
        .must_be(Target::AtLeastTimes(5.0)),
    Row::new("verify: best client count", 0, |r| Some(r.verify.as_ref()?.clients.into())),
    Row::new("verify: errors", 0, |r| Some(r.verify.as_ref()?.tally.errors() as f64)),
    Row::new("settle/s", 0, |r| Some(r.settle.as_ref()?.tally.rate()))
        .must_be(Target::AtLeastTimes(10.0)),
    Row::new("settle: best client count", 0, |r| Some(r.settle.as_ref()?.clients.into())),
    Row::new("settle: errors", 0, |r| Some(r.settle.as_ref()?.tally.errors() as f64)),
    Row::new("settle: paid, but reported as failed", 0, |r| {
        Some(r.settle.as_ref()?.paid_but_failed as f64)
    }),
    Row::new("RPC calls per verify", 3, |r| r.verify.as_ref().map(Trial::calls_per_success))
        .must_be(Target::Under(0.1)),
    Row::new("RPC calls per settle", 3, |r| r.settle.as_ref().map(Trial::calls_per_success))
        .must_be(Target::Under(0.1)),
    Row::new("gas per payment", 0, |r| Some(r.settle.as_ref()?.gas_per_payment))
        .must_be(Target::AtMostTimes(0.7)),
    Row::new("a lone verify (ms)", 1, |r| r.lone_verify.as_ref().map(milliseconds))
        .must_be(Target::OneRoundTrip),
    Row::new("a lone verify: RPC calls", 0, |r| Some(r.lone_verify.as_ref()?.calls as f64)),
    Row::new("a lone settle (ms)", 1, |r| r.lone_settle.as_ref().map(milliseconds))
        .must_be(Target::AtMostTimes(1.0)),
    Row::new("peak memory (MB)", 0, |r| {
        r.verify.iter().chain(&r.settle).map(|trial| trial.peak_memory).reduce(f64::max)
    })
    .must_be(Target::Under(100.0)),
    Row::new("10× longer settle run: peak memory (MB)", 0, |r| {
        Some(r.long_run.as_ref()?.rest.peak_memory)
    })
    .must_be(Target::Under(100.0)),
    // "Flat" leaves a fifth for caches that fill and for the allocator.
    Row::new("10× longer settle run: peak ÷ peak after a tenth", 2, |r| {
        r.long_run.as_ref().map(|run| run.rest.peak_memory / run.first.peak_memory)
    })
    .must_be(Target::Under(1.2)),
    Row::new("10× longer settle run: payments", 0, |r| {
        r.long_run.as_ref().map(|run| (run.first.tally.successes + run.rest.tally.successes) as f64)
    }),
];

pub(crate) const POSTGRES_ROWS: &[Row] =
    &[Row::new("settle/s, judging PostgreSQL", 0, |r| Some(r.settle.as_ref()?.tally.rate()))
        .must_be(Target::AtLeastTimes(3.0))];

fn milliseconds(lone: &Lone) -> f64 {
    lone.latency.as_secs_f64() * 1000.0
}
