//! The catalog in the format of the x402 bazaar.

use std::sync::Arc;

use abi_catalog::request::Discovery;
use axum::{Json, extract::State};
use http::request::Parts;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Act, Context, Reply, fault::Faults, number, parameter};
use crate::{problem::Problem, routes::Shared};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(bazaar_resources)).routes(routes!(bazaar_search))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query, rename_all = "camelCase")]
#[allow(dead_code, reason = "only its schema is used")]
struct Filters {
    /// `http`.
    r#type: Option<String>,
    pay_to: Option<String>,
    scheme: Option<String>,
    network: Option<String>,
    /// `bazaar`.
    extensions: Option<String>,
    /// By default 20, and at most 100.
    limit: Option<usize>,
}

fn discovery(request: &Parts, offset: &str) -> Result<Discovery, Problem> {
    Ok(Discovery {
        query: None,
        kind: parameter(request, "type")?,
        scheme: parameter(request, "scheme")?,
        pay_to: parameter(request, "payTo")?,
        network: parameter(request, "network")?,
        extensions: parameter(request, "extensions")?,
        limit: number(request, "limit")?,
        offset: number(request, offset)?,
    })
}

/// List the endpoints that gave a challenge when they were last scanned
#[utoipa::path(get, path = "/v1/x402/discovery/resources", tag = "catalog", params(Filters, ("offset" = Option<usize>, Query)),
    responses((status = OK, description = "`items` and `pagination`", body = Object), Faults))]
async fn bazaar_resources(State(context): Shared, request: Parts) -> Reply<Value> {
    let catalog = context.catalog()?;
    context.count(Act::Search, &request)?;
    let (items, page) = catalog.discover(&discovery(&request, "offset")?).await?;
    Ok(Json(
        json!({ "x402Version": 2, "items": items, "pagination": { "limit": page.limit, "offset": page.offset, "total": page.total } }),
    ))
}

/// Search them
#[utoipa::path(get, path = "/v1/x402/discovery/search", tag = "catalog",
    params(Filters, ("query" = Option<String>, Query), ("cursor" = Option<String>, Query)),
    responses((status = OK, description = "`resources` and `pagination`", body = Object), Faults))]
async fn bazaar_search(State(context): Shared, request: Parts) -> Reply<Value> {
    let catalog = context.catalog()?;
    context.count(Act::Search, &request)?;
    let (resources, page) = catalog
        .discover(&Discovery {
            query: parameter(&request, "query")?,
            ..discovery(&request, "cursor")?
        })
        .await?;
    let cursor = page.has_more.then(|| (page.offset + page.limit).to_string());
    Ok(Json(
        json!({ "x402Version": 2, "resources": resources, "partialResults": page.has_more, "pagination": { "limit": page.limit, "cursor": cursor } }),
    ))
}
