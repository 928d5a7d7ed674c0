//! What the paywall asks of a facilitator, here or elsewhere.

use abi_core::Timestamp;
use async_trait::async_trait;

use super::Denial;
use crate::{
    Facilitator, Unavailable,
    settlement::Purpose,
    wire::{FacilitatorRequest, SettleResponse},
};

/// Takes the payments of a [`Paywall`](super::Paywall).
#[async_trait]
pub trait Cashier: Send + Sync + 'static {
    /// Checks the payment, and sets its amount aside for work that may last `until` then.
    async fn reserve(&self, payment: &FacilitatorRequest, until: Timestamp) -> Result<(), Denial>;

    /// Gives up a reservation. If that fails, it lapses by itself.
    async fn release(&self, payment: &FacilitatorRequest);

    /// Settles the payment. Every call for one sale has the same `key`. This attempt began at
    /// `since`, and must not charge for a reservation that has been released after that.
    async fn settle(
        &self,
        payment: &FacilitatorRequest,
        key: &str,
        since: Timestamp,
    ) -> Result<SettleResponse, Unavailable>;
}

/// A facilitator in this process.
pub(super) struct Local(Facilitator);

impl Local {
    pub(super) fn new(facilitator: &Facilitator, purpose: Purpose) -> Self {
        Self(facilitator.for_purpose(purpose))
    }
}

#[async_trait]
impl Cashier for Local {
    async fn reserve(&self, payment: &FacilitatorRequest, until: Timestamp) -> Result<(), Denial> {
        Ok(self.0.settler().reserve(&self.0.check(payment)?, self.0.purpose(), until).await?)
    }

    async fn release(&self, payment: &FacilitatorRequest) {
        if let Ok(transfer) = self.0.check(payment) {
            let _ = self.0.settler().release(&transfer, self.0.purpose()).await;
        }
    }

    async fn settle(
        &self,
        payment: &FacilitatorRequest,
        key: &str,
        since: Timestamp,
    ) -> Result<SettleResponse, Unavailable> {
        self.0.settle_since(payment, Some(key.as_bytes()), since).await
    }
}
