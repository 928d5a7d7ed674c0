//! What has become of a transfer.
//!
//! It counts as spent once a block holds its own transaction, or a *twin*: a successful one with the same
//! payer, recipient, amount and memo. The chain would take both, so a transfer with a twin is never sent.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use abi_core::{
    Account, Amount, Clock, Notes, Refusal, Transfer,
    chain::{Block, ChainError, Finding, Need, Plan, Query, Spend},
};
use alloy_primitives::B256;
use futures_util::{StreamExt, TryStreamExt, lock::Mutex, stream};

use super::{
    AnmConfig, Body, Transaction,
    archive::Archive,
    blocks::Blocks,
    node::{CALLS_AT_ONCE, Included, Node, no_receipts},
};

pub(super) struct Observer {
    pub(super) node: Node,
    confirmations: u64,
    final_confirmations: u64,
    blocks: Mutex<Blocks>,
    height: AtomicU64,
    /// For old transactions, a height below which no block has them.
    absent: Notes<B256, u64>,
    /// Held during a look-up by hash, and for a while after one that was in vain.
    looking_up: Mutex<()>,
    /// What the node itself has said of a transaction in a block.
    outcomes: Notes<(B256, B256), bool>,
    /// The hashes of transactions whose signatures are good. Every review asks again.
    pub(super) verified: Notes<B256, ()>,
    archives: Mutex<HashMap<Account, Archive>>,
    clock: Arc<dyn Clock>,
}

/// So that strangers cannot keep the node busy for more than a fifth of its time.
const REST_AFTER_MISS: u32 = 4;
const LONGEST_MISS: Duration = Duration::from_secs(1);
/// A window that opens this soon may have opened already, on a node that is ahead of ours.
const MOST_LAG: u64 = 12;

/// What the kept blocks say of one transfer.
struct Sight {
    head: u64,
    lowest: u64,
    with_memo: Vec<Included>,
}

impl Sight {
    fn of(blocks: &Blocks, head: Block, transfer: &Transfer) -> Self {
        let with_memo = blocks.with_memo(transfer.from, transfer.nonce).to_vec();
        Self { head: head.height, lowest: blocks.lowest(), with_memo }
    }
}

impl Observer {
    pub(super) fn new(node: Node, config: &AnmConfig, clock: Arc<dyn Clock>) -> Self {
        Self {
            node,
            confirmations: config.confirmations,
            final_confirmations: config.final_confirmations,
            blocks: Mutex::default(),
            height: AtomicU64::new(0),
            absent: Notes::default(),
            looking_up: Mutex::default(),
            outcomes: Notes::default(),
            verified: Notes::default(),
            archives: Mutex::default(),
            clock,
        }
    }

    pub(super) async fn head(&self) -> Result<Block, ChainError> {
        let (head, _) = self.blocks.lock().await.follow(&self.node).await?;
        self.height.store(head.height, Relaxed);
        Ok(head)
    }

    /// The height of a recent block whose transfers the node can neither prove nor disprove.
    pub(super) async fn unprovable(&self) -> Result<Option<u64>, ChainError> {
        let Some((hash, block)) = self.blocks.lock().await.unproven() else { return Ok(None) };
        Ok(self.outcome(hash, block).await?.is_none().then_some(block.height))
    }

    async fn outcome(&self, hash: B256, block: Block) -> Result<Option<bool>, ChainError> {
        let outcome = match self.outcomes.get(&(hash, block.hash)) {
            None => self.node.outcome(hash, block).await?,
            noted => noted,
        };
        Ok(outcome.inspect(|it| self.outcomes.insert((hash, block.hash), *it)))
    }

    /// A block's own receipts are its miner's word, so the node's take their place.
    async fn checked(&self, included: &Included) -> Result<Included, ChainError> {
        let mut checked = included.clone();
        checked.succeeded =
            self.outcome(included.hash, included.block).await?.or(included.succeeded);
        Ok(checked)
    }

    /// The first that has moved money, or else one that may have.
    async fn first_effective(
        &self,
        candidates: Vec<&Included>,
    ) -> Result<Option<Included>, ChainError> {
        let mut unknown = None;
        for candidate in candidates {
            let checked = self.checked(candidate).await?;
            match checked.succeeded {
                Some(true) => return Ok(Some(checked)),
                Some(false) => {}
                None => unknown = unknown.or(Some(checked)),
            }
        }
        Ok(unknown)
    }

    async fn find(&self, hash: B256) -> Result<Option<Included>, ChainError> {
        match self.node.find(hash).await? {
            Some(found) => self.checked(&found).await.map(Some),
            None => Ok(None),
        }
    }

    /// That of the head, when it was last read.
    pub(super) fn known_height(&self) -> u64 {
        self.height.load(Relaxed)
    }

    /// The newest height that counts, and the newest that is final.
    pub(super) fn depths(&self, head: u64) -> (u64, u64) {
        [self.confirmations, self.final_confirmations].map(|it| head.saturating_sub(it - 1)).into()
    }

    pub(super) async fn inspect(
        &self,
        cases: &[(&Query, Result<Transaction, Refusal>)],
    ) -> Vec<Result<Finding, ChainError>> {
        let reading = async {
            // Before the blocks, so that a balance is never short by a transfer that they do not show.
            let payers = BTreeSet::from_iter(cases.iter().map(|(query, _)| query.transfer.from));
            let balances = stream::iter(payers)
                .map(|it| async move { Ok((it, self.node.balance(it).await?)) });
            let balances: HashMap<_, _> =
                balances.buffer_unordered(CALLS_AT_ONCE).try_collect().await?;
            let mut blocks = self.blocks.lock().await;
            let (head, time) = blocks.follow(&self.node).await?;
            let sights =
                Vec::from_iter(cases.iter().map(|(it, _)| Sight::of(&blocks, head, &it.transfer)));
            drop(blocks);
            Ok::<_, ChainError>((balances, time, sights, self.unprovable().await?))
        };
        let (balances, time, sights, unprovable) = match reading.await {
            Ok(read) => read,
            Err(error) => return vec![Err(error); cases.len()],
        };
        let mut findings = Vec::new();
        for ((query, transaction), sight) in cases.iter().zip(sights) {
            let blank = |refusal| Finding {
                height: sight.head,
                time,
                spent: false,
                balance: balances.get(&query.transfer.from).copied().unwrap_or_default(),
                fee: Amount::ZERO,
                verdict: Err(refusal),
                is_tentative: false,
            };
            findings.push(match transaction {
                Ok(transaction) => {
                    let included = self.included(&query.transfer, transaction, &sight).await;
                    included.and_then(|it| {
                        self.judge(query, &transaction.body, it, blank(Refusal::Reverted))
                    })
                }
                Err(refusal) => Ok(blank(*refusal)),
            });
        }
        // Nothing is taken or sent that could not be proven.
        if let Some(height) = unprovable {
            let unsent = findings
                .iter_mut()
                .filter(|it| it.as_ref().is_ok_and(|it| !it.spent && it.verdict.is_ok()));
            unsent.for_each(|it| *it = Err(no_receipts(height)));
        }
        findings
    }

    fn judge(
        &self,
        query: &Query,
        body: &Body,
        included: Option<Included>,
        finding: Finding,
    ) -> Result<Finding, ChainError> {
        let (head, fee) = (finding.height, body.max_fee());
        let verdict = match &included {
            Some(it) if it.spend()?.receipt.pays(&query.transfer) => Ok(None),
            Some(_) => Err(Refusal::Reverted),
            None => body.check_window(head).and_then(|()| {
                let is_covered = finding.balance >= query.transfer.amount.saturating_add(fee);
                let plan = (query.need != Need::Verdict).then(Plan::default);
                is_covered.then_some(plan).ok_or(Refusal::InsufficientFunds)
            }),
        };
        let is_tentative = match verdict {
            // The block after its last head is the last that an honest miner puts it in.
            Err(Refusal::Expired) => self.depths(head).1 <= body.valid_until,
            Err(Refusal::NotYetValid) => body.valid_after - head <= MOST_LAG,
            _ => false,
        };
        Ok(Finding { spent: included.is_some(), fee, verdict, is_tentative, ..finding })
    }

    /// What has spent it, at any depth.
    async fn included(
        &self,
        transfer: &Transfer,
        transaction: &Transaction,
        sight: &Sight,
    ) -> Result<Option<Included>, ChainError> {
        let hash = transaction.hash();
        let is_twin =
            |it: &&Included| (it.payment.to, it.payment.amount) == (transfer.to, transfer.amount);
        if let Some(twin) =
            self.first_effective(sight.with_memo.iter().filter(is_twin).collect()).await?
        {
            return Ok(Some(twin));
        }
        if let Some(reverted) = sight.with_memo.iter().find(|it| it.hash == hash) {
            return self.checked(reverted).await.map(Some);
        }
        if self.absent.get(&hash).unwrap_or(transaction.body.valid_after) >= sight.lowest {
            return Ok(None);
        }
        let (_turn, began) = (self.looking_up.lock().await, self.clock.now());
        let found = self.find(hash).await?;
        if found.is_none() {
            self.absent.insert(hash, self.depths(sight.head).1);
            self.clock
                .sleep(self.clock.now().since(began).min(LONGEST_MISS) * REST_AFTER_MISS)
                .await;
        }
        Ok(found)
    }

    pub(super) async fn receipt(&self, hash: B256) -> Result<Option<Spend>, ChainError> {
        let (included, head) = (self.find(hash).await?, self.node.head().await?);
        self.at_depth(included, head.height)
    }

    pub(super) async fn trace(
        &self,
        transfer: &Transfer,
        transaction: Option<&Transaction>,
        from_height: u64,
    ) -> Result<Option<Spend>, ChainError> {
        let sight = {
            let mut blocks = self.blocks.lock().await;
            let (head, _) = blocks.follow(&self.node).await?;
            Sight::of(&blocks, head, transfer)
        };
        let mut found = match transaction {
            Some(transaction) => self.included(transfer, transaction, &sight).await?,
            None => None,
        };
        if found.is_none() {
            found = self.first_effective(sight.with_memo.iter().collect()).await?;
        }
        // Until it is deep enough another's would pass for nothing, and its memo would be used again.
        let own = transaction.map(Transaction::hash);
        if found
            .as_ref()
            .is_some_and(|it| Some(it.hash) != own && it.block.height > self.depths(sight.head).0)
        {
            return Err(ChainError::Node("a block that does not count yet has its memo".into()));
        }
        if found.is_none() && from_height < sight.lowest {
            let (mut archives, payer) = (self.archives.lock().await, transfer.from);
            let archive =
                archives.entry(payer).or_insert_with(|| Archive::new(payer, sight.lowest));
            let old = archive.find(&self.node, transfer.nonce, from_height..sight.lowest).await?;
            found = self.first_effective(old.iter().collect()).await?;
        }
        self.at_depth(found, sight.head)
    }

    fn at_depth(&self, included: Option<Included>, head: u64) -> Result<Option<Spend>, ChainError> {
        included
            .filter(|it| it.block.height <= self.depths(head).0)
            .map(|it| it.spend())
            .transpose()
    }
}
