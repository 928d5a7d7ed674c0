//! The two routes that answer 402.

use std::{sync::Arc, time::Duration};

use abi_escrow::{Error, Funding, job::JobId};
use abi_x402::{
    paywall::{Terms, receipt_headers},
    wire::{
        ExactPayload, PAYMENT_REQUIRED, PENDING, PaymentPayload, SettleResponse, decode_header,
        payment_header,
    },
};
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, header::CACHE_CONTROL, request::Parts};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Caller, Context, Fault, Id, Sent, parameter};
use crate::{
    problem::Problem,
    routes::{Shared, document::shapes},
};

const DEFAULT_BUDGET: &str = "1.00";

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(quote, quote_posted)).routes(routes!(fund))
}

/// A 402 with the terms in its header, and in its body beside `more`.
fn challenge(
    context: &Context,
    request: &Parts,
    mut terms: Terms,
    (error, detail): (&str, &str),
    mut more: Value,
) -> Response {
    terms.resource.url =
        format!("{}{}", context.access.proxies.origin(request), request.uri.path());
    let body = terms.challenge_body(error, detail);
    (more["error"], more["detail"]) = (error.into(), detail.into());
    (more["x402Version"], more["accepts"]) = (body.x402_version.into(), json!(body.accepts));
    let headers = [
        (PAYMENT_REQUIRED, terms.challenge_v2(error)),
        (CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ];
    (StatusCode::PAYMENT_REQUIRED, headers, Json(more)).into_response()
}

/// What to quote for.
#[derive(Default, Deserialize, ToSchema, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Enquiry {
    /// Whole units. By default 1.00.
    budget: Option<String>,
    /// Such as `USDC`.
    currency: Option<String>,
}

/// Say how a budget would be divided
///
/// It always answers 402, and never takes a payment. `quote` is null if `error` says that the budget would be refused.
#[utoipa::path(get, path = "/api/v1/jobs/quote", operation_id = "jobQuote", tag = "jobs", params(Enquiry),
    responses((status = PAYMENT_REQUIRED, description = "`accepts`, and `quote` with the fee", body = shapes::QuoteChallenge)))]
async fn quote(State(context): Shared, request: Parts) -> Result<Response, Fault> {
    quoted(&context, &request, Enquiry::default())
}

/// Say how a budget would be divided, given in the body or the query
#[utoipa::path(post, path = "/api/v1/jobs/quote", operation_id = "jobQuotePost", tag = "jobs", params(Enquiry), request_body = Enquiry,
    responses((status = PAYMENT_REQUIRED, description = "`accepts`, and `quote` with the fee", body = shapes::QuoteChallenge)))]
async fn quote_posted(
    State(context): Shared,
    request: Parts,
    sent: Result<Sent<Enquiry>, Fault>,
) -> Result<Response, Fault> {
    quoted(&context, &request, sent.map(|Sent(enquiry)| enquiry).unwrap_or_default())
}

fn quoted(context: &Context, request: &Parts, enquiry: Enquiry) -> Result<Response, Fault> {
    let escrow = context.escrow()?;
    let given = |sent: Option<String>, name| sent.or_else(|| parameter(request, name).ok()?);
    let usual = escrow.currencies().next().map(|it| it.name.clone());
    let budget = given(enquiry.budget, "budget").unwrap_or_else(|| DEFAULT_BUDGET.into());
    let currency = given(enquiry.currency, "currency").or_else(|| usual.clone());
    let terms = escrow.payment_terms(currency.as_deref(), &budget);
    let terms = terms.or_else(|_| escrow.payment_terms(usual.as_deref(), DEFAULT_BUDGET))?;
    Ok(match escrow.quote(currency.as_deref(), &budget) {
        Ok(quote) => {
            let detail = "this route takes no payment; post a job, and then fund it";
            challenge(
                context,
                request,
                terms,
                ("payment_required", detail),
                json!({ "quote": quote }),
            )
        }
        Err(error) => {
            let mut more = json!({ "quote": null });
            if let Error::BudgetUneconomic { least, .. } = error {
                more["min_viable_budget_atomic"] = json!(least);
            }
            challenge(context, request, terms, (error.code(), &error.to_string()), more)
        }
    })
}

/// A payment, for a client that sets no payment header.
#[derive(Deserialize, ToSchema)]
struct Proof {
    /// The x402 payment payload, or the base64 of it that the header would hold. For ANM, `{"rawTransaction": "0x…"}` will do.
    #[schema(value_type = Option<shapes::AnyPayment>)]
    proof: Option<Box<RawValue>>,
}

fn payment(
    request: &Parts,
    proof: Option<Box<RawValue>>,
) -> Result<Option<PaymentPayload>, Problem> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        Problem::bad_request("proof", format!("it is no x402 payment: {cause}"))
    };
    let decode = |header: &HeaderValue| decode_header(header).map_err(|error| unreadable(&error));
    match (payment_header(&request.headers), proof) {
        (Some(header), _) => decode(header).map(Some),
        (None, Some(proof)) => match serde_json::from_str::<String>(proof.get()) {
            Ok(text) => decode(&text.trim().parse().map_err(|error| unreadable(&error))?).map(Some),
            Err(_) => {
                let bare = serde_json::from_str::<ExactPayload>(proof.get()).ok();
                let whole = bare
                    .filter(|it| it.raw_transaction.is_some())
                    .map(|payload| json!({ "x402Version": 2, "payload": payload }).to_string());
                serde_json::from_str(whole.as_deref().unwrap_or(proof.get()))
                    .map_err(|error| unreadable(&error))
            }
        },
        (None, None) => Ok(None),
    }
}

/// Put a job's whole budget in escrow, which opens it
///
/// Without a payment it answers 402 with the terms. After 503 `settlement_pending`, repeat the same request.
#[utoipa::path(post, path = "/api/v1/jobs/{id}/fund", operation_id = "fundJob", tag = "jobs", params(Id<JobId>), security(("agent_key" = [])), request_body = Proof,
    responses(
        (status = OK, description = "The job is open", body = abi_escrow::report::JobSummary),
        (status = PAYMENT_REQUIRED, description = "The x402 terms, and why any payment was refused", body = shapes::FundingChallenge),
    ))]
async fn fund(
    State(context): Shared,
    Caller(buyer): Caller,
    Id(id): Id,
    request: Parts,
    Sent(Proof { proof }): Sent<Proof>,
) -> Result<Response, Fault> {
    let (escrow, payment) = (context.escrow()?, payment(&request, proof)?);
    if payment.is_some() {
        context.access.count(&request, context.now())?;
    }
    let receipt = |settlement| receipt_headers(&SettleResponse::from(settlement));
    Ok(match escrow.fund(buyer.id, id, payment.as_ref()).await? {
        Funding::Wanted { terms, refusal } => {
            let (error, detail) = refusal.map_or(
                ("payment_required", "pay the whole budget to open this job".into()),
                |it| (it.code(), it.to_string()),
            );
            let more = json!({ "job_id": id, "escrow": { "fee_taken_now": "0" } });
            challenge(&context, &request, terms, (error, &detail), more)
        }
        Funding::Pending(settlement) => {
            let detail = "the payment has no outcome yet, and the job opens once it has; repeat this request, or read status_url";
            let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, PENDING, detail)
                .beside(json!({ "status_url": format!("/api/v1/jobs/{id}") }));
            (receipt(&*settlement), Fault::from(problem.retry_after(Duration::from_secs(1))))
                .into_response()
        }
        Funding::Paid(settlement, job) => {
            (receipt(&*settlement), job.map(Json).map_err(Fault::from)).into_response()
        }
    })
}
