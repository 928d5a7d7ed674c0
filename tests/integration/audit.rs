//! The audit finds each kind of discrepancy, and nothing in sound books.

use std::sync::Arc;

use abi_core::{Chain, Commit, ledger::Entry};
use abi_devnet::Fault;
use abi_x402::settlement::{Audit, Change, Discrepancy, Store, audit};

use crate::rig::*;

async fn audited(rig: &Rig) -> Audit {
    let chain: Arc<dyn Chain> = Arc::new(connect(&rig.devnet, rig.clock).await);
    audit(&*rig.store, &[chain]).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_tells_a_shortfall_a_surplus_and_a_wrong_entry_from_sound_books() {
    let rig = Rig::usdg().await;
    let [sound, unsent, undone] = [0, 1, 2].map(|key| rig.payment(key));
    let transfer = |payment: &Payment| Arc::new(payment.transfer.clone());
    assert_eq!(rig.settle(&sound).await.outcome(), "ok");
    let shop = Shop::selling(rig.paywall(Cashier::Local), async || http::StatusCode::BAD_GATEWAY);
    assert_eq!(shop.buy(&unsent).await.await.status, 502);
    assert_eq!(rig.settle(&undone).await.outcome(), "ok");
    rig.faults.always(SEND, Fault::Swallow);
    assert_eq!(rig.settle(&rig.payment(3)).await.outcome(), "settlement_pending");
    let found = audited(&rig).await;
    assert_eq!((found.proven, found.in_flight, found.discrepancies), (2, 1, vec![]));
    assert_eq!(
        audit(&*rig.store, &[]).await.unwrap().discrepancies[0],
        Discrepancy::Unchecked(transfer(&sound))
    );

    rig.crash();
    let hash = unsent.broadcast_by_a_stranger(&rig.devnet).await;
    let found = audited(&rig).await;
    assert!(found.is_covered());
    assert_eq!(found.discrepancies, [Discrepancy::Surplus(transfer(&unsent), hash)]);

    rig.devnet.reorg(2).await.unwrap();
    let twice = Entry::payment(&sound.transfer, Default::default());
    let inflated = Entry {
        amount: (PRICE + 1).into(),
        ..Entry::payment(&undone.transfer, Default::default())
    };
    let change = Change { entries: vec![twice, inflated], ..Change::default() };
    assert_eq!(rig.store.commit(&change).await, Ok(Commit::Applied));
    let found = audited(&rig).await;
    assert!(!found.is_covered() && found.discrepancies.len() == 3, "{found:?}");
    for expected in [
        Discrepancy::Shortfall(transfer(&undone)),
        Discrepancy::Ledger(sound.transfer.id()),
        Discrepancy::Ledger(undone.transfer.id()),
    ] {
        assert!(found.discrepancies.contains(&expected), "{expected}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_booked_payment_that_is_being_sent_again_is_a_shortfall_until_it_is_paid() {
    let rig = Rig::usdg().await;
    let payment = rig.payment(0);
    assert_eq!(rig.settle(&payment).await.outcome(), "ok");
    rig.faults.always(SEND, Fault::Swallow);
    rig.devnet.reorg(1).await.unwrap();
    rig.until_status(&payment, "pending").await;
    assert_eq!(
        audited(&rig).await.discrepancies,
        [Discrepancy::Shortfall(payment.transfer.clone().into())]
    );
    rig.faults.clear();
    rig.until_status(&payment, "settled").await;
    assert_eq!(audited(&rig).await.discrepancies, []);
}
