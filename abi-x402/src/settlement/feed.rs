//! The loops of a product that learns of its settlements from the feed.

use std::{fmt::Display, time::Duration};

use abi_core::StoreError;
use futures_util::future::BoxFuture;

use super::{Settlement, Settler, reissue::as_one};

const PAGE: usize = 1024;
/// The replica that settles a transfer hears of it at once. The others look this often, in case that one dies.
const POLL: Duration = Duration::from_secs(2);

impl Settler {
    /// Hands `handle` each settlement with that kind of purpose whenever it has had an outcome, as it
    /// is by then. One may come again, after a failure or to another replica. It never completes.
    pub async fn follow<'a, E: Display + From<StoreError>>(
        &self,
        kind: &str,
        handle: impl Fn(Vec<Settlement>) -> BoxFuture<'a, Result<(), E>>,
    ) {
        loop {
            let news = self.news.notified();
            if !self.catch_up(kind, &handle).await.unwrap_or_else(warn) {
                self.clock().timeout(POLL, news).await;
            }
        }
    }

    /// One round of [`Settler::follow`]. Returns whether more may be waiting.
    pub async fn catch_up<'a, E: From<StoreError>>(
        &self,
        kind: &str,
        handle: impl Fn(Vec<Settlement>) -> BoxFuture<'a, Result<(), E>>,
    ) -> Result<bool, E> {
        let page = self.store().feed(kind, PAGE).await?;
        let Some(&(position, _)) = page.last() else { return Ok(false) };
        let (is_full, mut ours) = (page.len() == PAGE, Vec::new());
        for (_, settlement) in page {
            if *settlement.purpose.kind == *kind {
                ours.push(as_one(&**self.store(), settlement).await?);
            }
        }
        handle(ours).await?;
        self.store().acknowledge(kind, position).await?;
        Ok(is_full)
    }

    /// Runs `round` for ever, with a pause after each that fails or says that no more is waiting.
    pub async fn repeat<'a, E: Display>(
        &self,
        pause: Duration,
        round: impl Fn() -> BoxFuture<'a, Result<bool, E>>,
    ) {
        loop {
            if !round().await.unwrap_or_else(warn) {
                self.clock().sleep(pause).await;
            }
        }
    }
}

fn warn(error: impl Display) -> bool {
    tracing::warn!(%error, "a background step failed, and will be tried again");
    false
}
