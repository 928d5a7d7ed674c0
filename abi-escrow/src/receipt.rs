//! Receipts: pure ML-DSA-65 (FIPS 204), with an empty context, over canonical JSON.
//!
//! ```
//! use abi_escrow::receipt::{PublicKey, Receipt, ReceiptError, SignedReceipt};
//!
//! /// `key` is base64 from `/.well-known/x402-marketplace`, which was kept beforehand.
//! fn check(file: &[u8], key: &str) -> Result<Receipt, ReceiptError> {
//!     SignedReceipt::from_json(file)?.verify(&key.parse::<PublicKey>()?)
//! }
//! ```

use std::{fmt, str::FromStr};

use abi_core::{Account, Amount, B256, Bytes, Network, Timestamp, json, members::MemberId};
use base64::prelude::{BASE64_STANDARD, Engine};
use fips204::{
    ml_dsa_65,
    traits::{KeyGen, SerDes, Signer, Verifier},
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::job::{Job, JobId, Payout, State};

/// The number of ML-DSA-65 among signature schemes.
pub const SCHEME: u32 = 4099;
const TYPE: &str = "abi.job-receipt";
const VERSION: u32 = 1;

/// What is signed. Amounts are in atomic units.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub struct Receipt {
    /// `abi.job-receipt`.
    #[serde(rename = "type")]
    pub kind: String,
    pub version: u32,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub job_id: JobId,
    /// Settled, or split.
    pub state: State,
    pub capability: String,
    pub verification_mode: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub buyer_id: MemberId,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub worker_id: MemberId,
    /// Bare hex. Only the operator can pay for a job that has no output.
    pub output_sha256: Option<String>,
    /// Unix milliseconds.
    #[cfg_attr(feature = "openapi", schema(value_type = u64))]
    pub decided_at: Timestamp,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub network: Network,
    pub asset: String,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub asset_address: Account,
    pub decimals: u8,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub budget_atomic: Amount,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub fee_atomic: Amount,
    pub funding: Leg,
    pub payout: Leg,
    pub refund: Option<Leg>,
}

/// One transfer. A transaction may carry many, which their nonces tell apart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = ReceiptLeg))]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub struct Leg {
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub from: Account,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub to: Account,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub amount_atomic: Amount,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub nonce: B256,
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub transaction: B256,
}

impl Receipt {
    /// `None` unless the job is settled or split.
    pub fn of(job: &Job) -> Option<Self> {
        let state = Some(job.state()).filter(|it| matches!(it, State::Settled | State::Split))?;
        let (terms, deposit) = (&job.terms, job.backing()?);
        let (asset, escrow) = (&terms.currency.asset, terms.currency.escrow);
        let leg = |it: &Payout| {
            let (to, transaction) = (it.to?, it.standing.transaction()?);
            Some(Leg {
                from: escrow,
                to,
                amount_atomic: it.share.amount,
                nonce: it.nonce,
                transaction,
            })
        };
        Some(Self {
            kind: TYPE.into(),
            version: VERSION,
            job_id: job.id,
            state,
            capability: terms.capability.clone(),
            verification_mode: <&str>::from(&terms.verification).into(),
            buyer_id: terms.buyer,
            worker_id: job.worker()?,
            output_sha256: job.progress.submission.as_ref().map(|it| format!("{:x}", it.sha256)),
            decided_at: job.progress.outcome?.1,
            network: asset.network.clone(),
            asset: terms.currency.name.clone(),
            asset_address: asset.address,
            decimals: asset.decimals,
            budget_atomic: terms.budget,
            fee_atomic: terms
                .budget
                .saturating_sub(deposit.payouts.iter().map(|it| it.share.amount).sum()),
            funding: Leg {
                from: deposit.payer,
                to: escrow,
                amount_atomic: terms.budget,
                nonce: deposit.nonce,
                transaction: deposit.standing.transaction()?,
            },
            payout: leg(deposit.payouts.first()?)?,
            refund: deposit.payouts.get(1).and_then(leg),
        })
    }
}

/// A receipt as it is handed out.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct SignedReceipt {
    /// What `signed_bytes` says.
    #[cfg_attr(feature = "openapi", schema(value_type = Receipt))]
    pub receipt: Box<RawValue>,
    /// Its canonical JSON, in base64.
    pub signed_bytes: String,
    /// In base64.
    pub signature: String,
    /// The signer's, in base64. Anyone can put a key here, so check against one that you trust.
    pub public_key: String,
    /// 4099, which is ML-DSA-65.
    pub scheme: u32,
}

/// Why a receipt proves nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiptError {
    /// It cannot be read.
    #[error("it is not a signed job receipt: {0}")]
    Malformed(String),
    /// The trusted key cannot be read.
    #[error("the key is not an ML-DSA-65 public key: 1,952 bytes, in base64")]
    Key,
    /// The signature fails.
    #[error("that key did not sign these bytes")]
    Signature,
    /// The readable part is not what was signed.
    #[error("its `receipt` is not what `signed_bytes` says")]
    Altered,
}

fn malformed(cause: impl fmt::Display) -> ReceiptError {
    ReceiptError::Malformed(cause.to_string())
}

impl SignedReceipt {
    /// Reads one, and checks nothing.
    pub fn from_json(json: &[u8]) -> Result<Self, ReceiptError> {
        serde_json::from_str(&json::canonical(json).map_err(malformed)?).map_err(malformed)
    }

    /// What `trusted` has signed. The receipt's own `public_key` plays no part.
    pub fn verify(&self, trusted: &PublicKey) -> Result<Receipt, ReceiptError> {
        if self.scheme != SCHEME {
            return Err(malformed(format!("its scheme is not {SCHEME}")));
        }
        let signed = BASE64_STANDARD.decode(&self.signed_bytes).map_err(malformed)?;
        let signature = BASE64_STANDARD.decode(&self.signature).map_err(malformed)?;
        let signature = signature.try_into().map_err(|_| ReceiptError::Signature)?;
        if !trusted.0.verify(&signed, &signature, &[]) {
            return Err(ReceiptError::Signature);
        }
        if json::canonical(self.receipt.get().as_bytes()).map_err(malformed)?.as_bytes() != signed {
            return Err(ReceiptError::Altered);
        }
        let receipt: Receipt = serde_json::from_slice(&signed).map_err(malformed)?;
        let is_known = (&*receipt.kind, receipt.version) == (TYPE, VERSION);
        is_known.then_some(receipt).ok_or_else(|| malformed("its type or version is unknown"))
    }
}

/// A key that receipts are checked against. As text it is base64.
pub struct PublicKey(Box<ml_dsa_65::PublicKey>);

impl FromStr for PublicKey {
    type Err = ReceiptError;

    /// Ignores whitespace.
    fn from_str(text: &str) -> Result<Self, ReceiptError> {
        let bytes = BASE64_STANDARD.decode(String::from_iter(text.split_whitespace())).ok();
        let key =
            bytes.and_then(|it| ml_dsa_65::PublicKey::try_from_bytes(it.try_into().ok()?).ok());
        key.map(|key| Self(key.into())).ok_or(ReceiptError::Key)
    }
}

/// Signs receipts. It is never shown.
pub struct ReceiptKey {
    secret: Box<ml_dsa_65::PrivateKey>,
    public: Bytes,
}

impl ReceiptKey {
    /// The key of a secret seed. Do not derive that from an EVM key, which a quantum computer would reveal.
    pub fn from_seed(seed: B256) -> Self {
        let (public, secret) = ml_dsa_65::KG::keygen_from_seed(&seed.0);
        Self { secret: secret.into(), public: public.into_bytes().into() }
    }

    /// The public key's 1,952 bytes.
    pub fn public(&self) -> &Bytes {
        &self.public
    }

    /// Signs deterministically, so that every replica gives the same bytes and none has to store them.
    pub fn sign(&self, receipt: &Receipt) -> SignedReceipt {
        let json = serde_json::to_vec(receipt).expect("a receipt has string keys");
        let json = json::canonical(&json).expect("a receipt is flat, and repeats no key");
        let signature = self.secret.try_sign_with_seed(&[0; 32], json.as_bytes(), &[]);
        SignedReceipt {
            signed_bytes: BASE64_STANDARD.encode(&json),
            signature: BASE64_STANDARD.encode(signature.expect("the context is empty")),
            public_key: BASE64_STANDARD.encode(&self.public),
            receipt: RawValue::from_string(json).expect("it is JSON"),
            scheme: SCHEME,
        }
    }
}
