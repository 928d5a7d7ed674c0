//! Signs EIP-3009 authorizations: a buyer's, and those of an account in custody.

use std::sync::Arc;

use abi_core::{Account, Amount, Asset, Key, Transfer, chain::ChainError, custody::Vault};
use alloy_primitives::{B256, Bytes, U256};
use async_trait::async_trait;

use super::signing_hash;

/// A transfer from the key's own account, valid from now on until the Unix second `valid_before`.
pub async fn authorize(
    key: &dyn Key,
    asset: &Asset,
    to: Account,
    amount: Amount,
    nonce: B256,
    valid_before: U256,
) -> Result<Transfer, ChainError> {
    let unsigned = Transfer {
        network: asset.network.clone(),
        asset: asset.address,
        from: key.address().into(),
        to,
        amount,
        valid_after: U256::ZERO,
        valid_before,
        nonce,
        signature: Bytes::new(),
    };
    let foreign = || ChainError::Signer("the asset or the recipient is not of an EVM".into());
    let signature = key.sign_hash(signing_hash(asset, &unsigned).ok_or_else(foreign)?).await?;
    Ok(Transfer { signature: signature.normalized_s().as_bytes().into(), ..unsigned })
}

/// A key as a [`Vault`]. It needs no gas, since the relayers send what it signs.
#[derive(Clone)]
pub struct EvmVault(Arc<dyn Key>);

impl EvmVault {
    /// Nothing else may use the key.
    pub fn new(key: impl Key) -> Self {
        Self(Arc::new(key))
    }
}

#[async_trait]
impl Vault for EvmVault {
    fn account(&self) -> Account {
        self.0.address().into()
    }

    async fn sign(
        &self,
        asset: &Asset,
        to: Account,
        amount: Amount,
        nonce: B256,
    ) -> Result<Transfer, ChainError> {
        authorize(&*self.0, asset, to, amount, nonce, U256::MAX).await
    }
}
