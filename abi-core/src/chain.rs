//! What the settler asks of a network.
//!
//! Transactions leave through *senders*, each of which numbers its own in sequence. On EVM networks
//! a sender is a relayer key and the sequence is its nonce.
//!
//! A chain on which payers sign whole transactions is [`Direct`]. It has no senders, and nothing to
//! sign or reprice. A transfer's memo stands in for its nonce, though the chain would take it twice.

use std::sync::Arc;

use alloy_primitives::{B256, Bytes, U256};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Account, Amount, Asset, Network, Refusal, Timestamp, Transfer};

/// One network. Apart from [`Chain::inspect`], it shows only what is at its confirmation depth.
#[async_trait]
pub trait Chain: Send + Sync + 'static {
    /// Which network this is.
    fn network(&self) -> &Network;

    /// The assets that can be paid here, as checked against the chain.
    fn assets(&self) -> &[Asset];

    /// Judges the signature as far as is possible without a node.
    fn authenticate(&self, transfer: &Transfer) -> Result<Signer, Refusal>;

    /// Says what the newest block holds for each query, in order, in as few reads as it can.
    async fn inspect(&self, queries: &[Query]) -> Vec<Result<Finding, ChainError>>;

    /// What `account` holds of one of its assets, in the newest block.
    async fn balance(&self, asset: Account, account: Account) -> Result<Amount, ChainError> {
        // Only the payer's balance is read from the answer.
        let probe = Transfer {
            network: self.network().clone(),
            asset,
            from: account,
            to: account,
            amount: Amount::ZERO,
            valid_after: U256::ZERO,
            valid_before: U256::MAX,
            nonce: B256::ZERO,
            signature: Bytes::from([0; 65]),
        };
        let query = Query { transfer: probe.into(), signer: Signer::Key, need: Need::Verdict };
        let finding = self.inspect(&[query]).await.pop();
        Ok(finding.ok_or_else(|| ChainError::Node("it gave no balance".into()))??.balance)
    }

    /// The head, the price of gas, and the state of each sender.
    async fn status(&self) -> Result<Status, ChainError>;

    /// Present if its payers sign whole transactions.
    fn direct(&self) -> Option<&dyn Direct> {
        None
    }

    /// One plan for both, which succeeds or fails whole. `None` if the network has no such thing.
    fn join(&self, _first: &Plan, _second: &Plan) -> Option<Plan> {
        None
    }

    /// Signs one transaction for as many leading plans as fit in it, and says how many those are.
    /// With no plans it does nothing but use up its sequence number.
    async fn sign(&self, _draft: Draft<'_>) -> Result<(SignedTransaction, usize), ChainError> {
        Err(ChainError::Signer("this network has no senders".into()))
    }

    /// Signs what may replace `old`: the same at a higher price or, with `empty`, a transaction
    /// that does nothing. `None` if the price would pass the ceiling, or nothing would be gained.
    async fn replace(
        &self,
        _sender: Account,
        _old: &SignedTransaction,
        _market: GasPrice,
        _empty: bool,
    ) -> Result<Option<SignedTransaction>, ChainError> {
        Ok(None)
    }

    /// Hands a transaction to the network. After an error it may still have arrived.
    async fn broadcast(&self, transaction: &SignedTransaction) -> Result<Broadcast, ChainError>;

    /// What a transaction did, once it is in a real block.
    async fn receipt(&self, hash: B256) -> Result<Option<Receipt>, ChainError>;

    /// Finds what spent the transfer's nonce at `from_height` or later.
    async fn trace(
        &self,
        transfer: &Transfer,
        from_height: u64,
    ) -> Result<Option<Spend>, ChainError>;

    /// The hash of the canonical block at `height`, if the node has one.
    async fn block_hash(&self, height: u64) -> Result<Option<B256>, ChainError>;
}

/// A network whose payers sign whole transactions, pay their own chain fees, and may broadcast them.
pub trait Direct: Send + Sync {
    /// The transfer in a signed transaction. Its nonce is its memo. The signature is not judged.
    fn read(&self, raw: &[u8]) -> Result<Transfer, Refusal>;

    /// The transaction that [`Direct::read`] found it in, as a node takes it.
    fn transaction(&self, transfer: &Transfer) -> Result<SignedTransaction, Refusal>;

    /// What a payer needs to sign one now, beside the recipient, the amount and the memo.
    fn signing_terms(&self) -> serde_json::Map<String, serde_json::Value>;
}

/// The chain could not be asked. This is never a verdict on a payment.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChainError {
    /// No node gave a usable answer.
    #[error("the RPC node gave no usable answer: {0}")]
    Node(String),
    /// A key did not sign.
    #[error("the key did not sign: {0}")]
    Signer(String),
    /// The sender cannot pay for even the first plan.
    #[error("the relayer cannot pay for gas; fund it")]
    Unaffordable,
}

/// Who made a signature, as far as the signature itself tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signer {
    /// The payer's own key.
    Key,
    /// The payer's own key, but the account has been seen to have code, which may have a say.
    Delegated,
    /// Only the payer's contract, if it has one, can vouch for it; or it is otherwise slow to judge.
    Wallet,
}

/// A question about one transfer.
#[derive(Debug, Clone)]
pub struct Query {
    /// The transfer.
    pub transfer: Arc<Transfer>,
    /// What [`Chain::authenticate`] said of it.
    pub signer: Signer,
    /// How much the asker needs to know.
    pub need: Need,
}

/// How much a [`Query`] asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// Whether the transfer would go through.
    Verdict,
    /// That, and its [`Plan`]: it is about to be sent.
    Plan,
    /// That, from a rehearsal of this very transfer and not of one like it: it has failed before.
    Rehearsal,
}

/// One block's answer to a [`Query`].
#[derive(Debug, Clone)]
pub struct Finding {
    /// The height of that block.
    pub height: u64,
    /// Its time.
    pub time: Timestamp,
    /// Whether the nonce is spent. That alone does not mean paid.
    pub spent: bool,
    /// The payer's balance.
    pub balance: Amount,
    /// What the payer needs beside the amount, where it pays the chain's fee itself.
    pub fee: Amount,
    /// Whether the transfer would go through, with its plan if one was asked for. One that its payer
    /// has rightly sent already is spent, and is not refused.
    pub verdict: Result<Option<Plan>, Refusal>,
    /// Whether its refusal rests on a height that a reorg or the next block could change.
    pub is_tentative: bool,
}

/// How to carry out one transfer.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// The calls to make, in order: a target and the data for it.
    pub calls: Vec<(Account, Bytes)>,
    /// The gas to set aside for them.
    pub gas: u64,
    /// Whether it must have a transaction to itself.
    pub alone: bool,
}

/// The state of a network at one height.
#[derive(Debug, Clone)]
pub struct Status {
    /// The newest height at the confirmation depth.
    pub height: u64,
    /// The newest height that no reorg can change.
    pub final_height: u64,
    /// What to offer for gas, or `None` while the market is above the operator's ceiling.
    pub gas_price: Option<GasPrice>,
    /// Every sender, always in the same order.
    pub senders: Vec<SenderStatus>,
}

impl Status {
    /// Whether a new block is final after a few more, so that it is worth waiting for.
    pub fn finalizes_soon(&self) -> bool {
        self.height.saturating_sub(self.final_height) <= 4
    }
}

/// The state of one sender.
#[derive(Debug, Clone, Copy)]
pub struct SenderStatus {
    /// Its account.
    pub account: Account,
    /// The lowest sequence number that it has not used up.
    pub next_sequence: u64,
    /// What it has for gas.
    pub balance: Amount,
}

/// An offer for one unit of gas, in atomic units of the network's coin.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GasPrice {
    /// What a unit costs now, tip included.
    pub current: u128,
    /// The most to pay if that rises.
    pub max: u128,
    /// The part that goes to the block's producer.
    pub tip: u128,
}

/// A transaction to be signed.
#[derive(Debug, Clone, Copy)]
pub struct Draft<'a> {
    /// Who signs it.
    pub sender: Account,
    /// Its number among the sender's.
    pub sequence: u64,
    /// What it should carry, most urgent first.
    pub plans: &'a [Plan],
    /// What it offers for gas.
    pub price: GasPrice,
    /// The most that it may cost.
    pub funds: Amount,
}

/// A transaction that anyone holding its bytes can broadcast.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignedTransaction {
    /// Its hash.
    pub hash: B256,
    /// Its bytes.
    pub raw: Bytes,
    /// The most that it pays for a unit of gas.
    pub max_gas_price: Amount,
    /// The most that it can cost.
    pub max_fee: Amount,
}

/// A node's answer to a broadcast. None of them says what will become of the transaction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Broadcast {
    /// Taken, and new to the node.
    Accepted,
    /// The node's pool already holds it, or another with its number.
    Pooled,
    /// Its number is used up, perhaps by this very transaction.
    Superseded,
    /// It offers too little for gas.
    Underpriced,
    /// Not now: the pool is full, an earlier number is missing, or the sender lacks funds.
    Deferred(String),
    /// Refused for something in the transaction itself.
    Rejected(String),
}

/// A block, as a reorg would tell it from its replacement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Block {
    /// Its height.
    pub height: u64,
    /// Its hash.
    pub hash: B256,
}

/// What a transaction did.
#[derive(Debug, Clone)]
pub struct Receipt {
    /// The transaction's hash.
    pub transaction: B256,
    /// Who sent it.
    pub sender: Account,
    /// Where it is.
    pub block: Block,
    /// What it cost the sender in all.
    pub fee: Amount,
    /// The payments that it proves. Whether the transaction succeeded proves nothing.
    pub payments: Vec<ProvenPayment>,
}

impl Receipt {
    /// Whether it proves exactly this transfer.
    pub fn pays(&self, transfer: &Transfer) -> bool {
        let Transfer { nonce, asset, from, to, amount, .. } = *transfer;
        self.payments.contains(&ProvenPayment { nonce, asset, from, to, amount })
    }
}

/// Money that moved by spending a nonce.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ProvenPayment {
    /// The nonce that was spent.
    pub nonce: B256,
    /// What moved.
    pub asset: Account,
    /// From whom.
    pub from: Account,
    /// To whom.
    pub to: Account,
    /// How much.
    pub amount: Amount,
}

/// The transaction that spent a nonce: by paying the transfer, paying another, or cancelling.
#[derive(Debug, Clone)]
pub struct Spend {
    /// What it did.
    pub receipt: Receipt,
    /// The time of its block.
    pub time: Timestamp,
}
