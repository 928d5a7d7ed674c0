//! Shows that long work is getting on.

use std::{sync::Arc, time::Duration};

use abi_agents::{Index, Worker, report::Health};
use abi_core::{
    Transport, async_trait,
    transport::{Exchange, TransportError},
};
use bytes::Bytes;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);
const LOG_EVERY: Duration = Duration::from_secs(5);

/// A running count, which only a terminal shows.
pub(crate) fn counter(what: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} {msg}, {elapsed}");
    let counter =
        ProgressBar::new_spinner().with_message(what).with_finish(ProgressFinish::AndClear);
    style.into_iter().for_each(|style| counter.set_style(style));
    counter.enable_steady_tick(TICK);
    counter
}

/// Counts the transactions that go through it.
pub(crate) struct Sending(pub(crate) Arc<dyn Transport>, pub(crate) ProgressBar);

#[async_trait]
impl Transport for Sending {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let call: serde_json::Value =
            serde_json::from_slice(exchange.request.body()).unwrap_or_default();
        self.1.inc((call["method"] == "eth_sendRawTransaction").into());
        self.0.send(exchange).await
    }
}

/// Logs how far the index has come, whenever it is behind.
pub(crate) fn of_backfill(index: Index) -> Worker {
    Box::pin(async move {
        loop {
            tokio::time::sleep(LOG_EVERY).await;
            let Health { live, indexed_block, head_block, lag, .. } = index.health();
            if !live && lag.is_some_and(|blocks| blocks > 0) {
                tracing::info!(indexed_block, head_block, blocks_left = lag, "indexing");
            }
        }
    })
}
