//! From what the lens saw to a verdict on one transfer.

use std::sync::atomic::Ordering::Relaxed;

use abi_core::chain::{ChainError, Need, Plan, Query, Signer};
use abi_core::{Account, Refusal};
use alloy_primitives::{Address, Bytes};
use alloy_sol_types::SolCall;

use super::EvmChain;
use super::contracts::isValidSignatureCall;
use super::lens::{Outcome, Report, State, Trial};
use super::signature::{Authorization, WalletSignature};
use super::token::{MAX_KEY_GAS, Token};

/// Covers what differs from a rehearsal, above all a recipient whose balance is zero by then.
const GAS_MARGIN: u64 = 30_000;

/// Each nested call holds back 1/64 of its gas, so a wallet needs, and can burn, about this
/// fraction more or less than it seems to.
const NESTING_FRACTION: u64 = 8;

/// How closely a transfer is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scrutiny {
    /// A plain key, for which a rehearsal of any transfer to the same recipient will do.
    Sample,
    /// A plain key, with a rehearsal of its own.
    Own,
    /// A payer that has, or claims to have, code.
    Wallet,
}

pub(super) enum Ruling {
    Verdict(Result<Option<Plan>, Refusal>),
    Again(Scrutiny),
    Unknown(ChainError),
}

impl From<Refusal> for Ruling {
    fn from(refusal: Refusal) -> Self {
        Self::Verdict(Err(refusal))
    }
}

/// A query on its way to a finding.
#[derive(Clone, Copy)]
pub(super) struct Case<'a> {
    pub(super) chain: &'a EvmChain,
    pub(super) index: usize,
    pub(super) query: &'a Query,
    pub(super) token: &'a Token,
    pub(super) authorization: Authorization<'a>,
    pub(super) scrutiny: Scrutiny,
}

/// A rehearsal, with the case that it was made of.
pub(super) struct Rehearsed<'a> {
    pub(super) case: &'a Case<'a>,
    pub(super) state: &'a State,
    pub(super) report: &'a Report,
}

impl Rehearsed<'_> {
    /// USDG returns normally for a spent nonce, so returning is not enough.
    fn moved_money(&self) -> bool {
        let Authorization { transfer, payer, recipient } = self.case.authorization;
        let paid = self.state.balance.saturating_sub(self.report.balance_after);
        self.report.outcome == Outcome::Returned
            && !self.state.spent
            && (paid >= transfer.amount || payer == recipient)
    }

    /// Whether the reads tell why it could not go through.
    fn is_explained(&self) -> bool {
        self.state.has_code
            || self.case.obstacle(self.state).is_some()
            || self.case.query.transfer.is_early_at(self.state.time)
    }
}

impl<'a> Case<'a> {
    /// `None` for a transfer that is not of this chain.
    pub(super) fn new(chain: &'a EvmChain, index: usize, query: &'a Query) -> Option<Self> {
        let transfer = &*query.transfer;
        let token = chain.token(transfer.asset).filter(|_| transfer.network == chain.network)?;
        let scrutiny = match (query.signer, query.need) {
            (Signer::Wallet, _) => Scrutiny::Wallet,
            (_, Need::Rehearsal) => Scrutiny::Own,
            (_, Need::Verdict | Need::Plan) => Scrutiny::Sample,
        };
        let authorization = Authorization::new(transfer)?;
        Some(Self { chain, index, query, token, authorization, scrutiny })
    }

    /// The very calls that would be sent.
    pub(super) fn trial(&self) -> Option<Trial> {
        let (payer, signature) = (self.authorization.payer, &self.query.transfer.signature);
        if self.scrutiny != Scrutiny::Wallet {
            let transfer = self.call(signature);
            return Some(Trial { payer, gas_cap: MAX_KEY_GAS, transfer, ..Trial::default() });
        }
        let WalletSignature { deployment, inner } = WalletSignature::read(signature)?;
        let (factory, deployment) =
            deployment.filter(|&(factory, _)| self.allows(factory)).unwrap_or_default();
        let transfer = self.call(&inner);
        let hash = self.authorization.hash(self.token.domain);
        let question = isValidSignatureCall { hash, signature: inner }.abi_encode().into();
        let gas_cap = self.chain.config.max_wallet_gas;
        Some(Trial { payer, gas_cap, factory, deployment, transfer, question })
    }

    pub(super) fn rule(&self, state: &State, rehearsed: Option<Rehearsed<'_>>) -> Ruling {
        match (self.scrutiny, rehearsed) {
            // Only a wrapper that does not decode leaves nothing to rehearse.
            (_, None) => Refusal::Signature.into(),
            (Scrutiny::Sample | Scrutiny::Own, Some(sample)) => self.rule_on_key(state, &sample),
            (Scrutiny::Wallet, Some(_))
                if self.query.signer != Signer::Wallet && !state.has_code =>
            {
                let fault = "the payer's code came and went between two reads";
                Ruling::Unknown(ChainError::Node(fault.into()))
            }
            (Scrutiny::Wallet, Some(own)) => Ruling::Verdict(self.rule_on_wallet(state, &own)),
        }
    }

    fn rule_on_key(&self, state: &State, sample: &Rehearsed<'_>) -> Ruling {
        if let Some(refusal) = self.obstacle(state) {
            return refusal.into();
        }
        if state.has_code {
            self.chain.delegated.insert(self.query.transfer.from, ());
            return Ruling::Again(Scrutiny::Wallet);
        }
        let gas = if sample.moved_money() {
            self.token.key_gas.store(sample.report.gas, Relaxed);
            sample.report.gas
        } else if sample.is_explained() {
            self.token.key_gas.load(Relaxed)
        } else if sample.case.index == self.index {
            return Refusal::Simulation.into();
        } else {
            return Ruling::Again(Scrutiny::Own);
        };
        Ruling::Verdict(Ok(self.plan(None, &self.query.transfer.signature, gas)))
    }

    fn rule_on_wallet(&self, state: &State, own: &Rehearsed<'_>) -> Result<Option<Plan>, Refusal> {
        let transfer = &self.query.transfer;
        let signature = WalletSignature::read(&transfer.signature).ok_or(Refusal::Signature)?;
        let deployment = match signature.deployment {
            _ if state.has_code => None,
            None => return Err(Refusal::Signature),
            Some((factory, _)) if !self.allows(factory) => return Err(Refusal::FactoryNotAllowed),
            deployment => deployment,
        };
        self.obstacle(state).map_or(Ok(()), Err)?;

        let (used, cap) = (own.report.gas, self.chain.config.max_wallet_gas);
        let gas = match own.report.outcome {
            _ if own.moved_money() => used,
            _ if used >= cap - cap / NESTING_FRACTION => return Err(Refusal::WalletGas),
            // The token stopped at the head's old time, so its own share is still to be added.
            Outcome::Vouched if transfer.is_early_at(state.time) => {
                used + self.token.key_gas.load(Relaxed)
            }
            Outcome::Disowned => return Err(Refusal::Signature),
            _ => return Err(Refusal::Simulation),
        };
        Ok(self.plan(deployment, &signature.inner, gas + gas / NESTING_FRACTION))
    }

    /// The first thing in the reads that stops the transfer.
    fn obstacle(&self, state: &State) -> Option<Refusal> {
        let transfer = &self.query.transfer;
        // The head of an idle chain is old, but the block that takes the transfer will not be.
        let early =
            transfer.is_early_at(state.time) && transfer.is_early_at(self.chain.clock.now());
        let checks = [
            (state.spent, Refusal::NonceUsed),
            (state.paused, Refusal::TokenPaused),
            (state.payer_frozen, Refusal::PayerFrozen),
            (state.recipient_frozen, Refusal::RecipientFrozen),
            (state.balance < transfer.amount, Refusal::InsufficientFunds),
            (transfer.is_expired_at(state.time), Refusal::Expired),
            (early, Refusal::NotYetValid),
        ];
        checks.into_iter().find_map(|(applies, refusal)| applies.then_some(refusal))
    }

    fn plan(&self, deploy: Option<(Address, Bytes)>, signature: &Bytes, gas: u64) -> Option<Plan> {
        (self.query.need != Need::Verdict).then(|| {
            let calls = deploy.into_iter().chain([(self.token.address, self.call(signature))]);
            let calls = calls.map(|(target, data)| (Account::Evm(target), data)).collect();
            Plan { calls, gas: gas + GAS_MARGIN, alone: self.scrutiny == Scrutiny::Wallet }
        })
    }

    fn call(&self, signature: &Bytes) -> Bytes {
        self.authorization.call(signature, self.query.signer)
    }

    fn allows(&self, factory: Address) -> bool {
        self.chain.config.wallet_factories.contains(&factory)
    }
}
