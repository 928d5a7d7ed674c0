//! The key that a wallet signs with, on either kind of network.

use std::sync::Arc;

use abi_chain::{
    animica::{self, AnmSigner, SigningTerms},
    evm::authorize,
};
use abi_core::{Account, Amount, Asset, B256, Key, Timestamp, U256};
use abi_x402::wire::{ExactPayload, PaymentRequirements, parse_network};
use serde::Deserialize;

use super::Error;

pub(super) enum Payer {
    Evm(Arc<dyn Key>),
    Animica(Arc<dyn AnmSigner>),
}

/// The asset that an offer is in, and what signing for it takes.
#[derive(Clone)]
pub(super) struct Medium {
    pub(super) asset: Asset,
    /// On Animica, if the offer has them.
    pub(super) signing: Option<SigningTerms>,
}

impl Medium {
    pub(super) fn of(terms: &PaymentRequirements) -> Option<Self> {
        let (network, address) = (parse_network(&terms.network), terms.asset.parse().ok()?);
        if address == Account::Anm {
            let signing = terms.extra.as_ref().and_then(|it| SigningTerms::deserialize(it).ok());
            return Some(Self { asset: animica::asset(network), signing });
        }
        // A wrong name or version only makes a signature that no token takes.
        let (name, version) =
            (terms.extra_text("name")?.into(), terms.extra_text("version")?.into());
        let asset = Asset { network, address, name, version, decimals: 0 };
        asset.network.has(address).then_some(Self { asset, signing: None })
    }

    /// An offer in ANM that names no window of blocks would take a node to answer.
    pub(super) fn is_signable(&self) -> bool {
        self.signing.is_some() || self.asset.address != Account::Anm
    }

    /// What its payer spends on that many transfers, beside their amounts.
    pub(super) fn chain_fees(&self, transfers: usize) -> Amount {
        let fee = (self.asset.address == Account::Anm).then(SigningTerms::chain_fee);
        std::iter::repeat_n(fee.unwrap_or_default(), transfers).sum()
    }
}

impl Payer {
    pub(super) fn account(&self) -> Account {
        match self {
            Self::Evm(key) => key.address().into(),
            Self::Animica(key) => key.account(),
        }
    }

    /// Only an EVM payment ends at `until`. One on Animica ends with its window of blocks.
    pub(super) async fn sign(
        &self,
        Medium { asset, signing }: &Medium,
        to: Account,
        amount: Amount,
        nonce: B256,
        until: Timestamp,
    ) -> Result<ExactPayload, Error> {
        let transfer = match (self, signing) {
            (Self::Evm(key), _) => {
                authorize(&**key, asset, to, amount, nonce, U256::from(until.seconds())).await?
            }
            (Self::Animica(key), Some(terms)) => {
                terms.sign(&**key, asset, to, amount, nonce).await?
            }
            (Self::Animica(_), None) => return Err(Error::NoAsset),
        };
        Ok(ExactPayload::from(&transfer))
    }
}
