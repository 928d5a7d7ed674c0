//! Gets the output of one call from its seller.

use std::{sync::Arc, time::Duration};

use abi_core::{
    Address, B256, Key,
    transport::{Exchange, TransportError},
};
use bytes::Bytes;
use http::{Request, StatusCode, header::CONTENT_TYPE};
use serde_json::{json, value::RawValue};
use tokio::sync::Semaphore;

use super::{Attempt, Envelope, Forwarded, Gateway, VERSION, header};
use crate::{
    paywall::{Answer, problem, retry_after},
    wire::to_json,
};

/// How long a call waits for one of its seller's places.
pub(super) const PLACE_WAIT: Duration = Duration::from_secs(2);

/// Who answers.
pub(super) enum Responder {
    Endpoint(Arc<str>, Arc<dyn Key>),
    Demo,
}

/// The output, or the answer that says why there is none.
type Outcome = Result<String, Answer>;

impl Gateway {
    /// Also returns the attempt, unless the seller was never asked.
    pub(super) async fn forward(
        &self,
        responder: &Responder,
        call: &Forwarded,
        nonce: B256,
    ) -> (Outcome, Option<Attempt>) {
        let (clock, config) = (&self.0.paywall.clock, &self.0.config);
        let attempt = |latency, is_demo| {
            Some(Attempt {
                agent: call.agent_id,
                skill: call.skill.as_str().into(),
                latency,
                is_demo,
            })
        };
        let Responder::Endpoint(url, key) = responder else {
            let note = "This agent has no endpoint, so the demo responder answered for it.";
            let output = format!(
                r#"{{"note":"{note}","skill":{},"input":{}}}"#,
                json!(call.skill),
                call.input
            );
            return (Ok(output), attempt(Some(Duration::ZERO), true));
        };
        let places = self.places(call.agent_id);
        let Some(Ok(_place)) = clock.timeout(PLACE_WAIT, places.acquire()).await else {
            return (Err(unavailable("this agent has too many calls in progress")), None);
        };
        let request = match self.sign(url, &**key, call, nonce).await {
            Ok(request) => request,
            Err(cause) => {
                tracing::error!(call.agent_id, cause, "could not sign a call");
                return (Err(unavailable("the gateway could not sign the call")), None);
            }
        };
        let mut exchange = Exchange::new(request, config.timeout, config.max_output_bytes);
        exchange.operator_chosen = self.0.directory.is_operators();
        let began = clock.now();
        let reply = clock.timeout(config.timeout, self.0.transport.send(exchange)).await;
        let output = output_of(reply.unwrap_or(Err(TransportError::Timeout)));
        let latency = output.is_ok().then(|| clock.now().since(began));
        (output, attempt(latency, false))
    }

    fn places(&self, agent: u32) -> Arc<Semaphore> {
        let mut places = self.0.places.lock();
        if places.len() == places.capacity() {
            places.retain(|_, places| Arc::strong_count(places) > 1);
        }
        let fresh = || Semaphore::new(usize::from(self.0.config.calls_per_agent.get())).into();
        places.entry(agent).or_insert_with(fresh).clone()
    }

    async fn sign(
        &self,
        url: &str,
        key: &dyn Key,
        call: &Forwarded,
        nonce: B256,
    ) -> Result<Request<Bytes>, String> {
        let (body, call_id) = (to_json(call), call_id(call.payer, nonce));
        let (chain_id, timestamp) = (self.0.chain_id, self.0.paywall.clock.now().seconds());
        let envelope =
            Envelope { chain_id, call_id: &call_id, timestamp, call, body: body.as_bytes() };
        let signature =
            key.sign_hash(envelope.signing_hash()).await.map_err(|it| it.to_string())?;
        // A URL that does not parse reaches nobody, which is its seller's failure.
        Request::post(url.parse::<http::Uri>().unwrap_or_default())
            .header(CONTENT_TYPE, "application/json")
            .header(header::VERSION, VERSION)
            .header(header::CHAIN_ID, chain_id)
            .header(header::TIMESTAMP, timestamp)
            .header(header::CALL_ID, call_id)
            .header(header::SIGNATURE, signature.normalized_s().to_string())
            .body(body.into())
            .map_err(|error| error.to_string())
    }
}

fn call_id(payer: Address, nonce: B256) -> String {
    format!("{payer:#x}:{nonce}")
}

pub(super) fn unavailable(message: &str) -> Answer {
    retry_after(
        problem(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message),
        Duration::from_secs(1),
    )
}

/// Nothing that a failed seller said is passed on: it was not paid for, and may not be the seller's.
fn output_of(reply: Result<http::Response<Bytes>, TransportError>) -> Outcome {
    let failed = |what: &str| {
        problem(
            StatusCode::BAD_GATEWAY,
            "agent_failed",
            &format!("the agent {what}; nothing was charged"),
        )
    };
    match reply {
        Ok(reply) if reply.status().is_success() => {
            let output = serde_json::from_slice::<&RawValue>(reply.body());
            output.map(|json| json.get().to_owned()).map_err(|_| failed("did not answer with JSON"))
        }
        Ok(reply) => Err(failed(&format!("answered HTTP {}", reply.status().as_u16()))),
        Err(TransportError::TooLarge(limit)) => Err(failed(&format!("sent over {limit} bytes"))),
        Err(TransportError::Timeout) => {
            let message = "the agent did not answer in time; nothing was charged";
            Err(problem(StatusCode::GATEWAY_TIMEOUT, "agent_timeout", message))
        }
        Err(_) => Err(failed("could not be reached")),
    }
}
