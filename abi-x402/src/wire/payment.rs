//! A payment, what it should have been, and how the two become a [`Transfer`].

use abi_core::{Account, Address, Amount, B256, Bytes, Network, Refusal, Transfer};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{EXACT, Object, parse_network};

const MAX_SIGNATURE_BYTES: usize = 8 * 1024;

/// The body of `/verify` and `/settle`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct FacilitatorRequest {
    /// 1 or 2, as in the payload.
    pub x402_version: Option<u64>,
    /// What the buyer sent.
    pub payment_payload: PaymentPayload,
    /// What the seller asks for.
    pub payment_requirements: PaymentRequirements,
}

/// One way to pay.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct PaymentRequirements {
    /// `exact`.
    pub scheme: String,
    /// A CAIP-2 id, or in version 1 a name.
    pub network: String,
    /// The price in atomic units. Version 2 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<String>,
    /// The price in atomic units. Version 1 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_amount_required: Option<String>,
    /// The token's address.
    pub asset: String,
    /// The recipient's address.
    pub pay_to: String,
    /// How long the buyer's authorization should stay valid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_timeout_seconds: Option<u64>,
    /// The URL that is for sale. Version 1 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// What that is. Version 1 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The media type of its answer. Version 1 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    /// At least `name` and `version` of the token's EIP-712 domain.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub extra: Option<Object>,
}

/// What a buyer sends.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct PaymentPayload {
    /// 1 or 2.
    pub x402_version: u64,
    /// `exact`. Version 1 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheme: Option<String>,
    /// The network's name. Version 1 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// The offer that the buyer chose. Version 2 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<PaymentRequirements>,
    /// The signed authorization.
    pub payload: ExactPayload,
    /// The challenge's `resource`, echoed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub resource: Option<Box<RawValue>>,
    /// The challenge's `extensions`, echoed and perhaps filled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub extensions: Option<Box<RawValue>>,
}

/// The payload of the `exact` scheme. Those of other schemes lack these fields.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ExactPayload {
    /// Hex, at most 8 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// What was signed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization: Option<Authorization>,
    /// On Animica, in place of the others: the signed transaction, as hex of at most 8 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_transaction: Option<String>,
}

/// An EIP-3009 `TransferWithAuthorization`.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// The payer's address.
    pub from: String,
    /// The recipient's address.
    pub to: String,
    /// Atomic units, in decimal.
    pub value: String,
    /// Unix seconds, in decimal.
    pub valid_after: String,
    /// Unix seconds, in decimal.
    pub valid_before: String,
    /// 32 bytes of hex.
    pub nonce: String,
}

fn field<T: std::str::FromStr>(text: &str, refusal: Refusal) -> Result<T, Refusal> {
    text.trim().parse().map_err(|_| refusal)
}

fn address(text: &str, refusal: Refusal) -> Result<Account, Refusal> {
    field::<Address>(text, refusal).map(Account::from)
}

impl FacilitatorRequest {
    /// The transfer that the buyer signed, if it is what the seller asks for. Neither the
    /// signature nor the chain is consulted.
    pub fn transfer(&self) -> Result<Transfer, Refusal> {
        let (payment, asked) = (&self.payment_payload, &self.payment_requirements);
        if self.x402_version.is_some_and(|version| version != payment.x402_version) {
            return Err(Refusal::Version);
        }
        let network = payment.network()?;
        let method = asked.extra_text("assetTransferMethod");
        if asked.scheme != EXACT || method.is_some_and(|method| method != "eip3009") {
            return Err(Refusal::Scheme);
        }
        if network != parse_network(&asked.network) {
            return Err(Refusal::NetworkMismatch);
        }
        let pay_to = address(&asked.pay_to, Refusal::Requirements)?;
        let amount = asked.amount()?;
        if amount == Amount::ZERO || pay_to == Address::ZERO.into() {
            return Err(Refusal::Requirements);
        }
        let transfer = payment.transfer(network, address(&asked.asset, Refusal::Requirements)?)?;
        if transfer.to != pay_to {
            Err(Refusal::RecipientMismatch)
        } else if transfer.amount != amount {
            Err(Refusal::AmountMismatch)
        } else {
            Ok(transfer)
        }
    }

    /// Who claims to pay, if that is an address at all.
    pub fn payer(&self) -> Option<Account> {
        address(&self.payment_payload.payload.authorization.as_ref()?.from, Refusal::Payload).ok()
    }
}

impl PaymentRequirements {
    /// The price, under either version's name for it.
    pub fn amount(&self) -> Result<Amount, Refusal> {
        let mut given = [&self.amount, &self.max_amount_required].into_iter().flatten();
        match (given.next(), given.next()) {
            (Some(amount), other) if other.is_none_or(|other| other == amount) => {
                field(amount, Refusal::Requirements)
            }
            _ => Err(Refusal::Requirements),
        }
    }

    /// The string that `extra` holds under `key`.
    pub fn extra_text(&self, key: &str) -> Option<&str> {
        self.extra.as_ref()?.get(key)?.as_str()
    }
}

impl PaymentPayload {
    /// The network that the buyer pays on, if the version and the scheme are supported.
    pub fn network(&self) -> Result<Network, Refusal> {
        let (scheme, network) = match (self.x402_version, self) {
            (1 | 2, Self { accepted: Some(accepted), .. }) => (&accepted.scheme, &accepted.network),
            (1 | 2, Self { scheme: Some(scheme), network: Some(network), .. }) => (scheme, network),
            (1 | 2, _) => return Err(Refusal::Payload),
            _ => return Err(Refusal::Version),
        };
        if scheme == EXACT { Ok(parse_network(network)) } else { Err(Refusal::Scheme) }
    }

    /// What the buyer signed, if it was for that asset.
    pub fn transfer(&self, network: Network, asset: Account) -> Result<Transfer, Refusal> {
        self.payload.transfer(network, asset)
    }
}

impl ExactPayload {
    /// The bytes of its `rawTransaction`.
    pub(crate) fn transaction(&self) -> Result<Bytes, Refusal> {
        let raw = self.raw_transaction.as_deref().unwrap_or_default().to_ascii_lowercase();
        let raw = field::<Bytes>(&raw, Refusal::Transaction)?;
        (raw.len() <= MAX_SIGNATURE_BYTES).then_some(raw).ok_or(Refusal::Transaction)
    }

    /// What the buyer signed, if it was for that asset.
    pub fn transfer(&self, network: Network, asset: Account) -> Result<Transfer, Refusal> {
        const BAD: Refusal = Refusal::Payload;
        let Self { signature: Some(signature), authorization: Some(signed), .. } = self else {
            return Err(BAD);
        };
        let signature: Bytes = field(signature, BAD)?;
        if signature.len() > MAX_SIGNATURE_BYTES {
            return Err(BAD);
        }
        Ok(Transfer {
            network,
            asset,
            from: address(&signed.from, BAD)?,
            to: address(&signed.to, BAD)?,
            amount: field(&signed.value, BAD)?,
            valid_after: field::<Amount>(&signed.valid_after, BAD)?.0,
            valid_before: field::<Amount>(&signed.valid_before, BAD)?.0,
            nonce: field::<B256>(&signed.nonce, BAD)?,
            signature,
        })
    }
}

impl From<&Transfer> for ExactPayload {
    fn from(transfer: &Transfer) -> Self {
        let signed = Some(transfer.signature.to_string());
        if transfer.network.is_animica() {
            return Self { raw_transaction: signed, ..Self::default() };
        }
        let authorization = Authorization {
            from: transfer.from.to_string(),
            to: transfer.to.to_string(),
            value: transfer.amount.to_string(),
            valid_after: transfer.valid_after.to_string(),
            valid_before: transfer.valid_before.to_string(),
            nonce: transfer.nonce.to_string(),
        };
        Self { signature: signed, authorization: Some(authorization), raw_transaction: None }
    }
}
