//! Distinct x402 v2 payments, signed and rendered before any clock starts.

use std::time::{SystemTime, UNIX_EPOCH};

use abi_devnet::{Setup, TokenSpec};
use alloy_primitives::{Address, U256, hex, keccak256};
use alloy_sol_types::{SolStruct, eip712_domain, sol};
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::accounts;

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
pub(crate) fn sign(count: usize) -> Result<Vec<String>> {
    sign_as(count, accounts::recipient(), LIFETIME_SECONDS, |payment| {
        json!({ "x402Version": 2, "paymentRequirements": payment["accepted"], "paymentPayload": payment }).to_string()
    })
}

/// Returns values for `PAYMENT-SIGNATURE`.
pub(crate) fn sign_headers(count: usize, recipient: Address) -> Result<Vec<String>> {
    sign_as(count, recipient, 300, |payment| BASE64_STANDARD.encode(payment.to_string()))
}

fn sign_as(
    count: usize,
    recipient: Address,
    timeout: u64,
    render: fn(Value) -> String,
) -> Result<Vec<String>> {
    let (chain_id, token) = (Setup::usdg().chain_id(), TokenSpec::usdg());
    let payers = accounts::payers();
    let domain = eip712_domain! {
        name: token.name.clone(),
        version: token.version.clone(),
        chain_id: chain_id,
        verifying_contract: token.address,
    };
    let valid_before = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() + LIFETIME_SECONDS;
    let requirements = json!({
        "scheme": "exact",
        "network": format!("eip155:{chain_id}"),
        "amount": AMOUNT.to_string(),
        "asset": token.address.to_string(),
        "payTo": recipient.to_string(),
        "maxTimeoutSeconds": timeout,
        "extra": { "name": token.name, "version": token.version },
    });

    let turns = payers.iter().cycle().take(count).enumerate();
    let bodies = turns.map(|(index, payer)| {
        let transfer = TransferWithAuthorization {
            from: payer.address,
            to: recipient,
            value: U256::from(AMOUNT),
            validAfter: U256::ZERO,
            validBefore: U256::from(valid_before),
            // Real nonces are random: a counter would be cheaper in gas and kinder to an index.
            nonce: keccak256(index.to_be_bytes()),
        };
        let signature = abi_devnet::sign(payer.key, transfer.eip712_signing_hash(&domain))?;
        let payment = json!({
            "x402Version": 2,
            "resource": {
                "url": "https://seller.example/report",
                "description": "A report",
                "mimeType": "application/json",
            },
            "accepted": requirements,
            "payload": {
                "signature": hex::encode_prefixed(signature.as_bytes()),
                "authorization": {
                    "from": transfer.from.to_string(),
                    "to": transfer.to.to_string(),
                    "value": transfer.value.to_string(),
                    "validAfter": transfer.validAfter.to_string(),
                    "validBefore": transfer.validBefore.to_string(),
                    "nonce": transfer.nonce,
                },
            },
        });
        Ok(render(payment))
    });
    bodies.collect()
}
