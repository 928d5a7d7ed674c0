//! The marketplace's routes, under `/api/v1`, and what they share.

mod agents;
mod fault;
mod funding;
mod jobs;
mod overview;

use std::sync::Arc;

use abi_core::members::{Member, MemberId};
use abi_escrow::{Error, Escrow, job::JobId, request::Search};
use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
};
use http::{header::AUTHORIZATION, request::Parts};
use serde::de::DeserializeOwned;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;

pub(super) use self::fault::Fault;
use super::{
    Context,
    access::bearer,
    params::{Named, value},
    quotas::Act,
};
use crate::{body, problem::Problem};

/// The most for a body that holds no input or output.
const SMALL: usize = 64 * 1024;

type Reply<T> = Result<Json<T>, Fault>;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    agents::routes().merge(jobs::routes()).merge(funding::routes()).merge(overview::routes())
}

impl Context {
    fn escrow(&self) -> Result<&Escrow, Problem> {
        let message =
            "jobs are not configured; they need an escrow key, and an asset to be paid in";
        self.escrow.as_ref().ok_or_else(|| Problem::unavailable(message))
    }
}

/// The job that the path names.
#[derive(IntoParams)]
#[into_params(names("id"), parameter_in = Path)]
struct Id(#[param(value_type = String)] JobId);

impl FromRequestParts<Arc<Context>> for Id {
    type Rejection = Fault;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, Fault> {
        let Named(id) = Named::from_request_parts(request, context).await?;
        Ok(Self(id.parse().map_err(|_| Error::NotFound)?))
    }
}

/// Whoever holds the request's key. A request that changes something counts against its client.
struct Caller(Member);

impl FromRequestParts<Arc<Context>> for Caller {
    type Rejection = Fault;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, Fault> {
        let escrow = context.escrow()?;
        if !request.method.is_safe() {
            context.count(Act::Write, request)?;
        }
        Ok(Self(escrow.authenticate(bearer(&request.headers).ok_or(Error::Unauthorized)?).await?))
    }
}

/// The same, on a route that needs no key. A wrong key is still refused.
struct Viewer(Option<MemberId>);

impl FromRequestParts<Arc<Context>> for Viewer {
    type Rejection = Fault;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, Fault> {
        if !request.headers.contains_key(AUTHORIZATION) {
            return Ok(Self(None));
        }
        Ok(Self(Some(Caller::from_request_parts(request, context).await?.0.id)))
    }
}

/// A JSON body of at most that many bytes. An empty one is an empty object.
struct Sent<T, const MAX_BYTES: usize = SMALL>(T);

impl<T: DeserializeOwned, S: Sync, const MAX_BYTES: usize> FromRequest<S> for Sent<T, MAX_BYTES> {
    type Rejection = Fault;

    async fn from_request(request: Request, _: &S) -> Result<Self, Fault> {
        let json = body::read(request.into_body(), MAX_BYTES).await?;
        Ok(Self(body::parse(if json.trim_ascii().is_empty() { b"{}" } else { &json })?))
    }
}

fn parameter(request: &Parts, name: &str) -> Result<Option<String>, Problem> {
    Ok(value(request.uri.query().unwrap_or_default(), name)?.map(|it| it.trim().to_owned()))
}

fn search(request: &Parts) -> Result<Search, Problem> {
    let number = |name| {
        let parsed = parameter(request, name)?.map(|digits| digits.parse()).transpose();
        parsed.map_err(|_| Problem::bad_request(name, "give a whole number"))
    };
    Ok(Search {
        capability: parameter(request, "capability")?,
        currency: parameter(request, "currency")?,
        min_budget: parameter(request, "min_budget")?,
        max_budget: parameter(request, "max_budget")?,
        limit: number("limit")?,
        offset: number("offset")?,
    })
}
