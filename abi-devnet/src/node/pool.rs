//! Transactions that wait to be mined, under geth's rules and in its words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use alloy_consensus::Transaction;
use alloy_primitives::{Address, B256, U256};

use super::transaction::SignedTx;
use crate::RpcError;

#[derive(Default)]
pub(super) struct Pool {
    /// By sender, then by nonce. Ordered maps, so that every run mines the same blocks.
    queues: BTreeMap<Address, BTreeMap<u64, Entry>>,
    arrivals: u64,
}

struct Entry {
    tx: SignedTx,
    arrival: u64,
}

impl Pool {
    /// Admits a transaction, given its sender's nonce and balance on the chain.
    pub(super) fn insert(
        &mut self,
        tx: SignedTx,
        next_nonce: u64,
        balance: U256,
    ) -> Result<(), RpcError> {
        let nonce = tx.envelope.nonce();
        if nonce < next_nonce {
            return Err(RpcError::refused(format!(
                "nonce too low: next nonce {next_nonce}, tx nonce {nonce}"
            )));
        }
        let queue = self.queues.get(&tx.sender);
        let rival = queue.and_then(|queue| queue.get(&nonce)).map(|entry| &entry.tx);
        if rival.is_some_and(|rival| rival.hash() == tx.hash()) {
            return Err(RpcError::refused("already known"));
        }
        let others = queue.into_iter().flatten().filter(|(other, _)| **other != nonce);
        let cost = others.fold(tx.cost(), |sum, (_, entry)| sum.saturating_add(entry.tx.cost()));
        if cost > balance {
            let message = format!(
                "insufficient funds for gas * price + value: balance {balance}, tx cost {cost}"
            );
            return Err(RpcError::refused(message));
        }
        if rival.is_some_and(|rival| !outbids(&tx.envelope, &rival.envelope)) {
            return Err(RpcError::refused("replacement transaction underpriced"));
        }
        self.arrivals += 1;
        self.queues
            .entry(tx.sender)
            .or_default()
            .insert(nonce, Entry { tx, arrival: self.arrivals });
        Ok(())
    }

    /// The transaction to mine next, of those that can be: the highest tip, then the oldest.
    pub(super) fn best(
        &self,
        nonce_of: impl Fn(Address) -> u64,
        base_fee: u64,
        gas_left: u64,
    ) -> Option<&SignedTx> {
        self.queues
            .iter()
            .filter_map(|(sender, queue)| queue.get(&nonce_of(*sender)))
            .filter(|entry| entry.tx.envelope.gas_limit() <= gas_left)
            .filter_map(|entry| Some((entry.tx.envelope.effective_tip_per_gas(base_fee)?, entry)))
            .max_by_key(|(tip, entry)| (*tip, Reverse(entry.arrival)))
            .map(|(_, entry)| &entry.tx)
    }

    /// Removes and returns [`Self::best`].
    pub(super) fn take_best(
        &mut self,
        nonce_of: impl Fn(Address) -> u64,
        base_fee: u64,
        gas_left: u64,
    ) -> Option<SignedTx> {
        let (sender, nonce) =
            self.best(nonce_of, base_fee, gas_left).map(|tx| (tx.sender, tx.envelope.nonce()))?;
        self.queues.get_mut(&sender)?.remove(&nonce).map(|entry| entry.tx)
    }

    /// The first nonce from `next_nonce` on that the sender has not used here.
    pub(super) fn first_gap(&self, sender: Address, next_nonce: u64) -> u64 {
        let Some(queue) = self.queues.get(&sender) else { return next_nonce };
        (next_nonce..u64::MAX).find(|nonce| !queue.contains_key(nonce)).unwrap_or(u64::MAX)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &SignedTx> {
        self.queues.values().flat_map(BTreeMap::values).map(|entry| &entry.tx)
    }

    pub(super) fn get(&self, hash: B256) -> Option<&SignedTx> {
        self.iter().find(|tx| tx.hash() == hash)
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&SignedTx) -> bool) {
        self.queues.retain(|_, queue| {
            queue.retain(|_, entry| keep(&entry.tx));
            !queue.is_empty()
        });
    }
}

/// A replacement must raise both the fee cap and the tip by a tenth.
fn outbids(new: &impl Transaction, old: &impl Transaction) -> bool {
    let raised = |new: u128, old: u128| new > old && new - old >= old / 10;
    raised(new.max_fee_per_gas(), old.max_fee_per_gas())
        && raised(new.priority_fee_or_price(), old.priority_fee_or_price())
}
