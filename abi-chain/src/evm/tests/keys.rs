use abi_core::{Account, Network};
use abi_devnet::{Fault, TokenSpec};
use alloy_primitives::{Signature, hex, uint};

use super::*;

fn with_signature(transfer: &Transfer, edit: impl FnOnce(&mut Vec<u8>)) -> Transfer {
    let mut signature = transfer.signature.to_vec();
    edit(&mut signature);
    Transfer { signature: signature.into(), ..transfer.clone() }
}

#[tokio::test]
async fn a_lone_payment_takes_one_read_and_one_plain_call() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        let payment = [rig.payment(0)];
        let finding = rig.inspect(&payment, Need::Verdict).await.remove(0);
        assert_eq!(rig.faults.counts(), [("eth_call".to_owned(), 1)].into());
        assert!(matches!(finding.verdict, Ok(None)) && !finding.spent);
        assert_eq!(finding.height, rig.devnet.block_number().await.unwrap());
        assert_eq!(finding.balance, rig.devnet.balance(account(0)).await.unwrap().into());

        let receipt = rig.settle(&payment[0]).await;
        assert!(receipt.pays(&payment[0]));
        assert_eq!(rig.takings().await, PRICE);
        assert_eq!(rig.mined(receipt.transaction).await["to"], json!(rig.devnet.token().address));
    }
}

#[tokio::test]
async fn a_v_of_0_or_1_is_taken_and_sent_as_27_or_28() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        for _ in 0..4 {
            rig.settle(&with_signature(&rig.payment(0), |signature| signature[64] -= 27)).await;
        }
        assert_eq!(rig.takings().await, 4 * PRICE);
    }
}

#[tokio::test]
async fn only_the_payers_own_low_s_signature_counts() {
    let order = uint!(0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141_U256);
    let rig = Rig::new(Setup::usdg()).await;
    let good = rig.payment(0);
    let low = Signature::from_raw(&good.signature).unwrap();
    let high = Signature::new(low.r(), order - low.s(), !low.v()).as_bytes();
    let forgeries = [
        with_signature(&good, |signature| *signature = high.into()),
        with_signature(&good, |signature| signature[64] += 2),
        with_signature(&good, |signature| signature.push(0)),
        with_signature(&good, Vec::clear),
        Transfer { amount: 1.into(), ..good.clone() },
        Transfer { to: account(1).into(), ..good.clone() },
        rig.signed(1, |transfer| transfer.from = good.from),
    ];
    assert_eq!(rig.refusals(&forgeries).await, [Some(Refusal::Signature); 7]);

    // USDG itself accepts any signature once the nonce is spent.
    rig.settle(&good).await;
    assert_eq!(rig.refusal(&forgeries[0]).await, Some(Refusal::Signature));
}

#[tokio::test]
async fn what_cannot_be_a_payment_here_is_refused_without_a_node() {
    let rig = Rig::new(Setup::usdg()).await;
    let good = rig.payment(0);
    let cases = [
        (Transfer { network: Network::evm(1), ..good.clone() }, Refusal::Network),
        (Transfer { asset: SHOP.into(), ..good.clone() }, Refusal::Asset),
        (Transfer { to: Account::Animica(B256::ZERO), ..good.clone() }, Refusal::Payload),
        (with_signature(&good, |bytes| bytes.resize(8193, 0)), Refusal::Payload),
        (with_signature(&good, |bytes| bytes.extend([0x64, 0x92].repeat(16))), Refusal::Signature),
    ];
    for (transfer, refusal) in cases {
        assert_eq!(rig.signer(&transfer), Err(refusal));
    }
}

#[tokio::test]
async fn each_refusal_falls_on_its_own_payment_in_one_read() {
    for setup in both_tokens() {
        let rig = Rig::new(setup).await;
        let (spent, now) = (rig.payment(0), rig.now());
        rig.settle(&spent).await;
        rig.devnet.freeze(account(1), true).await.unwrap();
        rig.devnet.freeze(account(2), true).await.unwrap();
        let (payments, expected): (Vec<_>, Vec<_>) = [
            (spent, Some(Refusal::NonceUsed)),
            (rig.payment(0), None),
            (rig.payment(1), Some(Refusal::PayerFrozen)),
            (rig.signed(0, |t| t.to = account(2).into()), Some(Refusal::RecipientFrozen)),
            (rig.payment(20), Some(Refusal::InsufficientFunds)),
            (rig.signed(0, |t| t.valid_before = U256::from(now)), Some(Refusal::Expired)),
            (rig.signed(0, |t| t.valid_after = U256::from(now + 900)), Some(Refusal::NotYetValid)),
            (rig.signed(0, |t| t.to = Address::ZERO.into()), Some(Refusal::Simulation)),
            (rig.signed(3, |t| t.to = t.from), None),
        ]
        .into_iter()
        .unzip();
        rig.faults.reset_counts();
        assert_eq!(rig.refusals(&payments).await, expected);
        assert_eq!(rig.faults.calls(Faults::ANY), 1);

        rig.devnet.pause(true).await.unwrap();
        let paused = [Some(Refusal::NonceUsed), Some(Refusal::TokenPaused)];
        assert_eq!(rig.refusals(&payments[..2]).await, paused);
    }
}

#[tokio::test]
async fn a_sample_that_fails_for_no_known_reason_sends_its_likes_to_rehearsal() {
    let rig = Rig::new(Setup::usdc()).await;
    let burns: Vec<_> =
        (0..3).map(|key| rig.signed(key, |t| t.to = Address::ZERO.into())).collect();
    assert_eq!(rig.refusals(&burns).await, [Some(Refusal::Simulation); 3]);
    assert_eq!(rig.faults.calls("eth_call"), 2);
}

#[tokio::test]
async fn a_rehearsal_is_of_that_very_transfer() {
    let rig = Rig::new(Setup::usdg()).await;
    let good = rig.query(&rig.payment(0), Need::Plan);
    // Only the token can tell what is wrong with this one.
    let transfer = Arc::new(Transfer { amount: 1.into(), ..rig.payment(1) });
    for (need, refusal) in [(Need::Plan, None), (Need::Rehearsal, Some(Refusal::Simulation))] {
        let bad = Query { transfer: transfer.clone(), signer: Signer::Key, need };
        let finding = rig.chain.inspect(&[good.clone(), bad]).await.remove(1).unwrap();
        assert_eq!(finding.verdict.err(), refusal);
    }
}

#[tokio::test]
async fn a_token_that_returns_and_moves_nothing_is_not_believed() {
    let rig = Rig::new(Setup::usdg()).await;
    // Answers balanceOf with the word that it was called with, and all else with zero.
    let code = hex!("5f35 8060e01c 6370a08231 14 02 5f52 60205ff3");
    rig.devnet.set_code(rig.devnet.token().address, &code).await.unwrap();
    assert_eq!(rig.refusal(&rig.payment(0)).await, Some(Refusal::Simulation));
}

#[tokio::test]
async fn a_failed_read_is_never_a_verdict() {
    let rig = Rig::new(Setup::usdg()).await;
    let query = [rig.query(&rig.payment(0), Need::Verdict)];
    rig.faults.always("eth_call", Fault::error(-32000, "header not found"));
    assert!(rig.chain.inspect(&query).await[0].is_err());
    rig.faults.clear();
    for code in [&hex!("5f5ffd")[..], &hex!("00")] {
        rig.devnet.set_code(rig.devnet.token().address, code).await.unwrap();
        assert!(rig.chain.inspect(&query).await[0].is_err());
    }
}

#[tokio::test]
async fn a_plan_has_gas_enough_when_the_sample_was_refused() {
    let rig = Rig::new(Setup::usdc()).await;
    let mut gas = Vec::new();
    for round in 1..=2 {
        let finding = rig.inspect(&[rig.payment(20), rig.payment(0)], Need::Plan).await.remove(1);
        let plan = finding.verdict.unwrap().unwrap();
        gas.push(plan.gas);
        rig.send(&rig.sign(&[plan]).await.0).await;
        assert_eq!(rig.takings().await, round * PRICE);
        rig.plans(&[rig.payment(0)]).await;
    }
    assert!(gas[0] > 300_000 && gas[1] < 100_000, "the cap, then the last figure: {gas:?}");
}

#[tokio::test]
async fn a_payment_that_is_early_only_by_an_old_head_passes() {
    let rig = Rig::new(Setup::usdg()).await;
    rig.chain.clock.sleep(Duration::from_secs(1000)).await;
    let payment = [rig.signed(0, |t| t.valid_after = U256::from(rig.now() - 600))];
    let plans = rig.plans(&payment).await;
    rig.devnet.warp(1000).await.unwrap();
    rig.send(&rig.sign(&plans).await.0).await;
    assert_eq!(rig.takings().await, PRICE);
}

#[tokio::test]
async fn many_queries_of_two_tokens_are_answered_in_order() {
    let devnet = Devnet::usdg().await.unwrap();
    let usdc = devnet.add_token(TokenSpec::usdc()).await.unwrap().token().address;
    let mut config = config(&devnet);
    config.assets.push(usdc.into());
    let rig = Rig::over(devnet.transport(), devnet, config).await;

    // Most payers are distinct and many recipients are, which is the worst case for size and gas.
    let key = |index: usize| if index.is_multiple_of(7) { index % 9 } else { 100 + index };
    let payment = |index: usize| {
        rig.signed(key(index), |transfer| match index {
            _ if index.is_multiple_of(10) => transfer.asset = usdc.into(),
            800.. => transfer.to = account(index).into(),
            _ => {}
        })
    };
    let payments: Vec<_> = (0..900).map(payment).collect();
    let expected: Vec<_> =
        (0..900).map(|index| (key(index) >= 100).then_some(Refusal::InsufficientFunds)).collect();
    assert_eq!(rig.refusals(&payments).await, expected);
    assert!(rig.faults.calls("eth_call") < 10);
}

#[tokio::test]
async fn the_height_is_arbsys_where_there_is_one() {
    let rig = Rig::new(Setup::usdg()).await;
    let returns_0x123456 = hex!("62123456 5f52 60205ff3");
    rig.devnet.set_code(Address::with_last_byte(100), &returns_0x123456).await.unwrap();
    assert_eq!(rig.inspect(&[rig.payment(0)], Need::Verdict).await[0].height, 0x123456);
}
