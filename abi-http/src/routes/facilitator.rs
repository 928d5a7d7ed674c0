//! The x402 facilitator's routes.

use std::{sync::Arc, time::Instant};

use abi_core::{Address, B256};
use abi_x402::{
    Echo, Facilitator, Unavailable,
    wire::{
        FacilitatorRequest, IDEMPOTENCY_KEY, SettleResponse, SettlementView, Supported,
        VerifyResponse, parse_network,
    },
};
use axum::{
    Json,
    body::Body,
    extract::{
        Path, Query, Request, State,
        rejection::{PathRejection, QueryRejection},
    },
};
use http::{HeaderMap, request::Parts};
use serde::Deserialize;
use serde_json::json;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Context, Reply, Shared,
    params::{hex, object},
};
use crate::{body, problem::Problem};

const MAX_BODY_BYTES: usize = 64 * 1024;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new()
        .routes(routes!(supported))
        .routes(routes!(verify))
        .routes(routes!(settle))
        .routes(routes!(settlement))
}

/// The same, for a path of the caller's own.
pub(super) fn unprefixed() -> axum::Router<Arc<Context>> {
    use axum::routing::{get, post};
    axum::Router::new()
        .route("/supported", get(supported))
        .route("/verify", post(verify))
        .route("/settle", post(settle))
        .route("/settlements/{payer}/{nonce}", get(settlement))
}

impl Context {
    fn configured(&self) -> Result<&Facilitator, Problem> {
        let message = "payments are not configured; the operator must name a network and an asset";
        match self.facilitator.settler().assets().next() {
            Some(_) => Ok(&self.facilitator),
            None => Err(Problem::unavailable(message)),
        }
    }

    async fn payment(&self, request: &Parts, body: Body) -> Result<FacilitatorRequest, Problem> {
        self.configured()?;
        self.access.authorize(&request.headers)?;
        object(&body::read(body, MAX_BODY_BYTES).await?)
    }

    async fn verify(&self, request: Request) -> Result<VerifyResponse, Problem> {
        let (request, body) = request.into_parts();
        let payment = self.payment(&request, body).await?;
        let (echo, verifying) = (Echo::of(&payment), self.facilitator.verify(&payment));
        // Freed before the wait, since thousands wait at once.
        drop((request, payment));
        verifying
            .await
            .map_err(|error| Problem::from(error.clone()).beside(echo.unverified(&error)))
    }

    /// With the headers that say what became of its extensions.
    async fn settle(&self, request: Request) -> Result<(HeaderMap, SettleResponse), Problem> {
        let (request, body) = request.into_parts();
        let payment = self.payment(&request, body).await?;
        let echo = Echo::of(&payment);
        let failed = |error: Unavailable| {
            Problem::from(error.clone()).beside(echo.clone().unsettled(&error))
        };
        // A retry starts no settlement, and refusing it would hide that the buyer has paid.
        if let Err(limited) = self.access.count(&request, self.now())
            && !self.facilitator.has_accepted(&payment).await.map_err(failed)?
        {
            return Err(failed(limited));
        }
        let key = request.headers.get(IDEMPOTENCY_KEY).map(|key| key.as_bytes());
        let settling = self.facilitator.settle(&payment, key);
        drop(request);
        // Kept through the wait only if it asks to be listed.
        let is_hopeful = |it: &FacilitatorRequest| {
            it.payment_payload.extensions.as_ref().is_some_and(|it| it.get().contains("bazaar"))
        };
        let hopeful = self.catalog.as_ref().zip(Some(payment).filter(is_hopeful).map(Box::new));
        let (settled, mut headers) = (settling.await.map_err(failed)?, HeaderMap::new());
        if let Some((catalog, payment)) = hopeful.filter(|_| settled.success)
            && let Some(listed) = Box::pin(catalog.consider(&payment)).await
        {
            let outcome = listed.map_or_else(
                |reason| json!({ "status": "rejected", "rejectedReason": reason }),
                |()| json!({ "status": "success" }),
            );
            headers.insert(
                "extension-responses",
                abi_x402::wire::encode_header(&json!({ "bazaar": outcome })),
            );
        }
        Ok((headers, settled))
    }
}

/// List the versions, networks and assets that are taken
#[utoipa::path(
    get,
    path = "/v1/x402/supported",
    operation_id = "listSupported",
    tag = "facilitator",
    responses(
        (status = OK, description = "One kind for each version and network", body = Supported),
    )
)]
async fn supported(State(context): Shared) -> Reply<Supported> {
    let mut supported = context.configured()?.supported();
    supported.extensions.extend(context.catalog.as_ref().map(|_| "bazaar".into()));
    Ok(Json(supported))
}

/// Say whether a payment would settle
///
/// Reserves nothing.
#[utoipa::path(
    post,
    path = "/v1/x402/verify",
    operation_id = "verifyPayment",
    tag = "facilitator",
    request_body = FacilitatorRequest,
    security((), ("api_key" = [])),
    responses(
        (status = OK, description = "The verdict, good or bad", body = VerifyResponse),
    )
)]
async fn verify(State(context): Shared, request: Request) -> Reply<VerifyResponse> {
    let began = Instant::now();
    let reply = context.verify(request).await;
    let outcome = reply.as_ref().map(|reply| reply.invalid_reason.as_deref());
    context.metrics.verify.record(began, outcome);
    reply.map(Json)
}

/// Move the money, and wait for proof
///
/// One call for each authorization gets `success: true`. After `settlement_pending`, a 503 or a
/// lost reply, repeat the same call: nothing is sent twice.
#[utoipa::path(
    post,
    path = "/v1/x402/settle",
    operation_id = "settlePayment",
    tag = "facilitator",
    request_body = FacilitatorRequest,
    params((
        "Idempotency-Key" = Option<String>,
        Header,
        nullable = false,
        description = "A secret of the caller's. Repeating it gets the same success again",
    )),
    security((), ("api_key" = [])),
    responses(
        (status = OK, description = "Success, refusal or pending", body = SettleResponse),
    )
)]
async fn settle(
    State(context): Shared,
    request: Request,
) -> Result<(HeaderMap, Json<SettleResponse>), Problem> {
    let began = Instant::now();
    let reply = context.settle(request).await;
    let outcome = reply.as_ref().map(|(_, reply)| reply.error_reason.as_deref());
    context.metrics.settle.record(began, outcome);
    reply.map(|(headers, reply)| (headers, Json(reply)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Look on this network only.
    network: Option<String>,
    /// Look at this token only.
    #[param(pattern = "^0x[0-9a-fA-F]{40}$")]
    asset: Option<String>,
}

/// Say what became of a payment
#[utoipa::path(
    get,
    path = "/v1/x402/settlements/{payer}/{nonce}",
    operation_id = "getSettlement",
    tag = "facilitator",
    params(
        ("payer" = String, Path, description = "The authorization's `from`", pattern = "^0x[0-9a-fA-F]{40}$"),
        ("nonce" = String, Path, description = "The authorization's `nonce`", pattern = "^0x[0-9a-fA-F]{64}$"),
        Filter,
    ),
    responses(
        (status = OK, description = "Where it stands", body = SettlementView),
    )
)]
async fn settlement(
    State(context): Shared,
    path: Result<Path<(String, String)>, PathRejection>,
    filter: Result<Query<Filter>, QueryRejection>,
) -> Reply<SettlementView> {
    let Path((payer, nonce)) = path.map_err(|error| Problem::bad_request("path", error))?;
    let Query(filter) = filter.map_err(|error| Problem::bad_request("query", error))?;
    let payer = hex::<Address>("payer", &payer)?.into();
    let asset = filter.asset.map(|asset| hex::<Address>("asset", &asset)).transpose()?;
    let (nonce, network) =
        (hex::<B256>("nonce", &nonce)?, filter.network.as_deref().map(parse_network));
    let found =
        context.configured()?.settlement(payer, nonce, network.as_ref(), asset.map(Into::into));
    let unknown = || Problem::not_found("this facilitator has accepted no such payment");
    found.await?.map(Json).ok_or_else(unknown)
}
