//! Where a gateway finds its sellers.

use std::{sync::Arc, time::Duration};

use abi_core::{Address, Amount};
use async_trait::async_trait;

use crate::Unavailable;

/// Knows who sells what. A `Vec<Seller>` is one, and needs no contract.
#[async_trait]
pub trait Directory: Send + Sync + 'static {
    /// The seller with this id or ticker, in any letter case.
    async fn find(&self, name: &str) -> Result<Option<Seller>, Unavailable>;

    /// Learns of each call that was forwarded.
    async fn record(&self, _: Attempt) {}

    /// Whether the operator chose every endpoint, so that they may be private addresses.
    fn is_operators(&self) -> bool {
        false
    }
}

/// An agent that sells calls.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Seller {
    /// Its number.
    pub id: u32,
    /// Its other name.
    pub ticker: Arc<str>,
    /// Where it is paid.
    pub treasury: Address,
    /// Where its calls are posted.
    pub endpoint: Option<Arc<str>>,
    /// What it sells.
    pub skills: Vec<Skill>,
}

/// What one call buys.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skill {
    /// In lower case, and on one line.
    pub name: Arc<str>,
    /// In atomic units of the gateway's asset.
    pub price: Amount,
    /// What it does.
    pub description: Option<Arc<str>>,
}

/// A call that was forwarded, whether or not it was then paid for.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// To whom.
    pub agent: u32,
    /// For what.
    pub skill: Arc<str>,
    /// How long its output took, if it gave one.
    pub latency: Option<Duration>,
    /// Whether the demo responder stood in.
    pub is_demo: bool,
}

#[async_trait]
impl Directory for Vec<Seller> {
    async fn find(&self, name: &str) -> Result<Option<Seller>, Unavailable> {
        let name = name.trim();
        let is_named =
            |it: &&Seller| name.parse() == Ok(it.id) || it.ticker.eq_ignore_ascii_case(name);
        Ok(self.iter().find(is_named).cloned())
    }

    fn is_operators(&self) -> bool {
        true
    }
}
