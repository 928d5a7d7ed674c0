//! What a seller asks, and the challenge that says so.

use std::time::Duration;

use abi_core::{Account, Amount, AmountError, Asset, B256, Refusal, Transfer};
use http::HeaderValue;
use serde_json::json;

use crate::wire::{
    EXACT, Object, PaymentPayload, PaymentRequired, PaymentRequirements, Resource, encode_header,
    is_known_to_v1_clients, v1_name,
};

/// The key in `extra` of the random value that version 2 clients echo and the chain never sees.
pub const ANSWER_KEY: &str = "answerKey";
pub(super) const PAYMENT_IDENTIFIER: &str = "payment-identifier";
/// Node's `fetch` refuses 16 KB of headers in all.
const MAX_CHALLENGE_BYTES: usize = 8 * 1024;
/// How much longer than the work a buyer is asked to keep its authorization valid.
const SETTLING_TIME: Duration = Duration::from_secs(240);

/// An amount of one asset, payable to one account.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Price {
    asset: Asset,
    amount: Amount,
    pay_to: Account,
}

/// Why there is no such price.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PriceError {
    /// The text is not an amount of this asset.
    #[error(transparent)]
    Amount(#[from] AmountError),
    /// The amount is zero.
    #[error("a price must be above zero; leave a free route outside the paywall")]
    Free,
    /// The recipient is the zero address.
    #[error("money paid to the zero address is lost; name the recipient")]
    NoRecipient,
}

impl Price {
    /// A price in whole units, such as `"0.01"`. It is never rounded.
    pub fn new(
        amount: &str,
        asset: &Asset,
        pay_to: impl Into<Account>,
    ) -> Result<Self, PriceError> {
        Self::atomic(Amount::from_decimal(amount, asset.decimals)?, asset, pay_to)
    }

    /// A price in the asset's atomic units.
    pub fn atomic(
        amount: Amount,
        asset: &Asset,
        pay_to: impl Into<Account>,
    ) -> Result<Self, PriceError> {
        let pay_to = pay_to.into();
        if amount == Amount::ZERO {
            Err(PriceError::Free)
        } else if pay_to.is_zero() {
            Err(PriceError::NoRecipient)
        } else {
            Ok(Self { asset: asset.clone(), amount, pay_to })
        }
    }
}

/// The offer for one request.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Terms {
    /// What is for sale.
    pub resource: Resource,
    /// The ways to pay, best first.
    pub prices: Vec<Price>,
    /// Whether to settle before the work, which then is paid for even if it fails.
    pub settle_first: bool,
    /// How long the work may take until its response begins. Default 60 s.
    pub work_time: Duration,
    /// What each offer has as its `extra`, if not its token's signing domain.
    pub extra: Option<Object>,
}

impl Terms {
    /// Terms that settle after the work.
    pub fn new(resource: Resource, prices: Vec<Price>) -> Self {
        Self {
            resource,
            prices,
            settle_first: false,
            work_time: Duration::from_secs(60),
            extra: None,
        }
    }

    /// A version 2 challenge for the header, within its size budget.
    pub fn challenge_v2(&self, error: &str) -> HeaderValue {
        let answer_key = B256::new(rand::random());
        let mut accepts: Vec<_> = self.prices.iter().map(|p| self.requirements(p, 2)).collect();
        for extra in accepts.iter_mut().filter_map(|offer| offer.extra.as_mut()) {
            extra.insert(ANSWER_KEY.to_owned(), json!(answer_key));
        }
        let id = json!({ "type": "string", "minLength": 16, "maxLength": 128 });
        let schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": { "required": { "type": "boolean" }, "id": id },
            "required": ["required"],
        });
        let identifier = json!({ "info": { "required": false }, "schema": schema });
        let mut challenge = PaymentRequired {
            x402_version: 2,
            error: Some(error.to_owned()),
            message: None,
            resource: Some(self.resource.clone()),
            accepts,
            extensions: Some(Object::from_iter([(PAYMENT_IDENTIFIER.to_owned(), identifier)])),
        };
        loop {
            let header = encode_header(&challenge);
            if header.len() <= MAX_CHALLENGE_BYTES || !shed(&mut challenge) {
                return header;
            }
        }
    }

    /// A version 1 challenge for the body. A version 1 payment does not name its asset, so only
    /// the first price on each network is offered.
    pub(super) fn challenge_v1(&self, error: &str, message: &str) -> PaymentRequired {
        let is_first = |price: &&Price| {
            let first = self.prices.iter().find(|p| p.asset.network == price.asset.network);
            first == Some(price) && is_known_to_v1_clients(&price.asset.network)
        };
        PaymentRequired {
            x402_version: 1,
            error: Some(error.to_owned()),
            message: Some(message.to_owned()),
            resource: None,
            accepts: self.prices.iter().filter(is_first).map(|p| self.requirements(p, 1)).collect(),
            extensions: None,
        }
    }

    /// A challenge for the body that is never empty: version 1 where its clients know the network,
    /// and else version 2. Each offer has its price as `amount`.
    pub fn challenge_body(&self, error: &str, message: &str) -> PaymentRequired {
        let mut challenge = self.challenge_v1(error, message);
        for offer in &mut challenge.accepts {
            offer.amount.clone_from(&offer.max_amount_required);
        }
        if challenge.accepts.is_empty() {
            challenge.accepts.extend(self.prices.iter().map(|price| self.requirements(price, 2)));
            (challenge.x402_version, challenge.resource) = (2, Some(self.resource.clone()));
        }
        challenge
    }

    /// What the buyer signed, whether or not it is still on offer.
    pub fn signed(&self, payment: &PaymentPayload) -> Result<Transfer, Refusal> {
        let network = payment.network()?;
        let asset = match &payment.accepted {
            Some(accepted) => accepted.asset.parse().map_err(|_| Refusal::Payload)?,
            None => {
                let first = self.prices.iter().find(|price| price.asset.network == network);
                first.ok_or(Refusal::Network)?.asset.address
            }
        };
        payment.transfer(network, asset)
    }

    /// Whether `transfer` pays at least one of the prices.
    pub(super) fn is_covered_by(&self, transfer: &Transfer) -> bool {
        self.prices.iter().any(|Price { asset, amount, pay_to }| {
            (&asset.network, asset.address, *pay_to)
                == (&transfer.network, transfer.asset, transfer.to)
                && *amount <= transfer.amount
        })
    }

    /// The offer that `transfer` pays or, so that its refusal names the difference, the nearest.
    pub(super) fn offer_for(
        &self,
        transfer: &Transfer,
        version: u64,
    ) -> Result<PaymentRequirements, Refusal> {
        let mut prices =
            self.prices.iter().filter(|p| p.asset.network == transfer.network).peekable();
        prices.peek().ok_or(Refusal::Network)?;
        let prices = prices.filter(|price| price.asset.address == transfer.asset);
        let nearest = prices.max_by_key(|p| (p.pay_to == transfer.to, p.amount == transfer.amount));
        Ok(self.requirements(nearest.ok_or(Refusal::Asset)?, version))
    }

    fn requirements(&self, price: &Price, version: u64) -> PaymentRequirements {
        let Price { asset, amount, pay_to } = price;
        let common = PaymentRequirements {
            scheme: EXACT.to_owned(),
            network: asset.network.to_string(),
            asset: asset.address.to_string(),
            pay_to: pay_to.to_string(),
            max_timeout_seconds: Some(self.work_time.saturating_add(SETTLING_TIME).as_secs()),
            extra: self.extra.clone().or_else(|| {
                json!({ "name": asset.name, "version": asset.version }).as_object().cloned()
            }),
            ..PaymentRequirements::default()
        };
        if version > 1 {
            return PaymentRequirements { amount: Some(amount.to_string()), ..common };
        }
        let Resource { url, description, mime_type } = self.resource.clone();
        PaymentRequirements {
            network: v1_name(&asset.network).unwrap_or(asset.network.as_str()).to_owned(),
            max_amount_required: Some(amount.to_string()),
            resource: Some(url),
            description: Some(description.unwrap_or_default()),
            mime_type: Some(mime_type.unwrap_or_default()),
            ..common
        }
    }
}

/// Drops what a buyer needs least, and says whether there was anything left to drop.
fn shed(challenge: &mut PaymentRequired) -> bool {
    let Some(resource) = &mut challenge.resource else { return false };
    if resource.description.take().is_some() || challenge.extensions.take().is_some() {
        return true;
    }
    if let Some(query) = resource.url.find('?') {
        resource.url.truncate(query);
        return true;
    }
    challenge.accepts.len() > 1 && challenge.accepts.pop().is_some()
}
