//! Signs transfers: a buyer's, and those of an account in custody.

use std::sync::Arc;

use abi_core::{Account, Amount, Asset, Transfer, chain::ChainError, custody::Vault};
use alloy_primitives::B256;
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    AnmChain, AnmSigner, Body, DECIMALS, Identity,
    transaction::{GAS, GAS_PRICE, LONGEST_WINDOW},
};

/// A window opens this many blocks back, so that a node which lags admits the transfer too.
const LAG: u64 = 3;

/// What an offer's `extra` tells a payer, who then needs no node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "they are the chain's own names")]
pub struct SigningTerms {
    pub chain_id: u64,
    pub genesis_hash: B256,
    pub valid_after: u64,
    pub valid_until: u64,
}

impl SigningTerms {
    /// The longest window on that chain, while its head is at `height`.
    pub fn new(Identity { chain_id, genesis_hash }: Identity, height: u64) -> Self {
        let valid_after = height.saturating_sub(LAG);
        Self {
            chain_id,
            genesis_hash,
            valid_after,
            valid_until: valid_after.saturating_add(LONGEST_WINDOW),
        }
    }

    /// A transfer from the key's own account, at the least chain fee, if `asset` is this chain's coin.
    pub async fn sign(
        &self,
        key: &dyn AnmSigner,
        asset: &Asset,
        to: Account,
        amount: Amount,
        memo: B256,
    ) -> Result<Transfer, ChainError> {
        let Self { chain_id, genesis_hash, valid_after, valid_until } = *self;
        let chain = Identity { chain_id, genesis_hash };
        let foreign = || ChainError::Signer(format!("that is no transfer on {}", chain.network()));
        let (Account::Animica(from), Account::Animica(to), Ok(amount), true) =
            (key.account(), to, amount.0.try_into(), asset.network == chain.network())
        else {
            return Err(foreign());
        };
        let body = Body {
            chain_id,
            fork_id: None,
            from,
            to,
            amount,
            memo: memo.into(),
            salt: memo.into(),
            gas_limit: GAS,
            gas_price: GAS_PRICE,
            valid_after,
            valid_until,
        };
        body.sign(&chain, key).await?.transfer(&chain).map_err(|_| foreign())
    }

    /// What each such transfer costs its payer beside the amount.
    pub fn chain_fee() -> Amount {
        u128::from(GAS * GAS_PRICE).into()
    }
}

impl From<SigningTerms> for Map<String, Value> {
    fn from(terms: SigningTerms) -> Self {
        let SigningTerms { chain_id, genesis_hash, valid_after, valid_until } = terms;
        let numbers = [
            ("chain_id", chain_id),
            ("fork_id", Identity { chain_id, genesis_hash }.fork_id().into()),
            ("decimals", DECIMALS.into()),
            ("gas_limit", GAS),
            ("gas_price", GAS_PRICE),
            ("valid_after", valid_after),
            ("valid_until", valid_until),
        ];
        let fields = numbers.into_iter().map(|(name, number)| (name.into(), number.into()));
        fields.chain([("genesis_hash".into(), genesis_hash.to_string().into())]).collect()
    }
}

/// A key as a [`Vault`]. Its account pays the chain's fee for each transfer.
#[derive(Clone)]
pub struct AnmVault {
    chain: AnmChain,
    key: Arc<dyn AnmSigner>,
}

impl AnmVault {
    /// Nothing else may use the key.
    pub fn new(chain: &AnmChain, key: impl AnmSigner) -> Self {
        Self { chain: chain.clone(), key: Arc::new(key) }
    }
}

#[async_trait]
impl Vault for AnmVault {
    fn account(&self) -> Account {
        self.key.account()
    }

    fn chain_fee(&self) -> Amount {
        SigningTerms::chain_fee()
    }

    async fn sign(
        &self,
        asset: &Asset,
        to: Account,
        amount: Amount,
        nonce: B256,
    ) -> Result<Transfer, ChainError> {
        let terms =
            SigningTerms::new(self.chain.identity, self.chain.observer.head().await?.height);
        terms.sign(&*self.key, asset, to, amount, nonce).await
    }
}
