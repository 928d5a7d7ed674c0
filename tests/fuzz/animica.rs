//! An ANM transaction has one hash, whichever way it was written, and no forged one passes.

#![no_main]

use abi_chain::animica::{Identity, Transaction};
use abi_core::B256;

const CHAIN: Identity = Identity { chain_id: 1, genesis_hash: B256::ZERO };

libfuzzer_sys::fuzz_target!(|raw: &[u8]| {
    let Ok(transaction) = Transaction::decode(raw) else { return };
    assert_eq!(Transaction::decode(&transaction.encode()).as_ref(), Ok(&transaction));
    assert!(transaction.verify(&CHAIN).is_err());
    if let Ok(transfer) = transaction.transfer(&CHAIN) {
        assert_eq!(transfer.amount, transaction.body.amount.into());
        assert_eq!(transfer.nonce[..], transaction.body.memo[..]);
    }
});
