//! Finds out which skill a payment through a gateway was for. The chain shows only its nonce.

use std::{collections::HashMap, sync::Arc};

use abi_core::{
    Address, B256, StoreError,
    logs::{Filter, Log},
};
use alloy_sol_types::{SolEvent, sol};
use async_trait::async_trait;

use super::watch::Occurrence;
use crate::{AgentId, Event};

sol! {
    event AuthorizationUsed(address indexed authorizer, bytes32 indexed nonce);
}

/// What was asked for at the gateway. It must know of each payment before that is sent, and for good.
#[async_trait]
pub trait Requests: Send + Sync + 'static {
    /// No payment that it knows of was made before this Unix second. `None` if it knows of none.
    async fn since(&self) -> Result<Option<u64>, StoreError>;

    /// The agent and the skill that each payer's nonce was to pay for, in order.
    async fn bought(
        &self,
        nonces: Vec<(Address, B256)>,
    ) -> Result<Vec<Option<(AgentId, Arc<str>)>>, StoreError>;
}

pub(super) fn authorizations(usdg: Address) -> Filter {
    Filter { contracts: vec![usdg], topics: vec![vec![AuthorizationUsed::SIGNATURE_HASH]] }
}

/// Gives each payment the nonce of the authorization that is logged just before it.
pub(super) fn add_nonces(found: &mut [Occurrence], logs: &[Log], usdg: Address) {
    let used = logs.iter().filter(|log| log.contract == usdg).filter_map(|log| {
        Some((
            (log.place.transaction, log.index + 1),
            AuthorizationUsed::decode_log_data(&log.data).ok()?,
        ))
    });
    let used: HashMap<_, _> = used.collect();
    for it in found {
        if let (Event::Payment { payer, .. }, Some(used)) =
            (&it.event, used.get(&(it.place.transaction, it.index)))
        {
            it.nonce = (used.authorizer == *payer).then_some(used.nonce);
        }
    }
}

/// The skill of each occurrence that is a call through a gateway, by its position.
pub(super) async fn skills(
    requests: Option<&Arc<dyn Requests>>,
    found: &[Occurrence],
) -> Result<HashMap<usize, Arc<str>>, StoreError> {
    let mut asked = (Vec::new(), Vec::new());
    for (position, it) in found.iter().enumerate() {
        if let (Event::Payment { agent, payer, .. }, Some(nonce)) = (&it.event, it.nonce) {
            asked.extend([((position, *agent), (*payer, nonce))]);
        }
    }
    let Some(requests) = requests.filter(|_| !asked.0.is_empty()) else {
        return Ok(HashMap::new());
    };
    let bought = asked.0.into_iter().zip(requests.bought(asked.1).await?);
    Ok(bought
        .filter_map(|((position, paid), it)| {
            it.filter(|it| it.0 == paid).map(|it| (position, it.1))
        })
        .collect())
}
