//! A gateway, and one seller behind its own guard, whose input tells it how to behave.

use std::sync::Arc;

use abi_chain::evm::LocalKey;
use abi_core::{Clock, Network};
use abi_devnet::{protocol::Agent, test_key};
use abi_http::{
    SellerLayer,
    client::{Allowance, Wallet},
};
use abi_x402::{gateway::Forwarded, wire::encode_header};
use axum::{
    Extension, Router, extract::Request, http::StatusCode, middleware::map_request, routing::post,
};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    agents::world::{CENT, GATEWAY_KEY, Server, World},
    rig::{Call, Payment, account, pass},
};

pub(super) const CALL: &str = "/v1/agents/one/call";
pub(super) const BUYER: usize = 5;

pub(super) struct Market {
    pub(super) world: World,
    pub(super) server: Server,
    pub(super) agent: Agent,
    /// The seller's endpoint, and each request that has reached it.
    pub(super) seller: Router,
    pub(super) received: Arc<Mutex<Vec<http::Request<Bytes>>>>,
}

async fn work(Extension(call): Extension<Forwarded>) -> (StatusCode, String) {
    let input: Value = call.input.get().parse().unwrap();
    pass(input["seconds"].as_u64().unwrap_or_default()).await;
    match input.as_str() {
        Some("fail") => (StatusCode::INTERNAL_SERVER_ERROR, r#"{"half":"done"}"#.into()),
        Some("redirect") => (StatusCode::FOUND, "{}".into()),
        Some("babble") => (StatusCode::OK, "<html>".into()),
        Some("nothing") => (StatusCode::OK, String::new()),
        Some("flood") => (StatusCode::OK, json!("x".repeat(1 << 20)).to_string()),
        _ => (StatusCode::OK, format!(r#" {{"did":"{}","with":{}}} "#, call.skill, call.input)),
    }
}

pub(super) fn listing(endpoint: Option<&str>) -> Value {
    let pricing = [("read", 0.05), ("write", 0.05)]
        .map(|(skill, price)| json!({ "skill": skill, "price": price }));
    json!({ "endpoint": endpoint, "pricing": pricing })
}

impl Market {
    pub(super) async fn new() -> Self {
        Self::on(World::new().await).await
    }

    /// ONE sells `read` and `write`, both at 0.05.
    pub(super) async fn on(world: World) -> Self {
        let agent =
            world.launch(1, "ONE", &world.publish(listing(Some("https://one.example/")))).await;
        let received = Arc::<Mutex<Vec<_>>>::default();
        let log = received.clone();
        let note = move |request: Request| {
            let log = log.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
                log.lock().push(http::Request::from_parts(head.clone(), body.clone()));
                Request::from_parts(head, body.into())
            }
        };
        let guard =
            SellerLayer::new(46630, agent.id, [account(GATEWAY_KEY)]).clock(Arc::new(world.clock));
        let seller = Router::new().route("/", post(work)).layer(guard).layer(map_request(note));
        world.web.mount("one.example", seller.clone());
        Self { server: world.serve().await, world, agent, seller, received }
    }

    pub(super) fn order(&self, skill: &str, input: Value) -> Call {
        Call::post(&self.server.router, CALL, json!({ "skill": skill, "input": input }))
    }

    /// The header that takes up the terms of `read` or `write`, as a stock client would.
    pub(super) async fn payment(&self, payer: usize) -> http::HeaderValue {
        let challenge = self.order("read", Value::Null).await.decoded("payment-required");
        let payment = Payment::new(&self.world.devnet, payer, self.world.clock.now());
        let payment =
            payment.with(|it| (it.to, it.amount) = (self.agent.treasury.into(), (5 * CENT).into()));
        encode_header(&payment.accepting(&challenge["accepts"][0]))
    }

    pub(super) async fn paid(&self, skill: &str, input: Value) -> Call {
        self.order(skill, input).header("payment-signature", self.payment(BUYER).await)
    }

    /// In cents, as the chain has it.
    pub(super) async fn spent(&self) -> u128 {
        (10u128.pow(12) - self.world.devnet.balance(account(BUYER)).await.unwrap()) / CENT
    }

    pub(super) fn wallet(&self, per_call_cents: u128, budget_cents: u128) -> Wallet {
        let (per_call, budget) = ((per_call_cents * CENT).into(), (budget_cents * CENT).into());
        let allowance = Allowance {
            network: Network::evm(46630),
            asset: self.world.devnet.token().address,
            per_call,
            budget,
        };
        let wallet = Wallet::new(LocalKey::from_bytes(test_key(BUYER)).unwrap(), [allowance]);
        wallet.through(
            Arc::new(crate::rig::Through(self.server.router.clone())),
            Arc::new(self.world.clock),
        )
    }
}
