//! Reads the metadata and reasons that events point to. No block ever waits for a stranger's server.

use std::{pin::pin, time::Duration};

use abi_core::{B256, StoreError, Transport, transport::Exchange};
use alloy_primitives::keccak256;
use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all, stream};
use http::{Request, header};
use url::Url;

use super::{Failure, Session, writer::Change};
use crate::{
    HOUR, Store, blobs,
    metadata::{Metadata, skill_of_reason},
    records::{AGENTS, CONTENTS, Fetch, MAX_EDITIONS, METADATA, REASONS, UNFETCHED},
    store::Order,
    table::{Edits, Key},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 3;
const PER_ROUND: usize = 64;
const BLOBS_AT_ONCE: usize = 4;
/// The blobs that one revision reads. Any more wait in the queue.
const INLINE_BYTES: usize = 2 << 20;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The pause doubles from two seconds up to this.
const MAX_PAUSE_SECONDS: u64 = HOUR;
/// About a month of trying, or half an hour for metadata that has been replaced.
const MAX_FAILURES: u32 = 730;
const MAX_FAILURES_ONCE_REPLACED: u32 = 10;

/// Reads those that are our own blobs, and queues the rest. Returns whether it queued any.
pub(super) async fn read_or_queue(
    store: &dyn Store,
    mut wanted: Vec<(B256, Fetch)>,
    edits: &mut Edits,
) -> Result<bool, StoreError> {
    wanted.retain(|(_, fetch)| !fetch.uri.trim().is_empty());
    let (mut has_queued, mut bytes) = (false, 0);
    for some in wanted.chunks(BLOBS_AT_ONCE) {
        let blobs = if bytes < INLINE_BYTES { own_blobs(store, some).await? } else { Vec::new() };
        for (position, (id, fetch)) in some.iter().enumerate() {
            if let Some(Some(blob)) = blobs.get(position) {
                bytes += blob.len();
                keep(*id, fetch, blob, edits);
            } else {
                edits.put(&UNFETCHED, (0, *id), fetch);
                has_queued = true;
            }
        }
    }
    Ok(has_queued)
}

async fn own_blobs<K>(
    store: &dyn Store,
    wanted: &[(K, Fetch)],
) -> Result<Vec<Option<Bytes>>, StoreError> {
    let reads: Vec<_> =
        wanted.iter().map(|(_, fetch)| blobs::named_by(&fetch.uri, store)).collect();
    try_join_all(reads).await
}

/// `None` if it is not the document that it should be.
fn keep(id: B256, fetch: &Fetch, document: &[u8], edits: &mut Edits) -> Option<()> {
    if fetch.subject.is_some() {
        let hash = keccak256(document);
        edits.put(&METADATA, hash, &Metadata::read(document)?);
        edits.put(&CONTENTS, id, &hash);
    } else {
        edits.put(&REASONS, id, &skill_of_reason(document)?.to_string());
    }
    Some(())
}

impl Session<'_> {
    pub(super) async fn fetch_documents(&self) -> Result<!, Failure> {
        let (store, clock) = (&*self.parts.setup.store, &self.parts.clock);
        loop {
            let due = Key::MIN..=(clock.now().seconds(), B256::MAX);
            let due = UNFETCHED.scan(store, due, Order::Rising, PER_ROUND).await?;
            if due.is_empty() {
                clock.timeout(POLL_INTERVAL, self.queued.notified()).await;
            }
            self.fetch_round(due).await?;
        }
    }

    async fn fetch_round(&self, due: Vec<((u64, B256), Fetch)>) -> Result<(), Failure> {
        let store = &*self.parts.setup.store;
        // Every read ends first. One that was left waiting would keep a connection from the write.
        let mut blobs = Vec::new();
        for some in due.chunks(BLOBS_AT_ONCE) {
            blobs.extend(own_blobs(store, some).await?);
        }
        let ids = due.iter().map(|(_, fetch)| fetch.subject.unwrap_or_default().0).collect();
        let agents = AGENTS.get_each(store, ids).await?;

        let fetches = due.into_iter().zip(blobs).zip(agents).map(
            |(((key, fetch), blob), agent)| async move {
                let newer = fetch
                    .subject
                    .zip(agent)
                    .map_or(0, |((_, it), agent)| agent.editions.saturating_sub(it));
                let (document, tries) = match (newer, blob) {
                    (MAX_EDITIONS.., _) => (None, 0),
                    (0, None) => (self.download(&fetch.uri).await, MAX_FAILURES),
                    (_, None) => (self.download(&fetch.uri).await, MAX_FAILURES_ONCE_REPLACED),
                    (_, blob) => (blob, 0),
                };
                (key, document, fetch.failures < tries, fetch)
            },
        );
        let mut fetched =
            pin!(stream::FuturesUnordered::from_iter(fetches).ready_chunks(PER_ROUND));
        while let Some(outcomes) = fetched.next().await {
            let mut change = Change::default();
            for ((due, id), document, may_retry, fetch) in outcomes {
                change.edits.remove(&UNFETCHED, (due, id));
                if document.and_then(|it| keep(id, &fetch, &it, &mut change.edits)).is_some() {
                    change.touched.documented.extend(fetch.subject.map(|(agent, _)| agent));
                } else if may_retry {
                    let failures = fetch.failures + 1;
                    let pause = 2_u64.saturating_pow(failures).min(MAX_PAUSE_SECONDS);
                    let key = (self.parts.clock.now().seconds() + pause, id);
                    change.edits.put(&UNFETCHED, key, &Fetch { failures, ..fetch });
                }
            }
            change.touched.agents = change.touched.documented.clone();
            self.writer.lock().await.write(change, |_| {}).await?;
        }
        Ok(())
    }

    async fn download(&self, uri: &str) -> Option<Bytes> {
        let outcome =
            self.parts.clock.timeout(TIMEOUT, get(uri, &*self.parts.setup.transport)).await;
        let outcome = outcome.unwrap_or_else(|| Err("no answer in time".into()));
        outcome.inspect_err(|cause| tracing::info!(?uri, cause, "could not fetch a document")).ok()
    }
}

async fn get(uri: &str, transport: &dyn Transport) -> Result<Bytes, String> {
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
