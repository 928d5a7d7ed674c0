//! What only Animica adds to the storm: miners who let transfers expire or revert, or take them late,
//! payers who broadcast by themselves, and an operator who reissues. And what must hold in spite of them.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    iter::successors,
    sync::Arc,
};

use abi_core::{Account, B256, Bytes, Refusal, Timestamp, Transfer, digest};
use abi_escrow::{Office, job::Attention};
use abi_x402::settlement::{Discrepancy, Settlement, Status, Store, audit};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    hiring::BUDGET,
    links::{World, in_place},
    rail::Rail,
    storm::Storm,
};
use crate::rig::{animica::*, catalog::FEES, escrow::ESCROW};

/// Each makes the chain longer by a whole window, which every start has to read.
const MOST_BOYCOTTS: usize = 2;

/// What they have done, and are about to do.
#[derive(Default)]
pub(super) struct Mischief {
    /// Whether payers broadcast by themselves, and miners take what has expired.
    pub(super) is_rowdy: bool,
    /// The next block that could take a transfer of this payer, or else of any, begins a boycott.
    grudge: Option<Option<Account>>,
    boycotts: usize,
    reverts: usize,
    reissues: usize,
}

/// Mines for ever.
pub(super) async fn mine(world: Arc<World>, node: AnmNode, mischief: Arc<Mutex<Mischief>>) {
    let block_ms = [200, 500, 1500][world.below(3) as usize];
    loop {
        world.pause(2 * block_ms).await;
        let (pool, mischief) = (node.pool(), &mut *mischief.lock());
        let is_meant = |payer: &mut Option<Account>| {
            pool.iter().any(|it| payer.is_none_or(|payer| payer == it.sender()))
        };
        if mischief.grudge.take_if(is_meant).is_some() {
            node.mine_empty(EXPIRY);
        }
        for signed in pool.iter().take(mischief.reverts) {
            node.revert(signed);
            mischief.reverts -= 1;
        }
        node.mine(1);
    }
}

pub(super) fn is_paid(node: &AnmNode, transfer: &Transfer) -> bool {
    node.mined().iter().any(|it| it.succeeded && it.signed.memo[..] == transfer.nonce[..])
}

/// The memos of those payouts' later issues, each with the hash of the earliest that it follows from.
fn later_issues<'a>(payouts: impl Iterator<Item = &'a Signed>) -> HashMap<Bytes, B256> {
    let next = |memo: &Bytes| Some(digest([&b"abi reissue"[..], memo]).into());
    let mut later = HashMap::new();
    for payout in payouts {
        for memo in successors(next(&payout.memo), next).take(6) {
            later.entry(memo).or_insert(payout.hash);
        }
    }
    later
}

/// What an account has paid, and the reissues that have paid any of that again.
pub(super) fn payouts(node: &AnmNode, from: Account) -> (Vec<Mined>, Vec<Mined>) {
    let mut paid = node.mined();
    paid.retain(|it| it.succeeded && it.signed.sender() == from);
    let later = later_issues(paid.iter().map(|it| &it.signed));
    paid.into_iter().partition(|it| !later.contains_key(&it.signed.memo))
}

impl Storm {
    fn rows(&self) -> Vec<Settlement> {
        let rows = in_place(self.world.sqlite.settlements(0, 10_000)).unwrap();
        rows.into_iter().map(|(_, it)| it).collect()
    }

    /// Some payers sign for only a few blocks.
    pub(super) fn hurry(&self, extra: &mut Value) {
        if self.world.chance(0.3) {
            extra["valid_until"] =
                (extra["valid_after"].as_u64().unwrap() + 8 + self.world.below(30)).into();
        }
    }

    /// A blow from the chain's side.
    pub(super) fn meddle(&self, node: &AnmNode) {
        let (world, is_rowdy) = (&self.world, self.mischief.lock().is_rowdy);
        match world.below(12) {
            0 => node.drop_pool(),
            1 | 2 => node.reorg(1 + world.below(6), world.chance(0.5)),
            3 | 4 => self.mischief.lock().reverts = 1,
            5 => {
                let mischief = &mut *self.mischief.lock();
                if mischief.boycotts < MOST_BOYCOTTS {
                    let payer = self.any(&[None, Some(self.custodian())]).map(anm_account);
                    (mischief.grudge, mischief.boycotts) = (Some(payer), mischief.boycotts + 1);
                }
            }
            6 | 7 => self.operate(node),
            8 if is_rowdy => self.include_late(node),
            // It may be a fee whose seller is not paid yet.
            _ if is_rowdy => {
                let stored = world.stored.lock().clone();
                for (_, raw) in stored.iter().rev().take(4).filter(|_| world.chance(0.5)) {
                    node.submit(&Signed::decode(raw));
                }
            }
            _ => {}
        }
    }

    fn include_late(&self, node: &AnmNode) {
        let mut expired = self.rows();
        expired.retain(|it| it.reason == Some(Refusal::Expired));
        if !expired.is_empty() {
            node.force(&Signed::decode(&self.any(&expired).transfer.signature));
        }
    }

    /// The operator reissues what it can, and puts up the money for both issues to arrive.
    fn operate(&self, node: &AnmNode) {
        let (store, escrow) = (&self.world.sqlite, anm_account(ESCROW));
        let office = Office::new(store.clone(), Arc::new(self.world.clock));
        in_place(async {
            let mut reissued = office.reissue_withdrawals(&**store).await.unwrap();
            for job in office.needing(Attention::Stuck, 100).await.unwrap() {
                reissued += office.reissue(&**store, job.id).await.unwrap();
            }
            node.grant(escrow, reissued as u128 * (BUDGET + GAS));
            let owing = abi_catalog::Store::due_intents(&**store, Timestamp(u64::MAX), 100);
            for intent in owing.await.unwrap() {
                let ordered = abi_catalog::reissue_refund(&**store, &**store, intent.id).await;
                reissued += usize::from(ordered.unwrap());
            }
            self.mischief.lock().reissues += reissued;
        });
    }

    /// One round of the calm after the storm. Returns whether the settler agrees with the chain.
    pub(super) fn tend(&self, round: usize) -> bool {
        let Rail::Anm(node) = &self.rail else { return true };
        let is_rowdy = {
            let mischief = &mut *self.mischief.lock();
            (mischief.grudge, mischief.reverts) = (None, 0);
            mischief.is_rowdy
        };
        if is_rowdy && round < 3 {
            self.include_late(node);
        }
        let is_waiting =
            |it: &Settlement| it.status == Status::Sent && !is_paid(node, &it.transfer);
        // What its payer cannot afford has no outcome until it expires.
        if round % 4 == 3 && node.pool().is_empty() && self.rows().iter().any(is_waiting) {
            node.mine(EXPIRY);
        }
        self.operate(node);
        let office = Office::new(self.world.sqlite.clone(), Arc::new(self.world.clock));
        if !in_place(office.needing(Attention::Stuck, 1)).unwrap().is_empty()
            || !in_place(abi_escrow::Store::open_withdrawals(&*self.world.sqlite))
                .unwrap()
                .is_empty()
        {
            node.grant(anm_account(ESCROW), GAS);
        }
        let paid = node.mined().into_iter().filter(|it| it.succeeded);
        let paid = HashSet::<_>::from_iter(paid.map(|it| it.signed.transfer().id()));
        let agrees =
            |it: &Settlement| !it.status.is_in_flight() && it.booked == paid.contains(&it.id);
        round >= 3 && node.pool().is_empty() && self.rows().iter().all(agrees)
    }

    /// Judges what was broadcast, and the settler's audit. Returns what the run has met with.
    pub(super) async fn judge_broadcasts(&self, node: &AnmNode) -> Vec<&'static str> {
        assert!(
            self.world.sent_unstored.lock().is_empty(),
            "a transfer was sent before it was stored"
        );
        let broadcast = self.world.broadcast.lock().clone();
        let sent = Vec::from_iter(broadcast.iter().map(|(_, raw)| Signed::decode(raw)));
        let bodies = HashSet::<_>::from_iter(sent.iter().map(|it| (it.from, it.memo.clone())));
        assert_eq!(bodies.len(), sent.len(), "a transfer was sent under two signatures");

        let rows = self.rows();
        let stored = Vec::from_iter(rows.iter().map(|it| Signed::decode(&it.transfer.signature)));
        let custodian = anm_account(self.custodian());
        let later = later_issues(stored.iter().filter(|it| it.sender() == custodian));
        let reissues = sent.iter().filter(|it| later.contains_key(&it.memo)).count();
        assert!(reissues <= self.mischief.lock().reissues, "a payout was reissued unasked");

        // The audit names the first issue, which may be neither of those that arrived.
        let (_, twice) = payouts(node, custodian);
        let first = |it: &Mined| later[&it.signed.memo];
        let chains = self.rail.connect(self.world.clock).await;
        let found = audit(&*self.judges_store().await, &chains).await.unwrap().discrepancies;
        let named = found.iter().map(|it| match it {
            Discrepancy::PaidTwice(transfer) => Signed::decode(&transfer.signature).hash,
            other => panic!("{other}"),
        });
        assert_eq!(BTreeSet::from_iter(named), BTreeSet::from_iter(twice.iter().map(first)));

        let has = |reason| rows.iter().any(|it| it.reason == Some(reason));
        let met = [
            ("expiry", has(Refusal::Expired)),
            ("revert", has(Refusal::Reverted)),
            ("reorg", node.reorged() > 0),
            ("reversal", rows.iter().any(|it| it.status == Status::Reversed)),
            ("late block", node.mined().iter().any(|it| it.height > it.signed.valid_until + 1)),
            ("reissue", reissues > 0),
            ("paid twice", !twice.is_empty()),
        ];
        met.into_iter().filter_map(|(name, is_met)| is_met.then_some(name)).collect()
    }

    /// The test key whose account pays out.
    fn custodian(&self) -> usize {
        if self.cast == super::storm::Cast::Hirers { ESCROW } else { FEES }
    }
}

/// Asserts that no block has left the escrow with less than the jobs' money: chain fees and
/// withdrawals never exceed the operator's money and the fees of the payouts that were signed by then.
pub(super) fn assert_only_fees_were_spent(
    node: &AnmNode,
    operator: Account,
    fees: &[(B256, u128)],
) {
    let (escrow, mut spent, sent) = (anm_account(ESCROW), 0, node.received());
    for Mined { signed, height, succeeded } in node.mined() {
        if signed.sender() == escrow {
            spent += GAS + signed.amount * u128::from(succeeded && signed.recipient() == operator);
            let is_signed = |memo: &B256| {
                sent.iter().any(|it| it.memo[..] == memo[..] && it.valid_after < height)
            };
            let earned: u128 = fees.iter().filter(|(memo, _)| is_signed(memo)).map(|it| it.1).sum();
            let own = earned + node.granted(escrow, height);
            assert!(spent <= own, "block {height} took {} of the jobs' money", spent - own);
        }
    }
}
