//! Sells one answer for one payment: [`Paywall::open`], [`Checkout::complete`], [`Sold::deliver`].

mod cashier;
mod checkout;
#[cfg(feature = "conformance")]
pub mod conformance;
mod delivery;
mod denial;
mod flow;
mod order;
mod purchase;
mod remote;
mod store;
mod terms;

pub use cashier::Cashier;
pub use checkout::Checkout;
pub use delivery::{Goods, Sold, Work};
pub use denial::{Denial, receipt_headers};
pub(crate) use denial::{json_answer, problem, retry_after};
pub use flow::{KEEP_FOR, Paywall};
pub use purchase::Purchase;
pub use remote::RemoteFacilitator;
pub use store::{Answer, Charge, Sale, Stage, Store};
pub use terms::{ANSWER_KEY, Price, PriceError, Terms};
