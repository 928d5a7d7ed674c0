//! Accounts and storage, as of any block.

use std::hash::Hash;

use alloy_primitives::map::HashMap;
use alloy_primitives::{Address, U256};
use revm::state::{AccountInfo, EvmState};

/// The world state. Writes come in block order.
#[derive(Default)]
pub(super) struct State {
    accounts: History<Address, AccountInfo>,
    storage: History<(Address, U256), U256>,
}

impl State {
    pub(super) fn account(&self, address: Address, block: u64) -> Option<&AccountInfo> {
        self.accounts.get(&address, block)
    }

    pub(super) fn nonce(&self, address: Address, block: u64) -> u64 {
        self.account(address, block).map_or(0, |account| account.nonce)
    }

    pub(super) fn balance(&self, address: Address, block: u64) -> U256 {
        self.account(address, block).map_or(U256::ZERO, |account| account.balance)
    }

    pub(super) fn slot(&self, address: Address, slot: U256, block: u64) -> U256 {
        self.storage.get(&(address, slot), block).copied().unwrap_or_default()
    }

    pub(super) fn edit(
        &mut self,
        address: Address,
        block: u64,
        edit: impl FnOnce(&mut AccountInfo),
    ) {
        let mut account = self.account(address, block).cloned().unwrap_or_default();
        edit(&mut account);
        self.accounts.set(address, block, account);
    }

    pub(super) fn set_slot(&mut self, address: Address, slot: U256, block: u64, value: U256) {
        self.storage.set((address, slot), block, value);
    }

    /// Applies what a transaction did.
    pub(super) fn commit(&mut self, changes: EvmState, block: u64) {
        for (address, account) in changes.into_iter().filter(|(_, account)| account.is_touched()) {
            // Since EIP-6780 only a contract made in this very transaction can go, so no storage is left.
            if account.is_selfdestructed() {
                self.accounts.set(address, block, AccountInfo::default());
                continue;
            }
            for (slot, value) in account.changed_storage_slots() {
                self.set_slot(address, *slot, block, value.present_value);
            }
            if self.account(address, block) != Some(&account.info) {
                self.accounts.set(address, block, account.info);
            }
        }
    }

    /// Undoes everything written after `block`.
    pub(super) fn rewind(&mut self, block: u64) {
        self.accounts.rewind(block);
        self.storage.rewind(block);
    }
}

/// A map that keeps each key's past values. A reorg costs only the writes that it undoes.
#[derive(Default)]
struct History<K, V> {
    /// Each key's values, with the block that wrote them, oldest first.
    versions: HashMap<K, Vec<(u64, V)>>,
    /// One undo record for each version, oldest first.
    undo: Vec<(u64, K)>,
}

impl<K: Copy + Eq + Hash, V> History<K, V> {
    fn get(&self, key: &K, block: u64) -> Option<&V> {
        let versions = self.versions.get(key)?;
        let known = versions.partition_point(|(written, _)| *written <= block);
        versions[..known].last().map(|(_, value)| value)
    }

    fn set(&mut self, key: K, block: u64, value: V) {
        // Most keys are authorization nonces, which are written once.
        let versions = self.versions.entry(key).or_insert_with(|| Vec::with_capacity(1));
        if versions.pop_if(|(written, _)| *written == block).is_none() {
            self.undo.push((block, key));
        }
        versions.push((block, value));
    }

    fn rewind(&mut self, block: u64) {
        while let Some((_, key)) = self.undo.pop_if(|(written, _)| *written > block) {
            self.versions.get_mut(&key).and_then(Vec::pop);
        }
    }
}
