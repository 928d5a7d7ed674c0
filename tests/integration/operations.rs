//! What an operator, a monitor or a client generator reads.

use std::collections::HashSet;

use abi_devnet::Fault;
use abi_http::App;
use http::Method;
use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_openapi_document_lists_each_route_that_answers_and_has_no_loose_reference() {
    let rig = Rig::usdg().await;
    let reply = rig.get("/openapi.json").await;
    assert!(reply.json["openapi"].as_str().unwrap().starts_with("3.1"));
    for rest in reply.text.split("\"$ref\":\"#").skip(1) {
        let pointer = rest.split('"').next().unwrap();
        assert!(reply.json.pointer(pointer).is_some(), "{pointer}");
    }
    let routes = rig.get("/").await.json["routes"].clone();
    assert_eq!(routes.as_array().unwrap().len(), 80);
    for route in routes.as_array().unwrap().iter().filter_map(Value::as_str) {
        let (method, path) = route.split_once(' ').unwrap();
        let status =
            rig.get(&path.replace(['{', '}'], "")).method(method.parse().unwrap()).await.status;
        let documented = &reply.json["paths"][path][method.to_lowercase()]["responses"];
        assert!(
            (status != 404 || path.starts_with("/api/v1/") && path.contains("{id}"))
                && documented[status.to_string()].is_object(),
            "{route}: {status}"
        );
    }
}

/// That each example fits its schema is for `tests/outside/openapi` to check.
#[tokio::test(start_paused = true)]
async fn each_operation_has_a_name_a_summary_a_tag_and_examples() {
    let document = Rig::usdg().await.get("/openapi.json").await.json;
    let values = |of: &Value| of.as_object().unwrap().values().cloned().collect::<Vec<_>>();
    let (tags, mut ids) = (document["tags"].as_array().unwrap(), HashSet::new());
    for operation in values(&document["paths"]).iter().flat_map(values) {
        let id = operation["operationId"].as_str().unwrap();
        assert!(ids.insert(id.to_owned()) && operation["summary"].is_string(), "{id}");
        assert!(tags.iter().any(|tag| tag["name"] == operation["tags"][0]), "{id}");
        let mut bodies = values(&operation["responses"]);
        bodies.push(operation["requestBody"].clone());
        for media in bodies.iter().filter_map(|it| it.get("content")).flat_map(values) {
            assert!(media["examples"].is_object(), "{id}: no example of {media}");
        }
        for parameter in operation["parameters"].as_array().into_iter().flatten() {
            assert!(parameter["in"] != "path" || !parameter["example"].is_null(), "{id}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_count_outcomes_and_show_the_relayer() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    for call in [
        rig.verify(&payment),
        rig.settle(&payment),
        rig.settle(&payment),
        rig.settle(&payment).body(""),
    ] {
        call.await;
    }
    let metrics = rig.get("/metrics").await.text;
    let relayer =
        format!("abi_relayer_low{{network=\"eip155:46630\",relayer=\"{}\"}} 0", account(RELAYER));
    for line in [
        "abi_verify_total{outcome=\"ok\"} 1",
        "abi_settle_total{outcome=\"ok\"} 1",
        "abi_settle_total{outcome=\"duplicate_settlement\"} 1",
        "abi_settle_total{outcome=\"bad_request\"} 1",
        "abi_settle_seconds_count 3",
        "abi_network_up{network=\"eip155:46630\"} 1",
        &relayer,
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_settlement_with_no_outcome_for_ten_minutes_is_stuck() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    let survey = async || {
        let Reply { status, json, .. } = rig.get("/api/v1/ops/settlements").await;
        let length = |list: &str| json[list].as_array().unwrap().len();
        (status, json["in_flight"].clone(), length("pending"), length("stuck"))
    };
    rig.faults.always(SEND, Fault::Swallow);
    assert_eq!(rig.settle(&payment).await.outcome(), "settlement_pending");
    assert_eq!(survey().await, (200, json!(1), 1, 0));
    pass(600).await;
    assert_eq!(survey().await, (503, json!(1), 0, 1));
    rig.faults.clear();
    rig.until_status(&payment, "settled").await;
    assert_eq!(survey().await, (200, json!(0), 0, 0));
}

#[tokio::test(start_paused = true)]
async fn with_no_network_the_facilitator_is_unavailable() {
    let router =
        App::builder(Disk::store(TestClock::new(), false).await).build().await.unwrap().router;
    for call in
        [Call::get(&router, "/v1/x402/supported"), Call::post(&router, "/v1/x402/settle", "{}")]
    {
        let reply = call.await;
        assert_eq!((reply.status, reply.outcome()), (503, "unavailable"));
    }
}

#[tokio::test(start_paused = true)]
async fn any_origin_may_call() {
    let rig = Rig::usdg().await;
    let preflight =
        rig.get("/v1/x402/settle").method(Method::OPTIONS).header("origin", "https://page.example");
    let reply = preflight.header("access-control-request-headers", "authorization").await;
    assert_eq!(
        (reply.status, &reply.headers["access-control-allow-headers"]),
        (200, &"authorization".parse().unwrap())
    );
    assert_eq!(rig.get("/v1/nothing").await.headers["access-control-allow-origin"], "*");
}
