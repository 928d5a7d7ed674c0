//! What a 402 says.

use serde::{Deserialize, Serialize};

use super::{Object, PaymentRequirements};

/// A seller's challenge: in the `PAYMENT-REQUIRED` header for version 2, in the body for version 1.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PaymentRequired {
    /// 1 or 2.
    pub x402_version: u64,
    /// Why the request was not served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The same, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What is for sale. Version 2 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// The ways to pay, any one of which will do.
    pub accepts: Vec<PaymentRequirements>,
    /// Declared extensions, which a client echoes. Version 2 only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extensions: Option<Object>,
}

/// What is for sale.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    /// Its URL, as buyers reach it.
    pub url: String,
    /// What it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The media type of its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
}
