//! The suite that every [`Store`] must pass.
//!
//! ```no_run
//! # async fn test(empty_store: impl abi_x402::paywall::Store) {
//! abi_x402::paywall::conformance::run(&empty_store).await;
//! # }
//! ```

#![allow(clippy::unwrap_used, reason = "a failed case panics, as in any test")]

use abi_core::{B256, Commit, ProofId, Timestamp, digest};
use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, StatusCode};

use super::{Answer, Charge, Sale, Stage, Store};

const RACERS: u8 = 20;

/// Runs every case on `store`, which must be empty. Any async runtime will do.
///
/// # Panics
///
/// At the first case that fails.
pub async fn run(store: &dyn Store) {
    every_field_is_kept(store).await;
    versions_must_follow_each_other(store).await;
    a_name_has_one_sale(store).await;
    an_answer_is_kept_exactly(store).await;
    the_first_answer_stays(store).await;
    one_racing_write_wins(store).await;
    one_racer_gets_a_name(store).await;
    pruning_takes_only_what_has_lapsed(store).await;
}

async fn every_field_is_kept(store: &dyn Store) {
    let plain = sale("fields");
    assert_eq!(store.sale(plain.id).await, Ok(None), "an unknown sale");
    let full = Sale {
        payment: format!("{{\"'$1' ü 💸\": \"{}\"}}", "x".repeat(64 * 1024)),
        request: B256::repeat_byte(0xff),
        keys: vec![hash("b"), B256::ZERO, hash("a")],
        name: Some(hash("fields")),
        stage: Stage::Delivered,
        charge: Charge::Paid("0x01".into()),
        busy_until: Timestamp(u64::MAX),
        keep_until: Timestamp(i64::MAX as u64 - 1),
        ..plain.clone()
    };
    let states = [
        full.clone(),
        Sale { version: 2, ..plain.clone() },
        Sale { version: 3, stage: Stage::Working, charge: Charge::Asked, ..full },
        Sale { version: 4, stage: Stage::Answered, charge: Charge::Paid(String::new()), ..plain },
    ];
    for state in states {
        put(store, &state, None).await;
        assert_eq!(store.sale(state.id).await, Ok(Some(state)), "a sale, read back");
    }
}

async fn versions_must_follow_each_other(store: &dyn Store) {
    use Commit::{Applied, Conflict};
    let steps = [
        (0, Conflict),
        (2, Conflict),
        (1, Applied),
        (1, Conflict),
        (3, Conflict),
        (2, Applied),
        (2, Conflict),
    ];
    for (step, (version, expected)) in steps.into_iter().enumerate() {
        let state = Sale { version, ..sale("versions") };
        let answer = (expected == Conflict).then(|| answer(0));
        let outcome = store.put_sale(&state, answer.as_ref()).await;
        assert_eq!(outcome, Ok(expected), "version {version} of a sale, at step {step}");
        assert_eq!(store.answer(state.id).await, Ok(None), "the answer of a write that conflicted");
    }
}

async fn a_name_has_one_sale(store: &dyn Store) {
    let name = hash("name");
    let named = |label, version| Sale { version, name: Some(name), ..sale(label) };
    assert_eq!(store.sale_named(name).await, Ok(None), "an unknown name");
    put(store, &named("owner", 1), None).await;
    put(store, &named("owner", 2), None).await;
    let outcome = store.put_sale(&named("rival", 1), None).await;
    assert_eq!(outcome, Ok(Commit::Conflict), "a new sale with a name that is taken");
    put(store, &sale("rival"), None).await;
    let outcome = store.put_sale(&named("rival", 2), None).await;
    assert_eq!(outcome, Ok(Commit::Conflict), "an update to a name that is taken");
    assert_eq!(store.sale_named(name).await, Ok(Some(named("owner", 2))), "the name's sale");

    put(store, &Sale { version: 3, ..sale("owner") }, None).await;
    put(store, &named("rival", 2), None).await;
    assert_eq!(store.sale_named(name).await, Ok(Some(named("rival", 2))), "a name given up");
}

async fn an_answer_is_kept_exactly(store: &dyn Store) {
    let mut headers = HeaderMap::new();
    for value in [&b"b=2: \xff\t"[..], b"", b" a=1"] {
        headers.append("set-cookie", HeaderValue::from_bytes(value).unwrap());
    }
    headers.append("x-other", HeaderValue::from_static("1"));
    let body = (0..=u8::MAX).cycle().take(1 << 20).collect();
    let full = Answer { status: StatusCode::from_u16(999).unwrap(), headers, body };
    let empty = Answer { body: Vec::new().into(), ..answer(0) };
    for (sale, answer) in [(sale("full"), full), (sale("empty"), empty)] {
        put(store, &sale, Some(&answer)).await;
        assert!(
            store.answer(sale.id).await.unwrap() == Some(answer),
            "an answer came back changed"
        );
    }
}

async fn the_first_answer_stays(store: &dyn Store) {
    let writes = [(None, None), (Some(1), Some(1)), (None, Some(1)), (Some(2), Some(1))];
    for (version, (given, kept)) in (1..).zip(writes) {
        let state = Sale { version, ..sale("answers") };
        put(store, &state, given.map(answer).as_ref()).await;
        assert_eq!(store.answer(state.id).await, Ok(kept.map(answer)), "after version {version}");
    }
}

async fn one_racing_write_wins(store: &dyn Store) {
    for version in [1, 2] {
        let state = |racer: u8| Sale { version, payment: racer.to_string(), ..sale("race") };
        let (winner, id) = (race(store, state).await, state(0).id);
        assert_eq!(store.sale(id).await, Ok(Some(state(winner))), "the winner's sale");
        if version == 1 {
            assert_eq!(store.answer(id).await, Ok(Some(answer(winner))), "the winner's answer");
        }
    }
}

async fn one_racer_gets_a_name(store: &dyn Store) {
    let name = hash("contested");
    let state = |racer: u8| Sale { name: Some(name), ..sale(&format!("racer {racer}")) };
    let winner = race(store, state).await;
    assert_eq!(store.sale_named(name).await, Ok(Some(state(winner))), "the winner of a name");
}

async fn pruning_takes_only_what_has_lapsed(store: &dyn Store) {
    let until = |time| {
        let label = format!("until {time}");
        Sale { keep_until: Timestamp(time), name: Some(hash(&label)), ..sale(&label) }
    };
    let (kept, lapsed) = (until(100), [99, 5, 20].map(until));
    for sale in [&kept].into_iter().chain(&lapsed) {
        put(store, sale, Some(&answer(1))).await;
    }
    for (limit, expected) in [(0, 3), (2, 1), (usize::MAX, 0)] {
        store.prune_sales(Timestamp(100), limit).await.unwrap();
        let found = join_all(lapsed.iter().map(|sale| store.sale(sale.id))).await;
        let left = found.into_iter().filter_map(Result::unwrap).count();
        assert_eq!(left, expected, "lapsed sales left after pruning up to {limit}");
    }
    assert_eq!(store.answer(kept.id).await, Ok(Some(answer(1))), "the answer of a kept sale");
    assert_eq!(store.sale(kept.id).await, Ok(Some(kept)), "a sale kept until now");
    for sale in lapsed {
        put(store, &sale, None).await;
        assert_eq!(store.answer(sale.id).await, Ok(None), "the answer of a pruned sale");
    }
}

fn hash(label: &str) -> B256 {
    digest([label.as_bytes()])
}

fn sale(label: &str) -> Sale {
    Sale {
        id: ProofId(hash(label)),
        version: 1,
        payment: "{}".into(),
        request: hash("request"),
        keys: Vec::new(),
        name: None,
        stage: Stage::Open,
        charge: Charge::NotAsked,
        busy_until: Timestamp(0),
        keep_until: Timestamp(u64::MAX),
    }
}

fn answer(byte: u8) -> Answer {
    Answer { status: StatusCode::OK, headers: HeaderMap::new(), body: vec![byte].into() }
}

async fn put(store: &dyn Store, sale: &Sale, answer: Option<&Answer>) {
    assert_eq!(store.put_sale(sale, answer).await, Ok(Commit::Applied), "storing {sale:?}");
}

/// Stores every racer's sale and answer at once, and says whose were applied.
async fn race(store: &dyn Store, state: impl Fn(u8) -> Sale) -> u8 {
    let writes: Vec<_> = (0..RACERS).map(|racer| (state(racer), answer(racer))).collect();
    let outcomes =
        join_all(writes.iter().map(|(sale, answer)| store.put_sale(sale, Some(answer)))).await;
    let won = |racer: &u8| outcomes[usize::from(*racer)].clone().unwrap() == Commit::Applied;
    let winners: Vec<_> = (0..RACERS).filter(won).collect();
    assert_eq!(winners.len(), 1, "the number of racing writes of a sale that were applied");
    winners[0]
}
