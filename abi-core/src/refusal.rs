//! Why a payment is not taken.

use serde::{Deserialize, Serialize};

/// A verdict on a payment. Its [`code`](Refusal::code) is the x402 reason; its text says what to do.
///
/// A fault of ours or of a node is never one of these, except for [`Refusal::NotSent`].
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    thiserror::Error,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message is its documentation")]
pub enum Refusal {
    #[error("x402Version must be 1 or 2, and the same in the request and its payload")]
    #[strum(serialize = "invalid_x402_version")]
    Version,
    #[error("only the `exact` scheme over EIP-3009 is supported")]
    #[strum(serialize = "unsupported_scheme")]
    Scheme,
    #[error("this network is not served; see the supported list")]
    #[strum(serialize = "invalid_network")]
    Network,
    #[error("the payment and its requirements name different networks")]
    #[strum(serialize = "invalid_exact_evm_network_mismatch")]
    NetworkMismatch,
    #[error("this asset is not served on this network; see the supported list")]
    #[strum(serialize = "unsupported_asset")]
    Asset,
    #[error(
        "the requirements need an asset address, a payTo address and a positive amount in atomic units"
    )]
    #[strum(serialize = "invalid_payment_requirements")]
    Requirements,
    #[error(
        "the payload needs a hex signature of at most 8 KiB and an authorization with two addresses, three decimal strings and a 32-byte nonce"
    )]
    #[strum(serialize = "invalid_payload")]
    Payload,
    #[error(
        "rawTransaction must be the hex of one signed version 2 transfer, with no other fields, that offers at least 21000 gas at a price of 1 and is valid for at most 200 blocks"
    )]
    #[strum(serialize = "invalid_transaction")]
    Transaction,
    #[error("the transaction's data must be the 32 bytes that the terms give as memo")]
    #[strum(serialize = "invalid_memo")]
    Memo,
    #[error("the transaction's sender is not the account of the key that signed it")]
    #[strum(serialize = "sender_mismatch")]
    Sender,
    #[error("the requirements need the token's EIP-712 domain as extra.name and extra.version")]
    #[strum(serialize = "invalid_exact_evm_missing_eip712_domain")]
    MissingDomain,
    #[error(
        "extra.name is not the name in the token's EIP-712 domain; take it from the supported list"
    )]
    #[strum(serialize = "invalid_exact_evm_token_name_mismatch")]
    TokenName,
    #[error(
        "extra.version is not the version in the token's EIP-712 domain; take it from the supported list"
    )]
    #[strum(serialize = "invalid_exact_evm_token_version_mismatch")]
    TokenVersion,
    #[error("the authorization pays another address than payTo")]
    #[strum(serialize = "invalid_exact_evm_payload_recipient_mismatch")]
    RecipientMismatch,
    #[error("this facilitator does not settle to that payTo; ask its operator to allow it")]
    #[strum(serialize = "pay_to_not_allowed")]
    RecipientNotAllowed,
    #[error("this service's own escrow or fee account cannot be the payer or the recipient")]
    #[strum(serialize = "reserved_address")]
    ReservedAddress,
    #[error("the authorization's value must equal the required amount")]
    #[strum(serialize = "invalid_exact_evm_payload_authorization_value_mismatch")]
    AmountMismatch,
    #[error("the payment is not valid yet; sign one with an earlier validAfter")]
    #[strum(serialize = "invalid_exact_evm_payload_authorization_valid_after")]
    NotYetValid,
    #[error("the payment expires too soon; sign one that is valid for longer")]
    #[strum(serialize = "invalid_exact_evm_payload_authorization_valid_before")]
    Expired,
    #[error("the signature is not the payer's for this payment")]
    #[strum(serialize = "invalid_exact_evm_payload_signature")]
    Signature,
    #[error("the wallet is not deployed and its factory is not allowed here; deploy it first")]
    #[strum(serialize = "eip6492_factory_not_allowed")]
    FactoryNotAllowed,
    #[error("the wallet needs more gas to check a signature than is allowed here")]
    #[strum(serialize = "wallet_gas_limit_exceeded")]
    WalletGas,
    #[error("the nonce is used or cancelled; sign with a new one")]
    #[strum(serialize = "invalid_exact_evm_nonce_already_used")]
    NonceUsed,
    #[error("this payment was taken already, by another request")]
    #[strum(serialize = "duplicate_settlement")]
    Duplicate,
    #[error("the payer's balance, less its payments in flight, does not cover the amount")]
    #[strum(serialize = "insufficient_funds")]
    InsufficientFunds,
    #[error("the token has frozen the payer's account")]
    #[strum(serialize = "payer_frozen")]
    PayerFrozen,
    #[error("the token has frozen the recipient's account")]
    #[strum(serialize = "recipient_frozen")]
    RecipientFrozen,
    #[error("the token is paused; try again when it resumes")]
    #[strum(serialize = "token_paused")]
    TokenPaused,
    #[error("the token refuses this transfer")]
    #[strum(serialize = "invalid_exact_evm_transaction_simulation_failed")]
    Simulation,
    #[error("the transfer was in a block, and moved no money")]
    #[strum(serialize = "invalid_exact_evm_transaction_failed")]
    Reverted,
    #[error("the payment was not sent and nothing was charged; make a new one")]
    #[strum(serialize = "settlement_not_sent")]
    NotSent,
}

impl Refusal {
    /// The stable code, which `parse` reads back.
    pub fn code(self) -> &'static str {
        self.into()
    }
}
