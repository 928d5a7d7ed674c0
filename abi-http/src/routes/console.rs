//! The console: static files, which read the public API from the browser.

use axum::{Router, response::Redirect, routing::get};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};

/// The page shows what strangers wrote, so it may run and reach nothing but this server.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

/// The path, content type and text of each of these files.
macro_rules! files {
    ($kind:literal: $($name:literal)+) => {
        &[$((concat!("/console/", $name), $kind, include_str!(concat!("../../console/", $name)))),+]
    };
}

const FILES: [&[(&str, &str, &str)]; 4] = [
    &[("/console/", "text/html; charset=utf-8", include_str!("../../console/index.html"))],
    files!("text/css; charset=utf-8": "console.css"),
    files!("image/svg+xml": "icon.svg"),
    files!("text/javascript; charset=utf-8":
        "agent.js" "agents.js" "api.js" "catalog.js" "chart.js" "controls.js" "dom.js" "flow.js"
        "format.js" "job.js" "jobs.js" "live.js" "main.js" "overview.js" "payments.js"
        "resource.js" "settlements.js" "setup.js" "theme.js" "widgets.js"
    ),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    // Relative, since the app may be nested under a prefix.
    let router = Router::new().route("/console", get(async || Redirect::temporary("console/")));
    FILES.into_iter().flatten().fold(router, |router, &(path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, text)))
    })
}
