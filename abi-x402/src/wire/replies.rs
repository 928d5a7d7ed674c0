//! What a facilitator answers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Object;
use crate::settlement::{Settlement, Status};

/// The `errorReason` of a payment whose outcome is not known yet. Repeat the same call.
pub const PENDING: &str = "settlement_pending";

/// The answer of `/verify`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct VerifyResponse {
    /// Whether `/settle` would succeed now.
    pub is_valid: bool,
    /// Why not, as a stable code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid_reason: Option<String>,
    /// Why not, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid_message: Option<String>,
    /// The payer's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payer: Option<String>,
    /// `available`: the payer's balance in atomic units, less its other payments in flight.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub extra: Option<Object>,
}

/// The answer of `/settle`, and the receipt that a seller passes on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct SettleResponse {
    /// Whether the chain proves the payment, and this caller is the one to be told.
    pub success: bool,
    /// Why not, as a stable code. `settlement_pending` is not a failure: repeat the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    /// Why not, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// The transaction's hash, or an empty string. One transaction may carry many payments.
    #[serde(default)]
    pub transaction: String,
    /// The network, as the request named it.
    #[serde(default)]
    pub network: String,
    /// The payer's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payer: Option<String>,
    /// What was paid, in atomic units.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// `conclusive: true` on a refusal that also covers every earlier call for this payment.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub extra: Option<Object>,
}

impl SettleResponse {
    /// Whether the outcome is still open.
    pub fn is_pending(&self) -> bool {
        self.error_reason.as_deref() == Some(PENDING)
    }

    pub(crate) fn is_conclusive(&self) -> bool {
        self.extra.as_ref().and_then(|extra| extra.get("conclusive")) == Some(&true.into())
    }
}

impl From<&Settlement> for SettleResponse {
    fn from(settlement: &Settlement) -> Self {
        let (transfer, success) = (&settlement.transfer, settlement.booked);
        Self {
            success,
            error_reason: (!success)
                .then(|| settlement.reason.map_or(PENDING, |it| it.code()).into()),
            transaction: settlement.transaction.map(|hash| hash.to_string()).unwrap_or_default(),
            network: transfer.network.to_string(),
            payer: Some(transfer.from.into()),
            amount: success.then(|| transfer.amount.into()),
            ..Self::default()
        }
    }
}

/// The answer of `/supported`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Supported {
    /// One entry for each version and network.
    pub kinds: Vec<SupportedKind>,
    /// The extensions that the facilitator acts on.
    #[serde(default)]
    pub extensions: Vec<String>,
    /// The relayers' addresses, by CAIP-2 pattern.
    #[serde(default)]
    pub signers: BTreeMap<String, Vec<String>>,
}

/// One version on one network.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct SupportedKind {
    /// 1 or 2.
    pub x402_version: u64,
    /// `exact`.
    pub scheme: String,
    /// A CAIP-2 id, or in version 1 a name.
    pub network: String,
    /// `asset`, `name`, `version` and `decimals` of the first token, and `assets` with those of each.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub extra: Option<Object>,
}

/// What anyone may know about a payment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct SettlementView {
    /// `reserved`, `pending`, `settled`, `released` (never sent), `failed` or `reversed`.
    pub status: String,
    /// Whether it is settled beyond the reach of a reorg.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// Why it was released, failed or was reversed.
    pub reason: Option<String>,
    /// The transaction that paid it or, until one has, the last that carried it.
    pub transaction: Option<String>,
    /// The height of the block that proves it.
    pub block: Option<u64>,
    /// The CAIP-2 id of its network.
    pub network: String,
    /// The token's address.
    pub asset: String,
    /// The payer's address.
    pub payer: String,
    /// The recipient's address.
    pub pay_to: String,
    /// Atomic units.
    pub amount: String,
    /// The authorization's nonce.
    pub nonce: String,
    /// When it was accepted, in Unix seconds.
    pub accepted_at: u64,
}

impl From<&Settlement> for SettlementView {
    fn from(settlement: &Settlement) -> Self {
        let transfer = &settlement.transfer;
        let status = match settlement.status {
            Status::Queued | Status::Sent => "pending",
            Status::Final => "settled",
            status => status.into(),
        };
        Self {
            status: status.to_owned(),
            is_final: settlement.status == Status::Final,
            reason: settlement.reason.map(|reason| reason.code().to_owned()),
            transaction: settlement.transaction.map(|hash| hash.to_string()),
            block: settlement.block.map(|block| block.height),
            network: transfer.network.to_string(),
            asset: transfer.asset.to_string(),
            payer: transfer.from.to_string(),
            pay_to: transfer.to.to_string(),
            amount: transfer.amount.to_string(),
            nonce: transfer.nonce.to_string(),
            accepted_at: settlement.accepted_at.seconds(),
        }
    }
}
