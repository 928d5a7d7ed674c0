//! The x402 bazaar: sellers who ask to be listed as they settle, and the catalog in that format.

use std::time::Duration;

use abi_core::{
    Account, Amount,
    input::{self, MAX_NAME_CHARS, MAX_PROSE_CHARS},
    json,
};
use abi_x402::wire::{EXACT, FacilitatorRequest, parse_network};
use serde_json::{Value, json, value::RawValue};
use url::Url;

use super::{Catalog, browsing::Query};
use crate::{
    Error, endpoint,
    health::History,
    index::{Filter, HAS_BAZAAR, HAS_CHALLENGE, ONLINE},
    listing::{Listing, Price, State},
    places::hash,
    request::Discovery,
};

/// A buyer waits for this, once.
const SCAN_TIME: Duration = Duration::from_secs(3);
const REJECTION_LIFE: Duration = Duration::from_mins(5);
const MAX_REJECTIONS: usize = 10_000;

fn parsed(json: Option<&RawValue>) -> Value {
    json.and_then(|it| json::parse(it.get().as_bytes()).ok()).unwrap_or_default()
}

fn template(bazaar: &Value) -> Option<&str> {
    bazaar["routeTemplate"]
        .as_str()
        .filter(|it| it.starts_with('/') && !it.contains("..") && !it.contains("://"))
}

impl Catalog {
    /// Lists the seller of a payment that has settled, if the payment has the `bazaar` extension. Returns
    /// `None` if it has none, and else why the seller is not listed.
    ///
    /// The buyer could have written any of the extension, so it only says where to look. All that is
    /// listed comes from the endpoint's own 402.
    pub async fn consider(&self, payment: &FacilitatorRequest) -> Option<Result<(), String>> {
        let payload = &payment.payment_payload;
        let echoed = parsed(payload.extensions.as_deref()).get_mut("bazaar")?.take();
        let (asked, resource) =
            (&payment.payment_requirements, parsed(payload.resource.as_deref()));
        let considering = async {
            let mut url =
                endpoint::parse("resource.url", resource["url"].as_str().unwrap_or_default())
                    .map_err(|it| it.to_string())?;
            url.set_query(None);
            let method = echoed["info"]["input"]["method"]
                .as_str()
                .ok_or("only HTTP endpoints are listed; declare info.input.method")?;
            let method = endpoint::method(Some(method)).map_err(|it| it.to_string())?;
            let (network, asset) = (parse_network(&asked.network), asked.asset.trim());
            let currency = self
                .0
                .currencies
                .iter()
                .find(|it| it.network == network && it.asset.eq_ignore_ascii_case(asset));
            let price = Price {
                amount: Amount::ZERO,
                currency: currency.ok_or("the catalog lists no prices in this asset")?.clone(),
            };
            let pay_to: Account = asked.pay_to.parse().map_err(|_| "payTo is no address")?;

            let key = endpoint::key(method, &url, template(&echoed));
            let note = abi_core::digest([&key[..], pay_to.as_bytes()]);
            if let Some((reason, _)) =
                self.0.rejections.lock().get(&note).filter(|(_, until)| self.now() < *until)
            {
                return Err(reason.clone());
            }
            let body = &echoed["info"]["input"]["body"];
            self.list_found(&url, method, key, price, pay_to, body).await.inspect_err(|reason| {
                let mut rejections = self.0.rejections.lock();
                if rejections.len() == MAX_REJECTIONS {
                    rejections.clear();
                }
                rejections.insert(note, (reason.clone(), self.now() + REJECTION_LIFE));
            })
        };
        Some(considering.await)
    }

    async fn list_found(
        &self,
        url: &Url,
        method: &str,
        key: abi_core::B256,
        price: Price,
        pay_to: Account,
        body: &Value,
    ) -> Result<(), String> {
        let mut edit = self.blank(url, method);
        (edit.listing.key, edit.listing.price, edit.listing.payout_address) =
            (key, Some(price), Some(pay_to.into()));
        if let Err(error) = self.admit(&edit.listing, None).await {
            return self.excuse(error, pay_to).await;
        }
        let _place = self
            .prompt_scan(&edit.listing)
            .ok_or("its origin is being scanned; the next payments will try again")?;
        let seen =
            self.probe(&edit.listing, Some(body).filter(|it| !it.is_null()), SCAN_TIME).await;
        let Some((live, challenge)) = &seen.terms else {
            return Err(seen.problem.unwrap_or_default());
        };
        let (bazaar, about) = (&challenge["extensions"]["bazaar"], &challenge["resource"]);
        if !bazaar.is_object() {
            return Err("its own 402 does not declare the bazaar extension".into());
        } else if live.pay_to.parse() != Ok(pay_to) {
            return Err("its own 402 names another payTo than this payment".into());
        }

        let text =
            |value: &Value, most| input::optional_text("", value.as_str(), most).ok().flatten();
        let listing = &mut edit.listing;
        let address = format!(
            "{}{}",
            url.host_str().unwrap_or_default(),
            template(bazaar).unwrap_or(url.path())
        );
        listing.key = endpoint::key(method, url, template(bazaar));
        listing.template = template(bazaar).filter(|it| *it != url.path()).map(Into::into);
        listing.name = text(&about["serviceName"], MAX_NAME_CHARS)
            .unwrap_or_else(|| address.chars().take(MAX_NAME_CHARS).collect());
        listing.description = text(&about["description"], MAX_PROSE_CHARS);
        listing.tags = about["tags"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tag| text(tag, 32))
            .take(5)
            .collect();
        let example = Some(&bazaar["info"]["input"]["body"]).filter(|it| !it.is_null());
        (listing.has_details, edit.details) =
            (example.is_some(), example.map(|it| json!({ "example_request": it }).to_string()));
        self.record(&mut edit, &seen);
        let Err(error) = self.insert(&mut edit).await else { return Ok(()) };
        self.excuse(error, pay_to).await
    }

    /// To be listed already is a success, unless it is on someone else's terms.
    async fn excuse(&self, error: Error, pay_to: Account) -> Result<(), String> {
        let error = match error {
            Error::DuplicateResource(id) => match self.listing(id).await {
                Ok(it) if it.state == State::Disabled => {
                    return Err("the operator has disabled its listing".into());
                }
                Ok(it)
                    if it.price.is_some()
                        && !it.has_stale_price()
                        && it
                            .payout_address
                            .as_ref()
                            .is_some_and(|it| it.parse() == Ok(pay_to)) =>
                {
                    return Ok(());
                }
                Ok(_) => error,
                Err(other) => other,
            },
            other => other,
        };
        Err(match error {
            Error::Unavailable(cause) => cause.public_message(),
            Error::OriginVerified => {
                "a provider has verified this origin, and lists its endpoints itself".into()
            }
            other => other.to_string(),
        })
    }

    /// The endpoints whose last scan gave a challenge, as bazaar items, and how many there are in all.
    pub async fn discover(
        &self,
        asked: &Discovery,
    ) -> Result<(Vec<Value>, crate::report::Pagination), Error> {
        let (offset, limit) = input::page(asked.offset, asked.limit, 20, 100)?;
        let is = |given: &Option<String>, word: &str| {
            given.as_deref().is_none_or(|it| input::keyword(it) == word)
        };
        let is_possible =
            is(&asked.kind, "http") && is(&asked.scheme, EXACT) && is(&asked.extensions, "bazaar");
        let filter = Filter {
            flags: Filter::ALL.flags
                | ONLINE
                | HAS_CHALLENGE
                | if asked.extensions.is_some() { HAS_BAZAAR } else { 0 },
            currencies: if is_possible { self.on_network(asked.network.as_deref()) } else { 0 },
            pay_to: asked.pay_to.as_deref().map(|it| hash(it.trim())),
            ..Filter::ALL
        };
        let (ids, total) = self
            .find(&Query {
                text: asked.query.as_deref(),
                filter,
                order: None,
                is_lenient: true,
                offset,
                limit,
            })
            .await?;
        let items =
            self.store().entries(&ids).await?.into_iter().flatten().filter_map(item).collect();
        Ok((
            items,
            crate::report::Pagination { limit, offset, total, has_more: offset + limit < total },
        ))
    }
}

fn item((listing, history): (Listing, History)) -> Option<Value> {
    let mut challenge = history.challenge?;
    let resource = listing.public_url();
    let updated = jiff::Timestamp::from_second(listing.health.last?.at.try_into().ok()?).ok()?;
    let mime_type = challenge["resource"]["mimeType"].as_str().map(str::to_owned);
    let mut item = json!({
        "resource": resource, "type": "http", "x402Version": challenge["x402Version"], "accepts": challenge["accepts"].take(),
        "lastUpdated": updated.to_string(), "serviceName": listing.name, "description": listing.description, "mimeType": mime_type,
        "tags": listing.tags, "extensions": Some(challenge["extensions"].take()).filter(Value::is_object),
    });
    item.as_object_mut()?.retain(|_, value| !value.is_null());
    Some(item)
}
