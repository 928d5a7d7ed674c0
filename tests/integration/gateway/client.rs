//! The client, and what its wallet will and will not sign.

use std::{collections::HashSet, sync::Arc, time::Duration};

use abi_agents::{CallFilter, Timeframe};
use abi_chain::evm::LocalKey;
use abi_core::{
    Amount, Transport, async_trait,
    transport::{Exchange, TransportError},
};
use abi_devnet::test_key;
use abi_http::client::{Allowance, Client, Error, Wallet};
use axum::Router;
use bytes::Bytes;
use http::{HeaderValue, Response};
use parking_lot::Mutex;
use serde_json::json;

use super::market::{BUYER, Market, listing};
use crate::{
    agents::{
        known::Known,
        world::{CENT, World},
    },
    rig::{Cashier, PRICE, Rig, Shop, Through, asset_of, pass},
};

fn client(router: &Router) -> Client {
    Client::new(" http://shop.example/ ").unwrap().through(Arc::new(Through(router.clone())))
}

/// Notes each payment that passes, and loses the replies to the first so many.
struct Wire {
    to: Through,
    lose: Mutex<usize>,
    payments: Mutex<HashSet<HeaderValue>>,
    /// Hides the challenge of version 2.
    is_v1: bool,
}

impl Wire {
    fn new(router: &Router, lose: usize, is_v1: bool) -> Arc<Self> {
        Arc::new(Self {
            to: Through(router.clone()),
            lose: lose.into(),
            payments: Mutex::default(),
            is_v1,
        })
    }
}

#[async_trait]
impl Transport for Wire {
    async fn send(&self, exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        let payment = exchange
            .request
            .headers()
            .get(if self.is_v1 { "x-payment" } else { "payment-signature" })
            .cloned();
        self.payments.lock().extend(payment.clone());
        let mut response = self.to.send(exchange).await?;
        if self.is_v1 {
            response.headers_mut().remove("payment-required");
        }
        let mut lose = self.lose.lock();
        if payment.is_some() && *lose > 0 {
            *lose -= 1;
            return Err(TransportError::Broken("lost".into()));
        }
        Ok(response)
    }
}

#[tokio::test(start_paused = true)]
async fn each_route_has_a_typed_call_that_keeps_every_digit() {
    let known = Known::play(World::new().await).await;
    let server = known.world.serve().await;
    let (client, index) = (client(&server.router), &server.index);
    assert_eq!(client.stats().await.unwrap(), index.stats().await.unwrap());
    assert_eq!(client.deployment().await.unwrap(), known.world.protocol.deployment());
    assert_eq!(client.agent(" scout").await.unwrap(), *index.agent("2").await.unwrap());
    assert_eq!(
        (client.agents().await.unwrap().len(), client.health().await.unwrap().ok),
        (3, true)
    );
    assert_eq!(client.history(5).await.unwrap(), index.history(5).await.unwrap());
    assert_eq!(
        client.prices("2", Timeframe::Week).await.unwrap(),
        index.prices("2", Timeframe::Week).await.unwrap()
    );
    assert_eq!(client.buybacks("2", 5).await.unwrap(), index.buybacks("2", 5).await.unwrap());
    assert_eq!(client.activity("2", 3).await.unwrap(), index.activity("2", 3).await.unwrap());
    assert_eq!(client.holders("2", 1).await.unwrap(), index.holders("2", 1).await.unwrap());
    assert_eq!(client.network("2", 20).await.unwrap(), index.network("2", 20).await.unwrap());
    assert_eq!(client.earnings("2", 4).await.unwrap(), index.earnings("2", 4).await.unwrap());
    assert_eq!(client.payers("2", 9, 2).await.unwrap(), index.payers("2", 9, 2).await.unwrap());
    assert_eq!(client.skills().await.unwrap(), index.skills("http://shop.example").await.unwrap());
    let filter =
        CallFilter { agent: Some("2"), payer: Some(crate::rig::account(5)), cursor: Some(9) };
    assert_eq!(client.calls(filter, 3).await.unwrap(), index.calls(filter, 3).await.unwrap());
    assert_eq!(client.grants(None, 5).await.unwrap(), index.grants(None, 5).await.unwrap());
    assert_eq!(client.wanted().await.unwrap(), index.wanted().await.unwrap());
    assert_eq!(client.arenas().await.unwrap()[0], client.arena(1).await.unwrap());
    assert_eq!(client.leaderboard(1).await.unwrap(), index.leaderboard(1).await.unwrap());
    let kept = client.keep_blob(&[1, 2]).await.unwrap();
    assert_eq!(client.blob::<[u8; 2]>(kept.hash.0).await, Ok([1, 2]));
    let refusal = client.agent("../stats").await.unwrap_err();
    assert!(matches!(refusal, Error::Refused { code, .. } if code == "not_found"));
}

#[tokio::test(start_paused = true)]
async fn a_wallet_keeps_to_its_limits_and_counts_what_it_signs_whatever_the_answer() {
    let market = Market::new().await;
    let (client, cents) = (client(&market.server.router), |cents: u128| Amount::from(cents * CENT));
    let refusal = client.call(&market.wallet(4, 100), "one", "read", &()).await.unwrap_err();
    assert_eq!(refusal, Error::TooDear { price: cents(5), limit: cents(4) });
    let other = Allowance { asset: crate::rig::SHOP, ..market.wallet(9, 9).allowances().remove(0) };
    let stranger = Wallet::new(LocalKey::from_bytes(test_key(BUYER)).unwrap(), [other]);
    let stranger =
        stranger.through(Wire::new(&market.server.router, 0, false), Arc::new(market.world.clock));
    assert_eq!(client.call(&stranger, "one", "read", &()).await.unwrap_err(), Error::NoAsset);

    let wallet = market.wallet(5, 17);
    assert!(matches!(
        client.call(&wallet, "one", "read", &"fail").await,
        Err(Error::Refused { .. })
    ));
    let inputs = [1, 2, 3];
    let outcomes = futures_util::future::join_all(
        inputs.iter().map(|it| client.call(&wallet, "one", "read", it)),
    )
    .await;
    let refusals: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    assert_eq!(
        (refusals, market.spent().await),
        (vec![Error::OverBudget { price: cents(5), left: cents(2) }], 10)
    );
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_payment_is_unresolved_never_gets_a_second() {
    let market = Market::new().await;
    let (client, wire) =
        (client(&market.server.router), Wire::new(&market.server.router, 8, false));
    let wallet = market
        .wallet(5, 100)
        .through(wire.clone(), Arc::new(market.world.clock))
        .patience(Duration::from_secs(4));
    let input = json!({ "seconds": 1 });
    let call = || client.call(&wallet, "one", "read", &input);
    assert!(
        tokio::time::timeout(Duration::from_millis(500), call()).await.is_err(),
        "the caller gives up"
    );
    assert!(matches!(call().await, Err(Error::Unresolved(_))));
    *wire.lose.lock() = 2;
    assert_eq!(call().await.unwrap().output.get(), r#"{"did":"read","with":{"seconds":1}}"#);
    assert_eq!(
        (market.spent().await, wire.payments.lock().len(), market.received.lock().len()),
        (5, 1, 1)
    );
    assert_eq!(wallet.allowances()[0].budget, (95 * CENT).into());

    call().await.unwrap();
    assert_eq!(
        market.spent().await,
        10,
        "once that is resolved, the same request is a new purchase"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_or_a_proxys_error_does_not_resolve_a_payment_that_could_still_be_cashed() {
    let market = Market::new().await;
    // The seller takes the money, and what comes back says otherwise.
    let spoiled = Arc::new(Mutex::new(vec![402, 504, 402]));
    let statuses = spoiled.clone();
    let spoil = axum::middleware::map_response(move |response: axum::response::Response| {
        let status = response.status().is_success().then(|| statuses.lock().pop()).flatten();
        async move {
            status.map_or(response, |it| {
                Response::builder().status(it).body(Default::default()).unwrap()
            })
        }
    });
    let wire = Wire::new(&market.server.router.clone().layer(spoil), 0, false);
    let (client, wallet) = (
        client(&market.server.router),
        market.wallet(5, 100).through(wire.clone(), Arc::new(market.world.clock)),
    );
    for _ in 0..2 {
        assert!(matches!(client.ask(&wallet, "read", None).await, Err(Error::Refused { .. })));
        // A rival that would now rank first.
        let rival = json!({ "endpoint": "https://one.example/", "pricing": [{ "skill": "read", "price": 0.01 }] });
        market.world.web.set("https://rival.example/", 200, rival);
        let ticker = format!("R{}", spoiled.lock().len());
        market.world.launch(2, &ticker, "https://rival.example/").await;
        pass(5).await;
    }
    assert_eq!(&*client.ask(&wallet, "read", None).await.unwrap().0.ticker, "ONE");
    assert_eq!((market.spent().await, wire.payments.lock().len()), (5, 1));
}

#[tokio::test(start_paused = true)]
async fn a_wallet_pays_any_seller_in_either_version() {
    let rig = Rig::usdc().await;
    let (shop, asset) = (Shop::new(rig.paywall(Cashier::Local)), asset_of(&rig.devnet));
    for (is_v1, times) in [(true, 1), (false, 2)] {
        let wire = Wire::new(&shop.router, 1, is_v1);
        let allowance = Allowance {
            network: asset.network.clone(),
            asset: rig.devnet.token().address,
            per_call: PRICE.into(),
            budget: PRICE.into(),
        };
        let wallet = Wallet::new(LocalKey::from_bytes(test_key(BUYER)).unwrap(), [allowance])
            .through(wire.clone(), Arc::new(rig.clock));
        let request =
            http::Request::get("http://shop.example/shop/goods").body(Bytes::new()).unwrap();
        let response = wallet
            .fetch(Exchange::new(request, Duration::from_secs(60), 1 << 20), None)
            .await
            .unwrap();
        assert_eq!(
            (response.body(), wire.payments.lock().len()),
            (&format!("goods for {}", wallet.address()).into(), 1)
        );
        rig.assert_paid(times).await;
    }
}

#[tokio::test(start_paused = true)]
async fn ask_pays_the_best_seller_that_takes_calls() {
    let world = World::new().await;
    world.launch(2, "BARE", &world.publish(listing(None))).await;
    let market = Market::on(world).await;
    let (client, wallet) = (client(&market.server.router), market.wallet(100, 100));
    let (seller, bought) = client.ask(&wallet, "Writing, please", None).await.unwrap();
    assert_eq!(
        (&*seller.ticker, seller.rank, bought.output.get()),
        ("ONE", 1, r#"{"did":"write","with":"Writing, please"}"#)
    );
    for (request, most) in [("sing", 100), ("write", 4)] {
        assert!(matches!(
            client.ask(&wallet, request, Some((most * CENT).into())).await,
            Err(Error::NoSeller(_))
        ));
    }
    pass(10).await;
    assert_eq!(market.spent().await, 5);
}

#[tokio::test]
async fn the_stream_connects_again_and_misses_nothing() {
    let market = Market::new().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, router) = (listener.local_addr().unwrap(), market.server.router.clone());
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving =
        tokio::spawn(abi_http::serve(listener, router.clone(), async { drop(stopped.await) }));
    let mut events = Client::new(&format!("http://{address}")).unwrap().events(None);
    assert_eq!(events.next().await.unwrap().name, "ready");
    market.world.pay(6, &market.agent, 1).await;
    let first = events.next().await.unwrap();

    drop(stop);
    serving.await.unwrap();
    market.world.pay(6, &market.agent, 2).await;
    market.server.catch_up().await;
    let listener = tokio::net::TcpListener::bind(address).await.unwrap();
    tokio::spawn(abi_http::serve(listener, router, std::future::pending()));
    assert_eq!(events.next().await.unwrap().name, "ready");
    let second = events.next().await.unwrap();
    let call: abi_agents::report::Call = serde_json::from_str(&second.data).unwrap();
    assert_eq!((second.id, call.amount.0), (first.id + 1, (2 * CENT).into()));
}
