//! Just enough HTTP/1.1. The harness shares its cores with the server that it measures, so a full
//! client would be measured too.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

/// One request or response. The buffer is reused from one to the next.
pub(crate) struct Message {
    bytes: Vec<u8>,
    body_start: usize,
}

impl Message {
    pub(crate) fn new() -> Self {
        Self { bytes: Vec::with_capacity(2048), body_start: 0 }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn first_line(&self) -> &[u8] {
        self.bytes.split(|byte| *byte == b'\r').next().unwrap_or_default()
    }

    pub(crate) fn body(&self) -> &[u8] {
        &self.bytes[self.body_start..]
    }

    /// Replaces this message with the next one. Pipelining and chunked bodies are errors.
    pub(crate) async fn read(&mut self, stream: &mut (impl AsyncRead + Unpin)) -> Result<()> {
        self.bytes.clear();
        let mut lengths = None;
        loop {
            ensure!(stream.read_buf(&mut self.bytes).await? > 0, "the connection was closed");
            if lengths.is_none() {
                lengths = head_and_body_lengths(&self.bytes)?;
            }
            if let Some((head, body)) = lengths
                && self.bytes.len() >= head + body
            {
                ensure!(self.bytes.len() == head + body, "bytes after the end of a message");
                self.body_start = head;
                return Ok(());
            }
        }
    }
}

/// `None` until the head is complete.
fn head_and_body_lengths(bytes: &[u8]) -> Result<Option<(usize, usize)>> {
    let Some(line_end) = memchr::memchr(b'\n', bytes) else { return Ok(None) };
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let parsed = httparse::parse_headers(&bytes[line_end + 1..], &mut headers)?;
    let httparse::Status::Complete((length, headers)) = parsed else { return Ok(None) };
    let header = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let body = str::from_utf8(header.context("a message has no Content-Length")?.value)?.parse()?;
    Ok(Some((line_end + 1 + length, body)))
}
