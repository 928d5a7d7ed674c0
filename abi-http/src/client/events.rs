//! Reads `/v1/stream`, and connects again when it breaks.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{sleep, timeout};

use super::Error;
use crate::HttpTransport;

/// Three missed pings.
const SILENCE: Duration = Duration::from_secs(45);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(15);
const MAX_EVENT_BYTES: usize = 1 << 20;

/// One event of the stream.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Keep it to resume in another process.
    pub id: u64,
    /// Its kind, such as `call`. Each connection begins with a `ready`.
    pub name: String,
    /// JSON. That of a `call` reads as a [`Call`](abi_agents::report::Call).
    pub data: String,
}

/// The protocol's events, with none missed or repeated across connections.
pub struct Events {
    transport: HttpTransport,
    url: String,
    last_id: Option<u64>,
    body: Option<Incoming>,
    unread: BytesMut,
    pause: Duration,
}

impl Events {
    pub(super) fn new(url: String, last_id: Option<u64>) -> Self {
        let (transport, unread) = (HttpTransport::new(), BytesMut::new());
        Self { transport, url, last_id, body: None, unread, pause: Duration::ZERO }
    }

    /// Waits for the next event, for as long as it takes. It fails only if the server will never
    /// give a stream. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.take() {
                (self.last_id, self.pause) = (Some(event.id), FIRST_PAUSE);
                return Ok(event);
            }
            let Some(body) = &mut self.body else {
                sleep(self.pause).await;
                self.pause = (self.pause * 2).clamp(FIRST_PAUSE, MAX_PAUSE);
                self.body = self.connect().await?;
                self.unread.clear();
                continue;
            };
            match timeout(SILENCE, body.frame()).await {
                Ok(Some(Ok(frame))) if self.unread.len() < MAX_EVENT_BYTES => {
                    self.unread.extend_from_slice(&frame.into_data().unwrap_or_default());
                }
                _ => self.body = None,
            }
        }
    }

    async fn connect(&self) -> Result<Option<Incoming>, Error> {
        let request = self
            .last_id
            .into_iter()
            .fold(Request::get(&self.url), |it, id| it.header("last-event-id", id));
        let request = request.body(Bytes::new()).map_err(|_| Error::Url)?;
        let Ok(Ok(response)) = timeout(SILENCE, self.transport.begin(request, true)).await else {
            return Ok(None);
        };
        let (head, body) = response.into_parts();
        match head.status.as_u16() {
            200 => Ok(Some(body)),
            408 | 429 | 500.. => Ok(None),
            _ => Err(Error::refused(&Response::from_parts(head, Bytes::new()))),
        }
    }

    /// The first whole event that has arrived.
    fn take(&mut self) -> Option<Event> {
        loop {
            let end = self.unread.windows(2).position(|pair| pair == b"\n\n")?;
            let text = String::from_utf8_lossy(&self.unread[..end]).into_owned();
            self.unread.advance(end + 2);
            let field = |name| text.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
            if let (Some(Ok(id)), Some(name), Some(data)) =
                (field("id:").map(str::parse), field("event:"), field("data:"))
            {
                return Some(Event { id, name: name.into(), data: data.into() });
            }
        }
    }
}
