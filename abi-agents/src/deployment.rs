//! Where one set of the protocol's contracts is.

use std::{collections::BTreeMap, str::FromStr};

use abi_core::{Account, Address};
use serde::{Deserialize, Serialize, Serializer};

use crate::Route;

/// The content of `deployments/<chainId>.json`. Parse it from that text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// The chain.
    pub chain_id: u64,
    /// A height at or before the first of the contracts' logs.
    #[serde(default)]
    pub start_block: u64,
    /// The token in which agents are paid. It has six decimals.
    #[serde(serialize_with = "checksummed")]
    pub usdg: Address,
    /// Where to read the price of ABI, if not from the protocol's own pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub abi_route: Option<Route>,
    /// Every other contract, by the name that the decoder knows it by.
    #[serde(flatten, serialize_with = "all_checksummed", deserialize_with = "deployed")]
    pub contracts: BTreeMap<String, Address>,
}

/// Why a deployment cannot be indexed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DeploymentError {
    /// The text has another shape.
    #[error("it is not a deployment file: {0}")]
    Malformed(String),
    /// A contract that is needed is absent, or at the zero address.
    #[error("it gives no address for {0}")]
    Missing(&'static str),
    /// The pools of `abiRoute` do not join up.
    #[error(
        "the pools of abiRoute must lead from ABI to USDG, in that order and at most 8 of them"
    )]
    Route,
}

impl Deployment {
    /// The address of a contract that is needed.
    pub fn contract(&self, name: &'static str) -> Result<Address, DeploymentError> {
        self.contracts.get(name).copied().ok_or(DeploymentError::Missing(name))
    }
}

impl FromStr for Deployment {
    type Err = DeploymentError;

    fn from_str(text: &str) -> Result<Self, DeploymentError> {
        let json = &mut serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let deployment: Self = serde_path_to_error::deserialize(&mut *json)
            .map_err(|error| DeploymentError::Malformed(error.to_string()))?;
        json.end().map_err(|error| DeploymentError::Malformed(error.to_string()))?;
        if deployment.usdg.is_zero() {
            return Err(DeploymentError::Missing("usdg"));
        }
        if let Some(route) = &deployment.abi_route {
            let abi = deployment.contract("abiToken")?;
            route
                .hops(deployment.usdg)
                .filter(|hops| hops.0 == abi)
                .ok_or(DeploymentError::Route)?;
        }
        Ok(deployment)
    }
}

fn checksummed<S: Serializer>(address: &Address, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(address)
}

fn all_checksummed<S: Serializer>(
    contracts: &BTreeMap<String, Address>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(contracts.iter().map(|(name, address)| (name, Account::from(*address))))
}

/// Leaves out those at the zero address.
fn deployed<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, Address>, D::Error> {
    let mut contracts = BTreeMap::new();
    for (name, value) in BTreeMap::<String, serde_json::Value>::deserialize(deserializer)? {
        let address = value.as_str().and_then(|text| text.trim().parse::<Address>().ok());
        let wrong = || format!("write {name} as an address: 0x and 40 hex digits");
        let address = address.ok_or_else(|| serde::de::Error::custom(wrong()))?;
        contracts.extend((!address.is_zero()).then_some((name, address)));
    }
    Ok(contracts)
}
