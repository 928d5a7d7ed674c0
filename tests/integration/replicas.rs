//! Two replicas on one database and one relayer key. The first holds the key's lease.

use std::{sync::Arc, time::Duration};

use abi_core::{Clock, Refusal};
use abi_devnet::Fault;
use abi_x402::settlement::{Purpose, Status};

use crate::rig::*;

async fn pair() -> (Rig, Rig) {
    let holder = Plan { is_shared: true, ..Plan::usdg() }.start().await;
    let other = holder.replica().await;
    (holder, other)
}

#[tokio::test(start_paused = true)]
async fn the_holder_sends_what_another_accepts_and_the_caller_hears_where_it_asked() {
    let (holder, other) = pair().await;
    let replies = together((0..20).map(|key| other.settle(&other.payment(key % 8)))).await;
    assert_eq!(count(&replies, "ok"), 20);
    assert!(other.faults.calls(SEND) == 0 && holder.faults.calls(SEND) > 0);
    assert_eq!(other.get("/api/v1/ops/settlements").await.json["in_flight"], 0);
    holder.assert_paid(20).await;
}

#[tokio::test(start_paused = true)]
async fn copies_on_both_replicas_give_one_success() {
    let (holder, other) = pair().await;
    let payment = holder.payment(0);
    let replies =
        together((0..10).flat_map(|_| [holder.settle(&payment), other.settle(&payment)])).await;
    assert_eq!((count(&replies, "ok"), count(&replies, "duplicate_settlement")), (1, 19));
    holder.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn when_the_holder_dies_another_finishes_its_transaction_and_watches_its_blocks() {
    let (holder, other) = pair().await;
    let (earlier, payment) = (holder.payment(0), holder.payment(1));
    assert_eq!(holder.settle(&earlier).await.outcome(), "ok");
    holder.faults.always(SEND, Fault::Hold);
    let settling = other.settle(&payment).spawn();
    holder.faults.wait_for_held(1).await;
    let stored = other.lookup(&payment).await["transaction"].clone();
    holder.crash();

    let reply = settling.await.unwrap();
    assert_eq!((reply.outcome(), &reply.json["transaction"]), ("ok", &stored));
    other.devnet.reorg(2).await.unwrap();
    until("both are paid again", async || other.devnet.balance(SHOP).await.unwrap() == 2 * PRICE)
        .await;
    other.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_was_cut_off_comes_back_as_an_ordinary_replica() {
    let (holder, other) = pair().await;
    holder.store.driver().set(Some(DiskFault::Down));
    assert_eq!(other.settle(&other.payment(0)).await.outcome(), "ok");
    holder.store.driver().set(None);
    // It still takes itself for the holder, and its write is fenced off.
    assert_eq!(holder.settle(&holder.payment(1)).await.outcome(), "ok");
    assert_eq!(holder.faults.calls(SEND), 0);
    holder.assert_paid(2).await;
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_wakes_late_cannot_charge_for_a_reservation_that_has_lapsed() {
    let (holder, late) = pair().await;
    let (payment, purpose) = (late.payment(0), Purpose::new("work", ""));
    let (transfer, since) = (Arc::new(payment.transfer.clone()), late.clock.now());
    let settler = late.facilitator.settler();
    settler.reserve(&transfer, &purpose, since + Duration::from_secs(10)).await.unwrap();
    holder.until_status(&payment, "released").await;

    let settlement = settler.settle_since(&transfer, &purpose, since).await.unwrap();
    assert_eq!((settlement.status, settlement.reason), (Status::Released, Some(Refusal::NotSent)));
    pass(30).await;
    assert_eq!(settler.settle(&transfer, &purpose).await.unwrap().status, Status::Released);
    holder.assert_paid(0).await;
}

#[tokio::test(start_paused = true)]
async fn a_paywall_on_both_replicas_runs_its_handler_once_and_either_repeats_the_answer() {
    let (holder, other) = pair().await;
    let shops = [&holder, &other].map(|rig| Shop::new(rig.paywall(Cashier::Local)));
    let signature = shops[0].signature(&holder.payment(0), None).await;
    let buys = || shops.iter().map(|shop| shop.unpaid().header("payment-signature", &signature));
    assert!(count(&together(buys()).await, "ok") >= 1);
    assert!(together(buys()).await.iter().all(|reply| reply.text == goods(0)));
    assert_eq!(shops[0].runs() + shops[1].runs(), 1);
    holder.assert_paid(1).await;
}

#[tokio::test(start_paused = true)]
async fn a_holder_that_has_lost_its_node_gives_up_the_key() {
    let (holder, other) = pair().await;
    holder.faults.always(abi_devnet::Faults::ANY, Fault::Unreachable);
    pass(40).await;
    assert_eq!(other.settle(&other.payment(0)).await.outcome(), "ok");
    other.assert_paid(1).await;
}
