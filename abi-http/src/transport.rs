//! Outbound HTTP, on pooled connections.

#[cfg(test)]
mod tests;

use std::{
    error::Error,
    iter,
    sync::{Arc, LazyLock},
    time::Duration,
};

use abi_core::transport::{Exchange, Transport, TransportError};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderValue, Request, Response, Uri, Version, header::AUTHORIZATION};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self, Client,
        connect::{Connect, HttpConnector, dns::GaiResolver},
    },
    rt::{TokioExecutor, TokioTimer},
};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, RootCertStore, crypto::ring};

use crate::guard::{Guard, GuardedResolver, NotPublic};

/// Shared among a host's addresses, so that a dead one leaves time for the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under the minute after which most servers and load balancers close a connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is small and quick to build"
)]
static TLS: LazyLock<ClientConfig> = LazyLock::new(|| {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default versions")
        .with_root_certificates(roots)
        .with_no_client_auth()
});

type Pool<Resolver> = Client<HttpsConnector<HttpConnector<Resolver>>, Full<Bytes>>;

/// The [`Transport`] for real networks: HTTP/1.1 on tokio, trusting the system's certificate roots
/// and Mozilla's. It ignores proxy variables. Clones share their connections.
///
/// An exchange that is not [`operator_chosen`](Exchange::operator_chosen) reaches only public
/// addresses and [allowed](Self::allow) ranges. In one that is, `user:password@` in the URL is sent
/// as Basic authentication.
#[derive(Debug, Clone)]
pub struct HttpTransport {
    guard: Guard,
    // Two pools, so that a guarded request never gets a connection that nobody checked.
    guarded: Pool<GuardedResolver<GaiResolver>>,
    unguarded: Pool<GaiResolver>,
}

impl HttpTransport {
    /// A transport that allows no range beyond the public ones.
    pub fn new() -> Self {
        Self::guarded_by(Guard::default())
    }

    /// Lets any URL reach `range`, even one that a stranger supplied.
    #[must_use]
    pub fn allow(mut self, range: IpNet) -> Self {
        self.guard.allowed.push(range);
        Self::guarded_by(self.guard)
    }

    fn guarded_by(guard: Guard) -> Self {
        let resolver = GuardedResolver { guard: guard.clone(), resolver: GaiResolver::new() };
        Self { guard, guarded: pool(resolver), unguarded: pool(GaiResolver::new()) }
    }
}

impl Default for HttpTransport {
    fn default() -> Self {
        Self::new()
    }
}

impl HttpTransport {
    /// The response, with its body unread and no limit on its time.
    pub(crate) async fn begin(
        &self,
        mut request: Request<Bytes>,
        operator_chosen: bool,
    ) -> Result<Response<Incoming>, TransportError> {
        let credentials = take_credentials(&mut request)?;
        let uri = request.uri().clone();
        let host = web_host(&uri)?;
        *request.version_mut() = Version::HTTP_11;
        let response = if operator_chosen {
            if let Some(credentials) =
                credentials.filter(|_| !request.headers().contains_key(AUTHORIZATION))
            {
                request
                    .headers_mut()
                    .try_insert(AUTHORIZATION, credentials)
                    .map_err(|_| TransportError::Forbidden)?;
            }
            self.unguarded.request(request.map(Full::new))
        } else if self.guard.permits_host(host) {
            self.guarded.request(request.map(Full::new))
        } else {
            return Err(TransportError::Forbidden);
        };
        response.await.map_err(|error| classify(&error, host))
    }
}

#[async_trait]
impl Transport for HttpTransport {
    async fn send(&self, exchange: Exchange) -> Result<Response<Bytes>, TransportError> {
        let Exchange { request, timeout, max_response_bytes, operator_chosen, .. } = exchange;
        let uri = request.uri().clone();
        let whole = async {
            let (head, body) = self.begin(request, operator_chosen).await?.into_parts();
            match Limited::new(body, max_response_bytes).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => {
                    Err(TransportError::TooLarge(max_response_bytes))
                }
                Err(error) => {
                    Err(TransportError::Broken(describe(&*error, uri.host().unwrap_or_default())))
                }
            }
        };
        tokio::time::timeout(timeout, whole).await.map_err(|_| TransportError::Timeout)?
    }

    async fn vet(&self, url: &Uri) -> Result<(), TransportError> {
        let host = web_host(url)?.trim_matches(['[', ']']);
        let lookup = tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::lookup_host((host, 0)));
        let addresses = lookup.await.map_err(|_| TransportError::Timeout)?;
        let mut addresses =
            addresses.map_err(|error| TransportError::Connect(describe(&error, host)))?;
        let is_permitted = addresses.all(|address| self.guard.permits(address.ip()));
        if is_permitted { Ok(()) } else { Err(TransportError::Forbidden) }
    }
}

fn web_host(url: &Uri) -> Result<&str, TransportError> {
    let is_web = matches!(url.scheme_str(), Some("http" | "https"));
    url.host().filter(|_| is_web).ok_or(TransportError::Forbidden)
}

fn pool<Resolver>(resolver: Resolver) -> Pool<Resolver>
where
    HttpsConnector<HttpConnector<Resolver>>: Connect + Clone,
{
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let tls = HttpsConnectorBuilder::new().with_tls_config(TLS.clone());
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .build(tls.https_or_http().enable_http1().wrap_connector(tcp))
}

/// Removes `user:password@` from the URL, and returns it as an `Authorization` value.
fn take_credentials(request: &mut Request<Bytes>) -> Result<Option<HeaderValue>, TransportError> {
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let Some((credentials, host)) = authority.rsplit_once('@') else { return Ok(None) };
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let pair: Vec<u8> = [user, ":", password].into_iter().flat_map(percent_decode_str).collect();
    let header = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(pair)));
    let mut header = header.map_err(|_| TransportError::Forbidden)?;
    header.set_sensitive(true);

    let mut parts = request.uri().clone().into_parts();
    parts.authority = host.parse().ok();
    *request.uri_mut() = Uri::from_parts(parts).map_err(|_| TransportError::Forbidden)?;
    Ok(Some(header))
}

fn classify(error: &legacy::Error, host: &str) -> TransportError {
    if causes(error).any(|cause| cause.is::<NotPublic>()) {
        TransportError::Forbidden
    } else if error.is_connect() {
        TransportError::Connect(describe(error, host))
    } else {
        TransportError::Broken(describe(error, host))
    }
}

/// The root cause. A certificate error quotes the host, and some providers put the key there.
fn describe(error: &(dyn Error + 'static), host: &str) -> String {
    causes(error).last().unwrap_or(error).to_string().replace(&format!("{host:?}"), "(hidden)")
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}
