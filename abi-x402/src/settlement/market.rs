//! What gas costs, and how much of it the senders may still buy.

use std::{collections::HashMap, time::Duration};

use abi_core::{
    Account, Amount, Network, StoreError, Timestamp,
    chain::{GasPrice, SenderStatus, Status},
};

use crate::Unavailable;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;
/// Enough for the gas limit of one ordinary payment.
const PAYMENT_GAS: u128 = 200_000;
/// A sender is low on gas when it cannot be sure of paying for this many more.
const LOW_PAYMENTS: u128 = 500;
/// Nothing but a payment may spend the gas for this many.
const RESERVED_PAYMENTS: u128 = 20;
/// A node that has not answered for this long counts as down.
const SILENCE: Duration = Duration::from_secs(30);
/// A replica that is not ready gets no payments, and so has to forget that a write failed.
const FAILURE_SHOWN: Duration = Duration::from_secs(10);

/// How one network is doing, for probes, metrics and operators.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Health {
    /// The network.
    pub network: Network,
    /// Its newest height that is known.
    pub height: u64,
    /// Whether a new block is final after a few more.
    pub finalizes_soon: bool,
    /// What gas costs, unless that is above the ceiling.
    pub gas_price: Option<GasPrice>,
    /// Whether a node has answered lately.
    pub node_answers: bool,
    /// Why new payments are turned away, if they are.
    pub closed: Option<Unavailable>,
    /// Each sender, and whether it is low on gas.
    pub senders: Vec<(SenderStatus, bool)>,
    /// What gas has cost in this UTC day.
    pub gas_spent_today: Amount,
    /// Payments that are reserved, queued or sent.
    pub in_flight: usize,
    /// Payments that were lost to a reorg since the settler started.
    pub reversals: u64,
}

/// How much of the day's gas budget may be gone for something still to be sent.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    /// For what any stranger can cause.
    Half,
    Whole,
    /// For what is owed.
    Unlimited,
}

pub(super) struct Market {
    pub(super) status: Status,
    read_at: Timestamp,
    budget: Option<Amount>,
    day: Timestamp,
    spent: Amount,
    /// The most that each sender's open transactions can cost.
    committed: HashMap<Account, Amount>,
    pub(super) reversals: u64,
    /// Why and when the last write failed, if it did. A full disk still answers reads.
    pub(super) failed_write: Option<(StoreError, Timestamp)>,
}

pub(super) fn start_of_day(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0 % DAY_MS)
}

impl Market {
    pub(super) fn new(
        status: Status,
        budget: Option<Amount>,
        spent: Amount,
        now: Timestamp,
    ) -> Self {
        let market = Self {
            status,
            read_at: now,
            budget,
            day: start_of_day(now),
            spent,
            committed: HashMap::new(),
            reversals: 0,
            failed_write: None,
        };
        market.low_senders().into_iter().for_each(warn_of_low_gas);
        market
    }

    pub(super) fn update(&mut self, status: Status, now: Timestamp) {
        let were_low = self.low_senders();
        (self.status, self.read_at) = (status, now);
        self.low_senders().into_iter().filter(|s| !were_low.contains(s)).for_each(warn_of_low_gas);
    }

    pub(super) fn sender(&self, account: Account) -> Option<SenderStatus> {
        self.status.senders.iter().find(|sender| sender.account == account).copied()
    }

    pub(super) fn commit(&mut self, sender: Account, most: Amount) {
        self.committed.insert(sender, most);
    }

    pub(super) fn spend(&mut self, fee: Amount, now: Timestamp) {
        self.spent = self.spent_today(now).saturating_add(fee);
        self.day = start_of_day(now);
    }

    pub(super) fn node_answers(&self, now: Timestamp) -> bool {
        now.since(self.read_at) < SILENCE
    }

    pub(super) fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    pub(super) fn spent_at_least(&mut self, total: Amount, now: Timestamp) {
        self.spend(total.saturating_sub(self.spent_today(now)), now);
    }

    /// The price to offer, and the most that the sender's next transactions may cost.
    pub(super) fn allowance(
        &self,
        sender: Account,
        share: Share,
        now: Timestamp,
    ) -> Option<(GasPrice, Amount)> {
        let committed = self.committed.get(&sender).copied().unwrap_or_default();
        let mut funds = self.sender(sender)?.balance.saturating_sub(committed);
        if let Some(left) = self.budget_left(share, now) {
            funds = funds.min(left.saturating_sub(self.committed.values().copied().sum()));
        }
        Some((self.status.gas_price?, funds))
    }

    /// Like [`Market::allowance`], for what is not a payment. It leaves payments half of the day's
    /// budget, and some of the sender's balance.
    pub(super) fn spare(&self, sender: Account, now: Timestamp) -> Option<(GasPrice, Amount)> {
        let (price, balance) = self.allowance(sender, Share::Unlimited, now)?;
        let (_, budgeted) = self.allowance(sender, Share::Half, now)?;
        Some((price, balance.saturating_sub(self.cost_of(RESERVED_PAYMENTS)?).min(budgeted)))
    }

    /// Whether a new payment could be sent.
    pub(super) fn is_open(&self, share: Share, now: Timestamp) -> Result<(), Unavailable> {
        // With no senders, payers buy their own gas.
        if self.status.senders.is_empty() {
            return Ok(());
        }
        let cost = self.cost_of(1).ok_or(Unavailable::GasPrice)?;
        if self.budget_left(share, now).is_some_and(|left| left < cost) {
            Err(Unavailable::GasBudget)
        } else if self.status.senders.iter().all(|sender| sender.balance < cost) {
            Err(Unavailable::RelayerFunds)
        } else {
            Ok(())
        }
    }

    pub(super) fn health(&self, network: Network, in_flight: usize, now: Timestamp) -> Health {
        let low = self.low_senders();
        let failed = self.failed_write.clone().filter(|(_, at)| now.since(*at) < FAILURE_SHOWN);
        Health {
            network,
            height: self.status.height,
            finalizes_soon: self.status.finalizes_soon(),
            gas_price: self.status.gas_price,
            node_answers: self.node_answers(now),
            closed: self.is_open(Share::Whole, now).err().or(failed.map(|(it, _)| it.into())),
            senders: self.status.senders.iter().map(|s| (*s, low.contains(&s.account))).collect(),
            gas_spent_today: self.spent_today(now),
            in_flight,
            reversals: self.reversals,
        }
    }

    fn cost_of(&self, payments: u128) -> Option<Amount> {
        Some(self.status.gas_price?.max.saturating_mul(payments * PAYMENT_GAS).into())
    }

    fn low_senders(&self) -> Vec<Account> {
        let enough = self.cost_of(LOW_PAYMENTS).unwrap_or_default();
        self.status.senders.iter().filter(|s| s.balance < enough).map(|s| s.account).collect()
    }

    fn spent_today(&self, now: Timestamp) -> Amount {
        if start_of_day(now) > self.day { Amount::ZERO } else { self.spent }
    }

    fn budget_left(&self, share: Share, now: Timestamp) -> Option<Amount> {
        let budget = match share {
            Share::Half => Amount(self.budget?.0 >> 1),
            Share::Whole => self.budget?,
            Share::Unlimited => return None,
        };
        Some(budget.saturating_sub(self.spent_today(now)))
    }
}

fn warn_of_low_gas(relayer: Account) {
    tracing::warn!(%relayer, "the relayer is low on gas; fund it");
}
