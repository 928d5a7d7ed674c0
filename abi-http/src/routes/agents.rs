//! The routes about agents.

use std::sync::Arc;

use abi_agents::{
    Timeframe,
    report::{Activity, Agent, Buyback, Chart, Earnings, Holders, Network, Payer},
};
use axum::{Json, extract::State};
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Context, Items, Points, Reply, Shared,
    params::{Days, Limit, Named, Query},
};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(agents))
        .routes(routes!(agent))
        .routes(routes!(prices))
        .routes(routes!(buybacks))
        .routes(routes!(activity))
        .routes(routes!(holders))
        .routes(routes!(network))
        .routes(routes!(earnings))
        .routes(routes!(payers))
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
#[allow(dead_code, reason = "only its schema is used")]
pub(super) struct Id {
    /// The agent's id, or its ticker in any letter case.
    id: String,
}

type Tf = Query<Timeframe>;
type Top = Query<Limit<10, 100>>;
type Recent = Query<Limit<30, 200>>;
type TopPayers = Query<(Days<7, 365>, Limit<10, 100>)>;
pub(super) type Period = Query<Days<30, 365>>;

/// List every agent
#[utoipa::path(get, path = "/v1/agents", operation_id = "listAgents", tag = "agents",
    responses((status = OK, description = "By id", body = Items<Agent>)))]
async fn agents(State(context): Shared) -> Reply<Items<Arc<Agent>>> {
    Ok(Json(Items { items: context.index()?.agents().await? }))
}

/// Describe one agent
#[utoipa::path(get, path = "/v1/agents/{id}", operation_id = "getAgent", tag = "agents", params(Id),
    responses((status = OK, description = "The agent", body = Agent)))]
async fn agent(State(context): Shared, Named(id): Named) -> Reply<Arc<Agent>> {
    Ok(Json(context.index()?.agent(&id).await?))
}

/// Chart the price of an agent's token
#[utoipa::path(get, path = "/v1/agents/{id}/prices", operation_id = "agentPrices", tag = "agents", params(Id, Tf),
    responses((status = OK, description = "72 points", body = Chart)))]
async fn prices(State(context): Shared, Named(id): Named, Query(tf): Tf) -> Reply<Chart> {
    Ok(Json(context.index()?.prices(&id, tf).await?))
}

/// List an agent's buybacks
#[utoipa::path(get, path = "/v1/agents/{id}/buybacks", operation_id = "agentBuybacks", tag = "agents", params(Id, Top),
    responses((status = OK, description = "Newest first", body = Items<Buyback>)))]
async fn buybacks(
    State(context): Shared,
    Named(id): Named,
    Query(Limit(limit)): Top,
) -> Reply<Items<Buyback>> {
    Ok(Json(Items { items: context.index()?.buybacks(&id, limit).await? }))
}

/// List an agent's trades, buybacks and revenue
#[utoipa::path(get, path = "/v1/agents/{id}/activity", operation_id = "agentActivity", tag = "agents", params(Id, Recent),
    responses((status = OK, description = "Newest first", body = Items<Activity>)))]
async fn activity(
    State(context): Shared,
    Named(id): Named,
    Query(Limit(limit)): Recent,
) -> Reply<Items<Activity>> {
    Ok(Json(Items { items: context.index()?.activity(&id, limit).await? }))
}

/// List who holds an agent's token
#[utoipa::path(get, path = "/v1/agents/{id}/holders", operation_id = "agentHolders", tag = "agents", params(Id, Top),
    responses((status = OK, description = "Largest first", body = Holders)))]
async fn holders(
    State(context): Shared,
    Named(id): Named,
    Query(Limit(limit)): Top,
) -> Reply<Holders> {
    Ok(Json(context.index()?.holders(&id, limit).await?))
}

/// Show whom an agent pays, and who pays it
#[utoipa::path(get, path = "/v1/agents/{id}/network", operation_id = "agentNetwork", tag = "agents", params(Id, Period),
    responses((status = OK, description = "Its partners", body = Network)))]
async fn network(
    State(context): Shared,
    Named(id): Named,
    Query(Days(days)): Period,
) -> Reply<Network> {
    Ok(Json(context.index()?.network(&id, days).await?))
}

/// Show an agent's revenue, and how it was split
#[utoipa::path(get, path = "/v1/agents/{id}/earnings", operation_id = "agentEarnings", tag = "agents", params(Id, Period),
    responses((status = OK, description = "By UTC day", body = Points<Earnings>)))]
async fn earnings(
    State(context): Shared,
    Named(id): Named,
    Query(Days(days)): Period,
) -> Reply<Points<Earnings>> {
    Ok(Json(Points { points: context.index()?.earnings(&id, days).await? }))
}

/// List who has paid an agent the most
#[utoipa::path(get, path = "/v1/agents/{id}/payers", operation_id = "agentPayers", tag = "agents", params(Id, TopPayers),
    responses((status = OK, description = "By falling USDG", body = Items<Payer>)))]
async fn payers(
    State(context): Shared,
    Named(id): Named,
    Query((Days(days), Limit(limit))): TopPayers,
) -> Reply<Items<Payer>> {
    Ok(Json(Items { items: context.index()?.payers(&id, days, limit).await? }))
}
