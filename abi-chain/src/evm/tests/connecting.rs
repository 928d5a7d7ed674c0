use abi_core::{Key, chain::ChainError};
use abi_devnet::{Fault, MULTICALL3, TokenSpec};
use alloy_primitives::{address, b256};

use super::*;
use crate::evm::{KeyError, signature::domain_separator};

#[test]
fn the_domain_of_usdg_on_robinhood_chain_is_the_published_one() {
    let usdg = address!("0x5fc5360D0400a0Fd4f2af552ADD042D716F1d168");
    assert_eq!(
        domain_separator("Global Dollar", "1", 4663, usdg),
        b256!("0x7a3d7400b27830f4f91c2c16a082486d67c1befecaec2f53b33f1f35d5b62036")
    );
}

#[test]
fn a_key_is_read_in_any_spelling_and_never_shown() {
    let hex = alloy_primitives::hex::encode(test_key(0));
    for text in [hex.clone(), format!(" 0x{hex}\r\n"), format!("0X{}", hex.to_uppercase())] {
        let key: LocalKey = text.parse().unwrap();
        assert_eq!(key.address(), account(0));
        assert!(!format!("{key:?}").contains(&hex[..8]));
    }
    assert_eq!(hex[2..].parse::<LocalKey>().unwrap_err(), KeyError::NotHex);
    assert_eq!(LocalKey::from_bytes(B256::ZERO).unwrap_err(), KeyError::OutOfRange);
}

#[tokio::test]
async fn each_tokens_domain_is_learned_from_the_chain() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        let (asset, spec) = (&rig.chain.assets()[0], rig.devnet.token());
        assert_eq!((&asset.name, &asset.version, asset.decimals), (&spec.name, &spec.version, 6));
        assert_eq!(asset.network.as_str(), format!("eip155:{}", rig.devnet.chain_id()));
    }
}

#[tokio::test]
async fn an_unusual_version_must_be_configured() {
    let spec = TokenSpec { version: "7".into(), ..TokenSpec::usdg() };
    let devnet = Devnet::start(Setup::new(1, spec.clone())).await.unwrap();
    let mut config = config(&devnet);
    let error = connect(config.clone(), devnet.transport()).await.unwrap_err();
    assert_eq!(error, ConnectError::UnknownDomain(spec.address));
    config.assets[0].version = Some("7".into());
    assert_eq!(connect(config, devnet.transport()).await.unwrap().assets()[0].version, "7");
}

#[tokio::test]
async fn a_wrong_setting_stops_start_up_and_is_named() {
    type Edit = fn(&mut EvmConfig);
    let cases: [(Edit, &str); 14] = [
        (|c| c.assets[0].name = Some("USDG".into()), r#"but the chain has "Global Dollar""#),
        (|c| c.assets[0].version = Some("2".into()), r#"version "2", but the chain has "1""#),
        (|c| c.assets[0].decimals = Some(18), r#"decimals "18", but the chain has "6""#),
        (|c| c.assets[0].address = SHOP, "has no contract at"),
        (|c| c.assets[0].address = MULTICALL3, "does not answer authorizationState"),
        (|c| c.chain_id = Some(1), "RPC URL 1 serves chain 46630, not 1"),
        (|c| c.rpc_urls.push("ws://node.invalid".into()), "RPC URL 2 is not a URL"),
        (|c| c.rpc_urls.clear(), "rpc_urls is empty"),
        (|c| c.relayers.clear(), "relayers is empty"),
        (|c| c.rpc_urls.push(c.rpc_urls[0].clone()), "entry 2 of rpc_urls repeats"),
        (|c| c.assets.push(c.assets[0].clone()), "entry 2 of assets repeats"),
        (|c| c.relayers.push(c.relayers[0].clone()), "entry 2 of relayers repeats"),
        (|c| c.confirmations = 0, "confirmations must be at least 1"),
        (|c| c.max_wallet_gas = u64::MAX, "max_wallet_gas must be at most"),
    ];
    let devnet = Devnet::usdg().await.unwrap();
    for (edit, expected) in cases {
        let mut config = config(&devnet);
        edit(&mut config);
        let error = connect(config, devnet.transport()).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn a_fault_in_a_probe_does_not_mean_that_the_function_is_absent() {
    let devnet = Devnet::usdg().await.unwrap();
    let transport = Rewriting(devnet.transport(), |request: &Value, reply: &mut Value| {
        let paused = "0x5c975abb";
        if request["params"][0]["data"] == paused {
            *reply = json!({ "error": { "code": -32000, "message": "missing trie node" } });
        }
    });
    let error = connect(config(&devnet), Arc::new(transport)).await.unwrap_err();
    assert!(matches!(error, ConnectError::Chain(ChainError::Node(_))), "{error}");
}

#[tokio::test]
async fn a_chain_without_a_base_fee_is_refused() {
    let devnet = Devnet::usdg().await.unwrap();
    let transport = Rewriting(devnet.transport(), |_: &Value, reply: &mut Value| {
        reply["result"].as_object_mut().map(|header| header.remove("baseFeePerGas"));
    });
    let error = connect(config(&devnet), Arc::new(transport)).await.unwrap_err();
    assert_eq!(error, ConnectError::NoBaseFee);
}

#[tokio::test]
async fn start_up_rides_out_a_short_outage() {
    let devnet = Devnet::usdg().await.unwrap();
    let faults = Faults::new(devnet.transport());
    faults.next(2, "eth_chainId", Fault::Unreachable);
    connect(config(&devnet), faults.transport()).await.unwrap();
}
