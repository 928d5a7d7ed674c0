//! The suite that every [`Store`] must pass.
//!
//! ```no_run
//! # async fn test(empty_store: impl abi_escrow::Store) {
//! abi_escrow::conformance::run(&empty_store).await;
//! # }
//! ```

#![allow(clippy::unwrap_used, reason = "a failed case panics, as in any test")]

use abi_core::{
    Address, Amount, B256, Bytes, Commit, Timestamp, U256,
    members::{Member, MemberId},
    totals::{Tally, Total},
};
use futures_util::future::join_all;

use crate::{
    Store,
    job::{Attention, ClaimId, Command, Job, JobId, ResultId, Standing, Trouble, sample},
    store::{Change, Document, Filter, Offer, Withdrawal},
};

const RACERS: u8 = 20;
const NOW: Timestamp = sample::POSTED_AT;
const TEXT: &str = "{\"'$1' ü 💸\": \"\\u0000\"}";

/// Runs every case on `store`, which must be empty. Any async runtime will do.
///
/// # Panics
///
/// At the first case that fails.
pub async fn run(store: &dyn Store) {
    the_board_is_filtered_and_newest_first(store).await;
    a_job_is_kept_with_its_history_and_documents(store).await;
    one_racing_claim_wins_and_the_rest_leave_nothing(store).await;
    jobs_are_found_by_what_they_need(store).await;
    totals_are_exact_past_64_bits(store).await;
    one_racing_withdrawal_gets_a_number(store).await;
    a_member_has_one_key(store).await;
    offers_are_replaced_and_ordered(store).await;
    settings_are_remembered(store).await;
}

fn posting(job: Job) -> Change {
    Change { job, events: vec![], documents: vec![], tallies: vec![] }
}

fn step(job: &Job, commands: &[Command]) -> Change {
    let mut job = Job { version: job.version + 1, ..job.clone() };
    let events = commands.iter().flat_map(|command| job.apply(command, NOW).unwrap()).collect();
    Change { events, ..posting(job) }
}

async fn stored(store: &dyn Store, change: Change) -> Job {
    assert_eq!(store.commit_job(&change).await, Ok(Commit::Applied));
    change.job
}

async fn open(store: &dyn Store, terms: crate::job::Terms) -> Job {
    let job = stored(store, posting(Job::post(JobId::new(terms.posted_at), terms).0)).await;
    stored(store, step(&job, &[Command::Saw(sample::deposit(1, 1, Standing::Final(B256::ZERO)))]))
        .await
}

fn claim(worker: u8) -> Command {
    Command::Claim { by: sample::member(worker), claim: ClaimId(sample::member(worker).0) }
}

async fn the_board_is_filtered_and_newest_first(store: &dyn Store) {
    let mut jobs = Vec::new();
    for (number, capability, budget) in
        [(1, "a", 900), (2, "a.b", 1 << 70), (3, "a", 1_000), (4, "a", 5)]
    {
        let mut terms = sample::terms();
        (terms.capability, terms.budget, terms.is_public) =
            (capability.into(), budget.into(), number != 4);
        terms.posted_at.0 -= 10 - number;
        jobs.push(open(store, terms).await);
    }
    let all = Filter {
        capability: None,
        currency: None,
        worth: Amount::ZERO..=Amount(U256::MAX),
        offset: 0,
        limit: 9,
    };
    let cases = [
        (all.clone(), vec![2, 1, 0]),
        (Filter { offset: 1, limit: 1, ..all.clone() }, vec![1]),
        (Filter { capability: Some("a".into()), ..all.clone() }, vec![2, 0]),
        (Filter { currency: Some("USDC".into()), ..all.clone() }, vec![2, 1, 0]),
        (Filter { currency: Some("ANM".into()), ..all.clone() }, vec![]),
        (
            Filter { worth: jobs[2].terms.worth()..=jobs[1].terms.worth(), ..all.clone() },
            vec![2, 1],
        ),
        (Filter { worth: Amount::ZERO..=jobs[0].terms.worth(), ..all.clone() }, vec![0]),
    ];
    for (filter, wanted) in cases {
        let wanted = wanted.into_iter().map(|index: usize| jobs[index].clone()).collect();
        assert_eq!(store.board(&filter).await, Ok(wanted), "{filter:?}");
    }
    assert_eq!(store.jobs_after(jobs[0].id, 2).await, Ok(jobs[1..3].to_vec()));
    stored(store, step(&jobs[2], &[claim(1)])).await;
    assert_eq!(
        store.board(&all).await,
        Ok(vec![jobs[1].clone(), jobs[0].clone()]),
        "a claimed job"
    );
}

async fn a_job_is_kept_with_its_history_and_documents(store: &dyn Store) {
    let mut terms = sample::terms();
    terms.title = "\0 '$1' ü 💸".into();
    let (job, mut events) = Job::post(JobId::new(NOW), terms);
    let documents = vec![(Document::Input, Some(TEXT.into()))];
    let first = Change { events: events.clone(), documents, ..posting(job) };
    let job = stored(store, first.clone()).await;
    assert_eq!(store.commit_job(&first).await, Ok(Commit::Conflict), "a second first version");
    assert_eq!(store.jobs(&[JobId::new(NOW), job.id]).await, Ok(vec![None, Some(job.clone())]));
    assert_eq!(store.document(job.id, Document::Input).await, Ok(Some(TEXT.into())));

    let mut second =
        step(&job, &[Command::Saw(sample::deposit(1, 1, Standing::Paid(B256::ZERO))), claim(1)]);
    second.documents = vec![(Document::Input, None), (Document::Output, Some("1".repeat(1 << 20)))];
    let skipping = Change { job: Job { version: 3, ..second.job.clone() }, ..second.clone() };
    assert_eq!(store.commit_job(&skipping).await, Ok(Commit::Conflict), "a skipped version");
    events.extend(second.events.clone());
    let job = stored(store, second).await;
    assert_eq!(store.jobs(&[job.id]).await, Ok(vec![Some(job.clone())]));
    assert_eq!(store.job_events(job.id, 9).await, Ok(events.clone()));
    assert_eq!(store.job_events(job.id, 2).await, Ok(events[1..].to_vec()), "the latest events");
    assert_eq!(store.document(job.id, Document::Input).await, Ok(None));
    assert_eq!(
        store.document(job.id, Document::Output).await.unwrap().map(|it| it.len()),
        Some(1 << 20)
    );
}

async fn one_racing_claim_wins_and_the_rest_leave_nothing(store: &dyn Store) {
    let job = open(store, sample::terms()).await;
    let change = |worker: u8| Change {
        documents: vec![(Document::Output, Some(worker.to_string()))],
        tallies: vec![Tally::one("claims".into(), u128::from(worker).into())],
        ..step(&job, &[claim(worker)])
    };
    let changes: Vec<_> = (1..=RACERS).map(change).collect();
    let outcomes = join_all(changes.iter().map(|change| store.commit_job(change))).await;
    let winners: Vec<_> = changes
        .iter()
        .zip(outcomes)
        .filter(|(_, it)| it.clone().unwrap() == Commit::Applied)
        .collect();
    let [(won, _)] = &winners[..] else { unreachable!("{} claims won", winners.len()) };
    assert_eq!(store.jobs(&[job.id]).await, Ok(vec![Some(won.job.clone())]));
    assert_eq!(store.job_events(job.id, 1).await, Ok(won.events.clone()));
    assert_eq!(store.document(job.id, Document::Output).await, Ok(won.documents[0].1.clone()));
    assert_eq!(store.totals(&["claims".into()]).await, Ok(vec![won.tallies[0].plus]));
}

async fn jobs_are_found_by_what_they_need(store: &dyn Store) {
    let (worker, disputed) = (sample::member(7), open(store, sample::terms()).await);
    let dispute = Command::Dispute { by: disputed.terms.buyer, reason: TEXT.into() };
    let disputed = stored(store, step(&disputed, &[dispute])).await;
    assert_eq!(store.jobs_needing(Attention::Disputed, 9).await, Ok(vec![disputed]));

    let job = open(store, sample::terms()).await;
    let (result, accept) = (ResultId::new(NOW), Command::Accept { by: job.terms.buyer });
    let submit = Command::Submit {
        by: worker,
        claim: ClaimId(worker.0),
        result,
        sha256: B256::ZERO,
        passed: true,
    };
    let job = stored(store, step(&job, &[claim(7), submit, accept])).await;
    assert_eq!(store.due_jobs(NOW, 9).await, Ok(vec![job.clone()]));
    assert_eq!(store.due_jobs(Timestamp(NOW.0 - 1), 9).await, Ok(vec![]));

    let hindered =
        Command::Hindered(job.backing().unwrap().payouts[0].proof, Trouble::Blocked(TEXT.into()));
    let job = stored(store, step(&job, &[hindered])).await;
    assert_eq!(store.jobs_needing(Attention::Stuck, 9).await, Ok(vec![job.clone()]));
    assert_eq!(store.jobs_owing(worker, 9).await, Ok(vec![job.clone()]));
    store.hurry_jobs_owing(sample::member(8)).await.unwrap();
    assert_eq!(store.due_jobs(NOW, 9).await, Ok(vec![]));
    store.hurry_jobs_owing(worker).await.unwrap();
    assert_eq!(store.due_jobs(NOW, 9).await, Ok(vec![Job { version: job.version + 1, ..job }]));
}

async fn totals_are_exact_past_64_bits(store: &dyn Store) {
    let (large, total) =
        ((1u128 << 112) - 1, |count, amount: u128| Total { count, amount: amount.into() });
    let tally = |plus, minus| Tally { key: "wide".into(), plus, minus };
    let tallies = vec![
        tally(total(2, large), total(0, 0)),
        tally(total(1, large), total(0, 0)),
        tally(total(0, 1 << 28), total(2, large)),
        tally(total(0, 0), total(0, large)),
        tally(total(0, large - (1 << 28) + 1), total(0, 1)),
    ];
    stored(store, Change { tallies, ..posting(Job::post(JobId::new(NOW), sample::terms()).0) })
        .await;
    assert_eq!(
        store.totals(&["unknown".into(), "wide".into()]).await,
        Ok(vec![total(0, 0), total(1, large)])
    );
}

async fn one_racing_withdrawal_gets_a_number(store: &dyn Store) {
    let withdrawal = |racer: u8| Withdrawal {
        currency: sample::terms().currency,
        number: 1,
        version: 1,
        to: Address::repeat_byte(racer).into(),
        amount: 5.into(),
        nonce: B256::repeat_byte(racer),
        standing: Standing::Pending,
        trouble: None,
    };
    let tallies = &[Tally::one("withdrawn".into(), 5.into())];
    let racing = (1..=RACERS).map(|racer| async move {
        store.put_withdrawal(&withdrawal(racer), tallies).await.unwrap()
    });
    assert_eq!(join_all(racing).await.iter().filter(|it| **it == Commit::Applied).count(), 1);
    assert_eq!(store.totals(&["withdrawn".into()]).await, Ok(vec![tallies[0].plus]));

    let [won] = &store.open_withdrawals().await.unwrap()[..] else { unreachable!("one is open") };
    let done = Withdrawal { version: 2, standing: Standing::Final(B256::ZERO), ..won.clone() };
    assert_eq!(store.put_withdrawal(&done, &[]).await, Ok(Commit::Applied));
    assert_eq!(store.put_withdrawal(&done, &[]).await, Ok(Commit::Conflict));
    assert_eq!(store.open_withdrawals().await, Ok(vec![]));
}

async fn a_member_has_one_key(store: &dyn Store) {
    let first = Member {
        id: MemberId::new(NOW),
        version: 1,
        key_digest: B256::repeat_byte(1),
        name: "\0 '$1' ü 💸".into(),
        description: Some(TEXT.into()),
        website: None,
        payout_addresses: vec![Address::repeat_byte(2).into()],
        joined_at: NOW,
    };
    let second = Member { version: 2, key_digest: B256::repeat_byte(2), ..first.clone() };
    assert_eq!(store.put_member(&second).await, Ok(Commit::Conflict), "no first version");
    for member in [&first, &second] {
        assert_eq!(store.put_member(member).await, Ok(Commit::Applied));
        assert_eq!(store.put_member(member).await, Ok(Commit::Conflict));
        assert_eq!(store.member(member.id).await, Ok(Some(member.clone())));
        assert_eq!(store.member_with_key(member.key_digest).await, Ok(Some(member.clone())));
    }
    assert_eq!(store.member_with_key(first.key_digest).await, Ok(None), "a replaced key");
    assert_eq!(store.member_count().await, Ok(1));
}

async fn offers_are_replaced_and_ordered(store: &dyn Store) {
    let offer = |(member, capability): (u8, &str)| Offer {
        member: sample::member(member),
        capability: capability.into(),
        price: None,
        endpoint: None,
    };
    let mut offers = [(1, "a"), (2, "a"), (1, "a.b"), (1, "aa")].map(offer);
    store.put_offers(&offers.iter().rev().cloned().collect::<Vec<_>>()).await.unwrap();
    (offers[1].price, offers[1].endpoint) = (Some((7.into(), "USDC".into())), Some(TEXT.into()));
    store.put_offers(&offers[1..2]).await.unwrap();
    assert_eq!(store.offers(None, 1, 2).await, Ok(offers[1..3].to_vec()));
    assert_eq!(store.offers(Some("a"), 0, 9).await, Ok(offers[..2].to_vec()));
    assert_eq!(
        store.offers_of(sample::member(1)).await,
        Ok([0, 2, 3].map(|it| offers[it].clone()).into())
    );
}

async fn settings_are_remembered(store: &dyn Store) {
    let mut currency = sample::terms().currency;
    for escrow in [1, 2] {
        currency.escrow = Address::repeat_byte(escrow).into();
        store.put_currency(&currency).await.unwrap();
        assert_eq!(store.currencies().await, Ok(vec![currency.clone()]));
    }
    let [old, new] = [(); 2].map(|()| Bytes::from(rand::random::<[u8; 1952]>()));
    for (key, since) in [(&old, 1), (&new, 2), (&old, 3)] {
        store.put_receipt_key(key, Timestamp(since)).await.unwrap();
    }
    assert_eq!(store.receipt_keys().await, Ok(vec![(new, Timestamp(2)), (old, Timestamp(1))]));
}
