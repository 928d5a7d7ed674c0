//! The JSON-RPC client, for an EVM node.

use std::{fmt, time::Duration};

use alloy_primitives::{Address, Bytes, U64};
use serde::{Deserialize, Serialize};

use super::ConnectError;
use crate::rpc::{Identity, Unconnected};
pub(super) use crate::rpc::{NO_PARAMS, Request};

pub(super) type Rpc = crate::rpc::Rpc<ChainId>;

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub(super) struct ChainId(U64);

impl ChainId {
    pub(super) fn new(id: u64) -> Self {
        Self(U64::from(id))
    }

    pub(super) fn id(self) -> u64 {
        self.0.to()
    }
}

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Identity for ChainId {
    const METHOD: &str = "eth_chainId";
    const STANDSTILL: Duration = Duration::from_secs(15);
}

impl From<Unconnected<ChainId>> for ConnectError {
    fn from(cause: Unconnected<ChainId>) -> Self {
        match cause {
            Unconnected::Url(position) => Self::Url(position),
            Unconnected::WrongChain { position, expected, found } => {
                Self::WrongChain { position, expected: expected.id(), found: found.id() }
            }
            Unconnected::Silent(error) => error.into(),
        }
    }
}

/// The first parameter of `eth_call` and `eth_estimateGas`.
#[derive(Serialize)]
pub(super) struct CallRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) to: Option<Address>,
    pub(super) data: Bytes,
}
