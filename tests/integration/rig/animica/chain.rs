//! The model's blocks, pool and balances.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use abi_chain::animica::{AnmChain, Identity};
use abi_core::{Account, B256, Bytes, Clock, Refusal, Timestamp};
use parking_lot::Mutex;

use super::{DEVNET, Endpoint, GAS, Signed, connect_through};
use crate::rig::TestClock;

/// A node with a miner who acts on demand. Clones share it.
#[derive(Clone)]
pub(crate) struct AnmNode {
    pub(super) identity: Identity,
    pub(super) state: Arc<Mutex<State>>,
    clock: TestClock,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) blocks: Vec<Block>,
    pub(super) pool: Vec<Signed>,
    /// What has come over RPC, each time that it came.
    pub(super) received: Vec<Signed>,
    pub(super) hides_receipts: bool,
    /// Each with the height at which it was made.
    grants: Vec<(u64, Account, u128)>,
    verified: HashSet<B256>,
    reverting: HashSet<B256>,
    /// When each memo first paid, on any branch.
    first_paid: HashMap<Bytes, Timestamp>,
    reorged: usize,
    blocks_made: u64,
}

pub(super) struct Block {
    pub(super) hash: B256,
    pub(super) time: Timestamp,
    pub(super) transfers: Vec<Mined>,
}

/// A transfer in a block.
#[derive(Clone)]
pub(crate) struct Mined {
    pub(crate) signed: Signed,
    pub(crate) height: u64,
    pub(crate) succeeded: bool,
}

pub(super) enum Admission {
    New,
    Pooled,
    Mined,
}

fn fee(signed: &Signed) -> u128 {
    GAS * u128::from(signed.gas_price)
}

impl State {
    pub(super) fn height(&self) -> u64 {
        self.blocks.len() as u64 - 1
    }

    pub(super) fn mined(&self) -> impl Iterator<Item = &Mined> {
        self.blocks.iter().flat_map(|it| &it.transfers)
    }

    pub(super) fn balance(&self, account: Account, height: u64) -> u128 {
        let granted = self.grants.iter().filter(|it| it.1 == account).map(|it| it.2);
        let (mut gained, mut lost) = (granted.sum::<u128>(), 0);
        for Mined { signed, succeeded, .. } in self.mined().filter(|it| it.height <= height) {
            let amount = signed.amount * u128::from(*succeeded);
            gained += amount * u128::from(signed.recipient() == account);
            lost += (amount + fee(signed)) * u128::from(signed.sender() == account);
        }
        gained - lost
    }

    fn is_affordable(&self, signed: &Signed) -> bool {
        self.balance(signed.sender(), u64::MAX) >= signed.amount + fee(signed)
    }

    fn has_mined(&self, signed: &Signed) -> bool {
        self.mined().any(|it| it.signed.hash == signed.hash)
    }

    /// Each transfer is checked against the balance alone, before the node looks for its hash.
    pub(super) fn admit(
        &mut self,
        signed: &Signed,
        chain: &Identity,
    ) -> Result<Admission, (i64, &'static str)> {
        if !self.verified.contains(&signed.hash) {
            signed.transaction().verify(chain).map_err(|refusal| match refusal {
                Refusal::NetworkMismatch => (-32011, "chain id mismatch"),
                Refusal::Signature => (-32012, "invalid signature"),
                _ => (-32010, "invalid transaction"),
            })?;
            self.verified.insert(signed.hash);
        }
        if !self.is_affordable(signed) {
            Err((-32013, "insufficient funds"))
        } else if self.has_mined(signed) {
            Ok(Admission::Mined)
        } else if self.pool.iter().any(|it| it.hash == signed.hash) {
            Ok(Admission::Pooled)
        } else if self.height() > signed.valid_until {
            Err((-32010, "expired"))
        } else if self.height() < signed.valid_after {
            Err((-32010, "not yet valid"))
        } else {
            self.pool.push(signed.clone());
            Ok(Admission::New)
        }
    }

    /// What is in a block already, or cannot be afforded by its turn, is left out.
    fn seal(&mut self, candidates: Vec<Signed>, time: Timestamp) {
        self.blocks_made += 1;
        let hash = B256::left_padding_from(&self.blocks_made.to_be_bytes());
        self.blocks.push(Block { hash, time, transfers: Vec::new() });
        for signed in candidates {
            if self.is_affordable(&signed) && !self.has_mined(&signed) {
                let (height, succeeded) = (self.height(), !self.reverting.remove(&signed.hash));
                if succeeded {
                    self.first_paid.entry(signed.memo.clone()).or_insert(time);
                }
                self.blocks[height as usize].transfers.push(Mined { signed, height, succeeded });
            }
        }
    }
}

impl AnmNode {
    pub(crate) fn new(clock: TestClock) -> Self {
        Self::of(DEVNET, clock)
    }

    pub(crate) fn of(identity: Identity, clock: TestClock) -> Self {
        let node = Self { identity, state: Arc::default(), clock };
        node.mine_empty(20);
        node
    }

    pub(crate) async fn connect(&self) -> AnmChain {
        connect_through(Arc::new(Endpoint::new(self)), Arc::new(self.clock)).await.unwrap()
    }

    /// Credits an account at once, as the faucet does.
    pub(crate) fn grant(&self, account: Account, amount: u128) {
        let state = &mut *self.state.lock();
        state.grants.push((state.height(), account, amount));
    }

    /// A payer's own broadcast. Returns whether it was taken.
    pub(crate) fn submit(&self, signed: &Signed) -> bool {
        self.state.lock().admit(signed, &self.identity).is_ok()
    }

    /// An honest miner empties the pool, last first, and takes nothing that has expired.
    pub(crate) fn mine(&self, blocks: u64) {
        let state = &mut *self.state.lock();
        for _ in 0..blocks {
            let head = state.height();
            let valid = state.pool.drain(..).rev().filter(|it| head <= it.valid_until).collect();
            state.seal(valid, self.clock.now());
        }
    }

    /// Blocks of a miner who takes nothing.
    pub(crate) fn mine_empty(&self, blocks: u64) {
        let state = &mut *self.state.lock();
        (0..blocks).for_each(|_| state.seal(Vec::new(), self.clock.now()));
    }

    /// A block with that transfer. No window is checked when a block is imported.
    pub(crate) fn force(&self, signed: &Signed) {
        self.state.lock().seal(vec![signed.clone()], self.clock.now());
    }

    /// The next time that it is mined, it costs its fee and moves nothing.
    pub(crate) fn revert(&self, signed: &Signed) {
        self.state.lock().reverting.insert(signed.hash);
    }

    /// Replaces that many blocks with a longer branch of empty ones.
    pub(crate) fn reorg(&self, depth: u64, returns_to_pool: bool) {
        {
            let state = &mut *self.state.lock();
            let lost = state.blocks.split_off(state.blocks.len() - depth as usize);
            for Mined { signed, .. } in lost.into_iter().flat_map(|it| it.transfers) {
                state.reorged += 1;
                state.pool.extend(returns_to_pool.then_some(signed));
            }
        }
        self.mine_empty(depth + 1);
    }

    pub(crate) fn drop_pool(&self) {
        self.state.lock().pool.clear();
    }

    /// As a node does that was synced from a snapshot.
    pub(crate) fn hide_receipts(&self, hides: bool) {
        self.state.lock().hides_receipts = hides;
    }

    pub(crate) fn height(&self) -> u64 {
        self.state.lock().height()
    }

    pub(crate) fn balance(&self, account: Account) -> u128 {
        self.state.lock().balance(account, u64::MAX)
    }

    /// What an account had been granted before the block at that height.
    pub(crate) fn granted(&self, account: Account, before: u64) -> u128 {
        let grants = &self.state.lock().grants;
        grants.iter().filter(|it| it.0 < before && it.1 == account).map(|it| it.2).sum()
    }

    pub(crate) fn pool(&self) -> Vec<Signed> {
        self.state.lock().pool.clone()
    }

    pub(crate) fn mined(&self) -> Vec<Mined> {
        self.state.lock().mined().cloned().collect()
    }

    /// What the product has broadcast, each once, in order.
    pub(crate) fn received(&self) -> Vec<Signed> {
        let (mut received, mut seen) = (self.state.lock().received.clone(), HashSet::new());
        received.retain(|it| seen.insert(it.hash));
        received
    }

    /// How often the product has broadcast it.
    pub(crate) fn times_received(&self, signed: &Signed) -> usize {
        self.state.lock().received.iter().filter(|it| it.hash == signed.hash).count()
    }

    /// When a transfer with that memo first succeeded, even if a reorg has undone that.
    pub(crate) fn first_paid(&self, memo: B256) -> Option<Timestamp> {
        self.state.lock().first_paid.get(&Bytes::from(memo)).copied()
    }

    /// How many transfers reorgs have undone.
    pub(crate) fn reorged(&self) -> usize {
        self.state.lock().reorged
    }
}
