//! What callers send. Unknown fields are ignored.

use std::collections::BTreeMap;

use abi_x402::wire::ExactPayload;
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// An endpoint to list. In an edit, what is left out stays as it is, and the endpoint cannot change.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Submission {
    /// Up to 120 characters.
    pub name: Option<String>,
    /// Up to 4,000 characters.
    pub description: Option<String>,
    /// One of those of `/api/v1/categories`.
    pub category: Option<String>,
    /// Up to 12, of up to 40 characters.
    pub tags: Option<Vec<String>>,
    /// A public http(s) URL.
    pub endpoint_url: Option<String>,
    /// By default POST.
    pub http_method: Option<String>,
    /// Whole units as a decimal string, unless it is free.
    pub price: Option<String>,
    /// Such as `USDC`, or `NONE` if it is free.
    pub asset: Option<String>,
    /// Where the provider is paid. Without it, the listing cannot be bought.
    pub payout_address: Option<String>,
    /// Without a key, this makes a new provider.
    pub provider_name: Option<String>,
    /// An http(s) URL.
    pub documentation_url: Option<String>,
    /// Up to 16 KiB, like each of the next three.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub request_schema: Option<Value>,
    /// What it answers.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub response_schema: Option<Value>,
    /// The scanner sends it as the body.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub example_request: Option<Value>,
    /// What that would give.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub example_response: Option<Value>,
}

/// What is wanted of a resource, in a list, a search or a quote.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema, utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Wanted {
    /// What should be done, in words. A query may call it `q`.
    pub capability: Option<String>,
    /// Only this category.
    pub category: Option<String>,
    /// Only this currency.
    pub asset: Option<String>,
    /// Only this CAIP-2 network.
    pub network: Option<String>,
    /// The most to pay with the fee, as a decimal string.
    pub max_price: Option<String>,
    /// Only those with at least this score.
    pub min_score: Option<u8>,
    /// Only those whose median latency is known, and at most this.
    pub max_latency_ms: Option<u32>,
    /// Only those whose last scan worked. A query calls it `online`. In a quote it is the default.
    pub online_only: Option<bool>,
    /// `score`, `price`, `newest` or `latency`. By default a search goes by relevance, and the rest by score.
    pub sort: Option<String>,
    /// By default 25, and at most 100. In a quote, 5 and 10.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: Option<usize>,
    /// In a quote: only this resource.
    pub resource_id: Option<String>,
    /// In a quote: only resources whose own 402 has their listing's terms, as execute needs.
    pub executable_only: Option<bool>,
}

/// Both legs of an intent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Purchase {
    /// From the quote.
    pub intent_id: String,
    /// The proof.
    pub payment: SplitPayment,
}

/// The payload of `exact-split`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct SplitPayment {
    /// `seller` and `fee`.
    #[serde(default)]
    pub legs: BTreeMap<String, ExactPayload>,
}

/// A call to pass through to a seller.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = RoutedCall))]
pub struct Call {
    /// From the quote, for a resource that has a price.
    pub intent_id: Option<String>,
    /// For one that is free.
    pub resource_id: Option<String>,
    /// The quote's fee leg, signed. Once it is paid, it may be left out.
    pub fee_payment: Option<ExactPayload>,
    /// The value of the seller's own payment header.
    pub seller_payment: Option<String>,
    /// JSON, or text if `content-type` is another. For GET and HEAD, an object of query parameters.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub body: Option<Box<RawValue>>,
    /// Only `accept`, `accept-language`, `content-type`, `idempotency-key` and `x-request-id` cross.
    pub headers: Option<BTreeMap<String, String>>,
    /// By default 30,000, and at most 60,000.
    pub timeout_ms: Option<u64>,
}

/// Which resources to list in the bazaar's format.
#[derive(Debug, Clone, Default)]
pub struct Discovery {
    /// Words to search for.
    pub query: Option<String>,
    /// Only `http` matches any.
    pub kind: Option<String>,
    /// Only `exact` matches any.
    pub scheme: Option<String>,
    /// Only this recipient.
    pub pay_to: Option<String>,
    /// Only this network.
    pub network: Option<String>,
    /// Only `bazaar` matches any.
    pub extensions: Option<String>,
    /// By default 20, and at most 100.
    pub limit: Option<usize>,
    /// How many to skip.
    pub offset: Option<usize>,
}
