//! The CBOR of a transaction. Deterministic CBOR sorts keys by length and then by bytes, so the
//! fields stand in that order. The node drops unknown keys before it hashes, so they are refused.

use alloy_primitives::{B256, Bytes};
use ciborium::Value;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Body, Identity, Transaction};

/// The number of the one signature scheme that may sign.
pub(super) const ML_DSA_65: u64 = 4099;
const VERSION: u8 = 2;
const TRANSFER: u8 = 0;
const DEEPEST_NESTING: usize = 8;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Canonical {
    tx: Fields,
    sigs: (Signature,),
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Signature {
    alg: u64,
    sig: Bytes,
    pubkey: Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    v: u8,
    gas: Gas,
    from: B256,
    salt: Bytes,
    #[serde(skip_serializing_if = "Option::is_none")]
    fork_id: Option<u32>,
    chain_id: u64,
    payload: Payload,
    access_list: Vec<()>,
    valid_after: u64,
    valid_until: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Gas {
    limit: u64,
    price: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Payload {
    t: u8,
    v: Movement,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Movement {
    to: B256,
    data: Bytes,
    amount: u128,
}

/// What the official wallet writes. The signature and the hash cover its canonical form.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wallet {
    sig: WalletSignature,
    body: WalletFields,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WalletSignature {
    pk: Bytes,
    sig: Bytes,
    alg_id: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct WalletFields {
    to: B256,
    data: Bytes,
    from: B256,
    salt: Bytes,
    value: u128,
    max_fee: u64,
    chain_id: u64,
    gas_limit: u64,
    valid_after: u64,
    valid_until: u64,
}

impl From<&Body> for Fields {
    fn from(body: &Body) -> Self {
        let movement = Movement { to: body.to, data: body.memo.clone(), amount: body.amount };
        Self {
            v: VERSION,
            gas: Gas { limit: body.gas_limit, price: body.gas_price },
            from: body.from,
            salt: body.salt.clone(),
            fork_id: body.fork_id,
            chain_id: body.chain_id,
            payload: Payload { t: TRANSFER, v: movement },
            access_list: Vec::new(),
            valid_after: body.valid_after,
            valid_until: body.valid_until,
        }
    }
}

fn canonical(Canonical { tx, sigs: (signature,) }: Canonical) -> Option<Transaction> {
    let Fields { v, gas, from, salt, fork_id, chain_id, payload, access_list, .. } = tx;
    let body = Body {
        chain_id,
        fork_id,
        from,
        to: payload.v.to,
        amount: payload.v.amount,
        memo: payload.v.data,
        salt,
        gas_limit: gas.limit,
        gas_price: gas.price,
        valid_after: tx.valid_after,
        valid_until: tx.valid_until,
    };
    ((v, payload.t, signature.alg) == (VERSION, TRANSFER, ML_DSA_65) && access_list.is_empty())
        .then_some(Transaction { body, public_key: signature.pubkey, signature: signature.sig })
}

fn wallet(Wallet { sig, body }: Wallet) -> Option<Transaction> {
    let WalletFields {
        to, data, from, salt, chain_id, gas_limit, valid_after, valid_until, ..
    } = body;
    let body = Body {
        chain_id,
        fork_id: None,
        from,
        to,
        amount: body.value,
        memo: data,
        salt,
        gas_limit,
        gas_price: body.max_fee,
        valid_after,
        valid_until,
    };
    (sig.alg_id == ML_DSA_65).then_some(Transaction {
        body,
        public_key: sig.pk,
        signature: sig.sig,
    })
}

pub(super) fn decode(raw: &[u8]) -> Option<Transaction> {
    read(raw).and_then(canonical).or_else(|| read(raw).and_then(wallet))
}

pub(super) fn encode(transaction: &Transaction) -> Vec<u8> {
    let Transaction { body, public_key, signature } = transaction;
    let signature =
        Signature { alg: ML_DSA_65, sig: signature.clone(), pubkey: public_key.clone() };
    write(&Canonical { tx: body.into(), sigs: (signature,) })
}

/// What is signed, before its framing.
pub(super) fn preimage(body: &Body, chain: &Identity) -> Vec<u8> {
    let values = [
        "animica.tx.v1".into(),
        chain.chain_id.into(),
        chain.genesis_hash.as_slice().into(),
        // It stands for a network's name, which no node knows.
        "unknown".into(),
        "tx".into(),
        VERSION.into(),
        Value::serialized(&Fields::from(body)).expect("the fields have a CBOR form"),
    ];
    write(&Value::Map((1_u8..).map(Value::from).zip(values).collect()))
}

fn read<T: DeserializeOwned>(mut raw: &[u8]) -> Option<T> {
    let read = ciborium::de::from_reader_with_recursion_limit(&mut raw, DEEPEST_NESTING).ok();
    read.filter(|_| raw.is_empty())
}

fn write(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).expect("a vector takes every write");
    bytes
}
