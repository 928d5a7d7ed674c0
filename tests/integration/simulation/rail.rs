//! The chain that a run is on, as its cast and its judge see it.

use std::sync::Arc;

use abi_core::{Account, Address, Amount, B256, Chain, Transfer};
use abi_devnet::Devnet;
use serde_json::Value;

use super::{miners, verdict};
use crate::rig::{animica::*, *};

#[derive(Clone)]
pub(super) enum Rail {
    Evm(Devnet),
    Anm(AnmNode),
}

/// A transfer, and the x402 payment that carries it.
#[derive(Clone)]
pub(super) struct Cheque {
    pub(super) transfer: Transfer,
    pub(super) payment: Value,
}

impl From<&Payment> for Cheque {
    fn from(payment: &Payment) -> Self {
        Self { transfer: payment.transfer.clone(), payment: payment.v2()["paymentPayload"].take() }
    }
}

impl From<&Signed> for Cheque {
    fn from(signed: &Signed) -> Self {
        let payment = serde_json::json!({ "x402Version": 2, "payload": signed.payload() });
        Self { transfer: signed.transfer(), payment }
    }
}

impl Rail {
    pub(super) fn currency(&self) -> &'static str {
        match self {
            Self::Evm(_) => "USDC",
            Self::Anm(_) => "ANM",
        }
    }

    /// In whole units.
    pub(super) fn decimal(&self, atomic: u128) -> String {
        Amount::from(atomic).to_decimal(if matches!(self, Self::Evm(_)) { 6 } else { 9 })
    }

    /// That of a test key.
    pub(super) fn account(&self, key: usize) -> Account {
        match self {
            Self::Evm(_) => account(key).into(),
            Self::Anm(_) => anm_account(key),
        }
    }

    /// An account that only receives.
    pub(super) fn address(&self, byte: u8) -> Account {
        match self {
            Self::Evm(_) => Address::repeat_byte(byte).into(),
            Self::Anm(_) => Account::Animica(B256::repeat_byte(byte)),
        }
    }

    pub(super) fn shop(&self) -> Account {
        self.address(SHOP[0])
    }

    pub(super) fn challenge(&self, price: u128) -> Value {
        match self {
            Self::Evm(devnet) => catalog::challenge(devnet, price, SHOP),
            Self::Anm(_) => anm_challenge(price),
        }
    }

    pub(super) async fn balance(&self, account: Account) -> u128 {
        match self {
            Self::Evm(devnet) => devnet.balance(account.evm().unwrap()).await.unwrap(),
            Self::Anm(node) => node.balance(account),
        }
    }

    /// What an account in custody holds, apart from the operator's money and what that is there for.
    pub(super) async fn net_balance(&self, key: usize) -> u128 {
        let (account, balance) = (self.account(key), self.balance(self.account(key)).await);
        let Self::Anm(node) = self else { return balance };
        let twice: u128 = miners::payouts(node, account).1.iter().map(|it| it.signed.amount).sum();
        let mined = node.mined().iter().filter(|it| it.signed.sender() == account).count();
        balance + twice + GAS * mined as u128 - node.granted(account, u64::MAX)
    }

    /// Whether a transfer with its nonce has paid its recipient.
    pub(super) async fn is_paid(&self, transfer: &Transfer) -> bool {
        match self {
            Self::Evm(devnet) => verdict::is_paid(devnet, transfer).await,
            Self::Anm(node) => miners::is_paid(node, transfer),
        }
    }

    /// Who has got how much from that test key. A payout and its reissues count once.
    pub(super) async fn sent_from(&self, key: usize) -> Vec<(Account, u128)> {
        match self {
            Self::Evm(devnet) => {
                let sent = devnet.transfers_from(account(key)).await.unwrap();
                sent.iter().map(|it| (it.to.into(), it.value)).collect()
            }
            Self::Anm(node) => {
                let (once, _) = miners::payouts(node, anm_account(key));
                once.iter().map(|it| (it.signed.recipient(), it.signed.amount)).collect()
            }
        }
    }

    pub(super) async fn connect(&self, clock: TestClock) -> [Arc<dyn Chain>; 1] {
        match self {
            Self::Evm(devnet) => [Arc::new(connect(devnet, clock).await)],
            Self::Anm(node) => [Arc::new(node.connect().await)],
        }
    }
}
