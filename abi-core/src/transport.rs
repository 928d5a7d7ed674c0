//! One outbound HTTP exchange, with a deadline and a size cap.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

/// Sends HTTP requests. Everything that leaves the process goes through one, RPC calls included.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Returns the whole response, whatever its status. Follows no redirect.
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError>;

    /// Says, without sending anything, whether a stranger's URL could be called now.
    async fn vet(&self, _url: &http::Uri) -> Result<(), TransportError> {
        Ok(())
    }
}

/// A request and its limits.
#[derive(Clone)]
#[non_exhaustive]
pub struct Exchange {
    /// The request, with an absolute URL. The URL may hold a key: keep it out of logs and errors.
    pub request: http::Request<Bytes>,
    /// The time allowed from connecting to the last byte.
    pub timeout: Duration,
    /// The largest response body that is read.
    pub max_response_bytes: usize,
    /// Whether the operator chose this URL. Any other URL may reach public addresses only.
    pub operator_chosen: bool,
}

impl Exchange {
    /// An exchange with a URL that a stranger may have supplied.
    pub fn new(
        request: http::Request<Bytes>,
        timeout: Duration,
        max_response_bytes: usize,
    ) -> Self {
        Self { request, timeout, max_response_bytes, operator_chosen: false }
    }

    /// Marks the URL as the operator's own configuration, so that it may be a private address.
    pub fn operator_chosen(self) -> Self {
        Self { operator_chosen: true, ..self }
    }
}

/// Why an exchange gave no response. No variant holds the URL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    /// The address guard refused the target. Nothing was sent.
    #[error("the URL is not http(s) on a public address; allow its range if it is your own")]
    Forbidden,
    /// No connection was made. Nothing was sent.
    #[error("could not connect: {0}")]
    Connect(String),
    /// The connection broke. The server may have acted on the request.
    #[error("the connection broke: {0}")]
    Broken(String),
    /// The deadline passed. The server may have acted on the request.
    #[error("no answer in time")]
    Timeout,
    /// The response body was over the cap.
    #[error("the response is over {0} bytes")]
    TooLarge(usize),
}
