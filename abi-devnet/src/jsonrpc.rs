//! JSON-RPC 2.0 framing, for both ends.

use std::fmt::LowerHex;
use std::time::Duration;

use abi_core::transport::{Exchange, Transport};
use alloy_primitives::U64;
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Method, StatusCode, Uri};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;

/// A JSON-RPC error object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message} (code {code})")]
pub struct RpcError {
    /// 3 for a revert; -32000 for most other refusals.
    pub code: i64,
    /// The text, which is what clients match on.
    pub message: String,
    /// For a revert, its data in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// An error with no data.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// A well-formed call that the node will not carry out.
    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(-32000, message)
    }

    pub(crate) fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(-32602, message)
    }
}

/// The result or error of one call.
pub(crate) type Outcome = Result<Value, RpcError>;

/// One call.
#[derive(Clone, Deserialize)]
pub(crate) struct Call {
    #[serde(default)]
    id: Value,
    pub(crate) method: String,
    #[serde(default)]
    pub(crate) params: Value,
}

impl Call {
    pub(crate) fn new(method: &str, params: Value) -> Self {
        Self { id: json!(1), method: method.to_owned(), params }
    }

    /// A positional parameter. One that is missing reads as null, so an `Option` makes it optional.
    pub(crate) fn param<T: DeserializeOwned>(&self, index: usize) -> Result<T, RpcError> {
        T::deserialize(&self.params[index])
            .map_err(|cause| RpcError::invalid_params(format!("invalid argument {index}: {cause}")))
    }

    pub(crate) fn reply(&self, outcome: Outcome) -> Value {
        reply(&self.id, outcome)
    }

    pub(crate) fn to_body(&self) -> Bytes {
        let params = if self.params.is_null() { &json!([]) } else { &self.params };
        json!({ "jsonrpc": "2.0", "id": self.id, "method": self.method, "params": params })
            .to_string()
            .into()
    }
}

/// A request body: one call, or a batch.
pub(crate) struct Request {
    pub(crate) calls: Vec<Call>,
    batch: bool,
}

impl Request {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, RpcError> {
        let batch = body.trim_ascii_start().starts_with(b"[");
        let parsed = if batch {
            serde_json::from_slice(body)
        } else {
            serde_json::from_slice(body).map(|one| vec![one])
        };
        match parsed {
            Ok(calls) if calls.is_empty() => Err(RpcError::new(-32600, "empty batch")),
            Ok(calls) => Ok(Self { calls, batch }),
            Err(cause) if cause.is_data() => {
                Err(RpcError::new(-32600, format!("invalid request: {cause}")))
            }
            Err(cause) => Err(RpcError::new(-32700, format!("parse error: {cause}"))),
        }
    }

    /// The response body, given one reply for each call.
    pub(crate) fn respond(&self, replies: Vec<Value>) -> Value {
        if self.batch { replies.into() } else { replies.into_iter().next().unwrap_or_default() }
    }
}

pub(crate) fn reply(id: &Value, outcome: Outcome) -> Value {
    let mut reply = json!({ "jsonrpc": "2.0", "id": id });
    match outcome {
        Ok(result) => reply["result"] = result,
        Err(error) => reply["error"] = json!(error),
    }
    reply
}

/// Reads the reply to a single call.
pub(crate) fn read_reply(body: &[u8]) -> Result<Outcome, serde_json::Error> {
    #[derive(Deserialize)]
    struct Reply {
        #[serde(default)]
        result: Value,
        error: Option<RpcError>,
    }
    let Reply { result, error } = serde_json::from_slice(body)?;
    Ok(error.map_or(Ok(result), Err))
}

/// Makes one call and waits for its result.
pub(crate) async fn call(
    transport: &dyn Transport,
    url: &str,
    call: &Call,
) -> Result<Value, Error> {
    let response = transport.send(post(url, call.to_body())?).await?;
    if !response.status().is_success() {
        return Err(Error::Status(response.status().as_u16()));
    }
    Ok(read_reply(response.body()).map_err(Error::malformed)??)
}

/// A POST to a node, with limits so loose that a test's own are met first.
pub(crate) fn post(url: &str, body: Bytes) -> Result<Exchange, Error> {
    let mut request = http::Request::new(body);
    *request.method_mut() = Method::POST;
    *request.uri_mut() = Uri::try_from(url).map_err(|_| Error::InvalidUrl)?;
    request.headers_mut().insert(CONTENT_TYPE, JSON);
    Ok(Exchange::new(request, Duration::from_secs(600), 1 << 30).operator_chosen())
}

pub(crate) fn response(status: StatusCode, body: impl Into<Bytes>) -> http::Response<Bytes> {
    let mut response = http::Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    response
}

const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A number as Ethereum's JSON-RPC writes it.
pub(crate) fn quantity(number: impl LowerHex) -> Value {
    format!("{number:#x}").into()
}

/// The inverse of [`quantity`]. A block tag or null gives `None`.
pub(crate) fn read_quantity(value: &Value) -> Option<u64> {
    U64::deserialize(value).ok().map(|number| number.to())
}
