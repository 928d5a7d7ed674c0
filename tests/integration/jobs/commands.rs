//! `abi jobs`, `abi ops`, `abi receipt` and `abi audit`, beside `abi serve`.

use std::time::Duration;

use abi_core::{Address, Clock, U256};
use abi_devnet::{Setup, test_key};
use abi_http::{SystemClock, client::Client};
use serde_json::{Value, json};
use tokio::process::Command;

use super::market::{ESCROW, WORKER, account, pick};
use crate::rig::{
    SHOP,
    escrow::RECEIPT_SEED,
    process::{Server, Site, abi, output},
};

const FEED: Address = Address::repeat_byte(0xfe);

fn serve(site: &Site, jobs: &str) -> Command {
    let (url, token) = (site.rpc_url(), site.devnet.token().address);
    site.write(
        "abi.toml",
        &format!(
            "[[network]]\nrpc_urls = '{url}'\nassets = ['{token}']\nfinal_confirmations = 1\n{jobs}"
        ),
    );
    let mut command = abi(
        site.directory.path(),
        &format!("serve --listen 127.0.0.1:0 --config abi.toml {}", site.database),
    );
    command
        .env("ABI_ESCROW_KEY", test_key(ESCROW).to_string())
        .env("ABI_RECEIPT_KEY", test_key(RECEIPT_SEED).to_string());
    command
}

/// Installs an aggregator with 8 decimals. Its code returns the same five words for any call, and
/// `decimals()` reads the first.
async fn set_feed(site: &Site, answer: U256, age_seconds: u64) {
    let words = [
        U256::from(8),
        answer,
        U256::ZERO,
        U256::from(SystemClock.now().seconds() - age_seconds),
        U256::ZERO,
    ];
    // CODECOPY(0, 12, 160), then RETURN(0, 160).
    let code = [0x60, 160, 0x60, 12, 0x60, 0, 0x39, 0x60, 160, 0x60, 0, 0xf3];
    site.devnet
        .set_code(FEED, &[&code[..], &words.map(|it| it.to_be_bytes::<32>()).concat()].concat())
        .await
        .unwrap();
}

#[tokio::test]
async fn a_disputed_job_is_split_and_fees_are_withdrawn_while_the_server_runs() {
    let site = Site::new(Setup::usdc()).await;
    let server = Server::start(serve(&site, "[jobs]\ngas_coin_price = '5'")).await;
    let run = async |key: &str, arguments: &str| {
        let mut command = abi(site.directory.path(), arguments);
        command
            .env("ABI_API_URL", &server.url)
            .env("ABI_AGENT_KEY", key)
            .env("ABI_PRIVATE_KEY", test_key(0).to_string());
        output(command).await
    };
    let json = async |key: &str, arguments: &str| {
        run(key, &format!("{arguments} --json")).await.unwrap().parse::<Value>().unwrap()
    };
    let ops = async |arguments: &str| run("", &format!("ops {arguments} {}", site.database)).await;
    let arrives = async |to: Address, amount: u128| {
        let arrival = async {
            while site.devnet.balance(to).await.unwrap() != amount {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), arrival).await.unwrap();
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let buyer = &text(&json("", "jobs register Buyer").await["api_key"]);
    let worker = &text(
        &json("", &format!("jobs register Worker --payout-address {WORKER}")).await["api_key"],
    );
    site.write("input.json", "\u{feff}{ \"text\": \"\\u001b[2J\" }\r\n");

    let mut jobs = Vec::new();
    for _ in 0..2 {
        let job = text(
            &json(
                buyer,
                "jobs post Summarise --capability web.summarize --budget 5 --input @input.json",
            )
            .await["job_id"],
        );
        assert!(
            run(buyer, &format!("jobs fund {job}")).await.unwrap_err().contains("--max-budget 5")
        );
        run(buyer, &format!("jobs fund {job} --max-budget 5")).await.unwrap();
        assert_eq!(
            run("", "jobs list").await.unwrap(),
            format!("{job} OPEN 5.000000 USDC web.summarize Summarise\n")
        );
        assert_eq!(
            json(worker, &format!("jobs claim {job}")).await["input"],
            json!({ "text": "\u{1b}[2J" })
        );
        assert!(
            run(worker, &format!("jobs submit {job} [1]")).await.unwrap().starts_with("PENDING")
        );
        jobs.push(job);
    }
    let [accepted, disputed] = &jobs[..] else { unreachable!() };
    assert!(
        run(buyer, &format!("jobs accept {accepted}"))
            .await
            .unwrap()
            .starts_with("PASS. The worker was paid 4.975000")
    );
    assert!(
        run(buyer, &format!("jobs dispute {disputed} thin"))
            .await
            .unwrap()
            .contains("Output: [1]\nDispute: thin")
    );
    assert!(ops("jobs").await.unwrap().starts_with(&format!("{disputed}  DISPUTED")));
    let shown = ops(&format!("show {disputed}")).await.unwrap().parse().unwrap();
    assert_eq!(pick(&shown, ["/result/output", "/dispute/reason"]), json!([[1], "thin"]));
    let had = site.devnet.balance(account(0)).await.unwrap();
    ops(&format!("resolve {disputed} split 2")).await.unwrap();
    arrives(account(0), had + 3_000_000).await;
    arrives(WORKER, 6_975_000).await;

    assert!(
        ops(&format!("withdraw --to {SHOP} --amount 0.03"))
            .await
            .unwrap_err()
            .contains("only 0.025000 USDC")
    );
    ops(&format!("withdraw --to {SHOP}")).await.unwrap();
    arrives(SHOP, 25_000).await;
    let (passed, printed) = site.audit().await;
    assert!(passed && printed.contains("the escrow holds 0.000000 USDC"), "{printed}");

    let receipt = json("", &format!("jobs receipt {accepted}")).await;
    site.write("receipt.json", &format!("{receipt:#}"));
    site.write("key", &format!("{}\r\n", text(&receipt["public_key"])));
    assert!(
        run("", "receipt verify receipt.json --key @key")
            .await
            .unwrap()
            .starts_with(&format!("Valid. {accepted} paid 4.975000 USDC"))
    );
    site.write("receipt.json", &receipt.to_string().replace("4975000", "4975001"));
    assert!(
        run("", "receipt verify receipt.json --key @key")
            .await
            .unwrap_err()
            .contains("is not what")
    );
}

#[tokio::test]
async fn the_floor_takes_the_coins_price_from_a_feed_that_is_fresh_and_positive() {
    let site = Site::new(Setup::usdc()).await;
    let wei: U256 =
        serde_json::from_value(site.devnet.rpc("eth_gasPrice", json!([])).await.unwrap()).unwrap();
    let floor = (wei.to::<u128>() * 200_000 * 3_000).div_ceil(10u128.pow(12)).to_string();
    let price = U256::from(300_000_000_000u64);
    for (answer, age_seconds, wanted) in
        [(price, 60, Some(floor)), (price, 26 * 3600, None), (U256::MAX, 60, None)]
    {
        set_feed(&site, answer, age_seconds).await;
        let mut server =
            Server::start(serve(&site, &format!("[jobs]\ngas_coin_feed = '{FEED}'"))).await;
        let economics = Client::new(&server.url).unwrap().jobs(None).economics().await.unwrap();
        assert_eq!(economics.currencies[0].gas_per_job_atomic, wanted);
        server.process.kill().await.unwrap();
    }
}

#[tokio::test]
async fn jobs_that_are_half_configured_stop_the_start() {
    let site = Site::new(Setup::usdc()).await;
    let price = "[jobs]\ngas_coin_price = '5'";
    assert!(
        output(serve(&site, "")).await.unwrap_err().contains("--gas-coin-feed or --gas-coin-price")
    );
    let mut keyless = serve(&site, price);
    keyless.env_remove("ABI_RECEIPT_KEY");
    assert!(output(keyless).await.unwrap_err().contains("ABI_RECEIPT_KEY"));
    let mut reused = serve(&site, price);
    reused.env("ABI_RECEIPT_KEY", test_key(ESCROW).to_string());
    assert!(output(reused).await.unwrap_err().contains("must not be the escrow's key"));
}
