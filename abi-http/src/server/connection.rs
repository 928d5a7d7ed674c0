//! One connection, from its first byte to its close.

use std::{
    net::SocketAddr,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::{Router, extract::ConnectInfo};
use http::{Request, StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{self, AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::watch,
    time::timeout,
};
use tower::ServiceExt;

use super::phase::{HEADER_TIMEOUT, Overdue, Tracker};

pub(super) const MAX_HEADER_BYTES: usize = 32 * 1024;
/// How long a closing connection is still read. Closing with unread bytes resets it, and the client
/// may then never see the response.
const LINGER: Duration = Duration::from_secs(1);

/// `stopping` turns true when the server stops. Any other change says that there is no room.
pub(super) async fn serve(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let (tracker, is_endless) = (Tracker::new(), &AtomicBool::new(false));
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        is_endless.store(false, Relaxed);
        let (busy, response) = (tracker.begin_request(), routes.clone().oneshot(request));
        async move {
            // `map_err` is only a place for `busy` to live until the body has been sent.
            let hold = move |error| {
                let _ = &busy;
                error
            };
            let response = response.await?;
            let kind = response.headers().get(CONTENT_TYPE);
            is_endless.store(kind.is_some_and(|kind| kind == "text/event-stream"), Relaxed);
            Ok::<_, !>(response.map(|body| body.map_err(hold)))
        }
    });
    let overdue = {
        // hyper's own header timeout cannot tell a slow client from an idle one.
        let mut connection = pin!(
            http1::Builder::new()
                .header_read_timeout(None)
                .max_header_size(MAX_HEADER_BYTES)
                .max_buf_size(2 * MAX_HEADER_BYTES)
                .serve_connection(TokioIo::new(tracker.watch(&mut stream)), service)
        );
        let (mut overdue, mut stopped) = (pin!(tracker.overdue()), false);
        loop {
            tokio::select! {
                biased;
                _ = &mut connection => break None,
                overdue = &mut overdue => break Some(overdue),
                changed = stopping.changed(), if !stopped => {
                    if changed.is_ok() && !*stopping.borrow() {
                        if tracker.is_idle() {
                            return;
                        }
                        continue;
                    }
                    if is_endless.load(Relaxed) {
                        break None;
                    }
                    stopped = true;
                    connection.as_mut().graceful_shutdown();
                }
            }
        }
    };
    if overdue == Some(Overdue::Headers) {
        let why = format!("the request's headers did not arrive within {HEADER_TIMEOUT:?}");
        close(stream, &last_response(StatusCode::REQUEST_TIMEOUT, "", &why)).await;
    } else if !*stopping.borrow() {
        close(stream, "").await;
    }
}

/// Tells a client that there is no room for its connection.
pub(super) async fn refuse(stream: impl AsyncRead + AsyncWrite + Unpin) {
    let why = "the server has too many connections; try again shortly";
    close(stream, &last_response(StatusCode::SERVICE_UNAVAILABLE, "retry-after: 1\r\n", why)).await;
}

fn last_response(status: StatusCode, headers: &str, why: &str) -> String {
    format!(
        "HTTP/1.1 {status}\r\n{headers}connection: close\r\ncontent-type: text/plain\r\n\
        content-length: {}\r\n\r\n{why}",
        why.len()
    )
}

async fn close(mut stream: impl AsyncRead + AsyncWrite + Unpin, last_words: &str) {
    let closing = async {
        stream.write_all(last_words.as_bytes()).await?;
        stream.shutdown().await?;
        io::copy(&mut stream, &mut io::sink()).await
    };
    let _ = timeout(LINGER, closing).await;
}
