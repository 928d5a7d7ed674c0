//! The suite that every [`Store`] must pass.

#![allow(clippy::unwrap_used, reason = "a backend that fails must fail the test")]

use abi_core::{B256, Commit};
use bytes::Bytes;
use futures_util::future::{join, join_all};

use crate::store::{Attempt, Entry, Order, Revision, Store};

/// Checks a store that holds no index and no blob.
///
/// # Panics
///
/// At the first promise that it breaks.
pub async fn run(store: &impl Store) {
    one_of_many_racers_wins(store).await;
    scans_go_by_bytes(store).await;
    a_read_sees_one_moment(store).await;
    blobs_stay_within_their_capacity(store).await;
    attempts_keep_their_order(store).await;
}

fn bytes(value: &[u8]) -> Bytes {
    Bytes::copy_from_slice(value)
}

fn entry(key: &[u8], value: &[u8]) -> Entry {
    (bytes(key), bytes(value))
}

async fn scan(
    store: &impl Store,
    first: &[u8],
    last: &[u8],
    order: Order,
    limit: usize,
) -> Vec<Entry> {
    store.scan(vec![bytes(first)..=bytes(last)], order, limit).await.unwrap().remove(0)
}

/// A revision that follows the current head.
async fn next(store: &impl Store, puts: Vec<Entry>, removals: Vec<Bytes>) -> Revision {
    let (key, head) = scan(store, &[0], &[0], Order::Rising, 1).await.remove(0);
    Revision {
        head: (key, [&head[..], b"+"].concat().into()),
        expected: Some(head),
        puts,
        removals,
        additions: Vec::new(),
    }
}

async fn one_of_many_racers_wins(store: &impl Store) {
    let mut expected = None;
    for round in 1..=2 {
        let racers = (0..16).map(|racer| {
            let (head, additions) =
                (entry(&[0], &[round, racer]), vec![entry(&[1, round, racer], b"")]);
            store.revise(Revision {
                head,
                expected: expected.clone(),
                additions,
                ..Revision::default()
            })
        });
        let outcomes: Vec<_> = join_all(racers).await.into_iter().map(Result::unwrap).collect();
        let winners: Vec<_> =
            (0..16).filter(|&it| outcomes[usize::from(it)] == Commit::Applied).collect();
        assert_eq!(winners.len(), 1, "one revision follows each head");
        let written = scan(store, &[1, round], &[1, round, 255], Order::Rising, 99).await;
        assert_eq!(written, [entry(&[1, round, winners[0]], b"")], "a conflict writes nothing");
        expected = Some(bytes(&[round, winners[0]]));
    }
}

async fn scans_go_by_bytes(store: &impl Store) {
    let numbered = (0..1000_u16).map(|it| entry(&[&[2], &it.to_be_bytes()[..]].concat(), b"old"));
    let mut all: Vec<_> =
        [entry(&[2], b"short"), entry(&[2, 0], b"")].into_iter().chain(numbered).collect();
    all.push(entry(&[2, 0x80], b"high"));
    let revision = Revision {
        additions: all[..500].into(),
        ..next(store, all[500..].into(), Vec::new()).await
    };
    assert_eq!(store.revise(revision).await, Ok(Commit::Applied));
    assert_eq!(scan(store, &[2], &[2, 0x80], Order::Rising, 9999).await, all, "both ends count");

    let removals = vec![all.remove(1).0, bytes(&[2, 0xff])];
    all.iter_mut().for_each(|entry| entry.1 = bytes(b"new"));
    assert_eq!(store.revise(next(store, all.clone(), removals).await).await, Ok(Commit::Applied));
    assert_eq!(scan(store, &[2], &[3], Order::Rising, 500).await, all[..500]);
    all.reverse();
    assert_eq!(scan(store, &[2], &[3], Order::Falling, 9999).await, all);
    assert_eq!(scan(store, &[2], &[3], Order::Falling, 2).await, all[..2]);
    assert_eq!(scan(store, &[3], &[2], Order::Rising, 9).await, []);

    let ranges =
        all.iter().map(|(key, _)| key.clone()..=bytes(&[3])).chain([bytes(&[9])..=bytes(&[9])]);
    let firsts = store.scan(ranges.collect(), Order::Rising, 1).await.unwrap();
    let wanted: Vec<_> = all.into_iter().map(|entry| vec![entry]).chain([Vec::new()]).collect();
    assert_eq!(firsts, wanted, "each range has its own answer, in order");
}

async fn a_read_sees_one_moment(store: &impl Store) {
    let keys: Vec<_> = (0..200).map(|key| bytes(&[4, key])).collect();
    for round in 0..10 {
        let puts = keys.iter().map(|key| entry(key, &[round])).collect();
        let revision = next(store, puts, Vec::new()).await;
        let ranges = keys.iter().map(|key| key.clone()..=key.clone()).collect();
        let (found, written) =
            join(store.scan(ranges, Order::Rising, 1), store.revise(revision)).await;
        assert_eq!(written, Ok(Commit::Applied));
        let values: Vec<_> = found.unwrap().into_iter().map(|mut it| Some(it.pop()?.1)).collect();
        assert!(
            values.iter().all(|value| *value == values[0]),
            "a revision is seen whole or not at all"
        );
    }
}

async fn blobs_stay_within_their_capacity(store: &impl Store) {
    let keep =
        |id, capacity| store.keep_blob(B256::repeat_byte(id), bytes(&[id; 90]), 10, capacity);
    assert_eq!(keep(1, 99).await, Ok(Commit::Conflict));
    assert_eq!(store.blob(B256::repeat_byte(1)).await, Ok(None));
    assert_eq!(keep(1, 100).await, Ok(Commit::Applied));
    assert_eq!(keep(1, 500).await, Ok(Commit::Conflict), "a blob is kept once");
    assert_eq!(store.blob(B256::repeat_byte(1)).await, Ok(Some(bytes(&[1; 90]))));
    let outcomes = join_all((2..20).map(|id| keep(id, 500))).await;
    assert_eq!(outcomes.iter().filter(|it| **it == Ok(Commit::Applied)).count(), 4);
}

async fn attempts_keep_their_order(store: &impl Store) {
    let attempt = |time: u64| {
        let latency_ms = Some(time).filter(|time| time % 2 == 0);
        Attempt { time, agent: 7, skill: "a.b".into(), latency_ms, is_demo: time == 3 }
    };
    for time in 0..6 {
        store.log_attempt(&attempt(time)).await.unwrap();
    }
    let all = store.attempts(0, 99).await.unwrap();
    assert!(all.iter().map(|it| it.1.clone()).eq((0..6).map(attempt)));
    assert_eq!(store.attempts(all[1].0, 2).await.unwrap(), all[2..4]);
    for (position, time, kept_from) in [(all[5].0, 2, 2), (all[3].0, 99, 3)] {
        store.trim_attempts(position, time).await.unwrap();
        assert_eq!(store.attempts(0, 99).await.unwrap(), all[kept_from..]);
    }
}
