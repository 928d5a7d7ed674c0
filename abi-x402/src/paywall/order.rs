//! The payment of a sale, as it is stored.

use abi_core::{B256, StoreError, Transfer};
use serde::{Deserialize, Serialize};

use super::Sale;
use crate::wire::FacilitatorRequest;

/// What [`Sale::payment`] holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) payment: FacilitatorRequest,
    /// Random, so that only this sale can get the payment's success.
    pub(super) settle_key: B256,
}

impl Order {
    pub(super) fn of(sale: &Sale) -> Result<(Self, Transfer), StoreError> {
        const CORRUPT: StoreError = StoreError::Corrupt("sale");
        let order: Self = serde_json::from_str(&sale.payment).map_err(|_| CORRUPT)?;
        let transfer = order.payment.transfer().map_err(|_| CORRUPT)?;
        Ok((order, transfer))
    }
}
