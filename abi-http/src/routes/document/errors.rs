//! Which operation gives which error. A domain's errors bring their own status, code and words.

use std::time::Duration;

use abi_catalog::{Error as Catalog, listing::ResourceId};
use abi_core::{Amount, Refusal, id::parts::B128};
use abi_escrow::{Error as Escrow, job::State};
use http::StatusCode;
use serde_json::{Map, Value, json};

use super::JSON;
use crate::{problem::Problem, routes::Fault};

/// These read nothing that can fail, or say so in a body of their own.
const INFALLIBLE: &str = "listRoutes getOpenApi health ready metrics indexerHealth getGateway";
/// These answer a wrong request with a 402 too.
const UNREFUSING: &str = "jobQuote jobQuotePost";
/// Beside every change that needs an agent's key.
const COUNTED: &str = "settlePayment callAgent askRoute createBlob streamEvents registerAgent \
    jobReceipt registerProvider verifyProvider submitResource listResources search listBazaar \
    searchBazaar quote purchase execute";
const SPENDING: &str = "purchase execute";

/// Each error that only some operations give, with their ids.
fn particular() -> Vec<(Problem, &'static str)> {
    let least =
        Escrow::BudgetUneconomic { least: Amount::from(4000u128), decimal: "0.004000".into() };
    let of_jobs = [
        (Escrow::UnsupportedCurrency("USDC".into()), "createJob declareCapability"),
        (least, "createJob"),
        (Escrow::GasPriceUnknown, "createJob"),
        (Escrow::NotBuyer, "fundJob cancelJob acceptResult"),
        (Escrow::NotClaimHolder, "abandonJob submitResult refundJob"),
        (Escrow::NotParty, "disputeJob"),
        (Escrow::SelfClaim, "claimJob"),
        (Escrow::AttemptsExhausted, "claimJob"),
        (Escrow::ClaimTaken(State::Claimed), "claimJob"),
        (Escrow::ClaimExpired, "claimJob submitResult"),
        (Escrow::AlreadyFunded, "fundJob"),
        (Escrow::FundingInProgress, "fundJob"),
        (Escrow::ProofConsumed, "fundJob"),
        (
            Escrow::InvalidState(State::Cancelled),
            "fundJob cancelJob claimJob abandonJob submitResult acceptResult disputeJob refundJob",
        ),
        (Escrow::NotSettled(State::Open), "jobReceipt"),
        (Escrow::PayoutAddressMissing, "jobReceipt"),
    ];
    let of_catalog = [
        (Catalog::UrlRefused, "submitResource"),
        (Catalog::OriginVerified, "submitResource"),
        (Catalog::DuplicateResource(ResourceId(B128::ZERO)), "submitResource"),
        (Catalog::CatalogFull, "submitResource"),
        (Catalog::VerificationFailed("nothing is listed there".into()), "verifyProvider"),
        (Catalog::NotOwner, "editResource delistResource verifyProvider"),
        (Catalog::ResourceUnavailable, "editResource delistResource purchase execute"),
        (Catalog::NoMatch, "quote"),
        (Catalog::InvalidPayment("its fee leg is missing".into()), SPENDING),
        (Catalog::QuoteMismatch, SPENDING),
        (Catalog::QuoteExpired, SPENDING),
        (Catalog::IntentUsed, SPENDING),
        (Catalog::ProofConsumed, SPENDING),
        (Catalog::SettlementFailed(Refusal::NonceUsed), SPENDING),
        (Catalog::AlreadyPaid, "purchase"),
        (Catalog::IdempotencyConflict, "purchase"),
        (Catalog::AlreadyDelivered, "execute"),
        (Catalog::ExecutionInProgress, "execute"),
        (Catalog::UnsafeEndpoint, "execute"),
        (Catalog::ResponseTooLarge(4 << 20), "execute"),
        (Catalog::UpstreamUnreachable, "execute"),
    ];
    let of_calls = [
        (StatusCode::CONFLICT, "payment_conflict", "this payment was used for another request"),
        (StatusCode::CONFLICT, "payment_in_use", "another request is using this payment"),
        (
            StatusCode::GONE,
            "answer_not_kept",
            "this payment went through, but its answer was not kept",
        ),
        (
            StatusCode::BAD_GATEWAY,
            "agent_failed",
            "the agent could not be reached; nothing was charged",
        ),
        (
            StatusCode::GATEWAY_TIMEOUT,
            "agent_timeout",
            "the agent did not answer in time; nothing was charged",
        ),
        (StatusCode::GATEWAY_TIMEOUT, "timeout", "the work took too long"),
    ];
    let pending = "the payment has no outcome yet; repeat this request, and do not pay again";
    let pending = Problem::new(StatusCode::SERVICE_UNAVAILABLE, abi_x402::wire::PENDING, pending);

    let mut all = vec![(pending, "callAgent fundJob purchase execute")];
    all.extend(of_jobs.map(|(error, ids)| (*Fault::from(error).0, ids)));
    all.extend(of_catalog.map(|(error, ids)| (*Fault::from(error).0, ids)));
    all.extend(
        of_calls.map(|(status, code, words)| (Problem::new(status, code, words), "callAgent")),
    );
    all
}

fn is_among(id: &str, ids: &str) -> bool {
    ids.split_whitespace().any(|it| it == id)
}

/// The errors that follow from what an operation takes.
fn common(operation: &Value, id: &str, method: &str) -> impl Iterator<Item = Problem> + use<> {
    let (parameters, security) =
        (operation["parameters"].as_array(), operation["security"].as_array());
    let refuses = !is_among(id, UNREFUSING);
    let has_body = refuses && operation["requestBody"].is_object();
    let names_something = is_among(id, SPENDING)
        || parameters.into_iter().flatten().any(|it| it["in"] == "path" || it["name"] == "agent");
    let is_counted = is_among(id, COUNTED)
        || method != "get" && security.into_iter().flatten().any(|it| it["agent_key"].is_array());
    let wrong = if has_body {
        Problem::bad_request("body", "send a JSON object")
    } else {
        Problem::bad_request("limit", "give 1 or more")
    };
    let keyless = "send a valid key as `Authorization: Bearer KEY`";
    let (slow, large) = ("the body did not arrive within 10s", "the body is over 65536 bytes");
    let errors = [
        (has_body || refuses && parameters.is_some(), wrong),
        (security.is_some(), Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", keyless)),
        (names_something, Problem::not_found("there is nothing with this id")),
        (has_body, Problem::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", slow)),
        (has_body, Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", large)),
        (
            is_counted,
            Problem::rate_limited("too many such requests in the last minute", Duration::ZERO),
        ),
        (!is_among(id, INFALLIBLE), Problem::unavailable("the database failed; try again shortly")),
    ];
    errors.into_iter().filter_map(|(applies, error)| applies.then_some(error))
}

fn meaning(status: StatusCode) -> &'static str {
    match status.as_u16() {
        400 => "A parameter or the body is wrong",
        401 => "The key is missing or unknown",
        402 => "The payment was refused",
        403 => "The caller may not do this",
        404 => "Nothing has that name, or fits",
        408 => "The body took too long to arrive",
        409 => "It conflicts with what has happened",
        410 => "It is too late",
        413 => "The body is too large",
        429 => "A quota is used up",
        502 => "The seller or the payment failed",
        504 => "The seller did not answer in time",
        _ => "It is not configured, the database or the chain failed, or there is no outcome yet",
    }
}

pub(super) struct Table {
    particular: Vec<(Problem, &'static str)>,
    /// Those that the operations so far refer to.
    pub(super) examples: Map<String, Value>,
}

impl Table {
    pub(super) fn new() -> Self {
        Self { particular: particular(), examples: Map::new() }
    }

    /// Gives an operation a response for each of its error statuses, with an example for each code.
    pub(super) fn add_to(&mut self, operation: &mut Value, id: &str, method: &str, path: &str) {
        let is_market = crate::routes::market::has_path(path);
        let (schema, words) =
            if is_market { ("MarketError", "detail") } else { ("Problem", "message") };
        let common: Vec<_> = common(operation, id, method).collect();
        let own = self.particular.iter().filter(|(_, ids)| is_among(id, ids)).map(|(it, _)| it);
        for error in common.iter().chain(own) {
            let (status, code, body) = (error.status(), error.code(), error.body(words));
            let response = &mut operation["responses"][status.as_str()];
            if response.is_null() {
                let schema = json!({ "$ref": format!("#/components/schemas/{schema}") });
                *response = json!({ "description": meaning(status), "content": { JSON: { "schema": schema } } });
            }
            // One code may come with other words on another route.
            let (mut name, example) = (format!("{schema}.{code}"), json!({ "value": body }));
            if self.examples.get(&name).is_some_and(|other| *other != example) {
                name.push_str(".2");
            }
            response["content"][JSON]["examples"][code] =
                json!({ "$ref": format!("#/components/examples/{name}") });
            self.examples.insert(name, example);
        }
    }
}
