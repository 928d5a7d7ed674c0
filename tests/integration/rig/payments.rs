//! A buyer's side: signing, and the JSON that stock clients would send.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use abi_chain::evm::signing_hash;
use abi_core::{Address, Asset, B256, Network, Timestamp, Transfer, U256, digest};
use abi_devnet::{Devnet, address_of, test_key};
use abi_x402::wire::{ExactPayload, v1_name};
use alloy_sol_types::{SolCall, sol};
use serde_json::{Value, json};

pub(crate) const SHOP: Address = Address::repeat_byte(0x51);
pub(crate) const PRICE: u128 = 10_000;

sol! {
    function transferWithAuthorization(
        address from, address to, uint256 value, uint256 validAfter, uint256 validBefore,
        bytes32 nonce, bytes signature
    );
}

pub(crate) fn account(key: usize) -> Address {
    address_of(test_key(key))
}

pub(crate) fn asset_of(devnet: &Devnet) -> Asset {
    let token = devnet.token().clone();
    Asset {
        network: Network::evm(devnet.chain_id()),
        address: token.address.into(),
        name: token.name,
        version: token.version,
        decimals: token.decimals,
    }
}

/// A signed transfer, and the token that it is in.
#[derive(Clone)]
pub(crate) struct Payment {
    pub(crate) transfer: Transfer,
    asset: Asset,
    key: usize,
}

impl Payment {
    /// [`PRICE`] from that test key to [`SHOP`], good for an hour.
    pub(crate) fn new(devnet: &Devnet, key: usize, now: Timestamp) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let asset = asset_of(devnet);
        let transfer = Transfer {
            network: asset.network.clone(),
            asset: asset.address,
            from: account(key).into(),
            to: SHOP.into(),
            amount: PRICE.into(),
            valid_after: U256::ZERO,
            valid_before: U256::from(now.seconds() + 3600),
            nonce: digest([&MADE.fetch_add(1, Relaxed).to_be_bytes()[..]]),
            signature: Default::default(),
        };
        Self { transfer, asset, key }.with(|_| {})
    }

    /// Edits the transfer, and signs it again.
    pub(crate) fn with(mut self, edit: impl FnOnce(&mut Transfer)) -> Self {
        edit(&mut self.transfer);
        let hash = signing_hash(&self.asset, &self.transfer).unwrap();
        self.transfer.signature =
            abi_devnet::sign(test_key(self.key), hash).unwrap().as_bytes().into();
        self
    }

    /// The same, from a wallet that the key owns.
    pub(crate) fn by(self, wallet: Address) -> Self {
        self.with(|transfer| transfer.from = wallet.into())
    }

    pub(crate) fn payer(&self) -> Address {
        self.transfer.from.evm().unwrap()
    }

    /// The body of verify and settle in version 2.
    pub(crate) fn v2(&self) -> Value {
        let Transfer { network, asset, to, amount, .. } = &self.transfer;
        let asked = json!({
            "scheme": "exact", "network": network, "amount": amount, "asset": asset, "payTo": to,
            "maxTimeoutSeconds": 300,
            "extra": { "name": self.asset.name, "version": self.asset.version },
        });
        json!({ "x402Version": 2, "paymentPayload": self.accepting(&asked), "paymentRequirements": asked })
    }

    /// The version 2 payload that takes up an offer.
    pub(crate) fn accepting(&self, offer: &Value) -> Value {
        json!({ "x402Version": 2, "accepted": offer, "payload": ExactPayload::from(&self.transfer) })
    }

    /// The body of verify and settle in version 1.
    pub(crate) fn v1(&self) -> Value {
        let Transfer { network, asset, to, amount, .. } = &self.transfer;
        let (network, payload) = (v1_name(network).unwrap(), ExactPayload::from(&self.transfer));
        json!({
            "x402Version": 1,
            "paymentPayload": { "x402Version": 1, "scheme": "exact", "network": network, "payload": payload },
            "paymentRequirements": {
                "scheme": "exact", "network": network, "maxAmountRequired": amount, "asset": asset,
                "payTo": to, "resource": "https://shop.example/", "description": "", "mimeType": "",
                "maxTimeoutSeconds": 300, "outputSchema": null,
            },
        })
    }

    pub(crate) fn lookup_path(&self) -> String {
        format!("/v1/x402/settlements/{}/{}", self.transfer.from, self.transfer.nonce)
    }

    /// Has a bystander put it on the chain.
    pub(crate) async fn broadcast_by_a_stranger(&self, devnet: &Devnet) -> B256 {
        let Transfer { to, amount, valid_after, valid_before, nonce, signature, .. } =
            self.transfer.clone();
        let call = (
            self.payer(),
            to.evm().unwrap(),
            amount.0,
            valid_after,
            valid_before,
            nonce,
            signature,
        );
        let call = transferWithAuthorizationCall::new(call).abi_encode();
        devnet.send(test_key(8), devnet.token().address, call).await.unwrap()
    }
}
