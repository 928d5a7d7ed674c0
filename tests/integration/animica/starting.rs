//! Which chain the lane takes, and what is served without it.

use std::sync::Arc;

use abi_chain::animica::{AnmChain, AnmConfig, ConnectError, Identity};
use abi_core::{
    B256, Transport, async_trait,
    transport::{Exchange, TransportError},
};
use bytes::Bytes;
use serde_json::json;

use super::market::*;
use crate::{catalog, jobs};

const KEY: &str = "a-secret-key";

/// The URL `http://N.invalid` leads to the Nth of them, and any other nowhere.
struct Hosts(Vec<Endpoint>);

#[async_trait]
impl Transport for Hosts {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let url = exchange.request.uri().to_string();
        match self.0.get(url["http://".len()..][..1].parse::<usize>().unwrap()) {
            Some(endpoint) => endpoint.send(exchange).await,
            None => Err(TransportError::Connect(format!("no route to {url}"))),
        }
    }
}

fn serving(identity: Identity) -> Endpoint {
    Endpoint::new(&AnmNode::of(identity, TestClock::new()))
}

async fn start(
    hosts: &[usize],
    nodes: Vec<Endpoint>,
    set: impl FnOnce(&mut AnmConfig),
) -> Result<Identity, ConnectError> {
    let mut config = AnmConfig::default();
    config.rpc_urls = hosts.iter().map(|it| format!("http://{it}.invalid/{KEY}/rpc")).collect();
    set(&mut config);
    assert!(!format!("{config:?}").contains(KEY));
    let chain = AnmChain::connect(config, Arc::new(Hosts(nodes)), Arc::new(TestClock::new())).await;
    let shown = format!("{chain:?} {:?}", chain.as_ref().map_err(ToString::to_string));
    assert!(!shown.contains(KEY) && !shown.contains(".invalid"), "{shown}");
    chain.map(|it| it.identity())
}

#[tokio::test(start_paused = true)]
async fn a_node_of_another_chain_is_refused_and_its_url_is_never_shown() {
    let is_wrong = |started| matches!(started, Err(ConnectError::WrongChain { .. }));
    let (devnet, other) = (|| serving(DEVNET), B256::repeat_byte(2));
    assert_eq!(start(&[0], vec![devnet()], |_| {}).await, Ok(DEVNET));
    assert!(is_wrong(start(&[0], vec![devnet()], |it| it.chain_id = Some(1)).await));
    assert!(is_wrong(start(&[0], vec![devnet()], |it| it.genesis_hash = Some(other)).await));

    assert_eq!(start(&[0], vec![serving(Identity::MAINNET)], |_| {}).await, Ok(Identity::MAINNET));
    assert!(is_wrong(start(&[0], vec![serving(Identity { chain_id: 1, ..DEVNET })], |_| {}).await));

    let mut forked = devnet();
    forked.fork_id += 1;
    assert_eq!(start(&[0], vec![forked], |_| {}).await, Err(ConnectError::ForkId));

    let stranger = serving(Identity { genesis_hash: other, ..DEVNET });
    assert!(is_wrong(start(&[0, 1], vec![devnet(), stranger], |_| {}).await));
    assert_eq!(start(&[9, 0], vec![devnet()], |_| {}).await, Ok(DEVNET));
    assert!(matches!(start(&[9], vec![], |_| {}).await, Err(ConnectError::Chain(_))));
    assert_eq!(start(&[0], vec![], |it| it.confirmations = 0).await, Err(ConnectError::Depths));
}

#[tokio::test(start_paused = true)]
async fn without_the_lane_a_listing_is_found_and_not_bought_and_a_job_is_refused() {
    let market = catalog::market::Market::new().await;
    let listed = market.post("resources", listing()).await;
    assert_eq!(market.names("resources?asset=ANM").await, ["Goods"]);
    let id = &listed.json["resource_id"];
    for wanted in [json!({ "resource_id": id }), json!({ "capability": "goods", "asset": "ANM" })] {
        let reply = market.post("route/quote", wanted).await;
        assert_eq!(reply.refusal(), (404, "no_match"));
        assert!(reply.text.contains("takes no payments in ANM"), "{reply:?}");
    }

    let market = jobs::market::Market::new().await;
    let reply = market.buyer.post("jobs", jobs::market::offer(json!({ "currency": "ANM" }))).await;
    assert_eq!(reply.refusal(), (400, "unsupported_currency"));
    assert!(reply.text.contains("has connected no other currency"), "{reply:?}");
}

#[tokio::test(start_paused = true)]
async fn the_facilitator_neither_lists_nor_takes_anm() {
    let market = Market::with_a_shop().await;
    let supported = market.get("/v1/x402/supported").await;
    assert!(supported.text.contains("eip155") && !supported.text.contains("animica"));

    let ((_, [seller, _]), terms) = (market.quote().await, &anm_challenge(COST)["accepts"][0]);
    let payment = json!({ "x402Version": 2, "accepted": terms, "payload": seller.payload() });
    let body = json!({ "x402Version": 2, "paymentPayload": payment, "paymentRequirements": terms });
    for path in ["/v1/x402/verify", "/v1/x402/settle"] {
        assert_eq!(
            Call::post(&market.router, path, &body).await.outcome(),
            "invalid_payment_requirements"
        );
    }
    market.run().await;
    assert_eq!((market.spent(), market.node.received().len()), (0, 0));
}

/// The other tests prove nothing unless the model has these.
#[tokio::test(start_paused = true)]
async fn the_model_has_the_traps_of_a_node() {
    let market = Market::with_a_shop().await;
    let (node, (_, [seller, fee])) = (&market.node, market.quote().await);
    assert!([&seller, &seller, &seller.twin(0)].iter().all(|it| node.submit(it)));
    node.mine(1);
    assert_eq!(market.takings(), (2 * COST, 0));

    node.grant(anm_account(1), COST + GAS);
    let [seller, fee] = [seller, fee].map(|it| it.with(1, |_| {}));
    assert!(node.submit(&fee) && node.submit(&seller));
    node.mine(1);
    assert_eq!(market.takings(), (3 * COST, 0));
    assert!(!node.submit(&seller));
}

#[tokio::test(start_paused = true)]
async fn on_the_main_network_a_miners_receipts_prove_nothing() {
    for (identity, is_hearsay, starts) in
        [(DEVNET, true, true), (Identity::MAINNET, false, true), (Identity::MAINNET, true, false)]
    {
        let mut node = serving(identity);
        node.is_hearsay = is_hearsay;
        let chain_id = identity.chain_id;
        let started = start(&[0], vec![node], |config| config.chain_id = Some(chain_id)).await;
        assert_eq!(started.is_ok(), starts, "{started:?}");
    }
}
