//! Distinct x402 v2 payments, signed and rendered before any clock starts.

use std::time::{SystemTime, UNIX_EPOCH};

use abi_devnet::{Setup, TokenSpec};
use alloy_primitives::{Address, B256, U256, hex, keccak256};
use alloy_sol_types::{Eip712Domain, SolStruct, eip712_domain, sol};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{
    accounts::{self, Account},
    options::Conditions,
};

/// The price of every payment, in atomic units.
pub(crate) const AMOUNT: u64 = 1000;
/// Longer than the longest run that the options allow at the usual client counts.
const LIFETIME_SECONDS: u64 = 2 * 3600;

sol! {
    struct TransferWithAuthorization {
        address from;
        address to;
        uint256 value;
        uint256 validAfter;
        uint256 validBefore;
        bytes32 nonce;
    }
}

/// Returns bodies for `/verify` or `/settle`. The payers take turns.
pub(crate) fn sign(count: usize, conditions: Conditions) -> Result<Vec<String>> {
    sign_as(count, conditions, accounts::recipient(), LIFETIME_SECONDS, |payment| {
        json!({ "x402Version": 2, "paymentRequirements": payment["accepted"], "paymentPayload": payment }).to_string()
    })
}

/// Returns values for `PAYMENT-SIGNATURE`.
pub(crate) fn sign_headers(count: usize, recipient: Address) -> Result<Vec<String>> {
    sign_as(count, Conditions::USUAL, recipient, 300, |payment| {
        BASE64_STANDARD.encode(payment.to_string())
    })
}

/// An offer of USDG, as a seller's 402 has it.
pub(crate) fn requirements(recipient: Address, amount: u64, timeout: u64) -> Value {
    let token = TokenSpec::usdg();
    json!({
        "scheme": "exact",
        "network": format!("eip155:{}", Setup::usdg().chain_id()),
        "amount": amount.to_string(),
        "asset": token.address.to_string(),
        "payTo": recipient.to_string(),
        "maxTimeoutSeconds": timeout,
        "extra": { "name": token.name, "version": token.version },
    })
}

fn sign_as(
    count: usize,
    conditions: Conditions,
    recipient: Address,
    timeout: u64,
    render: fn(Value) -> String,
) -> Result<Vec<String>> {
    let (signer, payers) = (Signer::new()?, accounts::payers(conditions.payers));
    let pauper = accounts::named("pauper");
    let requirements = requirements(recipient, AMOUNT, timeout);
    let turns = payers.iter().cycle().take(count).enumerate();
    let bodies = turns.map(|(index, payer)| {
        // Real nonces are random: a counter would be cheaper in gas and kinder to an index.
        let nonce = keccak256(index.to_be_bytes());
        let forger = Account { key: pauper.key, address: payer.address };
        let payer = match index % 20 {
            9 if conditions.some_bad => &forger,
            19 if conditions.some_bad => &pauper,
            _ => payer,
        };
        let payment = json!({
            "x402Version": 2,
            "resource": {
                "url": "https://seller.example/report",
                "description": "A report",
                "mimeType": "application/json",
            },
            "accepted": requirements,
            "payload": signer.payload(payer, recipient, AMOUNT, nonce)?,
        });
        Ok(render(payment))
    });
    bodies.collect()
}

/// Signs transfers of USDG.
pub(crate) struct Signer {
    domain: Eip712Domain,
    valid_before: u64,
}

impl Signer {
    pub(crate) fn new() -> Result<Self> {
        let token = TokenSpec::usdg();
        let domain = eip712_domain! {
            name: token.name,
            version: token.version,
            chain_id: Setup::usdg().chain_id(),
            verifying_contract: token.address,
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        Ok(Self { domain, valid_before: now + LIFETIME_SECONDS })
    }

    /// The payload of the `exact` scheme.
    pub(crate) fn payload(
        &self,
        payer: &Account,
        to: Address,
        amount: u64,
        nonce: B256,
    ) -> Result<Value> {
        let transfer = TransferWithAuthorization {
            from: payer.address,
            to,
            value: U256::from(amount),
            validAfter: U256::ZERO,
            validBefore: U256::from(self.valid_before),
            nonce,
        };
        let signature = abi_devnet::sign(payer.key, transfer.eip712_signing_hash(&self.domain))?;
        Ok(json!({
            "signature": hex::encode_prefixed(signature.as_bytes()),
            "authorization": {
                "from": transfer.from.to_string(),
                "to": transfer.to.to_string(),
                "value": transfer.value.to_string(),
                "validAfter": transfer.validAfter.to_string(),
                "validBefore": transfer.validBefore.to_string(),
                "nonce": transfer.nonce,
            },
        }))
    }
}
