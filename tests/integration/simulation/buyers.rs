//! Buyers of calls through the gateway, whose seller is slow and sometimes fails.

use std::sync::Arc;

use abi_chain::evm::LocalKey;
use abi_core::{
    Transport, async_trait,
    transport::{Exchange, TransportError},
};
use abi_devnet::{Devnet, test_key};
use abi_x402::{
    gateway::{CallRequest, Gateway, Seller, Setup, Skill},
    paywall::Store,
    settlement::Status,
    wire::{IDEMPOTENCY_KEY, PAYMENT_SIGNATURE, encode_header},
};
use bytes::Bytes;
use http::{HeaderMap, Response};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{links::World, storm::Tasks, verdict::Outcome};
use crate::rig::{PRICE, Payment, SHOP, asset_of};

/// The last answer that a buyer got.
#[derive(Debug, PartialEq)]
pub(super) struct Fetched {
    status: u16,
    body: Value,
}

/// Gives another output each time, so that a second run would show.
struct Agent(Arc<World>);

#[async_trait]
impl Transport for Agent {
    async fn send(&self, exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        self.0.pause(3_000).await;
        if self.0.chance(0.2) {
            return Err(TransportError::Broken("it failed".into()));
        }
        let call: Value = serde_json::from_slice(exchange.request.body()).unwrap();
        Ok(Response::new(json!([call["input"], self.0.below(1 << 50)]).to_string().into()))
    }
}

pub(super) fn setup(world: &Arc<World>, devnet: &Devnet, store: Arc<dyn Store>) -> Setup {
    let skills = vec![Skill { name: "work".into(), price: PRICE.into(), description: None }];
    let endpoint = Some("http://agent.example/".into());
    let seller = Seller { id: 1, ticker: "ONE".into(), treasury: SHOP, endpoint, skills };
    let mut setup =
        Setup::new(asset_of(devnet), vec![seller], store, Arc::new(Agent(world.clone())));
    setup.config.key = Some(Arc::new(LocalKey::from_bytes(test_key(6)).unwrap()));
    setup
}

/// One request, as the HTTP route makes it. `None` if it was told to come again.
pub(super) fn fetch(
    gateway: Gateway,
    payment: &Payment,
    tasks: Tasks<'_>,
) -> impl Future<Output = Option<Fetched>> + use<> {
    let (nonce, header) =
        (payment.transfer.nonce.to_string(), encode_header(&payment.v2()["paymentPayload"]));
    let headers = HeaderMap::from_iter([
        (PAYMENT_SIGNATURE, header),
        (IDEMPOTENCY_KEY, nonce.parse().unwrap()),
    ]);
    let (opened, call) = oneshot::channel::<abi_x402::gateway::Call>();
    // It outlives a hang-up, but not a crash.
    let completing = tokio::spawn(async { Some(call.await.ok()?.complete().await) });
    tasks.push(completing.abort_handle());
    async move {
        let body = json!({ "input": nonce }).to_string();
        let request = CallRequest {
            agent: "one",
            skill: Some("work"),
            body: body.as_bytes(),
            headers: &headers,
            origin: "",
        };
        let answer = match gateway.open(request, || Ok(())).await {
            Ok(call) => opened.send(call).ok().map(|()| completing)?.await.ok()??.deliver().await,
            Err(answer) => answer,
        };
        let (status, body) =
            (answer.status.as_u16(), serde_json::from_slice(&answer.body).unwrap());
        (!answer.headers.contains_key("retry-after")).then_some(Fetched { status, body })
    }
}

/// `again` is what a buyer whose money has moved got when it asked once more, in the calm.
pub(super) fn judge(payment: &Payment, outcome: &Outcome, first: &Fetched, again: Option<Fetched>) {
    let context = format!("{outcome:?}, {first:?}, {again:?}");
    if let Some(again) = again {
        let nonce = payment.transfer.nonce.to_string();
        assert!(
            again.status == 200 && again.body["output"][0] == nonce,
            "charged, with no output; {context}"
        );
        assert!(
            first.status != 200 || first.body["output"] == again.body["output"],
            "another output; {context}"
        );
        assert_ne!(first.status, 502, "told that it was not charged; {context}");
    } else if first.status == 200 {
        assert_eq!(outcome.status, Some(Status::Reversed), "an output was not paid for; {context}");
    }
}
