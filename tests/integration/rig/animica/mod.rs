//! A model of an Animica node, traps included, and an ANM lane for any rig.

mod chain;
mod rpc;
mod signing;

use std::sync::Arc;

use abi_catalog::Lane;
use abi_chain::animica::{AnmChain, AnmConfig, AnmVault, Identity};
use abi_core::{Account, B256, Chain, Clock, Transport};
use abi_escrow::Till;
use serde_json::{Value, json};

pub(crate) use self::{
    chain::{AnmNode, Mined},
    rpc::{ANM_SEND, Endpoint},
    signing::{Signed, anm_account, anm_key},
};
use super::{catalog::FEES, escrow::ESCROW};

pub(crate) const DEVNET: Identity =
    Identity { chain_id: 1337, genesis_hash: B256::repeat_byte(0xa1) };
/// What every transfer costs its sender.
pub(crate) const GAS: u128 = 21_000;
pub(crate) const ANM_SHOP: Account = Account::Animica(B256::repeat_byte(0x51));
/// A block is final once it has this many confirmations.
pub(crate) const FINAL: u64 = 12;
/// After this many blocks, the end of any window that is open now is final.
pub(crate) const EXPIRY: u64 = 200 + FINAL + 1;

pub(crate) async fn connect_through(
    transport: Arc<dyn Transport>,
    clock: Arc<dyn Clock>,
) -> Option<AnmChain> {
    AnmChain::connect(AnmConfig::new("http://animica.invalid/rpc"), transport, clock).await.ok()
}

pub(crate) fn till(chain: &AnmChain) -> Till {
    Till::new("ANM", chain.assets()[0].clone(), AnmVault::new(chain, anm_key(ESCROW)), None)
}

pub(crate) fn lane(chain: &AnmChain) -> Lane {
    Lane::new("ANM", chain.assets()[0].clone(), AnmVault::new(chain, anm_key(FEES)))
}

/// The challenge of a seller with that price. Like those on the network, it names no window of blocks.
pub(crate) fn anm_challenge(amount: u128) -> Value {
    json!({ "x402Version": 2, "accepts": [{
        "scheme": "exact", "network": DEVNET.network(), "amount": amount.to_string(), "asset": "ANM",
        "payTo": ANM_SHOP, "maxTimeoutSeconds": 300,
        "extra": { "decimals": 9, "chain_id": DEVNET.chain_id, "genesis_hash": DEVNET.genesis_hash },
    }] })
}
