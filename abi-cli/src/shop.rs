//! `abi search`, `abi list` and `abi buy`.

use abi_catalog::{
    report::{Resource, Routed},
    request::{Call, Submission, Wanted},
};
use abi_core::{Address, Amount};
use abi_http::client::Catalog;
use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;

use crate::{
    api::{Api, ENVIRONMENT, KEY_VARIABLE, json_argument, member_key, one_line},
    currency,
    site::address,
};

#[derive(clap::Args)]
pub(crate) struct Search {
    /// What you need done. With no words, the best of all are shown.
    words: Vec<String>,
    /// The most for one call, with the fee.
    #[arg(long, value_name = "AMOUNT")]
    max_price: Option<String>,
    /// Only this category.
    #[arg(long, value_name = "NAME")]
    category: Option<String>,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
#[command(after_help = "Environment:
  ABI_AGENT_KEY  Your anmk_ key. Without it, listing makes a provider and prints its key")]
pub(crate) struct List {
    /// Your endpoint. With none, the catalog is shown.
    #[arg(requires_all = ["name", "price"])]
    url: Option<String>,
    /// What to call it.
    #[arg(long, requires = "url")]
    name: Option<String>,
    /// What one call costs, as its own 402 says. 0 is free.
    #[arg(long, value_name = "AMOUNT")]
    price: Option<String>,
    /// What that is in [default: the catalog's own, such as USDC].
    #[arg(long, value_name = "NAME")]
    currency: Option<String>,
    /// Where you are paid, as its own 402 says.
    #[arg(long, value_name = "ADDRESS")]
    payout_address: Option<String>,
    /// Its HTTP method.
    #[arg(long, default_value = "POST")]
    method: String,
    /// What kind of thing it does, such as search or data.
    #[arg(long, value_name = "NAME", default_value = "other")]
    category: String,
    /// What it does.
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    #[command(flatten)]
    api: Api,
}

#[derive(clap::Args)]
#[command(after_help = ENVIRONMENT)]
pub(crate) struct Buy {
    /// What you need done, or a resource's id.
    #[arg(required = true)]
    words: Vec<String>,
    /// What the seller gets, or @FILE. For a GET, its fields are the query.
    #[arg(long, value_name = "JSON", default_value = "{}")]
    body: String,
    /// The most to pay, with the fee.
    #[arg(long, value_name = "AMOUNT", default_value = "1")]
    max_price: String,
    /// Buy only what is priced in this, such as ANM [default: the catalog's own, such as USDC].
    #[arg(long, value_name = "NAME")]
    currency: Option<String>,
    /// The catalog's token, if it is not USDC on Base or Base Sepolia.
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    asset: Option<Address>,
    #[command(flatten)]
    api: Api,
}

fn line(resource: &Resource) -> String {
    let Resource { resource_id, name, pricing, status, x402_score, method, endpoint, .. } =
        resource;
    let price = pricing
        .asset
        .as_ref()
        .map_or("free".into(), |asset| format!("{} {asset}", pricing.total_price));
    let score = x402_score.map(|score| format!(", score {score}")).unwrap_or_default();
    one_line(&format!("{resource_id} {name}: {price}, {status}{score}, {method} {endpoint}"))
}

async fn show(api: &Api, wanted: Wanted) -> Result<()> {
    let page = api.client()?.catalog(None).resources(&wanted).await?;
    let lines = || page.resources.iter().map(line).collect::<Vec<_>>().join("\n");
    api.print(&page, || {
        if page.resources.is_empty() { "Nothing is listed that fits.".into() } else { lines() }
    })
}

pub(crate) async fn search(Search { words, max_price, category, api }: Search) -> Result<()> {
    show(
        &api,
        Wanted { capability: Some(words.join(" ")), max_price, category, ..Wanted::default() },
    )
    .await
}

pub(crate) async fn list(options: List) -> Result<()> {
    let List { url, name, price, currency, payout_address, method, category, description, api } =
        options;
    if url.is_none() {
        return show(&api, Wanted::default()).await;
    }
    let is_free =
        price.as_deref().is_some_and(|it| Amount::from_decimal(it, 0) == Ok(Amount::ZERO));
    let submission = Submission {
        provider_name: name.clone(),
        name,
        description,
        category: Some(category),
        endpoint_url: url,
        http_method: Some(method),
        price,
        asset: if is_free { Some("NONE".into()) } else { currency },
        payout_address,
        ..Submission::default()
    };
    let listed = api.client()?.catalog(member_key().as_deref()).submit(&submission).await?;
    api.print(&listed, || {
        let resource = &listed.resource;
        let notes = [
            ("To fix", &resource.problem),
            ("It cannot be bought", &resource.not_purchasable_because.clone().filter(|_| !is_free)),
        ];
        let mut lines = vec![line(resource)];
        lines.extend(
            notes
                .iter()
                .filter_map(|(what, note)| Some(one_line(&format!("{what}: {}", note.as_ref()?)))),
        );
        lines.extend(
            listed.api_key.iter().map(|key| {
                format!("Your key is shown only now:\n{KEY_VARIABLE}={}", one_line(key))
            }),
        );
        lines.join("\n")
    })
}

/// Returns the answer, and what was paid to whom.
async fn call(catalog: &Catalog, options: &Buy, body: Box<RawValue>) -> Result<(Routed, String)> {
    let words = options.words.join(" ");
    let id =
        Some(words.clone()).filter(|it| it.parse::<abi_catalog::listing::ResourceId>().is_ok());
    if let Some(id) = &id
        && catalog.resource(id).await?.resource.pricing.asset.is_none()
    {
        let call = Call { resource_id: Some(id.clone()), body: Some(body), ..Call::default() };
        return Ok((catalog.execute(&call).await?, "It was free".into()));
    }
    let wanted = Wanted {
        asset: match &options.currency {
            None if id.is_none() => {
                catalog.stats().await?.volumes.first().map(|it| it.asset.clone())
            }
            named => named.clone(),
        },
        capability: Some(words),
        resource_id: id,
        max_price: Some(options.max_price.clone()),
        executable_only: Some(true),
        ..Wanted::default()
    };
    let quote = catalog.quote(&wanted).await?;
    let (terms, pricing) = (&quote.payment_requirements, &quote.pricing);
    let most = Amount::from_decimal(&options.max_price, currency::decimals(&terms.network));
    let most = most.context("--max-price")?;
    let wallet =
        currency::wallet(&options.api, &terms.network, &terms.asset, options.asset, most).await?;
    let routed = catalog.buy(&wallet, &quote, &body).await.with_context(|| {
        one_line(&format!(
            "intent {} (another `abi buy` is a new purchase, with new payments)",
            quote.intent_id
        ))
    })?;
    let (asset, name) = (pricing.asset.as_deref().unwrap_or_default(), &quote.resource.name);
    Ok((
        routed,
        format!(
            "Paid {name} {} {asset}, and a fee of {}",
            pricing.seller_price, pricing.marketplace_fee
        ),
    ))
}

pub(crate) async fn buy(options: Buy) -> Result<()> {
    let (catalog, body) =
        (options.api.client()?.catalog(None), json_argument("--body", &options.body)?);
    let (routed, paid) = call(&catalog, &options, body).await?;
    options.api.print(&routed, || {
        let body = routed.response.body.get();
        let body = serde_json::from_str(body).unwrap_or_else(|_| body.to_owned());
        if routed.delivered { format!("{body}\n\n{}", one_line(&paid)) } else { body }
    })?;
    let unused = routed
        .receipt
        .as_ref()
        .map(|it| one_line(&format!("; the fee stays good for intent {}", it.intent_id)));
    ensure!(
        routed.delivered,
        "the seller answered {}{}",
        routed.response.status,
        unused.unwrap_or_default()
    );
    Ok(())
}
