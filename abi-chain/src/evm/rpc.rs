//! A JSON-RPC client that fails over between URLs, and never shows one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use abi_core::chain::ChainError;
use abi_core::transport::{Exchange, TransportError};
use abi_core::{Clock, Timestamp, Transport};
use alloy_primitives::{Address, U64};
use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderValue, Method, Uri, header::CONTENT_TYPE};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use super::ConnectError;
use super::node_error::NodeError;
use super::reply::{self, ErrorObject, Unread};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The receipt of someone else's transaction may hold a block's worth of logs.
const MAX_RESPONSE_BYTES: usize = 32 * 1024 * 1024;

/// Once every URL has failed, a call is tried again after each of these.
const BACKOFF: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(200)];

/// Longer than any chain's block time.
const STANDSTILL: Duration = Duration::from_secs(15);

const MAX_ERROR_CHARS: usize = 200;

/// A part of a URL that is at least this long may be a key.
const MIN_SECRET_CHARS: usize = 6;

pub(super) const NO_PARAMS: [(); 0] = [];

/// The first parameter of `eth_call` and `eth_estimateGas`.
#[derive(Serialize)]
pub(super) struct CallRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) to: Option<Address>,
    pub(super) data: alloy_primitives::Bytes,
}

pub(super) struct Rpc {
    endpoints: Vec<Endpoint>,
    /// The endpoint to try first.
    current: AtomicUsize,
    /// The highest head that was seen, and since when the current endpoint has shown none higher.
    head: Mutex<(u64, Timestamp)>,
    clock: Arc<dyn Clock>,
    pub(super) chain_id: u64,
}

impl Rpc {
    /// Checks the chain id of every URL that answers. The others are checked before their first use.
    pub(super) async fn connect(
        urls: &[String],
        chain_id: Option<u64>,
        transport: &Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConnectError> {
        let endpoints = (1..)
            .zip(urls)
            .map(|(position, url)| Endpoint::new(position, url.trim(), transport.clone()))
            .collect::<Result<Vec<_>, _>>()?;

        let mut pauses = BACKOFF.into_iter();
        let (answers, first) = loop {
            let answers = join_all(endpoints.iter().map(Endpoint::chain_id)).await;
            if let Some(&first) = answers.iter().flatten().next() {
                break (answers, first);
            }
            let Some(pause) = pauses.next() else {
                let faults: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
                return Err(ChainError::Node(faults.join("; ")).into());
            };
            clock.sleep(pause).await;
        };

        let expected = chain_id.unwrap_or(first);
        let current = answers.iter().position(Result::is_ok).unwrap_or_default().into();
        for (Endpoint { position, checked, .. }, answer) in endpoints.iter().zip(answers) {
            match answer {
                Ok(found) if found == expected => checked.store(true, Relaxed),
                Ok(found) => {
                    return Err(ConnectError::WrongChain { position: *position, expected, found });
                }
                Err(fault) => tracing::warn!(fault, "an RPC node is down; starting without it"),
            }
        }
        Ok(Self {
            endpoints,
            current,
            head: Mutex::new((0, clock.now())),
            clock,
            chain_id: expected,
        })
    }

    /// The index of the URL that is tried first.
    pub(super) fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// Leaves that URL for the next, unless it has been left. It answers, but perhaps to no purpose.
    pub(super) fn move_on(&self, from: usize, fault: &str) {
        let next = (from + 1) % self.endpoints.len();
        if next != from && self.current.compare_exchange(from, next, Relaxed, Relaxed).is_ok() {
            tracing::info!(fault, "switched to RPC URL {}", next + 1);
        }
    }

    /// Notes the head that a node has shown. One whose head stands still may have lost its peers.
    pub(super) fn saw_head(&self, height: u64) {
        let (now, mut head) = (self.clock.now(), self.head.lock());
        if height > head.0 {
            *head = (height, now);
        } else if now.since(head.1) >= STANDSTILL {
            head.1 = now;
            self.move_on(self.current(), "its head stands still");
        }
    }

    /// Makes a call that has no reason to be refused.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, ChainError> {
        self.ask(method, params, |_| false).await?.map_err(|error| ChainError::Node(error.text))
    }

    /// Makes a call to which some errors are answers. Any other is a fault, and is tried again.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
        is_answer: fn(&NodeError) -> bool,
    ) -> Result<Result<T, NodeError>, ChainError> {
        self.send(Request::new(method, params).map_err(ChainError::Node)?, is_answer).await
    }

    /// Like [`Rpc::ask`], for any body.
    pub(super) async fn send<T>(
        &self,
        request: Request<'_, T>,
        is_answer: fn(&NodeError) -> bool,
    ) -> Result<Result<T, NodeError>, ChainError> {
        let (first, count) = (self.current.load(Relaxed), self.endpoints.len());
        let mut fault = String::new();
        for attempt in 0..count + BACKOFF.len() {
            if let Some(retry) = attempt.checked_sub(count) {
                self.clock.sleep(BACKOFF[retry]).await;
            }
            let index = (first + attempt) % count;
            let endpoint = &self.endpoints[index];
            match endpoint.post_on_chain(self.chain_id, &request).await {
                Err(text) => fault = text,
                Ok(Err(error)) if !is_answer(&error) => fault = error.text,
                Ok(answer) => {
                    if index != first && self.current.swap(index, Relaxed) != index {
                        tracing::warn!(fault, "switched to RPC URL {}", endpoint.position);
                    }
                    return Ok(answer);
                }
            }
        }
        Err(ChainError::Node(format!("{}: {fault}", request.method)))
    }
}

/// A body to post, and how to read the reply.
pub(super) struct Request<'a, T> {
    pub(super) method: &'a str,
    pub(super) body: Bytes,
    pub(super) timeout: Duration,
    pub(super) read: fn(&[u8]) -> Result<T, Unread>,
}

impl<'a, T: DeserializeOwned> Request<'a, T> {
    fn new(method: &'a str, params: impl Serialize) -> Result<Self, String> {
        let mut body =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":"#).into_bytes();
        serde_json::to_writer(&mut body, &params).map_err(|error| error.to_string())?;
        body.push(b'}');
        Ok(Self { method, body: body.into(), timeout: TIMEOUT, read: reply::result })
    }
}

/// A node's result or error; or, as text that is safe to show, why there is neither.
type Attempt<T> = Result<Result<T, NodeError>, String>;

struct Endpoint {
    position: usize,
    uri: Uri,
    /// The URL and its parts, longest first.
    secrets: Vec<String>,
    /// Whether it is known to serve the right chain.
    checked: AtomicBool,
    transport: Arc<dyn Transport>,
}

impl Endpoint {
    fn new(
        position: usize,
        url: &str,
        transport: Arc<dyn Transport>,
    ) -> Result<Self, ConnectError> {
        let is_http = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let uri = url.parse().ok().filter(is_http).ok_or(ConnectError::Url(position))?;
        let parts = url.split(['/', '?', '&', '=', ':', '@', '#']);
        let parts = parts.chain(uri.host().unwrap_or_default().split('.'));
        let parts = parts.filter(|part| part.len() >= MIN_SECRET_CHARS);
        let mut secrets: Vec<_> = parts.chain([url]).map(str::to_owned).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Ok(Self { position, uri, secrets, checked: false.into(), transport })
    }

    async fn chain_id(&self) -> Result<u64, String> {
        let id: U64 = self
            .post(&Request::new("eth_chainId", NO_PARAMS)?)
            .await?
            .map_err(|error| error.text)?;
        Ok(id.to())
    }

    async fn post_on_chain<T>(&self, expected: u64, request: &Request<'_, T>) -> Attempt<T> {
        if !self.checked.load(Relaxed) {
            let found = self.chain_id().await?;
            if found != expected {
                return Err(self.describe(&format!("it serves chain {found}, not {expected}")));
            }
            self.checked.store(true, Relaxed);
        }
        self.post(request).await
    }

    async fn post<T>(&self, request: &Request<'_, T>) -> Attempt<T> {
        let mut post = http::Request::new(request.body.clone());
        *post.method_mut() = Method::POST;
        *post.uri_mut() = self.uri.clone();
        post.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let exchange = Exchange::new(post, request.timeout, MAX_RESPONSE_BYTES).operator_chosen();
        let response = match self.transport.send(exchange).await {
            Ok(response) => response,
            Err(error @ (TransportError::TooLarge(_) | TransportError::Timeout)) => {
                return Ok(Err(NodeError::overrun(self.describe(&error.to_string()))));
            }
            Err(error) => return Err(self.describe(&error.to_string())),
        };

        let status = response.status();
        match (request.read)(response.body()) {
            Err(Unread::Refused(ErrorObject { code, message })) => {
                Ok(Err(NodeError::new(status, code, &message, self.describe(&message))))
            }
            _ if !status.is_success() => Err(self.describe(&format!("HTTP {status}"))),
            Err(Unread::Malformed(error)) => {
                Err(self.describe(&format!("unreadable reply: {error}")))
            }
            Ok(result) => Ok(Ok(result)),
        }
    }

    /// Makes text from outside safe to show: short, on one line, and with no part of the URL.
    fn describe(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, part| text.replace(part, "…"));
        let text: String = text.chars().filter(|c| !c.is_control()).take(MAX_ERROR_CHARS).collect();
        format!("RPC URL {}: {text}", self.position)
    }
}
