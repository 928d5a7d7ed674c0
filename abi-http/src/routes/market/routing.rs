//! Quoting, purchasing and executing.

use std::sync::Arc;

use abi_catalog::{
    Error, Execution,
    intent::IntentId,
    report::{IntentState, RouteQuote, Routed},
    request::{Call, Purchase, Wanted},
};
use abi_x402::{Unavailable, wire::IDEMPOTENCY_KEY};
use axum::{Json, extract::State};
use http::{StatusCode, request::Parts};
use serde_json::json;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Act, Context, Fault, Id, Reply, Sent};
use crate::{
    problem::Problem,
    routes::{Shared, document::shapes},
};

const MAX_CALL_BYTES: usize = 1 << 20;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(route_quote))
        .routes(routes!(purchase))
        .routes(routes!(intent))
        .routes(routes!(execute))
}

/// Quote the best resource that fits, and reserve its terms
///
/// Nothing is charged.
#[utoipa::path(post, path = "/api/v1/route/quote", operation_id = "quote", tag = "routing", request_body = Wanted,
    responses((status = OK, description = "The quote", body = RouteQuote)))]
async fn route_quote(
    State(context): Shared,
    request: Parts,
    Sent(wanted): Sent<Wanted>,
) -> Reply<RouteQuote> {
    let router = context.catalog()?.router();
    context.count(Act::Write, &request)?;
    Ok(Json(router.quote(&wanted).await?))
}

impl Context {
    /// A repeat starts no settlement, and refusing it would hide that the buyer has paid.
    async fn count_payment(&self, request: &Parts, intent: &str) -> Result<(), Fault> {
        match self.access.count(request, self.now()) {
            Err(limited) if self.catalog()?.router().lookup(intent).await?.legs.is_empty() => {
                Err(limited.into())
            }
            _ => Ok(()),
        }
    }
}

/// While a payment is pending, it says where to ask again.
fn fault(error: Error, intent: &str) -> Fault {
    match (&error, intent.parse::<IntentId>()) {
        (Error::SettlementPending, Ok(id)) => {
            Fault::from(error).beside(json!({ "status_url": format!("/api/v1/purchase/{id}") }))
        }
        _ => error.into(),
    }
}

/// Pay an intent's seller and fee together
///
/// It calls nothing. After 503 `settlement_pending`, repeat the same request.
#[utoipa::path(post, path = "/api/v1/purchase", tag = "routing", request_body = Purchase,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A repeat with it gets the first outcome")),
    responses(
        (status = OK, description = "The seller is paid", body = IntentState),
    ))]
async fn purchase(
    State(context): Shared,
    request: Parts,
    Sent(sent): Sent<Purchase>,
) -> Reply<IntentState> {
    let (router, key) = (
        context.catalog()?.router(),
        request.headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes()),
    );
    context.count_payment(&request, &sent.intent_id).await?;
    Ok(Json(router.purchase(&sent, key).await.map_err(|error| fault(error, &sent.intent_id))?))
}

/// Say what has become of an intent
#[utoipa::path(get, path = "/api/v1/purchase/{id}", operation_id = "getIntent", tag = "routing", params(Id<IntentId>),
    responses((status = OK, description = "Its state", body = IntentState)))]
async fn intent(State(context): Shared, Id(id): Id<IntentId>) -> Reply<IntentState> {
    Ok(Json(context.catalog()?.router().lookup(&id.to_string()).await?))
}

/// Pay an intent's fee, and pass a call through to its seller
///
/// The fee stays good until the seller has delivered once.
#[utoipa::path(post, path = "/api/v1/route/execute", tag = "routing", request_body = Call,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "With it, a delivered call may be repeated three times")),
    responses(
        (status = OK, description = "The seller's answer", body = Routed),
        (status = PAYMENT_REQUIRED, description = "The fee or the seller must be paid, or the fee was refused", body = shapes::RoutingChallenge),
    ))]
async fn execute(
    State(context): Shared,
    request: Parts,
    Sent(call): Sent<Call, MAX_CALL_BYTES>,
) -> Reply<Routed> {
    let (router, key) =
        (context.catalog()?.router(), request.headers.get(IDEMPOTENCY_KEY).cloned());
    context.count(if call.intent_id.is_some() { Act::Write } else { Act::CallFree }, &request)?;
    if let Some((intent, _)) = call.intent_id.as_ref().zip(call.fee_payment.as_ref()) {
        context.count_payment(&request, intent).await?;
    }
    let intent = call.intent_id.clone().unwrap_or_default();
    // On a task of its own, so that a buyer who hangs up does not leave the intent busy.
    let calling =
        tokio::spawn(
            async move { router.execute(&call, key.as_ref().map(|key| key.as_bytes())).await },
        );
    let unpaid = |error, detail| Problem::new(StatusCode::PAYMENT_REQUIRED, error, detail);
    let refusal = match calling
        .await
        .map_err(|_| Unavailable::Stopped)?
        .map_err(|error| fault(error, &intent))?
    {
        Execution::Routed(routed) => return Ok(Json(*routed)),
        Execution::FeeRequired(terms) => {
            unpaid("fee_required", "sign the fee leg, and send it as fee_payment")
                .beside(json!({ "payment_requirements": terms }))
        }
        Execution::SellerPaymentRequired { challenge, response } => {
            let detail = "the fee is paid; answer seller_challenge, and send that header's value as seller_payment";
            unpaid("seller_payment_required", detail)
                .beside(json!({ "seller_challenge": challenge, "response": response }))
        }
    };
    Err(refusal.into())
}
