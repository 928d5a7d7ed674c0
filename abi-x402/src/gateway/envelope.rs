//! What a gateway signs for each call that it forwards, and what a seller checks.

use abi_core::{Address, B256};
use alloy_primitives::eip191_hash_message;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// The version of [`MESSAGE`].
pub const VERSION: u32 = 1;
/// A seller refuses a call whose timestamp is further than this from its own clock.
pub const MAX_AGE_SECONDS: u64 = 60;
/// The text that is signed, as an EIP-191 personal message.
pub const MESSAGE: &str = "abi-gateway-call\nversion:1\nchainId:{chainId}\nagentId:{agentId}\n\
    skill:{skill}\npayer:{payer}\ncallId:{callId}\ntimestamp:{timestamp}\nbodySha256:{bodySha256}";

/// The headers of a forwarded call.
#[allow(missing_docs, reason = "each is named after what it carries")]
pub mod header {
    pub const VERSION: &str = "X-Abi-Gateway-Version";
    pub const CHAIN_ID: &str = "X-Abi-Chain-Id";
    pub const TIMESTAMP: &str = "X-Abi-Gateway-Timestamp";
    pub const CALL_ID: &str = "X-Abi-Call-Id";
    pub const SIGNATURE: &str = "X-Abi-Gateway-Signature";
}

/// The body of a forwarded call.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Forwarded {
    /// The seller.
    pub agent_id: u32,
    /// What is bought.
    pub skill: String,
    /// Who pays if the seller answers.
    pub payer: Address,
    /// The buyer's own JSON, as it was sent.
    pub input: Box<RawValue>,
}

/// All that the signature covers.
#[derive(Debug, Clone, Copy)]
pub struct Envelope<'a> {
    /// The chain of the payment.
    pub chain_id: u64,
    /// `payer:nonce` of the authorization, in lower case. A call that is forwarded again has the same.
    pub call_id: &'a str,
    /// Unix seconds.
    pub timestamp: u64,
    /// What the body says.
    pub call: &'a Forwarded,
    /// Its exact bytes.
    pub body: &'a [u8],
}

impl Envelope<'_> {
    /// The EIP-191 hash of [`MESSAGE`].
    pub fn signing_hash(&self) -> B256 {
        let Self { chain_id, call_id, timestamp, call, body } = *self;
        let (Forwarded { agent_id, skill, payer, .. }, hash) =
            (call, B256::new(Sha256::digest(body).into()));
        eip191_hash_message(format!(
            "abi-gateway-call\nversion:{VERSION}\nchainId:{chain_id}\nagentId:{agent_id}\n\
            skill:{skill}\npayer:{payer:#x}\ncallId:{call_id}\ntimestamp:{timestamp}\nbodySha256:{hash}"
        ))
    }
}
