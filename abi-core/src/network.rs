//! Networks, accounts and assets, named the same way on every kind of chain.

use std::{fmt, str::FromStr, sync::Arc};

use alloy_primitives::{Address, B256, hex};
use serde::{Deserialize, Serialize};

/// A CAIP-2 network id, such as `eip155:8453`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Network(Arc<str>);

impl Network {
    /// The network with this CAIP-2 id.
    pub fn new(id: &str) -> Self {
        Self(id.into())
    }

    /// The EVM network with this chain id.
    pub fn evm(chain_id: u64) -> Self {
        Self(format!("eip155:{chain_id}").into())
    }

    /// Its chain id, if it is an EVM network.
    pub fn chain_id(&self) -> Option<u64> {
        self.0.strip_prefix("eip155:")?.parse().ok()
    }

    /// The CAIP-2 id.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Something on a chain that holds or is money. Compare accounts, never their spellings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Account {
    /// An EVM address.
    Evm(Address),
    /// The 32-byte account of a chain that is not an EVM.
    Wide(B256),
}

/// The text or bytes do not name an account.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("write an address as 0x and 40 hex digits")]
pub struct AccountError;

/// Reads an address that money is to be sent to. In mixed case it must have its checksum, since that
/// is there to catch a typing mistake.
pub fn recipient(text: &str) -> Result<Address, &'static str> {
    let (digits, wrong) = (
        text.trim().trim_start_matches("0X").trim_start_matches("0x"),
        "write an address as 0x and 40 hex digits",
    );
    let address: Address = digits.parse().map_err(|_| wrong)?;
    let is_mixed = digits.contains(char::is_uppercase) && digits.contains(char::is_lowercase);
    if is_mixed && address.to_string()[2..] != *digits {
        return Err("its upper and lower case do not fit its checksum; copy the address again");
    }
    Ok(address)
}

impl Account {
    /// The 20 or 32 bytes that [`Account::try_from`] reads back.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Evm(address) => address.as_slice(),
            Self::Wide(account) => account.as_slice(),
        }
    }

    /// Whether it is all zeros, so that nobody has its key.
    pub fn is_zero(&self) -> bool {
        self.as_bytes().iter().all(|byte| *byte == 0)
    }

    /// The EVM address, if it is one.
    pub fn evm(self) -> Option<Address> {
        match self {
            Self::Evm(address) => Some(address),
            Self::Wide(_) => None,
        }
    }
}

impl From<Address> for Account {
    fn from(address: Address) -> Self {
        Self::Evm(address)
    }
}

impl TryFrom<&[u8]> for Account {
    type Error = AccountError;

    fn try_from(bytes: &[u8]) -> Result<Self, AccountError> {
        let wide = |_| B256::try_from(bytes).map(Self::Wide);
        Address::try_from(bytes).map(Self::Evm).or_else(wide).map_err(|_| AccountError)
    }
}

impl FromStr for Account {
    type Err = AccountError;

    /// Reads hex in any letter case.
    fn from_str(text: &str) -> Result<Self, AccountError> {
        hex::decode(text.trim()).map_err(|_| AccountError)?.as_slice().try_into()
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Evm(address) => address.fmt(f),
            Self::Wide(account) => account.fmt(f),
        }
    }
}

impl From<Account> for String {
    fn from(account: Account) -> Self {
        account.to_string()
    }
}

impl TryFrom<String> for Account {
    type Error = AccountError;

    fn try_from(text: String) -> Result<Self, AccountError> {
        text.parse()
    }
}

/// A token on one network, with the signing domain that its payers use.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Asset {
    /// Where it lives.
    pub network: Network,
    /// Its contract.
    pub address: Account,
    /// The name in its EIP-712 domain.
    pub name: String,
    /// The version in its EIP-712 domain.
    pub version: String,
    /// Atomic units per whole unit, as a power of ten.
    pub decimals: u8,
}
