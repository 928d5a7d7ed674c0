//! One look at one endpoint. It never pays.

use std::time::Duration;

use abi_core::transport::{Exchange, TransportError};
use bytes::Bytes;
use http::{
    Request, Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, USER_AGENT},
};
use serde_json::Value;

use super::Catalog;
use crate::{
    challenge::Challenge,
    health::{Live, Observation, Outcome, Scan},
    listing::Listing,
};

pub(super) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 * 1024;

impl Catalog {
    /// The transport's own deadline is not relied on.
    pub(crate) async fn send(
        &self,
        request: Request<Bytes>,
        timeout: Duration,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, TransportError> {
        let sending = self.0.transport.send(Exchange::new(request, timeout, max_bytes));
        self.0
            .settler
            .clock()
            .timeout(timeout, sending)
            .await
            .unwrap_or(Err(TransportError::Timeout))
    }

    /// `example` is the body to send, for a seller who checks that before it names its price.
    pub(super) async fn probe(
        &self,
        listing: &Listing,
        example: Option<&Value>,
        timeout: Duration,
    ) -> Observation {
        let request = Request::builder().method(&*listing.method).uri(&listing.endpoint);
        let request = request.header(ACCEPT, "application/json").header(USER_AGENT, "abi-scanner");
        let request = match &*listing.method {
            "GET" | "HEAD" | "DELETE" => request.body(Bytes::new()),
            _ => request
                .header(CONTENT_TYPE, "application/json")
                .body(example.map_or("{}".into(), Value::to_string).into()),
        };
        let began = self.now();
        let answer = self.send(request.unwrap_or_default(), timeout, MAX_ANSWER_BYTES).await;
        let latency_ms = answer
            .is_ok()
            .then(|| self.now().since(began).as_millis().try_into().unwrap_or(u32::MAX));
        let (outcome, problem, terms) =
            match answer.as_ref().map_err(unanswered).and_then(|it| judge(listing, it)) {
                Ok(terms) => (Outcome::Ok, None, terms),
                Err((outcome, problem)) => (outcome, Some(problem), None),
            };
        let http_status = answer.ok().map(|it| it.status().as_u16());
        Observation {
            scan: Scan { at: began.seconds(), outcome, http_status, latency_ms },
            problem,
            terms,
        }
    }
}

pub(super) fn unanswered(error: &TransportError) -> (Outcome, String) {
    match error {
        TransportError::TooLarge(bytes) => {
            (Outcome::Invalid, format!("its answer is over {} KiB; make it shorter", bytes / 1024))
        }
        TransportError::Forbidden => {
            (Outcome::Down, "its host is not on a public address; fix its DNS".into())
        }
        TransportError::Timeout => {
            (Outcome::Down, "its whole answer did not come in time; make it quicker".into())
        }
        other => (
            Outcome::Down,
            format!("{:.200}; check its host, port and certificate", other.to_string()),
        ),
    }
}

fn judge(
    listing: &Listing,
    response: &Response<Bytes>,
) -> Result<Option<(Live, Value)>, (Outcome, String)> {
    let status = response.status();
    let invalid = |fix: &str| Err((Outcome::Invalid, format!("it answered {status}; {fix}")));
    match (&listing.price, status) {
        _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => Err((
            Outcome::Down,
            format!("it answered {status}; let a request without a payment through"),
        )),
        (Some(price), StatusCode::PAYMENT_REQUIRED) => {
            let challenge = Challenge::read(response, &price.currency)
                .map_err(|fault| (Outcome::Invalid, fault))?;
            let live = challenge.nearest(price.amount, listing.payout_address.as_deref()).cloned();
            Ok(live.map(|live| (live, challenge.published())))
        }
        (None, StatusCode::PAYMENT_REQUIRED) => invalid("it is listed as free, so give it a price"),
        (None, _) if status.is_success() => Ok(None),
        _ if status.is_success() => {
            invalid("a request without a payment must get 402, unless it is listed as free")
        }
        _ if status.is_redirection() => {
            invalid("no redirect is followed, so list the URL that it leads to")
        }
        _ => invalid("check the URL and the method, and give an example_request that it takes"),
    }
}
