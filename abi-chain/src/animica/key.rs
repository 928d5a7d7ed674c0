//! ML-DSA-65 keys, and their accounts.

use std::{fmt, str::FromStr, sync::Arc};

use abi_core::{Account, chain::ChainError};
use alloy_primitives::{B256, Bytes};
use async_trait::async_trait;
use fips204::{
    ml_dsa_65::{KG, PrivateKey, PublicKey},
    traits::{KeyGen, SerDes, Signer, Verifier},
};
use sha3::{Digest, Sha3_256};

/// Signs for an Animica account. The key itself may be elsewhere, such as in a KMS.
#[async_trait]
pub trait AnmSigner: Send + Sync + 'static {
    /// The 1,952 bytes of its ML-DSA-65 public key.
    fn public_key(&self) -> &Bytes;

    /// Signs a digest as the message of pure ML-DSA-65, with an empty context.
    async fn sign(&self, digest: &[u8; 64]) -> Result<Bytes, ChainError>;

    /// Its account.
    fn account(&self) -> Account {
        Account::Animica(sha3_256(self.public_key()))
    }
}

/// A key in this process's memory. It signs deterministically, and is never shown.
#[derive(Clone)]
pub struct AnmKey {
    secret: Arc<PrivateKey>,
    public: Bytes,
}

/// A text is not the seed of a key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("write the key as its seed: 64 hex digits, with or without 0x")]
pub struct SeedError;

impl AnmKey {
    /// The key that FIPS 204 makes of this seed.
    pub fn from_seed(seed: B256) -> Self {
        let (public, secret) = KG::keygen_from_seed(&seed.0);
        Self { secret: secret.into(), public: public.into_bytes().into() }
    }
}

impl FromStr for AnmKey {
    type Err = SeedError;

    fn from_str(text: &str) -> Result<Self, SeedError> {
        text.trim().to_ascii_lowercase().parse().map(Self::from_seed).map_err(|_| SeedError)
    }
}

impl fmt::Debug for AnmKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AnmKey").field("account", &self.account()).finish_non_exhaustive()
    }
}

#[async_trait]
impl AnmSigner for AnmKey {
    fn public_key(&self) -> &Bytes {
        &self.public
    }

    async fn sign(&self, digest: &[u8; 64]) -> Result<Bytes, ChainError> {
        // The chain tells transactions apart by their signatures, so equal ones cannot pay twice.
        let signature = self.secret.try_sign_with_seed(&[0; 32], digest, &[]);
        signature.map(Bytes::from).map_err(|error| ChainError::Signer(error.into()))
    }
}

pub(super) fn sha3_256(bytes: &[u8]) -> B256 {
    B256::new(Sha3_256::digest(bytes).into())
}

pub(super) fn is_signed(public_key: &[u8], digest: &[u8; 64], signature: &[u8]) -> bool {
    let key = public_key.try_into().ok().and_then(|bytes| PublicKey::try_from_bytes(bytes).ok());
    key.zip(signature.try_into().ok()).is_some_and(|(key, it)| key.verify(digest, it, &[]))
}
