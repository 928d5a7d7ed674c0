//! `abi dev`, `abi deploy` and `abi serve --deployment`, as processes.

use std::{process::Stdio, sync::Arc, time::Duration};

use abi_core::{Clock, Transport, transport::Exchange};
use abi_devnet::{Devnet, Node, Setup, protocol::calls::Registry, test_key};
use abi_http::{HttpTransport, SystemClock};
use alloy_sol_types::SolCall;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::refusals::OF_AN_AGENT;
use crate::rig::{
    Reply,
    process::{Server, Site, abi},
    until,
};

async fn get(server: &Server, path: &str) -> Value {
    let request = http::Request::get(format!("{}{path}", server.url)).body(Default::default());
    let exchange =
        Exchange::new(request.unwrap(), Duration::from_secs(60), 1 << 20).operator_chosen();
    Reply::from(HttpTransport::new().send(exchange).await.unwrap()).json
}

#[tokio::test]
async fn dev_has_something_to_show_on_every_route_unless_it_is_empty() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(abi(directory.path(), "dev --listen 127.0.0.1:0")).await;
    let scout = get(&server, "/v1/agents/2").await;
    assert_eq!(scout["ticker"], "SCOUT");
    assert_eq!(
        (&scout["pricing"][0]["skill"], &scout["pricing"][0]["price"]),
        (&json!("web.research"), &json!(0.08))
    );
    let stats = get(&server, "/v1/stats").await;
    assert!(stats.as_object().unwrap().values().all(|it| it.as_f64() > Some(0.0)), "{stats}");
    assert!(stats["updatedAt"].as_u64().unwrap().abs_diff(SystemClock.now().seconds()) < 600);
    let days = get(&server, "/v1/stats/history").await["points"].take();
    assert!(days.as_array().unwrap()[..29].iter().all(|day| day["calls"] != 0), "{days}");

    let general =
        ["agents", "skills", "calls", "grants", "wanted", "arenas", "arenas/2/leaderboard"];
    let of_scout = OF_AN_AGENT.map(|route| format!("agents/2{route}"));
    for route in general.into_iter().chain(of_scout.iter().map(String::as_str)) {
        let answer = get(&server, &format!("/v1/{route}")).await;
        let mut lists = answer.as_object().unwrap().values().filter_map(Value::as_array).peekable();
        assert!(lists.peek().is_some() && lists.all(|list| !list.is_empty()), "{route}: {answer}");
    }
    let uri = scout["metadataURI"].as_str().unwrap().strip_prefix(&server.url).unwrap();
    assert_eq!(get(&server, uri).await["name"], "SCOUT");

    let empty = Server::start(abi(directory.path(), "dev --empty --listen 127.0.0.1:0")).await;
    assert_eq!(get(&empty, "/v1/agents").await, json!({ "items": [] }));
    assert_eq!(get(&empty, "/v1/stats").await["protocolFeeBps"], 3000);
}

/// Whether it succeeded, and what it said on stderr.
async fn deploy(site: &Site, flags: &str) -> (bool, String) {
    let mut command = abi(site.directory.path(), &format!("deploy {flags}"));
    let command = command.env("ABI_PRIVATE_KEY", format!(" {}\r\n", test_key(0)).to_uppercase());
    let output = command.stderr(Stdio::piped()).output().await.unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[tokio::test]
async fn what_deploy_writes_is_served_with_a_key_or_without() {
    let site = Site::new(Setup::usdg()).await;
    let (usdg, url) = (site.devnet.token().address, site.rpc_url());
    let flags = format!("--rpc-url {url} --usdg {usdg}");
    assert!(deploy(&site, &flags).await.0);
    assert!(deploy(&site, &flags).await.1.contains("46630.json exists"), "it overwrites nothing");
    let text =
        std::fs::read_to_string(site.directory.path().join("deployments/46630.json")).unwrap();
    let mut file: Value = text.parse().unwrap();
    let registry = file["registry"].as_str().unwrap().parse().unwrap();
    // A stranger's URL does not reach this machine.
    let launch =
        Registry::launchCall::new(("One".into(), "ONE".into(), site.rpc.url().into(), 0, 0));
    site.devnet.execute(test_key(1), registry, launch).await.unwrap();

    let deployment = file.clone();
    file["governor"] = json!(abi_core::Address::ZERO);
    site.write("saved.json", &format!("\u{feff}{file:#}\n").replace('\n', "\r\n"));
    let serve = format!(
        "serve --listen 127.0.0.1:0 {} --rpc-url {url} --deployment saved.json",
        site.database
    );
    for has_key in [false, true] {
        let mut command = abi(site.directory.path(), &serve);
        if !has_key {
            command.env_remove("ABI_RELAYER_KEY");
        }
        let mut server = Server::start(command).await;
        until("it has indexed", async || get(&server, "/v1/health").await["ok"] == true).await;
        assert_eq!(get(&server, "/v1/deployment").await, deployment);
        let agents = get(&server, "/v1/agents").await["items"].take();
        assert_eq!((agents.as_array().unwrap().len(), &agents[0]["name"]), (1, &json!("One")));
        assert_eq!(get(&server, "/v1/health").await["relayer"].is_string(), has_key);
        assert_eq!(get(&server, "/v1/x402/supported").await["kinds"].is_array(), has_key);
        assert_eq!(get(&server, "/ready").await["ready"], true);
        if !has_key {
            let refusal = server.until_logged("could not fetch a document").await;
            assert!(refusal["cause"].as_str().unwrap().contains("public address"), "{refusal}");
        }
        server.process.kill().await.unwrap();
    }
}

#[tokio::test]
async fn deploy_and_serve_say_what_is_wrong() {
    let site = Site::new(Setup::usdg()).await;
    let mainnet = Devnet::install(
        Arc::new(Node::new(8453)),
        Node::URL,
        Setup::new(8453, site.devnet.token().clone()),
    );
    let mainnet = mainnet.await.unwrap();
    let rpc = abi_devnet::serve(mainnet.transport(), mainnet.url()).await.unwrap();
    let (deployed, said) = deploy(&site, &format!("--rpc-url {}", rpc.url())).await;
    assert!(!deployed && said.contains("unaudited"), "{said}");
    assert!(deploy(&site, &format!("--rpc-url {} --test-chain 8453", rpc.url())).await.0);
    let (_, said) =
        deploy(&site, &format!("--rpc-url {} --usdg {}", site.rpc_url(), crate::rig::SHOP)).await;
    assert!(said.contains("not a token"), "{said}");

    let (some, node) = (crate::rig::SHOP, format!("--rpc-url {}", site.rpc_url()));
    site.write("bare.json", &json!({ "chainId": 46630, "usdg": some }).to_string());
    site.write(
        "typo.json",
        &json!({ "chainId": 46630, "usdg": some, "registry": "0x12" }).to_string(),
    );
    for (flags, cause) in [
        (format!("{node} --deployment deployments/8453.json"), "serves chain 46630, not 8453"),
        ("--deployment deployments/8453.json".into(), "name a node of it with --rpc-url"),
        (format!("{node} --deployment bare.json"), "no address for registry"),
        (format!("{node} --deployment typo.json"), "write registry as an address"),
        (node, "--rpc-url needs --asset or --deployment"),
    ] {
        let mut command =
            abi(site.directory.path(), &format!("serve --listen 127.0.0.1:0 {flags}"));
        let output =
            command.env_remove("ABI_RELAYER_KEY").stderr(Stdio::piped()).output().await.unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && said.contains(cause), "{flags}: {said}");
    }
}
