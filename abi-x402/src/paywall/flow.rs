//! Reserve, work, store, settle, deliver. Each step is stored before the next, so that a retry
//! carries on from wherever the last attempt ended.

use std::{sync::Arc, time::Duration};

use abi_core::{B256, Clock, Commit, Refusal, StoreError, Transfer};
use serde::{Deserialize, Serialize};

use super::{
    Answer, Cashier, Charge, Denial, Goods, Purchase, Sale, Sold, Stage, Store, Terms, Work,
    cashier::Local, delivery::Paid,
};
use crate::{
    Facilitator,
    turns::{Turn, Turns},
    wire::{FacilitatorRequest, SettleResponse, to_json},
};

/// How long a sale and its answer are kept.
pub const KEEP_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// The time beyond the work's own for which a sale counts as being worked on.
const BUSY_MARGIN: Duration = Duration::from_secs(5);
/// One sale in this many, on average, deletes old ones: twice as many as that.
const PRUNE_EVERY: u32 = 64;

/// Sells answers for payments. Clones are cheap, and one serves any number of routes.
#[derive(Clone)]
pub struct Paywall {
    cashier: Arc<dyn Cashier>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    turns: Turns,
}

/// What [`Sale::payment`] holds.
#[derive(Serialize, Deserialize)]
struct Order {
    payment: FacilitatorRequest,
    /// Random, so that only this sale can get the payment's success again.
    settle_key: B256,
}

impl Order {
    fn of(sale: &Sale) -> Result<(Self, Transfer), StoreError> {
        const CORRUPT: StoreError = StoreError::Corrupt("sale");
        let order: Self = serde_json::from_str(&sale.payment).map_err(|_| CORRUPT)?;
        let transfer = order.payment.transfer().map_err(|_| CORRUPT)?;
        Ok((order, transfer))
    }
}

impl Paywall {
    /// A paywall that settles through a facilitator in this process.
    pub fn new(facilitator: &Facilitator, store: Arc<dyn Store>) -> Self {
        Self::with_cashier(Local::new(facilitator), store, facilitator.settler().clock().clone())
    }

    /// A paywall that settles through a [`RemoteFacilitator`](super::RemoteFacilitator), or any other cashier.
    pub fn with_cashier(
        cashier: impl Cashier,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self { cashier: Arc::new(cashier), store, clock, turns: Turns::default() }
    }

    /// Takes the payment for a request, whose digest is `request`, and runs `work` if no earlier
    /// attempt has. `work` learns the transfer that pays for it.
    ///
    /// Run this to its end even if the buyer hangs up, so that work is not left unpaid. Call
    /// [`Sold::deliver`] only while the buyer is still there.
    pub async fn sell<R, F: Future<Output = Work<R>>>(
        &self,
        terms: &Terms,
        purchase: Purchase,
        request: B256,
        work: impl FnOnce(Transfer) -> F,
    ) -> Result<Sold<R>, Denial> {
        let (mut sale, turn) = self.open(terms, &purchase, request).await?;
        let (order, transfer) = Order::of(&sale)?;
        let is_retry = purchase.has_key_to(&sale);
        let mut asked_before = sale.charge == Charge::Asked;

        let mut fresh = None;
        if matches!(sale.stage, Stage::Open | Stage::Working) {
            if terms.settle_first || sale.charge != Charge::NotAsked {
                if sale.charge == Charge::NotAsked {
                    sale.charge = Charge::Asked;
                    self.save_or_release(&mut sale, None, &order).await?;
                }
                self.charge(&mut sale, &order, asked_before).await?;
                asked_before = true;
            }
            sale.stage = Stage::Working;
            sale.busy_until = self.clock.now() + terms.work_time + BUSY_MARGIN;
            self.save_or_release(&mut sale, None, &order).await?;

            let done = self.clock.timeout(terms.work_time, work(transfer)).await;
            let is_paid = sale.charge != Charge::NotAsked;
            let done = match done {
                Some(done) if done.succeeded || is_paid => done,
                failed => {
                    sale.stage = Stage::Open;
                    if !is_paid {
                        sale.name = None;
                        self.cashier.release(&order.payment).await;
                    }
                    let _ = self.save(&mut sale, None).await;
                    return failed
                        .map(|failed| Sold::free(failed.response))
                        .ok_or(Denial::TimedOut);
                }
            };
            sale.stage = Stage::Answered;
            if is_paid {
                // The answer is the buyer's, whether or not a copy could be kept.
                let _ = self.save(&mut sale, done.copy.as_ref()).await;
            } else {
                sale.charge = Charge::Asked;
                self.save_or_release(&mut sale, done.copy.as_ref(), &order).await?;
            }
            fresh = Some(done.response);
        }

        let receipt = self.charge(&mut sale, &order, asked_before).await?;
        let goods = match fresh {
            Some(response) => Goods::Fresh(response),
            None => match self.store.answer(sale.id).await? {
                Some(answer) => Goods::Stored(answer),
                None => return Err(Denial::NotKept(receipt.into())),
            },
        };
        let paid = Paid { paywall: self.clone(), sale, receipt, may_repeat: is_retry, _turn: turn };
        Ok(Sold::paid(goods, paid))
    }

    /// The sale that this purchase continues, or a new one with its payment reserved.
    async fn open(
        &self,
        terms: &Terms,
        purchase: &Purchase,
        request: B256,
    ) -> Result<(Sale, Turn), Denial> {
        let id = purchase.transfer.id();
        let turn = self.turns.take(id).await;
        let earlier = self.store.sale(id).await?;
        if let Some(sale) = earlier.as_ref().filter(|sale| self.is_binding(sale)) {
            if Order::of(sale)?.1 != purchase.transfer {
                return Err(Refusal::NonceUsed.into());
            }
            return Ok((self.resume(sale.clone(), purchase, request)?, turn));
        }

        let (payload, version) = (&purchase.payload, purchase.payload.x402_version);
        let payment = FacilitatorRequest {
            x402_version: Some(version),
            payment_requirements: terms.offer_for(&purchase.transfer, version)?,
            payment_payload: payload.clone(),
        };
        payment.transfer()?;
        let now = self.clock.now();
        self.cashier.reserve(&payment, now + terms.work_time + BUSY_MARGIN).await?;

        // The payer has just proved itself, so its identifier may stand for an earlier payment.
        match self.named_sale(purchase).await {
            Ok(None) => {}
            named => {
                self.cashier.release(&payment).await;
                let id = named?.ok_or(Denial::InUse)?.id;
                drop(turn);
                let turn = self.turns.take(id).await;
                let sale = self.store.sale(id).await?.filter(|sale| self.is_binding(sale));
                return Ok((self.resume(sale.ok_or(Denial::InUse)?, purchase, request)?, turn));
            }
        }
        if rand::random_ratio(1, PRUNE_EVERY) {
            let _ = self.store.prune_sales(now, 2 * PRUNE_EVERY as usize).await;
        }
        let sale = Sale {
            id,
            version: earlier.map_or(0, |earlier| earlier.version),
            payment: to_json(&Order { payment, settle_key: rand::random::<[u8; 32]>().into() }),
            request,
            keys: purchase.keys.clone(),
            name: purchase.name,
            stage: Stage::Open,
            charge: Charge::NotAsked,
            busy_until: now,
            keep_until: now + KEEP_FOR,
        };
        Ok((sale, turn))
    }

    /// Another payment's sale under the same identifier. One that came to nothing gives it up.
    async fn named_sale(&self, purchase: &Purchase) -> Result<Option<Sale>, Denial> {
        let Some(name) = purchase.name else { return Ok(None) };
        match self.store.sale_named(name).await? {
            Some(sale) if sale.id == purchase.transfer.id() => Ok(None),
            Some(sale) if !self.is_binding(&sale) => {
                self.save(&mut Sale { name: None, ..sale }, None).await.map(|()| None)
            }
            named => Ok(named),
        }
    }

    /// Whether money may have moved for the sale, or its work is running.
    fn is_binding(&self, sale: &Sale) -> bool {
        sale.charge != Charge::NotAsked || self.is_busy(sale)
    }

    fn is_busy(&self, sale: &Sale) -> bool {
        sale.stage == Stage::Working && sale.busy_until > self.clock.now()
    }

    fn resume(&self, sale: Sale, purchase: &Purchase, request: B256) -> Result<Sale, Denial> {
        let is_delivered = sale.stage == Stage::Delivered;
        let is_buyer = purchase.has_key_to(&sale) || (sale.keys.is_empty() && !is_delivered);
        if !is_buyer {
            Err(if is_delivered { Refusal::Duplicate.into() } else { Denial::InUse })
        } else if sale.request != request {
            Err(Denial::OtherRequest)
        } else if self.is_busy(&sale) {
            Err(Denial::InUse)
        } else {
            Ok(sale)
        }
    }

    /// Settles the payment unless that is known to be done, and notes it in `sale`.
    async fn charge(
        &self,
        sale: &mut Sale,
        order: &Order,
        asked_before: bool,
    ) -> Result<SettleResponse, Denial> {
        let payment = &order.payment;
        if let Charge::Paid(transaction) = &sale.charge {
            return Ok(SettleResponse::paid(payment, Some(transaction)));
        }
        let unknown = |transaction| {
            Denial::Unknown(
                SettleResponse { transaction, ..SettleResponse::pending(payment, None) }.into(),
            )
        };
        let response = match self.cashier.settle(payment, &order.settle_key.to_string()).await {
            Ok(response) => response,
            Err(error) => {
                tracing::warn!(%error, "the outcome of a payment is unknown");
                return Err(unknown(String::new()));
            }
        };
        if response.success {
            sale.charge = Charge::Paid(response.transaction.clone());
            return Ok(SettleResponse::paid(payment, Some(response.transaction)));
        }
        // A facilitator that keeps no records refuses the retry of a payment that it settled itself.
        let is_doubtful =
            response.error_reason.as_ref().is_none_or(|r| r.starts_with("unexpected_"));
        if response.is_pending() || ((asked_before || is_doubtful) && !response.is_conclusive()) {
            return Err(unknown(response.transaction));
        }
        if sale.name.take().is_some() {
            let _ = self.save(sale, None).await;
        }
        Err(Denial::Declined(response.into()))
    }

    pub(super) async fn save(
        &self,
        sale: &mut Sale,
        answer: Option<&Answer>,
    ) -> Result<(), Denial> {
        let next = Sale { version: sale.version + 1, ..sale.clone() };
        match self.store.put_sale(&next, answer).await? {
            Commit::Applied => *sale = next,
            Commit::Conflict => return Err(Denial::InUse),
        }
        Ok(())
    }

    /// After a conflict the reservation stays, since it serves whoever won.
    async fn save_or_release(
        &self,
        sale: &mut Sale,
        answer: Option<&Answer>,
        order: &Order,
    ) -> Result<(), Denial> {
        let saved = self.save(sale, answer).await;
        if matches!(saved, Err(Denial::Unavailable(_))) {
            self.cashier.release(&order.payment).await;
        }
        saved
    }
}
