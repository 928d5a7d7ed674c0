//! What probes, monitors and operators read.

use std::{sync::Arc, time::Duration};

use abi_core::{B256, ProofId, StoreError, Timestamp};
use abi_x402::{
    Unavailable,
    settlement::{Health, Settlement, Settler, Status},
    wire::SettlementView,
};
use axum::{Json, extract::State, response::IntoResponse};
use http::{StatusCode, header::CONTENT_TYPE};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Context, Fault, Shared, document::shapes::MarketError};

/// A payment with no outcome this long after it should have been sent needs a person.
const STUCK_AFTER: Duration = Duration::from_mins(10);
/// The length of each list, for each network.
const LISTED: usize = 100;
const DATABASE_WAIT: Duration = Duration::from_secs(2);

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(ready))
        .routes(routes!(metrics))
        .routes(routes!(settlements))
}

pub(super) fn ok_if(is_well: bool) -> StatusCode {
    if is_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

/// The process answers.
#[derive(Serialize, ToSchema)]
struct Liveness {
    ok: bool,
}

/// Say that the process is alive
#[utoipa::path(
    get,
    path = "/health",
    tag = "operations",
    responses((status = OK, description = "Alive", body = Liveness))
)]
async fn health() -> Json<Liveness> {
    Json(Liveness { ok: true })
}

/// Whether this replica should be sent requests.
#[derive(Serialize, ToSchema)]
struct Readiness {
    /// The database answers, and no network has a problem. With no network, an index must be live.
    ready: bool,
    /// The database answers.
    database: bool,
    /// The catalog's scanner runs. Null without a catalog.
    scanner: Option<bool>,
    networks: Vec<NetworkState>,
}

/// How one network is doing.
#[derive(Serialize, ToSchema)]
struct NetworkState {
    /// Its CAIP-2 id.
    network: String,
    /// Its newest height that is known.
    height: u64,
    /// Why it takes no payments, if it takes none.
    problem: Option<String>,
    relayers: Vec<Relayer>,
}

/// One key that pays for gas.
#[derive(Serialize, ToSchema)]
struct Relayer {
    address: String,
    /// Atomic units of the network's coin.
    balance: String,
    /// Whether it should be funded soon.
    low: bool,
}

impl From<Health> for NetworkState {
    fn from(health: Health) -> Self {
        let silent = (!health.node_answers).then(|| "no RPC node answers".to_owned());
        let relayers = health.senders.iter().map(|&(sender, low)| Relayer {
            address: sender.account.into(),
            balance: sender.balance.into(),
            low,
        });
        Self {
            network: health.network.to_string(),
            height: health.height,
            problem: silent.or(health.closed.map(|cause| cause.public_message())),
            relayers: relayers.collect(),
        }
    }
}

/// Say whether payments can be taken
#[utoipa::path(
    get,
    path = "/ready",
    tag = "operations",
    responses(
        (status = OK, description = "Ready", body = Readiness),
        (status = SERVICE_UNAVAILABLE, description = "Degraded", body = Readiness),
    )
)]
async fn ready(State(context): Shared) -> (StatusCode, Json<Readiness>) {
    let settler = context.facilitator.settler();
    let probe = settler.store().find(&[ProofId(B256::ZERO)]);
    let database = matches!(settler.clock().timeout(DATABASE_WAIT, probe).await, Some(Ok(_)));
    let networks: Vec<_> = settler.health().into_iter().map(NetworkState::from).collect();
    // Where payments are taken, they go on while the index catches up.
    let only_index = context.index.as_ref().filter(|_| networks.is_empty());
    let scanner = context.catalog.as_ref().map(|catalog| catalog.is_scanning());
    let ready = database
        && scanner != Some(false)
        && networks.iter().all(|network| network.problem.is_none())
        && only_index.is_none_or(|index| index.health().live);
    (ok_if(ready), Json(Readiness { ready, database, scanner, networks }))
}

/// Give metrics to Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    tag = "operations",
    responses((status = OK, description = "Metrics", body = String, content_type = "text/plain"))
)]
async fn metrics(State(context): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], context.metrics.render())
}

/// The payments that are open or went wrong. Each list holds up to 100 for each network.
#[derive(Default, Serialize, ToSchema)]
struct Settlements {
    /// Nothing is stuck.
    ok: bool,
    /// How many are reserved, queued or sent.
    in_flight: usize,
    /// The oldest of those that are not stuck.
    pending: Vec<SettlementView>,
    /// Those with no outcome ten minutes after they should have been sent.
    stuck: Vec<SettlementView>,
    /// The newest that were reported as paid, and then lost to a reorg.
    reversed: Vec<SettlementView>,
    /// The transactions of fees whose sellers were not paid, each until its refund has arrived.
    refunds_owed_tx: Vec<String>,
}

/// The lists, or why they could not be read.
#[derive(ToSchema)]
#[serde(untagged)]
#[allow(dead_code, reason = "only its schema is used")]
enum SettlementTrouble {
    Stuck(Settlements),
    Failed(MarketError),
}

/// List the payments that are in flight, stuck or reversed
#[utoipa::path(
    get,
    path = "/api/v1/ops/settlements",
    operation_id = "settlementHealth",
    tag = "operations",
    responses(
        (status = OK, description = "Nothing is stuck", body = Settlements),
        (status = SERVICE_UNAVAILABLE, description = "Something is, or the database failed", body = SettlementTrouble),
    )
)]
async fn settlements(State(context): Shared) -> Result<(StatusCode, Json<Settlements>), Fault> {
    let mut found = survey(context.facilitator.settler()).await.map_err(Unavailable::from)?;
    if let Some(catalog) = &context.catalog {
        let owed = catalog.router().refunds_owed(LISTED).await.map_err(Unavailable::from)?;
        found.refunds_owed_tx = owed.iter().map(B256::to_string).collect();
    }
    Ok((ok_if(found.ok), Json(found)))
}

async fn survey(settler: &Settler) -> Result<Settlements, StoreError> {
    let (store, now) = (settler.store(), settler.clock().now());
    let mut found = Settlements::default();
    for Health { network, in_flight, .. } in settler.health() {
        found.in_flight += in_flight;
        for open in store.in_flight(&network, LISTED).await? {
            let list = if is_stuck(&open, now) { &mut found.stuck } else { &mut found.pending };
            list.push(SettlementView::from(&open));
        }
        found.reversed.extend(store.reversed(&network, LISTED).await?.iter().map(Into::into));
    }
    Ok(Settlements { ok: found.stuck.is_empty(), ..found })
}

fn is_stuck(settlement: &Settlement, now: Timestamp) -> bool {
    settlement.status != Status::Reserved && now.since(settlement.deadline) > STUCK_AFTER
}
