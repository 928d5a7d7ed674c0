//! What the scanner has seen of an endpoint. Nothing else goes into it.

use std::{collections::VecDeque, time::Duration};

use abi_core::{Amount, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::listing::{Listing, State};

const KEPT_SCANS: usize = 20;
const KEPT_DAYS: u64 = 30;
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// This many failures in a row make an endpoint that has worked offline.
const OFFLINE_AFTER: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_hours(1);

/// How an endpoint is doing.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::VariantArray,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = ResourceStatus))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// It has not been scanned.
    Unverified,
    /// Its last scan worked.
    Active,
    /// It has just begun to fail, or asks another price than its listing.
    Degraded,
    /// It does not answer.
    Offline,
    /// It answers, but not as its listing says.
    InvalidX402,
    /// The operator has taken it out.
    Disabled,
}

/// What one scan found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = ScanOutcome))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// A challenge that can be paid in the listing's currency or, from a free endpoint, a success.
    Ok,
    /// Any other answer.
    Invalid,
    /// No answer, a 5xx or a 429.
    Down,
}

/// One scan.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Scan {
    /// When, in Unix seconds.
    pub at: u64,
    /// What it found.
    pub outcome: Outcome,
    /// Of the answer, if there was one.
    pub http_status: Option<u16>,
    /// How long the answer took.
    pub latency_ms: Option<u32>,
}

/// The scans of one UTC day.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = ScanDay))]
pub struct Day {
    /// When it began, in Unix seconds.
    pub day: u64,
    /// How many there were.
    pub scans: u32,
    /// How many of those worked.
    pub ok_scans: u32,
}

/// The terms that an endpoint's own 402 gave.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Live {
    /// In atomic units of the listing's currency.
    pub amount: Amount,
    /// To whom.
    pub pay_to: String,
}

/// The scans, in detail. It stays the same size however long the endpoint is listed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// The last 20, newest first.
    pub scans: VecDeque<Scan>,
    /// The last 30 days, newest first.
    pub days: VecDeque<Day>,
    /// The last challenge that could be paid.
    pub challenge: Option<Value>,
}

/// The scans, summed up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// The last.
    pub last: Option<Scan>,
    /// What to fix, if that did not work.
    pub problem: Option<String>,
    /// How many in a row have not worked.
    pub failures: u32,
    /// When one last worked.
    pub last_ok_at: Option<Timestamp>,
    /// How many there were in 30 days.
    pub scans: u32,
    /// How many of those worked.
    pub ok_scans: u32,
    /// How many of the last 20 got an answer.
    pub answered: u8,
    /// How many of those worked.
    pub valid: u8,
    /// The median of those that worked.
    pub latency_p50_ms: Option<u32>,
    /// Of its last challenge, unless it has answered otherwise since.
    pub live: Option<Live>,
    /// Whether that declared the bazaar extension.
    pub has_bazaar: bool,
    /// When to scan it again.
    pub next_scan_at: Timestamp,
}

/// All that one scan saw.
pub(crate) struct Observation {
    pub(crate) scan: Scan,
    pub(crate) problem: Option<String>,
    pub(crate) terms: Option<(Live, Value)>,
}

impl History {
    fn add(&mut self, scan: &Scan, now: Timestamp) {
        let today = now.seconds() - now.seconds() % DAY_SECONDS;
        self.scans.push_front(scan.clone());
        self.scans.truncate(KEPT_SCANS);
        let (scans, ok_scans) = self
            .days
            .pop_front_if(|it| it.day >= today)
            .map_or((0, 0), |it| (it.scans, it.ok_scans));
        self.days.push_front(Day {
            day: today,
            scans: scans + 1,
            ok_scans: ok_scans + u32::from(scan.outcome == Outcome::Ok),
        });
        self.days.retain(|it| it.day + KEPT_DAYS * DAY_SECONDS > today);
    }
}

impl Health {
    pub(crate) fn record(
        &mut self,
        history: &mut History,
        seen: &Observation,
        interval: Duration,
        now: Timestamp,
    ) {
        let (outcome, is_ok) = (seen.scan.outcome, seen.scan.outcome == Outcome::Ok);
        // Scans that an edit or a buyer brings about add no observation, or a score could be made to order.
        let due = history.scans.front().map(|last| last.at + interval.as_secs());
        let early = due.filter(|due| seen.scan.at < *due).map(Timestamp::from_seconds);
        if early.is_none() {
            history.add(&seen.scan, now);
        }
        if outcome != Outcome::Down {
            (self.live, history.challenge) = seen.terms.clone().unzip();
        }

        let worked = || history.scans.iter().filter(|it| it.outcome == Outcome::Ok);
        let mut latencies: Vec<_> = worked().filter_map(|it| it.latency_ms).collect();
        latencies.sort_unstable();
        let failures = if is_ok { 0 } else { self.failures.saturating_add(early.is_none().into()) };
        // An endpoint that keeps failing is asked less often.
        let pause = interval.saturating_mul(failures.saturating_sub(OFFLINE_AFTER - 1).max(1));
        *self = Self {
            last: Some(seen.scan.clone()),
            problem: seen.problem.clone(),
            failures,
            last_ok_at: is_ok.then_some(now).or(self.last_ok_at),
            scans: history.days.iter().map(|it| it.scans).sum(),
            ok_scans: history.days.iter().map(|it| it.ok_scans).sum(),
            answered: history.scans.iter().filter(|it| it.outcome != Outcome::Down).count() as u8,
            valid: worked().count() as u8,
            latency_p50_ms: latencies.get(latencies.len() / 2).copied(),
            live: self.live.take(),
            has_bazaar: history
                .challenge
                .as_ref()
                .is_some_and(|it| it["extensions"]["bazaar"].is_object()),
            next_scan_at: early.unwrap_or(now + pause.min(LONGEST_PAUSE.max(interval))),
        };
    }

    /// The share of the scans of 30 days that worked.
    pub(crate) fn uptime(&self) -> Option<f64> {
        (self.scans > 0).then(|| f64::from(self.ok_scans) / f64::from(self.scans))
    }
}

impl Listing {
    /// How it is doing.
    pub fn status(&self) -> Status {
        let health = &self.health;
        match health.last.as_ref().map(|scan| scan.outcome) {
            _ if self.state != State::Listed => Status::Disabled,
            None => Status::Unverified,
            Some(Outcome::Ok) if self.has_stale_price() => Status::Degraded,
            Some(Outcome::Ok) => Status::Active,
            Some(Outcome::Invalid) => Status::InvalidX402,
            Some(Outcome::Down)
                if health.last_ok_at.is_some() && health.failures < OFFLINE_AFTER =>
            {
                Status::Degraded
            }
            Some(Outcome::Down) => Status::Offline,
        }
    }

    /// Whether nothing has worked for so long that it should go.
    pub(crate) fn is_abandoned(&self, now: Timestamp) -> bool {
        let health = &self.health;
        let idle = now.since(health.last_ok_at.unwrap_or(self.created_at));
        // Not after one failure, when it is the scanner that has been away.
        idle.as_secs() > KEPT_DAYS * DAY_SECONDS && health.failures as usize >= KEPT_SCANS
    }
}
