//! Sells other agents' skills by the call: [`Gateway::open`], [`Call::complete`], [`Completed::deliver`].
//!
//! It is a [`Paywall`] whose work is to forward the call, and has the same guarantees: a buyer is
//! charged only for an output, gets that only once it is paid, and can fetch it again.

mod call;
mod directory;
mod envelope;
mod forward;

use std::{collections::HashMap, num::NonZeroU16, sync::Arc, time::Duration};

use abi_core::{Address, Asset, Key, Transport};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::{
    call::{Call, CallRequest, Completed},
    directory::{Attempt, Directory, Seller, Skill},
    envelope::{Envelope, Forwarded, MAX_AGE_SECONDS, MESSAGE, VERSION, header},
};
use crate::{
    Facilitator,
    paywall::{Paywall, Store},
    settlement::{Purpose, StartError},
};

const PURPOSE: &str = "gateway";

/// What an operator may choose about forwarding.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// Signs each call. With none, no call is forwarded.
    pub key: Option<Arc<dyn Key>>,
    /// The key that this one replaces, which sellers should accept for a while longer.
    pub previous_signer: Option<Address>,
    /// Whether an agent with no endpoint is answered for, and paid all the same. Default no.
    pub demo_responder: bool,
    /// How long a seller has for its output. Default 60 s.
    pub timeout: Duration,
    /// Default 1 MiB.
    pub max_output_bytes: usize,
    /// The calls that one seller has in progress. Another waits 2 s for a place. Default 256.
    pub calls_per_agent: NonZeroU16,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            key: None,
            previous_signer: None,
            demo_responder: false,
            timeout: Duration::from_secs(60),
            max_output_bytes: 1 << 20,
            calls_per_agent: NonZeroU16::MIN.saturating_add(255),
        }
    }
}

/// Everything that a gateway needs, besides a facilitator.
#[non_exhaustive]
pub struct Setup {
    /// What calls are paid in.
    pub asset: Asset,
    /// Who sells.
    pub directory: Arc<dyn Directory>,
    /// Where sales and their outputs are kept.
    pub store: Arc<dyn Store>,
    /// Reaches the sellers. It must guard its addresses.
    pub transport: Arc<dyn Transport>,
    /// Its key and limits.
    pub config: Config,
}

impl Setup {
    /// These parts, with the default configuration.
    pub fn new(
        asset: Asset,
        directory: impl Directory,
        store: Arc<dyn Store>,
        transport: Arc<dyn Transport>,
    ) -> Self {
        Self { asset, directory: Arc::new(directory), store, transport, config: Config::default() }
    }
}

/// Takes a payment for each call, and forwards it to its seller. Clones are cheap.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    facilitator: Facilitator,
    paywall: Paywall,
    asset: Asset,
    chain_id: u64,
    directory: Arc<dyn Directory>,
    transport: Arc<dyn Transport>,
    config: Config,
    places: Mutex<HashMap<u32, Arc<Semaphore>>>,
}

impl Gateway {
    /// The asset must be one that the facilitator takes, on an EVM network.
    pub fn new(facilitator: &Facilitator, setup: Setup) -> Result<Self, StartError> {
        let Setup { asset, directory, store, transport, config } = setup;
        let is_served = facilitator.settler().assets().any(|served| *served == asset);
        let chain_id =
            asset.network.chain_id().filter(|_| is_served).ok_or(StartError::Unserved)?;
        Ok(Self(Arc::new(Shared {
            paywall: Paywall::new(facilitator, store),
            facilitator: facilitator.clone(),
            chain_id,
            asset,
            directory,
            transport,
            config,
            places: Mutex::default(),
        })))
    }

    /// The chain that it signs for.
    pub fn chain_id(&self) -> u64 {
        self.0.chain_id
    }

    /// Its key and limits.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Who signs its calls, and then who did before. Empty if it has no key.
    pub fn signers(&self) -> Vec<Address> {
        let Config { key, previous_signer, .. } = &self.0.config;
        let current = key.as_ref().map(|key| key.address());
        let previous = previous_signer.filter(|previous| current.is_some_and(|it| it != *previous));
        current.into_iter().chain(previous).collect()
    }
}

fn purpose_of(agent: u32, skill: &str) -> Purpose {
    Purpose::new(PURPOSE, &format!("{agent}/{skill}"))
}

/// The agent and the skill that a settlement bought, if a gateway made it.
pub fn bought_by(purpose: &Purpose) -> Option<(u32, &str)> {
    let (agent, skill) = purpose.reference.split_once('/').filter(|_| *purpose.kind == *PURPOSE)?;
    Some((agent.parse().ok()?, skill))
}
