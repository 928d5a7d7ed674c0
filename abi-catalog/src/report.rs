//! What callers are told. Each amount is a decimal string of whole units, and under `_atomic` one of
//! atomic units. Times are Unix seconds.

#![allow(missing_docs, reason = "most fields are the API's own names")]

use std::collections::BTreeMap;

use abi_core::Amount;
use abi_x402::wire::{PaymentRequirements, SettlementView};
use serde_json::{Value, value::RawValue};

use crate::{
    FEE_BASIS_POINTS, Split,
    health::{Day, Scan, Status},
    intent::Mode,
    listing::{Category, Listing, Price},
    score::{self, Component},
};

abi_core::answers! {
    /// One listing.
    pub struct Resource {
        pub resource_id: String,
        /// Empty until someone claims a listing that the bazaar extension made.
        pub provider_id: String,
        pub name: String,
        pub description: Option<String>,
        pub category: Category,
        pub tags: Vec<String>,
        pub endpoint: String,
        pub method: String,
        pub documentation_url: Option<String>,
        pub pricing: Pricing,
        pub payout_address: Option<String>,
        /// Whether its provider controls its origin.
        pub verified: bool,
        pub purchasable: bool,
        pub not_purchasable_because: Option<String>,
        pub status: Status,
        /// What the last scan found that should be fixed.
        pub problem: Option<String>,
        pub x402_score: Option<u8>,
        pub uptime_30d: Option<f64>,
        pub uptime_observations: u32,
        pub latency_p50_ms: Option<u32>,
        pub last_scan_at: Option<u64>,
        pub created_at: u64,
        pub analytics: Analytics,
    }

    /// The seller's price, the fee on top of it, and their sum.
    #[cfg_attr(feature = "openapi", schema(as = ResourcePricing))]
    pub struct Pricing {
        /// `per_call` or `free`.
        pub model: String,
        pub asset: Option<String>,
        pub network: Option<String>,
        pub seller_price: String,
        pub seller_price_atomic: String,
        pub marketplace_fee: String,
        pub marketplace_fee_atomic: String,
        pub total_price: String,
        pub total_price_atomic: String,
        pub fee_bps: u16,
    }

    /// What has been bought through this marketplace.
    pub struct Analytics {
        pub transactions: u64,
    }

    /// One listing, with all that is known of it.
    pub struct ResourceDetail {
        #[serde(flatten)]
        pub resource: Resource,
        /// `request_schema`, `response_schema`, `example_request` and `example_response`, if it has them.
        #[cfg_attr(feature = "openapi", schema(value_type = Object))]
        pub details: Value,
        /// The last 20, newest first.
        pub scans: Vec<Scan>,
        /// The last 30 days, newest first.
        pub scan_days: Vec<Day>,
        /// To its provider: what to serve in order to verify its origin.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub verification: Option<VerificationHint>,
        /// Only if this request made its provider. It cannot be had again.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub api_key: Option<String>,
    }

    /// What a provider serves to show that an origin is its own.
    pub struct VerificationHint {
        pub path: String,
        pub token: String,
    }

    /// Some listings.
    pub struct ResourcePage {
        pub resources: Vec<Resource>,
        pub pagination: Pagination,
    }

    /// Which of how many. A search counts only its candidates.
    pub struct Pagination {
        pub limit: usize,
        pub offset: usize,
        pub total: usize,
        pub has_more: bool,
    }

    /// A score, and what it is made of.
    pub struct Score {
        pub resource_id: String,
        pub score: Option<u8>,
        pub label: String,
        pub observations: u32,
        pub min_observations: u32,
        pub components: Vec<Component>,
    }

    /// How many listings a category has.
    pub struct CategoryCount {
        pub category: Category,
        pub count: u64,
    }

    /// Someone who lists endpoints.
    pub struct Provider {
        pub provider_id: String,
        pub name: String,
        pub created_at: u64,
        pub verification: VerificationHint,
        /// Up to 100, oldest first.
        pub resources: Vec<Resource>,
        /// Give it as `after` for the next of them.
        pub next: Option<String>,
        /// Only when it has just been made.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub api_key: Option<String>,
    }

    /// What a verification did.
    pub struct Verified {
        pub provider_id: String,
        pub verified: bool,
        pub origins: Vec<String>,
        /// How many listings of others are now this provider's.
        pub taken_over: usize,
        /// What went wrong at any other of its origins.
        pub failures: Vec<String>,
    }

    /// The catalog's size, and what the ledger has booked.
    pub struct MarketStats {
        pub resources: u64,
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
        pub by_status: BTreeMap<Status, u64>,
        /// Everyone who holds a key.
        pub accounts: u64,
        pub volumes: Vec<Volume>,
    }

    /// What has been settled here in one currency. A seller's own payment in an execution is not.
    pub struct Volume {
        pub asset: String,
        pub network: String,
        pub purchases: u64,
        pub fees_paid: u64,
        pub seller_volume: String,
        pub seller_volume_atomic: String,
        /// Less those that went back.
        pub fee_volume: String,
        pub fee_volume_atomic: String,
    }

    /// The terms of the best resource. Nothing has been charged.
    pub struct RouteQuote {
        pub intent_id: String,
        pub expires_at: u64,
        pub resource: Resource,
        pub pricing: Pricing,
        /// `extra.legs.seller` and `extra.legs.fee` each have `payTo`, `amount` and `nonce`.
        pub payment_requirements: PaymentRequirements,
        /// Whether execute can be used. If not, only a purchase can.
        pub executable: bool,
        pub note: String,
        pub alternatives: Vec<Resource>,
    }

    /// What has become of an intent.
    pub struct IntentState {
        pub intent_id: String,
        pub resource_id: String,
        /// `quoted`, `expired`, `pending`, `settled`, `failed`, or in an execution `fee_paid` and `delivered`.
        pub status: String,
        pub mode: Option<Mode>,
        pub payer: Option<String>,
        pub pricing: Pricing,
        /// `seller`, `fee` and `refund`, as far as they exist.
        pub legs: BTreeMap<String, SettlementView>,
        /// Whether the fee must still go back.
        pub refund_owed: bool,
        /// Whether an earlier request with this `Idempotency-Key` made the payment.
        pub idempotent_replay: bool,
    }

    /// A call that reached its seller.
    pub struct Routed {
        pub resource_id: String,
        /// Whether the seller answered with a success. Until it has, the fee stays good.
        pub delivered: bool,
        pub response: SellerResponse,
        /// Null for a free resource.
        pub receipt: Option<IntentState>,
    }

    /// What a seller answered.
    pub struct SellerResponse {
        pub status: u16,
        pub headers: BTreeMap<String, String>,
        /// JSON as it is, and anything else as a string.
        #[cfg_attr(feature = "openapi", schema(value_type = Value))]
        pub body: Box<RawValue>,
        /// `json`, `text` or `base64`.
        pub body_encoding: String,
        pub latency_ms: u64,
    }
}

impl Pricing {
    pub(crate) fn of(price: Option<&Price>) -> Self {
        let (amount, decimals) =
            price.map_or((Amount::ZERO, 0), |it| (it.amount, it.currency.decimals));
        let named = price.map(|it| (&*it.currency.name, it.currency.network.as_str()));
        Self::new(amount, decimals, named)
    }

    pub(crate) fn new(price: Amount, decimals: u8, currency: Option<(&str, &str)>) -> Self {
        let Split { seller, fee, total } = Split::of(price);
        Self {
            model: if currency.is_some() { "per_call" } else { "free" }.into(),
            asset: currency.map(|(name, _)| name.into()),
            network: currency.map(|(_, network)| network.into()),
            seller_price: seller.to_fixed(decimals),
            seller_price_atomic: seller.into(),
            marketplace_fee: fee.to_fixed(decimals),
            marketplace_fee_atomic: fee.into(),
            total_price: total.to_fixed(decimals),
            total_price_atomic: total.into(),
            fee_bps: FEE_BASIS_POINTS,
        }
    }
}

impl Resource {
    /// `obstacle` is the listing's own, or else this server's.
    pub(crate) fn of(listing: Listing, obstacle: Option<&str>, transactions: u64) -> Self {
        let health = &listing.health;
        let difference =
            health.live.as_ref().zip(listing.price.as_ref()).and_then(|(live, price)| {
                let is_same = !listing.has_stale_price()
                    && (listing.has_live_recipient() || listing.payout_address.is_none());
                let (amount, name) =
                    (live.amount.to_decimal(price.currency.decimals), &price.currency.name);
                (!is_same).then(|| {
                    format!(
                        "its 402 asks {amount} {name} for {}; make the listing say the same",
                        live.pay_to
                    )
                })
            });
        Self {
            resource_id: listing.id.into(),
            provider_id: listing.provider.map(Into::into).unwrap_or_default(),
            pricing: Pricing::of(listing.price.as_ref()),
            endpoint: listing.public_url(),
            verified: listing.is_verified,
            purchasable: obstacle.is_none(),
            not_purchasable_because: obstacle.map(Into::into),
            status: listing.status(),
            problem: health.problem.clone().or(difference),
            x402_score: score::of(&listing),
            uptime_30d: health.uptime(),
            uptime_observations: health.scans,
            latency_p50_ms: health.latency_p50_ms,
            last_scan_at: health.last.as_ref().map(|scan| scan.at),
            created_at: listing.created_at.seconds(),
            analytics: Analytics { transactions },
            name: listing.name,
            description: listing.description,
            category: listing.category,
            tags: listing.tags,

            method: listing.method,
            documentation_url: listing.documentation_url,
            payout_address: listing.payout_address,
        }
    }
}
