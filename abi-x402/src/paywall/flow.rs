//! Opens a sale: a new one with its payment reserved, or an earlier one for its own buyer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use abi_core::{B256, Clock, Commit, ProofId, Refusal};

use super::{
    Answer, Cashier, Charge, Checkout, Denial, Purchase, Sale, Stage, Store, Terms, cashier::Local,
    checkout::BUSY_MARGIN, order::Order,
};
use crate::{
    Facilitator,
    settlement::Purpose,
    turns::{Turn, Turns},
    wire::{FacilitatorRequest, to_json},
};

/// How long a sale and its answer are kept.
pub const KEEP_FOR: Duration = Duration::from_hours(24);
/// One sale in this many, and the first of each minute, deletes old ones: twice as many as that.
const PRUNE_EVERY: u32 = 64;

/// Sells answers for payments. Clones are cheap, and one serves any number of routes.
#[derive(Clone)]
pub struct Paywall {
    sales: Arc<AtomicU32>,
    /// That of the last sale.
    minute: Arc<AtomicU64>,
    pub(super) cashier: Arc<dyn Cashier>,
    pub(super) store: Arc<dyn Store>,
    pub(crate) clock: Arc<dyn Clock>,
    turns: Turns,
}

impl Paywall {
    /// A paywall that settles through a facilitator in this process.
    pub fn new(facilitator: &Facilitator, store: Arc<dyn Store>) -> Self {
        let cashier = Local::new(facilitator, Purpose::new("paywall", ""));
        Self::with_cashier(cashier, store, facilitator.settler().clock().clone())
    }

    /// A paywall that settles through a [`RemoteFacilitator`](super::RemoteFacilitator), or any
    /// other cashier.
    pub fn with_cashier(
        cashier: impl Cashier,
        store: Arc<dyn Store>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            sales: Arc::default(),
            minute: Arc::default(),
            cashier: Arc::new(cashier),
            store,
            clock,
            turns: Turns::default(),
        }
    }

    /// The same paywall, with its payments booked to another purpose.
    pub(crate) fn for_purpose(&self, facilitator: &Facilitator, purpose: Purpose) -> Self {
        Self { cashier: Arc::new(Local::new(facilitator, purpose)), ..self.clone() }
    }

    /// Checks the payment for a request whose digest is `request`. No work is done and no money
    /// moves until [`Checkout::complete`], so this future may be dropped.
    pub async fn open(
        &self,
        terms: &Terms,
        purchase: &Purchase,
        request: B256,
    ) -> Result<Checkout, Denial> {
        self.open_if(terms, purchase, request, true).await
    }

    /// Unless it `may_sell`, only an earlier sale opens, and any other payment counts as absent.
    pub(crate) async fn open_if(
        &self,
        terms: &Terms,
        purchase: &Purchase,
        request: B256,
        may_sell: bool,
    ) -> Result<Checkout, Denial> {
        // An identifier stands for the first payment that was made under it.
        let id = match purchase.name {
            Some(name) => self.named_sale(name, purchase.transfer.id()).await?,
            None => None,
        };
        let turn = self.turns.take(id.unwrap_or(purchase.transfer.id())).await;
        let sale = match self.store.sale(id.unwrap_or(purchase.transfer.id())).await? {
            Some(sale) if self.is_binding(&sale) => self.resume(sale, purchase, request)?,
            _ if id.is_some() => return Err(Denial::InUse),
            _ if !may_sell => return Err(Denial::Unpaid),
            earlier => self.reserve(terms, purchase, request, earlier).await?,
        };
        self.checkout(terms, purchase, sale, turn)
    }

    fn checkout(
        &self,
        terms: &Terms,
        purchase: &Purchase,
        sale: Sale,
        turn: Turn,
    ) -> Result<Checkout, Denial> {
        let (order, transfer) = Order::of(&sale)?;
        Ok(Checkout {
            paywall: self.clone(),
            terms: terms.clone(),
            opened_at: self.clock.now(),
            asked_before: sale.charge == Charge::Asked,
            may_repeat: purchase.has_key_to(&sale),
            sale,
            order,
            transfer,
            _turn: turn,
        })
    }

    /// A sale that is not stored yet, in place of an `earlier` one that came to nothing.
    async fn reserve(
        &self,
        terms: &Terms,
        purchase: &Purchase,
        request: B256,
        earlier: Option<Sale>,
    ) -> Result<Sale, Denial> {
        let version = purchase.payload.x402_version;
        let payment = FacilitatorRequest {
            x402_version: Some(version),
            payment_requirements: terms.offer_for(&purchase.transfer, version)?,
            payment_payload: purchase.payload.clone(),
        };
        payment.transfer()?;
        let now = self.clock.now();
        self.cashier.reserve(&payment, now + terms.work_time + BUSY_MARGIN).await?;
        let is_first_this_minute =
            self.minute.swap(now.seconds() / 60, Relaxed) != now.seconds() / 60;
        if self.sales.fetch_add(1, Relaxed).is_multiple_of(PRUNE_EVERY) || is_first_this_minute {
            let _ = self.store.prune_sales(now, 2 * PRUNE_EVERY as usize).await;
        }
        Ok(Sale {
            id: purchase.transfer.id(),
            version: earlier.map_or(0, |earlier| earlier.version),
            payment: to_json(&Order { payment, settle_key: rand::random::<[u8; 32]>().into() }),
            request,
            keys: purchase.keys.clone(),
            name: purchase.name,
            stage: Stage::Open,
            charge: Charge::NotAsked,
            busy_until: now,
            keep_until: now + KEEP_FOR,
        })
    }

    /// The sale of another payment than `own` under that name. One that came to nothing gives it up.
    async fn named_sale(&self, name: B256, own: ProofId) -> Result<Option<ProofId>, Denial> {
        match self.store.sale_named(name).await?.filter(|sale| sale.id != own) {
            Some(sale) if !self.is_binding(&sale) => {
                self.save(&mut Sale { name: None, ..sale }, None).await.map(|()| None)
            }
            named => Ok(named.map(|sale| sale.id)),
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
        if sale.id == purchase.transfer.id() && Order::of(&sale)?.1 != purchase.transfer {
            Err(Refusal::NonceUsed.into())
        } else if !is_buyer {
            Err(if is_delivered { Refusal::Duplicate.into() } else { Denial::InUse })
        } else if sale.request != request {
            Err(Denial::OtherRequest)
        } else if self.is_busy(&sale) {
            Err(Denial::InUse)
        } else {
            Ok(sale)
        }
    }

    pub(super) async fn save(
        &self,
        sale: &mut Sale,
        answer: Option<&Answer>,
    ) -> Result<(), Denial> {
        let next = Sale { version: sale.version + 1, ..sale.clone() };
        match self.store.put_sale(&next, answer).await {
            Ok(Commit::Applied) => {}
            Ok(Commit::Conflict) => return Err(Denial::InUse),
            // The write may have happened all the same.
            Err(error) if self.store.sale(sale.id).await?.as_ref() != Some(&next) => {
                return Err(error.into());
            }
            Err(_) => {}
        }
        *sale = next;
        Ok(())
    }
}
