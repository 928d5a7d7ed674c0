//! A catalog, and a web of sellers that lives in the test.

use std::{collections::HashMap, num::NonZeroU64, ops::Deref, sync::Arc};

use abi_core::{
    Address, Chain, Transport, async_trait,
    transport::{Exchange, TransportError},
};
use axum::{Router, routing::any};
use bytes::Bytes;
use http::{Method, Request, Response};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub(super) use crate::rig::{catalog::*, *};

/// Half a percent of [`PRICE`].
pub(crate) const FEE: u128 = 50;
pub(crate) const SCAN_SECONDS: u64 = 301;
pub(crate) const STRANGER: Address = Address::repeat_byte(0x66);

/// Hosts by name. Any other cannot be reached.
#[derive(Default)]
pub(crate) struct Web {
    hosts: Mutex<HashMap<String, Router>>,
    pub(crate) requests: Mutex<Vec<Request<Bytes>>>,
}

impl Web {
    pub(crate) fn host(&self, name: &str, router: Router) {
        self.hosts.lock().insert(name.into(), router);
    }
}

#[async_trait]
impl Transport for Web {
    async fn send(&self, mut exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        assert!(!exchange.operator_chosen, "a stranger's URL must pass the guard");
        self.requests.lock().push(exchange.request.clone());
        let host = exchange.request.uri().host().unwrap().to_owned();
        let router = self.hosts.lock().get(&host).cloned();
        exchange.request.headers_mut().insert("host", host.parse().unwrap());
        let most = exchange.max_response_bytes;
        let response = Through(router.ok_or(TransportError::Connect("refused".into()))?)
            .send(exchange)
            .await?;
        if response.body().len() > most {
            Err(TransportError::TooLarge(most))
        } else {
            Ok(response)
        }
    }
}

pub(crate) struct Market {
    pub(crate) rig: Rig,
    pub(crate) web: Arc<Web>,
}

impl Deref for Market {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

/// Every block is final at once.
pub(crate) fn plan() -> Plan {
    Plan { evm: |config| config.final_confirmations = Some(NonZeroU64::MIN), ..Plan::usdc() }
}

/// A submission of that URL at [`PRICE`] for [`SHOP`], with `more` on top.
pub(crate) fn submission(url: &str, more: Value) -> Value {
    let mut body = json!({
        "name": "Goods", "category": "data", "endpoint_url": url, "price": "0.01", "asset": "USDC",
        "payout_address": SHOP, "provider_name": "Seller",
    });
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

/// A listing, and its provider's key.
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) provider: String,
    pub(crate) key: String,
    pub(crate) json: Value,
}

impl Call {
    pub(crate) fn by(self, key: &str) -> Self {
        self.header("authorization", format!("Bearer {key}"))
    }
}

impl Reply {
    pub(crate) fn refusal(&self) -> (u16, &str) {
        (self.status, self.outcome())
    }
}

impl Market {
    pub(crate) async fn new() -> Self {
        Self::by(plan()).await
    }

    pub(crate) async fn by(plan: Plan) -> Self {
        let web = Arc::<Web>::default();
        Self { rig: Plan { sellers: Some(web.clone()), ..plan }.start().await, web }
    }

    pub(crate) fn host(&self, name: &str, router: Router) {
        self.web.host(name, router);
    }

    pub(crate) fn unplug(&self, name: &str) {
        self.web.hosts.lock().remove(name);
    }

    /// A seller who answers every request with its challenge.
    pub(crate) fn stall(&self, amount: u128, pay_to: Address) -> Router {
        let challenge = challenge(&self.devnet, amount, pay_to);
        Router::new().fallback(any(async move || unpaid(&challenge)))
    }

    pub(crate) fn read(&self, path: &str) -> Call {
        self.get(&format!("/api/v1/{path}"))
    }

    pub(crate) fn post(&self, path: &str, body: impl ToString) -> Call {
        self.read(path).method(Method::POST).body(body)
    }

    pub(crate) fn edit(&self, listed: &Listed, changes: Value) -> Call {
        self.read(&format!("resources/{}", listed.id))
            .method(Method::PATCH)
            .body(changes)
            .by(&listed.key)
    }

    pub(crate) async fn list(&self, url: &str, more: Value) -> Listed {
        let Reply { status, json, .. } = self.post("resources", submission(url, more)).await;
        assert_eq!(status, 201, "{json}");
        let [id, provider, key] =
            ["resource_id", "provider_id", "api_key"].map(|it| json[it].as_str().unwrap().into());
        Listed { id, provider, key, json }
    }

    /// Lists a stall at [`PRICE`] on `shop.example`.
    pub(crate) async fn open(&self) -> Listed {
        self.host("shop.example", self.stall(PRICE, SHOP));
        self.list("https://shop.example/shop/goods", json!({})).await
    }

    pub(crate) async fn resource(&self, listed: &Listed) -> Value {
        self.read(&format!("resources/{}", listed.id)).await.json
    }

    pub(crate) async fn names(&self, path: &str) -> Vec<String> {
        let reply = self.read(path).await;
        assert_eq!(reply.outcome(), "ok", "{path}");
        reply.json["resources"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().into())
            .collect()
    }

    pub(crate) async fn quote(&self) -> Value {
        let reply = self.post("route/quote", json!({ "capability": "goods" })).await;
        assert_eq!(reply.outcome(), "ok");
        reply.json
    }

    pub(crate) fn legs(&self, quote: &Value, key: usize) -> [Payment; 2] {
        ["seller", "fee"].map(|name| self.payment(key).leg(quote, name))
    }

    pub(crate) fn purchase(&self, quote: &Value, legs: &[Payment; 2]) -> Call {
        self.post("purchase", order(quote, legs))
    }

    pub(crate) async fn intent(&self, quote: &Value) -> Value {
        self.read(&format!("purchase/{}", quote["intent_id"].as_str().unwrap())).await.json
    }

    /// Asserts what the seller and the marketplace hold on the chain, and that the audit is clean.
    pub(crate) async fn assert_held(&self, seller: u128, fees: u128) {
        let balances = (
            self.devnet.balance(SHOP).await.unwrap(),
            self.devnet.balance(account(FEES)).await.unwrap(),
        );
        assert_eq!(balances, (seller, fees));
        let chains = [Arc::new(connect(&self.devnet, self.clock).await) as Arc<dyn Chain>];
        assert_eq!(
            abi_x402::settlement::audit(&*self.store, &chains).await.unwrap().discrepancies,
            []
        );
    }

    /// Waits until the stats show that many atomic units for sellers and in fees.
    pub(crate) async fn until_counted(&self, seller: u128, fees: u128) {
        let fields = ["/volumes/0/seller_volume_atomic", "/volumes/0/fee_volume_atomic"];
        let wanted = json!([seller.to_string(), fees.to_string()]);
        until("the stats agree", async || pick(&self.read("stats").await.json, fields) == wanted)
            .await;
    }
}
