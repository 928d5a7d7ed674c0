//! Payers that are not plain keys. Each new wallet has its own address, and holds nothing.

use std::sync::atomic::Ordering;

use alloy_primitives::{Address, B256, Bytes, address, keccak256};
use alloy_sol_types::{SolCall, SolValue};

use super::Devnet;
use crate::Error;
use crate::contracts::{self, deployCall, predictCall};

/// The CREATE2 factory of [`Devnet::undeployed_wallet`].
pub const WALLET_FACTORY: Address = address!("0x6492000000000000000000000000000000006492");

/// An ERC-1271 wallet that has an address and no code yet.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct UndeployedWallet {
    /// Where it will be.
    pub address: Address,
    /// The contract that deploys it.
    pub factory: Address,
    /// The call to the factory that deploys it. Making it twice is harmless.
    pub factory_calldata: Bytes,
}

impl UndeployedWallet {
    /// Wraps the owner's signature as ERC-6492 says.
    pub fn wrap(&self, signature: &[u8]) -> Bytes {
        let mut wrapped = (self.factory, &self.factory_calldata, Bytes::copy_from_slice(signature))
            .abi_encode_params();
        wrapped.extend([0x64, 0x92].repeat(16));
        wrapped.into()
    }
}

/// The code that an EIP-7702 account delegates to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delegate {
    /// Approves signatures by the account's own key.
    OwnKey,
    /// Approves nothing.
    Refusing,
}

impl Devnet {
    /// Deploys an ERC-1271 wallet. It approves `owner`'s 65-byte signature of the raw digest, with
    /// or without further bytes after it.
    pub async fn owned_wallet(&self, owner: Address) -> Result<Address, Error> {
        let salt = self.fresh_salt();
        self.administer(WALLET_FACTORY, deployCall { owner, salt }).await?;
        self.call(WALLET_FACTORY, predictCall { owner, salt }).await
    }

    /// A wallet like [`Self::owned_wallet`] that is not deployed yet, for ERC-6492.
    pub async fn undeployed_wallet(&self, owner: Address) -> Result<UndeployedWallet, Error> {
        let salt = self.fresh_salt();
        Ok(UndeployedWallet {
            address: self.call(WALLET_FACTORY, predictCall { owner, salt }).await?,
            factory: WALLET_FACTORY,
            factory_calldata: deployCall { owner, salt }.abi_encode().into(),
        })
    }

    /// A wallet that burns all the gas that it is given.
    pub async fn gas_burning_wallet(&self) -> Result<Address, Error> {
        self.place(contracts::GAS_BURNER).await
    }

    /// A wallet that approves anything when the gas price is zero, as in a plain `eth_call`, and
    /// otherwise burns all the gas that it is given.
    pub async fn two_faced_wallet(&self) -> Result<Address, Error> {
        self.place(contracts::TWO_FACED_WALLET).await
    }

    /// Makes `account` an EIP-7702 account.
    pub async fn delegate(&self, account: Address, delegate: Delegate) -> Result<(), Error> {
        let code = match delegate {
            Delegate::OwnKey => contracts::OWN_KEY_DELEGATE,
            Delegate::Refusing => contracts::REFUSING_DELEGATE,
        };
        let target = self.place(code).await?;
        self.set_code(account, &[&[0xef, 0x01, 0x00], target.as_slice()].concat()).await
    }

    async fn place(&self, code: &str) -> Result<Address, Error> {
        let address = Address::from_word(self.fresh_salt());
        self.set_hex_code(address, code).await?;
        Ok(address)
    }

    fn fresh_salt(&self) -> B256 {
        keccak256(self.shared.wallets_made.fetch_add(1, Ordering::Relaxed).to_be_bytes())
    }
}
