//! Many readers of the stream, each of whom must get every event.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{history::History, reads::LIVE_CALLS, server::Indexer};
use crate::chain::BLOCK_TIME;

const READERS: usize = 5_000;
const BLOCKS: u64 = 40;
const LIMIT: Duration = Duration::from_secs(120);

struct Listener {
    stream: BufReader<TcpStream>,
    last_id: Option<u64>,
}

impl Listener {
    async fn connect(address: SocketAddr) -> Result<Self> {
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(b"GET /v1/stream HTTP/1.1\r\nhost: abi\r\n\r\n").await?;
        let mut listener = Self { stream: BufReader::new(stream), last_id: None };
        listener.await_events(b"event: ready\n", 1).await?;
        Ok(listener)
    }

    /// Fails if an id is missing on the way.
    async fn await_events(&mut self, wanted: &[u8], mut count: u64) -> Result<()> {
        let mut line = Vec::new();
        while count > 0 {
            line.clear();
            ensure!(self.stream.read_until(b'\n', &mut line).await? > 0, "a stream ended");
            if let Some(id) = line.strip_prefix(b"id: ") {
                let id: u64 = str::from_utf8(id)?.trim().parse()?;
                ensure!(
                    self.last_id.replace(id).is_none_or(|last| id == last + 1),
                    "a gap before {id}"
                );
            }
            count -= u64::from(line == wanted);
        }
        Ok(())
    }
}

pub(super) async fn run(history: &mut History, indexer: &Indexer) -> Result<()> {
    // Lets the blocks of earlier measurements go by.
    sleep(Duration::from_secs(2)).await;
    let mut listeners = Vec::new();
    for _ in 0..READERS {
        listeners.push(Listener::connect(indexer.process.address).await?);
    }
    let calls = BLOCKS * LIVE_CALLS;
    let listening = listeners.into_iter().map(|mut listener| {
        tokio::spawn(async move { listener.await_events(b"event: call\n", calls).await })
    });
    let listening = try_join_all(listening);
    for _ in 0..BLOCKS {
        sleep(BLOCK_TIME).await;
        history.block(LIVE_CALLS).await?;
    }
    let mined = Instant::now();
    timeout(LIMIT, listening)
        .await
        .context("a reader lacks an event")??
        .into_iter()
        .collect::<Result<()>>()?;
    println!(
        "\nEach of {READERS} readers got all {calls} calls of {BLOCKS} blocks with no gap in its ids, \
        the last {:.2?} after the last block. The server's peak was then {:.0} MB.",
        mined.elapsed(),
        indexer.process.peak_memory()?,
    );
    Ok(())
}
