//! `abi list`, `abi search` and `abi ops`, beside `abi serve`.

use abi_devnet::{Setup, test_key};
use axum::Router;
use serde_json::Value;
use tokio::net::TcpListener;

use super::market::*;
use crate::rig::process::{Server, Site, abi, output};

#[tokio::test]
async fn serve_lists_loopback_only_if_allowed_and_the_operator_can_disable_a_listing() {
    let site = Site::new(Setup::usdc()).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let list = format!(
        "list http://{}/ --name Tides --price 0.01 --payout-address {SHOP} --json",
        listener.local_addr().unwrap()
    );
    let challenge = challenge(&site.devnet, PRICE, SHOP);
    tokio::spawn(
        axum::serve(listener, Router::new().fallback(async move || unpaid(&challenge)))
            .into_future(),
    );
    let serve = |config: &str| {
        site.write("abi.toml", config);
        let mut command = site.command();
        command.args(["--config", "abi.toml"]).env("ABI_FEE_KEY", test_key(FEES).to_string());
        Server::start(command)
    };
    let run = async |server: &Server, arguments: &str| {
        let mut command = abi(site.directory.path(), arguments);
        command.env("ABI_API_URL", &server.url);
        output(command).await
    };
    let mut server = serve("").await;
    assert!(run(&server, &list).await.unwrap_err().contains("url_refused"));
    server.process.kill().await.unwrap();

    let server = serve("allow_outbound = ['127.0.0.1']").await;
    let listed: Value = run(&server, &list).await.unwrap().parse().unwrap();
    for (switch, shown) in
        [("disable", "Nothing is listed"), ("enable", "Tides: 0.010050 USDC, active")]
    {
        run(
            &server,
            &format!("ops {switch} {} {}", listed["resource_id"].as_str().unwrap(), site.database),
        )
        .await
        .unwrap();
        assert!(run(&server, "search tide").await.unwrap().contains(shown));
    }
}
