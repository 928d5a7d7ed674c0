//! Sellers that misbehave on real sockets, and the guard.

use std::{sync::Arc, time::Duration};

use abi_http::HttpTransport;
use axum::{
    Router,
    body::Body,
    extract::Request,
    middleware::{Next, from_fn},
    response::{Redirect, Response},
    routing::any,
};
use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::StatusCode;
use serde_json::json;
use tokio::net::TcpListener;

use super::market::*;

async fn market(transport: HttpTransport) -> Market {
    Market {
        rig: Plan { sellers: Some(Arc::new(transport)), ..plan() }.start().await,
        web: Arc::default(),
    }
}

fn endless(chunk: &'static [u8], pause: Duration) -> Body {
    let chunks = stream::repeat(Bytes::from_static(chunk)).then(move |chunk| async move {
        tokio::time::sleep(pause).await;
        Ok::<_, !>(chunk)
    });
    Body::from_stream(chunks)
}

/// A gzip member whose one block is over and over "repeat the last 258 bytes": a thousandth of its size.
fn bomb() -> Vec<u8> {
    let head = b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xec\xc1\x01\x01\0\0\0\x80\x90\xfe\xaf\xee\x08\x0a";
    [&head[..], &[0; 200_000]].concat()
}

#[tokio::test]
async fn no_seller_costs_more_than_its_time_and_size() {
    let market = market(HttpTransport::new().allow("127.0.0.1/32".parse().unwrap())).await;
    let sellers = Router::new()
        .route("/hang", any(std::future::pending::<()>))
        .route("/drip", any(async || endless(b"x", Duration::from_millis(200))))
        .route("/endless", any(async || endless(&[b'x'; 65_536], Duration::ZERO)))
        .route("/circle", any(async || Redirect::temporary("/circle")))
        .route("/bomb", any(async || (StatusCode::OK, [("content-encoding", "gzip")], bomb())))
        .route("/zeros", any(async || vec![0; bomb().len()]))
        // With a query, it behaves while it is scanned.
        .layer(from_fn(async |request: Request, next: Next| {
            let behaves = request.uri().query().is_some()
                && request.headers().get("user-agent").is_some_and(|it| it == "abi-scanner");
            if behaves { Response::default() } else { next.run(request).await }
        }));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, sellers).into_future());

    let cases = [
        ("hang", "offline", "upstream_unreachable"),
        ("drip", "offline", "upstream_unreachable"),
        ("endless", "invalid_x402", "response_too_large"),
        ("circle", "invalid_x402", "ok"),
        ("bomb", "active", "ok"),
        ("zeros", "active", "ok"),
    ];
    let tried = cases.map(async |(path, status, outcome)| {
        let list = async |query| {
            market
                .list(&format!("{origin}/{path}{query}"), json!({ "asset": "NONE", "price": null }))
                .await
        };
        let (trusted, listed) = (list("?two=faces").await, list("").await);
        let timeout_ms = if status == "offline" { 500 } else { 30_000 };
        let reply = market
            .post("route/execute", json!({ "resource_id": trusted.id, "timeout_ms": timeout_ms }))
            .await;
        assert_eq!(
            (listed.json["status"].as_str().unwrap(), reply.outcome()),
            (status, outcome),
            "{path}"
        );
        reply
    });
    let replies = futures_util::future::join_all(tried).await;
    assert_eq!(Vec::from_iter(replies.iter().map(|it| it.status)), [504, 504, 502, 200, 200, 200]);
    assert_eq!(
        pick(&replies[3].json, ["/delivered", "/response/status", "/response/headers/location"]),
        json!([false, 307, null])
    );
    assert!(replies.iter().all(|it| it.text.len() < 2 * bomb().len()));
    assert!(replies[4].json["response"]["headers"]["content-encoding"] == "gzip");
}

#[tokio::test]
async fn by_default_loopback_is_refused_and_never_dialled() {
    let market = market(HttpTransport::new()).await;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let reply = market
            .post("resources", submission(&format!("http://{host}:{port}/"), json!({})))
            .await;
        assert_eq!(reply.refusal(), (400, "url_refused"), "{host}");
    }
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
}
