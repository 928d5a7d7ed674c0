//! The contracts and helpers, driven as a user of the crate would.

mod chain;
mod tokens;
mod wallets;

use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_sol_types::{Eip712Domain, SolCall, SolStruct, eip712_domain, sol};
use serde_json::{Value, json};

use crate::{Devnet, Error, address_of, sign, test_key};

sol! {
    struct TransferWithAuthorization { address from; address to; uint256 value; uint256 validAfter; uint256 validBefore; bytes32 nonce; }

    function transferWithAuthorization(address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, uint8 v, bytes32 r, bytes32 s);
    function transferWithAuthorization(address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, bytes signature);

    struct Call3 { address target; bool allowFailure; bytes callData; }
    struct Outcome { bool success; bytes returnData; }
    function aggregate3(Call3[] calls) returns (Outcome[]);
}

const MILLION: u128 = 1_000_000_000_000;

fn account(index: usize) -> Address {
    address_of(test_key(index))
}

fn domain(net: &Devnet) -> Eip712Domain {
    let token = net.token().clone();
    eip712_domain! { name: token.name, version: token.version, chain_id: net.chain_id(), verifying_contract: token.address, }
}

/// A payment of 100 units to account 1.
fn payment(from: Address, nonce: u8) -> TransferWithAuthorization {
    TransferWithAuthorization {
        from,
        to: account(1),
        value: U256::from(100),
        validAfter: U256::ZERO,
        validBefore: U256::from(u32::MAX),
        nonce: keccak256([nonce]),
    }
}

/// Key 0's signature.
fn signature(net: &Devnet, message: &impl SolStruct) -> [u8; 65] {
    sign(test_key(0), message.eip712_signing_hash(&domain(net))).unwrap().as_bytes()
}

impl TransferWithAuthorization {
    /// The call to the (v, r, s) overload, signed by key 0.
    fn signed(&self, net: &Devnet) -> Vec<u8> {
        self.with_vrs(signature(net, self))
    }

    fn with_vrs(&self, signature: [u8; 65]) -> Vec<u8> {
        let Self { from, to, value, validAfter, validBefore, nonce } = *self;
        let (r, s, v) = (
            B256::from_slice(&signature[..32]),
            B256::from_slice(&signature[32..64]),
            signature[64],
        );
        transferWithAuthorization_0Call { from, to, value, validAfter, validBefore, nonce, v, r, s }
            .abi_encode()
    }

    fn with_bytes(&self, signature: &[u8]) -> Vec<u8> {
        let Self { from, to, value, validAfter, validBefore, nonce } = *self;
        let signature = Bytes::copy_from_slice(signature);
        transferWithAuthorization_1Call {
            from,
            to,
            value,
            validAfter,
            validBefore,
            nonce,
            signature,
        }
        .abi_encode()
    }
}

/// Sends a call from account 9, and returns the receipt.
async fn relay(net: &Devnet, to: Address, data: Vec<u8>) -> Value {
    net.receipt(net.send(test_key(9), to, data).await.unwrap()).await.unwrap().unwrap()
}

/// The data that a call to the token reverts with, if it does.
async fn revert_data(net: &Devnet, data: Vec<u8>) -> Option<Bytes> {
    match net
        .rpc("eth_call", json!([{ "to": net.token().address, "input": Bytes::from(data) }]))
        .await
    {
        Ok(_) => None,
        Err(Error::Rpc(error)) if error.code == 3 => {
            Some(serde_json::from_value(error.data.unwrap()).unwrap())
        }
        Err(other) => panic!("{other}"),
    }
}

async fn both() -> [Devnet; 2] {
    [Devnet::usdg().await.unwrap(), Devnet::usdc().await.unwrap()]
}
