//! Reads a seller's 402, of either version.

use abi_core::{Account, Amount, input, json};
use abi_x402::{
    paywall::ANSWER_KEY,
    wire::{EXACT, PAYMENT_REQUIRED, PaymentRequirements, decode_header, parse_network},
};
use bytes::Bytes;
use http::Response;
use serde::Deserialize;
use serde_json::Value;

use crate::{health::Live, listing::Currency};

const MAX_BYTES: usize = 32 * 1024;

/// As it came, but with only the offers that can be paid in one currency.
pub(crate) struct Challenge {
    json: Value,
    /// One for each of its `accepts`.
    offers: Vec<Live>,
}

impl Challenge {
    /// The error says what the seller must fix.
    pub(crate) fn read(response: &Response<Bytes>, currency: &Currency) -> Result<Self, String> {
        let (mut json, version): (Value, _) = match response.headers().get(PAYMENT_REQUIRED) {
            Some(header) => (decode_header(header).map_err(|_| "its PAYMENT-REQUIRED header must be padded base64 of JSON")?, 2),
            None => (json::parse(response.body()).map_err(|_| "its 402 needs a PAYMENT-REQUIRED header, or a version 1 challenge as its body")?, 1),
        };
        if json["x402Version"] != version {
            return Err(
                "x402Version must be 2 in the PAYMENT-REQUIRED header, or 1 in the body".into()
            );
        }
        input::bounded_json("its challenge", &json.to_string(), MAX_BYTES)
            .map_err(|error| error.to_string())?;
        let accepts =
            json["accepts"].as_array_mut().ok_or("its challenge has no list `accepts`")?;
        let Currency { name, network, asset, .. } = currency;
        let (mut offers, mut fault) =
            (Vec::new(), format!("it has no `{EXACT}` offer of {name} ({asset}) on {network}"));
        accepts.retain(|accepted| match offer(accepted, currency) {
            Some(Ok(offer)) => {
                offers.push(offer);
                true
            }
            Some(Err(cause)) => {
                fault = format!("its offer of {name} needs {cause}");
                false
            }
            None => false,
        });
        if offers.is_empty() { Err(fault) } else { Ok(Self { json, offers }) }
    }

    /// The offer that is most like those terms, and then the cheapest.
    pub(crate) fn nearest(&self, amount: Amount, pay_to: Option<&str>) -> Option<&Live> {
        let is_other = |live: &Live| !pay_to.is_some_and(|it| live.pay_to.eq_ignore_ascii_case(it));
        self.offers.iter().min_by_key(|live| (is_other(live), live.amount != amount, live.amount))
    }

    /// With no offer but those terms, if it has them.
    pub(crate) fn narrowed(mut self, amount: Amount, pay_to: &str) -> Option<Value> {
        let position = self
            .offers
            .iter()
            .position(|it| it.amount == amount && it.pay_to.eq_ignore_ascii_case(pay_to))?;
        self.json["accepts"] = vec![self.json["accepts"][position].take()].into();
        Some(self.json)
    }

    /// Without what a seller means for one buyer alone.
    pub(crate) fn published(mut self) -> Value {
        let accepts = self.json["accepts"].as_array_mut().into_iter().flatten();
        accepts
            .filter_map(|it| it.get_mut("extra")?.as_object_mut())
            .for_each(|extra| drop(extra.remove(ANSWER_KEY)));
        self.json
    }
}

/// `None` if it is for something else.
fn offer(accepted: &Value, currency: &Currency) -> Option<Result<Live, &'static str>> {
    let text = |name: &str| accepted[name].as_str().unwrap_or_default().trim();
    if text("scheme") != EXACT
        || parse_network(text("network")) != currency.network
        || !text("asset").eq_ignore_ascii_case(&currency.asset)
    {
        return None;
    }
    let terms = || {
        let terms = PaymentRequirements::deserialize(accepted)
            .map_err(|_| "strings as its payTo and its amount")?;
        let amount = terms.amount().ok().filter(|it| {
            *it > Amount::ZERO && currency.amount("", &it.to_decimal(currency.decimals)).is_ok()
        });
        let pay_to = currency
            .address(&terms.pay_to.to_ascii_lowercase())
            .map_err(|_| "an address as its payTo")?;
        if currency.network.chain_id().is_some()
            && terms.extra_text("name").and(terms.extra_text("version")).is_none()
        {
            return Err("the token's EIP-712 domain, as extra.name and extra.version");
        }
        Ok(Live { amount: amount.ok_or("a positive amount, as a string of atomic units")?, pay_to })
    };
    Some(terms())
}

impl Currency {
    pub(crate) fn amount(&self, field: &'static str, text: &str) -> Result<Amount, input::Invalid> {
        input::amount(field, text, self.decimals)
    }

    /// In the one spelling of its network.
    pub(crate) fn address(&self, text: &str) -> Result<String, String> {
        match Account::recipient(text).map_err(|cause| cause.to_string())? {
            account if self.network.has(account) => Ok(account.to_string()),
            _ => Err(format!("that is not an address on {}", self.network)),
        }
    }
}
