//! A node's error reply, and what any kind of node means by it.

use http::StatusCode;

/// Throttling, unless the text is about the size of a query.
const LIMIT_EXCEEDED: i64 = -32005;
const THROTTLED: [i64; 3] = [429, -32007, -32016];

pub(crate) struct NodeError {
    status: StatusCode,
    pub(crate) code: i64,
    /// For matching only: it may hold the URL.
    words: String,
    /// Safe to show.
    pub(crate) text: String,
}

impl NodeError {
    pub(crate) fn new(status: StatusCode, code: i64, message: &str, text: String) -> Self {
        Self { status, code, words: message.to_ascii_lowercase(), text }
    }

    /// Stands for a reply that took too long or was too large to be read.
    pub(crate) fn overrun(text: String) -> Self {
        Self::new(StatusCode::GATEWAY_TIMEOUT, 0, "", text)
    }

    pub(crate) fn is_overrun(&self) -> bool {
        self.status == StatusCode::GATEWAY_TIMEOUT
    }

    pub(crate) fn says(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.words.contains(phrase))
    }

    pub(crate) fn is_throttling(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            || THROTTLED.contains(&self.code)
            || (self.code == LIMIT_EXCEEDED && !self.says(&["range", "results"]))
            || self.says(&["rate limit", "too many requests"])
    }

    /// Whether it is about the request, and not about the node's health or our access to it.
    pub(crate) fn is_about_request(&self) -> bool {
        let refused = [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE];
        (self.status.is_success() || refused.contains(&self.status)) && !self.is_throttling()
    }
}
