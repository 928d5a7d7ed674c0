//! One paid call, from its request to its answer.

use std::{collections::HashMap, sync::Arc};

use abi_core::{Address, Amount, digest};
use futures_util::future::join;
use http::{HeaderMap, StatusCode};
use serde_json::{json, value::RawValue};
use tokio::sync::oneshot;

use super::{
    Forwarded, Gateway, Seller, Skill,
    forward::{PLACE_WAIT, Responder, unavailable},
    purpose_of,
};
use crate::{
    Unavailable,
    paywall::{
        Answer, Checkout, Denial, Goods, Price, Purchase, Sold, Terms, Work, json_answer, problem,
    },
    wire::Resource,
};

/// A request to buy one call.
#[derive(Debug, Clone, Copy)]
pub struct CallRequest<'a> {
    /// The seller's id or ticker.
    pub agent: &'a str,
    /// The skill that the URL names. Without it, the body must.
    pub skill: Option<&'a str>,
    /// `{ skill, input }`.
    pub body: &'a [u8],
    /// They hold the payment, if there is one.
    pub headers: &'a HeaderMap,
    /// The gateway's scheme and host, as the buyer reaches it.
    pub origin: &'a str,
}

/// A call whose payment is reserved, or was taken earlier.
pub struct Call {
    gateway: Gateway,
    checkout: Checkout,
    terms: Terms,
    /// Absent if only an earlier output can be given.
    responder: Option<Responder>,
    forwarded: Forwarded,
}

/// A call that is paid for, or that cost nothing.
pub struct Completed {
    sold: Result<Sold<Answer>, Denial>,
    terms: Terms,
    decimals: u8,
}

fn bad_request(field: &str, cause: &str) -> Answer {
    let issues = [json!({ "path": field, "message": cause })];
    let body =
        json!({ "error": "bad_request", "message": format!("{field}: {cause}"), "issues": issues });
    json_answer(StatusCode::BAD_REQUEST, body.to_string())
}

fn not_found(message: &str) -> Answer {
    problem(StatusCode::NOT_FOUND, "not_found", message)
}

/// The skill, and the input or what is wrong with the body. Only a buyer who pays is told of that.
fn read(request: &CallRequest<'_>) -> Result<(String, Result<Box<RawValue>, Answer>), Answer> {
    let body =
        request.body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(request.body).trim_ascii();
    let fields = serde_json::from_slice::<HashMap<String, &RawValue>>(if body.is_empty() {
        b"{}"
    } else {
        body
    });
    let fields =
        fields.map_err(|error| bad_request("body", &format!("send a JSON object: {error}")));
    let plain = |name: &str| Some(name.trim().to_lowercase()).filter(|name| !name.is_empty());
    let in_body = fields
        .as_ref()
        .ok()
        .and_then(|it| plain(&serde_json::from_str::<String>(it.get("skill")?.get()).ok()?));
    let Some(skill) = request.skill.and_then(plain).or(in_body.clone()) else {
        return Err(fields.err().unwrap_or_else(|| bad_request("skill", "name the skill to buy")));
    };
    let input = match in_body {
        Some(other) if other != skill => {
            Err(bad_request("skill", "the URL and the body name different skills"))
        }
        _ => fields.map(|fields| fields.get("input").copied().unwrap_or(RawValue::NULL).to_owned()),
    };
    Ok((skill, input))
}

impl Gateway {
    /// Checks the payment, and reserves it. The error is the whole answer, such as a 402. Nothing is
    /// forwarded or charged until [`Call::complete`], so this future may be dropped.
    ///
    /// `admit` is asked about each request that has a payment. Whatever it says, and whatever has
    /// become of the offer, a buyer can still fetch an output that it has paid for.
    pub async fn open(
        &self,
        request: CallRequest<'_>,
        admit: impl FnOnce() -> Result<(), Unavailable>,
    ) -> Result<Call, Answer> {
        let seller =
            self.0.directory.find(request.agent).await.map_err(|error| Answer::from(&error))?;
        let seller = seller.ok_or_else(|| not_found("no agent has that id or ticker"))?;
        let (skill, input) = read(&request)?;
        let offer = seller.skills.iter().find(|offer| *offer.name == skill);
        let terms = self.terms(&seller, offer, request.origin)?;
        let responder = match offer {
            Some(_) => self.responder(&seller),
            None => Err(not_found(
                "this agent does not sell that skill; its `pricing` lists what it does",
            )),
        };
        if !Purchase::is_in(request.headers) {
            return Err(responder.err().unwrap_or_else(|| Denial::Unpaid.answer(&terms)));
        }
        let (input, deny) = (input?, |denial: Denial| denial.answer(&terms));
        let purchase = Purchase::read(request.headers, &terms).map_err(deny)?;
        let responder =
            responder.and_then(|it| admit().map(|()| it).map_err(|error| Answer::from(&error)));

        let paywall =
            self.0.paywall.for_purpose(&self.0.facilitator, purpose_of(seller.id, &skill));
        let fingerprint = digest([
            b"gateway",
            &seller.id.to_be_bytes()[..],
            skill.as_bytes(),
            input.get().as_bytes(),
        ]);
        let opened = paywall.open_if(&terms, &purchase, fingerprint, responder.is_ok()).await;
        let (checkout, responder) = match (opened, responder) {
            (Err(Denial::Unpaid), Err(obstacle)) => return Err(obstacle),
            (opened, responder) => (opened.map_err(deny)?, responder.ok()),
        };
        let forwarded = Forwarded { agent_id: seller.id, skill, payer: Address::ZERO, input };
        Ok(Call { gateway: self.clone(), checkout, terms, responder, forwarded })
    }

    fn responder(&self, seller: &Seller) -> Result<Responder, Answer> {
        let closed = |message| problem(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message);
        match (&seller.endpoint, &self.0.config.key) {
            (Some(url), Some(key)) => Ok(Responder::Endpoint(url.clone(), key.clone())),
            (Some(_), None) => {
                Err(closed("this gateway has no signing key, so it forwards no call"))
            }
            (None, _) if self.0.config.demo_responder => Ok(Responder::Demo),
            (None, _) => Err(closed("this agent has no endpoint, so it takes no calls")),
        }
    }

    /// With no offer, the terms only tell the paywall which asset an earlier payment was in.
    fn terms(&self, seller: &Seller, offer: Option<&Skill>, origin: &str) -> Result<Terms, Answer> {
        let amount = offer.map_or(Amount::from(u128::MAX), |offer| offer.price);
        let price = Price::atomic(amount, &self.0.asset, seller.treasury).map_err(|error| {
            problem(
                StatusCode::SERVICE_UNAVAILABLE,
                "unavailable",
                &format!("this agent cannot be paid: {error}"),
            )
        })?;
        let name: &Arc<str> = offer.map_or(&seller.ticker, |offer| &offer.name);
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("skill", name).finish();
        let resource = Resource {
            url: format!("{origin}/v1/agents/{}/call?{query}", seller.id),
            description: Some(
                offer.and_then(|it| it.description.as_ref()).unwrap_or(name).to_string(),
            ),
            mime_type: Some("application/json".into()),
        };
        let mut terms = Terms::new(resource, vec![price]);
        // Longer than the forwarding's own limits, so that a time-out counts against its seller.
        terms.work_time = self.0.config.timeout.saturating_add(3 * PLACE_WAIT);
        Ok(terms)
    }
}

impl Call {
    /// Forwards the call unless an earlier attempt has left its output, and charges only for an output.
    ///
    /// Run this to its end even if the buyer hangs up, so that the seller's work is paid for.
    pub async fn complete(self) -> Completed {
        let Self { gateway, checkout, terms, responder, mut forwarded } = self;
        let (gateway, (attempted, attempt)) = (&gateway, oneshot::channel());
        let selling = checkout.complete(|transfer| async move {
            forwarded.payer = transfer.from.evm().unwrap_or_default();
            let (outcome, attempt) = match &responder {
                Some(responder) => gateway.forward(responder, &forwarded, transfer.nonce).await,
                None => (Err(unavailable("this agent takes no calls now")), None),
            };
            let _ = attempted.send(attempt);
            let is_demo = matches!(responder, Some(Responder::Demo));
            let whole = |output| {
                json_answer(StatusCode::OK, format!(r#"{{"output":{output},"demo":{is_demo}}}"#))
            };
            let (copy, response) =
                outcome.map(whole).map_or_else(|it| (None, it), |it| (Some(it.clone()), it));
            Work { succeeded: copy.is_some(), response, copy }
        });
        let recording = async {
            if let Ok(Some(attempt)) = attempt.await {
                gateway.0.directory.record(attempt).await;
            }
        };
        Completed {
            sold: join(selling, recording).await.0,
            terms,
            decimals: gateway.0.asset.decimals,
        }
    }
}

impl Completed {
    /// The whole answer. Ask for it only while the buyer is still there.
    pub async fn deliver(self) -> Answer {
        let delivering = async {
            let sold = self.sold?;
            let payment = sold.payment().map(|(receipt, transfer)| {
                let (tx, amount) =
                    (json!(receipt.transaction), transfer.amount.to_decimal(self.decimals));
                format!(
                    r#","payment":{{"tx":{tx},"amount":{amount},"payer":"{}"}}}}"#,
                    transfer.from
                )
            });
            let (Goods::Fresh(mut answer) | Goods::Stored(mut answer), receipt) =
                sold.deliver().await?;
            if let (Some(payment), Some(open)) = (payment, answer.body.strip_suffix(b"}")) {
                answer.body = [open, payment.as_bytes()].concat().into();
            }
            answer.headers.extend(receipt.unwrap_or_default());
            Ok(answer)
        };
        delivering.await.unwrap_or_else(|denial: Denial| denial.answer(&self.terms))
    }
}
