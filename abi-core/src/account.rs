//! Accounts, and how each kind of network writes them.

use std::{fmt, str::FromStr};

use alloy_primitives::{Address, B256};
use bech32::{Bech32m, Hrp, primitives::decode::CheckedHrpstring};
use serde::{Deserialize, Serialize};

const ANM: &str = "ANM";
const ANIMICA_PREFIX: Hrp = Hrp::parse_unchecked("anim");
/// An Animica address begins with the number of its signature scheme. Only ML-DSA-65 may sign.
const ML_DSA_65: [u8; 2] = [0x10, 0x03];

/// Something on a chain that holds or is money. Compare accounts, never their spellings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Account {
    /// An EVM address.
    Evm(Address),
    /// An Animica account: the SHA3-256 of its public key. It is written `anim1…`.
    Animica(B256),
    /// Animica's own coin, which has no contract. It is written `ANM`.
    Anm,
}

/// Why a text or bytes do not name an account.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum AccountError {
    #[error("write an address as 0x and 40 hex digits, or as 66 characters that begin with anim1")]
    Form,
    #[error("the address does not fit its checksum; copy it again")]
    Checksum,
    #[error("the address is not that of an ML-DSA-65 key; those begin with anim1zq")]
    Scheme,
}

impl Account {
    /// Reads an address that money is to be sent to. An EVM address in mixed case must have its
    /// checksum, since that is there to catch a typing mistake.
    pub fn recipient(text: &str) -> Result<Self, AccountError> {
        let (account, digits) = (text.parse()?, text.trim().rsplit(['x', 'X']).next());
        let is_mixed =
            |it: &&str| it.contains(char::is_uppercase) && it.contains(char::is_lowercase);
        match (account, digits.filter(is_mixed)) {
            (Self::Anm, _) => Err(AccountError::Form),
            (Self::Evm(address), Some(digits)) if address.to_string()[2..] != *digits => {
                Err(AccountError::Checksum)
            }
            _ => Ok(account),
        }
    }

    /// The bytes that [`Account::try_from`] reads back.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Evm(address) => address.as_slice(),
            Self::Animica(account) => account.as_slice(),
            Self::Anm => ANM.as_bytes(),
        }
    }

    /// Whether it is all zeros, so that nobody has its key.
    pub fn is_zero(&self) -> bool {
        self.as_bytes().iter().all(|byte| *byte == 0)
    }

    /// The EVM address, if it is one.
    pub fn evm(self) -> Option<Address> {
        if let Self::Evm(address) = self { Some(address) } else { None }
    }

    fn from_bech32(text: &str) -> Result<Self, AccountError> {
        let checked = CheckedHrpstring::new::<Bech32m>(text).map_err(|_| AccountError::Checksum)?;
        let bytes: Vec<_> = checked.byte_iter().collect();
        let account = bytes.strip_prefix(&ML_DSA_65).and_then(|it| it.try_into().ok());
        match account.map(Self::Animica) {
            Some(account) if account.to_string() == text => Ok(account),
            Some(_) => Err(AccountError::Form),
            None => Err(AccountError::Scheme),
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
        let evm = Address::try_from(bytes).ok().map(Self::Evm);
        evm.or_else(|| B256::try_from(bytes).ok().map(Self::Animica))
            .or((bytes == ANM.as_bytes()).then_some(Self::Anm))
            .ok_or(AccountError::Form)
    }
}

impl FromStr for Account {
    type Err = AccountError;

    /// Reads any letter case.
    fn from_str(text: &str) -> Result<Self, AccountError> {
        match &*text.trim().to_ascii_lowercase() {
            "anm" => Ok(Self::Anm),
            text if text.starts_with("anim1") => Self::from_bech32(text),
            text => text.parse().map(Self::Evm).map_err(|_| AccountError::Form),
        }
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Evm(address) => address.fmt(f),
            Self::Animica(account) => {
                let bytes = [&ML_DSA_65[..], &account[..]].concat();
                bech32::encode_to_fmt::<Bech32m, _>(f, ANIMICA_PREFIX, &bytes)
                    .map_err(|_| fmt::Error)
            }
            Self::Anm => f.write_str(ANM),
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
