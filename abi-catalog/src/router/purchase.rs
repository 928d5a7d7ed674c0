//! Pays the seller and the fee together.

use std::sync::Arc;

use abi_core::Transfer;
use abi_core::digest;
use abi_x402::settlement::Standing;

use super::{Router, Stage, fingerprint, purpose};
use crate::{
    Error,
    intent::{Claim, Leg, Mode},
    report::IntentState,
    request::Purchase,
};

impl Router {
    /// Settles both legs of an intent. It has succeeded exactly when the seller is paid.
    ///
    /// A request with the same `idempotency_key` and payment gets the first one's outcome. Dropping the
    /// future is safe.
    pub async fn purchase(
        &self,
        sent: &Purchase,
        idempotency_key: Option<&[u8]>,
    ) -> Result<IntentState, Error> {
        let (intent, legs) = (self.intent(&sent.intent_id).await?, &sent.payment.legs);
        let signed = [(Leg::Seller, "seller"), (Leg::Fee, "fee")]
            .map(|(which, name)| self.leg(&intent, which, legs.get(name)));

        // A key is its payer's own, so that nobody else can use it up.
        let payer = legs.get("seller").and_then(|it| self.settler().read(&intent.asset, it).ok());
        let key = idempotency_key
            .filter(|key| !key.is_empty())
            .zip(payer)
            .map(|(key, payer)| digest([payer.from.as_bytes(), key]));
        let request = if let [Ok(seller), Ok(fee)] = &signed {
            Some(fingerprint(&[seller, fee]))
        } else {
            None
        };
        let earlier = match key {
            Some(key) => self.catalog.store().intent_with_key(key).await?.and_then(|it| it.claim),
            None => None,
        };
        if earlier.as_ref().is_some_and(|it| Some(it.request) != request) {
            return Err(Error::IdempotencyConflict);
        }
        let is_replay = earlier.is_some();
        let is_paid = match &intent.claim {
            Some(first) if first.mode != Mode::Purchase => return Err(Error::IntentUsed),
            Some(_) => self.legs(&intent).await?[0].as_ref().is_some_and(|it| it.booked),
            // Where a payer can send the legs itself, they may have arrived in time.
            None if self.catalog.now() >= intent.expires_at
                && self.settler().signing_terms(&intent.asset.network).is_none() =>
            {
                return Err(Error::QuoteExpired);
            }
            None => false,
        };
        if is_paid && !is_replay {
            return Err(Error::AlreadyPaid);
        }

        let [seller, fee] = signed;
        let (seller, fee) = (seller?, fee?);
        if seller.from != fee.from {
            return Err(Error::InvalidPayment("one payer must sign both legs".into()));
        }
        let claim = Claim {
            mode: Mode::Purchase,
            payer: seller.from,
            key,
            request: fingerprint(&[&seller, &fee]),
        };
        // A seller who has been paid has sold, whatever has become of the quote.
        let (quoted, claimed) = (&intent, &claim);
        let gate = |is_seller_paid: bool| async move {
            if !is_seller_paid {
                self.check_terms(quoted, &self.callable(quoted.resource).await?)?;
            }
            self.claim(quoted.clone(), claimed).await.map(drop)
        };
        let settlement =
            match self.settler().settle_pair([&seller, &fee], &purpose(&intent), gate).await {
                // Its payer has signed again, and must not be sent for a new quote while the first may arrive.
                Err(Error::ProofConsumed) => {
                    let intent = self.intent(&sent.intent_id).await?;
                    return Err(match self.stage(&intent, &self.legs(&intent).await?) {
                        Stage::Pending => Error::SettlementPending,
                        Stage::Settled => Error::AlreadyPaid,
                        _ => Error::ProofConsumed,
                    });
                }
                // The buyer may send the legs itself. Then the sale counts, or the fee goes back.
                Err(cause)
                    if self.is_over(&intent, &cause)
                        || self.is_half_paid(&cause, [&seller, &fee]).await? =>
                {
                    let claiming = async { self.claim(intent.clone(), &claim).await.map(drop) };
                    self.settler()
                        .decline(&seller, Some(&fee), &purpose(&intent), claiming)
                        .await?;
                    return Err(cause);
                }
                settled => settled?,
            };
        match Standing::from(&settlement) {
            Standing::Pending => Err(Error::SettlementPending),
            Standing::Unpaid(reason) => Err(Error::SettlementFailed(reason)),
            Standing::Paid(_) | Standing::Final(_) => {
                let intent = crate::intent::Intent { claim: Some(claim), ..intent };
                // The seller is paid, so a failed read must not say otherwise.
                let fee = self.settler().find(&fee.network, fee.id()).await.ok().flatten();
                Ok(IntentState {
                    idempotent_replay: is_replay,
                    ..self.state(&intent, &[Some(settlement), fee, None])
                })
            }
        }
    }

    /// Whether one leg was refused, and the buyer has sent the other itself.
    async fn is_half_paid(
        &self,
        cause: &Error,
        [seller, fee]: [&Arc<Transfer>; 2],
    ) -> Result<bool, Error> {
        Ok(matches!(cause, Error::InvalidPayment(_))
            && (self.settler().has_arrived(seller).await?
                || self.settler().has_arrived(fee).await?))
    }
}
