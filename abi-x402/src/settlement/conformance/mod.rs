//! The suite that every [`Store`] must pass.
//!
//! ```no_run
//! # async fn test(empty_store: impl abi_x402::settlement::Store) {
//! abi_x402::settlement::conformance::run(&empty_store).await;
//! # }
//! ```

#![allow(clippy::unwrap_used, reason = "a failed case panics, as in any test")]

mod books;
mod fixture;
mod leases;
mod queries;
mod writes;

use fixture::Case;

use super::Store;

/// Runs every case on `store`, which must be empty. Any async runtime will do.
///
/// Times, heights and sequence numbers must be kept exactly below 2⁶³ − 1, and at `u64::MAX`.
///
/// # Panics
///
/// At the first case that fails.
pub async fn run(store: &dyn Store) {
    macro_rules! cases {
        ($($module:ident::$case:ident,)*) => {
            $(Box::pin($module::$case(Case::new(store, stringify!($case)))).await;)*
        };
    }
    cases! {
        books::an_empty_store_holds_nothing,
        books::the_ledger_keeps_entries_in_order,
        books::gas_is_summed_by_network_and_time,
        books::gas_is_summed_over_many_entries,
        books::each_consumer_has_its_own_cursor,
        writes::every_field_is_kept,
        writes::every_status_is_kept,
        writes::versions_must_follow_each_other,
        writes::a_dispatch_needs_a_new_slot_or_revision,
        writes::a_slot_is_closed_once,
        writes::a_conflict_writes_nothing,
        writes::one_racing_write_wins,
        writes::one_racing_dispatch_wins,
        writes::a_dropped_write_is_whole_or_absent,
        queries::find_answers_in_order,
        queries::settlements_are_paged_in_order,
        queries::due_is_by_review_time,
        queries::in_flight_is_by_acceptance,
        queries::reversed_is_newest_first,
        queries::unfinal_blocks_are_distinct_and_ordered,
        queries::settled_in_tells_forks_apart,
        queries::dispatches_are_one_senders_in_order,
        leases::a_lease_has_one_holder_until_it_lapses,
        leases::an_old_lease_fences_its_writes_off,
    }
}
