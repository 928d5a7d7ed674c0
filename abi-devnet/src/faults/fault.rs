//! The ways in which a node or the path to it can misbehave.

use std::time::Duration;

use crate::RpcError;

/// One way to misbehave.
///
/// The first five decide a call's fate, so a call meets only the oldest of them that matches, and
/// several play out in turn. The others add up. Those that act on HTTP hit the whole of a batch.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Fails to connect. The node sees nothing.
    Unreachable,
    /// Answers with this HTTP status, such as 429 or 503. The node sees nothing.
    Status(u16),
    /// Answers with this JSON-RPC error. The node sees nothing.
    Error(RpcError),
    /// The node acts on the call, and then the connection breaks.
    LoseReply,
    /// Answers `eth_sendRawTransaction` with the hash, and drops the transaction.
    Swallow,
    /// Waits before the node sees the call.
    Delay(Duration),
    /// Waits for [`Faults::release`](super::Faults::release) before the node sees the call.
    Hold,
    /// The node acts on the call, and the reply waits for [`Faults::release`](super::Faults::release).
    HoldReply,
    /// Answers reads as a node would that is this many blocks behind.
    Lag(u64),
    /// Refuses an `eth_getLogs` that spans more than this many blocks.
    LogRange(u64),
    /// Gives receipts a zero `blockHash` and `provisional: true`, as Nitro does before a block is sealed.
    Provisional,
}

impl Fault {
    /// A [`Fault::Error`] with this code and message.
    pub fn error(code: i64, message: impl Into<String>) -> Self {
        Self::Error(RpcError::new(code, message))
    }

    /// Whether it can have an effect on this method.
    pub(super) fn concerns(&self, method: &str) -> bool {
        match self {
            Self::Swallow => method == "eth_sendRawTransaction",
            Self::LogRange(_) => method == "eth_getLogs",
            Self::Provisional => method == "eth_getTransactionReceipt",
            _ => true,
        }
    }

    pub(super) fn decides_fate(&self) -> bool {
        matches!(
            self,
            Self::Unreachable | Self::Status(_) | Self::Error(_) | Self::LoseReply | Self::Swallow
        )
    }

    /// Whether it changes the answer to a call, as opposed to the HTTP exchange around it.
    pub(super) fn changes_answer(&self) -> bool {
        matches!(
            self,
            Self::Error(_) | Self::Swallow | Self::Lag(_) | Self::LogRange(_) | Self::Provisional
        )
    }
}
