//! What to put on a chain.

use alloy_primitives::{Address, address};

use crate::contracts;

/// A chain id, its first token, and whether it has Multicall3.
#[derive(Debug, Clone)]
pub struct Setup {
    pub(super) chain_id: u64,
    pub(super) token: TokenSpec,
    pub(super) multicall: bool,
}

impl Setup {
    /// Any chain id and token.
    pub fn new(chain_id: u64, token: TokenSpec) -> Self {
        Self { chain_id, token, multicall: true }
    }

    /// Robinhood's testnet, chain 46630, with USDG.
    pub fn usdg() -> Self {
        Self::new(46630, TokenSpec::usdg())
    }

    /// Base Sepolia, chain 84532, with USDC.
    pub fn usdc() -> Self {
        Self::new(84532, TokenSpec::usdc())
    }

    /// Leaves Multicall3's address empty.
    pub fn without_multicall(self) -> Self {
        Self { multicall: false, ..self }
    }

    /// The chain id that the node must run.
    pub fn chain_id(&self) -> u64 {
        self.chain_id
    }
}

/// A token. For a variant, change fields of [`TokenSpec::usdg`] or [`TokenSpec::usdc`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenSpec {
    /// Which real token it behaves as.
    pub kind: TokenKind,
    /// Where it is.
    pub address: Address,
    /// Its ERC-20 and EIP-712 name.
    pub name: String,
    /// Its ERC-20 symbol.
    pub symbol: String,
    /// Its EIP-712 version.
    pub version: String,
    /// Its ERC-20 decimals, at most 32.
    pub decimals: u8,
}

impl TokenSpec {
    /// USDG as on Robinhood's testnet.
    pub fn usdg() -> Self {
        Self {
            kind: TokenKind::Usdg,
            address: address!("0x7E955252E15c84f5768B83c41a71F9eba181802F"),
            name: "Global Dollar".into(),
            symbol: "USDG".into(),
            version: "1".into(),
            decimals: 6,
        }
    }

    /// USDC as on Base Sepolia.
    pub fn usdc() -> Self {
        Self {
            kind: TokenKind::Usdc,
            address: address!("0x036CbD53842c5426634e7929541eC2318f3dCF7e"),
            name: "USDC".into(),
            symbol: "USDC".into(),
            version: "2".into(),
            decimals: 6,
        }
    }
}

/// The real token whose behaviour a test token has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// Custom errors, `isFrozen`, no `version()`; a used nonce succeeds and moves nothing.
    Usdg,
    /// Revert strings, `isBlacklisted`; a used nonce reverts.
    Usdc,
}

impl TokenKind {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::Usdg => contracts::USDG,
            Self::Usdc => contracts::USDC,
        }
    }
}
