use std::{future::pending, io, net::SocketAddr};

use axum::{Router, body::Body, extract::ConnectInfo, response::Redirect, routing::get};
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode, header::HOST};
use tokio::net::TcpListener;

use super::*;

const MAX_BYTES: usize = 100;

/// Starts a server on loopback, and returns its port.
async fn server() -> u16 {
    let credentials = async |headers: HeaderMap| {
        format!(
            "{:?} {:?}",
            headers.get(AUTHORIZATION),
            headers[HOST].to_str().unwrap().contains('@')
        )
    };
    let begun = || stream::iter([io::Result::Ok("begun")]);
    let routes = Router::new()
        .route("/peer", get(async |peer: ConnectInfo<SocketAddr>| peer.to_string()))
        .route("/credentials", get(credentials))
        .route("/moved", get(async || Redirect::temporary("/peer")))
        .route("/full", get(async || "x".repeat(MAX_BYTES)))
        .route(
            "/endless",
            get(async move || Body::from_stream(stream::repeat_with(|| io::Result::Ok("more")))),
        )
        .route("/stalled", get(async move || Body::from_stream(begun().chain(stream::pending()))));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(crate::serve(listener, routes, pending()));
    port
}

fn stranger(url: String) -> Exchange {
    Exchange::new(
        Request::get(url).body(Bytes::new()).unwrap(),
        Duration::from_secs(600),
        MAX_BYTES,
    )
}

fn operator(port: u16, path: &str) -> Exchange {
    stranger(format!("http://127.0.0.1:{port}{path}")).operator_chosen()
}

#[tokio::test]
async fn a_stranger_cannot_use_the_operators_connection() {
    let (port, transport) = (server().await, HttpTransport::new());
    for host in ["127.0.0.1", "localhost", "user@127.0.0.1"] {
        let exchange = stranger(format!("http://{host}:{port}/peer"));
        transport.send(exchange.clone().operator_chosen()).await.unwrap();
        assert_eq!(transport.send(exchange).await.unwrap_err(), TransportError::Forbidden);
    }
}

#[tokio::test]
async fn an_allowed_range_is_reached_on_a_pooled_connection() {
    let transport = HttpTransport::new()
        .allow("127.0.0.0/8".parse().unwrap())
        .allow("::1/128".parse().unwrap());
    let exchange = stranger(format!("http://localhost:{}/peer", server().await));
    let first = transport.send(exchange.clone()).await.unwrap();
    assert_eq!(transport.send(exchange).await.unwrap().body(), first.body());
}

#[tokio::test]
async fn only_http_urls_are_taken() {
    for url in [format!("ftp://127.0.0.1:{}/", server().await), "/peer".into()] {
        let refused = HttpTransport::new().send(stranger(url).operator_chosen()).await;
        assert_eq!(refused.unwrap_err(), TransportError::Forbidden);
    }
}

#[tokio::test]
async fn only_the_operators_credentials_become_basic_auth() {
    let transport = HttpTransport::new().allow("127.0.0.1/32".parse().unwrap());
    let exchange = stranger(format!("http://me:p%40ss@127.0.0.1:{}/credentials", server().await));
    let seen = transport.send(exchange.clone().operator_chosen()).await.unwrap();
    assert_eq!(seen.body(), r#"Some("Basic bWU6cEBzcw==") false"#);
    assert_eq!(transport.send(exchange).await.unwrap().body(), "None false");
}

#[tokio::test]
async fn a_redirect_is_returned() {
    let response = HttpTransport::new().send(operator(server().await, "/moved")).await.unwrap();
    assert_eq!(response.status(), StatusCode::TEMPORARY_REDIRECT);
}

#[tokio::test]
async fn a_body_is_read_up_to_the_cap() {
    let (port, transport) = (server().await, HttpTransport::new());
    assert_eq!(transport.send(operator(port, "/full")).await.unwrap().body().len(), MAX_BYTES);
    let endless = transport.send(operator(port, "/endless")).await;
    assert_eq!(endless.unwrap_err(), TransportError::TooLarge(MAX_BYTES));
}

#[tokio::test]
async fn a_body_that_never_ends_runs_into_the_deadline() {
    let mut exchange = operator(server().await, "/stalled");
    exchange.timeout = Duration::from_millis(100);
    assert_eq!(HttpTransport::new().send(exchange).await.unwrap_err(), TransportError::Timeout);
}

#[tokio::test]
async fn a_failed_handshake_sends_nothing_and_hides_the_url() {
    let url = format!("https://me:secret@127.0.0.1:{}/secret", server().await);
    let error = HttpTransport::new().send(stranger(url).operator_chosen()).await.unwrap_err();
    assert!(matches!(&error, TransportError::Connect(why) if !why.contains("secret")), "{error}");
}

#[test]
fn a_certificate_error_hides_the_host() {
    let expected = "secret.test".try_into().unwrap();
    let mismatch = rustls::CertificateError::NotValidForNameContext { expected, presented: vec![] };
    let text = describe(&rustls::Error::from(mismatch), "secret.test");
    assert!(text.contains("certificate") && !text.contains("secret"), "{text}");
}
