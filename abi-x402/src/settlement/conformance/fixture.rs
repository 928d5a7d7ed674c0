//! Records for the cases to store. Each case has a network of its own.

use std::{fmt::Debug, sync::Arc};

use abi_core::{
    Account, Address, Amount, B256, Commit, Network, ProofId, Timestamp, Transfer, U256,
    chain::{Block, SignedTransaction},
    ledger::Entry,
};

use crate::settlement::{Change, Dispatch, Purpose, Settlement, Slot, Status, Store};

pub(super) const ALL: usize = usize::MAX;
pub(super) const SENDER: Account = Account::Evm(Address::repeat_byte(0x5e));
pub(super) const STATUSES: [Status; 8] = [
    Status::Reserved,
    Status::Queued,
    Status::Sent,
    Status::Settled,
    Status::Final,
    Status::Released,
    Status::Failed,
    Status::Reversed,
];

pub(super) struct Case<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) network: Network,
}

impl<'a> Case<'a> {
    pub(super) fn new(store: &'a dyn Store, name: &str) -> Self {
        Self { store, network: Network::new(&format!("test:{name}")) }
    }

    /// The same store, on another network.
    pub(super) fn elsewhere(&self) -> Self {
        Self { store: self.store, network: Network::new(&format!("{}-elsewhere", self.network)) }
    }

    #[track_caller]
    pub(super) fn same<T: PartialEq + Debug>(&self, found: T, expected: T, what: &str) {
        assert_eq!(found, expected, "{}: {what}", self.network);
    }

    pub(super) async fn applies(&self, change: Change, what: &str) {
        self.same(self.store.commit(&change).await, Ok(Commit::Applied), what);
    }

    pub(super) async fn conflicts(&self, change: Change, what: &str) {
        self.same(self.store.commit(&change).await, Ok(Commit::Conflict), what);
    }

    pub(super) async fn put(&self, settlements: &[Settlement]) {
        self.applies(putting(settlements), "storing the next version").await;
    }

    pub(super) async fn stored(&self, id: ProofId) -> Option<Settlement> {
        self.store.find(&[id]).await.unwrap().pop().flatten()
    }

    /// This network's part of the ledger.
    pub(super) async fn entries(&self) -> Vec<Entry> {
        let entries = self.store.ledger(0, ALL).await.unwrap().into_iter().map(|(_, entry)| entry);
        entries.filter(|entry| entry.network == self.network).collect()
    }

    /// This network's part of the feed.
    pub(super) async fn announced(&self) -> Vec<Settlement> {
        let feed = self.store.feed("onlooker", ALL).await.unwrap().into_iter().map(|(_, it)| it);
        feed.filter(|settlement| settlement.transfer.network == self.network).collect()
    }

    pub(super) async fn dispatches(&self) -> Vec<Dispatch> {
        self.store.dispatches(&self.network, SENDER).await.unwrap()
    }

    pub(super) fn queued(&self, number: u64) -> Settlement {
        let transfer = Transfer {
            network: self.network.clone(),
            asset: Address::repeat_byte(1).into(),
            from: Address::repeat_byte(2).into(),
            to: Address::repeat_byte(3).into(),
            amount: Amount::from(4),
            valid_after: U256::from(5),
            valid_before: U256::from(6),
            nonce: hash(number),
            signature: [7; 65].into(),
        };
        Settlement {
            id: transfer.id(),
            transfer: Arc::new(transfer),
            purpose: Purpose::new("kind", "reference"),
            version: 1,
            status: Status::Queued,
            reason: None,
            transaction: None,
            block: None,
            accepted_at: Timestamp(8),
            deadline: Timestamp(9),
            review_at: Some(Timestamp(10)),
            unspent_height: 11,
            min_height: 12,
            attempts: 13,
            booked: false,
            report_key: None,
            is_reissued: false,
        }
    }

    pub(super) fn settled(&self, number: u64, block: Block) -> Settlement {
        let (status, block) = (Status::Settled, Some(block));
        Settlement { status, block, review_at: None, booked: true, ..self.queued(number) }
    }

    pub(super) fn slot(&self, sequence: u64) -> Slot {
        Slot { network: self.network.clone(), sender: SENDER, sequence }
    }

    pub(super) fn dispatch(&self, sequence: u64, revision: u32) -> Dispatch {
        let transaction = SignedTransaction {
            hash: abi_core::digest([&sequence.to_be_bytes()[..], &revision.to_be_bytes()]),
            raw: [1, 2, 3].into(),
            max_gas_price: Amount::from(4),
            max_fee: Amount::from(5),
        };
        let (slot, signed_at) = (self.slot(sequence), Timestamp(6));
        Dispatch { slot, revision, transaction, payments: Vec::new(), signed_at }
    }

    pub(super) fn gas(&self, fee: u128, at: u64) -> Entry {
        Entry::gas(self.network.clone(), SENDER, fee.into(), hash(at), Timestamp(at))
    }
}

pub(super) fn hash(number: u64) -> B256 {
    U256::from(number).into()
}

pub(super) fn block(height: u64, fork: u64) -> Block {
    Block { height, hash: hash(fork) }
}

pub(super) fn next(settlement: &Settlement, status: Status) -> Settlement {
    Settlement { version: settlement.version + 1, status, ..settlement.clone() }
}

pub(super) fn putting(settlements: &[Settlement]) -> Change {
    Change { settlements: settlements.to_vec(), ..Change::default() }
}

pub(super) fn dispatching(dispatches: &[Dispatch]) -> Change {
    Change { dispatches: dispatches.to_vec(), ..Change::default() }
}

pub(super) fn closing(slot: Slot) -> Change {
    Change { closed: vec![slot], ..Change::default() }
}

pub(super) fn booking(entries: &[Entry]) -> Change {
    Change { entries: entries.to_vec(), ..Change::default() }
}

/// Stores `settlement`, books it and announces it.
pub(super) fn paying(settlement: Settlement) -> Change {
    let entries = vec![Entry::payment(&settlement.transfer, Timestamp(1))];
    Change { entries, announced: vec![settlement.id], ..putting(&[settlement]) }
}
