//! One request through the paywall.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    task::{Context, Poll},
};

use abi_core::{B256, Transfer, digest};
use abi_x402::{
    paywall::{Answer, Denial, Goods, Purchase, Terms, Work},
    wire::{PAYMENT_SIGNATURE, X_PAYMENT},
};
use axum::{
    BoxError,
    body::Body,
    extract::OriginalUri,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use http::{
    HeaderMap, HeaderValue, Request, StatusCode,
    header::{ACCESS_CONTROL_EXPOSE_HEADERS, CACHE_CONTROL},
};
use tower::{Service, ServiceExt};

use super::{Payment, PaywallLayer, capture::capture};
use crate::{body, cors::EXPOSED, problem::Problem};

/// A service behind a [`PaywallLayer`].
#[derive(Clone)]
pub struct Paywalled<S> {
    pub(super) inner: S,
    pub(super) layer: Arc<PaywallLayer>,
}

impl<S, B> Service<Request<B>> for Paywalled<S>
where
    S: Service<Request<Body>, Response: IntoResponse, Error: Send, Future: Send>,
    S: Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response, S::Error>>;

    /// The inner service is waited for only once a request has been paid for.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let inner = self.inner.clone().map_response(IntoResponse::into_response);
        let responding = self.layer.clone().respond(request.map(Body::new), inner);
        Box::pin(async {
            let mut response = responding.await?;
            for name in EXPOSED {
                response.headers_mut().append(ACCESS_CONTROL_EXPOSE_HEADERS, name.into());
            }
            Ok(response)
        })
    }
}

impl PaywallLayer {
    async fn respond<S>(
        self: Arc<Self>,
        request: Request<Body>,
        inner: S,
    ) -> Result<Response, S::Error>
    where
        S: Service<Request<Body>, Response = Response, Error: Send, Future: Send> + Send + 'static,
    {
        let (terms, request) = match self.quote(request).await {
            Ok(quoted) => quoted,
            Err(refusal) => return Ok(*refusal),
        };
        let deny = |denial: Denial| Ok(whole(denial.answer(&terms)));
        let fingerprint = fingerprint(&request);
        let opening = async {
            let purchase = Purchase::read(request.headers(), &terms)?;
            self.paywall.open(&terms, &purchase, fingerprint).await
        };
        let checkout = match opening.await {
            Ok(checkout) => checkout,
            Err(denial) => return deny(denial),
        };

        // On a task of its own, so that a buyer who hangs up leaves no work unpaid or unstored.
        let selling = tokio::spawn(async move {
            checkout.complete(|transfer| self.work(inner, request, transfer)).await
        });
        let delivered = match selling.await {
            Ok(Ok(sold)) => sold.deliver().await,
            Ok(Err(denial)) => Err(denial),
            Err(_) => Err(abi_x402::Unavailable::Stopped.into()),
        };
        let (mut response, receipt) = match delivered {
            Ok((Goods::Fresh(response), receipt)) => (response?, receipt),
            Ok((Goods::Stored(answer), receipt)) => (whole(answer), receipt),
            Err(denial) => return deny(denial),
        };
        if let Some(receipt) = receipt {
            response.headers_mut().extend(receipt);
            keep_from_shared_caches(response.headers_mut());
        }
        Ok(response)
    }

    async fn quote(
        &self,
        request: Request<Body>,
    ) -> Result<(Terms, Request<Bytes>), Box<Response>> {
        let (head, body) = request.into_parts();
        let origin = self.public_url.clone().unwrap_or_else(|| self.proxies.origin(&head));
        let body = body::read(body, self.max_request_bytes).await;
        let request = Request::from_parts(head, body.map_err(Problem::into_response)?);

        let mut terms = self.terms.clone();
        terms.resource.url = origin + target(&request);
        terms.prices = self.pricings.iter().map(|p| p.price(&request)).collect::<Result<_, _>>()?;
        Ok((terms, request))
    }

    async fn work<S>(
        &self,
        inner: S,
        mut request: Request<Bytes>,
        transfer: Transfer,
    ) -> Work<Result<Response, S::Error>>
    where
        S: Service<Request<Body>, Response = Response>,
    {
        // A handler that logs or forwards its headers must not give the buyer's key away.
        request.headers_mut().remove(PAYMENT_SIGNATURE);
        request.headers_mut().remove(X_PAYMENT);
        let (id, Transfer { from: payer, amount, asset, network, .. }) = (transfer.id(), transfer);
        request.extensions_mut().insert(Payment { payer, amount, asset, network, id });

        let working = async {
            let response = inner.oneshot(request.map(Body::from)).await?;
            Ok(capture(response, self.max_answer_bytes).await.ok())
        };
        let (response, copy) = match AssertUnwindSafe(working).catch_unwind().await {
            Ok(Ok(Some(captured))) => captured,
            Ok(Err(error)) => return Work { response: Err(error), succeeded: false, copy: None },
            Ok(Ok(None)) | Err(_) => {
                let message = "the handler broke off before it had answered";
                let problem = Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", message);
                (problem.into_response(), None)
            }
        };
        Work {
            succeeded: response.status() < StatusCode::BAD_REQUEST,
            response: Ok(response),
            copy,
        }
    }
}

/// The path and query as the buyer sent them, even under a nested router.
fn target<B>(request: &Request<B>) -> &str {
    let uri = request.extensions().get().map_or(request.uri(), |OriginalUri(uri)| uri);
    uri.path_and_query().map_or("/", |target| target.as_str())
}

/// What a retry must repeat.
fn fingerprint(request: &Request<Bytes>) -> B256 {
    digest([request.method().as_str().as_bytes(), target(request).as_bytes(), request.body()])
}

pub(crate) fn whole(Answer { status, headers, body }: Answer) -> Response {
    let mut response = Response::new(body.into());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

/// A shared cache would hand a paid answer to those who have not paid.
fn keep_from_shared_caches(headers: &mut HeaderMap) {
    let lines = headers.get_all(CACHE_CONTROL).iter().filter_map(|line| line.to_str().ok());
    let directives = lines.flat_map(|line| line.split(',')).map(|d| d.trim().to_ascii_lowercase());
    let is_about_sharing =
        |d: &str| ["public", "private", "s-maxage"].iter().any(|s| d.starts_with(s));
    let kept = directives.filter(|directive| !is_about_sharing(directive));
    let value = kept.fold("private".to_owned(), |value, directive| value + ", " + &directive);
    let value = HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static("private"));
    headers.insert(CACHE_CONTROL, value);
}
