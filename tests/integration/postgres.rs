//! What only a real PostgreSQL can show.

use std::{sync::Arc, time::Duration};

use abi_core::{B256, Leases, StoreError};
use abi_devnet::Setup;
use abi_store_sql::{Driver, Statement, Value};
use abi_x402::{
    paywall,
    settlement::{self, Store},
};
use futures_util::{StreamExt, future::join_all, stream};
use parking_lot::Mutex;
use tokio::{process::Command, time::sleep};

use crate::rig::{
    postgres::{fresh_schema, open, required_url},
    process::{Server, Site, post},
    *,
};

#[tokio::test]
#[ignore = "needs PostgreSQL: see tests/with-postgres"]
async fn it_conforms_on_an_embedders_pool_and_leaves_no_trace_there() {
    let pool = abi_store_postgres::pool(&required_url()).unwrap();
    pool.resize(1);
    let store = abi_store_postgres::open(pool.clone(), Some(&fresh_schema())).await.unwrap();
    settlement::conformance::run(&store).await;
    paywall::conformance::run(&store).await;
    abi_agents::conformance::run(&store).await;
    abi_escrow::conformance::run(&store).await;
    abi_catalog::conformance::run(&store).await;

    let asked = "SELECT current_setting('enable_seqscan'), to_regclass('settlements') IS NULL";
    let row = pool.get().await.unwrap().query_one(asked, &[]).await.unwrap();
    assert_eq!((row.get(0), row.get(1)), ("on", true));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: see tests/with-postgres"]
async fn a_read_that_fails_takes_none_of_its_group_with_it() {
    let pool = abi_store_postgres::pool(&required_url()).unwrap();
    pool.resize(1);
    let store = abi_store_postgres::open(pool, Some(&fresh_schema())).await.unwrap();
    let divide = async |divisor| {
        let query = Statement::new("SELECT 60 / $1::bigint", [vec![Value::Integer(divisor)]]);
        store.driver().read(query).await.ok().map(|sets| sets[0][0][0].clone())
    };
    let quotients = join_all([1, 0, 2, 0, 0, 3].map(divide)).await;
    let wanted = [Some(60), None, Some(30), None, None, Some(20)];
    assert_eq!(quotients, wanted.map(|it| it.map(Value::Integer)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: see tests/with-postgres"]
async fn replicas_migrate_together_and_refuse_a_newer_schema() {
    let (url, schema) = (required_url(), fresh_schema());
    let stores = join_all((0..6).map(|_| open(&url, &schema))).await;
    let racers = stores
        .iter()
        .zip(0..)
        .map(|(it, n)| it.acquire("key", B256::repeat_byte(n), Duration::from_secs(60)));
    assert_eq!(join_all(racers).await.into_iter().filter_map(Result::unwrap).count(), 1);

    let pool = abi_store_postgres::pool(&url).unwrap();
    let newer = format!("INSERT INTO {schema}.schema_versions VALUES (999)");
    pool.get().await.unwrap().batch_execute(&newer).await.unwrap();
    let refused = abi_store_postgres::open(pool, Some(&schema)).await.err();
    assert!(matches!(refused, Some(StoreError::NewerSchema { found: 999, .. })));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: see tests/with-postgres"]
async fn tls_is_verified_and_no_error_shows_the_password() {
    let url = required_url();
    let store = open(
        &format!("{}?sslmode=verify-full", url.replace("127.0.0.1", "localhost")),
        &fresh_schema(),
    )
    .await;
    assert!(store.ledger(0, 1).await.unwrap().is_empty());

    // The certificate is for the name alone.
    let with_password = url.replace('@', ":hunter2@");
    for (url, named) in [
        (format!("{with_password}?sslmode=require"), "certificate"),
        (format!("{with_password}?x=1"), "URL"),
    ] {
        let opening =
            async { abi_store_postgres::open(abi_store_postgres::pool(&url)?, None).await };
        let error = opening.await.err().unwrap().to_string();
        assert!(error.contains(named) && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: see tests/with-postgres"]
async fn a_writer_that_never_lets_go_is_thrown_out() {
    let (url, schema) = (required_url(), fresh_schema());
    let store = open(&url, &schema).await;
    let frozen = abi_store_postgres::pool(&url).unwrap().get().await.unwrap();
    let lock =
        format!("BEGIN; SELECT pg_advisory_xact_lock(hashtext('abi'), hashtext('{schema}'))");
    frozen.batch_execute(&lock).await.unwrap();
    assert!(store.acknowledge("reader", 1).await.is_err());
    assert_eq!(store.acknowledge("reader", 1).await, Ok(()));
}

/// `ABI_TEST_PAYMENTS` sets its size. It restarts the server, so nothing else may run beside it.
#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL to itself: see tests/with-postgres"]
async fn chaos_three_processes_are_killed_and_frozen_and_the_database_restarts() {
    let total: usize = std::env::var("ABI_TEST_PAYMENTS").map_or(400, |it| it.parse().unwrap());
    let site = Site::new(Setup::usdg()).await;
    assert!(site.database.contains(&required_url()));
    let mut servers = join_all((0..3).map(|_| Server::start(site.command()))).await;
    let urls = Arc::new(Mutex::new(Vec::from_iter(servers.iter().map(|it| it.url.clone()))));

    // Tries one replica after another until it has an answer that is final.
    let call = async |payment: &Payment, first: usize, key: &str| {
        for attempt in first.. {
            let url = format!("{}/v1/x402/settle", urls.lock()[attempt % 3]);
            let reply = post(url, payment.v2(), ("idempotency-key", key)).await;
            let is_open = |it: &Reply| it.status == 503 || it.outcome() == "settlement_pending";
            match reply.filter(|reply| !is_open(reply)) {
                Some(reply) => return reply.outcome().to_owned(),
                None => sleep(Duration::from_millis(200)).await,
            }
        }
        unreachable!()
    };
    let unsent = Mutex::new(0);
    let (progress, mut answered) = tokio::sync::watch::channel(0);
    let paying = stream::iter(0..total).for_each_concurrent(total.min(1600) / 16, async |number| {
        let payment = site.payment(number % 8);
        let mut outcomes =
            join_all([call(&payment, number, "one"), call(&payment, number + 1, "two")]).await;
        outcomes.sort();
        if outcomes == ["settlement_not_sent"; 2] {
            *unsent.lock() += 1;
        } else {
            assert_eq!(outcomes, ["duplicate_settlement", "ok"], "payment {number}");
        }
        progress.send_modify(|answered| *answered += 1);
    });

    let harming = async {
        for round in 1..=5 {
            answered.wait_for(|answered| *answered >= total * round / 7).await.unwrap();
            let victim = (0..3).max_by_key(|&it| servers[it].took_a_key_at()).unwrap();
            let victim = if round == 5 { (victim + 1) % 3 } else { victim };
            match round {
                2 | 4 => {
                    servers[victim].signal("STOP").await;
                    sleep(Duration::from_secs(8)).await;
                    servers[victim].signal("CONT").await;
                }
                3 => {
                    let restart = std::env::var("ABI_TEST_POSTGRES_RESTART").unwrap();
                    assert!(
                        Command::new("sh").args(["-c", &restart]).status().await.unwrap().success()
                    );
                }
                _ => {
                    servers[victim].process.kill().await.unwrap();
                    servers[victim] = Server::start(site.command()).await;
                    urls.lock()[victim] = servers[victim].url.clone();
                }
            }
        }
    };
    tokio::join!(paying, harming);

    let paid = total - unsent.into_inner();
    println!("{paid} of {total} were paid, and the rest were reported as not sent");
    assert!(paid > total / 2);
    assert_eq!(site.devnet.balance(SHOP).await.unwrap(), PRICE * paid as u128);
    assert_eq!(
        site.audit().await,
        (true, format!("{paid} proven, 0 in flight, 0 discrepancies\n"))
    );
}
