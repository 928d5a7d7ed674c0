//! Lets through only the calls that a gateway has signed.

use std::{
    collections::BTreeSet,
    sync::Arc,
    task::{Context, Poll},
};

use abi_chain::evm::recover;
use abi_core::{Address, B256, Bytes, Clock};
use abi_x402::gateway::{Envelope, Forwarded, MAX_AGE_SECONDS, VERSION, header};
use axum::{
    BoxError,
    body::Body,
    response::{IntoResponse, Response},
};
use futures_util::future::BoxFuture;
use http::{Request, StatusCode, request::Parts};
use parking_lot::Mutex;
use tower::{Layer, Service, ServiceExt};

use crate::{SystemClock, body, problem::Problem};

/// A buyer's 64 KiB, and what the gateway adds.
const MAX_BODY_BYTES: usize = 66 * 1024;
/// A call is remembered this much longer than it could pass, since another thread reads the clock too.
const SLACK_SECONDS: u64 = 10;
/// Over 7,000 calls a second.
const MAX_REMEMBERED: usize = 1_000_000;

/// Guards an agent's endpoint. It checks the gateway's signature, and with it the call's age, chain,
/// agent and body, and refuses a call that this layer or a clone of it has seen. It keeps those in
/// memory, so another process does not know them.
///
/// The handler finds the call as an `Extension<Forwarded>`, and in the body. A call that failed, or
/// that a crash cut short, may come again with the same `X-Abi-Call-Id` and a new signature.
#[derive(Clone)]
pub struct SellerLayer {
    chain_id: u64,
    agent_id: u32,
    signers: Arc<[Address]>,
    clock: Arc<dyn Clock>,
    /// The timestamp and hash of each call that is still young enough to pass.
    seen: Arc<Mutex<BTreeSet<(u64, B256)>>>,
}

impl SellerLayer {
    /// `signers` are those that the gateway lists at `GET /v1/gateway`.
    pub fn new(chain_id: u64, agent_id: u32, signers: impl IntoIterator<Item = Address>) -> Self {
        let (signers, clock) = (signers.into_iter().collect(), Arc::new(SystemClock));
        Self { chain_id, agent_id, signers, clock, seen: Arc::default() }
    }

    /// Goes by this clock and not the system's.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self { clock, ..self }
    }

    fn check(&self, request: &Parts, body: &[u8]) -> Result<Forwarded, Problem> {
        let refuse = |why: &str| Problem::new(StatusCode::FORBIDDEN, "forbidden", why);
        let text = |name: &str| {
            let value = request.headers.get(name).and_then(|value| value.to_str().ok());
            value.ok_or_else(|| {
                refuse(&format!("{name} is missing; call this agent through its gateway"))
            })
        };
        if text(header::VERSION)?.parse() != Ok(VERSION)
            || text(header::CHAIN_ID)?.parse() != Ok(self.chain_id)
        {
            return Err(refuse("the call is of another version, or for another chain"));
        }
        let now = self.clock.now().seconds();
        let timestamp = text(header::TIMESTAMP)?
            .parse()
            .ok()
            .filter(|it: &u64| it.abs_diff(now) <= MAX_AGE_SECONDS);
        let timestamp =
            timestamp.ok_or_else(|| refuse("the call is too old, or a clock is wrong"))?;
        let call: Forwarded = body::parse(body)?;
        if call.agent_id != self.agent_id {
            return Err(refuse("the call is for another agent"));
        }
        let (chain_id, call_id) = (self.chain_id, text(header::CALL_ID)?);
        let hash = Envelope { chain_id, call_id, timestamp, call: &call, body }.signing_hash();
        let signer =
            text(header::SIGNATURE)?.parse::<Bytes>().ok().and_then(|it| recover(&it, hash));
        if !signer.is_some_and(|signer| self.signers.contains(&signer)) {
            return Err(refuse("the gateway did not sign this call"));
        }

        let mut seen = self.seen.lock();
        while seen
            .first()
            .is_some_and(|(signed_at, _)| signed_at + MAX_AGE_SECONDS + SLACK_SECONDS < now)
        {
            seen.pop_first();
        }
        if seen.len() == MAX_REMEMBERED {
            return Err(Problem::unavailable("too many calls in the last minute"));
        }
        seen.insert((timestamp, hash))
            .then_some(call)
            .ok_or_else(|| refuse("this call has been made before"))
    }
}

impl<S> Layer<S> for SellerLayer {
    type Service = Guarded<S>;

    fn layer(&self, inner: S) -> Guarded<S> {
        Guarded { inner, layer: self.clone() }
    }
}

/// A service behind a [`SellerLayer`].
#[derive(Clone)]
pub struct Guarded<S> {
    inner: S,
    layer: SellerLayer,
}

impl<S, B> Service<Request<B>> for Guarded<S>
where
    S: Service<Request<Body>, Response: IntoResponse, Future: Send> + Clone + Send + 'static,
    B: http_body::Body<Data = bytes::Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    /// The inner service is waited for only once a call has passed.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (Self { inner, layer }, (mut request, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            let body = body::read(Body::new(body), MAX_BODY_BYTES).await;
            let (call, body) = match body.and_then(|body| Ok((layer.check(&request, &body)?, body)))
            {
                Ok(checked) => checked,
                Err(problem) => return Ok(problem.into_response()),
            };
            request.extensions.insert(call);
            Ok(inner.oneshot(Request::from_parts(request, body.into())).await?.into_response())
        })
    }
}
