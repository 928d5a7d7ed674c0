//! What each payer's accepted payments will take from a balance that the chain still shows whole.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use abi_core::{
    Account, Amount, ProofId, Timestamp, Transfer,
    chain::{Finding, Query},
};

/// How long a debit is remembered, for readings from a node that has not seen it yet.
const DEBIT_LIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Holds {
    payers: HashMap<(Account, Account), Payer>,
    count: usize,
}

#[derive(Default)]
struct Payer {
    /// Ordered, so that a run can be replayed.
    holds: BTreeMap<ProofId, Hold>,
    held: Amount,
    debits: Vec<Debit>,
}

struct Hold {
    query: Query,
    /// The amount, and any chain fee that the payer pays itself.
    cost: Amount,
    /// A hold that nothing renews lapses, so that a write of unknown fate cannot leak it.
    until: Timestamp,
}

/// Money that left at `height`, which a balance read at a lower height still includes.
struct Debit {
    height: u64,
    amount: Amount,
    until: Timestamp,
}

fn key(transfer: &Transfer) -> (Account, Account) {
    (transfer.asset, transfer.from)
}

impl Holds {
    pub(super) fn count(&self) -> usize {
        self.count
    }

    pub(super) fn has(&self, id: ProofId, transfer: &Transfer) -> bool {
        self.payers.get(&key(transfer)).is_some_and(|payer| payer.holds.contains_key(&id))
    }

    /// What is left for `transfer` of the balance in `finding`.
    pub(super) fn available(&self, id: ProofId, transfer: &Transfer, finding: &Finding) -> Amount {
        let Some(payer) = self.payers.get(&key(transfer)) else { return finding.balance };
        let own = payer.holds.get(&id).map_or(Amount::ZERO, |hold| hold.cost);
        let unseen = payer.debits.iter().filter(|debit| debit.height > finding.height);
        let taken = payer.held.saturating_sub(own).saturating_add(unseen.map(|d| d.amount).sum());
        finding.balance.saturating_sub(taken)
    }

    /// The holds on the balance that `transfer` draws on.
    pub(super) fn beside(&self, transfer: &Transfer) -> impl Iterator<Item = (ProofId, &Query)> {
        let holds = self.payers.get(&key(transfer)).into_iter().flat_map(|payer| &payer.holds);
        holds.map(|(id, hold)| (*id, &hold.query))
    }

    /// Adds a hold or renews it. `new` gives the question about it, and its chain fee.
    pub(super) fn hold(
        &mut self,
        id: ProofId,
        transfer: &Transfer,
        until: Timestamp,
        new: impl FnOnce() -> (Query, Amount),
    ) {
        let payer = self.payers.entry(key(transfer)).or_default();
        let hold = payer.holds.entry(id).or_insert_with(|| {
            let (query, fee) = new();
            let cost = transfer.amount.saturating_add(fee);
            payer.held = payer.held.saturating_add(cost);
            self.count += 1;
            Hold { query, cost, until }
        });
        hold.until = until;
    }

    /// Ends a hold. With `debited_at`, the money left at that height or before.
    pub(super) fn release(
        &mut self,
        id: ProofId,
        transfer: &Transfer,
        debited_at: Option<u64>,
        now: Timestamp,
    ) {
        let Some(payer) = self.payers.get_mut(&key(transfer)) else { return };
        let Some(hold) = payer.holds.remove(&id) else { return };
        let amount = hold.cost;
        payer.held = payer.held.saturating_sub(amount);
        self.count -= 1;
        match (debited_at, payer.debits.last_mut()) {
            (Some(height), Some(last)) if last.height == height => {
                last.amount = last.amount.saturating_add(amount);
            }
            (Some(height), _) => {
                payer.debits.push(Debit { height, amount, until: now + DEBIT_LIFE })
            }
            (None, _) => {}
        }
    }

    pub(super) fn sweep(&mut self, now: Timestamp) {
        self.payers.retain(|_, payer| {
            for (_, hold) in payer.holds.extract_if(.., |_, hold| hold.until < now) {
                payer.held = payer.held.saturating_sub(hold.cost);
                self.count -= 1;
            }
            payer.debits.retain(|debit| debit.until >= now);
            !(payer.holds.is_empty() && payer.debits.is_empty())
        });
    }
}
