//! What it takes to hold other people's money: a key that pays it out, and the cost of doing so.

use alloy_primitives::B256;
use async_trait::async_trait;

use crate::{Account, Amount, Asset, Transfer, chain::ChainError};

/// An account whose key this service holds.
#[async_trait]
pub trait Vault: Send + Sync + 'static {
    /// The account.
    fn account(&self) -> Account;

    /// What the chain takes from it for each transfer, beside the amount.
    fn chain_fee(&self) -> Amount {
        Amount::ZERO
    }

    /// Signs a transfer out of it. On an EVM network it never expires, and the chain takes each `nonce`
    /// once. On a [direct](crate::chain::Direct) one neither holds, so only one result may ever be sent.
    async fn sign(
        &self,
        asset: &Asset,
        to: Account,
        amount: Amount,
        nonce: B256,
    ) -> Result<Transfer, ChainError>;
}

/// The decimals of a [`CoinPrice`].
pub const PRICE_DECIMALS: u8 = 18;

/// What the coin that pays for gas is worth in another asset. An [`Amount`] is a fixed price.
#[async_trait]
pub trait CoinPrice: Send + Sync + 'static {
    /// Whole units of that asset for one whole coin, with [`PRICE_DECIMALS`].
    async fn price(&self) -> Result<Amount, ChainError>;
}

#[async_trait]
impl CoinPrice for Amount {
    async fn price(&self) -> Result<Amount, ChainError> {
        Ok(*self)
    }
}
