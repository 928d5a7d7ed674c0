//! What a node means by a JSON-RPC error. Nodes agree on little but the words, so those are matched.

use abi_core::chain::Broadcast;
use http::StatusCode;

const REVERTED: i64 = 3;
const INVALID_PARAMS: i64 = -32602;
/// Throttling, unless the text is about the size of a query.
const LIMIT_EXCEEDED: i64 = -32005;
const THROTTLED: [i64; 3] = [429, -32007, -32016];

/// A node's error reply.
pub(super) struct NodeError {
    status: StatusCode,
    code: i64,
    /// For matching only: it may hold the URL.
    words: String,
    /// Safe to show.
    pub(super) text: String,
}

impl NodeError {
    pub(super) fn new(status: StatusCode, code: i64, message: &str, text: String) -> Self {
        Self { status, code, words: message.to_ascii_lowercase(), text }
    }

    /// Stands for a reply that took too long or was too large to be read.
    pub(super) fn overrun(text: String) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, 0, "", text)
    }

    pub(super) fn is_overrun(&self) -> bool {
        self.status == StatusCode::GATEWAY_TIMEOUT
    }

    fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    fn is_throttling(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || THROTTLED.contains(&self.code)
            || (self.code == LIMIT_EXCEEDED && !self.says(&["range", "results"]))
            || self.says(&["rate limit", "too many requests"])
    }

    /// Whether it is about the request, and not about the node's health or our access to it.
    pub(super) fn is_about_request(&self) -> bool {
        let refused = [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE];
        (self.status.is_success() || refused.contains(&self.status)) && !self.is_throttling()
    }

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
