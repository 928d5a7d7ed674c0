//! Hang-ups, crashes and a failing database: a buyer who paid is never told otherwise.

use abi_devnet::{Fault, Faults};

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn the_success_waits_for_a_caller_who_hung_up() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    rig.faults.next(1, SEND, Fault::Hold);
    let settling = rig.settle(&payment).spawn();
    rig.faults.wait_for_held(1).await;
    assert_eq!(rig.verify(&payment).await.outcome(), "duplicate_settlement");
    settling.abort();
    rig.faults.release();
    rig.until_status(&payment, "settled").await;

    assert_eq!(
        rig.verify(&payment).await.outcome(),
        "ok",
        "a seller who starts over verifies first"
    );
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    assert_eq!(rig.settle(&payment).await.outcome(), "duplicate_settlement");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_crash_on_either_side_of_the_broadcast_ends_in_the_same_transaction() {
    for fault in [Fault::Hold, Fault::HoldReply] {
        let mut rig = Rig::usdg().await;
        let payment = rig.payment(0);
        rig.faults.next(1, SEND, fault);
        let settling = rig.settle(&payment).spawn();
        rig.faults.wait_for_held(1).await;
        let stored = rig.lookup(&payment).await["transaction"].clone();
        settling.abort();
        rig.restart().await;

        let reply = rig.settle(&payment).await;
        assert_eq!((reply.outcome(), &reply.json["transaction"]), ("ok", &stored));
        rig.restart().await;
        assert_eq!(rig.settle(&payment).await.outcome(), "duplicate_settlement");
        assert_eq!(rig.settle(&rig.payment(0)).await.outcome(), "ok");
        rig.assert_paid(2).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_paid_payment_is_still_a_success_after_its_authorization_has_expired() {
    let mut rig = Rig::usdg().await;
    let payment = rig.payment(0).with(|it| it.valid_before = rig.in_seconds(60));
    rig.faults.always(RECEIPT, Fault::Hold);
    let settling = rig.settle(&payment).spawn();
    rig.faults.wait_for_held(1).await;
    settling.abort();
    rig.crash();
    pass(600).await;
    rig.restart().await;
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn an_authorization_that_expires_unmined_fails_and_blocks_nothing() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0).with(|it| it.valid_before = rig.in_seconds(60));
    rig.faults.always(SEND, Fault::Swallow);
    assert_eq!(rig.settle(&payment).await.outcome(), "settlement_pending");
    pass(40).await;
    rig.devnet.mine(1).await.unwrap();
    assert_eq!(
        rig.settle(&payment).await.outcome(),
        "invalid_exact_evm_payload_authorization_valid_before"
    );
    rig.faults.clear();
    assert_eq!(rig.settle(&rig.payment(0)).await.outcome(), "ok");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn whichever_write_fails_the_payment_is_made_once_and_its_caller_hears_so() {
    for (applied, key) in [(false, ""), (true, ""), (true, "order")] {
        for after in 0.. {
            let rig = Rig::usdg().await;
            let payment = rig.payment(0);
            let settle = rig.settle(&payment).header("idempotency-key", key);
            rig.store.driver().set(Some(DiskFault::Write { after, applied }));
            let first = settle.clone().await;
            if rig.store.driver().set(None).is_some() {
                assert!(after >= 3, "it was accepted, sent and proven");
                break;
            }
            let outcome = first.outcome();
            assert!(["ok", "settlement_pending", "unavailable"].contains(&outcome), "{outcome}");
            if outcome == "unavailable" {
                pass(60).await;
                rig.assert_paid(0).await;
            }
            let expected =
                if outcome == "ok" && key.is_empty() { "duplicate_settlement" } else { "ok" };
            assert_eq!(settle.await.outcome(), expected, "write {after}, applied: {applied}");
            rig.assert_paid(1).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_database_or_the_node_is_a_503_and_heals_by_itself() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    for is_disk in [true, false] {
        match is_disk {
            true => drop(rig.store.driver().set(Some(DiskFault::Down))),
            false => rig.faults.always(Faults::ANY, Fault::Unreachable),
        }
        for reply in together([rig.verify(&payment), rig.settle(&payment)]).await {
            assert_eq!((reply.status, reply.outcome()), (503, "unavailable"));
            assert!(reply.headers.contains_key("retry-after") && !reply.text.contains("secret"));
        }
        until("it is degraded", async || rig.get("/ready").await.status == 503).await;
        assert_eq!(rig.get("/health").await.status, 200);
        rig.store.driver().set(None);
        rig.faults.clear();
        until("it is ready", async || rig.get("/ready").await.status == 200).await;
    }
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_database_after_the_broadcast_is_never_a_failure() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    rig.faults.next(1, SEND, Fault::Hold);
    let settling = rig.settle(&payment).spawn();
    rig.faults.wait_for_held(1).await;
    rig.store.driver().set(Some(DiskFault::Down));
    rig.faults.release();
    assert_eq!(settling.await.unwrap().outcome(), "settlement_pending");
    rig.store.driver().set(None);
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_payment_is_still_answered_for_after_its_recipient_has_left_the_allow_list() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    rig.faults.always(SEND, Fault::Swallow);
    assert_eq!(rig.settle(&payment).await.outcome(), "settlement_pending");
    rig.faults.clear();
    let stricter = rig.facilitator.clone().only_to([account(1).into()]);
    let settle = async |payment: &Payment| {
        let request = serde_json::from_str(&payment.v2().to_string()).unwrap();
        stricter.settle(&request, None).await.unwrap().error_reason
    };
    assert_eq!(settle(&payment).await, None);
    assert_eq!(settle(&rig.payment(0)).await.unwrap(), "pay_to_not_allowed");
}
