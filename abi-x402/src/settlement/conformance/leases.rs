//! Leases and their fences, for a store that offers them.

use std::time::Duration;

use abi_core::Lease;
use futures_util::future::join_all;

use super::fixture::{Case, hash, putting};
use crate::settlement::Change;

const LONG: Duration = Duration::from_secs(3600);

pub(super) async fn a_lease_has_one_holder_until_it_lapses(case: Case<'_>) {
    let Some(leases) = case.store.leases() else { return };
    let name = case.network.as_str();
    let acquire = async |holder, term| leases.acquire(name, hash(holder), term).await.unwrap();
    let racers = join_all((0..16).map(|holder| acquire(holder, LONG))).await;
    let winners: Vec<_> =
        (0..).zip(racers).filter_map(|(holder, it)| Some((holder, it?))).collect();
    case.same(winners.len(), 1, "the winners of a race");
    let (first, lease) = winners[0].clone();
    let other = leases.acquire(case.elsewhere().network.as_str(), hash(99), LONG).await;
    case.same(other.unwrap().is_some(), true, "whether another name is free");

    case.same(acquire(first, Duration::ZERO).await, Some(lease.clone()), "a renewal");
    let second = acquire(99, Duration::ZERO).await.unwrap();
    let third = acquire(first, LONG).await.unwrap();
    case.same(
        lease.token < second.token && second.token < third.token,
        true,
        "whether tokens rise",
    );
    case.same(acquire(99, LONG).await, None, "a lease that another holds");
}

pub(super) async fn an_old_lease_fences_its_writes_off(case: Case<'_>) {
    let Some(leases) = case.store.leases() else { return };
    let acquire = async |holder| {
        leases.acquire(case.network.as_str(), hash(holder), Duration::ZERO).await.unwrap().unwrap()
    };
    let under = |lease: &Lease, number| Change {
        fence: Some(lease.clone()),
        ..putting(&[case.queued(number)])
    };
    let old = acquire(1).await;
    case.applies(under(&old, 0), "a write under a lease that nobody has taken").await;
    let new = acquire(2).await;
    case.conflicts(under(&old, 1), "a write under the old lease").await;
    case.same(case.stored(case.queued(1).id).await, None, "what that wrote");
    case.applies(under(&new, 1), "a write under the new lease").await;
}
