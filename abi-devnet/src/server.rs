//! Puts a [`Transport`] behind HTTP, for child processes and stock clients.

use std::future::ready;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use abi_core::transport::Transport;
use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::stream;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::jsonrpc;

/// Forwards each `POST /` to `url` through `transport`. If that fails, it closes the connection.
pub fn router(transport: Arc<dyn Transport>, url: &str) -> Router {
    let url = url.to_owned();
    Router::new()
        .route("/", post(move |body| async move { forward(&*transport, &url, body).await }))
}

async fn forward(transport: &dyn Transport, url: &str, body: Bytes) -> Response {
    let exchange = match jsonrpc::post(url, body) {
        Ok(exchange) => exchange,
        Err(error) => return (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
    };
    match transport.send(exchange).await {
        // Rebuilt, since the upstream's framing headers describe another connection.
        Ok(response) => jsonrpc::response(response.status(), response.into_body()).map(Body::from),
        // When a body fails at once, hyper drops the connection before it has flushed the head.
        Err(error) => {
            Body::from_stream(stream::once(ready(Err::<Bytes, _>(error)))).into_response()
        }
    }
}

/// Serves [`router`] on a free loopback port, until the returned value is dropped.
pub async fn serve(transport: Arc<dyn Transport>, url: &str) -> io::Result<Server> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|connection| {
        let _ = connection.set_nodelay(true);
    });
    let (stop, stopped) = oneshot::channel();
    let serving = axum::serve(listener, router(transport, url)).with_graceful_shutdown(async {
        let _ = stopped.await;
    });
    tokio::spawn(serving.into_future());
    Ok(Server { url: format!("http://{address}"), _stop: stop })
}

/// A running [`serve`].
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    url: String,
    _stop: oneshot::Sender<()>,
}

impl Server {
    /// Where it listens, as `http://127.0.0.1:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }
}
