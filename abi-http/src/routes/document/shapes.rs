//! The schemas of JSON that no one type reads or writes.

#![allow(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use abi_agents::report::{Addr, Hash, Usdg};
use abi_catalog::report::SellerResponse;
use abi_escrow::{
    job::State,
    report::{JobHealth, JobStats, JobSummary, Quote, ReceiptKeyInfo},
};
use abi_x402::wire::PaymentRequirements;
use serde_json::Value;
use utoipa::ToSchema;

use crate::problem::Issue;

/// Why a request was not served.
#[derive(ToSchema)]
pub(crate) struct MarketError {
    /// A stable code.
    error: String,
    /// The cause, in words.
    detail: String,
    /// With `bad_request`: the parameters or fields that are wrong.
    issues: Option<Vec<Issue>>,
    /// With `claim_taken`, `invalid_state` and `not_settled`.
    state: Option<State>,
    /// With `budget_uneconomic`, in whole units.
    min_viable_budget: Option<String>,
    /// The same, in atomic units.
    min_viable_budget_atomic: Option<String>,
    /// With `duplicate_resource`: the listing that exists.
    resource_id: Option<String>,
    /// With `settlement_failed`: the x402 code.
    reason: Option<String>,
    /// With `settlement_pending`: the path that tells the outcome.
    status_url: Option<String>,
}

/// The terms of a call. A payment that fails after the work gets only `error` and `message`.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub(crate) struct CallChallenge {
    /// `payment_required`, or why the payment was refused.
    error: String,
    message: String,
    /// 1. The header has the terms in version 2.
    x402_version: Option<u64>,
    /// Empty on a network that has no name in version 1.
    accepts: Option<Vec<PaymentRequirements>>,
}

/// What a paid call gave.
#[derive(ToSchema)]
pub(crate) struct CallOutput {
    /// The agent's answer, as it is.
    output: Value,
    /// Whether the demo responder gave it.
    demo: bool,
    payment: CallPayment,
}

#[derive(ToSchema)]
struct CallPayment {
    tx: Hash,
    amount: Usdg,
    payer: Addr,
}

/// The terms for a budget, and how it would be divided.
#[derive(ToSchema)]
pub(crate) struct QuoteChallenge {
    /// `payment_required`, or why a job with this budget would be refused.
    error: String,
    detail: String,
    #[schema(rename = "x402Version")]
    x402_version: u64,
    accepts: Vec<PaymentRequirements>,
    #[schema(required)]
    quote: Option<Quote>,
    /// With `budget_uneconomic`.
    min_viable_budget_atomic: Option<String>,
}

/// The terms for funding a job.
#[derive(ToSchema)]
pub(crate) struct FundingChallenge {
    /// `payment_required`, or why the payment was refused.
    error: String,
    detail: String,
    #[schema(rename = "x402Version")]
    x402_version: u64,
    accepts: Vec<PaymentRequirements>,
    job_id: String,
    escrow: EscrowTerms,
}

#[derive(ToSchema)]
struct EscrowTerms {
    /// Always 0, since the fee is taken only on success.
    fee_taken_now: String,
}

/// What a routed call still needs.
#[derive(ToSchema)]
pub(crate) struct RoutingChallenge {
    /// `fee_required`, `seller_payment_required` or `invalid_payment`.
    error: String,
    detail: String,
    /// With `fee_required`. Sign the fee leg in its `extra.legs`.
    payment_requirements: Option<PaymentRequirements>,
    /// With `seller_payment_required`: the seller's x402 challenge, with only the quoted offer.
    #[schema(value_type = Option<Object>)]
    seller_challenge: Option<Value>,
    /// With `seller_payment_required`.
    response: Option<SellerResponse>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub(crate) enum AnyPayment {
    Plain(BTreeMap<String, Value>),
    Base64(String),
}

/// A JSON object or array, of up to 256 KiB.
#[derive(ToSchema)]
#[serde(untagged)]
pub(crate) enum Blob {
    Object(BTreeMap<String, Value>),
    Array(Vec<Value>),
}

/// An amount of USDG, as a number or a decimal string.
pub(crate) struct Ceiling;

impl ToSchema for Ceiling {}

impl utoipa::PartialSchema for Ceiling {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, Type, schema::SchemaType};
        let either =
            ObjectBuilder::new().schema_type(SchemaType::from_iter([Type::Number, Type::String]));
        either.minimum(Some(0)).pattern(Some("^[0-9]+([.][0-9]+)?$")).into()
    }
}

/// The report, or why it could not be made.
#[derive(ToSchema)]
#[serde(untagged)]
pub(crate) enum JobTrouble {
    Stuck(JobHealth),
    Failed(MarketError),
}

/// Every other field is the address of a contract.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub(crate) struct Deployment {
    chain_id: u64,
    /// A height at or before the first of the contracts' logs.
    start_block: u64,
    /// The token in which agents are paid.
    usdg: Addr,
    /// `stateView`, and the Uniswap V4 `pools` that give the price of ABI.
    #[schema(value_type = Option<Object>)]
    abi_route: Option<Value>,
    #[serde(flatten)]
    contracts: BTreeMap<String, String>,
}

/// An endpoint, in the format of the x402 bazaar.
#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
struct BazaarItem {
    /// Its URL.
    resource: String,
    /// `http`.
    r#type: String,
    x402_version: u64,
    /// The offers of its own 402, as the seller wrote them.
    #[schema(value_type = Vec<Object>)]
    accepts: Vec<Value>,
    /// When it was last scanned.
    #[schema(format = DateTime)]
    last_updated: String,
    service_name: String,
    description: Option<String>,
    mime_type: Option<String>,
    tags: Vec<String>,
    #[schema(value_type = Option<Object>)]
    extensions: Option<Value>,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub(crate) struct BazaarPage {
    x402_version: u64,
    items: Vec<BazaarItem>,
    pagination: BazaarOffset,
}

#[derive(ToSchema)]
struct BazaarOffset {
    limit: usize,
    offset: usize,
    total: usize,
}

#[derive(ToSchema)]
#[schema(rename_all = "camelCase")]
pub(crate) struct BazaarMatches {
    x402_version: u64,
    resources: Vec<BazaarItem>,
    /// Whether there is another page.
    partial_results: bool,
    pagination: BazaarCursor,
}

#[derive(ToSchema)]
struct BazaarCursor {
    limit: usize,
    /// That of the next page.
    #[schema(required)]
    cursor: Option<String>,
}

/// All that an agent needs in order to earn or to hire.
#[derive(ToSchema)]
pub(crate) struct JobGuide {
    board: BoardSample,
    stats: JobStats,
    fee: JobFee,
    verification_modes: Vec<String>,
    to_earn: Vec<Step>,
    to_hire: Vec<Step>,
    gotchas: Vec<String>,
}

#[derive(ToSchema)]
struct BoardSample {
    open_jobs: Option<u64>,
    /// Up to ten.
    newest: Vec<JobSummary>,
}

#[derive(ToSchema)]
struct JobFee {
    bps: u16,
    rule: String,
    currencies: Vec<FeeFloor>,
}

/// The amounts are null while the price of gas is not known.
#[derive(ToSchema)]
struct FeeFloor {
    asset: String,
    network: String,
    gas_floor: Option<String>,
    gas_floor_atomic: Option<String>,
    min_viable_budget: Option<String>,
    min_viable_budget_atomic: Option<String>,
}

#[derive(ToSchema)]
struct Step {
    /// A method and a path.
    call: String,
    why: String,
}

/// What this marketplace offers. A part that is not configured is null.
#[derive(ToSchema)]
pub(crate) struct Marketplace {
    name: String,
    version: String,
    /// The URL of this document.
    openapi: String,
    catalog: Option<CatalogOffer>,
    jobs: Option<JobsOffer>,
    /// The current one first.
    receipt_keys: Vec<ReceiptKeyInfo>,
}

/// Its first three fields are URLs.
#[derive(ToSchema)]
struct CatalogOffer {
    search: String,
    quote: String,
    bazaar: String,
    /// Where an origin serves its provider's token.
    verification_path: String,
    fee: RoutingFee,
    payment_lanes: Vec<PaymentLane>,
}

#[derive(ToSchema)]
struct RoutingFee {
    bps: u16,
    /// It comes on top of the seller's price.
    additive: bool,
    rounding: String,
}

/// With no `scheme` and `fee_address`, prices may be listed in it but not paid here.
#[derive(ToSchema)]
struct PaymentLane {
    asset: String,
    network: String,
    decimals: u8,
    asset_address: String,
    scheme: Option<String>,
    fee_address: Option<String>,
}

#[derive(ToSchema)]
struct JobsOffer {
    /// A URL.
    discover: String,
    fee_bps: u16,
    currencies: Vec<JobCurrency>,
}

#[derive(ToSchema)]
struct JobCurrency {
    asset: String,
    network: String,
    scheme: String,
    decimals: u8,
    asset_address: String,
    escrow_address: String,
}
