//! The routes about the agent protocol as a whole.

use std::sync::Arc;

use abi_agents::{
    CallFilter, Deployment, Index,
    report::{Addr, Arena, Calls, Day, Grant, Health, Leaderboard, SkillListing, Stats, Wanted},
};
use abi_core::Network;
use axum::{Json, extract::State};
use http::request::Parts;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Context, Items, Points, Reply, Shared,
    agents::Period,
    document::shapes,
    params::{Agent, Cursor, Days, Limit, Named, Payer, Query},
};
use crate::problem::Problem;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(indexer_health))
        .routes(routes!(deployment))
        .routes(routes!(stats))
        .routes(routes!(history))
        .routes(routes!(skills))
        .routes(routes!(calls))
        .routes(routes!(grants))
        .routes(routes!(wanted))
        .routes(routes!(arenas))
        .routes(routes!(arena))
        .routes(routes!(leaderboard))
}

type CallsQuery = Query<((Agent, Payer), (Limit<50, 200>, Cursor))>;
type GrantsQuery = Query<(Agent, Limit<20, 200>)>;

impl Context {
    pub(super) fn health(&self) -> Health {
        let mut health = self.index.as_ref().map(Index::health).unwrap_or_default();
        let (indexed, served) =
            (health.chain_id.map(Network::evm), self.facilitator.settler().health());
        let served =
            served.iter().find(|it| indexed.as_ref().is_none_or(|network| *network == it.network));
        health.relayer = served.and_then(|it| it.senders.first()?.0.account.evm()).map(Addr);
        health
    }
}

/// Say how the indexer is doing
#[utoipa::path(get, path = "/v1/health", operation_id = "indexerHealth", tag = "protocol",
    responses((status = OK, description = "Well or not", body = Health)))]
async fn indexer_health(State(context): Shared) -> Json<Health> {
    Json(context.health())
}

/// Give the addresses of the contracts that are indexed
#[utoipa::path(get, path = "/v1/deployment", operation_id = "getDeployment", tag = "protocol",
    responses((status = OK, description = "The deployment file, without zero addresses", body = shapes::Deployment)))]
async fn deployment(State(context): Shared) -> Reply<Deployment> {
    Ok(Json(context.index()?.setup().deployment.clone()))
}

/// Give the protocol's totals
#[utoipa::path(get, path = "/v1/stats", operation_id = "protocolStats", tag = "protocol",
    responses((status = OK, description = "The totals", body = Stats)))]
async fn stats(State(context): Shared) -> Reply<Stats> {
    Ok(Json(context.index()?.stats().await?))
}

/// Give the protocol's totals for each day
#[utoipa::path(get, path = "/v1/stats/history", operation_id = "protocolHistory", tag = "protocol", params(Period),
    responses((status = OK, description = "By UTC day", body = Points<Day>)))]
async fn history(State(context): Shared, Query(Days(days)): Period) -> Reply<Points<Day>> {
    Ok(Json(Points { points: context.index()?.history(days).await? }))
}

/// List the skills that are on sale
#[utoipa::path(get, path = "/v1/skills", operation_id = "listSkills", tag = "protocol",
    responses((status = OK, description = "Most called first", body = Items<SkillListing>)))]
async fn skills(State(context): Shared, request: Parts) -> Reply<Items<SkillListing>> {
    let origin = context.access.proxies.origin(&request);
    Ok(Json(Items { items: context.index()?.skills(&origin).await? }))
}

/// List paid calls
#[utoipa::path(get, path = "/v1/calls", operation_id = "listCalls", tag = "protocol", params(CallsQuery),
    responses((status = OK, description = "Newest first", body = Calls)))]
async fn calls(State(context): Shared, Query(query): CallsQuery) -> Reply<Calls> {
    let ((Agent(agent), Payer(payer)), (Limit(limit), Cursor(cursor))) = query;
    let filter = CallFilter { agent: agent.as_deref(), payer, cursor };
    Ok(Json(context.index()?.calls(filter, limit).await?))
}

/// List the protocol's grants
#[utoipa::path(get, path = "/v1/grants", operation_id = "listGrants", tag = "protocol", params(GrantsQuery),
    responses((status = OK, description = "Newest first", body = Items<Grant>)))]
async fn grants(
    State(context): Shared,
    Query((Agent(agent), Limit(limit))): GrantsQuery,
) -> Reply<Items<Grant>> {
    Ok(Json(Items { items: context.index()?.grants(agent.as_deref(), limit).await? }))
}

/// List the skills that lack sellers
#[utoipa::path(get, path = "/v1/wanted", operation_id = "listWanted", tag = "protocol",
    responses((status = OK, description = "With the grant on offer", body = Wanted)))]
async fn wanted(State(context): Shared) -> Reply<Wanted> {
    Ok(Json(context.index()?.wanted().await?))
}

/// List every arena
#[utoipa::path(get, path = "/v1/arenas", operation_id = "listArenas", tag = "protocol",
    responses((status = OK, description = "By id", body = Items<Arena>)))]
async fn arenas(State(context): Shared) -> Reply<Items<Arena>> {
    Ok(Json(Items { items: context.index()?.arenas()? }))
}

/// Describe one arena
#[utoipa::path(get, path = "/v1/arenas/{id}", operation_id = "getArena", tag = "protocol", params(("id" = u32, Path, description = "Its number")),
    responses((status = OK, description = "The arena", body = Arena)))]
async fn arena(State(context): Shared, Named(id): Named) -> Reply<Arena> {
    Ok(Json(context.index()?.arena(arena_id(&id)?)?))
}

/// Rank an arena's competitors
#[utoipa::path(get, path = "/v1/arenas/{id}/leaderboard", operation_id = "arenaLeaderboard", tag = "protocol", params(("id" = u32, Path, description = "Its number")),
    responses((status = OK, description = "Its last scored epoch", body = Leaderboard)))]
async fn leaderboard(State(context): Shared, Named(id): Named) -> Reply<Leaderboard> {
    Ok(Json(context.index()?.leaderboard(arena_id(&id)?).await?))
}

fn arena_id(text: &str) -> Result<u32, Problem> {
    let text = text.trim();
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Err(Problem::bad_request("id", "give the arena's number"));
    }
    text.parse().map_err(|_| abi_agents::Error::UnknownArena.into())
}
