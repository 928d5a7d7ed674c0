//! What every server process does: log, listen, and stop when told to.

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
};

use abi_x402::settlement::Workers;
use anyhow::{Context, Result};
use axum::Router;
use tokio::net::{TcpListener, TcpSocket};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

pub(crate) const DEFAULT_LISTEN: &str = "127.0.0.1:8787";
/// Connections that the kernel holds until they are accepted. The usual 128 drops bursts.
const BACKLOG: u32 = 4096;
const OPEN_FILES: u64 = 65_536;

/// Text for a person, and a JSON object a line for anything else.
pub(crate) fn start_logging(level: LevelFilter) {
    let filter = EnvFilter::builder().with_default_directive(level.into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy());
    let logs = logs.with_writer(io::stderr);
    if io::stderr().is_terminal() { logs.init() } else { logs.json().flatten_event(true).init() }
}

pub(crate) fn listen(address: SocketAddr) -> Result<TcpListener> {
    rlimit::increase_nofile_limit(OPEN_FILES).context("could not raise the open-file limit")?;
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().with_context(|| format!("could not listen on {address}; choose another with --listen"))
}

/// Serves until a signal comes, and then until the requests in progress have their answers.
pub(crate) async fn serve(listener: TcpListener, router: Router, workers: Workers) -> Result<()> {
    let signalled = stop_signal()?;
    let shutdown = async {
        signalled.await;
        tracing::info!("finishing the requests in progress");
    };
    tracing::info!(address = %listener.local_addr()?, "listening");
    tokio::select! {
        () = abi_http::serve(listener, router, shutdown) => Ok(()),
        ended = tokio::spawn(workers) => ended.context("the workers stopped; restart to resume"),
    }
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
