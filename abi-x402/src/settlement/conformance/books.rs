//! The ledger and the feed.

use abi_core::{Account, Amount, B256, Timestamp, U256, ledger::Entry};

use super::fixture::{ALL, Case, booking, next, paying};
use crate::settlement::{Change, Status};

pub(super) async fn an_empty_store_holds_nothing(case: Case<'_>) {
    let Case { store, network } = &case;
    case.applies(Change::default(), "an empty change").await;
    case.same(store.ledger(0, ALL).await, Ok(vec![]), "the ledger");
    case.same(store.feed("new", ALL).await, Ok(vec![]), "the feed");
    case.same(store.unfinal_blocks(network).await, Ok(vec![]), "the blocks");
    case.same(store.gas_spent(network, Timestamp(0)).await, Ok(Amount::ZERO), "the gas");
}

pub(super) async fn the_ledger_keeps_entries_in_order(case: Case<'_>) {
    let transfer = case.queued(0).transfer;
    let payment = Entry::payment(&transfer, Timestamp(9));
    let (from, amount) = (Account::Animica(B256::repeat_byte(0xff)), Amount(U256::MAX));
    let entries = [
        payment.clone(),
        Entry::reversal(&transfer, Timestamp(0)),
        payment.clone(),
        case.gas(0, 5),
        Entry { from, amount, at: Timestamp(u64::MAX), ..payment },
    ];
    case.applies(booking(&entries[..2]), "booking").await;
    case.applies(booking(&entries[2..]), "booking a payment again after a reversal").await;
    case.same(case.entries().await, entries.to_vec(), "the entries");

    let all = case.store.ledger(0, ALL).await.unwrap();
    case.same(all.is_sorted_by(|a, b| a.0 < b.0), true, "whether positions rise");
    case.same(case.store.ledger(all[1].0, 2).await, Ok(all[2..4].to_vec()), "a page");
    case.same(case.store.ledger(u64::MAX, ALL).await, Ok(vec![]), "a page past the end");
}

pub(super) async fn gas_is_summed_by_network_and_time(case: Case<'_>) {
    let entries = [
        case.gas(u128::MAX, 21),
        case.gas(100, 19),
        case.gas(3, 20),
        case.elsewhere().gas(1000, 20),
        Entry::payment(&case.queued(0).transfer, Timestamp(20)),
    ];
    case.applies(booking(&entries), "booking").await;
    let sum = Amount(U256::from(u128::MAX) + U256::from(3));
    case.same(case.store.gas_spent(&case.network, Timestamp(20)).await, Ok(sum), "the sum");
}

pub(super) async fn gas_is_summed_over_many_entries(case: Case<'_>) {
    let fee = u128::from(u64::MAX);
    let entries: Vec<_> = (0..2500).map(|number| case.gas(fee, number % 3)).collect();
    case.applies(booking(&entries), "booking").await;
    let sum = Amount::from(2500 * fee);
    case.same(case.store.gas_spent(&case.network, Timestamp(0)).await, Ok(sum), "the sum");
}

pub(super) async fn each_consumer_has_its_own_cursor(case: Case<'_>) {
    let store = case.store;
    let [first, second, quiet] = [1, 2, 3].map(|number| case.queued(number));
    let changed = next(&second, Status::Final);
    let announced = vec![second.id, first.id];
    let settlements = vec![first.clone(), second, quiet];
    case.applies(Change { settlements, announced, ..Change::default() }, "announcing").await;
    case.applies(paying(changed.clone()), "announcing again").await;
    let expected = vec![changed.clone(), first, changed];
    case.same(case.announced().await, expected, "each announcement, as it is now");

    let all = store.feed("fast", ALL).await.unwrap();
    case.same(all.is_sorted_by(|a, b| a.0 < b.0), true, "whether positions rise");
    for (acknowledged, rest) in [(0, 1), (1, 2), (0, 2), (2, 3)] {
        store.acknowledge("fast", all[acknowledged].0).await.unwrap();
        case.same(store.feed("fast", ALL).await, Ok(all[rest..].to_vec()), "what is left");
    }
    case.same(store.feed("slow", 2).await, Ok(all[..2].to_vec()), "another consumer's page");
}
