//! Joins the agents' index with the settler and the gateway, which know nothing of each other.

use std::{collections::BTreeSet, sync::Arc};

use abi_agents::{AgentId, Error, Index, Requests};
use abi_core::{Account, Address, B256, Network, ProofId, StoreError, chain::Plan};
use abi_x402::{
    Unavailable,
    gateway::{self, Attempt, Directory, Seller, Skill},
    settlement::{FollowUp, Store},
};
use async_trait::async_trait;

/// The clocks of a chain and of a server differ by far less.
const CLOCK_MARGIN_SECONDS: u64 = 24 * 60 * 60;

/// An [`Index`] as a gateway's [`Directory`]. Each forwarded call counts towards its reliability.
#[derive(Clone)]
pub struct Indexed(pub Index);

#[async_trait]
impl Directory for Indexed {
    async fn find(&self, name: &str) -> Result<Option<Seller>, Unavailable> {
        let agent = match self.0.storefront(name) {
            Ok(agent) => agent,
            Err(Error::UnknownAgent) => return Ok(None),
            Err(error) => return Err(StoreError::Unavailable(error.to_string()).into()),
        };
        let skills = agent.pricing.into_iter();
        Ok(Some(Seller {
            id: agent.id,
            ticker: agent.ticker,
            treasury: agent.treasury.0,
            endpoint: agent.endpoint,
            skills: skills
                .map(|it| Skill { name: it.skill, price: it.price.0, description: it.description })
                .collect(),
        }))
    }

    async fn record(&self, Attempt { agent, skill, latency, is_demo, .. }: Attempt) {
        if let Err(error) = self.0.record(agent, &skill, latency, is_demo).await {
            tracing::warn!(%error, "could not record a forwarded call");
        }
    }
}

#[async_trait]
impl FollowUp for Indexed {
    async fn plans(
        &self,
        recipients: &BTreeSet<Account>,
        height: u64,
    ) -> Result<Option<Vec<Plan>>, StoreError> {
        self.0.syncs(recipients, height).await
    }
}

/// The settler's books, as a record of what each call through a gateway asked for.
pub(crate) struct Books {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) network: Network,
    pub(crate) usdg: Address,
}

#[async_trait]
impl Requests for Books {
    async fn since(&self) -> Result<Option<u64>, StoreError> {
        // A payment that is presented again is accepted anew, so only one that was paid tells.
        let first = self.store.settlements(0, 1).await?.pop();
        let since =
            first.map(|(_, it)| if it.status.is_paid() { it.accepted_at.seconds() } else { 0 });
        Ok(since.map(|since| since.saturating_sub(CLOCK_MARGIN_SECONDS)))
    }

    async fn bought(
        &self,
        nonces: Vec<(Address, B256)>,
    ) -> Result<Vec<Option<(AgentId, Arc<str>)>>, StoreError> {
        let id = |(payer, nonce): (Address, _)| {
            ProofId::new(&self.network, self.usdg.into(), payer.into(), nonce)
        };
        let found = self.store.find(&nonces.into_iter().map(id).collect::<Vec<_>>()).await?;
        let bought = found.iter().map(|it| gateway::bought_by(&it.as_ref()?.purpose));
        Ok(bought.map(|it| it.map(|(agent, skill)| (agent, skill.into()))).collect())
    }
}
