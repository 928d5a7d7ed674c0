//! The relayer against nodes, pools and markets that misbehave.

use std::{collections::HashSet, sync::Arc};

use abi_chain::evm::{EvmChain, LocalKey};
use abi_core::{
    Clock, Transport, async_trait,
    ledger::EntryKind,
    transport::{Exchange, TransportError},
};
use abi_devnet::{Fault, Faults, Setup, test_key};
use abi_http::App;
use abi_x402::settlement::Config;
use bytes::Bytes;
use serde_json::json;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_fault_on_any_call_changes_nothing() {
    let faults = [
        Fault::LoseReply,
        Fault::Status(429),
        Fault::Unreachable,
        Fault::error(-32603, "internal error"),
    ];
    let rig = Rig::usdg().await;
    let mut paid = 0;
    for fault in faults {
        // Five in a row outlast the retries of one call.
        for (method, times) in [("eth_call", 2), (SEND, 1), (SEND, 5), (RECEIPT, 1), (RECEIPT, 5)] {
            rig.faults.next(times, method, fault.clone());
            assert_eq!(
                rig.settle(&rig.payment(0)).await.outcome(),
                "ok",
                "{times} × {fault:?} on {method}"
            );
            rig.faults.clear();
            paid += 1;
        }
    }
    rig.assert_paid(paid).await;
}

#[tokio::test(start_paused = true)]
async fn a_transaction_that_vanishes_is_sent_again_with_those_behind_it() {
    let rig = Rig::usdg().await;
    rig.faults.next(1, SEND, Fault::Swallow);
    let first = rig.settle(&rig.payment(0)).spawn();
    rig.faults.wait_for_calls(SEND, 1).await;
    assert_eq!(rig.settle(&rig.payment(1)).await.outcome(), "ok");
    assert_eq!(first.await.unwrap().outcome(), "ok");

    rig.devnet.set_automine(false).await.unwrap();
    let dropped = rig.settle(&rig.payment(2)).spawn();
    rig.until_pooled(1).await;
    rig.devnet.drop_pending().await.unwrap();
    rig.devnet.set_automine(true).await.unwrap();
    assert_eq!(dropped.await.unwrap().outcome(), "ok");
    rig.assert_paid(3).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_lags_delays_the_answer_and_does_not_change_it() {
    let rig = Rig::usdg().await;
    rig.devnet.mine(3).await.unwrap();
    rig.faults.always(Faults::ANY, Fault::Lag(3));
    let payment = rig.payment(0);
    assert_eq!(rig.settle(&payment).await.outcome(), "settlement_pending");
    let next = rig.settle(&rig.payment(1)).spawn();
    pass(1).await;
    rig.devnet.mine(3).await.unwrap();
    assert_eq!(next.await.unwrap().outcome(), "ok");
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_that_lags_cannot_sell_an_old_payment_again() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    payment.broadcast_by_a_stranger(&rig.devnet).await;
    pass(60).await;
    rig.faults.next(1, "eth_call", Fault::Lag(1));
    assert_eq!(rig.settle(&payment).await.outcome(), "invalid_exact_evm_nonce_already_used");
    assert_eq!(rig.faults.calls(SEND), 1, "the stale read let it through");
    assert_eq!(rig.booked(EntryKind::Payment).await, 0.into());
}

#[tokio::test(start_paused = true)]
async fn success_waits_for_the_confirmation_depth() {
    let rig = Plan { evm: |evm| evm.confirmations = 3, ..Plan::usdg() }.start().await;
    let payment = rig.payment(0);
    assert_eq!(rig.settle(&payment).await.outcome(), "settlement_pending");
    rig.devnet.mine(2).await.unwrap();
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn someone_elses_use_of_the_relayer_key_costs_no_payment() {
    let rig = Rig::usdg().await;
    assert_eq!(rig.settle(&rig.payment(0)).await.outcome(), "ok");
    rig.faults.next(1, SEND, Fault::Hold);
    let settling = rig.settle(&rig.payment(1)).spawn();
    rig.faults.wait_for_held(1).await;
    rig.devnet.send(test_key(RELAYER), account(RELAYER), []).await.unwrap();
    rig.faults.release();
    assert_eq!(settling.await.unwrap().outcome(), "ok");
    rig.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_payment_that_a_reorg_undoes_is_sent_again_and_booked_once() {
    let rig = Rig::usdg().await;
    let payments = [rig.payment(0), rig.payment(1), rig.payment(2)];
    for payment in &payments[..2] {
        assert_eq!(rig.settle(payment).await.outcome(), "ok");
    }
    pass(15).await;
    rig.devnet.reorg(2).await.unwrap();
    assert_eq!(rig.devnet.balance(SHOP).await.unwrap(), 0);

    // Its nonce is now two past the chain's.
    assert_eq!(rig.settle(&payments[2]).await.outcome(), "ok");
    for payment in &payments {
        rig.until_status(payment, "settled").await;
    }
    until("all three are paid", async || rig.devnet.balance(SHOP).await.unwrap() == 3 * PRICE)
        .await;
    assert_eq!(rig.settle(&payments[0]).await.outcome(), "duplicate_settlement");
    rig.assert_paid(3).await;
}

#[tokio::test(start_paused = true)]
async fn a_payment_that_cannot_be_sent_again_is_reversed_and_reported() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.faults.always(Faults::ANY, Fault::Unreachable);
    rig.devnet.reorg(1).await.unwrap();
    payment.clone().with(|it| it.to = account(1).into()).broadcast_by_a_stranger(&rig.devnet).await;
    rig.faults.clear();

    rig.until_status(&payment, "reversed").await;
    rig.assert_paid(0).await;
    let listed = rig.get("/api/v1/ops/settlements").await.json;
    assert_eq!(listed["reversed"][0]["nonce"], payment.transfer.nonce.to_string());
    assert!(
        rig.get("/metrics")
            .await
            .text
            .contains("abi_settlements_reversed{network=\"eip155:46630\"} 1\n")
    );
    assert_eq!(rig.settle(&rig.payment(1)).await.outcome(), "ok", "the nonce gap is filled");
}

/// One node under two host names, each with faults of its own.
struct TwoUrls(String, [Faults; 2]);

#[async_trait]
impl Transport for TwoUrls {
    async fn send(&self, mut exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let is_second = exchange.request.uri().host() == Some("second.invalid");
        *exchange.request.uri_mut() = self.0.parse().unwrap();
        self.1[usize::from(is_second)].send(exchange).await
    }
}

#[tokio::test(start_paused = true)]
async fn the_second_url_takes_over_from_one_that_is_down_refuses_or_stands_still() {
    let faults = [
        (RECEIPT, Fault::Unreachable),
        (SEND, Fault::error(-32603, "internal error")),
        (Faults::ANY, Fault::Lag(1)),
    ];
    for (method, fault) in faults {
        let clock = TestClock::new();
        let devnet = node::start(Setup::usdg(), clock).await;
        let [first, second] = [(); 2].map(|()| Faults::new(devnet.transport()));
        let mut config = evm_config(&devnet);
        config.rpc_urls = vec!["http://first.invalid".into(), "http://second.invalid".into()];
        let urls = Arc::new(TwoUrls(devnet.url().into(), [first.clone(), second.clone()]));
        let chain = EvmChain::connect(config, urls, Arc::new(clock)).await.unwrap();
        let app = App::builder(Disk::store(clock, false).await).clock(Arc::new(clock)).chain(chain);
        let app = app.build().await.unwrap();
        tokio::spawn(app.workers);

        first.always(method, fault);
        let payment = Payment::new(&devnet, 0, clock.now());
        assert_eq!(Call::post(&app.router, "/v1/x402/settle", payment.v2()).await.outcome(), "ok");
        assert!(first.calls(SEND) > 0 && second.calls(RECEIPT) > 0);
        assert_eq!(devnet.balance(SHOP).await.unwrap(), PRICE);
    }
}

#[tokio::test(start_paused = true)]
async fn several_keys_share_the_work_and_one_without_gas_sits_out() {
    let evm = |evm: &mut abi_chain::evm::EvmConfig| {
        for key in [7, 30] {
            evm.relayers.insert(0, Arc::new(LocalKey::from_bytes(test_key(key)).unwrap()));
        }
    };
    let rig = Plan { evm, setup: Setup::usdg().without_multicall(), ..Plan::usdg() }.start().await;
    rig.devnet.set_automine(false).await.unwrap();
    let calls: Vec<_> = (0..24).map(|number| rig.settle(&rig.payment(number % 6))).collect();
    let settling = tokio::spawn(together(calls));
    rig.until_pooled(24).await;
    let senders: HashSet<_> =
        rig.devnet.pending().await.unwrap().iter().map(|it| it.from).collect();
    assert_eq!(senders, [account(7), account(RELAYER)].into());
    rig.devnet.mine(1).await.unwrap();
    assert_eq!(count(&settling.await.unwrap(), "ok"), 24);
    rig.assert_paid(24).await;
}

#[tokio::test(start_paused = true)]
async fn above_the_price_ceiling_payments_are_turned_away_until_it_falls() {
    let rig = Rig::usdg().await;
    rig.devnet.set_base_fee(200 * GWEI).await.unwrap();
    until("it notices", async || rig.get("/ready").await.status == 503).await;
    let payment = rig.payment(0);
    for reply in together([rig.verify(&payment), rig.settle(&payment)]).await {
        assert_eq!((reply.status, reply.outcome()), (503, "unavailable"));
        assert!(reply.text.contains("gas costs more"));
    }
    rig.devnet.set_base_fee(GWEI).await.unwrap();
    until("it notices", async || rig.get("/ready").await.status == 200).await;
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_relayer_that_runs_low_says_so_before_it_runs_dry() {
    let rig = Rig::usdg().await;
    let is_low = async || rig.get("/ready").await.json["networks"][0]["relayers"][0]["low"] == true;
    assert!(!is_low().await);
    rig.devnet.fund_gas(account(RELAYER), 10u128.pow(16)).await.unwrap();
    until("it is low", is_low).await;
    assert_eq!(rig.settle(&rig.payment(0)).await.outcome(), "ok");

    rig.devnet.fund_gas(account(RELAYER), 0).await.unwrap();
    until("it is dry", async || rig.get("/ready").await.status == 503).await;
    let reply = rig.settle(&rig.payment(0)).await;
    assert!(reply.status == 503 && reply.text.contains("out of gas"), "{reply:?}");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn the_gas_budget_holds_across_a_restart() {
    const BUDGET: u128 = 2_000_000 * GWEI as u128;
    let app = |app: abi_http::Builder| {
        let mut config = Config::unlimited();
        config.daily_gas_budget = Some(BUDGET.into());
        app.settler(config).per_ip(None)
    };
    let mut rig = Plan { app, ..Plan::usdg() }.start().await;
    // The budget is a UTC day's, and this test must not straddle two.
    if (rig.clock.now().seconds() + 300) % 86_400 < 300 {
        pass(300).await;
    }
    let mut paid = 0;
    let refusal = loop {
        let reply = rig.settle(&rig.payment(0)).await;
        if reply.outcome() != "ok" {
            break reply;
        }
        paid += 1;
        assert!(paid < 100, "the budget never ran out");
    };
    assert!(
        paid > 3 && refusal.status == 503 && refusal.text.contains("gas budget"),
        "{refusal:?}"
    );
    rig.restart().await;
    assert!(rig.settle(&rig.payment(0)).await.text.contains("gas budget"));
    assert!(rig.booked(EntryKind::Gas).await <= BUDGET.into());
    rig.assert_paid(paid).await;
}

#[tokio::test(start_paused = true)]
async fn gas_is_booked_even_if_receipts_fail_for_a_while() {
    let rig = Rig::usdg().await;
    let (payment, gas) = (rig.payment(0), rig.devnet.gas_balance(account(RELAYER)).await.unwrap());
    rig.faults.always(RECEIPT, Fault::Status(503));
    assert_eq!(rig.settle(&payment).await.outcome(), "settlement_pending");
    rig.faults.clear();
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    pass(5).await;
    let spent = gas - rig.devnet.gas_balance(account(RELAYER)).await.unwrap();
    assert_eq!(rig.booked(EntryKind::Gas).await, spent.into());
}

#[tokio::test(start_paused = true)]
async fn a_transaction_that_is_refused_for_good_gives_up_its_nonce_even_at_the_ceiling() {
    let rig =
        Plan { evm: |evm| evm.max_gas_price = 3 * u128::from(GWEI), ..Plan::usdg() }.start().await;
    rig.devnet.set_base_fee(GWEI * 3 / 2).await.unwrap();
    pass(15).await;
    rig.faults.next(4, SEND, Fault::error(-32000, "intrinsic gas too low"));
    assert_eq!(rig.settle(&rig.payment(0)).await.outcome(), "ok");
    let nonce =
        rig.devnet.rpc("eth_getTransactionCount", json!([account(RELAYER), "latest"])).await;
    assert_eq!(nonce.unwrap(), "0x2", "one nonce went on nothing");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_a_reorg_turns_into_a_payment_is_found() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    rig.faults.next(1, SEND, Fault::Hold);
    let settling = rig.settle(&payment).spawn();
    rig.faults.wait_for_held(1).await;
    payment.clone().with(|it| it.to = account(1).into()).broadcast_by_a_stranger(&rig.devnet).await;
    rig.faults.release();
    assert_eq!(settling.await.unwrap().outcome(), "invalid_exact_evm_nonce_already_used");
    rig.devnet.reorg(2).await.unwrap();
    payment.broadcast_by_a_stranger(&rig.devnet).await;
    rig.until_status(&payment, "settled").await;
    rig.assert_paid(1).await;
}
