//! Faults that users of other x402 software have met, one test for each.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use abi_chain::evm::{ConnectError, EvmChain};
use abi_core::{Address, AmountError};
use abi_devnet::{Delegate, Fault, Setup, TokenSpec, WALLET_FACTORY};
use abi_http::PaywallLayer;
use abi_x402::paywall::{Price, PriceError};
use axum::{extract::Request, middleware::Next, response::IntoResponse};
use http::{Method, StatusCode};
use serde_json::json;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_transfer_that_lands_late_is_pending_and_then_the_same_transaction() {
    let rig = Rig::usdc().await;
    let payment = rig.payment(0);
    rig.devnet.set_automine(false).await.unwrap();
    let pending = rig.settle(&payment).await;
    assert_eq!((pending.status, pending.outcome()), (200, "settlement_pending"));
    rig.devnet.mine(1).await.unwrap();
    let repeated = rig.settle(&payment).await;
    assert_eq!((repeated.outcome(), repeated.transaction()), ("ok", pending.transaction()));
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn sent_with_no_receipt_keeps_its_hash_and_is_told_from_never_sent() {
    let rig = Rig::usdc().await;
    rig.faults.always(RECEIPT, Fault::Unreachable);
    let sent = rig.settle(&rig.payment(0)).await;
    let moved = rig.devnet.transfers_from(account(0)).await.unwrap();
    assert_eq!(
        (sent.outcome(), sent.transaction()),
        ("settlement_pending", moved[0].transaction.to_string().as_str())
    );
    rig.faults.clear();

    // Sixteen open transactions leave no room for another.
    let unsent = rig.payment(1);
    rig.faults.always(SEND, Fault::Swallow);
    for _ in 0..16 {
        rig.settle(&rig.payment(2)).spawn();
        pass(1).await;
    }
    let reply = rig.settle(&unsent).await;
    assert_eq!((reply.outcome(), reply.transaction()), ("settlement_not_sent", ""));
    rig.faults.clear();
    pass(60).await;
    assert_eq!(rig.lookup(&unsent).await["status"], "released");
    rig.assert_paid(17).await;
    let again = if postgres::url().is_some() { "settlement_not_sent" } else { "ok" };
    assert_eq!(rig.settle(&unsent).await.outcome(), again);
}

#[tokio::test(start_paused = true)]
async fn a_504_on_settle_does_not_become_a_fresh_402() {
    let rig = Rig::usdc().await;
    let broken = Arc::new(AtomicBool::new(true));
    let gateway = axum::middleware::from_fn(move |request: Request, next: Next| {
        let breaks = request.uri().path().ends_with("settle") && broken.swap(false, Relaxed);
        async move {
            let response = next.run(request).await;
            if breaks { StatusCode::GATEWAY_TIMEOUT.into_response() } else { response }
        }
    });
    let paywall = rig.paywall_through(Cashier::Remote, rig.router.clone().layer(gateway));
    let shop = Shop::new(PaywallLayer::new(&paywall, rig.price()));
    let buy = shop.buy(&rig.payment(0)).await;
    let first = buy.clone().await;
    assert_eq!((first.status, first.outcome()), (503, "settlement_pending"));
    assert_eq!((buy.await.status, shop.runs()), (200, 1));
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn an_underpriced_transaction_is_repriced_and_frees_those_behind_it() {
    let rig = Rig::usdc().await;
    rig.faults.next(1, SEND, Fault::Hold);
    let stuck = rig.settle(&rig.payment(0)).spawn();
    rig.faults.wait_for_held(1).await;
    rig.devnet.set_base_fee(50 * GWEI).await.unwrap();
    rig.faults.release();
    assert_eq!(rig.settle(&rig.payment(1)).await.outcome(), "ok");
    assert_eq!(stuck.await.unwrap().outcome(), "ok");
    rig.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn twenty_copies_at_once_give_one_success() {
    for plan in [Plan::usdg(), Plan::usdc()] {
        let rig = plan.start().await;
        let replies = together(vec![rig.settle(&rig.payment(0)); 20]).await;
        assert_eq!((count(&replies, "ok"), count(&replies, "duplicate_settlement")), (1, 19));
        let moved = rig.devnet.transfers_from(account(0)).await.unwrap();
        assert!(
            replies.iter().all(|reply| reply.transaction() == moved[0].transaction.to_string())
        );
        rig.assert_paid(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn one_authorization_in_parallel_requests_runs_the_handler_once() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::selling(rig.paywall(cashier), async || pass(1).await);
        let replies = together(vec![shop.buy_v1(&rig.payment(0)); 20]).await;
        assert_eq!((count(&replies, "ok"), shop.runs()), (1, 1));
        rig.assert_paid(1).await;
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_cannot_be_undone_can_be_paid_for_first() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let devnet = rig.devnet.clone();
        let takings = move || async move { devnet.balance(SHOP).await.unwrap().to_string() };
        let shop = Shop::selling(rig.paywall(cashier).settle_first(), takings);
        let buy = shop.buy(&rig.payment(0)).await;
        rig.faults.always(SEND, Fault::Swallow);
        assert_eq!((buy.clone().await.outcome(), shop.runs()), ("settlement_pending", 0));
        rig.faults.clear();
        assert_eq!((buy.await.text, shop.runs()), (PRICE.to_string(), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn payments_that_share_a_hash_are_still_told_apart() {
    let rig = Rig::usdc().await;
    let payments: Vec<_> = (0..20).map(|_| rig.payment(0)).collect();
    let replies = together(payments.iter().map(|payment| rig.settle(payment))).await;
    assert_eq!(count(&replies, "ok"), 20);
    assert!(replies.iter().map(Reply::transaction).collect::<HashSet<_>>().len() < 20);
    for (payment, reply) in payments.iter().zip(replies) {
        let seen = rig.lookup(payment).await;
        assert_eq!(
            (&seen["nonce"], &seen["transaction"]),
            (&json!(payment.transfer.nonce), &reply.json["transaction"])
        );
    }
    rig.assert_paid(20).await;
}

#[tokio::test(start_paused = true)]
async fn a_token_with_no_code_is_refused_at_start_up_and_never_settles() {
    let rig = Rig::usdc().await;
    let mut config = evm_config(&rig.devnet);
    config.assets = vec![Address::repeat_byte(7).into()];
    let refused = EvmChain::connect(config, rig.devnet.transport(), Arc::new(rig.clock)).await;
    assert!(matches!(refused, Err(ConnectError::NoContract { .. })));

    // A call to it succeeds, and logs nothing.
    rig.faults.next(1, SEND, Fault::Hold);
    let settling = rig.settle(&rig.payment(0)).spawn();
    rig.faults.wait_for_held(1).await;
    rig.devnet.set_code(rig.devnet.token().address, &[]).await.unwrap();
    rig.faults.release();
    let reply = settling.await.unwrap();
    let receipt = rig.devnet.receipt(reply.transaction().parse().unwrap()).await.unwrap().unwrap();
    assert_eq!((&receipt["status"], &reply.json["success"]), (&json!("0x1"), &json!(false)));
}

#[tokio::test(start_paused = true)]
async fn two_buyers_at_once_get_two_nonces() {
    let rig = Plan { setup: Setup::usdc().without_multicall(), ..Plan::usdc() }.start().await;
    let replies = together([rig.settle(&rig.payment(0)), rig.settle(&rig.payment(1))]).await;
    assert_eq!((count(&replies, "ok"), rig.faults.calls(SEND)), (2, 2));
    rig.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn nonces_count_the_transactions_in_flight_even_across_a_restart() {
    let mut rig = Rig::usdc().await;
    rig.devnet.set_automine(false).await.unwrap();
    for pooled in 1..=3 {
        let settling = rig.settle(&rig.payment(pooled)).spawn();
        rig.until_pooled(pooled).await;
        settling.abort();
        rig.restart().await;
    }
    let nonces: Vec<_> = rig.devnet.pending().await.unwrap().iter().map(|it| it.nonce).collect();
    assert_eq!(nonces, [0, 1, 2]);
    rig.devnet.mine(1).await.unwrap();
    pass(15).await;
    rig.assert_paid(3).await;
}

#[tokio::test(start_paused = true)]
async fn smart_wallets_pay_and_an_unlisted_factory_is_named() {
    let listed = Plan { evm: |evm| evm.wallet_factories.push(WALLET_FACTORY), ..Plan::usdc() };
    for (plan, outcome, paid) in
        [(listed, "ok", 2), (Plan::usdc(), "eip6492_factory_not_allowed", 1)]
    {
        let rig = plan.start().await;
        let deployed = rig.devnet.owned_wallet(account(0)).await.unwrap();
        let undeployed = rig.devnet.undeployed_wallet(account(1)).await.unwrap();
        rig.devnet.mint_each(&[deployed, undeployed.address], PRICE).await.unwrap();
        assert_eq!(rig.settle(&rig.payment(0).by(deployed)).await.outcome(), "ok");

        let mut wrapped = rig.payment(1).by(undeployed.address);
        wrapped.transfer.signature = undeployed.wrap(&wrapped.transfer.signature);
        assert_eq!(rig.verify(&wrapped).await.outcome(), outcome);
        assert_eq!(rig.settle(&wrapped).await.outcome(), outcome);
        rig.assert_paid(paid).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wallets_signature_that_verifies_also_settles_whatever_its_form() {
    for plan in [Plan::usdg(), Plan::usdc()] {
        let rig = plan.start().await;
        let wallet = rig.devnet.owned_wallet(account(0)).await.unwrap();
        rig.devnet.mint(wallet, 10 * PRICE).await.unwrap();
        let forms: [fn(&mut Vec<u8>); 4] =
            [|_| {}, |it| it.extend([7; 99]), |it| it[64] -= 27, |it| it[0] ^= 1];
        let mut paid = 0;
        for form in forms {
            let mut payment = rig.payment(0).by(wallet);
            let mut signature = payment.transfer.signature.to_vec();
            form(&mut signature);
            payment.transfer.signature = signature.into();
            let (verified, settled) = (rig.verify(&payment).await, rig.settle(&payment).await);
            assert_eq!(verified.outcome(), settled.outcome());
            paid += usize::from(settled.outcome() == "ok");
        }
        assert_eq!((paid, rig.faults.calls(SEND)), (2, 2));
        rig.assert_paid(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_delegated_account_is_judged_by_its_code() {
    let rig = Rig::usdc().await;
    let cases =
        [(Delegate::OwnKey, "ok"), (Delegate::Refusing, "invalid_exact_evm_payload_signature")];
    for (key, (delegate, outcome)) in cases.into_iter().enumerate() {
        rig.devnet.delegate(account(key), delegate).await.unwrap();
        assert_eq!(rig.verify(&rig.payment(key)).await.outcome(), outcome);
        assert_eq!(rig.settle(&rig.payment(key)).await.outcome(), outcome);
    }
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_challenge_stays_under_8_kb_and_sheds_what_is_optional_first() {
    let rig = Rig::usdc().await;
    for (prices, offered) in [(9, 9..=9), (90, 10..=89)] {
        let paywall = rig.paywall(Cashier::Local).description("long ".repeat(4000));
        let reply = Shop::new((1..prices).fold(paywall, |paywall, _| paywall.or(rig.price())))
            .unpaid()
            .await;
        assert!(reply.headers["payment-required"].len() <= 8192);
        assert!(
            offered
                .contains(&reply.decoded("payment-required")["accepts"].as_array().unwrap().len())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_name_beyond_ascii_round_trips_and_pays() {
    let token = TokenSpec { name: "USD₮0".into(), ..TokenSpec::usdc() };
    let rig = Plan { setup: Setup::new(84532, token), ..Plan::usdc() }.start().await;
    let shop = Shop::new(rig.paywall(Cashier::Remote));
    assert_eq!(
        shop.unpaid().await.decoded("payment-required")["accepts"][0]["extra"]["name"],
        "USD₮0"
    );
    assert_eq!(shop.buy(&rig.payment(0)).await.await.status, 200);
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_browser_may_read_and_send_the_payment_headers() {
    let rig = Rig::usdc().await;
    let shop = Shop::new(rig.paywall(Cashier::Local));
    for reply in together([shop.unpaid(), shop.buy(&rig.payment(0)).await]).await {
        let exposed: Vec<_> =
            reply.headers.get_all("access-control-expose-headers").iter().collect();
        for name in ["payment-required", "payment-response", "x-payment-response"] {
            assert!(exposed.iter().any(|it| *it == name), "{name} on a {}", reply.status);
        }
    }
    let asked = "payment-signature,x-payment,access-control-expose-headers";
    let preflight =
        Call::get(&shop.router.layer(abi_http::cors()), "/shop/goods").method(Method::OPTIONS);
    let reply = preflight.header("access-control-request-headers", asked).await;
    assert_eq!(
        (reply.status, reply.headers["access-control-allow-headers"].to_str().unwrap()),
        (200, asked)
    );
}

#[tokio::test(start_paused = true)]
async fn a_price_finer_than_the_token_is_refused_and_not_made_free() {
    let usdc = asset_of(&Rig::usdc().await.devnet);
    assert_eq!(Price::new("0.0000001", &usdc, SHOP), Err(AmountError::TooFine(6).into()));
    assert_eq!(Price::new("1e-7", &usdc, SHOP), Err(AmountError::NotDecimal.into()));
    assert_eq!(Price::new("0.000", &usdc, SHOP), Err(PriceError::Free));
    assert_eq!(Price::new("0.000001", &usdc, SHOP), Price::atomic(1.into(), &usdc, SHOP));
}

#[tokio::test(start_paused = true)]
async fn decimals_come_from_the_token() {
    let token = TokenSpec { decimals: 18, ..TokenSpec::usdc() };
    let rig = Plan { setup: Setup::new(84532, token), ..Plan::usdc() }.start().await;
    let price =
        Price::new("0.001", rig.facilitator.settler().assets().next().unwrap(), SHOP).unwrap();
    let shop = Shop::new(PaywallLayer::new(
        &rig.paywall_through(Cashier::Local, rig.router.clone()),
        price,
    ));
    let payment = rig.payment(0).with(|it| it.amount = 10u128.pow(15).into());
    assert_eq!(shop.buy(&payment).await.await.status, 200);
    assert_eq!(rig.devnet.balance(SHOP).await.unwrap(), 10u128.pow(15));
}

#[tokio::test(start_paused = true)]
async fn a_wrong_domain_fails_at_verify_and_says_which_part() {
    let rig = Rig::usdc().await;
    for (part, value) in [("name", "USD Coin"), ("version", "1")] {
        let mut body = rig.payment(0).v2();
        body["paymentRequirements"]["extra"][part] = value.into();
        let reply = Call::post(&rig.router, "/v1/x402/verify", body).await;
        assert_eq!(reply.outcome(), format!("invalid_exact_evm_token_{part}_mismatch"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_402_has_a_version_2_header_and_a_version_1_body_of_networks_that_version_1_knows() {
    let (usdc, usdg) = (Rig::usdc().await, Rig::usdg().await);
    let reply = Shop::new(usdg.paywall(Cashier::Local).or(usdc.price())).unpaid().await;
    let networks = |challenge: &serde_json::Value| {
        let offers = challenge["accepts"].as_array().unwrap().iter();
        json!([challenge["x402Version"], offers.map(|offer| &offer["network"]).collect::<Vec<_>>()])
    };
    assert_eq!(
        networks(&reply.decoded("payment-required")),
        json!([2, ["eip155:46630", "eip155:84532"]])
    );
    assert_eq!(networks(&reply.json), json!([1, ["base-sepolia"]]));
}

#[tokio::test(start_paused = true)]
async fn a_failed_settle_names_its_network_and_payer() {
    let rig = Rig::usdc().await;
    let refused = rig.settle(&rig.payment(20)).await;
    rig.faults.always("eth_call", Fault::Unreachable);
    for Reply { json, .. } in [refused, rig.settle(&rig.payment(20)).await] {
        let named = json!([json["success"], json["transaction"], json["network"], json["payer"]]);
        assert_eq!(named, json!([false, "", "eip155:84532", account(20).to_string()]));
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_tls_proxy_the_challenge_names_the_public_url() {
    let rig = Rig::usdc().await;
    let paywall = rig.paywall(Cashier::Local);
    let cases = [
        (paywall.clone(), "http://shop.example"),
        (paywall.clone().trusted_proxies(["10.0.0.0/8".parse().unwrap()]), "https://shop.example"),
        (paywall.public_url("https://api.example/"), "https://api.example"),
    ];
    for (paywall, origin) in cases {
        let call = Call::get(&Shop::new(paywall).router, "/shop/goods?size=2");
        let reply = call.peer("10.0.0.1").header("x-forwarded-proto", "https").await;
        let url = format!("{origin}/shop/goods?size=2");
        assert_eq!(reply.decoded("payment-required")["resource"]["url"], url);
        assert_eq!(reply.json["accepts"][0]["resource"], url);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_balance_read_is_not_a_low_balance() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let (shop, payment) = (Shop::new(rig.paywall(cashier)), rig.payment(0));
        let buy = shop.buy(&payment).await;
        rig.faults.always("eth_call", Fault::Status(429));
        for reply in together([rig.verify(&payment), buy.clone()]).await {
            assert_eq!((reply.status, reply.outcome()), (503, "unavailable"));
        }
        rig.faults.clear();
        assert_eq!(buy.await.status, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_that_fails_charges_nothing_and_the_payment_stays_good() {
    for cashier in Cashier::BOTH {
        let rig = Rig::usdc().await;
        let shop = Shop::selling(rig.paywall(cashier), async |status: String| {
            status.parse::<StatusCode>().unwrap()
        });
        let buy = shop.buy(&rig.payment(0)).await;
        for status in [400, 404, 500] {
            let reply = buy.clone().body(status).await;
            assert!(reply.status == status && !reply.headers.contains_key("payment-response"));
        }
        pass(120).await;
        rig.assert_paid(0).await;
        assert_eq!(buy.body(200).await.status, 200);
        rig.assert_paid(1).await;
    }
}
