//! Calls an `abi` server, and pays it or any other x402 seller. It needs the feature `client`.
//!
//! ```no_run
//! use abi_chain::evm::LocalKey;
//! use abi_core::Network;
//! use abi_http::client::{Allowance, Client, Wallet};
//!
//! # async fn run(key: LocalKey, usdg: abi_core::Address) -> Result<(), Box<dyn std::error::Error>> {
//! let (per_call, budget) = (500_000.into(), 10_000_000.into());
//! let wallet = Wallet::new(key, [Allowance { network: Network::evm(46630), asset: usdg, per_call, budget }]);
//! let client = Client::new("http://127.0.0.1:8787")?;
//! let (seller, bought) = client.ask(&wallet, "Audit my Solidity vault", None).await?;
//! println!("{} says {}", seller.ticker, bought.output);
//! # Ok(())
//! # }
//! ```

mod catalog;
mod error;
mod events;
mod jobs;
mod market;
mod offer;
mod payer;
mod reads;
mod wallet;

use std::{collections::HashMap, sync::Arc, time::Duration};

use abi_agents::{
    ask::Question,
    report::{Addr, Candidate, Hash, Usdg},
};
use abi_core::{Address, Amount, Transport, transport::Exchange};
use bytes::Bytes;
use http::{Request, Response, Uri, header::CONTENT_TYPE};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

pub use self::{
    catalog::Catalog,
    error::Error,
    events::{Event, Events},
    jobs::Jobs,
    reads::{Kept, Signers},
    wallet::{Allowance, Wallet},
};
use crate::HttpTransport;

/// Longer than an agent may work and a payment may take.
const TIMEOUT: Duration = Duration::from_secs(110);
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// One server's `/v1` routes. Clones are cheap.
#[derive(Clone)]
pub struct Client {
    base: Arc<str>,
    transport: Arc<dyn Transport>,
    /// Who was chosen for each request in plain words, while a payment for it may be out.
    chosen: Arc<Mutex<HashMap<(Address, String), Candidate>>>,
}

/// A call that was paid for.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bought {
    /// The agent's JSON.
    pub output: Box<RawValue>,
    /// Whether the demo responder made it.
    pub demo: bool,
    /// What was paid.
    pub payment: Paid,
}

/// A payment, as the gateway reports it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Paid {
    /// The transaction, which may hold others too.
    pub tx: Hash,
    /// How much.
    pub amount: Usdg,
    /// From whom.
    pub payer: Addr,
}

impl Client {
    /// `url` is what comes before `/v1`.
    pub fn new(url: &str) -> Result<Self, Error> {
        let base = url.trim().trim_end_matches('/');
        let is_http =
            |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
        let base = Some(base).filter(|base| base.parse().is_ok_and(is_http)).ok_or(Error::Url)?;
        Ok(Self {
            base: base.into(),
            transport: Arc::new(HttpTransport::new()),
            chosen: Arc::default(),
        })
    }

    /// Sends what is free through this transport. A [`Wallet`] has its own.
    #[must_use]
    pub fn through(self, transport: Arc<dyn Transport>) -> Self {
        Self { transport, ..self }
    }

    /// Buys one call of an agent's skill, within the wallet's limits.
    pub async fn call(
        &self,
        wallet: &Wallet,
        agent: &str,
        skill: &str,
        input: &impl Serialize,
    ) -> Result<Bought, Error> {
        read(&wallet.fetch(self.ordering(agent, skill, input)?, None).await?)
    }

    /// Finds the best seller for a request in plain words, and buys one call with those words as its
    /// input. It pays no more than the price that the seller was chosen at. While that payment
    /// is unresolved, the same words go to the same seller.
    pub async fn ask(
        &self,
        wallet: &Wallet,
        request: &str,
        max_price: Option<Amount>,
    ) -> Result<(Candidate, Bought), Error> {
        let most = wallet.allowances().iter().map(|it| it.per_call).max().unwrap_or_default();
        let most = max_price.map_or(most, |max_price| max_price.min(most));
        let asked = (wallet.address(), request.to_owned());
        let earlier = self.chosen.lock().get(&asked).cloned();
        let seller = match earlier {
            Some(seller) => seller,
            None => {
                let routing = self
                    .route(Question { request, max_price: Some(most), ..Question::default() })
                    .await?;
                let best =
                    routing.candidates.into_iter().next().ok_or(Error::NoSeller(routing.reason))?;
                self.chosen.lock().entry(asked.clone()).or_insert(best).clone()
            }
        };
        let exchange = self.ordering(&seller.agent_id.to_string(), &seller.skill, &request)?;
        let response = wallet.fetch(exchange.clone(), Some(seller.price.0.min(most))).await;
        // A gateway that says that its agent failed has charged nothing.
        let is_free = response.as_ref().is_ok_and(|it| matches!(it.status().as_u16(), 502 | 504));
        if is_free || !wallet.has_unresolved(&exchange).await {
            self.chosen.lock().remove(&asked);
        }
        Ok((seller, read(&response?)?))
    }

    fn ordering(
        &self,
        agent: &str,
        skill: &str,
        input: &impl Serialize,
    ) -> Result<Exchange, Error> {
        #[derive(Serialize)]
        struct Order<'a, T> {
            skill: &'a str,
            input: &'a T,
        }
        self.posting(&["agents", agent, "call"], &Order { skill, input })
    }

    fn url(&self, path: &[&str], query: &[(&str, String)]) -> String {
        self.url_under("/v1", path, query)
    }

    fn url_under(&self, root: &str, path: &[&str], query: &[(&str, String)]) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let path =
            path.iter().map(|part| format!("/{}", utf8_percent_encode(part.trim(), ESCAPED)));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        format!(
            "{}{root}{}{}{query}",
            self.base,
            String::from_iter(path),
            if query.is_empty() { "" } else { "?" }
        )
    }

    async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &[(&str, String)],
    ) -> Result<T, Error> {
        read(
            &self
                .transport
                .send(exchange(Request::get(self.url(path, query)), Bytes::new())?)
                .await?,
        )
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, Error> {
        read(&self.transport.send(self.posting(path, body)?).await?)
    }

    fn posting(&self, path: &[&str], body: &impl Serialize) -> Result<Exchange, Error> {
        json_exchange(Request::post(self.url(path, &[])), body)
    }
}

fn to_raw(value: &impl Serialize) -> Result<Box<RawValue>, Error> {
    serde_json::value::to_raw_value(value).map_err(|error| Error::NotJson(error.to_string()))
}

fn json_exchange(
    request: http::request::Builder,
    body: &impl Serialize,
) -> Result<Exchange, Error> {
    let body = String::from(Box::<str>::from(to_raw(body)?));
    exchange(request.header(CONTENT_TYPE, "application/json"), body.into())
}

fn exchange(request: http::request::Builder, body: Bytes) -> Result<Exchange, Error> {
    let request = request.body(body).map_err(|_| Error::Url)?;
    Ok(Exchange::new(request, TIMEOUT, MAX_RESPONSE_BYTES).operator_chosen())
}

fn read<T: DeserializeOwned>(response: &Response<Bytes>) -> Result<T, Error> {
    if !response.status().is_success() {
        return Err(Error::refused(response));
    }
    abi_core::json::parse(response.body()).map_err(|error| Error::Malformed(error.to_string()))
}
