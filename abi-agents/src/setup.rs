//! What an index is made of.

use std::{sync::Arc, time::Duration};

use abi_core::{Amount, B256, Transport, digest, logs::Logs};
use futures_util::future::BoxFuture;

use crate::{Decoder, Deployment, Store, ask::Model, records::LAYOUT};

/// Background work that never completes, and may be dropped at any time. Give each a task of its
/// own, since indexing can keep one busy.
pub type Worker = BoxFuture<'static, ()>;

/// Everything that [`Index::start`](crate::Index::start) needs.
#[non_exhaustive]
pub struct Setup {
    /// What to index.
    pub deployment: Deployment,
    /// What its logs mean.
    pub decoder: Box<dyn Decoder>,
    /// Where the index is kept.
    pub store: Arc<dyn Store>,
    /// The chain.
    pub logs: Arc<dyn Logs>,
    /// Fetches metadata from the URIs that strangers name, so it must guard its addresses.
    pub transport: Arc<dyn Transport>,
    /// How often to ask for new blocks. Default 250 ms.
    pub poll_interval: Duration,
    /// The most bytes that blobs may take in all. Default 1 GiB.
    pub blob_capacity: u64,
    /// What a new seller of a wanted skill is offered.
    pub grant_offer: GrantOffer,
    /// Chooses a skill for a request in plain words. With none, or if it fails, keywords do.
    pub model: Option<Model>,
}

/// The terms of the grant for selling a wanted skill. The index shows them, and pays nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct GrantOffer {
    /// Atomic ABI. Default 25,000 whole.
    pub amount: Amount,
    /// The calls that it takes in a week. Default 20.
    pub min_calls: u32,
    /// From how many payers. Default 5.
    pub min_payers: u32,
}

impl Setup {
    /// These parts, with the default settings.
    pub fn new(
        deployment: Deployment,
        decoder: impl Decoder,
        store: Arc<dyn Store>,
        logs: Arc<dyn Logs>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self {
            deployment,
            decoder: Box::new(decoder),
            store,
            logs,
            transport,
            poll_interval: Duration::from_millis(250),
            blob_capacity: 1 << 30,
            model: None,
            grant_offer: GrantOffer {
                amount: (25_000 * 10u128.pow(18)).into(),
                min_calls: 20,
                min_payers: 5,
            },
        }
    }

    /// Differs between any two set-ups whose indexes would.
    pub(crate) fn identity(&self) -> B256 {
        let Deployment { chain_id, start_block, usdg, .. } = &self.deployment;
        let numbers = [LAYOUT, *chain_id, *start_block].map(u64::to_be_bytes);
        let contracts: Vec<u8> = self.decoder.contracts().into_iter().flat_map(|it| it.0).collect();
        digest([numbers.as_flattened(), &usdg[..], &contracts, self.decoder.name().as_bytes()])
    }
}
