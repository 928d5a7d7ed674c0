//! What a browser needs in order to pay.

use std::time::Duration;

use abi_x402::wire::{PAYMENT_REQUIRED, PAYMENT_RESPONSE, X_PAYMENT_RESPONSE};
use http::{HeaderName, header::RETRY_AFTER};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};

/// The response headers that a paying script must be able to read.
pub(crate) const EXPOSED: [HeaderName; 4] =
    [PAYMENT_REQUIRED, PAYMENT_RESPONSE, X_PAYMENT_RESPONSE, RETRY_AFTER];

/// Lets pages of any origin call and pay, without cookies. Put it outside the paywall, which
/// charges for a preflight like any other request.
pub fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(Any)
        // A wildcard would not cover `Authorization`.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(EXPOSED)
        .max_age(Duration::from_hours(1))
}
