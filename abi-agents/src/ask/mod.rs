//! From a request in plain words to a skill and its best sellers. See [`Index::ask`](crate::Index::ask).

pub(crate) mod keywords;
mod model;
mod ranking;

use abi_core::Amount;

pub(crate) use self::model::Choice;
pub use self::{
    model::Model,
    ranking::{Merit, rank},
};

/// The longest request, in characters.
pub const MAX_REQUEST_CHARS: usize = 2000;

/// What someone wants done.
#[derive(Debug, Clone, Copy, Default)]
pub struct Question<'a> {
    /// In plain words. Only its first [`MAX_REQUEST_CHARS`] count.
    pub request: &'a str,
    /// Atomic USDG. Dearer sellers are left out.
    pub max_price: Option<Amount>,
    /// Skips the choice of a skill.
    pub skill: Option<&'a str>,
    /// Leaves out sellers that have no endpoint. A server sets this for itself.
    pub needs_endpoint: bool,
}
