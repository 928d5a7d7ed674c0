//! A payer's signed order to move money, and the identity of its proof.

use alloy_primitives::{B256, Bytes, Keccak256, U256};
use serde::{Deserialize, Serialize};

use crate::{Account, Amount, Network, Timestamp};

/// One signed movement of one asset. On EVM networks it is an EIP-3009 authorization.
///
/// On a [direct](crate::chain::Direct) network its `signature` is the whole transaction, its `nonce` is the
/// memo, and no time limits it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    /// Where the money moves.
    pub network: Network,
    /// What moves.
    pub asset: Account,
    /// The payer.
    pub from: Account,
    /// The recipient.
    pub to: Account,
    /// How much.
    pub amount: Amount,
    /// Valid only after this Unix second.
    pub valid_after: U256,
    /// Valid only before this Unix second.
    pub valid_before: U256,
    /// Chosen by the payer. The chain spends each nonce of a payer once.
    pub nonce: B256,
    /// The payer's proof of consent, exactly as it was presented.
    pub signature: Bytes,
}

impl Transfer {
    /// The identity of this transfer's proof.
    pub fn id(&self) -> ProofId {
        ProofId::new(&self.network, self.asset, self.from, self.nonce)
    }

    /// Whether it is too early for this transfer at `time`.
    pub fn is_early_at(&self, time: Timestamp) -> bool {
        self.valid_after >= U256::from(time.seconds())
    }

    /// Whether it is too late for this transfer at `time`.
    pub fn is_expired_at(&self, time: Timestamp) -> bool {
        self.valid_before <= U256::from(time.seconds())
    }
}

/// What can be spent only once: a digest of network, asset, payer and nonce.
///
/// A transaction hash cannot serve, because one transaction carries many payments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProofId(pub B256);

impl ProofId {
    /// The identity of that payer's nonce.
    pub fn new(network: &Network, asset: Account, payer: Account, nonce: B256) -> Self {
        Self(digest([network.as_str().as_bytes(), asset.as_bytes(), payer.as_bytes(), &nonce[..]]))
    }
}

/// Keccak-256 over length-prefixed parts, so that no two lists share a digest.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> B256 {
    let mut hasher = Keccak256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moving_a_byte_between_parts_changes_the_digest() {
        assert_ne!(digest([&b"ab"[..], b"c"]), digest([&b"a"[..], b"bc"]));
    }
}
