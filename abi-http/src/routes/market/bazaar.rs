//! The catalog in the format of the x402 bazaar.

use std::sync::Arc;

use abi_catalog::request::Discovery;
use axum::{Json, extract::State};
use http::request::Parts;
use serde_json::{Value, json};
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Act, Context, Reply, number, parameter};
use crate::{
    problem::Problem,
    routes::{Shared, document::shapes},
};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(bazaar_resources)).routes(routes!(bazaar_search))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query, rename_all = "camelCase")]
#[allow(dead_code, reason = "only its schema is used")]
struct Filters {
    /// Only `http` matches any.
    r#type: Option<String>,
    /// Only this recipient.
    pay_to: Option<String>,
    /// Only `exact` matches any.
    scheme: Option<String>,
    /// Only this network.
    network: Option<String>,
    /// Only `bazaar` matches any.
    extensions: Option<String>,
    /// By default 20. More than 100 counts as 100.
    #[param(minimum = 1)]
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
#[utoipa::path(get, path = "/v1/x402/discovery/resources", operation_id = "listBazaar", tag = "catalog",
    params(Filters, ("offset" = Option<usize>, Query, description = "How many to skip", maximum = 100_000)),
    responses((status = OK, description = "A page", body = shapes::BazaarPage)))]
async fn bazaar_resources(State(context): Shared, request: Parts) -> Reply<Value> {
    let catalog = context.catalog()?;
    context.count(Act::Search, &request)?;
    let (items, page) = catalog.discover(&discovery(&request, "offset")?).await?;
    Ok(Json(
        json!({ "x402Version": 2, "items": items, "pagination": { "limit": page.limit, "offset": page.offset, "total": page.total } }),
    ))
}

/// Search the endpoints that gave a challenge
#[utoipa::path(get, path = "/v1/x402/discovery/search", operation_id = "searchBazaar", tag = "catalog",
    params(
        Filters,
        ("query" = Option<String>, Query, description = "Words to search for"),
        ("cursor" = Option<String>, Query, description = "The `cursor` of the page before", pattern = "^([0-9]{1,5}|100000)$"),
    ),
    responses((status = OK, description = "A page, most relevant first", body = shapes::BazaarMatches)))]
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
