//! `abi ask`, `abi call`, `abi agents` and `abi agent launch`.

use abi_devnet::{Setup, protocol::Protocol, test_key};
use axum::{Router, routing::post};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{
    account,
    process::{Server, Site, abi, output},
};

async fn run(server: &Server, arguments: &[&str]) -> Result<String, String> {
    let mut command = abi(&std::env::temp_dir(), "");
    command.args(arguments).env("ABI_API_URL", &server.url);
    output(command).await
}

#[tokio::test]
async fn against_dev_they_need_no_key() {
    let directory = TempDir::new().unwrap();
    let server = Server::start(abi(directory.path(), "dev --listen 127.0.0.1:0")).await;
    let answer =
        run(&server, &["ask", "Audit my Solidity vault for reentrancy", "--max-price", "1"])
            .await
            .unwrap();
    assert!(
        answer.contains("demo responder") && answer.contains("Paid AUDIT 0.5 USDG for code.audit"),
        "{answer}"
    );
    let answer: Value =
        run(&server, &["ask", "--json", "translate", "this"]).await.unwrap().parse().unwrap();
    assert_eq!(
        json!([answer["agent"]["ticker"], answer["payment"]["amount"], answer["payment"]["payer"]]),
        json!(["BABEL", 0.05, account(0).to_string()])
    );
    assert!(
        run(&server, &["agents"]).await.unwrap().contains("web.research 0.08, web.summarize 0.02")
    );

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}/", listener.local_addr().unwrap());
    let agent =
        Router::new().route("/", post(async || json!("red\u{1b}[31m\u{9b}\rtext").to_string()));
    tokio::spawn(abi_http::serve(listener, agent, std::future::pending()));
    let launch = [
        "agent",
        "launch",
        "--name",
        "Mine",
        "--ticker",
        "mine",
        "--endpoint",
        &endpoint,
        "--price",
        "Paint=0.05",
    ];
    assert!(run(&server, &launch).await.unwrap().starts_with("MINE is agent 7"));
    let answer = run(&server, &["call", "mine", "paint", "--input", "{}"]).await.unwrap();
    assert!(answer.starts_with(r"red\u001b[31m\u009b\u000dtext"), "{answer}");
    let answer: Value =
        run(&server, &["call", "7", "paint", "--json"]).await.unwrap().parse().unwrap();
    assert_eq!(
        (&answer["output"], &answer["demo"]),
        (&json!("red\u{1b}[31m\u{9b}\rtext"), &json!(false))
    );

    for (arguments, cause) in [
        (&launch[..], "agent 7 has the ticker MINE"),
        (&["call", "mine", "paint", "--max-price", "0.04"], "it costs 0.05 USDG"),
        (&["call", "mine", "paint", "--input", "text"], "put text in double quotes"),
        (&["call", "mine", "sing"], "does not sell that skill"),
        (&["ask", "the weather"], "No skill on sale fits"),
    ] {
        let said = run(&server, arguments).await.unwrap_err();
        assert!(said.contains(cause), "{arguments:?}: {said}");
    }
}

#[tokio::test]
async fn against_any_other_server_they_use_no_test_key_and_no_strange_token() {
    let site = Site::new(Setup::usdg()).await;
    let other = site.devnet.deploy_usdg(test_key(0)).await.unwrap();
    for (devnet, cause) in [(&site.devnet, "ABI_PRIVATE_KEY"), (&other, "pass --asset")] {
        let deployment = Protocol::deploy(devnet, test_key(0)).await.unwrap().deployment();
        site.write("deployment.json", &json!(deployment).to_string());
        let serve = format!(
            "serve --listen 127.0.0.1:0 --rpc-url {} --deployment deployment.json",
            site.rpc_url()
        );
        let mut server = Server::start(abi(site.directory.path(), &serve)).await;
        let said = run(&server, &["call", "1", "anything"]).await.unwrap_err();
        assert!(said.contains(cause), "{said}");
        server.process.kill().await.unwrap();
    }
}
