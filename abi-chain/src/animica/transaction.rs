//! A transfer as the chain has it: what is signed, its hash, and whether it is sound.

use abi_core::{Account, Amount, Refusal, Transfer, chain::ChainError};
use alloy_primitives::{B256, Bytes, U256};
use sha3::{Digest, Sha3_512};

use super::{
    AnmSigner, Identity, envelope,
    key::{is_signed, sha3_256},
};

/// What every transfer uses, whatever its memo.
pub(super) const GAS: u64 = 21_000;
/// The least that the main network takes.
pub(super) const GAS_PRICE: u64 = 1;
/// No node admits a transaction that is valid for more blocks.
pub(super) const LONGEST_WINDOW: u64 = 200;

/// What a payer signs: a version 2 transfer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "most are the chain's own names")]
pub struct Body {
    pub chain_id: u64,
    /// Wallets leave it out.
    pub fork_id: Option<u32>,
    pub from: B256,
    pub to: B256,
    /// In atomic units.
    pub amount: u128,
    /// The chain calls it `data`.
    pub memo: Bytes,
    /// 16 or 32 bytes.
    pub salt: Bytes,
    pub gas_limit: u64,
    pub gas_price: u64,
    /// The lowest head at which a node admits it.
    pub valid_after: u64,
    /// The highest. A miner may include it even later.
    pub valid_until: u64,
}

/// A signed [`Body`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Transaction {
    pub body: Body,
    pub public_key: Bytes,
    pub signature: Bytes,
}

impl Body {
    /// Signs it for that chain.
    pub async fn sign(
        self,
        chain: &Identity,
        key: &dyn AnmSigner,
    ) -> Result<Transaction, ChainError> {
        let signature = key.sign(&self.digest(chain)).await?;
        Ok(Transaction { body: self, public_key: key.public_key().clone(), signature })
    }

    /// What its payer needs beside the amount.
    pub fn max_fee(&self) -> Amount {
        (u128::from(self.gas_limit) * u128::from(self.gas_price)).into()
    }

    /// Whether there is time to get it into a block, while the head is at that height.
    pub(super) fn check_window(&self, head: u64) -> Result<(), Refusal> {
        if head >= self.valid_until {
            return Err(Refusal::Expired);
        }
        (head >= self.valid_after).then_some(()).ok_or(Refusal::NotYetValid)
    }

    pub(super) fn digest(&self, chain: &Identity) -> [u8; 64] {
        Sha3_512::digest(self.framed(chain)).into()
    }

    /// Each part follows its length.
    pub(super) fn framed(&self, chain: &Identity) -> Vec<u8> {
        let parts = [
            &b"animica:sign/v1"[..],
            b"tx",
            &leb128(chain.chain_id),
            &leb128(chain.fork_id().into()),
            &leb128(envelope::ML_DSA_65),
            b"",
            &envelope::preimage(self, chain),
        ];
        parts.map(|part| [&leb128(part.len() as u64), part].concat()).concat()
    }
}

fn leb128(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    leb128::write::unsigned(&mut bytes, number).expect("a vector takes every write");
    bytes
}

impl Transaction {
    /// Reads the canonical envelope or the wallet's. Anything but one version 2 transfer is refused.
    pub fn decode(raw: &[u8]) -> Result<Self, Refusal> {
        envelope::decode(raw).ok_or(Refusal::Transaction)
    }

    /// The canonical envelope.
    pub fn encode(&self) -> Bytes {
        envelope::encode(self).into()
    }

    /// Its hash, whichever envelope it came in.
    pub fn hash(&self) -> B256 {
        sha3_256(&self.encode())
    }

    /// Makes those of a node's checks that need no state.
    pub fn verify(&self, chain: &Identity) -> Result<(), Refusal> {
        let Self { body, public_key, signature } = self;
        let window = body.valid_until.checked_sub(body.valid_after);
        let is_admissible = window.is_some_and(|blocks| blocks <= LONGEST_WINDOW)
            && body.gas_limit >= GAS
            && body.gas_price >= GAS_PRICE
            && matches!(body.salt.len(), 16 | 32);
        if !self.is_for(chain) {
            Err(Refusal::NetworkMismatch)
        } else if !is_signed(public_key, &body.digest(chain), signature) {
            Err(Refusal::Signature)
        } else if body.from != sha3_256(public_key) {
            Err(Refusal::Sender)
        } else {
            is_admissible.then_some(()).ok_or(Refusal::Transaction)
        }
    }

    /// As the settler takes it. Its memo must have 32 bytes.
    pub fn transfer(&self, chain: &Identity) -> Result<Transfer, Refusal> {
        self.is_for(chain).then_some(()).ok_or(Refusal::NetworkMismatch)?;
        Ok(Transfer {
            network: chain.network(),
            asset: Account::Anm,
            from: Account::Animica(self.body.from),
            to: Account::Animica(self.body.to),
            amount: self.body.amount.into(),
            valid_after: U256::ZERO,
            valid_before: U256::MAX,
            nonce: self.body.memo[..].try_into().map_err(|_| Refusal::Memo)?,
            signature: self.encode(),
        })
    }

    fn is_for(&self, chain: &Identity) -> bool {
        self.body.chain_id == chain.chain_id
            && self.body.fork_id.is_none_or(|it| it == chain.fork_id())
    }
}
