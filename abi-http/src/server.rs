//! Accepts HTTP/1.1 connections, within limits.

mod connection;
mod phase;
#[cfg(test)]
mod tests;

use std::{io::ErrorKind, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use tokio::{
    net::TcpListener,
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{MissedTickBehavior, interval, sleep, timeout},
};

use self::phase::CROWDED_TIMEOUT;

const MAX_CONNECTIONS: usize = 10_000;
/// Connections over the cap that wait for a place. Any more are closed without a word.
const MAX_WAITING: usize = 1_000;
const LONGEST_WAIT: Duration = CROWDED_TIMEOUT.saturating_mul(2);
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
/// | 10,000 connections | Those that have been idle for a second are closed. With none, 503 with `Retry-After` |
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
    let (places, queue) =
        (Arc::new(Semaphore::new(max_connections)), Arc::new(Semaphore::new(MAX_WAITING)));
    let (mut connections, mut shutdown) = (JoinSet::new(), pin!(shutdown));
    let mut sweeps = interval(CROWDED_TIMEOUT / 4);
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let accepted = tokio::select! {
            biased;
            () = &mut shutdown => break,
            Some(_) = connections.join_next() => continue,
            _ = sweeps.tick(), if queue.available_permits() < MAX_WAITING => {
                stop.send_replace(false);
                continue;
            }
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, peer)) => {
                let _ = stream.set_nodelay(true);
                let place = places
                    .clone()
                    .try_acquire_owned()
                    .map_err(|_| queue.clone().try_acquire_owned());
                let (places, service, stopping) =
                    (places.clone(), service.clone(), stopping.clone());
                connections.spawn(async move {
                    let _place = match place {
                        Ok(place) => place,
                        Err(Ok(_turn)) => match timeout(LONGEST_WAIT, places.acquire_owned()).await
                        {
                            Ok(Ok(place)) => place,
                            _ => return connection::refuse(stream).await,
                        },
                        Err(Err(_)) => return,
                    };
                    connection::serve(stream, peer, service, stopping).await;
                });
            }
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
