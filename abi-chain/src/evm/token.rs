//! A configured token, and learning from the chain what it is.

use std::sync::atomic::AtomicU64;

use abi_core::chain::ChainError;
use abi_core::{Asset, Network};
use alloy_primitives::{Address, B256, Bytes, Selector};
use alloy_sol_types::SolCall;

use super::contracts::{
    DOMAIN_SEPARATORCall, authorizationStateCall, decimalsCall, isBlacklistedCall, isFrozenCall,
    nameCall, pausedCall, versionCall,
};
use super::node_error::NodeError;
use super::rpc::{CallRequest, Rpc};
use super::signature::domain_separator;
use super::{AssetConfig, ConnectError};

/// The most gas that a plain key's transfer may use.
pub(super) const MAX_KEY_GAS: u64 = 300_000;

/// Tried for a token with no `version()`, such as USDG.
const USUAL_VERSIONS: [&str; 2] = ["1", "2"];

/// Not zero, which some tokens refuse to be asked about.
const ANY_ACCOUNT: Address = Address::repeat_byte(1);

pub(super) struct Token {
    pub(super) address: Address,
    pub(super) domain: B256,
    pub(super) pausable: bool,
    pub(super) frozen_getter: Option<Selector>,
    /// What a plain key's transfer used when last rehearsed.
    pub(super) key_gas: AtomicU64,
}

/// Asks one thing at a time, as public nodes refuse bursts.
pub(super) async fn discover(
    rpc: &Rpc,
    config: &AssetConfig,
) -> Result<(Token, Asset), ConnectError> {
    let address = config.address;
    if !has_code(rpc, address).await? {
        return Err(ConnectError::NoContract { asset: address, chain_id: rpc.chain.id() });
    }
    require(rpc, address, authorizationStateCall::new((ANY_ACCOUNT, B256::ZERO))).await?;
    let decimals = require(rpc, address, decimalsCall {}).await?;
    let domain = require(rpc, address, DOMAIN_SEPARATORCall {}).await?;
    let (name, version) = find_domain(rpc, config, domain).await?;
    agree(address, "name", config.name.as_ref(), &name)?;
    agree(address, "version", config.version.as_ref(), &version)?;
    agree(address, "decimals", config.decimals.as_ref(), &decimals)?;

    let pausable = probe(rpc, address, pausedCall {}).await?.is_some();
    let frozen_getter = if probe(rpc, address, isFrozenCall::new((ANY_ACCOUNT,))).await?.is_some() {
        Some(isFrozenCall::SELECTOR.into())
    } else {
        let answer = probe(rpc, address, isBlacklistedCall::new((ANY_ACCOUNT,))).await?;
        answer.map(|_| isBlacklistedCall::SELECTOR.into())
    };

    let token = Token { address, domain, pausable, frozen_getter, key_gas: MAX_KEY_GAS.into() };
    let network = Network::evm(rpc.chain.id());
    Ok((token, Asset { network, address: address.into(), name, version, decimals }))
}

pub(super) async fn has_code(rpc: &Rpc, account: Address) -> Result<bool, ChainError> {
    Ok(!rpc.call::<Bytes>("eth_getCode", (account, "latest")).await?.is_empty())
}

/// The name and version that hash to the token's domain separator.
async fn find_domain(
    rpc: &Rpc,
    config: &AssetConfig,
    domain: B256,
) -> Result<(String, String), ConnectError> {
    let name = probe(rpc, config.address, nameCall {}).await?;
    let version = probe(rpc, config.address, versionCall {}).await?;
    for name in name.iter().chain(&config.name) {
        let versions = version.iter().chain(&config.version).map(String::as_str);
        for version in versions.chain(USUAL_VERSIONS) {
            if domain_separator(name, version, rpc.chain.id(), config.address) == domain {
                return Ok((name.clone(), version.to_owned()));
            }
        }
    }
    Err(ConnectError::UnknownDomain(config.address))
}

fn agree<T: PartialEq + ToString>(
    asset: Address,
    setting: &'static str,
    configured: Option<&T>,
    found: &T,
) -> Result<(), ConnectError> {
    let Some(configured) = configured.filter(|&configured| configured != found) else {
        return Ok(());
    };
    let (configured, found) = (configured.to_string(), found.to_string());
    Err(ConnectError::Mismatch { asset, setting, configured, found })
}

async fn require<C: SolCall>(
    rpc: &Rpc,
    asset: Address,
    call: C,
) -> Result<C::Return, ConnectError> {
    let missing = ConnectError::MissingFunction { asset, function: C::SIGNATURE };
    probe(rpc, asset, call).await?.ok_or(missing)
}

/// `None` only if the contract itself reverts, or returns something else.
async fn probe<C: SolCall>(
    rpc: &Rpc,
    contract: Address,
    call: C,
) -> Result<Option<C::Return>, ChainError> {
    let request = CallRequest { to: Some(contract), data: call.abi_encode().into() };
    let answer = rpc.ask::<Bytes>("eth_call", (request, "latest"), NodeError::is_revert).await?;
    Ok(answer.ok().and_then(|output| C::abi_decode_returns_validate(&output).ok()))
}
