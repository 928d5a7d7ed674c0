//! The real settler, gateway, escrow, router and store under a storm of faults that a seed decides.
//!
//! `ABI_TEST_SEEDS` is a range such as `0..10000`. A seed always gives the same run.

mod buyers;
mod hiring;
mod links;
mod miners;
mod rail;
mod shopping;
mod storm;
mod verdict;

use std::{collections::BTreeMap, ops::Range, panic::catch_unwind};

use abi_core::{B256, Timestamp};

use self::storm::Coin;

const DEFAULT_SEEDS: Range<u64> = 0..20;

fn on_a_virtual_clock<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(work)
}

/// Returns each transaction that was broadcast, and when.
fn run(seed: u64) -> Vec<(Timestamp, B256)> {
    on_a_virtual_clock(storm::run(seed))
}

#[test]
fn no_fault_loses_money() {
    each_seed(run);
}

#[test]
fn no_fault_loses_a_jobs_money() {
    assert_varied(
        each_seed(|seed| on_a_virtual_clock(hiring::run(seed, Coin::Token))),
        &["SETTLED", "REFUNDED", "SPLIT"],
    );
}

#[test]
fn no_fault_loses_a_purchases_money() {
    assert_varied(
        each_seed(|seed| on_a_virtual_clock(shopping::run(seed, Coin::Token))),
        &["settled", "delivered", "failed", "refunded"],
    );
}

#[test]
fn no_fault_loses_anm_of_a_job() {
    assert_varied(
        each_seed(|seed| on_a_virtual_clock(hiring::run(seed, Coin::Anm))),
        &["SETTLED", "REFUNDED", "expiry", "revert", "reorg", "reissue", "late block"],
    );
}

#[test]
fn no_fault_loses_anm_of_a_purchase() {
    assert_varied(
        each_seed(|seed| on_a_virtual_clock(shopping::run(seed, Coin::Anm))),
        &["settled", "delivered", "failed", "one leg", "expiry", "revert", "reorg", "late block"],
    );
}

/// Enough runs must reach each of those ends, or they prove little.
fn assert_varied<T: AsRef<str>>(runs: Vec<Vec<T>>, wanted: &[&str]) {
    let mut ends = BTreeMap::<_, usize>::new();
    runs.iter().flatten().for_each(|end| *ends.entry(end.as_ref()).or_default() += 1);
    println!("{ends:?}");
    assert!(wanted.iter().all(|it| ends.contains_key(it)) || runs.len() < 20, "{ends:?}");
}

fn each_seed<T>(run: fn(u64) -> T) -> Vec<T> {
    let seeds = std::env::var("ABI_TEST_SEEDS").map_or(DEFAULT_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("a range such as 0..100");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let mut failed = Vec::new();
    let passed = seeds
        .filter_map(|seed| catch_unwind(|| run(seed)).map_err(|_| failed.push(seed)).ok())
        .collect();
    if let Some(seed) = failed.first() {
        panic!(
            "{} failed: {failed:?}; replay one with ABI_TEST_SEEDS={seed}..{}",
            failed.len(),
            seed + 1
        );
    }
    passed
}

#[test]
fn a_seed_replays_its_run() {
    for seed in 0..4 {
        let first = run(seed);
        assert!(!first.is_empty() && first == run(seed), "seed {seed}");
    }
}
