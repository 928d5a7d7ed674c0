//! Steering a token, and reading from it what was paid. Amounts are in atomic units.

use std::sync::Arc;

use alloy_primitives::aliases::U248;
use alloy_primitives::{Address, B256, U64, U256};
use alloy_sol_types::SolEvent;
use serde::Deserialize;
use serde_json::json;

use super::{Devnet, TokenSpec};
use crate::contracts::{self, authorizationStateCall, balanceOfCall, initializeCall, mintCall};
use crate::contracts::{decimalsCall, setFrozenCall, setPausedCall};
use crate::keys::MNEMONIC_KEYS;
use crate::{Error, address_of};

/// A token's `Transfer` log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// Who received it.
    pub to: Address,
    /// How much, in atomic units.
    pub value: u128,
    /// The hash of its transaction.
    pub transaction: B256,
    /// The number of its block.
    pub block: u64,
}

impl Devnet {
    /// The token that this handle's helpers act on.
    pub fn token(&self) -> &TokenSpec {
        &self.token
    }

    /// Installs another token, funds the ten test accounts with it, and returns a handle to the same
    /// chain whose helpers act on that token.
    pub async fn add_token(&self, token: TokenSpec) -> Result<Self, Error> {
        let devnet = Self { shared: self.shared.clone(), token: Arc::new(token) };
        devnet.install_token().await?;
        Ok(devnet)
    }

    /// A handle whose helpers act on the token at `address`, which must have USDG's six decimals.
    pub async fn with_usdg(&self, address: Address) -> Result<Self, Error> {
        let token = TokenSpec { address, ..TokenSpec::usdg() };
        match self.call(address, decimalsCall).await {
            Ok(decimals) if decimals == token.decimals => {
                Ok(Self { shared: self.shared.clone(), token: Arc::new(token) })
            }
            Err(error @ (Error::Transport(_) | Error::Status(_))) => Err(error),
            _ => Err(Error::NotUsdg(address)),
        }
    }

    /// Deploys a test USDG with plain transactions, and mints 1,000,000 to the key's account.
    pub async fn deploy_usdg(&self, key: B256) -> Result<Self, Error> {
        let address = self.create(key, contracts::NEW_USDG, Vec::new()).await?;
        let TokenSpec { name, symbol, version, decimals, .. } = TokenSpec::usdg();
        self.execute(key, address, initializeCall { name, symbol, version, decimals }).await?;
        let mint = mintCall { holders: vec![address_of(key)], value: U248::from(10u64.pow(12)) };
        self.execute(key, address, mint).await?;
        self.with_usdg(address).await
    }

    /// Adds to an account's balance.
    pub async fn mint(&self, to: Address, amount: u128) -> Result<(), Error> {
        self.mint_each(&[to], amount).await
    }

    /// Adds to the balance of each account, a hundred to a transaction.
    pub async fn mint_each(&self, accounts: &[Address], amount: u128) -> Result<(), Error> {
        for holders in accounts.chunks(100) {
            let call = mintCall { holders: holders.to_vec(), value: U248::from(amount) };
            self.administer(self.token.address, call).await?;
        }
        Ok(())
    }

    /// Freezes (on USDC, blacklists) an account, or lifts that.
    pub async fn freeze(&self, account: Address, frozen: bool) -> Result<(), Error> {
        self.administer(self.token.address, setFrozenCall { account, frozen }).await
    }

    /// Pauses the token, or resumes it.
    pub async fn pause(&self, paused: bool) -> Result<(), Error> {
        self.administer(self.token.address, setPausedCall { paused }).await
    }

    /// An account's balance.
    pub async fn balance(&self, account: Address) -> Result<u128, Error> {
        self.call(self.token.address, balanceOfCall { account })
            .await?
            .try_into()
            .map_err(Error::malformed)
    }

    /// Whether an EIP-3009 nonce is spent. A cancelled one is too: see [`Self::transfers_from`] for what was paid.
    pub async fn authorization_used(&self, payer: Address, nonce: B256) -> Result<bool, Error> {
        self.call(self.token.address, authorizationStateCall { authorizer: payer, nonce }).await
    }

    /// Every transfer out of an account, oldest first.
    pub async fn transfers_from(&self, payer: Address) -> Result<Vec<Transfer>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Log {
            topics: [B256; 3],
            data: U256,
            transaction_hash: B256,
            block_number: U64,
        }
        let topics = [contracts::Transfer::SIGNATURE_HASH, payer.into_word()];
        let filter = json!({ "address": self.token.address, "topics": topics, "fromBlock": "0x0" });
        let logs: Vec<Log> = self.request("eth_getLogs", json!([filter])).await?;
        let read = |log: Log| {
            Ok(Transfer {
                to: Address::from_word(log.topics[2]),
                value: log.data.try_into().map_err(Error::malformed)?,
                transaction: log.transaction_hash,
                block: log.block_number.to(),
            })
        };
        logs.into_iter().map(read).collect()
    }

    pub(super) async fn install_token(&self) -> Result<(), Error> {
        let TokenSpec { kind, address, name, symbol, version, decimals } = self.token().clone();
        let million =
            10u128.checked_pow(u32::from(decimals) + 6).ok_or(Error::TooManyDecimals(decimals))?;
        self.set_hex_code(address, kind.code()).await?;
        self.administer(address, initializeCall { name, symbol, version, decimals }).await?;
        self.mint_each(&MNEMONIC_KEYS.map(address_of), million).await
    }
}
