//! What a payer in ANM signs.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use abi_chain::animica::{AnmKey, AnmSigner, Body, Transaction};
use abi_core::{Account, B256, Bytes, Transfer, async_trait, chain::ChainError};
use abi_devnet::test_key;
use ciborium::{Value as Cbor, cbor};
use fips204::{
    ml_dsa_65::KG,
    traits::{KeyGen, Signer},
};
use futures_executor::block_on;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{DEVNET, GAS};

pub(crate) fn anm_key(key: usize) -> AnmKey {
    static KEYS: Mutex<BTreeMap<usize, AnmKey>> = Mutex::new(BTreeMap::new());
    KEYS.lock().entry(key).or_insert_with(|| AnmKey::from_seed(test_key(key))).clone()
}

pub(crate) fn anm_account(key: usize) -> Account {
    anm_key(key).account()
}

fn bare(account: Account) -> B256 {
    B256::from_slice(account.as_bytes())
}

/// A key that signs with other randomness than [`AnmKey`].
struct Hedged(usize, Bytes);

#[async_trait]
impl AnmSigner for Hedged {
    fn public_key(&self) -> &Bytes {
        &self.1
    }

    async fn sign(&self, digest: &[u8; 64]) -> Result<Bytes, ChainError> {
        let (_, secret) = KG::keygen_from_seed(&test_key(self.0).0);
        Ok(secret.try_sign_with_seed(&[1; 32], digest, &[]).unwrap().into())
    }
}

/// A transaction and its hash.
#[derive(Clone)]
pub(crate) struct Signed {
    transaction: Arc<Transaction>,
    pub(crate) hash: B256,
}

impl From<Transaction> for Signed {
    fn from(transaction: Transaction) -> Self {
        Self { hash: transaction.hash(), transaction: transaction.into() }
    }
}

impl Deref for Signed {
    type Target = Body;

    fn deref(&self) -> &Body {
        &self.transaction.body
    }
}

impl Signed {
    /// From that test key, within the window that `extra` names. `leg` has the `payTo` and the `amount`.
    fn new(key: usize, leg: &Value, memo: &Value, extra: &Value) -> Self {
        let (signer, text) = (anm_key(key), |field: &str| leg[field].as_str().unwrap());
        let body = Body {
            chain_id: extra["chain_id"].as_u64().unwrap(),
            fork_id: None,
            from: bare(signer.account()),
            to: bare(text("payTo").parse().unwrap()),
            amount: text("amount").parse().unwrap(),
            memo: memo.as_str().unwrap().parse().unwrap(),
            salt: [0; 16].into(),
            gas_limit: GAS as u64,
            gas_price: 1,
            valid_after: extra["valid_after"].as_u64().unwrap(),
            valid_until: extra["valid_until"].as_u64().unwrap(),
        };
        block_on(body.sign(&DEVNET, &signer)).unwrap().into()
    }

    /// The seller's leg and the fee of a quote.
    pub(crate) fn legs(key: usize, quote: &Value) -> [Self; 2] {
        let extra = &quote["payment_requirements"]["extra"];
        ["seller", "fee"]
            .map(|name| &extra["legs"][name])
            .map(|leg| Self::new(key, leg, &leg["memo"], extra))
    }

    /// What one of a challenge's `accepts` asks for.
    pub(crate) fn accepting(key: usize, terms: &Value) -> Self {
        Self::new(key, terms, &terms["extra"]["memo"], &terms["extra"])
    }

    /// Changed, and signed by that test key.
    pub(crate) fn with(&self, key: usize, change: impl FnOnce(&mut Body)) -> Self {
        let signer = anm_key(key);
        let mut body = Body { from: bare(signer.account()), ..(**self).clone() };
        change(&mut body);
        block_on(body.sign(&DEVNET, &signer)).unwrap().into()
    }

    /// The same body under another signature, and so with another hash.
    pub(crate) fn twin(&self, key: usize) -> Self {
        let signer = Hedged(key, self.transaction.public_key.clone());
        block_on((**self).clone().sign(&DEVNET, &signer)).unwrap().into()
    }

    pub(crate) fn decode(raw: &[u8]) -> Self {
        Transaction::decode(raw).unwrap().into()
    }

    pub(crate) fn transaction(&self) -> &Transaction {
        &self.transaction
    }

    pub(crate) fn transfer(&self) -> Transfer {
        self.transaction.transfer(&DEVNET).unwrap()
    }

    pub(crate) fn sender(&self) -> Account {
        Account::Animica(self.from)
    }

    pub(crate) fn recipient(&self) -> Account {
        Account::Animica(self.to)
    }

    pub(crate) fn payload(&self) -> Value {
        json!({ "rawTransaction": self.transaction.encode() })
    }

    /// In the envelope that the official wallet writes.
    pub(crate) fn wallet_payload(&self) -> Value {
        let Transaction { body, public_key, signature } = &*self.transaction;
        let bytes = |it: &[u8]| Cbor::from(it);
        let envelope = cbor!({
            "sig" => {
                "pk" => bytes(public_key), "sig" => bytes(signature), "algId" => 4099, "domain" => "tx",
                "chainId" => body.chain_id, "prehash" => "sha3-512",
            },
            "body" => {
                "to" => bytes(&body.to[..]), "data" => bytes(&body.memo), "from" => bytes(&body.from[..]),
                "salt" => bytes(&body.salt), "value" => body.amount, "maxFee" => body.gas_price,
                "chainId" => body.chain_id, "gasLimit" => body.gas_limit,
                "validAfter" => body.valid_after, "validUntil" => body.valid_until,
            },
        });
        let mut raw = Vec::new();
        ciborium::into_writer(&envelope.unwrap(), &mut raw).unwrap();
        json!({ "rawTransaction": Bytes::from(raw) })
    }
}
