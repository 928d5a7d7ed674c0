//! Why a question has no answer.

use abi_core::StoreError;

/// Why the index did not answer, or did not start.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No agent has that id or ticker.
    #[error("no agent has that id or ticker")]
    UnknownAgent,
    /// No arena has that id.
    #[error("no arena has that id")]
    UnknownArena,
    /// The store holds the index of another deployment or release, which is being replaced.
    #[error("the index is being rebuilt; try again shortly")]
    Rebuilding,
    /// A subscriber fell so far behind that its next event is gone.
    #[error("the reader fell too far behind the stream; connect again")]
    Behind,
    /// The node and the deployment are of different chains.
    #[error("the deployment is on chain {expected}, and the node serves chain {found}")]
    WrongChain {
        /// The deployment's.
        expected: u64,
        /// The node's.
        found: u64,
    },
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}
