//! Reads the metadata and reasons that events point to. No block ever waits for a stranger's server.

use std::{convert::Infallible, pin::pin, time::Duration};

use abi_core::{B256, StoreError, Transport, transport::Exchange};
use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all, stream};
use http::{Request, header};
use url::Url;

use super::{Failure, Session, writer::Change};
use crate::{
    HOUR, Store, blobs,
    metadata::{Metadata, skill_of_reason},
    records::{Fetch, METADATA, REASONS, UNFETCHED},
    store::Order,
    table::{Edits, Key},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 3;
const AT_ONCE: usize = 32;
const PER_ROUND: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The pause doubles from two seconds up to this.
const MAX_PAUSE_SECONDS: u64 = HOUR;
/// About a month of trying.
const MAX_FAILURES: u32 = 730;

/// Reads those that are our own blobs, and queues the rest. Returns whether it queued any.
pub(super) async fn read_or_queue(
    store: &dyn Store,
    mut wanted: Vec<(B256, Fetch)>,
    edits: &mut Edits,
) -> Result<bool, StoreError> {
    wanted.retain(|(_, fetch)| !fetch.uri.trim().is_empty());
    let mut has_queued = false;
    for some in wanted.chunks(AT_ONCE) {
        let reads: Vec<_> = some.iter().map(|(_, it)| blobs::named_by(&it.uri, store)).collect();
        for ((id, fetch), blob) in some.iter().zip(try_join_all(reads).await?) {
            match blob {
                Some(blob) => drop(keep(*id, fetch, &blob, edits)),
                None => {
                    edits.put(&UNFETCHED, (0, *id), fetch);
                    has_queued = true;
                }
            }
        }
    }
    Ok(has_queued)
}

/// `None` if it is not the document that it should be.
fn keep(id: B256, fetch: &Fetch, document: &[u8], edits: &mut Edits) -> Option<()> {
    match fetch.agent {
        Some(_) => edits.put(&METADATA, id, &Metadata::read(document)?),
        None => edits.put(&REASONS, id, &skill_of_reason(document)?.to_string()),
    }
    Some(())
}

impl Session<'_> {
    pub(super) async fn fetch_documents(&self) -> Result<Infallible, Failure> {
        let (store, clock) = (&*self.parts.setup.store, &self.parts.clock);
        loop {
            let due = Key::MIN..=(clock.now().seconds(), B256::MAX);
            let due = UNFETCHED.scan(store, due, Order::Rising, PER_ROUND).await?;
            if due.is_empty() {
                clock.timeout(POLL_INTERVAL, self.queued.notified()).await;
            }
            let fetched = stream::iter(due).map(|(key, fetch)| async move {
                (key, self.fetch(fetch.uri.clone()).await, fetch)
            });
            let mut fetched = pin!(fetched.buffer_unordered(AT_ONCE).ready_chunks(PER_ROUND));
            while let Some(outcomes) = fetched.next().await {
                let mut change = Change::default();
                for ((due, id), document, fetch) in outcomes {
                    change.edits.remove(&UNFETCHED, (due, id));
                    if document.and_then(|it| keep(id, &fetch, &it, &mut change.edits)).is_some() {
                        change.touched.agents.extend(fetch.agent);
                        change.touched.profiles.extend(fetch.agent);
                    } else if fetch.failures < MAX_FAILURES {
                        let failures = fetch.failures + 1;
                        let pause = 2_u64.saturating_pow(failures).min(MAX_PAUSE_SECONDS);
                        let key = (clock.now().seconds() + pause, id);
                        change.edits.put(&UNFETCHED, key, &Fetch { failures, ..fetch });
                    }
                }
                self.writer.lock().await.write(change, |_| {}).await?;
            }
        }
    }

    async fn fetch(&self, uri: String) -> Option<Bytes> {
        let setup = &self.parts.setup;
        if let Some(blob) = blobs::named_by(&uri, &*setup.store).await.ok()? {
            return Some(blob);
        }
        let outcome = self.parts.clock.timeout(TIMEOUT, download(&uri, &*setup.transport)).await;
        let outcome = outcome.unwrap_or_else(|| Err("no answer in time".into()));
        outcome.inspect_err(|cause| tracing::info!(?uri, cause, "could not fetch a document")).ok()
    }
}

async fn download(uri: &str, transport: &dyn Transport) -> Result<Bytes, String> {
    let mut url = Url::parse(uri).map_err(|error| error.to_string())?;
    for _ in 0..=MAX_REDIRECTS {
        let request = Request::get(url.as_str())
            .header(header::ACCEPT, "application/json")
            .header(header::USER_AGENT, "abi-indexer")
            .body(Bytes::new())
            .map_err(|error| error.to_string())?;
        let response = transport.send(Exchange::new(request, TIMEOUT, blobs::MAX_BYTES)).await;
        let response = response.map_err(|error| error.to_string())?;
        let location = response.headers().get(header::LOCATION).and_then(|it| it.to_str().ok());
        match location.and_then(|location| url.join(location).ok()) {
            _ if response.status().is_success() => return Ok(response.into_body()),
            Some(next) if response.status().is_redirection() => url = next,
            _ => return Err(format!("HTTP {}", response.status())),
        }
    }
    Err("too many redirects".into())
}
