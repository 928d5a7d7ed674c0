//! What an operator runs before a server takes money: `abi keygen` and `abi doctor`.

use std::{collections::HashMap, process::Stdio};

use abi_chain::evm::LocalKey;
use abi_core::Key;
use abi_devnet::Setup;
use serde_json::json;
use tokio::process::Command;

use crate::rig::process::{Server, Site, URL_SECRET, abi, output};

/// Its exit code, and all that it printed.
async fn run(mut command: Command) -> (i32, String) {
    let output = command.stdout(Stdio::piped()).output().await.unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn doctor(site: &Site, more: &str) -> Command {
    abi(site.directory.path(), &format!("doctor {} {more}", site.flags()))
}

#[tokio::test]
async fn new_keys_stay_private_and_pass_once_the_relayer_has_gas() {
    let site = Site::new(Setup::usdc()).await;
    let (directory, keygen) = (site.directory.path(), || abi(site.directory.path(), "keygen"));
    let shown = output(keygen()).await.unwrap();
    let file = std::fs::read_to_string(directory.join("abi.env")).unwrap();
    let keys: HashMap<_, _> = file.lines().filter_map(|line| line.split_once('=')).collect();
    assert!(keys.len() == 5 && keys.values().all(|key| !shown.contains(&key[2..])), "{shown}");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&directory.join("abi.env").metadata().unwrap())
            & 0o777,
        0o600
    );
    assert!(output(keygen()).await.unwrap_err().contains("never replaced"));
    assert_eq!(std::fs::read_to_string(directory.join("abi.env")).unwrap(), file);

    let examine = async || {
        let mut command = doctor(&site, "--gas-coin-price 5");
        command.envs(&keys);
        run(command).await
    };
    let (code, report) = examine().await;
    assert!(
        code == 6 && report.contains("FAIL eip155:84532: this facilitator's relayer is out of gas"),
        "{report}"
    );
    let relayer = keys["ABI_RELAYER_KEY"].parse::<LocalKey>().unwrap().address();
    assert!(shown.contains(&relayer.to_string()));
    site.devnet.fund_gas(relayer, 10u128.pow(19)).await.unwrap();
    site.faults.reset_counts();
    let (code, report) = examine().await;
    for line in [
        "signs as \"USDC\"",
        "Multicall3 is there",
        "has 10 for gas",
        "USDC is held at",
        "fees in USDC go to",
    ] {
        assert!(code == 0 && report.contains(line), "no {line} in {report}");
    }
    assert!(!report.contains(URL_SECRET) && !directory.join("abi.db").exists(), "{report}");
    assert_eq!(site.faults.calls(crate::rig::SEND), 0);
}

#[tokio::test]
async fn the_doctor_names_each_fault_and_runs_beside_a_server() {
    let site = Site::new(Setup::usdc().without_multicall()).await;
    let _server = Server::start(site.command()).await;
    let (code, report) = run(doctor(&site, "")).await;
    assert!(code == 0 && report.contains("warn eip155:84532: it has no Multicall3"), "{report}");
    assert!(report.contains("has this release's schema"), "{report}");

    let (url, token) = (site.rpc_url(), site.devnet.token().address);
    for (settings, fault) in [
        (
            format!("[[network]]\nrpc_urls = '{url}'\nassets = ['{token}']\nchain_id = 8453"),
            "not 8453",
        ),
        (
            format!(
                "[[network]]\nrpc_urls = '{url}'\nassets = [{{ address = '{token}', name = 'Other' }}]"
            ),
            "\"Other\"",
        ),
        ("db = 'nowhere/abi.db'".into(), "FAIL database: the directory"),
    ] {
        site.write("abi.toml", &settings);
        let (code, report) = run(abi(site.directory.path(), "doctor --config abi.toml")).await;
        assert!(code == 6 && report.contains(fault), "{report}");
    }

    site.devnet.rpc("evm_increaseTime", json!([120])).await.unwrap();
    site.devnet.mine(1).await.unwrap();
    let (code, report) = run(doctor(&site, "")).await;
    assert!(code == 6 && report.contains("s behind the chain's"), "{report}");
}

#[tokio::test]
async fn exit_codes_tell_failures_apart() {
    let directory = tempfile::tempdir().unwrap();
    let mut dev = Server::start(abi(directory.path(), "dev --listen 127.0.0.1:0")).await;
    let exit = async |url: &str, arguments: &str| {
        let mut command = abi(directory.path(), arguments);
        command.env("ABI_API_URL", url);
        run(command).await
    };
    assert_eq!(exit(&dev.url, "call AUDIT code.audit").await.0, 0);
    assert_eq!(exit(&dev.url, "call NOBODY code.audit").await.0, 1);
    assert_eq!(exit(&dev.url, "call").await.0, 2);
    assert_eq!(exit(&dev.url, "call AUDIT code.audit --max-price 0.01").await.0, 3);
    dev.process.kill().await.unwrap();
    let (code, complaint) = exit(&dev.url, "search words").await;
    assert!(code == 5 && complaint.contains("start `abi dev`"), "{complaint}");

    assert!(exit("", "completions bash").await.1.contains("--anm-rpc-url"));
    assert!(exit("", "ask --help").await.1.contains("Examples:\n  abi ask"));
}
