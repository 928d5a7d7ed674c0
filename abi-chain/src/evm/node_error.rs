//! What an EVM node means by a JSON-RPC error. Nodes agree on little but the words, so those are matched.

use abi_core::chain::Broadcast;

pub(super) use crate::rpc::NodeError;

const REVERTED: i64 = 3;
const INVALID_PARAMS: i64 = -32602;

impl NodeError {
    pub(super) fn is_revert(&self) -> bool {
        self.code == REVERTED || self.says(&["revert"])
    }

    /// Whether a narrower `eth_getLogs` might be served.
    pub(super) fn is_range_too_wide(&self) -> bool {
        self.says(&["range", "results", "limit", "too large", "at most"])
            && !self.is_lagging()
            && !self.is_throttling()
    }

    /// Whether the node has not reached a block that it was asked about.
    pub(super) fn is_lagging(&self) -> bool {
        self.says(&["head block", "invalid block range params", "header not found"])
            || self.is_unknown_block()
    }

    pub(super) fn is_unsupported_tag(&self) -> bool {
        let phrases = ["not supported", "unsupported", "invalid block tag"];
        self.is_about_request()
            && !self.is_unknown_block()
            && (self.code == INVALID_PARAMS || self.says(&phrases))
    }

    pub(super) fn is_unknown_block(&self) -> bool {
        self.is_about_request() && self.says(&["block not found", "unknown block"])
    }

    /// What it means as the answer to a broadcast, if it is one.
    pub(super) fn broadcast(&self) -> Option<Broadcast> {
        let pooled = ["already known", "already imported", "replacement transaction underpriced"];
        let deferred = ["nonce too high", "insufficient funds", "pool is full", "queue is full"];
        if self.says(&pooled) {
            Some(Broadcast::Pooled)
        } else if self.says(&["nonce too low"]) {
            Some(Broadcast::Superseded)
        } else if self.says(&["underpriced", "below minimum", "less than block base fee"]) {
            Some(Broadcast::Underpriced)
        } else if self.says(&deferred) {
            Some(Broadcast::Deferred(self.text.clone()))
        } else {
            self.is_about_request().then(|| Broadcast::Rejected(self.text.clone()))
        }
    }
}
