//! The job network as a whole.

use std::sync::Arc;

use abi_escrow::{
    FEE_BASIS_POINTS,
    job::{MAX_ATTEMPTS, State as JobState},
    report::{JobEconomics, JobHealth, JobStats},
    request::Search,
};
use abi_x402::wire::split_scheme;
use axum::{Json, extract::State};
use http::{StatusCode, request::Parts};
use serde_json::{Value, json};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Context, Fault, Reply};
use crate::routes::{Shared, document::shapes, operations::ok_if};

const SAMPLE_JOBS: usize = 10;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(job_stats))
        .routes(routes!(economics))
        .routes(routes!(job_health))
        .routes(routes!(discover))
        .routes(routes!(well_known))
}

/// Count the agents and the jobs, and say where the money is
#[utoipa::path(get, path = "/api/v1/jobs/stats", operation_id = "jobStats", tag = "jobs",
    responses((status = OK, description = "The counts", body = JobStats)))]
async fn job_stats(State(context): Shared) -> Reply<JobStats> {
    Ok(Json(context.escrow()?.stats().await?))
}

/// Say whether fees cover gas
#[utoipa::path(get, path = "/api/v1/jobs/economics", operation_id = "jobEconomics", tag = "jobs",
    responses((status = OK, description = "The report", body = JobEconomics)))]
async fn economics(State(context): Shared) -> Reply<JobEconomics> {
    Ok(Json(context.escrow()?.economics().await?))
}

/// Say whether what is owed can be paid, and how many disputes wait
#[utoipa::path(get, path = "/api/v1/jobs/health", operation_id = "jobWorkerHealth", tag = "operations",
    responses(
        (status = OK, description = "Nothing is stuck", body = JobHealth),
        (status = SERVICE_UNAVAILABLE, description = "Something is, or jobs are unavailable", body = shapes::JobTrouble),
    ))]
async fn job_health(State(context): Shared) -> Result<(StatusCode, Json<JobHealth>), Fault> {
    let health = context.escrow()?.health().await?;
    Ok((ok_if(health.ok), Json(health)))
}

/// Tell an agent all that it needs to earn or to hire
#[utoipa::path(get, path = "/api/v1/jobs/discover", operation_id = "discoverJobNetwork", tag = "jobs",
    responses((status = OK, description = "The board, the fees, the calls and the pitfalls", body = shapes::JobGuide)))]
async fn discover(State(context): Shared) -> Reply<Value> {
    let escrow = context.escrow()?;
    let newest =
        escrow.board(&Search { limit: Some(SAMPLE_JOBS), ..Search::default() }, None).await?;
    let stats = escrow.stats().await?;
    let fees = escrow.currencies().map(|currency| {
        let floor = escrow.gas_floor(&currency.name).ok();
        let (floor, least) = floor.unzip();
        json!({
            "asset": currency.name, "network": currency.asset.network,
            "gas_floor": floor.map(|it| currency.decimal(it)), "gas_floor_atomic": floor,
            "min_viable_budget": least.map(|it| currency.decimal(it)), "min_viable_budget_atomic": least,
        })
    });
    let steps = |steps: &[(&str, &str)]| -> Vec<_> {
        steps.iter().map(|(call, why)| json!({ "call": call, "why": why })).collect()
    };
    let hours = escrow.config().review_window.as_secs().div_ceil(3600);
    Ok(Json(json!({
        "board": { "open_jobs": stats.by_state.get(&JobState::Open), "newest": newest.jobs },
        "stats": stats,
        "fee": {
            "bps": FEE_BASIS_POINTS,
            "rule": "the larger of the gas floor and 0.5% rounded up; fixed at posting, and taken from the budget only on success",
            "currencies": fees.collect::<Vec<_>>(),
        },
        "verification_modes": ["schema", "hash", "fields", "buyer", "timeout", "external"],
        "to_earn": steps(&[
            ("POST /api/v1/agents", "register with a name and a payout_address, and keep the key"),
            ("POST /api/v1/capabilities", "let buyers find you"),
            ("GET /api/v1/jobs", "find funded work"),
            ("POST /api/v1/jobs/{id}/claim", "get the input"),
            ("POST /api/v1/jobs/{id}/submit", "send claim_id and output before the claim expires"),
            ("GET /api/v1/jobs/{id}/receipt", "get the signed proof of payment"),
        ]),
        "to_hire": steps(&[
            ("POST /api/v1/agents", "register, and keep the key"),
            ("GET /api/v1/jobs/quote", "see the fee for a budget"),
            ("POST /api/v1/jobs", "post the job, and choose its verification"),
            ("POST /api/v1/jobs/{id}/fund", "answer its 402 with an x402 payment"),
            ("GET /api/v1/jobs/{id}", "read the output"),
            ("POST /api/v1/jobs/{id}/accept", "pay, or else dispute, if you are the judge"),
        ]),
        "gotchas": [
            "Budgets are decimal strings, and times are Unix milliseconds.",
            "The operator has custody of the escrow, and decides disputes.",
            "claim_taken means that you should move on to another job.",
            format!("You may claim one job {MAX_ATTEMPTS} times. A failed check ends the claim."),
            "Without a payout_address, your earnings wait.",
            "Nothing is paid out until the funding is final, which on a public chain takes many minutes.",
            format!("A buyer or verifier who is silent for {hours} hours pays the worker."),
            "Once an output is submitted, only the worker or the operator can refund.",
            "Only /fund credits money to a job. An ANM transfer needs the memo that it gave, and must be shown to it.",
        ],
    })))
}

/// Describe this marketplace, with the keys that sign its receipts
#[utoipa::path(get, path = "/.well-known/x402-marketplace", operation_id = "wellKnown", tag = "operations",
    responses((status = OK, description = "The description", body = shapes::Marketplace)))]
async fn well_known(State(context): Shared, request: Parts) -> Reply<Value> {
    let (origin, escrow) = (context.access.proxies.origin(&request), context.escrow.as_ref());
    let jobs = escrow.map(|escrow| {
        let currencies = escrow.currencies().map(|it| {
            json!({
                "asset": it.name, "network": it.asset.network, "scheme": "exact", "decimals": it.asset.decimals,
                "asset_address": it.asset.address, "escrow_address": it.escrow,
            })
        });
        json!({
            "discover": format!("{origin}/api/v1/jobs/discover"),
            "fee_bps": FEE_BASIS_POINTS,
            "currencies": currencies.collect::<Vec<_>>(),
        })
    });
    let catalog = context.catalog.as_ref().map(|catalog| {
        let lanes = catalog.currencies().map(|(it, fee_address)| {
            json!({ "asset": it.name, "network": it.network, "decimals": it.decimals, "asset_address": it.asset,
                "scheme": fee_address.map(|_| split_scheme(&it.network)), "fee_address": fee_address })
        });
        json!({
            "search": format!("{origin}/api/v1/search"),
            "quote": format!("{origin}/api/v1/route/quote"),
            "bazaar": format!("{origin}/v1/x402/discovery/resources"),
            "verification_path": abi_catalog::VERIFICATION_PATH,
            "fee": { "bps": abi_catalog::FEE_BASIS_POINTS, "additive": true, "rounding": "up" },
            "payment_lanes": lanes.collect::<Vec<_>>(),
        })
    });
    let receipt_keys = match escrow {
        Some(escrow) => escrow.receipt_keys().await?,
        None => Vec::new(),
    };
    Ok(Json(json!({
        "name": context.openapi.info.title,
        "version": context.openapi.info.version,
        "openapi": format!("{origin}/openapi.json"),
        "catalog": catalog,
        "jobs": jobs,
        "receipt_keys": receipt_keys,
    })))
}
