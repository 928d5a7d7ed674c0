//! The one shape of an HTTP error.

use std::{fmt::Display, time::Duration};

use abi_x402::{Unavailable, wire};
use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

/// Why a request was not served.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Problem {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    retry_after: Option<Duration>,
    /// A stable code.
    error: &'static str,
    /// The cause, in words.
    message: String,
    /// The parameters or fields that are wrong.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    issues: Vec<Issue>,
    #[serde(flatten)]
    #[schema(ignore, value_type = Object)]
    beside: Option<Box<Value>>,
}

/// One parameter or field that is wrong.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Issue {
    /// Its name, with dots between nested ones.
    path: String,
    /// What is wrong with it.
    message: String,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, error: &'static str, message: impl Display) -> Self {
        let message = message.to_string();
        Self { status, retry_after: None, error, message, issues: Vec::new(), beside: None }
    }

    pub(crate) fn bad_request(path: impl Display, cause: impl Display) -> Self {
        let issues = vec![Issue { path: path.to_string(), message: cause.to_string() }];
        let message = format!("{path}: {cause}");
        Self { issues, ..Self::new(StatusCode::BAD_REQUEST, "bad_request", message) }
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }

    pub(crate) fn rate_limited(message: impl Display, wait: Duration) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", message).retry_after(wait)
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// One refusal that lists the issues of both.
    pub(crate) fn and(mut self, other: Self) -> Self {
        self.issues.extend(other.issues);
        Self { message: format!("{}; {}", self.message, other.message), ..self }
    }

    /// Adds the fields of `reply`, where stock x402 clients look for the cause.
    pub(crate) fn beside(self, reply: impl Serialize) -> Self {
        Self { beside: serde_json::to_value(reply).ok().map(Box::new), ..self }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn code(&self) -> &'static str {
        self.error
    }
}

impl From<Unavailable> for Problem {
    fn from(cause: Unavailable) -> Self {
        let message = cause.public_message();
        if message != cause.to_string() {
            tracing::warn!(%cause, "a request could not be served");
        }
        let (status, error) = cause.http_error();
        Self { retry_after: Some(cause.retry_after()), ..Self::new(status, error, message) }
    }
}

impl From<abi_agents::Error> for Problem {
    fn from(error: abi_agents::Error) -> Self {
        use abi_agents::Error;
        match error {
            Error::UnknownAgent | Error::UnknownArena => Self::not_found(error),
            Error::Store(error) => Unavailable::from(error).into(),
            _ => Self::unavailable(error).retry_after(Duration::from_secs(1)),
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.respond("message")
    }
}

impl Problem {
    /// With its words under that name.
    pub(crate) fn body(&self, words: &str) -> Value {
        let mut body = serde_json::json!(self);
        body[words] = body.as_object_mut().and_then(|it| it.remove("message")).unwrap_or_default();
        body
    }

    pub(crate) fn respond(self, words: &str) -> Response {
        let mut response = (self.status, Json(self.body(words))).into_response();
        let headers = response.headers_mut();
        if let Some(wait) = self.retry_after {
            headers.insert(RETRY_AFTER, wire::retry_after(wait));
        }
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
