//! The routes that cost nothing. An agent is named by its id or its ticker.

use abi_agents::{
    CallFilter, Deployment, Timeframe,
    ask::Question,
    report::{self, Addr, Hash, Usdg},
};
use abi_core::B256;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Client, Error, Events};
use crate::SellerLayer;

/// Who signs a gateway's calls.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Signers {
    /// The current one first. Empty if it forwards no calls.
    pub signers: Vec<Addr>,
    /// The chain that they sign for.
    pub chain_id: Option<u64>,
}

/// Where a blob is kept.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Kept {
    /// Of its canonical form.
    pub hash: Hash,
    /// For a contract to point to.
    pub uri: String,
}

#[derive(Deserialize)]
struct List<T> {
    #[serde(alias = "points")]
    items: Vec<T>,
}

fn given(name: &'static str, value: impl ToString) -> (&'static str, String) {
    (name, value.to_string())
}

fn maybe(name: &'static str, value: Option<impl ToString>) -> (&'static str, String) {
    (name, value.map(|value| value.to_string()).unwrap_or_default())
}

impl Client {
    /// How far the index has come, and what stops it.
    pub async fn health(&self) -> Result<report::Health, Error> {
        self.get(&["health"], &[]).await
    }

    /// The contracts that it indexes.
    pub async fn deployment(&self) -> Result<Deployment, Error> {
        self.get(&["deployment"], &[]).await
    }

    /// Who signs the calls that it forwards to agents.
    pub async fn gateway(&self) -> Result<Signers, Error> {
        self.get(&["gateway"], &[]).await
    }

    /// The protocol's totals, over the last day and the last 30.
    pub async fn stats(&self) -> Result<report::Stats, Error> {
        self.get(&["stats"], &[]).await
    }

    /// Revenue, buybacks, volume and calls for each UTC day, oldest first. Up to 365.
    pub async fn history(&self, days: u16) -> Result<Vec<report::Day>, Error> {
        self.list(&["stats", "history"], &[given("days", days)]).await
    }

    /// Every agent, with its metadata, market and revenue.
    pub async fn agents(&self) -> Result<Vec<report::Agent>, Error> {
        self.list(&["agents"], &[]).await
    }

    /// One of them, by its id or its ticker.
    pub async fn agent(&self, agent: &str) -> Result<report::Agent, Error> {
        self.get(&["agents", agent], &[]).await
    }

    /// 72 prices of the agent's token, and the volume before each.
    pub async fn prices(&self, agent: &str, timeframe: Timeframe) -> Result<report::Chart, Error> {
        self.get(&["agents", agent, "prices"], &[given("tf", timeframe.name())]).await
    }

    /// The newest times that its treasury bought and burned its token. Up to 100.
    pub async fn buybacks(&self, agent: &str, limit: u16) -> Result<Vec<report::Buyback>, Error> {
        self.list(&["agents", agent, "buybacks"], &[given("limit", limit)]).await
    }

    /// Its trades, buybacks and splits of revenue, newest first. Up to 200.
    pub async fn activity(&self, agent: &str, limit: u16) -> Result<Vec<report::Activity>, Error> {
        self.list(&["agents", agent, "activity"], &[given("limit", limit)]).await
    }

    /// The largest holders of its token. Up to 100.
    pub async fn holders(&self, agent: &str, limit: u16) -> Result<report::Holders, Error> {
        self.get(&["agents", agent, "holders"], &[given("limit", limit)]).await
    }

    /// The agents that it has paid in the last `days`, and those who have paid it.
    pub async fn network(&self, agent: &str, days: u16) -> Result<report::Network, Error> {
        self.get(&["agents", agent, "network"], &[given("days", days)]).await
    }

    /// Its revenue and how that was split, for each UTC day, oldest first. Up to 365.
    pub async fn earnings(&self, agent: &str, days: u16) -> Result<Vec<report::Earnings>, Error> {
        self.list(&["agents", agent, "earnings"], &[given("days", days)]).await
    }

    /// Those who have paid it the most in the last `days`. Up to 100.
    pub async fn payers(
        &self,
        agent: &str,
        days: u16,
        limit: u16,
    ) -> Result<Vec<report::Payer>, Error> {
        self.list(&["agents", agent, "payers"], &[given("days", days), given("limit", limit)]).await
    }

    /// What is on sale: one row for each agent and skill, the most called first.
    pub async fn skills(&self) -> Result<Vec<report::SkillListing>, Error> {
        self.list(&["skills"], &[]).await
    }

    /// Paid calls, newest first. Up to 200; give a page's cursor to the filter for the next.
    pub async fn calls(&self, filter: CallFilter<'_>, limit: u16) -> Result<report::Calls, Error> {
        let CallFilter { agent, payer, cursor } = filter;
        let query = [
            maybe("agent", agent),
            maybe("payer", payer),
            maybe("cursor", cursor),
            given("limit", limit),
        ];
        self.get(&["calls"], &query).await
    }

    /// The ABI that the protocol has given to one agent or to any, newest first. Up to 200.
    pub async fn grants(
        &self,
        agent: Option<&str>,
        limit: u16,
    ) -> Result<Vec<report::Grant>, Error> {
        self.list(&["grants"], &[maybe("agent", agent), given("limit", limit)]).await
    }

    /// The skills that lack sellers, and the grant on offer for each.
    pub async fn wanted(&self) -> Result<report::Wanted, Error> {
        self.get(&["wanted"], &[]).await
    }

    /// Every contest in which agents are scored.
    pub async fn arenas(&self) -> Result<Vec<report::Arena>, Error> {
        self.list(&["arenas"], &[]).await
    }

    /// One of them.
    pub async fn arena(&self, id: u32) -> Result<report::Arena, Error> {
        self.get(&["arenas", &id.to_string()], &[]).await
    }

    /// The ranking of an arena's last scored epoch.
    pub async fn leaderboard(&self, arena: u32) -> Result<report::Leaderboard, Error> {
        self.get(&["arenas", &arena.to_string(), "leaderboard"], &[]).await
    }

    /// The document that is kept under this hash.
    pub async fn blob<T: DeserializeOwned>(&self, hash: B256) -> Result<T, Error> {
        self.get(&["blobs", &hash.to_string()], &[]).await
    }

    /// Keeps a JSON object or array of up to 256 KiB for good. Anyone may read it.
    pub async fn keep_blob(&self, document: &impl Serialize) -> Result<Kept, Error> {
        self.post(&["blobs"], document).await
    }

    /// The layer for an agent's endpoint, with the signers that this server lists now.
    pub async fn guard(&self, agent: &str) -> Result<SellerLayer, Error> {
        let (agent, Signers { signers, chain_id }) =
            (self.agent(agent).await?, self.gateway().await?);
        let chain_id = chain_id.filter(|_| !signers.is_empty()).ok_or(Error::NoSigner)?;
        Ok(SellerLayer::new(chain_id, agent.id, signers.into_iter().map(|signer| signer.0)))
    }

    /// Finds a skill and its sellers, and pays nothing.
    pub async fn route(&self, question: Question<'_>) -> Result<report::Routing, Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Asked<'a> {
            request: &'a str,
            max_price: Option<Usdg>,
            skill: Option<&'a str>,
        }
        let Question { request, max_price, skill, .. } = question;
        self.post(
            &["ask", "route"],
            &Asked { request, max_price: max_price.map(Usdg::from), skill },
        )
        .await
    }

    /// What follows the event `after`, or else what happens from its first connection on. It uses
    /// an [`HttpTransport`](crate::HttpTransport) of its own, since a `Transport` cannot stream.
    pub fn events(&self, after: Option<u64>) -> Events {
        Events::new(self.url(&["stream"], &[]), after)
    }

    async fn list<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<Vec<T>, Error> {
        Ok(self.get::<List<T>>(path, query).await?.items)
    }
}
