//! The real settler, gateway and store under a storm of faults that a seed decides.
//!
//! `ABI_TEST_SEEDS` is a range such as `0..10000`. A seed always gives the same run.

mod buyers;
mod links;
mod storm;
mod verdict;

use std::{ops::Range, panic::catch_unwind};

use abi_core::{B256, Timestamp};

const DEFAULT_SEEDS: Range<u64> = 0..20;

/// Returns each transaction that was broadcast, and when.
fn run(seed: u64) -> Vec<(Timestamp, B256)> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(storm::run(seed))
}

#[test]
fn no_fault_loses_money() {
    let seeds = std::env::var("ABI_TEST_SEEDS").map_or(DEFAULT_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("a range such as 0..100");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let failed: Vec<_> = seeds.filter(|&seed| catch_unwind(|| run(seed)).is_err()).collect();
    if let Some(seed) = failed.first() {
        panic!(
            "{} failed: {failed:?}; replay one with ABI_TEST_SEEDS={seed}..{}",
            failed.len(),
            seed + 1
        );
    }
}

#[test]
fn a_seed_replays_its_run() {
    for seed in 0..4 {
        let first = run(seed);
        assert!(!first.is_empty() && first == run(seed), "seed {seed}");
    }
}
