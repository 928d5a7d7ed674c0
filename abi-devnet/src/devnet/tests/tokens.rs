use alloy_primitives::{Signature, address, b256, uint};
use alloy_sol_types::{Revert, SolError};

use super::*;
use crate::jsonrpc::read_quantity;
use crate::{Setup, TokenKind, TokenSpec};

sol! {
    struct ReceiveWithAuthorization { address from; address to; uint256 value; uint256 validAfter; uint256 validBefore; bytes32 nonce; }
    struct CancelAuthorization { address authorizer; bytes32 nonce; }

    function receiveWithAuthorization(address from, address to, uint256 value, uint256 validAfter, uint256 validBefore, bytes32 nonce, bytes signature);
    function cancelAuthorization(address authorizer, bytes32 nonce, bytes signature);
    function transferWithAuthorizationBatch(address[] from, address[] to, uint256[] value, uint256[] validAfter, uint256[] validBefore, bytes32[] nonce, bytes[] signature);
    function approve(address spender, uint256 value);
    function transferFrom(address from, address to, uint256 value);
    function DOMAIN_SEPARATOR() returns (bytes32);
    function name() returns (string);
    function version() returns (string);
    function decimals() returns (uint8);
    function paused() returns (bool);
    function isFrozen(address account) returns (bool);
    function isBlacklisted(address account) returns (bool);
}

const USED: &str = "AuthorizationUsed(address,bytes32)";
const TRANSFER: &str = "Transfer(address,address,uint256)";

/// Asserts that a call reverts: on USDG with a custom error, on USDC with a string.
async fn assert_refused(net: &Devnet, data: Vec<u8>, usdg: &str, usdc: &str) {
    let expected = match net.token().kind {
        TokenKind::Usdg => keccak256(usdg)[..4].to_vec(),
        TokenKind::Usdc => Revert::from(usdc).abi_encode(),
    };
    assert_eq!(revert_data(net, data).await, Some(expected.into()), "{usdg}");
}

fn assert_events(receipt: &Value, events: &[&str]) {
    assert_eq!(receipt["status"], "0x1");
    let logged: Vec<_> =
        receipt["logs"].as_array().unwrap().iter().map(|log| log["topics"][0].clone()).collect();
    assert_eq!(logged, events.iter().map(|event| json!(keccak256(event))).collect::<Vec<_>>());
}

#[tokio::test]
async fn either_overload_pays_and_logs_the_nonce_before_the_transfer() {
    for net in both().await {
        let (first, second) = (payment(account(0), 1), payment(account(0), 2));
        for data in [first.signed(&net), second.with_bytes(&signature(&net, &second))] {
            assert_events(&relay(&net, net.token().address, data).await, &[USED, TRANSFER]);
        }
        assert!(net.authorization_used(account(0), first.nonce).await.unwrap());
        assert_eq!(net.balance(account(0)).await.unwrap(), MILLION - 200);
        assert_eq!(net.balance(account(1)).await.unwrap(), MILLION + 200);
        let paid = net.transfers_from(account(0)).await.unwrap();
        assert_eq!(
            paid.iter().map(|paid| (paid.to, paid.value)).collect::<Vec<_>>(),
            [(account(1), 100); 2]
        );
    }
}

#[tokio::test]
async fn a_lone_payment_costs_what_a_small_token_charges() {
    for net in both().await {
        let receipt = relay(&net, net.token().address, payment(account(0), 1).signed(&net)).await;
        let gas = read_quantity(&receipt["gasUsed"]).unwrap();
        assert!((66_000..72_000).contains(&gas), "{gas}");
    }
}

#[tokio::test]
async fn the_domain_separator_equals_the_real_usdg_s() {
    let token = TokenSpec {
        address: address!("0x5fc5360D0400a0Fd4f2af552ADD042D716F1d168"),
        ..TokenSpec::usdg()
    };
    let net = Devnet::start(Setup::new(4663, token)).await.unwrap();
    let real = b256!("0x7a3d7400b27830f4f91c2c16a082486d67c1befecaec2f53b33f1f35d5b62036");
    assert_eq!(net.call(net.token().address, DOMAIN_SEPARATORCall).await.unwrap(), real);
}

#[tokio::test]
async fn only_usdc_has_a_version() {
    let [usdg, usdc] = both().await;
    assert_refused(&usdg, versionCall.abi_encode(), "FacetNotFound()", "").await;
    assert_eq!(usdc.call(usdc.token().address, versionCall).await.unwrap(), "2");
}

#[tokio::test]
async fn a_used_nonce_succeeds_on_usdg_whatever_the_signature_and_reverts_on_usdc() {
    let [usdg, usdc] = both().await;
    let paid = payment(account(0), 1);
    for net in [&usdg, &usdc] {
        relay(net, net.token().address, paid.signed(net)).await;
    }
    let receipt = relay(&usdg, usdg.token().address, paid.with_vrs([0; 65])).await;
    assert_events(&receipt, &["AuthorizationAlreadyUsed(address,bytes32)"]);
    assert_eq!(usdg.balance(account(0)).await.unwrap(), MILLION - 100);
    assert_refused(&usdc, paid.signed(&usdc), "", "FiatTokenV2: authorization is used or canceled")
        .await;
}

#[tokio::test]
async fn refuses_payments_that_are_early_late_or_too_large() {
    for net in both().await {
        let good = payment(account(0), 1);
        let early =
            TransferWithAuthorization { validAfter: U256::from(u32::MAX - 1), ..good }.signed(&net);
        assert_refused(
            &net,
            early,
            "AuthorizationInvalid()",
            "FiatTokenV2: authorization is not yet valid",
        )
        .await;
        let late = TransferWithAuthorization { validBefore: U256::ONE, ..good }.signed(&net);
        assert_refused(
            &net,
            late,
            "AuthorizationExpired()",
            "FiatTokenV2: authorization is expired",
        )
        .await;
        let large =
            TransferWithAuthorization { value: U256::from(MILLION + 1), ..good }.signed(&net);
        assert_refused(
            &net,
            large,
            "InsufficientFunds()",
            "ERC20: transfer amount exceeds balance",
        )
        .await;
    }
}

#[tokio::test]
async fn refuses_another_signer_a_high_s_and_a_v_of_zero_or_one() {
    const ORDER: U256 =
        uint!(0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141_U256);
    for net in both().await {
        let forged = payment(account(2), 1).signed(&net);
        assert_refused(&net, forged, "InvalidSignature()", "FiatTokenV2: invalid signature").await;

        let good = payment(account(0), 1);
        let mut bytes = signature(&net, &good);
        let low = Signature::from_raw_array(&bytes).unwrap();
        let high = good.with_vrs(Signature::new(low.r(), ORDER - low.s(), !low.v()).as_bytes());
        assert_refused(&net, high, "InvalidSignature()", "ECRecover: invalid signature 's' value")
            .await;

        bytes[64] -= 27;
        assert_refused(
            &net,
            good.with_vrs(bytes),
            "InvalidSignature()",
            "ECRecover: invalid signature 'v' value",
        )
        .await;
    }
}

#[tokio::test]
async fn refuses_a_frozen_payer_or_recipient() {
    for net in both().await {
        let data = payment(account(0), 1).signed(&net);
        for account in [account(0), account(1)] {
            net.freeze(account, true).await.unwrap();
            assert_refused(
                &net,
                data.clone(),
                "AddressFrozen()",
                "Blacklistable: account is blacklisted",
            )
            .await;

            let usdg = net.token().kind == TokenKind::Usdg;
            assert_eq!(
                net.call(net.token().address, isFrozenCall { account }).await.ok(),
                usdg.then_some(true)
            );
            assert_eq!(
                net.call(net.token().address, isBlacklistedCall { account }).await.ok(),
                (!usdg).then_some(true)
            );
            net.freeze(account, false).await.unwrap();
        }
        assert_eq!(revert_data(&net, data).await, None);
    }
}

#[tokio::test]
async fn refuses_while_paused() {
    for net in both().await {
        net.pause(true).await.unwrap();
        assert!(net.call(net.token().address, pausedCall).await.unwrap());
        assert_refused(
            &net,
            payment(account(0), 1).signed(&net),
            "ContractPaused()",
            "Pausable: paused",
        )
        .await;
    }
}

#[tokio::test]
async fn cancelling_spends_the_nonce_and_pays_nothing() {
    for net in both().await {
        let (authorizer, nonce) = (account(0), B256::repeat_byte(1));
        let signature = signature(&net, &CancelAuthorization { authorizer, nonce }).into();
        let data = cancelAuthorizationCall { authorizer, nonce, signature }.abi_encode();
        assert_events(
            &relay(&net, net.token().address, data).await,
            &["AuthorizationCanceled(address,bytes32)"],
        );
        assert!(net.authorization_used(authorizer, nonce).await.unwrap());
    }
}

#[tokio::test]
async fn only_the_payee_can_receive() {
    for net in both().await {
        let TransferWithAuthorization { from, value, validAfter, validBefore, nonce, .. } =
            payment(account(0), 1);
        let to = account(9);
        let signature = signature(
            &net,
            &ReceiveWithAuthorization { from, to, value, validAfter, validBefore, nonce },
        );
        let signature = signature.into();
        let data = receiveWithAuthorizationCall {
            from,
            to,
            value,
            validAfter,
            validBefore,
            nonce,
            signature,
        }
        .abi_encode();
        assert_refused(
            &net,
            data.clone(),
            "CallerMustBePayee()",
            "FiatTokenV2: caller must be the payee",
        )
        .await;
        assert_events(&relay(&net, net.token().address, data).await, &[USED, TRANSFER]);
    }
}

#[tokio::test]
async fn usdg_s_batch_skips_used_nonces_and_reverts_on_anything_else() {
    let [usdg, usdc] = both().await;
    let batch = |net: &Devnet, payments: [TransferWithAuthorization; 2]| {
        let each = payments.iter();
        transferWithAuthorizationBatchCall {
            from: each.clone().map(|payment| payment.from).collect(),
            to: each.clone().map(|payment| payment.to).collect(),
            value: each.clone().map(|payment| payment.value).collect(),
            validAfter: each.clone().map(|payment| payment.validAfter).collect(),
            validBefore: each.clone().map(|payment| payment.validBefore).collect(),
            nonce: each.clone().map(|payment| payment.nonce).collect(),
            signature: each.map(|payment| signature(net, payment).into()).collect(),
        }
        .abi_encode()
    };
    let twice = || [payment(account(0), 1), payment(account(0), 1)];
    let receipt = relay(&usdg, usdg.token().address, batch(&usdg, twice())).await;
    assert_events(&receipt, &[USED, TRANSFER, "AuthorizationAlreadyUsed(address,bytes32)"]);

    let one_forged = batch(&usdg, [payment(account(0), 2), payment(account(2), 3)]);
    assert_refused(&usdg, one_forged, "InvalidSignature()", "").await;
    assert_eq!(revert_data(&usdc, batch(&usdc, twice())).await, Some(Bytes::new()));
}

#[tokio::test]
async fn an_allowance_is_spent_once() {
    for net in both().await {
        let (token, value) = (net.token().address, U256::from(5));
        net.send(test_key(0), token, approveCall { spender: account(9), value }.abi_encode())
            .await
            .unwrap();
        let pull = transferFromCall { from: account(0), to: account(1), value }.abi_encode();
        assert_events(&relay(&net, token, pull.clone()).await, &[TRANSFER]);
        assert_eq!(relay(&net, token, pull).await["status"], "0x0");
    }
}

#[tokio::test]
async fn a_further_token_has_its_own_name_and_decimals() {
    let first = Devnet::usdc().await.unwrap();
    let address = Address::repeat_byte(7);
    let spec = TokenSpec {
        address,
        name: "USD₮0".into(),
        version: "1".into(),
        decimals: 18,
        ..TokenSpec::usdc()
    };
    let net = first.add_token(spec.clone()).await.unwrap();

    assert_eq!(net.call(address, nameCall).await.unwrap(), "USD₮0");
    assert_eq!(net.call(address, decimalsCall).await.unwrap(), 18);
    assert_events(
        &relay(&net, address, payment(account(0), 1).signed(&net)).await,
        &[USED, TRANSFER],
    );
    assert_eq!(net.balance(account(0)).await.unwrap(), 10u128.pow(24) - 100);
    assert_eq!(first.balance(account(0)).await.unwrap(), MILLION);
    assert!(matches!(
        net.add_token(TokenSpec { decimals: 33, ..spec }).await,
        Err(Error::TooManyDecimals(33))
    ));
}
