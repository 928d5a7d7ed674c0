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
    #[cfg_attr(feature = "openapi", schema(min_length = 1, max_length = 120))]
    pub name: Option<String>,
    /// Up to 4,000 characters.
    #[cfg_attr(feature = "openapi", schema(max_length = 4000))]
    pub description: Option<String>,
    /// One of those of `/api/v1/categories`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::listing::Category>))]
    pub category: Option<String>,
    /// Up to 12, of up to 40 characters.
    #[cfg_attr(feature = "openapi", schema(max_items = 12))]
    pub tags: Option<Vec<String>>,
    /// A public http(s) URL.
    #[cfg_attr(feature = "openapi", schema(max_length = 2000, pattern = "^https?://"))]
    pub endpoint_url: Option<String>,
    /// By default POST.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<choices::HttpMethod>))]
    pub http_method: Option<String>,
    /// Whole units as a decimal string, unless it is free.
    #[cfg_attr(feature = "openapi", schema(pattern = "^[0-9]+([.][0-9]+)?$"))]
    pub price: Option<String>,
    /// Such as `USDC`, or `NONE` if it is free.
    pub asset: Option<String>,
    /// Where the provider is paid. Without it, the listing cannot be bought.
    pub payout_address: Option<String>,
    /// Without a key, this makes a new provider.
    pub provider_name: Option<String>,
    /// An http(s) URL.
    #[cfg_attr(feature = "openapi", schema(max_length = 2000, pattern = "^https?://"))]
    pub documentation_url: Option<String>,
    /// Up to 16 KiB, like each of the next three.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub request_schema: Option<Value>,
    /// What it answers.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub response_schema: Option<Value>,
    /// The scanner sends it as the body.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub example_request: Option<Value>,
    /// What that would give.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Value>))]
    pub example_response: Option<Value>,
}

/// What is wanted of a resource, in a list, a search or a quote.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = QuoteRequest))]
pub struct Wanted {
    /// What should be done, in words. A query may call it `q`.
    pub capability: Option<String>,
    /// Only this category.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<crate::listing::Category>))]
    pub category: Option<String>,
    /// Only this currency.
    pub asset: Option<String>,
    /// Only this CAIP-2 network.
    pub network: Option<String>,
    /// The most to pay with the fee, as a decimal string.
    #[cfg_attr(feature = "openapi", schema(pattern = "^[0-9]+([.][0-9]+)?$"))]
    pub max_price: Option<String>,
    /// Only those with at least this score.
    #[cfg_attr(feature = "openapi", schema(maximum = 100))]
    pub min_score: Option<u8>,
    /// Only those whose median latency is known, and at most this.
    #[cfg_attr(feature = "openapi", schema(format = Int64, maximum = 4_294_967_295u32))]
    pub max_latency_ms: Option<u32>,
    /// Only those whose last scan worked. A query calls it `online`. In a quote it is the default.
    pub online_only: Option<bool>,
    /// `score`, `price`, `newest` or `latency`. By default a search goes by relevance, and the rest by score.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<choices::Sort>))]
    pub sort: Option<String>,
    /// By default 25, and at most 100. In a quote, 5 and 10.
    #[cfg_attr(feature = "openapi", schema(minimum = 1))]
    pub limit: Option<usize>,
    /// How many to skip.
    #[cfg_attr(feature = "openapi", schema(maximum = 100_000))]
    pub offset: Option<usize>,
    /// In a quote: only this resource.
    #[cfg_attr(feature = "openapi", schema(pattern = "^res_[0-9a-f]{32}$"))]
    pub resource_id: Option<String>,
    /// In a quote: only resources whose own 402 has their listing's terms, as execute needs.
    pub executable_only: Option<bool>,
}

/// Both legs of an intent.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Purchase {
    /// From the quote.
    #[cfg_attr(feature = "openapi", schema(pattern = "^int_[0-9a-f]{32}$"))]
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
    #[cfg_attr(feature = "openapi", schema(pattern = "^int_[0-9a-f]{32}$"))]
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
    #[cfg_attr(feature = "openapi", schema(minimum = 1, maximum = 60_000))]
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

/// What some of those strings may be, for the OpenAPI document.
#[cfg(feature = "openapi")]
#[allow(dead_code, missing_docs, reason = "only their schemas are used")]
#[doc(hidden)]
pub mod choices {
    use utoipa::ToSchema;

    #[derive(ToSchema)]
    #[schema(rename_all = "UPPERCASE")]
    pub(super) enum HttpMethod {
        Get,
        Post,
        Put,
        Patch,
        Delete,
        Head,
    }

    /// An order of resources.
    #[derive(Debug, ToSchema)]
    #[schema(rename_all = "lowercase")]
    pub enum Sort {
        Score,
        Price,
        Newest,
        Latency,
    }
}
