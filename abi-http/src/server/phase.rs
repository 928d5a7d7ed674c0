//! What a connection is waiting for, and for how long it may. No request sets a timer.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, sleep_until},
};

/// From connecting, or from a later request's first byte, to the end of the headers.
pub(super) const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// Over the minute for which load balancers keep a connection, so that they are the ones to close.
pub(super) const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
/// In place of either, while others wait for a connection.
pub(super) const CROWDED_TIMEOUT: Duration = Duration::from_secs(1);
/// For a client to take any of a response that is waiting for it.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// What a client took too long over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Overdue {
    Headers,
    NextRequest,
    Reading,
}

#[derive(Clone, Copy)]
enum Phase {
    Busy,
    Awaiting(Overdue, Instant),
}

impl Phase {
    fn headers() -> Self {
        Self::Awaiting(Overdue::Headers, Instant::now() + HEADER_TIMEOUT)
    }

    fn idle() -> Self {
        Self::Awaiting(Overdue::NextRequest, Instant::now() + IDLE_TIMEOUT)
    }
}

/// Follows the phase of one connection.
pub(super) struct Tracker(Arc<Mutex<Phase>>);

impl Tracker {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Phase::headers())))
    }

    pub(super) fn watch<S>(&self, stream: S) -> Watched<S> {
        Watched { stream, phase: self.0.clone() }
    }

    pub(super) fn begin_request(&self) -> Busy {
        *self.0.lock() = Phase::Busy;
        Busy(self.0.clone())
    }

    /// Whether it has waited a while for a request, so that it is the first to go if there is no room.
    pub(super) fn is_idle(&self) -> bool {
        let since = match *self.0.lock() {
            Phase::Awaiting(Overdue::Headers, deadline) => deadline - HEADER_TIMEOUT,
            Phase::Awaiting(Overdue::NextRequest, deadline) => deadline - IDLE_TIMEOUT,
            Phase::Awaiting(Overdue::Reading, _) | Phase::Busy => return false,
        };
        since.elapsed() >= CROWDED_TIMEOUT
    }

    /// Completes when the client has missed a deadline.
    pub(super) async fn overdue(&self) -> Overdue {
        loop {
            let (now, phase) = (Instant::now(), *self.0.lock());
            // No deadline that is set in the meantime can be earlier than this.
            let next_look = now + HEADER_TIMEOUT;
            match phase {
                Phase::Awaiting(what, deadline) if deadline <= now => return what,
                Phase::Awaiting(_, deadline) => sleep_until(deadline.min(next_look)).await,
                Phase::Busy => sleep_until(next_look).await,
            }
        }
    }
}

/// Suspends the deadlines for as long as it lives.
pub(super) struct Busy(Arc<Mutex<Phase>>);

impl Drop for Busy {
    fn drop(&mut self) {
        *self.0.lock() = Phase::idle();
    }
}

/// A stream whose traffic moves the phase on.
pub(super) struct Watched<S> {
    stream: S,
    phase: Arc<Mutex<Phase>>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        let mut phase = self.phase.lock();
        if let Phase::Awaiting(Overdue::NextRequest, _) = *phase {
            *phase = Phase::headers();
        }
        Poll::Ready(result)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = Pin::new(&mut self.stream).poll_write_vectored(context, slices);
        let mut phase = self.phase.lock();
        *phase = match (*phase, result.is_ready()) {
            (Phase::Busy, false) => {
                Phase::Awaiting(Overdue::Reading, Instant::now() + STALL_TIMEOUT)
            }
            (Phase::Awaiting(Overdue::Reading, _), true) => Phase::Busy,
            // A large response is still being written long after hyper has taken its body.
            (Phase::Awaiting(..), true) => Phase::idle(),
            (phase, _) => phase,
        };
        result
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
