//! Each bad parameter, each unknown name, and a server that has no deployment.

use serde_json::{Value, json};

use super::world::World;
use crate::rig::{Call, DiskFault, Rig, pass};

/// A route, one of its numbers, and the most that it may be.
const RANGES: [(&str, &str, u32); 10] = [
    ("/v1/stats/history", "days", 365),
    ("/v1/agents/1/buybacks", "limit", 100),
    ("/v1/agents/1/activity", "limit", 200),
    ("/v1/agents/1/holders", "limit", 100),
    ("/v1/agents/1/network", "days", 365),
    ("/v1/agents/1/earnings", "days", 365),
    ("/v1/agents/1/payers", "days", 365),
    ("/v1/agents/1/payers", "limit", 100),
    ("/v1/calls", "limit", 200),
    ("/v1/grants", "limit", 200),
];

pub(super) const OF_AN_AGENT: [&str; 8] =
    ["", "/prices", "/buybacks", "/activity", "/holders", "/network", "/earnings", "/payers"];

#[tokio::test(start_paused = true)]
async fn a_bad_parameter_is_named() {
    let world = World::new().await;
    world.launch(1, "ONE", "").await;
    let server = world.serve().await;
    let assert_names = async |path: String, names: Value| {
        let reply = server.call(&path).await;
        assert_eq!((reply.status, reply.outcome()), (400, "bad_request"), "{path}");
        let issues = reply.json["issues"].as_array().unwrap();
        assert_eq!(
            issues.iter().map(|issue| issue["path"].clone()).collect::<Value>(),
            names,
            "{path}"
        );
    };
    for (route, name, max) in RANGES {
        for good in ["1", "%201%20", &max.to_string()] {
            server.get(&format!("{route}?{name}={good}&unknown=0")).await;
        }
        let twice = format!("1&{name}=2");
        for bad in
            ["0", "-1", "1.5", "ten", "%ff", "99999999999999999999", &(max + 1).to_string(), &twice]
        {
            assert_names(format!("{route}?{name}={bad}"), json!([name])).await;
        }
    }
    for (path, names) in [
        ("/v1/agents/1/prices?tf=1Y", json!(["tf"])),
        ("/v1/agents/1/prices?tf=1m", json!(["tf"])),
        ("/v1/agents/1/payers?days=0&limit=0", json!(["days", "limit"])),
        ("/v1/calls?payer=0x12&limit=0&cursor=x", json!(["payer", "limit", "cursor"])),
        ("/v1/arenas/first", json!(["id"])),
        ("/v1/arenas/-1/leaderboard", json!(["id"])),
        ("/v1/blobs/0x12", json!(["hash"])),
        ("/v1/agents/%ff", json!(["path"])),
    ] {
        assert_names(path.into(), names).await;
    }
    let reply = server.call("/v1/stream").header("last-event-id", "soon").await;
    assert_eq!((reply.status, &reply.json["issues"][0]["path"]), (400, &json!("Last-Event-ID")));
}

#[tokio::test(start_paused = true)]
async fn what_does_not_exist_is_not_found() {
    let world = World::new().await;
    world.launch(1, "ONE", "").await;
    let server = world.serve().await;
    let mut paths = vec![format!("/v1/blobs/0x{}", "0".repeat(64)), "/v1/agents/1/nothing".into()];
    for name in ["0", "2", "TWO", "99999999999999999999"] {
        paths.extend(OF_AN_AGENT.map(|route| format!("/v1/agents/{name}{route}")));
        paths.extend(["calls", "grants"].map(|route| format!("/v1/{route}?agent={name}")));
    }
    paths.extend(
        ["1", "1/leaderboard", "99999999999999999999"].map(|it| format!("/v1/arenas/{it}")),
    );
    for path in paths {
        let reply = server.call(&path).await;
        assert_eq!((reply.status, reply.outcome()), (404, "not_found"), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_deployment_the_routes_are_unavailable() {
    let rig = Rig::usdg().await;
    let health = rig.get("/v1/health").await.json;
    assert_eq!((&health["ok"], &health["deployed"]), (&json!(false), &json!(false)));
    let routes = rig.get("/").await.json["routes"].take();
    let routes = routes
        .as_array()
        .unwrap()
        .iter()
        .map(|route| route.as_str().unwrap().split_once(' ').unwrap());
    let of_agents = routes.filter(|(_, path)| {
        path.starts_with("/v1/")
            && !path.contains("x402")
            && !["/v1/health", "/v1/gateway"].contains(path)
    });
    let mut checked = 0;
    for (method, path) in of_agents {
        let path = path.replace("{id}", "1").replace("{hash}", &"0".repeat(64));
        let reply = Call::get(&rig.router, &path).method(method.parse().unwrap()).await;
        assert_eq!((reply.status, reply.outcome()), (503, "unavailable"), "{path}");
        checked += 1;
    }
    assert_eq!(checked, 24);
}

#[tokio::test(start_paused = true)]
async fn a_failed_database_is_reported_and_outlived() {
    let world = World::new().await;
    let agent = world.launch(1, "ONE", "").await;
    let server = world.serve().await;
    server.store.driver().set(Some(DiskFault::Down));
    world.pay(2, &agent, 1).await;
    pass(10).await;
    let reply = server.call("/v1/agents/1").await;
    assert_eq!((reply.status, reply.text.contains("secret")), (503, false));
    assert_eq!(server.get("/v1/health").await["error"], "the database failed");
    server.store.driver().set(None);
    server.catch_up().await;
    assert_eq!(server.get("/v1/agents/1").await["calls24h"], 1);
}
