//! Accepts HTTP/1.1 connections, within limits.

mod connection;
mod phase;
#[cfg(test)]
mod tests;

use std::{io::ErrorKind, pin::pin, time::Duration};

use axum::Router;
use tokio::{
    net::TcpListener,
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

const MAX_CONNECTIONS: usize = 10_000;
/// Connections over the cap that are being told so. Any more are closed without a word.
const MAX_REFUSALS: usize = 1_000;
/// Time for descriptors or memory to come free after a failed accept.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(45);

/// Serves `service` until `shutdown` completes, then gives requests in progress 45 s to finish.
/// Event streams are closed at once, since their clients connect again.
///
/// Each request carries the peer's address as [`ConnectInfo<SocketAddr>`]. Its future is dropped
/// when the client hangs up. The size of a request's body and the time it may take are for
/// `service` to limit.
///
/// | Limit | Past it |
/// |---|---|
/// | 10,000 connections | 503 with `Retry-After` |
/// | 32 KiB of headers, or 100 of them | 431 |
/// | 10 s to send the headers | 408 |
/// | 75 s between requests | The connection is closed |
/// | 30 s without reading any of a streamed response | The connection is closed |
///
/// [`ConnectInfo<SocketAddr>`]: axum::extract::ConnectInfo
pub async fn serve(listener: TcpListener, service: Router, shutdown: impl Future<Output = ()>) {
    serve_up_to(MAX_CONNECTIONS, listener, service, shutdown).await;
}

async fn serve_up_to(
    max_connections: usize,
    listener: TcpListener,
    service: Router,
    shutdown: impl Future<Output = ()>,
) {
    // Builds each route once, and not once per request.
    let service = service.with_state(());
    let (stop, stopping) = watch::channel(false);
    let (mut connections, mut refusals) = (JoinSet::new(), JoinSet::new());
    let mut shutdown = pin!(shutdown);
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => continue,
            Some(_) = refusals.join_next() => continue,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, peer)) if connections.len() < max_connections => {
                let _ = stream.set_nodelay(true);
                connections.spawn(connection::serve(
                    stream,
                    peer,
                    service.clone(),
                    stopping.clone(),
                ));
            }
            Ok((stream, _)) if refusals.len() < MAX_REFUSALS => {
                refusals.spawn(connection::refuse(stream));
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!(%error, "could not accept a connection; check the open-file limit");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    stop.send_replace(true);
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
        tracing::warn!(connections = connections.len(), "stopped with requests in progress");
    }
    connections.shutdown().await;
}
