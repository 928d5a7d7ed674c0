//! Time that jumps ahead whenever everything waits, and stands still while a node or a disk works.

use std::{
    sync::mpsc,
    time::{Duration, SystemTime},
};

use abi_core::{Clock, Timestamp, async_trait};
use tokio::time::{Instant, sleep};

/// The wall clock at the start, moved on by tokio's paused one.
#[derive(Clone, Copy)]
pub(crate) struct TestClock {
    start: Timestamp,
    began: Instant,
}

impl TestClock {
    pub(crate) fn new() -> Self {
        Self::starting_at(Timestamp(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap())
    }

    pub(crate) fn starting_at(start: Timestamp) -> Self {
        Self { start, began: Instant::now() }
    }
}

#[async_trait]
impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        self.start + self.began.elapsed()
    }

    async fn sleep(&self, duration: Duration) {
        sleep(duration).await;
    }
}

/// Runs work that waits for another thread or process. Tokio's clock does not jump while a
/// blocking task lives.
pub(crate) async fn in_no_time<T>(work: impl Future<Output = T>) -> T {
    let (_busy, done) = mpsc::channel::<()>();
    tokio::task::spawn_blocking(move || done.recv());
    work.await
}

pub(crate) async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// Waits for a condition, for up to five minutes on the paused clock.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
    panic!("waited in vain until {what}");
}
