//! Calls a router as a client would.

use std::net::SocketAddr;

use abi_core::{
    Transport, async_trait,
    transport::{Exchange, TransportError},
};
use abi_x402::wire::decode_header;
use axum::{Router, body::Body, extract::ConnectInfo};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response};
use http_body_util::BodyExt;
use serde_json::Value;
use tower::ServiceExt;

#[derive(Debug, Clone)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    /// Null unless the body is JSON.
    pub(crate) json: Value,
}

impl From<Response<Bytes>> for Reply {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        let (text, json) = (String::from_utf8_lossy(&body).into(), serde_json::from_slice(&body));
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            text,
            json: json.unwrap_or_default(),
        }
    }
}

impl Reply {
    /// `ok`, or the code of whatever went wrong, in any of the shapes that a reply can have.
    pub(crate) fn outcome(&self) -> &str {
        let code =
            ["error", "errorReason", "invalidReason"].iter().find_map(|k| self.json[k].as_str());
        let is_good =
            self.status == 200 && self.json["success"] != false && self.json["isValid"] != false;
        assert_eq!(is_good, code.is_none(), "{self:?}");
        code.unwrap_or("ok")
    }

    pub(crate) fn transaction(&self) -> &str {
        self.json["transaction"].as_str().unwrap()
    }

    /// A header that holds base64 of JSON.
    pub(crate) fn decoded(&self, name: &str) -> Value {
        decode_header(&self.headers[name]).unwrap()
    }
}

/// A request in the making. It can be sent any number of times.
#[derive(Clone)]
pub(crate) struct Call {
    router: Router,
    request: Request<Bytes>,
}

impl Call {
    pub(crate) fn get(router: &Router, path: &str) -> Self {
        let request = Request::get(path).header("host", "shop.example").body(Bytes::new()).unwrap();
        Self { router: router.clone(), request }
    }

    pub(crate) fn post(router: &Router, path: &str, body: impl ToString) -> Self {
        Self::get(router, path).method(Method::POST).body(body)
    }

    pub(crate) fn method(mut self, method: Method) -> Self {
        *self.request.method_mut() = method;
        self
    }

    pub(crate) fn body(mut self, body: impl ToString) -> Self {
        *self.request.body_mut() = body.to_string().into();
        self
    }

    pub(crate) fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.request.headers_mut().insert(name, value.as_ref().try_into().unwrap());
        self
    }

    pub(crate) fn peer(mut self, ip: &str) -> Self {
        self.request.extensions_mut().insert(ConnectInfo(SocketAddr::new(ip.parse().unwrap(), 1)));
        self
    }

    /// The response, with its body unread.
    pub(crate) async fn begin(self) -> Response<Body> {
        self.router.oneshot(self.request.map(Body::from)).await.unwrap()
    }

    /// Sends it now, whether or not anyone waits. Aborting the handle is hanging up.
    pub(crate) fn spawn(&self) -> tokio::task::JoinHandle<Reply> {
        tokio::spawn(self.clone().into_future())
    }
}

impl IntoFuture for Call {
    type Output = Reply;
    type IntoFuture = futures_util::future::BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { collect(self.begin().await).await.into() })
    }
}

pub(crate) async fn collect(response: Response<Body>) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    Response::from_parts(head, body.collect().await.unwrap().to_bytes())
}

/// Sends them all at once.
pub(crate) async fn together(calls: impl IntoIterator<Item = Call>) -> Vec<Reply> {
    futures_util::future::join_all(calls.into_iter().map(IntoFuture::into_future)).await
}

pub(crate) fn count(replies: &[Reply], outcome: &str) -> usize {
    replies.iter().filter(|reply| reply.outcome() == outcome).count()
}

/// The fields of `value` at those pointers.
pub(crate) fn pick<const N: usize>(value: &Value, pointers: [&str; N]) -> Value {
    pointers.map(|pointer| value.pointer(pointer).cloned().unwrap_or_default()).into()
}

/// A router, as what a remote paywall calls.
pub(crate) struct Through(pub(crate) Router);

#[async_trait]
impl Transport for Through {
    async fn send(&self, exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        Ok(collect(Call { router: self.0.clone(), request: exchange.request }.begin().await).await)
    }
}
