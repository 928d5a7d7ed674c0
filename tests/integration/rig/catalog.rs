//! A catalog for any rig, and what its buyers sign.

use std::sync::Arc;

use abi_catalog::{Lane, Setup, Store};
use abi_chain::evm::{EvmVault, LocalKey};
use abi_core::{Address, Transport};
use abi_devnet::{Devnet, test_key};
use abi_x402::wire::{ExactPayload, encode_header};
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Payment, asset_of};

/// The key that gets the fees.
pub(crate) const FEES: usize = 32;

pub(crate) fn setup(
    devnet: &Devnet,
    store: Arc<dyn Store>,
    transport: Arc<dyn Transport>,
) -> Setup {
    Setup::new(lane(devnet), store, transport)
}

pub(crate) fn lane(devnet: &Devnet) -> Lane {
    Lane::new(
        "USDC",
        asset_of(devnet),
        EvmVault::new(LocalKey::from_bytes(test_key(FEES)).unwrap()),
    )
}

/// The version 2 challenge of a seller with that price.
pub(crate) fn challenge(devnet: &Devnet, amount: u128, pay_to: Address) -> Value {
    let asset = asset_of(devnet);
    json!({ "x402Version": 2, "accepts": [{
        "scheme": "exact", "network": asset.network, "amount": amount.to_string(), "asset": asset.address,
        "payTo": pay_to, "maxTimeoutSeconds": 300, "extra": { "name": asset.name, "version": asset.version },
    }] })
}

pub(crate) fn unpaid(challenge: &Value) -> Response {
    (StatusCode::PAYMENT_REQUIRED, [("payment-required", encode_header(challenge))]).into_response()
}

impl Payment {
    /// The same payer's `seller` or `fee` leg of a quote.
    pub(crate) fn leg(&self, quote: &Value, name: &str) -> Self {
        let leg = &quote["payment_requirements"]["extra"]["legs"][name];
        let text = |field: &str| leg[field].as_str().unwrap();
        self.clone().with(|it| {
            (it.to, it.amount) = (text("payTo").parse().unwrap(), text("amount").parse().unwrap());
            it.nonce = text("nonce").parse().unwrap();
        })
    }

    pub(crate) fn payload(&self) -> ExactPayload {
        ExactPayload::from(&self.transfer)
    }
}

/// The body of a purchase.
pub(crate) fn order(quote: &Value, [seller, fee]: &[Payment; 2]) -> Value {
    let legs = json!({ "seller": seller.payload(), "fee": fee.payload() });
    json!({ "intent_id": quote["intent_id"], "payment": { "legs": legs } })
}
