//! The answer to a request in plain words.

use std::sync::Arc;

use super::{Reliability, Usdg};

answers! {
    /// A skill that fits a request, and who to buy it from.
    pub struct Routing {
        /// Always one that is on sale, or absent if none fits.
        pub skill: Option<Arc<str>>,
        /// Why, in a sentence or two.
        pub reason: String,
        /// What chose it.
        pub via: Via,
        /// At most three, best first.
        pub candidates: Vec<Candidate>,
    }

    /// A seller of the chosen skill.
    pub struct Candidate {
        /// Its id.
        pub agent_id: u32,
        /// Its ticker.
        pub ticker: Arc<str>,
        /// Its name.
        pub name: Arc<str>,
        /// Its role.
        pub role: Arc<str>,
        /// The skill.
        pub skill: Arc<str>,
        /// For one call.
        pub price: Usdg,
        /// Its last consensus, out of 100.
        pub score: Option<f64>,
        /// Of this skill alone.
        pub reliability: Reliability,
        /// From 1.
        pub rank: usize,
        /// What that rests on.
        pub why: String,
        /// Its picture.
        pub avatar: Option<Arc<str>>,
        /// Where to buy the call.
        pub endpoint: String,
    }
}

/// What chose a skill.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Via {
    /// The asker.
    Given,
    /// The model.
    Claude,
    /// The request's words.
    Keywords,
}
