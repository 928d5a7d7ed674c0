//! A tower layer that puts a price on a route.

mod capture;
mod service;

use std::{sync::Arc, time::Duration};

use abi_core::{Account, Amount, Network, ProofId};
use abi_x402::{
    paywall::{Paywall, Price, Terms},
    wire::Resource,
};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::Request;
use ipnet::IpNet;

pub use self::service::Paywalled;
pub(crate) use self::service::whole;
use crate::proxies::Proxies;

const MIB: usize = 1024 * 1024;

/// Runs the service inside it once for each payment, and charges if it answers below 400.
///
/// ```
/// use abi_http::{Payment, PaywallLayer};
/// use abi_x402::paywall::{Paywall, Price};
/// use axum::{Extension, Router, routing::get};
///
/// fn routes(paywall: &Paywall, price: Price) -> Router {
///     let greet = async |Extension(paid): Extension<Payment>| format!("Hello, {}", paid.payer);
///     Router::new().route("/hello", get(greet).route_layer(PaywallLayer::new(paywall, price)))
/// }
/// ```
#[derive(Clone)]
#[must_use]
pub struct PaywallLayer {
    paywall: Paywall,
    pricings: Vec<Arc<dyn Pricing>>,
    /// Lacks the URL and the prices, which each request fills in.
    terms: Terms,
    public_url: Option<String>,
    proxies: Proxies,
    max_request_bytes: usize,
    max_answer_bytes: usize,
}

/// A [`Price`], or a function that works one out from the request or turns the request away.
pub trait Pricing: Send + Sync + 'static {
    /// The price of this request. A buyer sends it twice, so the price must not vary between them.
    fn price(&self, request: &Request<Bytes>) -> Result<Price, Box<Response>>;
}

impl Pricing for Price {
    fn price(&self, _: &Request<Bytes>) -> Result<Price, Box<Response>> {
        Ok(self.clone())
    }
}

impl<F, E> Pricing for F
where
    F: Fn(&Request<Bytes>) -> Result<Price, E> + Send + Sync + 'static,
    E: IntoResponse,
{
    fn price(&self, request: &Request<Bytes>) -> Result<Price, Box<Response>> {
        self(request).map_err(|refusal| Box::new(refusal.into_response()))
    }
}

/// What pays for a request. The handler finds it among the request's extensions.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Payment {
    /// Who pays.
    pub payer: Account,
    /// How much, in atomic units.
    pub amount: Amount,
    /// In which token.
    pub asset: Account,
    /// On which network.
    pub network: Network,
    /// The same on every retry, and for no other payment.
    pub id: ProofId,
}

impl PaywallLayer {
    /// Sells each request at this price.
    pub fn new(paywall: &Paywall, price: impl Pricing) -> Self {
        Self {
            paywall: paywall.clone(),
            pricings: vec![Arc::new(price)],
            terms: Terms::new(Resource::default(), Vec::new()),
            public_url: None,
            proxies: Proxies::default(),
            max_request_bytes: 2 * MIB,
            max_answer_bytes: MIB,
        }
    }

    /// Offers another way to pay, such as another token or network.
    pub fn or(mut self, price: impl Pricing) -> Self {
        self.pricings.push(Arc::new(price));
        self
    }

    /// Tells buyers what this is.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.terms.resource.description = Some(description.into());
        self
    }

    /// Tells buyers the media type of the answer.
    pub fn mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.terms.resource.mime_type = Some(mime_type.into());
        self
    }

    /// Settles before the handler runs, for work that cannot be undone. Any answer is then paid for.
    pub fn settle_first(mut self) -> Self {
        self.terms.settle_first = true;
        self
    }

    /// Sets how long the handler may take to begin its response. Default 60 s.
    pub fn work_time(mut self, limit: Duration) -> Self {
        self.terms.work_time = limit;
        self
    }

    /// Names the service as buyers reach it, such as `https://api.example`. The default is the
    /// request's own `Host`.
    pub fn public_url(self, url: &str) -> Self {
        Self { public_url: Some(url.trim().trim_end_matches('/').to_owned()), ..self }
    }

    /// Believes the `X-Forwarded-Proto` and `X-Forwarded-Host` of peers in these ranges.
    pub fn trusted_proxies(self, ranges: impl IntoIterator<Item = IpNet>) -> Self {
        Self { proxies: Proxies::new(ranges), ..self }
    }

    /// Sets the largest request body. Default 2 MiB.
    pub fn max_request_bytes(self, max_request_bytes: usize) -> Self {
        Self { max_request_bytes, ..self }
    }

    /// Sets the largest response body that is kept for a retry. Default 1 MiB.
    pub fn max_answer_bytes(self, max_answer_bytes: usize) -> Self {
        Self { max_answer_bytes, ..self }
    }
}

impl<S> tower::Layer<S> for PaywallLayer {
    type Service = Paywalled<S>;

    fn layer(&self, inner: S) -> Paywalled<S> {
        Paywalled { inner, layer: Arc::new(self.clone()) }
    }
}
