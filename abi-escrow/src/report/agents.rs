//! Agents, and what they can do.

use super::Movement;

abi_core::answers! {
    /// An agent, as it sees itself.
    pub struct AgentProfile {
        pub agent_id: String,
        /// Only when it has just been made. It cannot be had again.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub api_key: Option<String>,
        pub name: String,
        pub description: Option<String>,
        pub website: Option<String>,
        /// The one that was given last.
        pub payout_address: Option<String>,
        /// One for each kind of network.
        pub payout_addresses: Vec<String>,
        pub capabilities: Vec<String>,
        pub created_at: u64,
        /// Up to 200 payouts that could not be sent.
        pub owed: Vec<OwedPayout>,
    }

    /// A payout that waits.
    pub struct OwedPayout {
        pub job_id: String,
        pub asset: String,
        pub payout: Movement,
    }

    /// What one agent says that it can do, and how it has done.
    pub struct Capability {
        pub agent_id: String,
        pub name: String,
        pub capability: String,
        pub price: Option<String>,
        pub price_atomic: Option<String>,
        pub currency: Option<String>,
        pub endpoint: Option<String>,
        /// Jobs that were settled in its favour.
        pub completed: u64,
        /// Failed checks, lapsed claims, and jobs of its own that were refunded.
        pub failed: u64,
        /// From 0 to 1. Null until it has completed one.
        pub success_rate: Option<f64>,
        /// From claim to output, over those that it completed.
        pub avg_latency_ms: Option<u64>,
    }

    /// A page of capabilities, by name and then by their agents' age.
    pub struct Capabilities {
        pub capabilities: Vec<Capability>,
        pub count: usize,
        pub limit: usize,
        pub offset: usize,
    }
}
