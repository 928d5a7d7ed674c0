//! The filter, order and limit of each query.

use abi_core::{Account, Timestamp};

use super::fixture::{ALL, Case, STATUSES, block, dispatching, hash, next};
use crate::settlement::{Settlement, Status};

pub(super) async fn find_answers_in_order(case: Case<'_>) {
    let known: Vec<_> = (0..10).map(|number| case.queued(number)).collect();
    case.put(&known).await;
    let asked = || (0..1024).rev().chain([3, 3]);
    let ids: Vec<_> = asked().map(|number| case.queued(number).id).collect();
    let expected = asked().map(|number| known.get(number as usize).cloned()).collect();
    case.same(case.store.find(&ids).await, Ok(expected), "hits, misses and repeats");
    case.same(case.store.find(&[]).await, Ok(vec![]), "no ids");
}

pub(super) async fn settlements_are_paged_in_order(case: Case<'_>) {
    let earlier = case.store.settlements(0, ALL).await.unwrap();
    let start = earlier.last().map_or(0, |(position, _)| *position);
    let mut all = [7, 3, 5].map(|number| case.queued(number));
    case.put(&all).await;
    all[0] = next(&all[0], Status::Sent);
    case.put(&all[..1]).await;

    let first = case.store.settlements(start, 2).await.unwrap();
    case.same(first.len(), 2, "the number under a limit");
    let rest = case.store.settlements(first[1].0, ALL).await.unwrap();
    let found: Vec<_> = first.into_iter().chain(rest).map(|(_, it)| it).collect();
    case.same(found, all.to_vec(), "two pages");
}

pub(super) async fn due_is_by_review_time(case: Case<'_>) {
    let due = |now, limit| case.store.due(&case.network, Timestamp(now), limit);
    let at = |time| Settlement { review_at: Some(Timestamp(time)), ..case.queued(time) };
    let failed = Settlement { status: Status::Failed, ..at(9) };
    case.put(&[at(101), at(u64::MAX), at(100), failed.clone(), at(20)]).await;
    case.put(&[case.settled(0, block(1, 1)), case.elsewhere().queued(0)]).await;
    case.same(due(100, ALL).await, Ok(vec![failed.clone(), at(20), at(100)]), "what is due");
    case.same(due(100, 2).await, Ok(vec![failed.clone(), at(20)]), "the earliest two");
    case.same(due(100, 0).await, Ok(vec![]), "a limit of 0");

    case.put(&[Settlement { review_at: None, ..next(&failed, Status::Failed) }]).await;
    let rest = [20, 100, 101, u64::MAX].map(at).to_vec();
    case.same(due(u64::MAX, ALL).await, Ok(rest), "what is left to review");
}

pub(super) async fn in_flight_is_by_acceptance(case: Case<'_>) {
    let in_flight = |limit| case.store.in_flight(&case.network, limit);
    let state = |(number, status)| Settlement {
        status,
        accepted_at: Timestamp(100 - number),
        review_at: Some(Timestamp(number)),
        ..case.queued(number)
    };
    let all: Vec<_> = (0..).zip(STATUSES).map(state).collect();
    case.put(&all).await;
    case.put(&[case.elsewhere().queued(0)]).await;
    let expected: Vec<_> = all.into_iter().filter(|it| it.status.is_in_flight()).rev().collect();
    case.same(in_flight(ALL).await, Ok(expected.clone()), "what is in flight");
    case.same(in_flight(2).await, Ok(expected[..2].to_vec()), "the oldest two");
}

pub(super) async fn reversed_is_newest_first(case: Case<'_>) {
    let reversed = |limit| case.store.reversed(&case.network, limit);
    let at = |time| Settlement {
        status: Status::Reversed,
        accepted_at: Timestamp(time),
        ..case.queued(time)
    };
    case.put(&[at(20), at(100), at(9), Settlement { status: Status::Failed, ..at(50) }]).await;
    case.put(&[Settlement { status: Status::Reversed, ..case.elsewhere().queued(0) }]).await;
    case.same(reversed(ALL).await, Ok(vec![at(100), at(20), at(9)]), "what is reversed");
    case.same(reversed(1).await, Ok(vec![at(100)]), "the newest");
}

pub(super) async fn unfinal_blocks_are_distinct_and_ordered(case: Case<'_>) {
    let blocks =
        [block(100, 1), block(9, 3), block(100, 1), block(9, 2), block(0, 9), block(50, 5)];
    let all: Vec<_> = (0..).zip(blocks).map(|(n, block)| case.settled(n, block)).collect();
    case.put(&all).await;
    case.put(&[0, 9, 10].map(|height| case.elsewhere().settled(height, block(height, 4)))).await;
    case.put(&[next(&all[0], Status::Final), next(&all[5], Status::Final)]).await;

    let mut found = case.store.unfinal_blocks(&case.network).await.unwrap();
    case.same(found.is_sorted_by_key(|block| block.height), true, "whether heights rise");
    found.sort();
    case.same(found, vec![block(0, 9), block(9, 2), block(9, 3), block(100, 1)], "the blocks");
}

pub(super) async fn settled_in_tells_forks_apart(case: Case<'_>) {
    let settled_in = |limit| case.store.settled_in(&case.network, block(5, 1), limit);
    let mut inside = [0, 1, 2].map(|number| case.settled(number, block(5, 1)));
    case.put(&inside).await;
    case.put(&[
        case.settled(3, block(5, 2)),
        case.settled(4, block(6, 1)),
        Settlement { status: Status::Final, ..case.settled(5, block(5, 1)) },
        case.elsewhere().settled(6, block(5, 1)),
    ])
    .await;
    let mut found = settled_in(ALL).await.unwrap();
    found.sort_by_key(|settlement| settlement.id);
    inside.sort_by_key(|settlement| settlement.id);
    case.same(found, inside.to_vec(), "the block's settlements");
    case.same(settled_in(2).await.unwrap().len(), 2, "the number under a limit");
}

pub(super) async fn dispatches_are_one_senders_in_order(case: Case<'_>) {
    let ours = |keys: [(u64, u32); 4]| keys.map(|(slot, revision)| case.dispatch(slot, revision));
    let mut foreign = case.dispatch(9, 0);
    foreign.slot.sender = Account::Animica(hash(1));
    case.applies(dispatching(&ours([(256, 0), (9, 10), (10, 0), (9, 2)])), "dispatching").await;
    let others = [foreign, case.elsewhere().dispatch(10, 0)];
    case.applies(dispatching(&others), "the same numbers for another sender or network").await;
    let expected = ours([(9, 2), (9, 10), (10, 0), (256, 0)]).to_vec();
    case.same(case.dispatches().await, expected, "the dispatches");
}
