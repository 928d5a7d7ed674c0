//! The marketplace's routes, under `/api/v1`, and what they share.

mod agents;
mod bazaar;
mod fault;
mod funding;
mod jobs;
mod overview;
mod resources;
mod routing;

use std::{str::FromStr, sync::Arc};

use abi_catalog::Catalog;
use abi_core::{
    id::IdError,
    members::{Member, MemberId, key_digest},
};
use abi_escrow::{Error, Escrow, job::JobId, request::Search};
use axum::{
    Json,
    extract::{FromRequest, FromRequestParts, Request},
};
use http::{header::AUTHORIZATION, request::Parts};
use serde::de::DeserializeOwned;
use utoipa::{
    IntoParams,
    openapi::{
        ObjectBuilder, Required, Type,
        path::{Parameter, ParameterBuilder, ParameterIn},
    },
};
use utoipa_axum::router::OpenApiRouter;

pub(super) use self::fault::Fault;
use super::{
    Context,
    access::bearer,
    params::{Named, object, value},
    quotas::Act,
};
use crate::{body, problem::Problem};

/// The most for a body that holds no input or output.
const SMALL: usize = 64 * 1024;

type Reply<T> = Result<Json<T>, Fault>;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    let of_jobs =
        agents::routes().merge(jobs::routes()).merge(funding::routes()).merge(overview::routes());
    of_jobs.merge(resources::routes()).merge(routing::routes()).merge(bazaar::routes())
}

/// Whether the errors there are a [`Fault`]'s.
pub(super) fn has_path(path: &str) -> bool {
    ["/api/v1/", "/.well-known/", "/v1/x402/discovery/"].iter().any(|it| path.starts_with(it))
}

impl Context {
    fn catalog(&self) -> Result<&Catalog, Problem> {
        let message =
            "the catalog is not configured; it needs a fee key, and an asset to be paid in";
        self.catalog.as_ref().ok_or_else(|| Problem::unavailable(message))
    }

    fn escrow(&self) -> Result<&Escrow, Problem> {
        let message =
            "jobs are not configured; they need an escrow key, and an asset to be paid in";
        self.escrow.as_ref().ok_or_else(|| Problem::unavailable(message))
    }
}

/// What the path names.
struct Id<T = JobId>(T);

impl<T: FromStr> FromRequestParts<Arc<Context>> for Id<T> {
    type Rejection = Fault;

    async fn from_request_parts(
        request: &mut Parts,
        context: &Arc<Context>,
    ) -> Result<Self, Fault> {
        let Named(id) = Named::from_request_parts(request, context).await?;
        Ok(Self(id.parse().map_err(|_| Problem::not_found("there is nothing with this id"))?))
    }
}

impl<T: FromStr<Err = IdError>> IntoParams for Id<T> {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        // Only its refusal tells an id's prefix.
        let prefix = T::from_str("").err().map_or("", |IdError(prefix)| prefix);
        let schema = ObjectBuilder::new().schema_type(Type::String);
        let schema = schema.pattern(Some(format!("^{prefix}[0-9a-f]{{32}}$")));
        let id = ParameterBuilder::new()
            .name("id")
            .parameter_in(ParameterIn::Path)
            .required(Required::True);
        vec![id.schema(Some(schema)).build()]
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
        let members = context.members.as_ref().ok_or_else(|| {
            Problem::unavailable(
                "neither jobs nor the catalog are configured; they need an escrow key or a fee key",
            )
        })?;
        if !request.method.is_safe() {
            context.count(Act::Write, request)?;
        }
        let key = key_digest(bearer(&request.headers).ok_or(Error::Unauthorized)?);
        Ok(Self(
            members.member_with_key(key).await.map_err(Error::from)?.ok_or(Error::Unauthorized)?,
        ))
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
        Ok(Self(object(if json.trim_ascii().is_empty() { b"{}" } else { &json })?))
    }
}

fn parameter(request: &Parts, name: &str) -> Result<Option<String>, Problem> {
    Ok(value(request.uri.query().unwrap_or_default(), name)?.map(|it| it.trim().to_owned()))
}

fn number<T: FromStr>(request: &Parts, name: &str) -> Result<Option<T>, Problem> {
    let parsed = parameter(request, name)?.map(|digits| digits.parse()).transpose();
    parsed.map_err(|_| Problem::bad_request(name, "give a whole number in its range"))
}

fn search(request: &Parts) -> Result<Search, Problem> {
    Ok(Search {
        capability: parameter(request, "capability")?,
        currency: parameter(request, "currency")?,
        min_budget: parameter(request, "min_budget")?,
        max_budget: parameter(request, "max_budget")?,
        limit: number(request, "limit")?,
        offset: number(request, "offset")?,
    })
}
