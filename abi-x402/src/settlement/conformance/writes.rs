//! What a change stores, and on which conditions.

use std::sync::Arc;

use abi_core::{Account, Amount, B256, Commit, Refusal, Timestamp, Transfer, U256};
use futures_util::{FutureExt, future::join_all};

use super::fixture::{Case, STATUSES, block, closing, dispatching, hash, next, paying, putting};
use crate::settlement::{Change, Dispatch, Purpose, Settlement, Status};

const RACERS: u8 = 20;
/// The largest number, short of `u64::MAX`, that a store must keep exactly.
const LARGE: u64 = i64::MAX as u64 - 1;

pub(super) async fn every_field_is_kept(case: Case<'_>) {
    let wide = |byte| Account::Animica(B256::repeat_byte(byte));
    let large = Transfer {
        network: case.network.clone(),
        asset: wide(0),
        from: wide(0x80),
        to: wide(0xff),
        amount: Amount(U256::MAX),
        valid_after: U256::MAX - U256::from(1),
        valid_before: U256::MAX - U256::from(2),
        nonce: B256::repeat_byte(0xff),
        signature: vec![0; 8192].into(),
    };
    let small = Transfer {
        amount: Amount::ZERO,
        valid_after: U256::ZERO,
        valid_before: U256::ZERO,
        signature: [].into(),
        ..(*case.queued(0).transfer).clone()
    };
    for (transfer, text) in [(large, "'$1'; \"ü\" 💸\n"), (small, "")] {
        let (id, transfer, purpose) =
            (transfer.id(), Arc::new(transfer), Purpose::new("007", text));
        let plain = Settlement { id, transfer, purpose, ..case.queued(0) };
        let extreme = |version, number, key| Settlement {
            version,
            status: Status::Failed,
            reason: Some(Refusal::Reverted),
            transaction: Some(hash(1)),
            block: Some(block(number, 2)),
            accepted_at: Timestamp(number),
            deadline: Timestamp(number),
            review_at: Some(Timestamp(number)),
            unspent_height: number,
            min_height: number,
            attempts: u8::MAX,
            booked: true,
            report_key: key,
            is_reissued: key.is_some(),
            ..plain.clone()
        };
        let cleared = Settlement { version: 4, review_at: None, ..plain.clone() };
        let states = [
            extreme(1, u64::MAX, Some(hash(3))),
            extreme(2, 0, None),
            extreme(3, LARGE, Some(B256::ZERO)),
            cleared,
        ];
        for state in states {
            case.applies(putting(std::slice::from_ref(&state)), "storing").await;
            case.same(case.stored(id).await, Some(state), "the settlement");
        }
    }

    let mut dispatch = case.dispatch(u64::MAX, u32::MAX);
    dispatch.transaction.raw = vec![0xfe; 128 * 1024].into();
    dispatch.transaction.max_gas_price = Amount(U256::MAX - U256::from(1));
    dispatch.transaction.max_fee = Amount(U256::MAX);
    dispatch.payments = (0..300).map(|number| case.queued(number).id).collect();
    dispatch.signed_at = Timestamp(LARGE);
    let dispatches = [case.dispatch(0, 0), dispatch];
    case.applies(dispatching(&dispatches), "dispatching").await;
    case.same(case.dispatches().await, dispatches.to_vec(), "the dispatches");
}

pub(super) async fn every_status_is_kept(case: Case<'_>) {
    for (version, status) in (1..).zip(STATUSES) {
        let state = Settlement { version, status, ..case.queued(0) };
        case.applies(putting(std::slice::from_ref(&state)), "storing").await;
        case.same(case.stored(state.id).await, Some(state), "the settlement");
    }
}

pub(super) async fn versions_must_follow_each_other(case: Case<'_>) {
    let version = |version| putting(&[Settlement { version, ..case.queued(0) }]);
    case.conflicts(version(0), "version 0").await;
    case.conflicts(version(2), "version 2 of an unknown proof").await;
    case.conflicts(putting(&[case.queued(0), case.queued(0)]), "one proof twice at once").await;
    case.applies(version(1), "version 1").await;
    let repurposed = Settlement { purpose: Purpose::new("another", "purpose"), ..case.queued(0) };
    case.conflicts(putting(&[repurposed]), "version 1 of a known proof").await;
    case.conflicts(version(3), "skipping a version").await;
    case.applies(version(2), "version 2").await;
    case.conflicts(version(2), "version 2 again").await;
    let expected = next(&case.queued(0), Status::Queued);
    case.same(case.stored(expected.id).await, Some(expected), "what is stored");
}

pub(super) async fn a_dispatch_needs_a_new_slot_or_revision(case: Case<'_>) {
    case.applies(dispatching(&[case.dispatch(0, 0)]), "a new slot").await;
    let rival = Dispatch { transaction: case.dispatch(9, 9).transaction, ..case.dispatch(0, 0) };
    case.conflicts(dispatching(&[rival]), "a known slot and revision").await;
    case.applies(dispatching(&[case.dispatch(0, 1)]), "a new revision").await;
    let expected = vec![case.dispatch(0, 0), case.dispatch(0, 1)];
    case.same(case.dispatches().await, expected, "the dispatches");
}

pub(super) async fn a_slot_is_closed_once(case: Case<'_>) {
    let mut foreign = case.dispatch(1, 0);
    foreign.slot.sender = Account::Animica(hash(1));
    let kept = [case.dispatch(0, 0), case.dispatch(2, 0)];
    let others = [
        case.dispatch(1, 0),
        case.dispatch(1, 1),
        case.elsewhere().dispatch(1, 0),
        foreign.clone(),
    ];
    case.applies(dispatching(&[&kept[..], &others].concat()), "dispatching").await;
    case.conflicts(closing(case.slot(3)), "closing an empty slot").await;
    case.applies(closing(case.slot(1)), "closing").await;
    case.conflicts(closing(case.slot(1)), "closing again").await;
    case.same(case.dispatches().await, kept.to_vec(), "the other slots");
    case.applies(closing(foreign.slot), "closing another sender's").await;
    case.applies(closing(case.elsewhere().slot(1)), "closing another network's").await;
}

pub(super) async fn a_conflict_writes_nothing(case: Case<'_>) {
    let (known, new) = (case.queued(0), case.queued(1));
    let dispatches = vec![case.dispatch(0, 0), case.dispatch(1, 0)];
    case.applies(
        Change { settlements: vec![case.queued(0), case.queued(2)], ..dispatching(&dispatches) },
        "storing",
    )
    .await;

    let mut good = paying(new.clone());
    good.settlements.push(next(&known, Status::Sent));
    good.dispatches.push(case.dispatch(2, 0));
    good.closed.push(case.slot(0));
    let mut spoiled = [(); 4].map(|()| good.clone());
    spoiled[0].settlements.push(case.queued(2));
    spoiled[1].settlements.push(next(&case.queued(3), Status::Sent));
    spoiled[2].dispatches.push(case.dispatch(1, 0));
    spoiled[3].closed.push(case.slot(9));
    for change in spoiled {
        case.conflicts(change, "a change with one failed condition").await;
        case.same(case.stored(known.id).await.as_ref(), Some(&known), "the updated settlement");
        case.same(case.stored(new.id).await, None, "the new settlement");
        case.same(&case.dispatches().await, &dispatches, "the dispatches");
        case.same(case.entries().await, vec![], "the ledger");
        case.same(case.announced().await, vec![], "the feed");
    }
    case.applies(good, "the same change without that condition").await;
}

pub(super) async fn one_racing_write_wins(case: Case<'_>) {
    for version in [1, 2] {
        let state = |attempts| Settlement { version, attempts, ..case.queued(0) };
        let winner = state(race(&case, |racer| paying(state(racer))).await);
        case.same(case.stored(winner.id).await, Some(winner), "the winner's state");
        case.same(case.entries().await.len(), version as usize, "the number of entries");
        case.same(case.announced().await.len(), version as usize, "the number of announcements");
    }
}

pub(super) async fn one_racing_dispatch_wins(case: Case<'_>) {
    let dispatch =
        |racer: u8| Dispatch { signed_at: Timestamp(racer.into()), ..case.dispatch(0, 0) };
    let winner = dispatch(race(&case, |racer| dispatching(&[dispatch(racer)])).await);
    case.same(case.dispatches().await, vec![winner], "the winner's dispatch");
    race(&case, |_| Change { entries: vec![case.gas(1, 1)], ..closing(case.slot(0)) }).await;
    case.same(case.entries().await, vec![case.gas(1, 1)], "the gas of a slot closed in a race");
}

pub(super) async fn a_dropped_write_is_whole_or_absent(case: Case<'_>) {
    let change = paying(case.queued(0));
    drop(case.store.commit(&change).now_or_never());
    let (Commit::Applied | Commit::Conflict) = case.store.commit(&change).await.unwrap();
    case.same(case.entries().await, change.entries, "the ledger");
    case.same(case.announced().await, change.settlements, "the feed");
}

/// Commits every racer's change at once, and says whose was applied.
async fn race(case: &Case<'_>, change: impl Fn(u8) -> Change) -> u8 {
    let changes: Vec<_> = (0..RACERS).map(change).collect();
    let outcomes = join_all(changes.iter().map(|change| case.store.commit(change))).await;
    let won = |racer: &u8| outcomes[usize::from(*racer)].clone().unwrap() == Commit::Applied;
    let winners: Vec<_> = (0..RACERS).filter(won).collect();
    case.same(winners.len(), 1, "the number of winners");
    winners[0]
}
