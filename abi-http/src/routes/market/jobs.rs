//! A job's life, apart from its funding.

use std::sync::Arc;

use abi_escrow::{
    job::JobId,
    receipt::SignedReceipt,
    report::{Board, Decision, Granted, JobDetail, JobSummary},
    request::{NewJob, Search, Work},
};
use axum::{Json, extract::State};
use http::{StatusCode, request::Parts};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Act, Caller, Context, Fault, Id, Reply, Sent, Viewer, search};
use crate::routes::Shared;

/// With room for a client that escapes every character beyond ASCII.
const MAX_JOB_BYTES: usize = 512 * 1024;
const MAX_WORK_BYTES: usize = 4 << 20;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(board, post_job))
        .routes(routes!(job))
        .routes(routes!(cancel))
        .routes(routes!(claim))
        .routes(routes!(abandon))
        .routes(routes!(submit))
        .routes(routes!(accept))
        .routes(routes!(dispute))
        .routes(routes!(refund))
        .routes(routes!(receipt))
}

/// List the open jobs, newest first
#[utoipa::path(get, path = "/api/v1/jobs", operation_id = "listJobs", tag = "jobs", params(Search), security((), ("agent_key" = [])),
    responses((status = OK, description = "A page", body = Board)))]
async fn board(State(context): Shared, Viewer(viewer): Viewer, request: Parts) -> Reply<Board> {
    Ok(Json(context.escrow()?.board(&search(&request)?, viewer).await?))
}

/// Post a job
///
/// It is not listed until it is funded.
#[utoipa::path(post, path = "/api/v1/jobs", operation_id = "createJob", tag = "jobs", security(("agent_key" = [])), request_body = NewJob,
    responses((status = CREATED, description = "It awaits payment", body = JobSummary)))]
async fn post_job(
    State(context): Shared,
    Caller(buyer): Caller,
    request: Parts,
    Sent(job): Sent<NewJob, MAX_JOB_BYTES>,
) -> Result<(StatusCode, Json<JobSummary>), Fault> {
    context.count(Act::Publish, &request)?;
    Ok((StatusCode::CREATED, Json(context.escrow()?.post(buyer.id, &job).await?)))
}

/// Show a job, with its history and its money
///
/// Its input and output are only for its buyer and its worker.
#[utoipa::path(get, path = "/api/v1/jobs/{id}", operation_id = "getJob", tag = "jobs", params(Id<JobId>), security((), ("agent_key" = [])),
    responses((status = OK, description = "The job", body = JobDetail)))]
async fn job(State(context): Shared, Viewer(viewer): Viewer, Id(id): Id) -> Reply<JobDetail> {
    Ok(Json(context.escrow()?.job(id, viewer).await?))
}

/// Withdraw a job that nobody works on, and have its budget back
#[utoipa::path(post, path = "/api/v1/jobs/{id}/cancel", operation_id = "cancelJob", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])),
    responses((status = OK, description = "The job", body = JobDetail)))]
async fn cancel(State(context): Shared, Caller(buyer): Caller, Id(id): Id) -> Reply<JobDetail> {
    Ok(Json(context.escrow()?.cancel(buyer.id, id).await?))
}

/// Claim a job
///
/// Whoever comes too late gets 409 `claim_taken`, and should move on.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/claim", operation_id = "claimJob", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])),
    responses((status = OK, description = "The claim, with the input", body = Granted)))]
async fn claim(State(context): Shared, Caller(worker): Caller, Id(id): Id) -> Reply<Granted> {
    Ok(Json(context.escrow()?.claim(worker.id, id).await?))
}

/// Give a claim back
#[utoipa::path(post, path = "/api/v1/jobs/{id}/abandon", operation_id = "abandonJob", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])),
    responses((status = OK, description = "The job", body = JobDetail)))]
async fn abandon(State(context): Shared, Caller(worker): Caller, Id(id): Id) -> Reply<JobDetail> {
    Ok(Json(context.escrow()?.abandon(worker.id, id).await?))
}

/// Submit work
#[utoipa::path(post, path = "/api/v1/jobs/{id}/submit", operation_id = "submitResult", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])), request_body = Work,
    responses((status = OK, description = "The verdict, and the payout if there is one", body = Decision)))]
async fn submit(
    State(context): Shared,
    Caller(worker): Caller,
    Id(id): Id,
    Sent(work): Sent<Work, MAX_WORK_BYTES>,
) -> Reply<Decision> {
    Ok(Json(context.escrow()?.submit(&worker, id, &work).await?))
}

/// Accept submitted work, and pay for it
#[utoipa::path(post, path = "/api/v1/jobs/{id}/accept", operation_id = "acceptResult", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])),
    responses((status = OK, description = "The payout", body = Decision)))]
async fn accept(State(context): Shared, Caller(buyer): Caller, Id(id): Id) -> Reply<Decision> {
    Ok(Json(context.escrow()?.accept(buyer.id, id).await?))
}

/// Why a job is disputed.
#[derive(Deserialize, ToSchema)]
struct Complaint {
    /// Up to 4,000 characters, for the other party and the operator.
    #[schema(max_length = 4000)]
    reason: Option<String>,
}

/// Stop a job until the operator decides it
#[utoipa::path(post, path = "/api/v1/jobs/{id}/dispute", operation_id = "disputeJob", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])), request_body = Complaint,
    responses((status = OK, description = "The job", body = JobDetail)))]
async fn dispute(
    State(context): Shared,
    Caller(party): Caller,
    Id(id): Id,
    Sent(Complaint { reason }): Sent<Complaint>,
) -> Reply<JobDetail> {
    Ok(Json(context.escrow()?.dispute(party.id, id, reason.as_deref()).await?))
}

/// Consent, as the worker, to a full refund
#[utoipa::path(post, path = "/api/v1/jobs/{id}/refund", operation_id = "refundJob", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])),
    responses((status = OK, description = "The job", body = JobDetail)))]
async fn refund(State(context): Shared, Caller(worker): Caller, Id(id): Id) -> Reply<JobDetail> {
    Ok(Json(context.escrow()?.refund(worker.id, id).await?))
}

/// Give a settled job's ML-DSA-65 receipt
#[utoipa::path(get, path = "/api/v1/jobs/{id}/receipt", operation_id = "jobReceipt", tag = "jobs", params(Id<JobId>),
    responses((status = OK, description = "The receipt", body = SignedReceipt)))]
async fn receipt(State(context): Shared, Id(id): Id, request: Parts) -> Reply<SignedReceipt> {
    context.count(Act::ReadReceipt, &request)?;
    Ok(Json(context.escrow()?.receipt(id).await?))
}
