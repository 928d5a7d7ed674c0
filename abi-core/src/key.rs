//! Signing with a secp256k1 key that may be held elsewhere.

use alloy_primitives::{Address, B256, Signature};
use async_trait::async_trait;

use crate::chain::ChainError;

/// Signs for any account of the service or of a buyer. The key itself may be elsewhere, such as in a KMS.
#[async_trait]
pub trait Key: Send + Sync + 'static {
    /// The key's address.
    fn address(&self) -> Address;

    /// Signs a hash as it is, with no prefix. `s` may be high or low.
    async fn sign_hash(&self, hash: B256) -> Result<Signature, ChainError>;
}
