//! The catalog: listing, and finding.

use std::sync::Arc;

use abi_catalog::{
    Error,
    listing::{Category, ResourceId},
    report::{CategoryCount, MarketStats, Provider, ResourceDetail, ResourcePage, Score, Verified},
    request::{Submission, Wanted, choices::Sort},
};
use abi_core::members::MemberId;
use axum::{Json, extract::State, response::IntoResponse};
use http::{StatusCode, header::CACHE_CONTROL, request::Parts};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Act, Caller, Context, Fault, Id, Reply, Sent, Viewer, number, parameter};
use crate::{problem::Problem, routes::Shared};

const MAX_LISTING_BYTES: usize = 128 * 1024;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(resources, submit_resource))
        .routes(routes!(resource, edit_resource, delist))
        .routes(routes!(score))
        .routes(routes!(search))
        .routes(routes!(categories))
        .routes(routes!(market_stats))
        .routes(routes!(register_provider))
        .routes(routes!(provider))
        .routes(routes!(verify_provider))
        .routes(routes!(rotate_provider_key))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[allow(dead_code, reason = "only its schema is used")]
struct Filters {
    /// What should be done, in words.
    q: Option<String>,
    /// Another name for `q`, which wins if both are given.
    capability: Option<String>,
    /// Only this category.
    #[param(inline)]
    category: Option<Category>,
    /// Only this currency, or with `NONE` only what is free.
    asset: Option<String>,
    /// Only this CAIP-2 network.
    network: Option<String>,
    /// The most to pay with the fee, in whole units.
    #[param(pattern = "^[0-9]+([.][0-9]+)?$")]
    max_price: Option<String>,
    /// Only those with at least this score.
    #[param(maximum = 100)]
    min_score: Option<u8>,
    /// Only those whose median latency is known, and at most this.
    #[param(maximum = 4_294_967_295u32)]
    max_latency_ms: Option<u64>,
    /// Only those whose last scan worked.
    online: Option<bool>,
    /// By default a search goes by relevance, and a list by score.
    #[param(inline)]
    sort: Option<Sort>,
    /// By default 25. More than 100 counts as 100.
    #[param(minimum = 1)]
    limit: Option<usize>,
    /// How many to skip.
    #[param(maximum = 100_000)]
    offset: Option<usize>,
}

fn wanted(request: &Parts) -> Result<Wanted, Problem> {
    let online = parameter(request, "online")?.or(parameter(request, "online_only")?);
    let online = online.map(|it| it.to_ascii_lowercase().parse()).transpose();
    Ok(Wanted {
        capability: parameter(request, "capability")?.or(parameter(request, "q")?),
        category: parameter(request, "category")?,
        asset: parameter(request, "asset")?,
        network: parameter(request, "network")?,
        max_price: parameter(request, "max_price")?,
        min_score: number(request, "min_score")?,
        max_latency_ms: number(request, "max_latency_ms")?,
        online_only: online
            .map_err(|_| Problem::bad_request("online", "give true, or leave it out"))?,
        sort: parameter(request, "sort")?,
        limit: number(request, "limit")?,
        offset: number(request, "offset")?,
        ..Wanted::default()
    })
}

/// List resources
#[utoipa::path(get, path = "/api/v1/resources", operation_id = "listResources", tag = "catalog", params(Filters),
    responses((status = OK, description = "A page", body = ResourcePage)))]
async fn resources(State(context): Shared, request: Parts) -> Reply<ResourcePage> {
    let catalog = context.catalog()?;
    context.count(Act::Search, &request)?;
    Ok(Json(catalog.resources(&wanted(&request)?).await?))
}

/// Search resources, in plain words
#[utoipa::path(get, path = "/api/v1/search", tag = "catalog", params(Filters),
    responses((status = OK, description = "A page, most relevant first", body = ResourcePage)))]
async fn search(context: Shared, request: Parts) -> Reply<ResourcePage> {
    resources(context, request).await
}

/// List an endpoint, and scan it
///
/// Without a key it makes a provider, whose key is shown once.
#[utoipa::path(post, path = "/api/v1/resources", operation_id = "submitResource", tag = "catalog", security((), ("agent_key" = [])), request_body = Submission,
    responses((status = CREATED, description = "The listing, with what the scan saw", body = ResourceDetail)))]
async fn submit_resource(
    State(context): Shared,
    Viewer(provider): Viewer,
    request: Parts,
    Sent(submission): Sent<Submission, MAX_LISTING_BYTES>,
) -> Result<impl IntoResponse, Fault> {
    let catalog = context.catalog()?;
    context.count(if provider.is_some() { Act::Publish } else { Act::Register }, &request)?;
    Ok((
        StatusCode::CREATED,
        [(CACHE_CONTROL, "no-store")],
        Json(catalog.submit(provider, &submission).await?),
    ))
}

/// Show a resource, with its scans
#[utoipa::path(get, path = "/api/v1/resources/{id}", operation_id = "getResource", tag = "catalog", params(Id<ResourceId>),
    responses((status = OK, description = "The resource", body = ResourceDetail)))]
async fn resource(State(context): Shared, Id(id): Id<ResourceId>) -> Reply<ResourceDetail> {
    Ok(Json(context.catalog()?.resource(id).await?))
}

/// Change one's own listing
#[utoipa::path(patch, path = "/api/v1/resources/{id}", operation_id = "editResource", tag = "catalog", params(Id<ResourceId>), security(("agent_key" = [])), request_body = Submission,
    responses((status = OK, description = "The resource", body = ResourceDetail)))]
async fn edit_resource(
    State(context): Shared,
    Caller(provider): Caller,
    Id(id): Id<ResourceId>,
    request: Parts,
    Sent(submission): Sent<Submission, MAX_LISTING_BYTES>,
) -> Reply<ResourceDetail> {
    context.count(Act::Publish, &request)?;
    Ok(Json(context.catalog()?.edit(provider.id, id, &submission).await?))
}

/// Remove one's own listing
#[utoipa::path(delete, path = "/api/v1/resources/{id}", operation_id = "delistResource", tag = "catalog", params(Id<ResourceId>), security(("agent_key" = [])),
    responses((status = NO_CONTENT, description = "It is gone")))]
async fn delist(
    State(context): Shared,
    Caller(provider): Caller,
    Id(id): Id<ResourceId>,
) -> Result<StatusCode, Fault> {
    context.catalog()?.delist(provider.id, id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Give a resource's X402 Score, with its parts
#[utoipa::path(get, path = "/api/v1/resources/{id}/score", operation_id = "getScore", tag = "catalog", params(Id<ResourceId>),
    responses((status = OK, description = "The score", body = Score)))]
async fn score(State(context): Shared, Id(id): Id<ResourceId>) -> Reply<Score> {
    Ok(Json(context.catalog()?.score(id).await?))
}

/// Every category.
#[derive(Serialize, ToSchema)]
struct Categories {
    categories: Vec<CategoryCount>,
}

/// Count the listings of each category
#[utoipa::path(get, path = "/api/v1/categories", operation_id = "listCategories", tag = "catalog",
    responses((status = OK, description = "The counts", body = Categories)))]
async fn categories(State(context): Shared) -> Reply<Categories> {
    Ok(Json(Categories { categories: context.catalog()?.categories().await? }))
}

/// Count the listings, and say what the ledger has booked
#[utoipa::path(get, path = "/api/v1/stats", operation_id = "getStats", tag = "catalog",
    responses((status = OK, description = "The figures", body = MarketStats)))]
async fn market_stats(State(context): Shared) -> Reply<MarketStats> {
    Ok(Json(context.catalog()?.stats().await?))
}

/// A provider to make.
#[derive(Deserialize, ToSchema)]
struct NewProvider {
    /// Up to 120 characters.
    #[schema(value_type = String, min_length = 1, max_length = 120)]
    name: Option<String>,
}

/// Become a provider without listing anything, so as to verify an origin
#[utoipa::path(post, path = "/api/v1/providers", operation_id = "registerProvider", tag = "catalog", request_body = NewProvider,
    responses((status = CREATED, description = "The provider, with its key", body = Provider)))]
async fn register_provider(
    State(context): Shared,
    request: Parts,
    Sent(NewProvider { name }): Sent<NewProvider>,
) -> Result<impl IntoResponse, Fault> {
    let catalog = context.catalog()?;
    context.count(Act::Register, &request)?;
    Ok((
        StatusCode::CREATED,
        [(CACHE_CONTROL, "no-store")],
        Json(catalog.register(name.as_deref()).await?),
    ))
}

/// Show a provider and its resources
#[utoipa::path(get, path = "/api/v1/providers/{id}", operation_id = "getProvider", tag = "catalog",
    params(Id<MemberId>, ("after" = Option<String>, Query, description = "The `next` of the page before", pattern = "^res_[0-9a-f]{32}$")),
    responses((status = OK, description = "The provider", body = Provider)))]
async fn provider(State(context): Shared, Id(id): Id<MemberId>, request: Parts) -> Reply<Provider> {
    let after = parameter(&request, "after")?.map(|it| it.parse()).transpose();
    Ok(Json(
        context
            .catalog()?
            .provider(id, after.map_err(|error| Problem::bad_request("after", error))?)
            .await?,
    ))
}

/// Where to look for a provider's token.
#[derive(Deserialize, ToSchema)]
struct Origin {
    /// Any URL of it. By default, the origins of the provider's own listings.
    #[schema(max_length = 2000, pattern = "^https?://")]
    origin: Option<String>,
}

/// Show that an origin is a provider's, which makes every listing there its own
///
/// The origin must serve the provider's token. It needs no key, since only the origin's owner can do that.
#[utoipa::path(post, path = "/api/v1/providers/{id}/verify", operation_id = "verifyProvider", tag = "catalog", params(Id<MemberId>), security((), ("agent_key" = [])), request_body = Origin,
    responses((status = OK, description = "Verified", body = Verified)))]
async fn verify_provider(
    State(context): Shared,
    Viewer(caller): Viewer,
    Id(id): Id<MemberId>,
    request: Parts,
    Sent(Origin { origin }): Sent<Origin>,
) -> Reply<Verified> {
    let catalog = context.catalog()?;
    context.count(Act::Verify, &request)?;
    if caller.is_some_and(|caller| caller != id) {
        return Err(Error::NotOwner.into());
    }
    Ok(Json(catalog.verify(id, origin.as_deref()).await?))
}

/// Replace a provider's own key
#[utoipa::path(post, path = "/api/v1/providers/me/rotate-key", operation_id = "rotateProviderKey", tag = "catalog", security(("agent_key" = [])),
    responses((status = OK, description = "The provider, with its new key", body = Provider)))]
async fn rotate_provider_key(
    State(context): Shared,
    Caller(member): Caller,
) -> Result<impl IntoResponse, Fault> {
    Ok(([(CACHE_CONTROL, "no-store")], Json(context.catalog()?.rotate_key(member).await?)))
}
