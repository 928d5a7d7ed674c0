//! What crosses between a buyer and a seller.

use std::time::Duration;

use abi_core::{B256, digest, json, transport::TransportError};
use abi_x402::wire::{PAYMENT_SIGNATURE, X_PAYMENT, decode_header};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, header::CONTENT_TYPE};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use url::Url;

use super::Router;
use crate::{Error, listing::Listing, report::SellerResponse, request::Call};

const TO_SELLER: [&str; 5] =
    ["accept", "accept-language", "content-type", "idempotency-key", "x-request-id"];
const TO_BUYER: [&str; 10] = [
    "cache-control",
    "content-encoding",
    "content-language",
    "content-type",
    "etag",
    "last-modified",
    "payment-response",
    "retry-after",
    "x-payment-response",
    "x-request-id",
];
const MAX_HEADER_BYTES: usize = 16 * 1024;
const MAX_ANSWER_BYTES: usize = 4 << 20;
const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 60_000;

/// A request that is ready for its seller.
pub(super) struct Outbound {
    request: Request<Bytes>,
    pub(super) timeout: Duration,
}

fn header(field: &'static str, value: &str) -> Result<HeaderValue, Error> {
    let value = HeaderValue::try_from(value.trim()).ok().filter(|it| it.len() <= MAX_HEADER_BYTES);
    value.ok_or_else(|| Error::bad(field, "a header's value is one line of up to 16 KiB"))
}

/// A GET has no body, so an object's fields become its query.
fn with_query(endpoint: &str, body: Option<&RawValue>) -> Result<String, Error> {
    let wrong =
        || Error::bad("body", "for this method, give an object of strings, numbers and booleans");
    let fields: Option<serde_json::Map<_, _>> =
        json::parse(body.map_or("null", RawValue::get).as_bytes()).map_err(|_| wrong())?;
    let mut url = Url::parse(endpoint).map_err(|_| Error::UnsafeEndpoint)?;
    for (name, value) in fields.into_iter().flatten() {
        let text = match value {
            Value::String(text) => text,
            Value::Number(_) | Value::Bool(_) => value.to_string(),
            _ => return Err(wrong()),
        };
        url.query_pairs_mut().append_pair(&name, &text);
    }
    Ok(url.into())
}

impl Outbound {
    pub(super) fn new(listing: &Listing, call: &Call) -> Result<Self, Error> {
        let timeout_ms = Some(call.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS))
            .filter(|it| (1..=MAX_TIMEOUT_MS).contains(it));
        let timeout = Duration::from_millis(
            timeout_ms
                .ok_or_else(|| Error::bad("timeout_ms", format!("give 1 to {MAX_TIMEOUT_MS}")))?,
        );
        let (body, has_body) = (call.body.as_deref(), !matches!(&*listing.method, "GET" | "HEAD"));
        let url =
            if has_body { listing.endpoint.clone() } else { with_query(&listing.endpoint, body)? };
        let request = Request::builder().method(&*listing.method).uri(url).body(Bytes::new());
        let mut request = request.map_err(|_| Error::bad("body", "it makes too long a URL"))?;

        let headers = request.headers_mut();
        for (name, value) in call.headers.iter().flatten() {
            if let Some(allowed) =
                TO_SELLER.into_iter().find(|it| it.eq_ignore_ascii_case(name.trim()))
            {
                headers.insert(allowed, header("headers", value)?);
            }
        }
        if let Some(payment) = &call.seller_payment {
            let mut payment = header("seller_payment", payment)?;
            payment.set_sensitive(true);
            let is_v1 = decode_header::<Value>(&payment).is_ok_and(|it| it["x402Version"] == 1);
            headers.insert(if is_v1 { X_PAYMENT } else { PAYMENT_SIGNATURE }, payment);
        }
        if let Some(body) = body.filter(|_| has_body) {
            let kind =
                headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
            let is_json = kind.to_str().is_ok_and(|it| it.to_ascii_lowercase().contains("json"));
            let text = serde_json::from_str::<String>(body.get()).ok().filter(|_| !is_json);
            *request.body_mut() = text.unwrap_or_else(|| body.get().to_owned()).into();
        }
        Ok(Self { request, timeout })
    }

    pub(super) fn fingerprint(&self) -> B256 {
        let (url, headers) = (
            self.request.uri().to_string(),
            self.request.headers().values().map(HeaderValue::as_bytes),
        );
        digest([url.as_bytes(), self.request.body()].into_iter().chain(headers))
    }
}

impl Router {
    /// Nothing is decompressed, and no redirect is followed.
    pub(super) async fn forward(
        &self,
        Outbound { request, timeout }: Outbound,
    ) -> Result<(Response<Bytes>, SellerResponse), Error> {
        let began = self.catalog.now();
        let answer = self.catalog.send(request, timeout, MAX_ANSWER_BYTES).await.map_err(
            |error| match error {
                TransportError::Forbidden => Error::UnsafeEndpoint,
                TransportError::TooLarge(bytes) => Error::ResponseTooLarge(bytes),
                _ => Error::UpstreamUnreachable,
            },
        )?;
        let headers = TO_BUYER.into_iter().filter_map(|name| {
            Some((name.into(), answer.headers().get(name)?.to_str().ok()?.into()))
        });
        let (body, encoding) =
            match (json::parse::<Box<RawValue>>(answer.body()), str::from_utf8(answer.body())) {
                (Ok(json), _) => (Ok(json), "json"),
                // In JSON, a control character takes six bytes.
                (_, Ok(text)) if text.bytes().all(|it| it >= b' ' || it.is_ascii_whitespace()) => {
                    (to_raw_value(text), "text")
                }
                _ => (to_raw_value(&BASE64_STANDARD.encode(answer.body())), "base64"),
            };
        let response = SellerResponse {
            status: answer.status().as_u16(),
            headers: headers.collect(),
            body: body.unwrap_or_default(),
            body_encoding: encoding.into(),
            latency_ms: self.catalog.now().since(began).as_millis().try_into().unwrap_or(u64::MAX),
        };
        Ok((answer, response))
    }
}

impl SellerResponse {
    pub(super) fn without_body(self) -> Self {
        Self { body: Box::default(), body_encoding: "json".into(), ..self }
    }
}
