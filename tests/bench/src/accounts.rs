//! Throwaway accounts, the same in every run.

use abi_devnet::address_of;
use alloy_primitives::{Address, B256, keccak256};

pub(crate) const PAYERS: usize = 64;

pub(crate) struct Account {
    pub(crate) key: B256,
    pub(crate) address: Address,
}

pub(crate) fn relayer() -> Account {
    named("relayer")
}

pub(crate) fn recipient() -> Address {
    named("recipient").address
}

pub(crate) fn payers(count: usize) -> Vec<Account> {
    (0..count).map(|index| named(&format!("payer {index}"))).collect()
}

pub(crate) fn named(name: &str) -> Account {
    let key = keccak256(name);
    Account { key, address: address_of(key) }
}
