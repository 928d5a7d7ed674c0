//! The paid call, who signs it, and Ask.

use std::{collections::BTreeMap, sync::Arc};

use abi_agents::{
    ask::{MAX_REQUEST_CHARS, Question},
    report::{Addr, Routing, USDG_DECIMALS},
};
use abi_core::{Amount, AmountError, json};
use abi_x402::{
    Unavailable,
    gateway::{self, CallRequest, Gateway, header},
    paywall::Answer,
};
use axum::{
    Json,
    extract::{Request, State},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Act, Context, Reply, Shared,
    agents::Id,
    document::shapes,
    params::{Named, Query, Skill, object},
};
use crate::{body, paywall::whole, problem::Problem};

const MAX_BODY_BYTES: usize = 64 * 1024;

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(call)).routes(routes!(signing)).routes(routes!(ask))
}

/// What to buy.
#[derive(ToSchema)]
#[allow(dead_code, reason = "only its schema is used")]
struct Order {
    /// It may be in the URL instead.
    skill: Option<String>,
    /// Any JSON, which the agent gets as it is.
    input: Option<serde_json::Value>,
}

type SkillQuery = Query<Skill>;

/// Buy one call of an agent's skill
///
/// Without a payment it answers 402 with the terms. With one, it charges only for an output. The same
/// request with the same payment fetches that output again.
#[utoipa::path(
    post,
    path = "/v1/agents/{id}/call",
    operation_id = "callAgent",
    tag = "gateway",
    params(Id, SkillQuery),
    request_body = Order,
    responses(
        (status = OK, description = "The output, and what was paid", body = shapes::CallOutput),
        (status = PAYMENT_REQUIRED, description = "The x402 terms, or why the payment was refused", body = shapes::CallChallenge),
    )
)]
async fn call(
    State(context): Shared,
    Named(agent): Named,
    Query(Skill(skill)): SkillQuery,
    request: Request,
) -> Result<Response, Problem> {
    let message = "paid calls are not configured; they need sellers, and a relayer for their asset";
    let gateway = context.gateway.as_ref().ok_or_else(|| Problem::unavailable(message))?;
    let (request, body) = request.into_parts();
    let (body, origin) =
        (body::read(body, MAX_BODY_BYTES).await?, context.access.proxies.origin(&request));
    let asked = CallRequest {
        agent: &agent,
        skill: skill.as_deref(),
        body: &body,
        headers: &request.headers,
        origin: &origin,
    };
    let admit = || context.access.count(&request, context.now());
    let call = match gateway.open(asked, admit).await {
        Ok(call) => call,
        Err(answer) => return Ok(whole(answer)),
    };
    // Freed before the wait, since thousands wait at once.
    drop((request, body));
    // On a task of its own, so that a buyer who hangs up leaves no work unpaid or unstored.
    Ok(whole(match tokio::spawn(call.complete()).await {
        Ok(completed) => completed.deliver().await,
        Err(_) => Answer::from(&Unavailable::Stopped),
    }))
}

/// How forwarded calls are signed.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Signing {
    /// With none, no call is forwarded.
    signer: Option<Addr>,
    /// During a rotation, the one before it too.
    signers: Vec<Addr>,
    version: u32,
    chain_id: Option<u64>,
    scheme: &'static str,
    headers: BTreeMap<&'static str, &'static str>,
    /// The text that is signed.
    message: &'static str,
    max_age_seconds: u64,
}

/// Say who signs the calls that agents get
#[utoipa::path(get, path = "/v1/gateway", operation_id = "getGateway", tag = "gateway",
    responses((status = OK, description = "The signer and the format", body = Signing)))]
async fn signing(State(context): Shared) -> Json<Signing> {
    let signers: Vec<_> = context.gateway.iter().flat_map(Gateway::signers).map(Addr).collect();
    let indexed = context.index.as_ref().map(|index| index.setup().deployment.chain_id);
    Json(Signing {
        signer: signers.first().copied(),
        signers,
        version: gateway::VERSION,
        chain_id: context.gateway.as_ref().map(Gateway::chain_id).or(indexed),
        scheme: "eip191",
        headers: BTreeMap::from([
            ("version", header::VERSION),
            ("chainId", header::CHAIN_ID),
            ("timestamp", header::TIMESTAMP),
            ("callId", header::CALL_ID),
            ("signature", header::SIGNATURE),
        ]),
        message: gateway::MESSAGE,
        max_age_seconds: gateway::MAX_AGE_SECONDS,
    })
}

/// What someone wants done.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Asked {
    /// In plain words.
    #[schema(min_length = 1, max_length = 2000)]
    request: String,
    /// USDG for one call. Dearer sellers are left out.
    #[schema(value_type = Option<shapes::Ceiling>)]
    max_price: Option<Box<RawValue>>,
    /// Skips the choice, and ranks the sellers of this skill.
    skill: Option<String>,
}

/// A ceiling finer than USDG's unit rounds down, which lets in exactly the same prices.
fn ceiling(number: &RawValue) -> Result<Amount, Problem> {
    // The canonical form of these has an exponent, or more digits than an amount.
    match number.get().parse::<f64>() {
        Ok(0.0..1e-6) => return Ok(Amount::ZERO),
        Ok(1e21..) => return Ok(u128::MAX.into()),
        _ => {}
    }
    let digits = json::canonical(number.get().as_bytes()).unwrap_or_default();
    let digits = digits.trim_matches('"');
    let end = digits.find('.').map_or(digits.len(), |point| point + 1 + usize::from(USDG_DECIMALS));
    match Amount::from_decimal(digits, USDG_DECIMALS) {
        Err(AmountError::TooFine(_)) => Amount::from_decimal(&digits[..end], USDG_DECIMALS),
        read => read,
    }
    .map_err(|error| Problem::bad_request("maxPrice", error))
}

/// Find a skill for a request in plain words, and its best sellers
///
/// Nothing is paid.
#[utoipa::path(
    post,
    path = "/v1/ask/route",
    operation_id = "askRoute",
    tag = "gateway",
    request_body = Asked,
    responses(
        (status = OK, description = "The skill, if one fits", body = Routing),
    )
)]
async fn ask(State(context): Shared, request: Request) -> Reply<Routing> {
    let (index, (request, body)) = (context.index()?, request.into_parts());
    context.count(Act::Ask, &request)?;
    let asked: Asked = object(&body::read(body, MAX_BODY_BYTES).await?)?;
    let words = asked.request.trim();
    if !(1..=MAX_REQUEST_CHARS).contains(&words.chars().count()) {
        return Err(Problem::bad_request(
            "request",
            format!("write 1 to {MAX_REQUEST_CHARS} characters"),
        ));
    }
    let question = Question {
        request: words,
        max_price: asked.max_price.as_deref().map(ceiling).transpose()?,
        skill: asked.skill.as_deref().filter(|skill| !skill.trim().is_empty()),
        needs_endpoint: context.gateway.as_ref().is_some_and(|it| !it.config().demo_responder),
    };
    Ok(Json(index.ask(question, &context.access.proxies.origin(&request)).await?))
}
