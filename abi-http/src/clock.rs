//! The machine's own time.

use std::time::{Duration, UNIX_EPOCH};

use abi_core::{Clock, Timestamp};
use async_trait::async_trait;

/// The system's wall clock, with tokio's timers.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

#[async_trait]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp(0) + UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    async fn sleep(&self, duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}
