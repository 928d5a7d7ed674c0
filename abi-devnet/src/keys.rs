//! Well-known keys, and signing with them.

use alloy_primitives::{Address, B256, Signature, b256, keccak256};
use secp256k1::ecdsa::{RecoverableSignature, RecoveryId};
use secp256k1::{Message, PublicKey, SecretKey};

use crate::Error;

/// The first accounts of the mnemonic "test test test test test test test test test test test junk".
pub(crate) const MNEMONIC_KEYS: [B256; 10] = [
    b256!("ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80"),
    b256!("59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d"),
    b256!("5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a"),
    b256!("7c852118294e51e653712a81e05800f419141751be58f605c371e15141b007a6"),
    b256!("47e179ec197488593b187f80a00eb0da91f1b9d0b13f8733639f19c30a34926a"),
    b256!("8b3a350cf5c34c9194ca85829a2df0ec3153be0318b5e2d3348e872092edffba"),
    b256!("92db14e403b83dfe3df233f83dfa3a0d7096f21ca9b0d6d6b8d88b2b4ec1564e"),
    b256!("4bbbf85ce3377467afe5d46f804f221813b2bb87f24d81f60f1fcdbf7cbf4356"),
    b256!("dbda1821b80551c9d65939329250298aa3472ba22feea921c0cf5d620ea67b97"),
    b256!("2a871d0798f97d79848a013d4936a73bf4cc922c825d33c1cf7073dff6d409c6"),
];

/// A private key that everyone knows.
///
/// Keys 0 to 9 are those of the "test test … junk" mnemonic, and a [`Devnet`](crate::Devnet) funds
/// them. Higher ones are just as fixed, but are not the mnemonic's and start with nothing.
pub fn test_key(index: usize) -> B256 {
    MNEMONIC_KEYS
        .get(index)
        .copied()
        .unwrap_or_else(|| keccak256(format!("abi-devnet key {index}")))
}

/// The address of a private key. As with `ecrecover`, an invalid key gives the zero address.
pub fn address_of(key: B256) -> Address {
    SecretKey::from_secret_bytes(key.0).map_or(Address::ZERO, |key| address(key.public_key()))
}

/// Signs a digest as it is, with no prefix. [`Signature::as_bytes`] gives r‖s‖v with v of 27 or 28.
pub fn sign(key: B256, digest: B256) -> Result<Signature, Error> {
    let key = SecretKey::from_secret_bytes(key.0).map_err(|_| Error::InvalidKey)?;
    let (id, compact) =
        RecoverableSignature::sign_ecdsa_recoverable(Message::from_digest(digest.0), &key)
            .serialize_compact();
    Ok(Signature::from_bytes_and_parity(&compact, id == RecoveryId::One))
}

/// Who signed a digest. Refuses a high `s`, as EIP-2 does for transactions.
pub(crate) fn recover(signature: &Signature, digest: B256) -> Option<Address> {
    if signature.normalize_s().is_some() {
        return None;
    }
    let id = if signature.v() { RecoveryId::One } else { RecoveryId::Zero };
    let signature = RecoverableSignature::from_compact(&signature.as_bytes()[..64], id).ok()?;
    signature.recover_ecdsa(Message::from_digest(digest.0)).ok().map(address)
}

fn address(key: PublicKey) -> Address {
    Address::from_raw_public_key(&key.serialize_uncompressed()[1..])
}
