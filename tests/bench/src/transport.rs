//! Plain HTTP for the harness's own calls to anvil.

use abi_core::transport::{Exchange, Transport, TransportError};
use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};

pub(crate) struct HttpTransport(Client<HttpConnector, Full<Bytes>>);

impl HttpTransport {
    pub(crate) fn new() -> Self {
        Self(Client::builder(TokioExecutor::new()).build_http())
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let response = async {
            let (head, body) = self.0.request(exchange.request.map(Full::new)).await?.into_parts();
            anyhow::Ok(http::Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        let response = tokio::time::timeout(exchange.timeout, response).await;
        response
            .map_err(|_| TransportError::Timeout)?
            .map_err(|error| TransportError::Broken(error.to_string()))
    }
}
