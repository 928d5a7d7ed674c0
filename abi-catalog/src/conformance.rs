//! The suite that every [`Store`] must pass.
//!
//! ```no_run
//! # async fn test(empty_store: impl abi_catalog::Store) {
//! abi_catalog::conformance::run(&empty_store).await;
//! # }
//! ```

#![allow(clippy::unwrap_used, reason = "a failed case panics, as in any test")]

use abi_core::{
    Address, Asset, B256, Commit, Network, Timestamp, digest, members::MemberId, totals::Tally,
};
use futures_util::future::join_all;

use crate::{
    Store,
    health::{Health, History},
    intent::{Books, Claim, Intent, IntentId, Mode},
    listing::{Category, Listing, ResourceId, State},
    store::{Edit, Owner, Reach},
    words,
};

const RACERS: u8 = 20;
const TEXT: &str = "\0 '$1' ü 💸";

/// Runs every case on `store`, which must have no listing or intent. Any async runtime will do.
///
/// # Panics
///
/// At the first case that fails.
pub async fn run(store: &dyn Store) {
    revisions_follow_the_writes(store).await;
    one_racing_listing_gets_a_key_until_it_is_removed(store).await;
    search_ranks_and_follows_edits(store).await;
    a_name_comes_first_even_for_a_common_word(store).await;
    an_origin_has_its_last_owner(store).await;
    one_racing_intent_gets_a_key(store).await;
    only_unclaimed_intents_are_pruned(store).await;
}

fn new_listing(number: u8, name: &str, description: &str) -> Edit {
    let listing = Listing {
        template: None,
        id: ResourceId([number; 16].into()),
        version: 1,
        provider: Some(MemberId([number / 10; 16].into())),
        is_verified: false,
        state: State::Listed,
        name: name.into(),
        description: Some(description.into()),
        category: Category::Other,
        tags: Vec::new(),
        documentation_url: None,
        has_details: false,
        endpoint: TEXT.into(),
        method: "GET".into(),
        origin: format!("https://{}.example", number / 10),
        key: digest([&[number][..]]),
        price: None,
        payout_address: None,
        created_at: Timestamp(1),
        health: Health::default(),
    };
    Edit {
        words: Some(words::of_listing(&listing)),
        listing,
        history: History::default(),
        details: None,
    }
}

fn next(edit: &Edit, change: impl FnOnce(&mut Edit)) -> Edit {
    let mut edit = Edit { words: None, details: None, ..edit.clone() };
    edit.listing.version += 1;
    change(&mut edit);
    edit
}

async fn put(store: &dyn Store, edit: Edit) -> Edit {
    assert_eq!(store.put_listing(&edit).await, Ok(Commit::Applied));
    assert_eq!(store.put_listing(&edit).await, Ok(Commit::Conflict), "the same version again");
    edit
}

async fn revisions_follow_the_writes(store: &dyn Store) {
    let first =
        put(store, Edit { details: Some("\"\\u0000\"".into()), ..new_listing(10, TEXT, TEXT) })
            .await;
    let second = put(store, new_listing(11, "second", "")).await;
    let before = store.revisions(0, 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(before.iter().map(|it| &it.listing)),
        [&first.listing, &second.listing]
    );
    assert!(before[0].serial < before[1].serial && before[1].serial < 100);

    let first = put(store, next(&first, |it| it.history.challenge = Some(TEXT.into()))).await;
    let after = store.revisions(before[1].change, 9).await.unwrap();
    assert!(
        matches!(&after[..], [it] if it.serial == before[0].serial && it.listing == first.listing)
    );
    assert_eq!(store.revisions(0, 1).await, Ok(before[1..].to_vec()));
    let (id, unknown) = (first.listing.id, ResourceId([0; 16].into()));
    assert_eq!(store.listings(&[unknown, id]).await, Ok(vec![None, Some(first.listing.clone())]));
    assert_eq!(
        store.entries(&[id, unknown]).await,
        Ok(vec![Some((first.listing.clone(), first.history)), None])
    );
    assert_eq!(store.listing_details(id).await, Ok(Some("\"\\u0000\"".into())));
    for owner in
        [Owner::Provider(first.listing.provider.unwrap()), Owner::Origin(&first.listing.origin)]
    {
        assert_eq!(store.listings_by(owner, unknown, 1).await, Ok(vec![first.listing.clone()]));
        assert_eq!(store.listings_by(owner, id, 9).await, Ok(vec![second.listing.clone()]));
    }
}

async fn one_racing_listing_gets_a_key_until_it_is_removed(store: &dyn Store) {
    let key = B256::repeat_byte(7);
    let racer = |number| {
        let mut edit = new_listing(100 + number, "racer", "");
        edit.listing.key = key;
        edit
    };
    let racers: Vec<_> = (0..RACERS).map(racer).collect();
    let outcomes = join_all(racers.iter().map(|edit| store.put_listing(edit))).await;
    let winners: Vec<_> = racers
        .iter()
        .zip(outcomes)
        .filter(|(_, it)| it.clone().unwrap() == Commit::Applied)
        .collect();
    let [(won, _)] = winners[..] else { unreachable!("{} listings won", winners.len()) };
    assert_eq!(store.listing_with_key(key).await, Ok(Some(won.listing.clone())));
    assert_eq!(store.search(&["racer".into()], Reach::All, 9).await.unwrap().len(), 1);

    put(store, next(won, |it| it.listing.state = State::Removed)).await;
    assert_eq!(store.listing_with_key(key).await, Ok(None));
    for owner in
        [Owner::Provider(won.listing.provider.unwrap()), Owner::Origin(&won.listing.origin)]
    {
        assert_eq!(store.listings_by(owner, ResourceId([0; 16].into()), 9).await, Ok(vec![]));
    }
    put(store, racer(RACERS)).await;
}

async fn search_ranks_and_follows_edits(store: &dyn Store) {
    let described = put(
        store,
        new_listing(20, "Almanac", "Weather forecasts for farms, and much else besides"),
    )
    .await;
    put(store, new_listing(21, "Weather forecast", "By the hour")).await;
    put(store, new_listing(22, "Погода", "Tides and weather.now")).await;
    let names = async |text: &str, reach, limit| {
        let (found, all) = (
            store.search(&words::of_query(text), reach, limit).await.unwrap(),
            store.revisions(0, 99).await.unwrap(),
        );
        let name = |serial| all.iter().find(|it| it.serial == serial).unwrap().listing.name.clone();
        found.into_iter().map(name).collect::<Vec<_>>()
    };
    assert_eq!(names("FORECASTING weather", Reach::Headline, 9).await, ["Weather forecast"]);
    assert_eq!(names("forecasting weather", Reach::All, 9).await, ["Weather forecast", "Almanac"]);
    assert_eq!(names("weather", Reach::All, 9).await.len(), 3);
    assert_eq!(names("weather", Reach::All, 2).await.len(), 2);
    assert_eq!(names("tides or volcanoes", Reach::All, 9).await, [""; 0]);
    assert_eq!(names("ПОГОДА NEAR(volcanoes*) \"", Reach::Any, 9).await, ["Погода"]);
    put(
        store,
        next(&described, |it| it.words = Some(["volcano".into(), String::new(), String::new()])),
    )
    .await;
    assert_eq!(
        (names("farms", Reach::All, 9).await.len(), names("volcano", Reach::All, 9).await.len()),
        (0, 1)
    );
}

async fn a_name_comes_first_even_for_a_common_word(store: &dyn Store) {
    let listing = |number: u16| {
        let mut edit = if number == 5 {
            new_listing(0, "Common", "")
        } else {
            new_listing(0, "Other", "common")
        };
        edit.listing.key = abi_core::digest([&number.to_be_bytes()[..]]);
        edit.listing.id = ResourceId(edit.listing.key[..16].try_into().unwrap());
        put(store, edit)
    };
    futures_util::future::join_all((0..2100).map(listing)).await;
    let (found, all) = (
        store.search(&["common".into()], Reach::All, 3000).await.unwrap(),
        store.revisions(0, 3000).await.unwrap(),
    );
    assert_eq!(all.iter().find(|it| it.serial == found[0]).unwrap().listing.name, "Common");
    assert_eq!(
        store.search(&["common".into(), "other".into()], Reach::Any, 9).await.unwrap().len(),
        9
    );
    assert_eq!(store.search(&["common".into()], Reach::Headline, 9).await.unwrap(), found[..1]);
    let [mut found, mut unranked] =
        [found, store.all_matches(&["common".into()], Reach::All).await.unwrap()];
    found.sort_unstable();
    unranked.sort_unstable();
    assert_eq!(unranked, found);
}

async fn an_origin_has_its_last_owner(store: &dyn Store) {
    assert_eq!(store.origin_owner("https://a.example").await, Ok(None));
    for owner in [1, 2].map(|number| MemberId([number; 16].into())) {
        store.put_origin_owner("https://a.example", owner).await.unwrap();
        assert_eq!(store.origin_owner("https://a.example").await, Ok(Some(owner)));
    }
}

async fn quoted(store: &dyn Store, expires_at: u64) -> Intent {
    let party = Address::repeat_byte(1).into();
    let intent = Intent {
        id: IntentId::new(Timestamp(1)),
        version: 1,
        resource: ResourceId::new(Timestamp(1)),
        currency: "USDC".into(),
        asset: Asset {
            network: Network::evm(1),
            address: party,
            name: TEXT.into(),
            version: "1".into(),
            decimals: 6,
        },
        seller: party,
        price: (1 << 70).into(),
        marketplace: party,
        expires_at: Timestamp(expires_at),
        claim: None,
        books: Books::default(),
        due_at: None,
        busy_until: None,
        delivered: None,
        is_void: false,
    };
    assert_eq!(store.put_intent(&intent, &[]).await, Ok(Commit::Applied));
    assert_eq!(store.put_intent(&intent, &[]).await, Ok(Commit::Conflict));
    intent
}

fn claimed(intent: &Intent, key: Option<B256>) -> Intent {
    let claim = Claim { mode: Mode::Purchase, payer: intent.seller, key, request: B256::ZERO };
    Intent { version: intent.version + 1, claim: Some(claim), ..intent.clone() }
}

async fn one_racing_intent_gets_a_key(store: &dyn Store) {
    let (key, tallies) = (B256::repeat_byte(9), &[Tally::one("keyed".into(), 3.into())]);
    let racers: Vec<_> = join_all((0..RACERS).map(|_| quoted(store, 1000)))
        .await
        .iter()
        .map(|it| claimed(it, Some(key)))
        .collect();
    let outcomes = join_all(racers.iter().map(|intent| store.put_intent(intent, tallies))).await;
    assert_eq!(outcomes.iter().filter(|it| **it == Ok(Commit::Applied)).count(), 1);
    assert_eq!(store.totals(&["keyed".into()]).await, Ok(vec![tallies[0].plus]));

    let won = store.intent_with_key(key).await.unwrap().unwrap();
    let due = Intent { version: 3, due_at: Some(Timestamp(50)), ..won };
    assert_eq!(store.put_intent(&due, &[]).await, Ok(Commit::Applied));
    assert_eq!(store.put_intent(&due, &[]).await, Ok(Commit::Conflict));
    assert_eq!(store.due_intents(Timestamp(49), 9).await, Ok(vec![]));
    assert_eq!(store.due_intents(Timestamp(u64::MAX), 9).await, Ok(vec![due]));
}

async fn only_unclaimed_intents_are_pruned(store: &dyn Store) {
    let (old, fresh, paid) =
        (quoted(store, 10).await, quoted(store, 20).await, claimed(&quoted(store, 10).await, None));
    assert_eq!(store.put_intent(&paid, &[]).await, Ok(Commit::Applied));
    store.prune_intents(Timestamp(20), 9).await.unwrap();
    assert_eq!(
        store.intents(&[old.id, fresh.id, paid.id]).await,
        Ok(vec![None, Some(fresh), Some(paid)])
    );
}
