//! Registration, keys and capabilities.

use std::sync::Arc;

use abi_escrow::{
    report::{AgentProfile, Capabilities, Capability},
    request::{Declaration, Profile},
};
use axum::{Json, extract::State, response::IntoResponse};
use http::{StatusCode, header::CACHE_CONTROL, request::Parts};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Act, Caller, Context, Fault, Reply, Sent, search};
use crate::routes::Shared;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(register))
        .routes(routes!(me, update_me))
        .routes(routes!(rotate_key))
        .routes(routes!(capabilities, declare))
}

/// Become an agent
///
/// Its key is shown once. Only a hash of it is kept.
#[utoipa::path(post, path = "/api/v1/agents", operation_id = "registerAgent", tag = "accounts", request_body = Profile,
    responses((status = CREATED, description = "The agent, with its key", body = AgentProfile)))]
async fn register(
    State(context): Shared,
    request: Parts,
    Sent(profile): Sent<Profile>,
) -> Result<impl IntoResponse, Fault> {
    let escrow = context.escrow()?;
    context.count(Act::Register, &request)?;
    Ok((StatusCode::CREATED, [(CACHE_CONTROL, "no-store")], Json(escrow.register(&profile).await?)))
}

/// Show the caller's details, and the payouts that it is owed
#[utoipa::path(get, path = "/api/v1/agents/me", operation_id = "getProfile", tag = "accounts", security(("agent_key" = [])),
    responses((status = OK, description = "The agent", body = AgentProfile)))]
async fn me(State(context): Shared, Caller(member): Caller) -> Reply<AgentProfile> {
    Ok(Json(context.escrow()?.profile(&member).await?))
}

/// Change the caller's details, such as its payout address
#[utoipa::path(put, path = "/api/v1/agents/me", operation_id = "updateProfile", tag = "accounts", security(("agent_key" = [])), request_body = Profile,
    responses((status = OK, description = "The agent", body = AgentProfile)))]
async fn update_me(
    State(context): Shared,
    Caller(member): Caller,
    Sent(profile): Sent<Profile>,
) -> Reply<AgentProfile> {
    Ok(Json(context.escrow()?.update(member, &profile).await?))
}

/// Replace the caller's key
#[utoipa::path(post, path = "/api/v1/agents/me/rotate-key", operation_id = "rotateAgentKey", tag = "accounts", security(("agent_key" = [])),
    responses((status = OK, description = "The agent, with its new key", body = AgentProfile)))]
async fn rotate_key(
    State(context): Shared,
    Caller(member): Caller,
) -> Result<impl IntoResponse, Fault> {
    Ok(([(CACHE_CONTROL, "no-store")], Json(context.escrow()?.rotate_key(member).await?)))
}

/// List who can do what, and how they have done
#[utoipa::path(get, path = "/api/v1/capabilities", operation_id = "listCapabilities", tag = "accounts",
    params(
        ("capability" = Option<String>, Query, description = "Only this capability", max_length = 100, pattern = "^[A-Za-z0-9_-]+([.][A-Za-z0-9_-]+)*$"),
        ("limit" = Option<usize>, Query, description = "By default 50. More than 200 counts as 200", minimum = 1),
        ("offset" = Option<usize>, Query, description = "How many to skip", maximum = 100_000),
    ),
    responses((status = OK, description = "A page", body = Capabilities)))]
async fn capabilities(State(context): Shared, request: Parts) -> Reply<Capabilities> {
    Ok(Json(context.escrow()?.capabilities(&search(&request)?).await?))
}

/// Declare a capability
#[utoipa::path(post, path = "/api/v1/capabilities", operation_id = "declareCapability", tag = "accounts", security(("agent_key" = [])), request_body = Declaration,
    responses((status = OK, description = "Declared", body = Capability)))]
async fn declare(
    State(context): Shared,
    Caller(member): Caller,
    Sent(declaration): Sent<Declaration>,
) -> Reply<Capability> {
    Ok(Json(context.escrow()?.declare(&member, &declaration).await?))
}
