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

#[allow(missing_docs, reason = "each is named after its route")]
impl Client {
    pub async fn health(&self) -> Result<report::Health, Error> {
        self.get(&["health"], &[]).await
    }

    pub async fn deployment(&self) -> Result<Deployment, Error> {
        self.get(&["deployment"], &[]).await
    }

    pub async fn gateway(&self) -> Result<Signers, Error> {
        self.get(&["gateway"], &[]).await
    }

    pub async fn stats(&self) -> Result<report::Stats, Error> {
        self.get(&["stats"], &[]).await
    }

    pub async fn history(&self, days: u16) -> Result<Vec<report::Day>, Error> {
        self.list(&["stats", "history"], &[given("days", days)]).await
    }

    pub async fn agents(&self) -> Result<Vec<report::Agent>, Error> {
        self.list(&["agents"], &[]).await
    }

    pub async fn agent(&self, agent: &str) -> Result<report::Agent, Error> {
        self.get(&["agents", agent], &[]).await
    }

    pub async fn prices(&self, agent: &str, timeframe: Timeframe) -> Result<report::Chart, Error> {
        self.get(&["agents", agent, "prices"], &[given("tf", timeframe.name())]).await
    }

    pub async fn buybacks(&self, agent: &str, limit: u16) -> Result<Vec<report::Buyback>, Error> {
        self.list(&["agents", agent, "buybacks"], &[given("limit", limit)]).await
    }

    pub async fn activity(&self, agent: &str, limit: u16) -> Result<Vec<report::Activity>, Error> {
        self.list(&["agents", agent, "activity"], &[given("limit", limit)]).await
    }

    pub async fn holders(&self, agent: &str, limit: u16) -> Result<report::Holders, Error> {
        self.get(&["agents", agent, "holders"], &[given("limit", limit)]).await
    }

    pub async fn network(&self, agent: &str, days: u16) -> Result<report::Network, Error> {
        self.get(&["agents", agent, "network"], &[given("days", days)]).await
    }

    pub async fn earnings(&self, agent: &str, days: u16) -> Result<Vec<report::Earnings>, Error> {
        self.list(&["agents", agent, "earnings"], &[given("days", days)]).await
    }

    pub async fn payers(
        &self,
        agent: &str,
        days: u16,
        limit: u16,
    ) -> Result<Vec<report::Payer>, Error> {
        self.list(&["agents", agent, "payers"], &[given("days", days), given("limit", limit)]).await
    }

    pub async fn skills(&self) -> Result<Vec<report::SkillListing>, Error> {
        self.list(&["skills"], &[]).await
    }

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

    pub async fn grants(
        &self,
        agent: Option<&str>,
        limit: u16,
    ) -> Result<Vec<report::Grant>, Error> {
        self.list(&["grants"], &[maybe("agent", agent), given("limit", limit)]).await
    }

    pub async fn wanted(&self) -> Result<report::Wanted, Error> {
        self.get(&["wanted"], &[]).await
    }

    pub async fn arenas(&self) -> Result<Vec<report::Arena>, Error> {
        self.list(&["arenas"], &[]).await
    }

    pub async fn arena(&self, id: u32) -> Result<report::Arena, Error> {
        self.get(&["arenas", &id.to_string()], &[]).await
    }

    pub async fn leaderboard(&self, arena: u32) -> Result<report::Leaderboard, Error> {
        self.get(&["arenas", &arena.to_string(), "leaderboard"], &[]).await
    }

    pub async fn blob<T: DeserializeOwned>(&self, hash: B256) -> Result<T, Error> {
        self.get(&["blobs", &hash.to_string()], &[]).await
    }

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
