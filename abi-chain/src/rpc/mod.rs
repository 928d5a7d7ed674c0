//! A JSON-RPC client that fails over between URLs, and never shows one.

mod node_error;
pub(crate) mod reply;

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use abi_core::chain::ChainError;
use abi_core::transport::{Exchange, TransportError};
use abi_core::{Clock, Timestamp, Transport};
use bytes::Bytes;
use futures_util::future::join_all;
use http::{HeaderValue, Method, Uri, header::CONTENT_TYPE};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::node_error::NodeError;
use self::reply::{ErrorObject, Unread};

const TIMEOUT: Duration = Duration::from_secs(5);

/// The receipt of someone else's transaction may hold a block's worth of logs.
const MAX_RESPONSE_BYTES: usize = 32 * 1024 * 1024;

/// Once every URL has failed, a call is tried again after each of these.
const BACKOFF: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(200)];

const MAX_ERROR_CHARS: usize = 200;

/// A part of a URL that is at least this long may be a key.
const MIN_SECRET_CHARS: usize = 6;

pub(crate) const NO_PARAMS: [(); 0] = [];

/// What tells one chain from another of its kind.
pub(crate) trait Identity: Copy + PartialEq + Display + DeserializeOwned {
    /// The call that gives it.
    const METHOD: &str;
    /// Longer than any block of such a chain takes.
    const STANDSTILL: Duration;
}

/// Why there is no client. A URL is named by its position, counted from 1.
pub(crate) enum Unconnected<I> {
    Url(usize),
    WrongChain { position: usize, expected: I, found: I },
    Silent(ChainError),
}

pub(crate) struct Rpc<I> {
    endpoints: Vec<Endpoint>,
    /// The endpoint to try first.
    current: AtomicUsize,
    /// The highest head that was seen, and since when the current endpoint has shown none higher.
    head: Mutex<(u64, Timestamp)>,
    clock: Arc<dyn Clock>,
    pub(crate) chain: I,
}

impl<I: Identity> Rpc<I> {
    /// Checks the chain of every URL that answers. The others are checked before their first use.
    pub(crate) async fn connect(
        urls: &[String],
        chain: Option<I>,
        transport: &Arc<dyn Transport>,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, Unconnected<I>> {
        let endpoints = (1..)
            .zip(urls)
            .map(|(position, url)| {
                Endpoint::new(position, url.trim(), transport.clone())
                    .ok_or(Unconnected::Url(position))
            })
            .collect::<Result<Vec<_>, _>>()?;

        let mut pauses = BACKOFF.into_iter();
        let (answers, first) = loop {
            let answers = join_all(endpoints.iter().map(Endpoint::chain::<I>)).await;
            if let Some(&first) = answers.iter().flatten().next() {
                break (answers, first);
            }
            let Some(pause) = pauses.next() else {
                let faults: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
                return Err(Unconnected::Silent(ChainError::Node(faults.join("; "))));
            };
            clock.sleep(pause).await;
        };

        let expected = chain.unwrap_or(first);
        let current = answers.iter().position(Result::is_ok).unwrap_or_default().into();
        for (Endpoint { position, checked, .. }, answer) in endpoints.iter().zip(answers) {
            match answer {
                Ok(found) if found == expected => checked.store(true, Relaxed),
                Ok(found) => {
                    return Err(Unconnected::WrongChain { position: *position, expected, found });
                }
                Err(fault) => tracing::warn!(fault, "an RPC node is down; starting without it"),
            }
        }
        Ok(Self { endpoints, current, head: Mutex::new((0, clock.now())), clock, chain: expected })
    }

    /// The index of the URL that is tried first.
    pub(crate) fn current(&self) -> usize {
        self.current.load(Relaxed)
    }

    /// Leaves that URL for the next, unless it has been left. It answers, but perhaps to no purpose.
    pub(crate) fn move_on(&self, from: usize, fault: &str) {
        let next = (from + 1) % self.endpoints.len();
        if next != from && self.current.compare_exchange(from, next, Relaxed, Relaxed).is_ok() {
            tracing::info!(fault, "switched to RPC URL {}", next + 1);
        }
    }

    /// Notes the head that a node has shown. One whose head stands still may have lost its peers.
    pub(crate) fn saw_head(&self, height: u64) {
        let (now, mut head) = (self.clock.now(), self.head.lock());
        if height > head.0 {
            *head = (height, now);
        } else if now.since(head.1) >= I::STANDSTILL {
            head.1 = now;
            self.move_on(self.current(), "its head stands still");
        }
    }

    /// Makes a call that has no reason to be refused.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T, ChainError> {
        self.ask(method, params, |_| false).await?.map_err(|error| ChainError::Node(error.text))
    }

    /// Makes a call to which some errors are answers. Any other is a fault, and is tried again.
    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
        is_answer: fn(&NodeError) -> bool,
    ) -> Result<Result<T, NodeError>, ChainError> {
        self.send(Request::new(method, params).map_err(ChainError::Node)?, is_answer).await
    }

    /// Like [`Rpc::ask`], for any body.
    pub(crate) async fn send<T>(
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
            match endpoint.post_on_chain(self.chain, &request).await {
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
pub(crate) struct Request<'a, T> {
    pub(crate) method: &'a str,
    pub(crate) body: Bytes,
    pub(crate) timeout: Duration,
    pub(crate) read: fn(&[u8]) -> Result<T, Unread>,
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
    fn new(position: usize, url: &str, transport: Arc<dyn Transport>) -> Option<Self> {
        let is_http = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let uri = url.parse().ok().filter(is_http)?;
        let parts = url.split(['/', '?', '&', '=', ':', '@', '#']);
        let parts = parts.chain(uri.host().unwrap_or_default().split('.'));
        let parts = parts.filter(|part| part.len() >= MIN_SECRET_CHARS);
        let mut secrets: Vec<_> = parts.chain([url]).map(str::to_owned).collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Some(Self { position, uri, secrets, checked: false.into(), transport })
    }

    async fn chain<I: Identity>(&self) -> Result<I, String> {
        self.post(&Request::new(I::METHOD, NO_PARAMS)?).await?.map_err(|error| error.text)
    }

    async fn post_on_chain<T, I: Identity>(
        &self,
        expected: I,
        request: &Request<'_, T>,
    ) -> Attempt<T> {
        if !self.checked.load(Relaxed) {
            let found: I = self.chain().await?;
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
