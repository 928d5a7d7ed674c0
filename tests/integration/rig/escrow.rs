//! An escrow for any rig.

use std::sync::Arc;

use abi_chain::evm::{EvmVault, LocalKey};
use abi_core::{Amount, Transport, custody::PRICE_DECIMALS};
use abi_devnet::{Devnet, test_key};
use abi_escrow::{Setup, Store, Till, receipt::ReceiptKey};

use super::asset_of;

pub(crate) const ESCROW: usize = 30;
pub(crate) const RECEIPT_SEED: usize = 31;

/// At the devnet's 2 gwei, its gas floor is 2,000 atomic units.
pub(crate) fn till(devnet: &Devnet) -> Till {
    let vault = EvmVault::new(LocalKey::from_bytes(test_key(ESCROW)).unwrap());
    let coin = Arc::new(Amount::from_decimal("5", PRICE_DECIMALS).unwrap());
    Till::new("USDC", asset_of(devnet), vault, Some(coin))
}

pub(crate) fn setup(
    devnet: &Devnet,
    store: Arc<dyn Store>,
    transport: Arc<dyn Transport>,
) -> Setup {
    setup_with(till(devnet), store, transport)
}

pub(crate) fn setup_with(
    till: Till,
    store: Arc<dyn Store>,
    transport: Arc<dyn Transport>,
) -> Setup {
    Setup::new(till, ReceiptKey::from_seed(test_key(RECEIPT_SEED)), store, transport)
}
