//! The formats. What the chain does with them is tested in `tests/integration` and `tests/outside`.

use abi_core::{Account, AccountError, Refusal};
use alloy_primitives::{B256, Bytes, b256, hex};
use ciborium::{Value, cbor};
use serde_json::Value as Json;

use super::*;

const DEVNET: Identity = Identity {
    chain_id: 1337,
    genesis_hash: b256!("5b9b0d304c5a1134d34b318bccada6089750868d904b3d16ba0225d356c2cc8d"),
};

fn key(byte: u8) -> AnmKey {
    AnmKey::from_seed(B256::repeat_byte(byte))
}

fn bare(account: Account) -> B256 {
    B256::from_slice(account.as_bytes())
}

fn body() -> Body {
    Body {
        chain_id: DEVNET.chain_id,
        fork_id: None,
        from: bare(key(1).account()),
        to: bare(key(2).account()),
        amount: 7,
        memo: [9; 32].into(),
        salt: [8; 16].into(),
        gas_limit: 21_000,
        gas_price: 1,
        valid_after: 10,
        valid_until: 210,
    }
}

async fn signed(body: Body) -> Transaction {
    body.sign(&DEVNET, &key(1)).await.unwrap()
}

fn judge(raw: &[u8]) -> Result<(), Refusal> {
    Transaction::decode(raw)?.verify(&DEVNET)
}

fn cbor_of(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).unwrap();
    bytes
}

fn wallet_envelope(Transaction { body, public_key, signature }: &Transaction) -> Vec<u8> {
    cbor_of(&cbor!({
        "sig" => {
            "pk" => public_key, "sig" => signature, "algId" => 4099, "domain" => "tx",
            "chainId" => body.chain_id, "prehash" => "sha3-512",
        },
        "body" => {
            "to" => body.to, "data" => body.memo, "from" => body.from, "salt" => body.salt,
            "value" => body.amount, "maxFee" => body.gas_price, "chainId" => body.chain_id,
            "gasLimit" => body.gas_limit, "validAfter" => body.valid_after, "validUntil" => body.valid_until,
        },
    }).unwrap())
}

#[test]
fn an_address_has_one_account_however_it_is_typed() {
    let (account, address) = (key(1).account(), key(1).account().to_string());
    assert!(address.starts_with("anim1zq") && address.len() == 66, "{address}");
    assert_eq!(Account::recipient(&format!(" {}\r\n", address.to_uppercase())), Ok(account));
    assert_eq!(address[..65].parse::<Account>(), Err(AccountError::Checksum));
    assert_eq!(bare(account).to_string().parse::<Account>(), Err(AccountError::Form));
    assert_eq!(
        ("anm".parse(), Account::recipient("ANM")),
        (Ok(Account::Anm), Err(AccountError::Form))
    );
    assert_eq!((Identity::MAINNET.fork_id(), DEVNET.fork_id()), (3_511_060_514, 2_260_458_421));
}

#[tokio::test]
async fn both_envelopes_are_one_transfer() {
    for (amount, fork_id) in
        [(7, None), (u128::from(u64::MAX) + 1, None), (0, Some(DEVNET.fork_id()))]
    {
        let transaction = signed(Body { amount, fork_id, ..body() }).await;
        assert_eq!(Transaction::decode(&transaction.encode()).as_ref(), Ok(&transaction));
        assert_eq!(transaction.verify(&DEVNET), Ok(()));
        let from_wallet = Transaction::decode(&wallet_envelope(&transaction)).unwrap();
        assert_eq!(from_wallet == transaction, fork_id.is_none());
    }
}

#[tokio::test]
async fn what_no_node_would_admit_is_refused() {
    type Edit = fn(&mut Body);
    let cases: [(Edit, Refusal); 8] = [
        (|it| it.chain_id = 1, Refusal::NetworkMismatch),
        (|it| it.fork_id = Some(1), Refusal::NetworkMismatch),
        (|it| it.from = it.to, Refusal::Sender),
        (|it| it.valid_until += 1, Refusal::Transaction),
        (|it| it.valid_until = 9, Refusal::Transaction),
        (|it| it.gas_limit -= 1, Refusal::Transaction),
        (|it| it.gas_price = 0, Refusal::Transaction),
        (|it| it.salt = [8; 17].into(), Refusal::Transaction),
    ];
    for (edit, refusal) in cases {
        let mut body = body();
        edit(&mut body);
        assert_eq!(judge(&signed(body.clone()).await.encode()), Err(refusal), "{body:?}");
    }
    let unbound = signed(Body { memo: Bytes::new(), ..body() }).await;
    assert_eq!(unbound.transfer(&DEVNET), Err(Refusal::Memo));
}

#[tokio::test]
async fn no_byte_can_be_changed_added_or_dropped() {
    let raw = signed(body()).await.encode();
    for position in (0..320).chain((320..raw.len()).step_by(97)) {
        let mut changed = raw.to_vec();
        changed[position] ^= 1;
        assert!(judge(&changed).is_err() && judge(&raw[..position]).is_err(), "byte {position}");
    }
    assert_eq!(judge(&[&raw[..], &[0]].concat()), Err(Refusal::Transaction));
    assert_eq!(judge(&[0x81; 8192]), Err(Refusal::Transaction));

    let envelope: Value = ciborium::from_reader(&raw[..]).unwrap();
    let [mut unknown_key, mut two_signers] = [envelope.clone(), envelope];
    unknown_key.as_map_mut().unwrap()[0].1.as_map_mut().unwrap().push(("nonce".into(), 1.into()));
    let signers = two_signers.as_map_mut().unwrap()[1].1.as_array_mut().unwrap();
    signers.push(signers[0].clone());
    for envelope in [unknown_key, two_signers] {
        assert_eq!(judge(&cbor_of(&envelope)), Err(Refusal::Transaction));
    }
}

#[tokio::test]
#[ignore = "needs ABI_TEST_ANM_VECTORS, a file of transfers that the animica package has signed"]
async fn vectors_match_byte_for_byte() {
    let file = std::fs::read(std::env::var("ABI_TEST_ANM_VECTORS").unwrap()).unwrap();
    let vectors: Json = serde_json::from_slice(&file).unwrap();
    let list = |name: &str| vectors[name].as_array().unwrap();
    let text = |value: &Json| value.as_str().unwrap().to_owned();
    let bytes = |value: &Json| Bytes::from(hex::decode(text(value)).unwrap());
    let account = |value: &Json| text(value).parse::<Account>().unwrap();

    let keys =
        Vec::from_iter(list("keys").iter().map(|it| text(&it["seed"]).parse::<AnmKey>().unwrap()));
    for (key, vector) in keys.iter().zip(list("keys")) {
        assert_eq!(*key.public_key(), bytes(&vector["public_key"]));
        assert_eq!(key.account().as_bytes(), &bytes(&vector["account"])[..]);
        assert_eq!(key.account().to_string(), vector["address"]);
    }
    for vector in list("invalid_addresses") {
        let wanted = match &*text(&vector["reason"]) {
            "prefix is not anim" => AccountError::Form,
            "scheme id missing" => AccountError::Scheme,
            _ => AccountError::Checksum,
        };
        assert_eq!(text(&vector["address"]).parse::<Account>(), Err(wanted), "{vector}");
    }
    for vector in list("transfers") {
        let chain = if vector["chain"] == "mainnet" { Identity::MAINNET } else { DEVNET };
        let (fields, key) = (&vector["fields"], &keys[vector["signer"].as_u64().unwrap() as usize]);
        let number = |name: &str| fields[name].as_u64().unwrap();
        let body = Body {
            chain_id: chain.chain_id,
            fork_id: None,
            from: bare(account(&fields["from"])),
            to: bare(account(&fields["to"])),
            amount: text(&fields["amount"]).parse().unwrap(),
            memo: bytes(&fields["data"]),
            salt: bytes(&fields["salt"]),
            gas_limit: number("gas_limit"),
            gas_price: number("gas_price"),
            valid_after: number("valid_after"),
            valid_until: number("valid_until"),
        };
        let preimage = envelope::preimage(&body, &chain);
        assert!(preimage.ends_with(&bytes(&vector["body"])));
        assert_eq!(preimage, bytes(&vector["preimage"]).to_vec());
        assert_eq!(body.framed(&chain), bytes(&vector["framed"]).to_vec());
        assert_eq!(body.digest(&chain), bytes(&vector["digest"])[..]);
        let (transaction, raw) = (body.sign(&chain, key).await.unwrap(), bytes(&vector["raw"]));
        let is_wallets = vector["envelope"] == "wallet";
        assert_eq!(
            if is_wallets { wallet_envelope(&transaction).into() } else { transaction.encode() },
            raw
        );
        assert_eq!(transaction.hash()[..], bytes(&vector["tx_hash"])[..]);
        assert_eq!(transaction.verify(&chain), Ok(()));
        assert_eq!(Transaction::decode(&raw), Ok(transaction));
    }
    for vector in list("invalid") {
        let base = list("transfers").iter().find(|it| it["name"] == vector["base"]);
        let mut raw = bytes(&base.unwrap_or(vector)["raw"]).to_vec();
        vector["xor_01_at"].as_u64().into_iter().for_each(|position| raw[position as usize] ^= 1);
        raw.truncate(vector["truncate_to"].as_u64().unwrap_or(u64::MAX) as usize);
        let verdict = Transaction::decode(&raw)
            .and_then(|it| it.verify(&DEVNET).and_then(|()| it.body.check_window(5)));
        let wanted = match &*text(&vector["name"]) {
            "sender_mismatch" => Refusal::Sender,
            "expired" => Refusal::Expired,
            "truncated" => Refusal::Transaction,
            "wrong_chain" => Refusal::NetworkMismatch,
            _ => Refusal::Signature,
        };
        assert_eq!(verdict, Err(wanted), "{}", vector["name"]);
    }
}
