//! Takes the fee, and then passes a call through to its seller.

use std::{sync::Arc, time::Duration};

use abi_core::{Transfer, digest};
use abi_x402::{Unavailable, settlement::Standing, wire::PaymentRequirements};
use http::StatusCode;
use serde_json::Value;

use super::{Router, fingerprint, forward::Outbound, purpose};
use crate::{
    Error,
    challenge::Challenge,
    intent::{Claim, Intent, Leg, Mode},
    listing::Listing,
    places::{Place, hash},
    report::{Routed, SellerResponse},
    request::Call,
};

/// The calls at once to one origin, and to all. Free calls leave most places to those who have paid.
const PAID_PLACES: (usize, usize) = (64, 512);
const FREE_PLACES: (usize, usize) = (32, 128);
/// How often a delivered request may be repeated with its key, for a reply that was lost.
const MAX_REPEATS: u8 = 3;
const BUSY_MARGIN: Duration = Duration::from_secs(5);

/// What became of a call.
#[derive(Debug)]
pub enum Execution {
    /// The seller has answered, well or not.
    Routed(Box<Routed>),
    /// The fee leg of these terms must be paid first.
    FeeRequired(Box<PaymentRequirements>),
    /// The fee is paid, and the seller wants its own payment.
    SellerPaymentRequired {
        /// Its challenge, with only the offer that was quoted. `None` if its 402 had none.
        challenge: Option<Value>,
        /// Its whole answer.
        response: Box<SellerResponse>,
    },
}

impl Claim {
    fn of_fee(fee: &Arc<Transfer>) -> Self {
        Self { mode: Mode::Execute, payer: fee.from, key: None, request: fingerprint(&[fee]) }
    }
}

impl Router {
    /// Passes a call through. Neither its bodies nor the seller's payment are stored or logged.
    ///
    /// If the future is dropped, the intent stays busy until the call's time is up.
    pub async fn execute(
        &self,
        call: &Call,
        idempotency_key: Option<&[u8]>,
    ) -> Result<Execution, Error> {
        let Some(id) = &call.intent_id else { return self.execute_free(call).await };
        let intent = self.intent(id).await?;
        if intent.claim.as_ref().is_some_and(|it| it.mode != Mode::Execute) {
            return Err(Error::IntentUsed);
        }
        let signed = call.fee_payment.as_ref().map(|it| self.leg(&intent, Leg::Fee, Some(it)));
        let fee = signed.clone().and_then(Result::ok);
        if intent.is_void {
            return self.turn_away(&intent, fee.as_ref(), Error::QuoteMismatch).await;
        }
        let listing = match self.callable(intent.resource).await {
            Err(cause @ Error::ResourceUnavailable) => {
                self.void(intent.clone()).await?;
                return self.turn_away(&intent, fee.as_ref(), cause).await;
            }
            listing => listing?,
        };
        let outbound = Outbound::new(&listing, call)?;
        let intent = match self.take_fee(intent.clone(), &listing, signed).await {
            Ok(Some(intent)) => intent,
            Ok(None) => return Ok(Execution::FeeRequired(self.requirements(&intent).into())),
            Err(cause) => return self.turn_away(&intent, fee.as_ref(), cause).await,
        };

        let key = idempotency_key.filter(|key| !key.is_empty());
        let mark = key.map(|key| digest([key, &outbound.fingerprint()[..]]));
        let (_place, until) =
            (self.place(&listing)?, self.catalog.now() + outbound.timeout + BUSY_MARGIN);
        let begin = |intent: &mut Intent| {
            match &mut intent.delivered {
                _ if intent.is_void => return Err(Error::QuoteMismatch),
                _ if intent.busy_until.is_some_and(|until| self.catalog.now() < until) => {
                    return Err(Error::ExecutionInProgress);
                }
                Some((first, repeats))
                    if first.is_some() && *first == mark && *repeats < MAX_REPEATS =>
                {
                    *repeats += 1
                }
                Some(_) => return Err(Error::AlreadyDelivered),
                None => {}
            }
            intent.busy_until = Some(until);
            Ok(())
        };
        let intent = self.amend(intent, begin).await?;
        let answer = self.forward(outbound).await;
        let delivered = answer.as_ref().is_ok_and(|(it, _)| it.status().is_success());
        let end = |intent: &mut Intent| {
            intent.busy_until.take_if(|it| *it == until);
            intent.delivered = intent.delivered.or(delivered.then_some((mark, 0)));
            Ok(())
        };
        // The buyer may have paid for the answer, so no failure of the store may keep it back.
        let intent = self.amend(intent.clone(), end).await.unwrap_or(intent);
        let (answer, response) = answer?;
        if answer.status() != StatusCode::PAYMENT_REQUIRED {
            let receipt = self.legs(&intent).await.ok().map(|legs| self.state(&intent, &legs));
            return Ok(Execution::Routed(
                Routed { resource_id: listing.id.into(), delivered, response, receipt }.into(),
            ));
        }
        let currency = self.catalog.currency(&intent.currency)?;
        let challenge = Challenge::read(&answer, currency);
        // A seller whose settling failed gives no challenge.
        let is_refusal = challenge.is_err()
            && call.seller_payment.is_some()
            && !answer.headers().contains_key(abi_x402::wire::PAYMENT_REQUIRED);
        let challenge =
            challenge.ok().and_then(|it| it.narrowed(intent.price, &intent.seller.to_string()));
        if challenge.is_none() && !is_refusal {
            self.catalog.scan_soon(listing.id).await?;
            return self.void(intent).await.and(Err(Error::QuoteMismatch));
        }
        // A version 1 body would show the offers that were left out.
        let response = if challenge.is_some() { response.without_body() } else { response };
        Ok(Execution::SellerPaymentRequired { challenge, response: response.into() })
    }

    /// Fails with `cause`. If that ends the quote, a fee that the buyer sends itself goes back.
    async fn turn_away(
        &self,
        intent: &Intent,
        fee: Option<&Arc<Transfer>>,
        cause: Error,
    ) -> Result<Execution, Error> {
        if let Some(fee) = fee.filter(|_| self.is_over(intent, &cause)) {
            let close =
                async { self.void(self.claim(intent.clone(), &Claim::of_fee(fee)).await?).await };
            self.settler().decline(fee, None, &purpose(intent), close).await?;
        }
        Err(cause)
    }

    /// Has the fee sent back, if it has bought nothing.
    async fn void(&self, intent: Intent) -> Result<(), Error> {
        let now = self.catalog.now();
        let close = |intent: &mut Intent| {
            if intent.claim.is_some()
                && intent.delivered.is_none()
                && !intent.is_void
                && intent.busy_until.is_none_or(|until| until <= now)
            {
                (intent.is_void, intent.due_at) = (true, Some(now));
            }
            Ok(())
        };
        self.amend(intent, close).await.map(drop)
    }

    /// Returns the intent once its fee is paid, or `None` if no payment came.
    async fn take_fee(
        &self,
        intent: Intent,
        listing: &Listing,
        signed: Option<Result<Arc<Transfer>, Error>>,
    ) -> Result<Option<Intent>, Error> {
        let settler = self.settler();
        let [_, known, _] = self.legs(&intent).await?;
        let (intent, transfer) = match known {
            Some(fee) if fee.booked => return Ok(Some(intent)),
            Some(fee) => (intent, fee.transfer),
            None => {
                self.check_terms(&intent, listing)?;
                // No fee is taken for a call that is known to be in vain.
                if !listing.has_live_recipient() {
                    return Err(Error::QuoteMismatch);
                }
                let Some(fee) = signed.transpose()? else { return Ok(None) };
                settler.verify(&fee, &purpose(&intent)).await?;
                (self.claim(intent, &Claim::of_fee(&fee)).await?, fee)
            }
        };
        // What has been given up stays so, as in a purchase.
        match Standing::from(
            &settler.settle_since(&transfer, &purpose(&intent), Default::default()).await?,
        ) {
            Standing::Pending => Err(Error::SettlementPending),
            Standing::Unpaid(reason) => Err(Error::SettlementFailed(reason)),
            Standing::Paid(_) | Standing::Final(_) => Ok(Some(intent)),
        }
    }

    async fn execute_free(&self, call: &Call) -> Result<Execution, Error> {
        let id = call.resource_id.as_deref().ok_or_else(|| {
            Error::bad("intent_id", "give it, or the resource_id of a free resource")
        })?;
        let listing = self.callable(id.parse().map_err(|_| Error::NotFound("resource"))?).await?;
        if listing.price.is_some() || call.seller_payment.is_some() {
            return Err(Error::bad("intent_id", "a call that is paid for needs one; get a quote"));
        }
        // Or anyone could have any URL called from here.
        if listing.health.last_ok_at.is_none() {
            return Err(Error::ResourceUnavailable);
        }
        let (_place, outbound) = (self.place(&listing)?, Outbound::new(&listing, call)?);
        let (answer, response) = self.forward(outbound).await?;
        let delivered = answer.status().is_success();
        Ok(Execution::Routed(
            Routed { resource_id: listing.id.into(), delivered, response, receipt: None }.into(),
        ))
    }

    fn place(&self, listing: &Listing) -> Result<Place<'_>, Unavailable> {
        let (per_origin, in_all) = if listing.price.is_some() { PAID_PLACES } else { FREE_PLACES };
        self.catalog
            .0
            .calls
            .take(hash(&listing.origin), per_origin, in_all)
            .ok_or(Unavailable::Overloaded)
    }
}
