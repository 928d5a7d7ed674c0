//! The work that a sale buys, and the last step: handing it over.

use abi_core::Transfer;
use http::HeaderMap;

use super::{Answer, Checkout, Denial, Stage, denial::receipt_headers};
use crate::wire::SettleResponse;

/// What the work produced. `R` is the caller's own response type, of which no byte has been sent.
#[derive(Debug)]
pub struct Work<R> {
    /// The response.
    pub response: R,
    /// Whether it is good enough to charge for.
    pub succeeded: bool,
    /// The same response whole, if it can be kept for a retry.
    pub copy: Option<Answer>,
}

/// What the buyer gets.
#[derive(Debug)]
pub enum Goods<R> {
    /// The response of the work that just ran.
    Fresh(R),
    /// The answer of an earlier attempt.
    Stored(Answer),
}

/// A response that may be released: it is paid for, or it is a failure that costs nothing.
pub struct Sold<R> {
    goods: Goods<R>,
    paid: Option<(Checkout, SettleResponse)>,
}

impl<R> Sold<R> {
    pub(super) fn free(response: R) -> Self {
        Self { goods: Goods::Fresh(response), paid: None }
    }

    pub(super) fn paid(goods: Goods<R>, checkout: Checkout, receipt: SettleResponse) -> Self {
        Self { goods, paid: Some((checkout, receipt)) }
    }

    /// The receipt and the transfer, if it was paid for.
    pub(crate) fn payment(&self) -> Option<(&SettleResponse, &Transfer)> {
        self.paid.as_ref().map(|(checkout, receipt)| (receipt, &checkout.transfer))
    }

    /// Marks the answer as handed out. Returns it with the receipt's headers, if it was paid for.
    pub async fn deliver(self) -> Result<(Goods<R>, Option<HeaderMap>), Denial> {
        let Some((mut paid, receipt)) = self.paid else { return Ok((self.goods, None)) };
        if paid.sale.stage != Stage::Delivered {
            let was_open = std::mem::replace(&mut paid.sale.stage, Stage::Delivered) == Stage::Open;
            match paid.paywall.save(&mut paid.sale, None).await {
                // Another replica is making this answer again, and will deliver that one.
                Err(Denial::InUse) if was_open => return Err(Denial::InUse),
                // The request that ran the work is the buyer's own, and so is one with a key.
                Err(denial) if !paid.may_repeat && matches!(self.goods, Goods::Stored(_)) => {
                    return Err(denial);
                }
                _ => {}
            }
        }
        Ok((self.goods, Some(receipt_headers(&receipt))))
    }
}
