//! The X402 Score: from 0 to 100, from what the scanner saw and what the listing says. Sales play no part.

use serde::{Deserialize, Serialize};

use crate::listing::Listing;

/// With fewer scans than this in 30 days, there is no score.
pub const MIN_OBSERVATIONS: u32 = 5;
const FAST_MS: f64 = 200.0;
const SLOW_MS: f64 = 5000.0;

/// One part of a score.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = ScoreComponent))]
pub struct Component {
    /// What it measures.
    pub name: String,
    /// The most points that it gives.
    pub weight: u8,
    /// From 0 to 1.
    pub value: f64,
}

fn parts(listing: &Listing) -> [(&'static str, u8, f64); 5] {
    let health = &listing.health;
    let speed = health
        .latency_p50_ms
        .map_or(0.0, |ms| ((SLOW_MS - f64::from(ms)) / (SLOW_MS - FAST_MS)).clamp(0.0, 1.0));
    let is_true =
        !listing.has_stale_price() && (listing.price.is_none() || listing.has_live_recipient());
    let conformance = f64::from(health.valid) / f64::from(health.answered.max(1))
        * if is_true { 1.0 } else { 0.5 };
    let documents =
        [listing.description.is_some(), listing.documentation_url.is_some(), listing.has_details];
    [
        ("uptime", 50, health.uptime().unwrap_or(0.0)),
        ("latency", 20, speed),
        ("conformance", 15, conformance),
        ("verified_origin", 10, f64::from(u8::from(listing.is_verified))),
        ("documentation", 5, f64::from(documents.map(u8::from).iter().sum::<u8>()) / 3.0),
    ]
}

/// The sum of each component's weight times its value, rounded.
pub fn of(listing: &Listing) -> Option<u8> {
    let points: f64 =
        parts(listing).iter().map(|(_, weight, value)| f64::from(*weight) * value).sum();
    (listing.health.scans >= MIN_OBSERVATIONS).then_some(points.round() as u8)
}

/// What a score is made of.
pub fn components(listing: &Listing) -> Vec<Component> {
    parts(listing)
        .map(|(name, weight, value)| Component { name: name.into(), weight, value })
        .into()
}

/// A score, in a word or two.
pub fn label(score: Option<u8>) -> &'static str {
    match score {
        None => "Insufficient Data",
        Some(85..) => "Excellent",
        Some(70..) => "Good",
        Some(50..) => "Fair",
        Some(_) => "Poor",
    }
}
