//! A server on loopback pays anyone's gas, since all its clients are local. Behind a proxy they are not.

use std::future::ready;

use axum::{
    Json, Router,
    extract::Request,
    middleware::map_request,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::json;

pub(crate) const SAY_WHOSE_GAS: &str =
    "allow only your own recipients with --pay-to, set ABI_API_KEY, or accept that with --open";
const PROXY_HEADERS: [&str; 4] = ["forwarded", "x-forwarded-for", "x-real-ip", "via"];

/// The operator has not said that it pays for strangers.
#[derive(Clone, Copy)]
pub(crate) struct LocalOnly {
    /// Whether settle has a guard of its own. The gateway never has.
    pub(crate) is_restricted: bool,
}

impl LocalOnly {
    /// Refuses what would cost gas, if it has come through a proxy.
    pub(crate) fn guard(self, router: Router) -> Router {
        router.layer(map_request(move |request| ready(self.check(request))))
    }

    fn check(self, request: Request) -> Result<Request, Response> {
        let path = request.uri().path();
        let advice = match path {
            "/v1/x402/settle" if !self.is_restricted => SAY_WHOSE_GAS,
            _ if path.starts_with("/v1/agents/") && path.ends_with("/call") => {
                "accept that with --open"
            }
            _ => return Ok(request),
        };
        if !PROXY_HEADERS.iter().any(|name| request.headers().contains_key(*name)) {
            return Ok(request);
        }
        let message = format!("behind a proxy, anyone could spend the operator's gas; {advice}");
        let problem = json!({ "error": "unavailable", "message": message });
        Err((StatusCode::SERVICE_UNAVAILABLE, Json(problem)).into_response())
    }
}
