//! Verify, settle and look-up, when nothing is broken.

use std::{collections::HashSet, sync::Arc};

use abi_chain::evm::EvmChain;
use abi_core::{Address, Clock, ledger::EntryKind};
use abi_devnet::{Setup, TokenSpec};
use abi_http::App;
use abi_x402::settlement::{Purpose, Status, Store};
use serde_json::{Value, json};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_payment_moves_the_money_and_the_books_say_so() {
    for plan in [Plan::usdg(), Plan::usdc()] {
        let rig = plan.start().await;
        let (payment, gas) =
            (rig.payment(0), rig.devnet.gas_balance(account(RELAYER)).await.unwrap());
        assert_eq!(rig.verify(&payment).await.outcome(), "ok");
        assert_eq!(rig.faults.calls("eth_call"), 1);
        assert_eq!(rig.get(&payment.lookup_path()).await.status, 404, "verify reserves nothing");

        let reply = rig.settle(&payment).await;
        let [moved] = &rig.devnet.transfers_from(account(0)).await.unwrap()[..] else { panic!() };
        let expected = json!({
            "success": true, "transaction": moved.transaction, "network": payment.transfer.network,
            "payer": account(0).to_string(), "amount": PRICE.to_string(),
        });
        assert_eq!(reply.json, expected);
        rig.assert_paid(1).await;
        let spent = gas - rig.devnet.gas_balance(account(RELAYER)).await.unwrap();
        assert_eq!(rig.booked(EntryKind::Gas).await, spent.into());
        let receipt = rig.devnet.receipt(moved.transaction).await.unwrap().unwrap();
        assert_eq!(
            receipt["to"],
            json!(rig.devnet.token().address),
            "a lone payment is a plain call"
        );

        let seen = rig.lookup(&payment).await;
        assert_eq!((&seen["status"], &seen["final"]), (&json!("settled"), &json!(false)));
        assert_eq!(
            (&seen["transaction"], &seen["block"]),
            (&json!(moved.transaction), &json!(moved.block))
        );
        rig.devnet.mine(abi_devnet::FINALITY_DEPTH).await.unwrap();
        until("it is final", async || rig.lookup(&payment).await["final"] == true).await;
        let feed = rig.store.feed("test", 10).await.unwrap();
        assert_eq!(
            feed.last().map(|(_, it)| (it.id, it.status)),
            Some((payment.transfer.id(), Status::Final))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn version_1_names_its_network_and_shares_its_proofs_with_version_2() {
    let rig = Rig::usdc().await;
    let payment = rig.payment(0);
    assert_eq!(Call::post(&rig.router, "/v1/x402/verify", payment.v1()).await.outcome(), "ok");
    let reply = Call::post(&rig.router, "/v1/x402/settle", payment.v1()).await;
    assert_eq!((reply.outcome(), &reply.json["network"]), ("ok", &json!("base-sepolia")));
    assert_eq!(rig.settle(&payment).await.outcome(), "duplicate_settlement");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn another_spelling_of_a_payment_is_the_same_payment() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    let mut body = payment.v2();
    for pointer in ["authorization/from", "authorization/nonce", "signature"] {
        let field = body.pointer_mut(&format!("/paymentPayload/payload/{pointer}")).unwrap();
        *field = format!(" 0x{} ", field.as_str().unwrap()[2..].to_uppercase()).into();
    }
    assert_eq!(rig.settle(&payment).body(body).await.outcome(), "duplicate_settlement");
    assert_eq!(rig.get(&payment.lookup_path().to_lowercase()).await.json["status"], "settled");
}

#[tokio::test(start_paused = true)]
async fn one_facilitator_serves_several_networks_and_assets() {
    let clock = TestClock::new();
    let usdg = node::start(Setup::usdg(), clock).await;
    let usdc = node::start(Setup::usdc(), clock).await;
    let second = usdc.add_token(TokenSpec { decimals: 18, ..TokenSpec::usdg() }).await.unwrap();
    let mut base = evm_config(&usdc);
    base.assets.push(second.token().address.into());
    let mut app = App::builder(Disk::store(clock, false).await).clock(Arc::new(clock));
    for (config, devnet) in [(evm_config(&usdg), &usdg), (base, &usdc)] {
        app = app
            .chain(EvmChain::connect(config, devnet.transport(), Arc::new(clock)).await.unwrap());
    }
    let app = app.build().await.unwrap();
    tokio::spawn(app.workers);

    let supported = Call::get(&app.router, "/v1/x402/supported").await.json;
    let kinds = supported["kinds"].as_array().unwrap().iter();
    let kinds: Vec<_> = kinds.map(|kind| json!([kind["x402Version"], kind["network"]])).collect();
    assert_eq!(
        json!(kinds),
        json!([[2, "eip155:46630"], [2, "eip155:84532"], [1, "base-sepolia"]])
    );
    assert_eq!(supported["kinds"][1]["extra"]["assets"][1]["decimals"], 18);
    assert_eq!(supported["signers"], json!({ "eip155:*": [account(RELAYER).to_string()] }));

    // One nonce on three tokens is three proofs.
    let payments = [&usdg, &usdc, &second]
        .map(|devnet| Payment::new(devnet, 0, clock.now()).with(|it| it.nonce = [7; 32].into()));
    let settles = payments.iter().map(|it| Call::post(&app.router, "/v1/x402/settle", it.v2()));
    assert_eq!(count(&together(settles).await, "ok"), 3);
    for devnet in [&usdg, &usdc, &second] {
        assert_eq!(devnet.balance(SHOP).await.unwrap(), PRICE);
    }
    let path = format!(
        "{}?network=base-sepolia&asset={}",
        payments[0].lookup_path(),
        second.token().address
    );
    let seen = Call::get(&app.router, &path).await.json;
    assert_eq!(
        (&seen["network"], &seen["asset"]),
        (&json!("eip155:84532"), &json!(payments[2].transfer.asset))
    );
}

async fn assert_refused(rig: &Rig, body: &Value, reason: &str) {
    for path in ["/v1/x402/verify", "/v1/x402/settle"] {
        let reply = Call::post(&rig.router, path, body).await;
        assert_eq!((reply.status, reply.outcome()), (200, reason), "{path}");
    }
    assert_eq!(rig.faults.calls(SEND), 0);
}

#[tokio::test(start_paused = true)]
async fn verify_and_settle_refuse_alike_for_what_the_chain_holds() {
    for plan in [Plan::usdg(), Plan::usdc()] {
        let rig = plan.start().await;
        let used = rig.payment(0);
        used.broadcast_by_a_stranger(&rig.devnet).await;
        assert_refused(&rig, &used.v2(), "invalid_exact_evm_nonce_already_used").await;
        assert_refused(&rig, &rig.payment(20).v2(), "insufficient_funds").await;

        let mut forged = rig.payment(1);
        forged.transfer.from = account(0).into();
        assert_refused(&rig, &forged.v2(), "invalid_exact_evm_payload_signature").await;

        rig.devnet.freeze(account(1), true).await.unwrap();
        assert_refused(&rig, &rig.payment(1).v2(), "payer_frozen").await;
        let to_frozen = rig.payment(2).with(|it| it.to = account(1).into());
        assert_refused(&rig, &to_frozen.v2(), "recipient_frozen").await;

        let payment = rig.payment(2);
        rig.devnet.pause(true).await.unwrap();
        assert_refused(&rig, &payment.v2(), "token_paused").await;
        rig.devnet.pause(false).await.unwrap();
        assert_eq!(rig.settle(&payment).await.outcome(), "ok", "a refusal uses nothing up");
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_request_alone_rules_out_costs_no_rpc_call() {
    let rig = Rig::usdg().await;
    let stranger = json!(Address::repeat_byte(7));
    let edits = [
        ("/x402Version", json!(1), "invalid_x402_version"),
        ("/paymentRequirements/scheme", json!("upto"), "unsupported_scheme"),
        ("/paymentRequirements/network", json!("eip155:1"), "invalid_exact_evm_network_mismatch"),
        (
            "/paymentRequirements/payTo",
            stranger.clone(),
            "invalid_exact_evm_payload_recipient_mismatch",
        ),
        ("/paymentRequirements/asset", stranger, "unsupported_asset"),
        (
            "/paymentRequirements/amount",
            json!("9999"),
            "invalid_exact_evm_payload_authorization_value_mismatch",
        ),
        ("/paymentRequirements/amount", json!("1e4"), "invalid_payment_requirements"),
        ("/paymentRequirements/amount", json!("0"), "invalid_payment_requirements"),
        ("/paymentRequirements/extra", json!({}), "invalid_exact_evm_missing_eip712_domain"),
        ("/paymentPayload/payload", json!({ "permit2Authorization": {} }), "invalid_payload"),
        ("/paymentPayload/payload/signature", json!("0xzz"), "invalid_payload"),
        ("/paymentPayload/payload/authorization/nonce", json!("0x01"), "invalid_payload"),
        ("/paymentPayload/payload/authorization/value", json!("9".repeat(80)), "invalid_payload"),
    ];
    for (pointer, value, reason) in edits {
        let mut body = rig.payment(0).v2();
        *body.pointer_mut(pointer).unwrap() = value;
        assert_refused(&rig, &body, reason).await;
    }
    let late = rig.payment(0).with(|it| it.valid_before = rig.in_seconds(5));
    assert_refused(&rig, &late.v2(), "invalid_exact_evm_payload_authorization_valid_before").await;
    let early = rig.payment(0).with(|it| it.valid_after = rig.in_seconds(60));
    assert_refused(&rig, &early.v2(), "invalid_exact_evm_payload_authorization_valid_after").await;
    let elsewhere = rig.payment(0).v2().to_string().replace("eip155:46630", "eip155:1");
    assert_refused(&rig, &elsewhere.parse().unwrap(), "invalid_network").await;
    assert_eq!(rig.faults.calls("eth_call"), 0);
}

#[tokio::test(start_paused = true)]
async fn payments_in_flight_count_against_the_balance_and_only_once() {
    let rig = Rig::usdg().await;
    rig.devnet.mint(account(20), 3 * PRICE).await.unwrap();
    rig.devnet.set_automine(false).await.unwrap();
    let settling = [rig.settle(&rig.payment(20)).spawn(), rig.settle(&rig.payment(20)).spawn()];
    pass(1).await;
    let too_much = rig.payment(20).with(|it| it.amount = (PRICE + 1).into());
    assert_eq!(rig.verify(&too_much).await.outcome(), "insufficient_funds");
    assert_eq!(rig.settle(&too_much).await.outcome(), "insufficient_funds");

    // Mined, and the facilitator has not seen the receipts.
    rig.faults.always(RECEIPT, abi_devnet::Fault::Status(503));
    rig.devnet.set_automine(true).await.unwrap();
    rig.until_pooled(0).await;
    let last = rig.payment(20);
    assert_eq!(rig.verify(&last).await.json["extra"]["available"], PRICE.to_string());
    rig.faults.clear();
    assert_eq!(rig.settle(&last).await.outcome(), "ok");
    for reply in settling {
        assert_eq!(reply.await.unwrap().outcome(), "ok");
    }
    rig.assert_paid(3).await;
}

#[tokio::test(start_paused = true)]
async fn a_rush_from_one_payer_takes_exactly_what_the_balance_covers() {
    let rig = Rig::usdc().await;
    rig.devnet.mint(account(20), 7 * PRICE).await.unwrap();
    let replies = together((0..30).map(|_| rig.settle(&rig.payment(20)))).await;
    assert_eq!((count(&replies, "ok"), count(&replies, "insufficient_funds")), (7, 23));
    rig.assert_paid(7).await;
}

#[tokio::test(start_paused = true)]
async fn a_nonce_signed_twice_pays_once() {
    let rig = Rig::usdg().await;
    let first = rig.payment(0);
    let second = first.clone().with(|it| it.valid_before = rig.in_seconds(999));
    let replies = together([rig.settle(&first), rig.settle(&second)]).await;
    assert_eq!(
        (count(&replies, "ok"), count(&replies, "invalid_exact_evm_nonce_already_used")),
        (1, 1)
    );
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_success_that_was_handed_out_comes_again_only_for_its_key() {
    let rig = Rig::usdg().await;
    let (keyed, plain) = (rig.payment(0), rig.payment(1));
    let first = rig.settle(&keyed).header("idempotency-key", "order-1").await;
    assert_eq!(first.outcome(), "ok");
    assert_eq!(rig.settle(&keyed).header("idempotency-key", "order-1").await.json, first.json);
    for other in [rig.settle(&keyed), rig.settle(&keyed).header("idempotency-key", "order-2")] {
        let reply = other.await;
        assert_eq!(
            (reply.outcome(), reply.transaction()),
            ("duplicate_settlement", first.transaction())
        );
    }
    assert_eq!(rig.verify(&keyed).await.outcome(), "invalid_exact_evm_nonce_already_used");

    assert_eq!(rig.settle(&plain).header("idempotency-key", "").await.outcome(), "ok");
    for key in ["", "order-1"] {
        assert_eq!(
            rig.settle(&plain).header("idempotency-key", key).await.outcome(),
            "duplicate_settlement"
        );
    }
    rig.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_stranger_who_broadcasts_our_payment_has_paid_it_for_us() {
    for plan in [Plan::usdg(), Plan::usdc()] {
        let rig = plan.start().await;
        let payment = rig.payment(0);
        rig.faults.next(1, SEND, abi_devnet::Fault::Hold);
        let settling = rig.settle(&payment).spawn();
        rig.faults.wait_for_held(1).await;
        let theirs = payment.broadcast_by_a_stranger(&rig.devnet).await;
        rig.faults.release();
        let reply = settling.await.unwrap();
        assert_eq!((reply.outcome(), reply.transaction()), ("ok", theirs.to_string().as_str()));
        rig.assert_paid(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_payer_who_spends_the_nonce_elsewhere_has_not_paid() {
    for plan in [Plan::usdg(), Plan::usdc()] {
        let rig = plan.start().await;
        let payment = rig.payment(0);
        rig.faults.next(1, SEND, abi_devnet::Fault::Hold);
        let settling = rig.settle(&payment).spawn();
        rig.faults.wait_for_held(1).await;
        payment
            .clone()
            .with(|it| it.to = account(1).into())
            .broadcast_by_a_stranger(&rig.devnet)
            .await;
        rig.faults.release();
        assert_eq!(settling.await.unwrap().outcome(), "invalid_exact_evm_nonce_already_used");
        assert_eq!(rig.lookup(&payment).await["status"], "failed");
        rig.assert_paid(0).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_proof_that_another_product_took_is_not_the_facilitators() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    let transfer = Arc::new(payment.transfer.clone());
    let settled = rig.facilitator.settler().settle(&transfer, &Purpose::new("job", "7")).await;
    assert_eq!(settled.unwrap().status, Status::Settled);
    assert_eq!(rig.settle(&payment).await.outcome(), "invalid_exact_evm_nonce_already_used");
}

#[tokio::test(start_paused = true)]
async fn a_crowd_shares_reads_and_transactions() {
    let rig = Rig::usdg().await;
    let payments: Vec<_> = (0..200).map(|number| rig.payment(number % 8)).collect();
    rig.faults.always(
        abi_devnet::Faults::ANY,
        abi_devnet::Fault::Delay(std::time::Duration::from_millis(20)),
    );
    let replies = together(payments.iter().map(|payment| rig.settle(payment))).await;
    assert_eq!(count(&replies, "ok"), 200);
    let (calls, transactions) = (rig.faults.calls("eth_call"), rig.faults.calls(SEND));
    assert!(calls <= 20 && transactions <= 20, "{:?}", rig.faults.counts());
    rig.assert_paid(200).await;
}

#[tokio::test(start_paused = true)]
async fn without_multicall_each_payment_has_its_own_transaction() {
    let rig = Plan { setup: Setup::usdg().without_multicall(), ..Plan::usdg() }.start().await;
    let replies = together((0..40).map(|number| rig.settle(&rig.payment(number % 8)))).await;
    assert_eq!(count(&replies, "ok"), 40);
    assert_eq!(replies.iter().map(Reply::transaction).collect::<HashSet<_>>().len(), 40);
    rig.assert_paid(40).await;
}

#[tokio::test(start_paused = true)]
async fn a_payment_that_goes_bad_in_the_pool_fails_alone_and_may_yet_be_paid() {
    let rig = Rig::usdc().await;
    rig.devnet.set_automine(false).await.unwrap();
    let payments: Vec<_> = (0..6).map(|key| rig.payment(key)).collect();
    let settling =
        tokio::spawn(together(payments.iter().map(|it| rig.settle(it)).collect::<Vec<_>>()));
    pass(1).await;
    rig.devnet.freeze(account(3), true).await.unwrap();
    let replies = settling.await.unwrap();
    assert_eq!((count(&replies, "ok"), replies[3].outcome()), (5, "payer_frozen"));
    rig.assert_paid(5).await;

    // Its signature is public now.
    rig.devnet.set_automine(true).await.unwrap();
    rig.devnet.freeze(account(3), false).await.unwrap();
    assert_eq!(
        rig.settle(&payments[3]).await.outcome(),
        "payer_frozen",
        "a failure is never sent again"
    );
    let theirs = payments[3].broadcast_by_a_stranger(&rig.devnet).await;
    assert_eq!(rig.lookup(&payments[3]).await["transaction"], json!(theirs));
    assert_eq!(rig.settle(&payments[3]).await.outcome(), "ok");
    rig.assert_paid(6).await;
}

#[tokio::test(start_paused = true)]
async fn hostile_wallets_starve_nobody_and_burn_little() {
    let rig = Rig::usdc().await;
    let burner = rig.devnet.gas_burning_wallet().await.unwrap();
    let two_faced = rig.devnet.two_faced_wallet().await.unwrap();
    rig.devnet.mint_each(&[burner, two_faced], PRICE).await.unwrap();
    let mut payments = vec![rig.payment(0).by(burner), rig.payment(0).by(two_faced)];
    payments.extend((0..8).map(|key| rig.payment(key)));
    let replies = together(payments.iter().map(|payment| rig.settle(payment))).await;
    assert_eq!(replies[0].outcome(), "wallet_gas_limit_exceeded");
    assert_eq!(replies[1].outcome(), "invalid_exact_evm_transaction_failed");
    assert_eq!(count(&replies, "ok"), 8);
    rig.assert_paid(8).await;
    let a_million_gas_at_two_gwei = 2_000_000 * u128::from(GWEI);
    assert!(rig.booked(EntryKind::Gas).await < a_million_gas_at_two_gwei.into());
}
