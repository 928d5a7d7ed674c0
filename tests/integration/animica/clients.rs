//! The client that pays in ANM, while blocks come by themselves.

use std::sync::Arc;

use abi_catalog::request::Wanted;
use abi_core::Bytes;
use abi_http::client::{Client, Error, Wallet};
use abi_x402::wire::decode_header;
use axum::{Json, Router, response::IntoResponse};
use http::HeaderMap;
use serde_json::{Value, json};

use super::market::*;

impl Market {
    /// Also starts a miner.
    fn client(&self, per_call: u128, budget: u128) -> (Client, Wallet) {
        let (wire, node) = (Arc::new(Through(self.router.clone())), self.node.clone());
        tokio::spawn(async move {
            loop {
                pass(60).await;
                node.mine(1);
            }
        });
        let wallet = Wallet::animica(anm_key(0), DEVNET.network(), per_call.into(), budget.into());
        let client = Client::new("http://abi.invalid").unwrap().through(wire.clone());
        (client, wallet.through(wire, Arc::new(self.clock)))
    }
}

/// It broadcasts what it is given.
fn seller(node: AnmNode) -> Router {
    Router::new().fallback(async move |headers: HeaderMap| {
        let Some(header) = headers.get("payment-signature") else {
            return unpaid(&anm_challenge(COST));
        };
        let payment: Value = decode_header(header).unwrap();
        let raw: Bytes = payment["payload"]["rawTransaction"].as_str().unwrap().parse().unwrap();
        assert!(node.submit(&Signed::decode(&raw)));
        Json(json!({ "goods": 1 })).into_response()
    })
}

#[tokio::test(start_paused = true)]
async fn the_client_buys_and_purchases_and_its_budget_counts_the_chains_fees() {
    let market = Market::new().await;
    market.open_shop(seller(market.node.clone())).await;
    let each = COST + ROUTING_FEE + 2 * GAS;
    let (client, wallet) = market.client(COST + ROUTING_FEE, 3 * each - 1);
    let catalog = client.catalog(None);
    let wanted = Wanted { capability: Some("goods".into()), ..Wanted::default() };
    let quote = async || catalog.quote(&wanted).await.unwrap();

    let routed = catalog.buy(&wallet, &quote().await, &json!({})).await.unwrap();
    assert_eq!((routed.delivered, routed.response.body.get()), (true, r#"{"goods":1}"#));
    assert_eq!(catalog.purchase(&wallet, &quote().await).await.unwrap().status, "settled");
    let over = catalog.purchase(&wallet, &quote().await).await;
    assert!(matches!(over, Err(Error::OverBudget { .. })), "{over:?}");
    market.run().await;
    assert_eq!((market.takings(), market.spent()), ((2 * COST, 2 * ROUTING_FEE), 2 * each));
    assert_eq!(wallet.allowances()[0].budget, (each - 1).into());
    market.assert_clean().await;
}

#[tokio::test(start_paused = true)]
async fn no_call_is_routed_until_its_fee_is_paid() {
    let market = Market::with_a_shop().await;
    let (quote, [_, fee]) = market.quote().await;
    let call = json!({ "intent_id": quote["intent_id"], "fee_payment": fee.payload() });
    let (call, scans) = (market.send("route/execute", call), market.web.requests.lock().len());
    let pending = call.clone().await;
    assert!(pending.refusal() == PENDING && pending.json["status_url"].is_string());
    assert_eq!(market.web.requests.lock().len(), scans);
    market.mine(2).await;
    assert_eq!(call.await.refusal(), (402, "seller_payment_required"));
    assert_eq!(market.takings(), (0, ROUTING_FEE));
}

#[tokio::test(start_paused = true)]
async fn the_client_funds_a_job_once_and_its_budget_counts_the_chains_fee() {
    let market = Market::new().await;
    let (client, wallet) = market.client(BUDGET, 2 * (BUDGET + GAS) - 1);
    let jobs = client.jobs(Some(&market.buyer.key));
    let posted = async || jobs.job(&market.post(json!({})).await.0).await.unwrap().job;
    let job = posted().await;
    for _ in 0..2 {
        jobs.fund(&wallet, &job).await.unwrap();
        assert_eq!(market.state(&job.job_id).await, "OPEN");
    }
    let over = jobs.fund(&wallet, &posted().await).await;
    assert!(matches!(over, Err(Error::OverBudget { .. })), "{over:?}");
    assert_eq!((market.escrowed(), market.spent()), (BUDGET, BUDGET + GAS));
}

#[tokio::test(start_paused = true)]
async fn the_client_can_fund_a_job_again_after_its_deposit_has_reverted() {
    let market = Market::new().await;
    let (client, wallet) = market.client(BUDGET, WEALTH);
    let jobs = client.jobs(Some(&market.buyer.key));
    let job = jobs.job(&market.post(json!({})).await.0).await.unwrap().job;
    let reverting = async {
        pass(5).await;
        market.node.revert(&market.pooled());
    };
    let (failed, ()) = tokio::join!(jobs.fund(&wallet, &job), reverting);
    assert!(matches!(failed, Err(Error::Refused { .. })), "{failed:?}");
    jobs.fund(&wallet, &job).await.unwrap();
    assert_eq!((market.escrowed(), market.spent()), (BUDGET, BUDGET + 2 * GAS));
}
