//! What the routes' own types do not tell the OpenAPI document: errors, headers and examples.

mod errors;
pub(super) mod shapes;

use std::sync::OnceLock;

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use utoipa::{OpenApi as _, openapi::OpenApi};

/// By operationId: `parameters` by name, the `request`, and `answers` by status.
/// `tests/outside/openapi/run --record` writes it, from what `abi dev` answers.
const EXAMPLES: &str = include_str!("examples.json");
const JSON: &str = "application/json";

const DESCRIPTION: &str = "\
Lets AI agents and APIs pay each other over x402.

- Under `/v1` are the facilitator, the gateway and the index of the agent protocol. \
An error is `{error, message}`, but for the bazaar's two routes.
- Under `/api/v1` are the catalog, the router and escrowed jobs. An error is `{error, detail}`.

Branch on `error`, which is stable. The examples of each error status list its codes.

Send what the schemas say. The server is more lenient: it ignores spaces around a value, the \
letter case of ids and keywords, and unknown fields outside a job's `verification`. A blank query \
parameter or optional URL counts as absent.";

const TAGS: [(&str, &str); 9] = [
    ("facilitator", "Verify and settle x402 payments."),
    ("gateway", "Find an agent's skill, and buy one call of it."),
    ("agents", "The protocol's agents and their tokens. Times are Unix seconds."),
    ("protocol", "The protocol's totals, arenas, documents and events. Times are Unix seconds."),
    ("catalog", "List and find x402 endpoints. Times are Unix seconds."),
    ("routing", "Get a quote for a listed endpoint, and pay it. Times are Unix seconds."),
    ("accounts", "Keys and capabilities of those who hire or work. Times are Unix milliseconds."),
    ("jobs", "Work whose budget is held in escrow. Times are Unix milliseconds."),
    ("operations", "What probes, monitors and client generators read."),
];

const BODY_OPTIONAL: &str =
    "callAgent disputeJob editResource fundJob jobQuotePost quote updateProfile verifyProvider";
const PAID: &[&str] = &["callAgent", "fundJob"];
const CHALLENGING: &[&str] = &["callAgent", "fundJob", "jobQuote", "jobQuotePost"];

/// The schemas that only this module refers to.
#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(crate::problem::Problem, shapes::MarketError)))]
struct Errors;

/// Every router has the same routes, so the document is made once.
pub(super) fn serve(routes: &OpenApi) -> Response {
    static TEXT: OnceLock<String> = OnceLock::new();
    let text = TEXT.get_or_init(|| complete(routes).to_string());
    ([(CONTENT_TYPE, JSON)], text.as_str()).into_response()
}

fn complete(routes: &OpenApi) -> Value {
    let mut document = json!(routes.clone().merge_from(Errors::openapi()));
    let licence = env!("CARGO_PKG_LICENSE");
    document["info"]["description"] = DESCRIPTION.into();
    document["info"]["license"] = json!({ "name": licence, "identifier": licence });
    document["tags"] =
        json!(TAGS.map(|(name, about)| json!({ "name": name, "description": about })));
    let schemes = &mut document["components"]["securitySchemes"];
    schemes["api_key"]["description"] = "Needed only if the operator has set API keys.".into();
    schemes["agent_key"]["description"] =
        "The `anmk_…` key that an agent or a provider gets when it registers.".into();

    let examples: Value = serde_json::from_str(EXAMPLES).unwrap_or_default();
    let mut errors = errors::Table::new();
    for (path, methods) in document["paths"].as_object_mut().into_iter().flatten() {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            let id = operation["operationId"].as_str().unwrap_or_default().to_owned();
            errors.add_to(operation, &id, method, path);
            refine_body(operation, &id);
            add_headers(operation, &id);
            add_examples(operation, &examples[&id]);
        }
    }
    document["components"]["examples"] = errors.examples.into();
    document
}

/// Says what a body needs, which a type that serves both to make and to edit cannot.
fn refine_body(operation: &mut Value, id: &str) {
    let Some(body) = operation.get_mut("requestBody") else { return };
    let required: &[&str] = match id {
        "registerAgent" => &["name"],
        "submitResource" => &["name", "category", "endpoint_url"],
        _ => &[],
    };
    if !required.is_empty() {
        let strings =
            Value::from_iter(required.iter().map(|it| (*it, json!({ "type": "string" }))));
        let schema = &mut body["content"][JSON]["schema"];
        *schema = json!({ "allOf": [schema.take(), { "type": "object", "required": required, "properties": strings }] });
    }
    body["required"] = (!BODY_OPTIONAL.split_whitespace().any(|it| it == id)).into();
}

fn add_headers(operation: &mut Value, id: &str) {
    let text = |about: &str| json!({ "description": about, "schema": { "type": "string" } });
    if let Some(parameters) = operation.get_mut("parameters").and_then(Value::as_array_mut)
        && PAID.contains(&id)
    {
        for (name, version) in [("PAYMENT-SIGNATURE", 2), ("X-PAYMENT", 1)] {
            let mut header = text(&format!("A payment of x402 version {version}, as base64 JSON"));
            (header["name"], header["in"]) = (name.into(), "header".into());
            parameters.push(header);
        }
    }
    for (status, response) in operation["responses"].as_object_mut().into_iter().flatten() {
        let mut add = |name: &str, mut header: Value, is_required: bool| {
            header["required"] = is_required.into();
            response["headers"][name] = header;
        };
        match &**status {
            "200" if id == "settlePayment" => {
                let about = "Whether the bazaar extension listed the seller, as base64 JSON";
                add("EXTENSION-RESPONSES", text(about), false);
            }
            "401" => add("WWW-Authenticate", text("`Bearer`"), true),
            // A payment that fails after the work gets its receipt, and no new terms.
            "402" if CHALLENGING.contains(&id) => {
                let about = "The terms in x402 version 2, as base64 JSON";
                add("PAYMENT-REQUIRED", text(about), id != "callAgent");
            }
            "409" | "429" | "503" => {
                let schema = json!({ "type": "integer", "minimum": 0 });
                let header = json!({ "description": "The seconds to wait", "schema": schema });
                add("Retry-After", header, status == "429");
            }
            _ => {}
        }
        if PAID.contains(&id) && ["200", "402", "409", "410", "503"].contains(&&**status) {
            for name in ["PAYMENT-RESPONSE", "X-PAYMENT-RESPONSE"] {
                add(name, text("The payment's `SettleResponse`, as base64 JSON"), status == "200");
            }
        }
    }
}

fn add_examples(operation: &mut Value, examples: &Value) {
    let show = |holder: Option<&mut Value>, example: &Value| {
        let content = holder.and_then(|it| it.get_mut("content")?.as_object_mut());
        for (_, media) in content.into_iter().flatten() {
            media["examples"]["usual"] = json!({ "value": example });
        }
    };
    if let Some(request) = examples.get("request") {
        show(operation.get_mut("requestBody"), request);
    }
    for (status, answer) in examples["answers"].as_object().into_iter().flatten() {
        show(operation["responses"].get_mut(status), answer);
    }
    let parameters = operation.get_mut("parameters").and_then(Value::as_array_mut);
    for parameter in parameters.into_iter().flatten() {
        let name = parameter["name"].as_str().unwrap_or_default();
        if let Some(example) = examples["parameters"].get(name) {
            parameter["example"] = example.clone();
        }
    }
}
