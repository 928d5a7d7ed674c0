//! What the clients of `/api/v1` share.

use std::sync::Arc;

use abi_core::transport::Exchange;
use http::{HeaderValue, Method, Request, header::AUTHORIZATION, request::Builder};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Client, Error, exchange, json_exchange, read};

/// A server, and perhaps an `anmk_` key.
#[derive(Clone)]
pub(super) struct Market {
    pub(super) client: Client,
    key: Option<Arc<str>>,
}

impl Market {
    pub(super) fn new(client: &Client, key: Option<&str>) -> Self {
        Self { client: client.clone(), key: key.map(|key| key.trim().into()) }
    }

    /// The fields of `query` that are not null are its parameters.
    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T, Error> {
        let fields =
            serde_json::to_value(query).map_err(|error| Error::NotJson(error.to_string()))?;
        let given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        let query: Vec<_> = given.map(|(name, value)| (name.as_str(), text(value))).collect();
        let request = exchange(
            self.signed(Request::get(self.client.url_under("/api/v1", path, &query)))?,
            Default::default(),
        )?;
        read(&self.client.transport.send(request).await?)
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        read(&self.client.transport.send(self.request(method, path, body)?).await?)
    }

    pub(super) fn request(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<Exchange, Error> {
        json_exchange(
            self.signed(Request::builder().method(method).uri(self.client.url_under(
                "/api/v1",
                path,
                &[],
            )))?,
            body,
        )
    }

    fn signed(&self, request: Builder) -> Result<Builder, Error> {
        let Some(key) = &self.key else { return Ok(request) };
        let mut value =
            HeaderValue::try_from(format!("Bearer {key}")).map_err(|_| Error::ApiKey)?;
        value.set_sensitive(true);
        Ok(request.header(AUTHORIZATION, value))
    }
}
