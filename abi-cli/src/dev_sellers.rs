//! A few real x402 sellers for the catalog of `abi dev`.

use abi_catalog::{Catalog, request::Submission};
use abi_core::{Asset, Clock};
use abi_devnet::{address_of, test_key};
use abi_http::{PaywallLayer, SystemClock};
use abi_x402::paywall::{Paywall, Price};
use anyhow::Result;
use axum::{
    Json, Router,
    routing::{MethodRouter, get, post},
};
use serde_json::{Value, json};

const SELLER_KEY: usize = 407;

struct Seller {
    path: &'static str,
    name: &'static str,
    description: &'static str,
    /// With none it is free, and a GET.
    price: Option<&'static str>,
    route: fn() -> MethodRouter,
}

fn text(body: &Value) -> &str {
    body["text"].as_str().unwrap_or_default()
}

const SELLERS: [Seller; 4] = [
    Seller {
        path: "/dev/sellers/count",
        name: "Word counter",
        description: "Counts the words of {\"text\": …}",
        price: Some("0.01"),
        route: || {
            post(async |Json(body)| {
                Json(json!({ "words": text(&body).split_whitespace().count() }))
            })
        },
    },
    Seller {
        path: "/dev/sellers/shout",
        name: "Shouter",
        description: "Puts {\"text\": …} in upper case",
        price: Some("0.002"),
        route: || post(async |Json(body)| Json(json!({ "text": text(&body).to_uppercase() }))),
    },
    Seller {
        path: "/dev/sellers/reverse",
        name: "Text reverser",
        description: "Writes {\"text\": …} backwards",
        price: Some("0.05"),
        route: || {
            post(async |Json(body)| {
                Json(json!({ "text": String::from_iter(text(&body).chars().rev()) }))
            })
        },
    },
    Seller {
        path: "/dev/sellers/time",
        name: "Clock",
        description: "Tells the Unix time",
        price: None,
        route: || get(async || Json(json!({ "seconds": SystemClock.now().seconds() }))),
    },
];

pub(crate) fn routes(paywall: &Paywall, usdc: &Asset) -> Result<Router> {
    SELLERS.iter().try_fold(Router::new(), |routes, seller| {
        let Some(price) = seller.price else {
            return Ok(routes.route(seller.path, (seller.route)()));
        };
        let layer =
            PaywallLayer::new(paywall, Price::new(price, usdc, address_of(test_key(SELLER_KEY)))?);
        Ok(routes.route(
            seller.path,
            (seller.route)().route_layer(layer.description(seller.description)),
        ))
    })
}

/// They must be served at `url` already, since each is scanned.
pub(crate) async fn list(catalog: &Catalog, url: &str) -> Result<()> {
    let provider = catalog.register(Some("Demo sellers")).await?.provider_id.parse()?;
    for Seller { path, name, description, price, .. } in SELLERS {
        let submission = Submission {
            name: Some(name.into()),
            description: Some(description.into()),
            category: Some("utilities".into()),
            endpoint_url: Some(format!("{url}{path}")),
            http_method: price.is_none().then(|| "GET".into()),
            price: price.map(Into::into),
            asset: Some(if price.is_some() { "USDC" } else { "NONE" }.into()),
            payout_address: Some(address_of(test_key(SELLER_KEY)).to_string()),
            ..Submission::default()
        };
        catalog.submit(Some(provider), &submission).await?;
    }
    Ok(())
}
