//! A seller behind the paywall, and its buyers' requests.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use abi_http::PaywallLayer;
use abi_x402::{
    paywall::{Paywall, Price, RemoteFacilitator},
    wire::encode_header,
};
use axum::{Extension, Router, handler::Handler, routing::any};

use super::{Call, PRICE, Payment, Rig, SHOP, Through, asset_of};

/// Where a paywall's facilitator is.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Cashier {
    Local,
    Remote,
}

impl Cashier {
    pub(crate) const BOTH: [Self; 2] = [Self::Local, Self::Remote];
}

impl Rig {
    pub(crate) fn price(&self) -> Price {
        Price::atomic(PRICE.into(), &asset_of(&self.devnet), SHOP).unwrap()
    }

    /// Sells at [`PRICE`].
    pub(crate) fn paywall(&self, cashier: Cashier) -> PaywallLayer {
        PaywallLayer::new(&self.paywall_through(cashier, self.router.clone()), self.price())
    }

    /// A remote cashier reaches the facilitator through `router`.
    pub(crate) fn paywall_through(&self, cashier: Cashier, router: Router) -> Paywall {
        let (store, clock) = (self.store.clone(), Arc::new(self.clock));
        match cashier {
            Cashier::Local => Paywall::new(&self.facilitator, store),
            Cashier::Remote => {
                let url = "http://facilitator.invalid/v1/x402/";
                let remote = RemoteFacilitator::new(url, Arc::new(Through(router)), clock.clone());
                Paywall::with_cashier(remote, store, clock)
            }
        }
    }
}

pub(crate) struct Shop {
    pub(crate) router: Router,
    runs: Arc<AtomicUsize>,
}

impl Shop {
    /// Sells a text that names the payer.
    pub(crate) fn new(paywall: PaywallLayer) -> Self {
        Self::selling(paywall, async |Extension(paid): Extension<abi_http::Payment>| {
            format!("goods for {}", paid.payer)
        })
    }

    pub(crate) fn selling<T: 'static>(paywall: PaywallLayer, handler: impl Handler<T, ()>) -> Self {
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = runs.clone();
        let count = tower::util::MapRequestLayer::new(move |request| {
            counted.fetch_add(1, Relaxed);
            request
        });
        let route = any(handler.layer(count)).layer(paywall);
        Self { router: Router::new().nest("/shop", Router::new().route("/goods", route)), runs }
    }

    /// How often the handler has begun.
    pub(crate) fn runs(&self) -> usize {
        self.runs.load(Relaxed)
    }

    pub(crate) fn unpaid(&self) -> Call {
        Call::get(&self.router, "/shop/goods")
    }

    /// Fetches a challenge, and takes up its first offer as a version 2 client does.
    pub(crate) async fn buy(&self, payment: &Payment) -> Call {
        self.unpaid().header("payment-signature", self.signature(payment, None).await)
    }

    pub(crate) async fn signature(
        &self,
        payment: &Payment,
        identifier: Option<&str>,
    ) -> http::HeaderValue {
        let challenge = self.unpaid().await.decoded("payment-required");
        let mut payload = payment.accepting(&challenge["accepts"][0]);
        payload["extensions"] = challenge["extensions"].clone();
        if let Some(identifier) = identifier {
            payload["extensions"]["payment-identifier"]["info"]["id"] = identifier.into();
        }
        encode_header(&payload)
    }

    pub(crate) fn buy_v1(&self, payment: &Payment) -> Call {
        self.unpaid().header("x-payment", encode_header(&payment.v1()["paymentPayload"]))
    }
}

/// What [`Shop::new`] answers to that test key.
pub(crate) fn goods(key: usize) -> String {
    format!("goods for {}", super::account(key))
}
