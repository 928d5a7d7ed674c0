//! Listings with a week of scans behind them, written straight to the store.
//!
//! Each follows from its number, so a small catalog is the start of a large one.

use std::{collections::VecDeque, time::Duration};

use abi_catalog::{
    health::{Day, Health, History, Live, Outcome, Scan},
    listing::{Category, Currency, Listing, Price, ResourceId, State},
    store::Edit,
};
use abi_core::{
    Amount, Clock, Commit, Network, Timestamp,
    members::{Member, MemberId},
};
use abi_devnet::{Setup, TokenSpec};
use abi_http::SystemClock;
use alloy_primitives::keccak256;
use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;

use super::sellers::{self, ORIGINS, Origin, Sellers};
use crate::{paths::Paths, server::Server};

const VOCABULARY: usize = 50_000;
/// Of a name, of its tags, and of a description.
const WORDS: [usize; 3] = [3, 3, 20];
const DAY: Duration = Duration::from_secs(24 * 3600);
const SCANS_A_DAY: u32 = 288;
/// The most common first.
const CATEGORIES: [Category; 10] = [
    Category::Ai,
    Category::Data,
    Category::Search,
    Category::Finance,
    Category::Blockchain,
    Category::Media,
    Category::Scraping,
    Category::Compute,
    Category::Storage,
    Category::Other,
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scans {
    /// None is due for a day.
    Done,
    /// All are due. Their last failed, so each turns active when its next has been stored.
    Due,
}

/// From 1 to `most`, each about as likely as one over itself.
fn zipf(random: &mut StdRng, most: usize) -> usize {
    ((most + 1) as f64).powf(random.random()) as usize
}

/// The ranks of a listing's words, those of its name first. Four listings in five have the word of rank 1.
pub(super) fn ranks(number: usize) -> Vec<usize> {
    let random = &mut StdRng::seed_from_u64(number as u64);
    (0..WORDS.iter().sum::<usize>()).map(|_| zipf(random, VOCABULARY)).collect()
}

pub(super) fn word(rank: usize) -> String {
    format!("word{rank}")
}

fn scanned(random: &mut StdRng, scans: Scans, live: Live, now: Timestamp) -> (Health, History) {
    let (latency, lost) = (20 + zipf(random, 4000) as u32, zipf(random, 150) as u32 - 1);
    let failures = u8::from(scans == Scans::Due);
    let scan = |age: u8| {
        let is_ok = age >= failures;
        Scan {
            at: now.seconds() - 300 * u64::from(age + 1),
            outcome: if is_ok { Outcome::Ok } else { Outcome::Down },
            http_status: is_ok.then_some(402),
            latency_ms: is_ok.then_some(latency),
        }
    };
    let day = |age| Day {
        day: (now.seconds() / DAY.as_secs() - age) * DAY.as_secs(),
        scans: SCANS_A_DAY,
        ok_scans: SCANS_A_DAY - lost,
    };
    let (recent, days): (VecDeque<_>, VecDeque<_>) =
        ((0..20).map(scan).collect(), (0..7).map(day).collect());
    let health = Health {
        last: recent.front().cloned(),
        problem: None,
        failures: failures.into(),
        last_ok_at: Some(now),
        scans: days.iter().map(|it| it.scans).sum(),
        ok_scans: days.iter().map(|it| it.ok_scans).sum(),
        answered: 20 - failures,
        valid: 20 - failures,
        latency_p50_ms: Some(latency),
        live: Some(live),
        has_bazaar: false,
        next_scan_at: if scans == Scans::Due { now } else { now + DAY },
    };
    (health, History { scans: recent, days, challenge: None })
}

fn listing(
    number: usize,
    origin: &Origin,
    provider: MemberId,
    currency: &Currency,
    scans: Scans,
) -> Edit {
    let (random, now) = (&mut StdRng::seed_from_u64(!(number as u64)), SystemClock.now());
    let mut words = ranks(number).into_iter().map(word);
    let [name, tags, description] = WORDS.map(|count| Vec::from_iter(words.by_ref().take(count)));
    let (name, description) = (name.join(" "), description.join(" "));
    let category = CATEGORIES[zipf(random, CATEGORIES.len()) - 1];
    let words = [name.clone(), format!("{} {category}", tags.join(" ")), description.clone()];

    let amount = Amount::from(u128::from(sellers::price(number)));
    let (endpoint, pay_to) = (format!("{}/{number}", origin.url), origin.payee.to_string());
    let (health, history) = scanned(random, scans, Live { amount, pay_to: pay_to.clone() }, now);
    let listing = Listing {
        template: None,
        id: ResourceId::new(now),
        version: 1,
        provider: Some(provider),
        is_verified: (number % ORIGINS).is_multiple_of(4),
        state: State::Listed,
        name,
        description: Some(description),
        category,
        tags,
        documentation_url: None,
        has_details: false,
        key: keccak256(&endpoint),
        endpoint,
        method: "POST".into(),
        origin: origin.url.clone(),
        price: Some(Price { amount, currency: currency.clone() }),
        payout_address: Some(pay_to),
        created_at: now,
        health,
    };
    let history = History { challenge: Some(sellers::challenge(number, origin.payee)), ..history };
    Edit { listing, history, words: Some(words), details: None }
}

/// To about the most that a description may have.
fn lengthen(number: usize, Edit { listing, words, .. }: &mut Edit) {
    let random = &mut StdRng::seed_from_u64(number as u64 + (1 << 32));
    let more = String::from_iter((0..400).map(|_| format!(" {}", word(zipf(random, VOCABULARY)))));
    let indexed = words.iter_mut().map(|[.., description]| description);
    listing.description.iter_mut().chain(indexed).for_each(|it| it.push_str(&more));
}

/// Returns the directory to start the server in.
pub(super) async fn store(
    paths: &Paths,
    server: Server,
    is_skewed: bool,
    sellers: &Sellers,
    count: usize,
    scans: Scans,
) -> Result<TempDir> {
    let (data, token) = (TempDir::new_in(&paths.scratch)?, TokenSpec::usdg());
    let store = server.store(paths, data.path()).await?;
    let currency = Currency {
        name: "USDG".into(),
        network: Network::evm(Setup::usdg().chain_id()),
        asset: abi_core::Account::from(token.address).into(),
        decimals: token.decimals,
    };
    let mut providers = Vec::new();
    for index in 0..ORIGINS {
        let mut member = Member::new(format!("Seller {index}"), SystemClock.now());
        member.issue_key(&*store).await?;
        providers.push(member.id);
    }
    let writes = stream::iter(0..count).map(async |number| {
        let provider = providers[if is_skewed { 0 } else { number % ORIGINS }];
        let mut edit = listing(number, sellers.origin(number), provider, &currency, scans);
        if is_skewed {
            lengthen(number, &mut edit);
        }
        ensure!(store.put_listing(&edit).await? == Commit::Applied);
        Ok(())
    });
    writes.buffer_unordered(1024).try_collect::<()>().await?;
    Ok(data)
}
