//! Relayer keys, and recovering who signed.

use std::{fmt, str::FromStr};

use abi_core::{Key, chain::ChainError};
use alloy_primitives::{Address, B256, Signature};
use async_trait::async_trait;
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use secp256k1::{Message, PublicKey, SecretKey};

/// A private key in this process's memory. It is never shown.
#[derive(Clone)]
pub struct LocalKey {
    secret: SecretKey,
    address: Address,
}

/// Why something is not a private key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// Not 32 bytes of hex.
    #[error("write the private key as 64 hex digits, with or without 0x")]
    NotHex,
    /// Zero, or not below the order of the curve.
    #[error("the private key is out of range for secp256k1; generate another")]
    OutOfRange,
}

impl LocalKey {
    /// The key with these bytes.
    pub fn from_bytes(bytes: B256) -> Result<Self, KeyError> {
        let secret = SecretKey::from_secret_bytes(bytes.0).map_err(|_| KeyError::OutOfRange)?;
        Ok(Self { secret, address: address_of(secret.public_key()) })
    }
}

impl FromStr for LocalKey {
    type Err = KeyError;

    /// Reads hex in any letter case, with or without `0x` and surrounding whitespace.
    fn from_str(text: &str) -> Result<Self, KeyError> {
        Self::from_bytes(text.trim().to_ascii_lowercase().parse().map_err(|_| KeyError::NotHex)?)
    }
}

impl fmt::Debug for LocalKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").field("address", &self.address).finish_non_exhaustive()
    }
}

#[async_trait]
impl Key for LocalKey {
    fn address(&self) -> Address {
        self.address
    }

    async fn sign_hash(&self, hash: B256) -> Result<Signature, ChainError> {
        let signature = RecoverableSignature::sign_ecdsa_recoverable(
            Message::from_digest(hash.0),
            &self.secret,
        );
        let (id, compact) = signature.serialize_compact();
        Ok(Signature::from_bytes_and_parity(&compact, id == RecoveryId::One))
    }
}

/// Who made the signature r‖s‖v, with v of 27, 28, 0 or 1. Tokens and nodes refuse a high `s`, so
/// this does too.
pub fn recover(signature: &[u8], hash: B256) -> Option<Address> {
    let (compact, id) = match signature.split_first_chunk::<64>()? {
        (compact, [0 | 27]) => (compact, RecoveryId::Zero),
        (compact, [1 | 28]) => (compact, RecoveryId::One),
        _ => return None,
    };
    if Signature::from_bytes_and_parity(compact, false).normalize_s().is_some() {
        return None;
    }
    let signature = RecoverableSignature::from_compact(compact, id).ok()?;
    signature.recover_ecdsa(Message::from_digest(hash.0)).ok().map(address_of)
}

fn address_of(key: PublicKey) -> Address {
    Address::from_raw_public_key(&key.serialize_uncompressed()[1..])
}
