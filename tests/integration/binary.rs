//! The `abi` binary as an operator runs it.

use std::os::unix::fs::PermissionsExt;

use abi_core::Clock;
use abi_devnet::{Devnet, Fault, Setup, test_key};
use abi_http::SystemClock;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::rig::{
    process::{Server, Site, URL_SECRET, abi, post},
    *,
};

fn assert_no_secret(text: &str) {
    let key = test_key(RELAYER).to_string();
    assert!(!text.contains(URL_SECRET) && !text.contains(&key[4..40]), "{text}");
}

#[tokio::test]
async fn dev_settles_on_both_chains_and_leaves_nothing_behind() {
    let directory = TempDir::new().unwrap();
    let mut command = abi(directory.path(), "dev --listen 127.0.0.1:0");
    command.env_remove("ABI_RELAYER_KEY");
    let server = Server::start(command).await;
    for setup in [Setup::usdg(), Setup::usdc()] {
        // Only a stand-in with the same token, to sign for.
        let like = Devnet::start(setup).await.unwrap();
        let rpc = async |method: &str, params: Value| {
            let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
            let reply =
                server.post(&format!("/dev/rpc/{}", like.chain_id()), call, "").await.unwrap();
            u128::from_str_radix(&reply.json["result"].as_str().unwrap()[2..], 16).unwrap()
        };
        let balance = async |of: abi_core::Address| {
            let data = format!("0x70a08231{:x}", of.into_word());
            rpc("eth_call", json!([{ "to": like.token().address, "data": data }, "latest"])).await
        };
        let payment = Payment::new(&like, 9, SystemClock.now());
        assert_eq!(server.settle(&payment).await.unwrap().outcome(), "ok");
        assert_eq!(
            (balance(SHOP).await, balance(account(9)).await),
            (PRICE, 10u128.pow(12) - PRICE)
        );
        for key in 0..10 {
            assert_eq!(rpc("eth_getTransactionCount", json!([account(key), "latest"])).await, 0);
        }
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn after_kill_9_each_payment_gets_its_one_success_with_its_first_transaction() {
    for fault in [Fault::Hold, Fault::HoldReply] {
        let site = Site::new(Setup::usdg()).await;
        let mut server = Server::start(site.command()).await;
        let (reported, cut_off) = (site.payment(0), site.payment(1));
        assert_eq!(server.settle(&reported).await.unwrap().outcome(), "ok");

        site.faults.always(SEND, fault);
        site.faults.always(RECEIPT, Fault::Hold);
        site.faults.reset_counts();
        let settling = tokio::spawn(server.settle(&cut_off));
        site.faults.wait_for_calls(SEND, 1).await;
        server.process.kill().await.unwrap();
        assert!(settling.await.unwrap().is_none());
        site.faults.clear();

        let server = Server::start(site.command()).await;
        let reply = server.settle(&cut_off).await.unwrap();
        let [moved] = &site.devnet.transfers_from(account(1)).await.unwrap()[..] else { panic!() };
        assert_eq!(
            (reply.outcome(), reply.transaction()),
            ("ok", moved.transaction.to_string().as_str())
        );
        for payment in [reported, cut_off] {
            assert_eq!(server.settle(&payment).await.unwrap().outcome(), "duplicate_settlement");
        }
        let sent =
            site.devnet.rpc("eth_getTransactionCount", json!([account(RELAYER), "latest"])).await;
        assert_eq!(sent.unwrap(), "0x2");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_lets_a_settlement_finish_and_no_secret_is_logged() {
    let site = Site::new(Setup::usdg()).await;
    let mut server = Server::start(site.command()).await;
    site.faults.always("eth_call", Fault::error(-32000, format!("bad key {URL_SECRET}")));
    assert_no_secret(&server.settle(&site.payment(0)).await.unwrap().text);
    server.until_logged("a request could not be served").await;
    site.faults.clear();

    site.faults.always(RECEIPT, Fault::Hold);
    let settling = tokio::spawn(server.settle(&site.payment(0)));
    site.faults.wait_for_held(1).await;
    server.signal("TERM").await;
    server.until_logged("finishing the requests in progress").await;
    site.faults.release();
    assert_eq!(settling.await.unwrap().unwrap().outcome(), "ok");
    assert!(server.process.wait().await.unwrap().success());
    assert_no_secret(&json!(*server.log.borrow()).to_string());
}

#[tokio::test]
async fn a_file_sets_up_two_networks_keys_and_limits() {
    let (usdg, usdc) = (Site::new(Setup::usdg()).await, Site::new(Setup::usdc()).await);
    let api_key = "0123456789-shop-key";
    let config = format!(
        r#"listen = "127.0.0.1:0"
        db = "books.db"
        trusted_proxies = ["10.0.0.0/8", "192.0.2.1"]

        [facilitator]
        pay_to = ["{SHOP}"]
        api_keys = {{ env = "SHOP_KEYS" }}

        [limits]
        per_ip = 3

        [[network]]
        rpc_urls = ["{}"]
        assets = ["{}"]

        [[network]]
        chain_id = 84532
        rpc_urls = "{}"
        assets = [{{ address = "{}", name = "USDC", version = "2", decimals = 6 }}]
        relayer_keys = {{ file = "keys" }}
        max_gas_price_gwei = "50.5"
        daily_gas_budget = "0.02"
        "#,
        usdg.rpc_url(),
        usdg.devnet.token().address,
        usdc.rpc_url(),
        usdc.devnet.token().address,
    );
    usdg.write("etc/abi.toml", &format!("\u{feff}{}", config.replace('\n', "\r\n")));
    usdg.write("etc/keys", &format!("{}\r\n{:X}\r\n", test_key(7), test_key(8)));
    let mut command = abi(usdg.directory.path(), "serve --config etc/abi.toml");
    command.env("SHOP_KEYS", format!("another-shops-api-key, {api_key}"));
    let server = Server::start(command).await;

    assert_eq!(server.settle(&usdg.payment(0)).await.unwrap().status, 401);
    let cases = [
        (usdg.payment(0), "ok"),
        (usdc.payment(0), "ok"),
        (usdc.payment(0).with(|it| it.to = account(1).into()), "pay_to_not_allowed"),
        (usdc.payment(0), "rate_limited"),
    ];
    for (payment, outcome) in cases {
        assert_eq!(
            server.post("/v1/x402/settle", payment.v2(), api_key).await.unwrap().outcome(),
            outcome
        );
    }
    for site in [&usdg, &usdc] {
        assert_eq!(site.devnet.balance(SHOP).await.unwrap(), PRICE);
    }
    assert!(usdg.directory.path().join("etc/books.db").exists());
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_and_is_named() {
    let site = Site::new(Setup::usdg()).await;
    let (url, asset, key) = (site.rpc_url(), site.devnet.token().address, test_key(RELAYER));
    let network = format!("[[network]]\nrpc_urls = '{url}'\nassets = ['{asset}']\n");
    let cases = [
        ("lisen = '127.0.0.1:0'".to_owned(), "unknown field `lisen`"),
        (format!("db = 'host=db password={URL_SECRET}'"), "postgres://"),
        ("[limits]\nper_ip = 0".to_owned(), "line 2: limits.per_ip"),
        ("[facilitator]\npay_to = ['0x12']".to_owned(), "facilitator.pay_to[0]"),
        ("[facilitator]\npay_to = []".to_owned(), "pay_to is empty"),
        (format!("trusted_proxies = ['127.0.0.1/32']\n{network}"), "behind a proxy, anyone"),
        ("[facilitator]\napi_keys = 'short'".to_owned(), "api_keys"),
        (format!("[[network]]\nrpc_url = '{url}'"), "unknown field `rpc_url`"),
        (format!("[[network]]\nrpc_urls = {url}"), "line 2"),
        (format!("{network}chain_id = 1"), "serves chain 46630, not 1"),
        (format!("{network}daily_gas_budget = '1e-3'"), "daily_gas_budget"),
        (format!("{network}relayer_keys = '{key}0'"), "relayer key 1"),
        (format!("{network}relayer_keys = {{ env = '{key}' }}"), "relayer_keys"),
        (format!("{network}relayer_keys = {{ env = 'UNSET_KEY' }}"), "UNSET_KEY"),
        (format!("{network}{network}"), "configured twice"),
        (network.replace(&asset.to_string(), &SHOP.to_string()), "no contract at"),
        (
            network.replace(
                &format!("'{asset}'"),
                &format!("{{ address = '{asset}', decimals = 18 }}"),
            ),
            "decimals",
        ),
    ];
    let failure = async |mut command: Command| {
        let output = command.output().await.unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success(), "{message}");
        assert_no_secret(&message);
        message
    };
    for (config, named) in cases {
        site.write("abi.toml", &config);
        let message =
            failure(abi(site.directory.path(), "serve --listen 127.0.0.1:0 --config abi.toml"))
                .await;
        assert!(message.contains(named), "{config}: {message}");
    }
    let mut keyless = site.command();
    keyless.env_remove("ABI_RELAYER_KEY");
    assert!(failure(keyless).await.contains("ABI_RELAYER_KEY"));

    // No machine has this address, so a start that gets past the guard fails to bind.
    for (flags, named) in [
        (String::new(), "--open"),
        ("--open".into(), "could not listen"),
        (format!("--pay-to {SHOP}"), "could not listen"),
    ] {
        let message =
            failure(abi(site.directory.path(), &format!("serve --listen 192.0.2.1:0 {flags}")))
                .await;
        assert!(message.contains(named), "{message}");
    }
}

#[tokio::test]
async fn what_comes_through_a_proxy_gets_gas_only_if_the_operator_has_said_so() {
    let site = Site::new(Setup::usdg()).await;
    let asset = site.devnet.token().address;
    for (flags, outcome) in
        [("", "unavailable"), ("--open", "ok"), (&format!("--pay-to {SHOP}"), "ok")]
    {
        let arguments =
            format!("serve --listen 127.0.0.1:0 {} --asset {asset} {flags}", site.database);
        let mut command = abi(site.directory.path(), &arguments);
        command.env("ABI_RPC_URL", site.rpc_url());
        let mut server = Server::start(command).await;
        let url = format!("{}/v1/x402/settle", server.url);
        let proxied = post(url, site.payment(0).v2(), ("x-forwarded-for", "192.0.2.1"));
        assert_eq!(proxied.await.unwrap().outcome(), outcome, "{flags}");
        server.process.kill().await.unwrap();
    }
    assert_eq!(site.devnet.balance(SHOP).await.unwrap(), 2 * PRICE);
}

#[tokio::test]
async fn a_live_sqlite_file_can_be_copied_and_audited_but_not_served_twice() {
    let mut site = Site { database: "--db abi.db".into(), ..Site::new(Setup::usdg()).await };
    assert!(!site.audit().await.0, "there is no database yet");
    let server = Server::start(site.command()).await;
    for file in ["abi.db", "abi.db-wal", "abi.db.lock"] {
        let mode = site.directory.path().join(file).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "others can read {file}");
    }
    assert_eq!(server.settle(&site.payment(0)).await.unwrap().outcome(), "ok");
    let second = site.command().output().await.unwrap();
    assert!(String::from_utf8_lossy(&second.stderr).contains("in use by another process"));

    for is_new in [true, false] {
        let backup = abi(site.directory.path(), "backup copy.db").output().await.unwrap();
        assert_eq!(backup.status.success(), is_new, "{backup:?}");
    }
    assert_eq!(server.settle(&site.payment(0)).await.unwrap().outcome(), "ok");
    assert_eq!(site.audit().await, (true, "2 proven, 0 in flight, 0 discrepancies\n".into()));
    site.database = "--db copy.db".into();
    assert_eq!(site.audit().await, (true, "1 proven, 0 in flight, 0 discrepancies\n".into()));

    drop(server);
    site.devnet.reorg(2).await.unwrap();
    let (passes, printed) = site.audit().await;
    assert!(!passes && printed.starts_with("shortfall: 10000 of"), "{printed}");
}
