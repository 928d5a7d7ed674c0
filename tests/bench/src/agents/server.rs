//! `abi serve` as an indexer, and a connection that reads from a server.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use abi_devnet::protocol::Protocol;
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::sleep};

use crate::{paths::Paths, process::Process, wire::Message};

const BACKFILL_LIMIT: Duration = Duration::from_secs(900);
const READERS: u32 = 32;

pub(super) struct Indexer {
    pub(super) process: Process,
    /// From starting the process until it had reached the head.
    pub(super) backfill: Duration,
    _directory: TempDir,
}

impl Indexer {
    /// Backfills into an empty database.
    pub(super) async fn start(
        paths: &Paths,
        protocol: &Protocol,
        rpc_url: &str,
        on_postgres: bool,
    ) -> Result<Self> {
        let directory = TempDir::new_in(&paths.scratch)?;
        write_deployment(protocol, &directory.path().join("deployment.json"))?;
        fs::write(directory.path().join("abi.toml"), r#"allow_outbound = ["127.0.0.1"]"#)?;
        let began = Instant::now();
        let mut process = Process::start(&paths.scratch.join("indexer.log"), |listen| {
            let mut command = Command::new(&paths.abi);
            command
                .current_dir(&directory)
                .env_remove("ABI_RELAYER_KEY")
                .env_remove("ABI_DB")
                .env_remove("ANTHROPIC_API_KEY");
            command.args(["serve", "--config", "abi.toml", "--deployment", "deployment.json"]);
            command.args([
                "--listen",
                &listen.to_string(),
                "--rpc-url",
                rpc_url,
                "--no-rate-limit",
            ]);
            if on_postgres {
                let schema = format!("bench_{}", rand::random::<u64>());
                command.args(["--db", &paths.postgres, "--db-schema", &schema]);
            }
            command
        })
        .await?;
        let mut reader = Reader::connect(process.address).await?;
        while reader.json("/v1/health").await?["ok"] != true {
            process.ensure_running()?;
            ensure!(began.elapsed() < BACKFILL_LIMIT, "the backfill did not end");
            sleep(Duration::from_millis(10)).await;
        }
        Ok(Self { process, backfill: began.elapsed(), _directory: directory })
    }
}

pub(crate) fn write_deployment(protocol: &Protocol, path: &Path) -> Result<()> {
    Ok(fs::write(path, serde_json::to_string(&protocol.deployment())?)?)
}

pub(crate) struct Reader {
    stream: TcpStream,
    reply: Message,
}

impl Reader {
    pub(crate) async fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, reply: Message::new() })
    }

    /// Fails unless the status is a success.
    pub(crate) async fn get(&mut self, path: &str) -> Result<&[u8]> {
        self.ask(path, format!("GET {path} HTTP/1.1\r\nhost: abi\r\n\r\n")).await
    }

    pub(crate) async fn get_as(&mut self, key: Option<&str>, path: &str) -> Result<&[u8]> {
        let Some(key) = key else { return self.get(path).await };
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: abi\r\nauthorization: Bearer {key}\r\n\r\n");
        self.ask(path, request).await
    }

    pub(crate) async fn post(&mut self, path: &str, body: &str) -> Result<&[u8]> {
        self.post_as("", path, body).await
    }

    pub(crate) async fn post_as(&mut self, key: &str, path: &str, body: &str) -> Result<&[u8]> {
        let head =
            format!("host: abi\r\nauthorization: Bearer {key}\r\ncontent-length: {}", body.len());
        self.ask(path, format!("POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}")).await
    }

    async fn ask(&mut self, path: &str, request: String) -> Result<&[u8]> {
        self.stream.write_all(request.as_bytes()).await?;
        self.reply.read(&mut self.stream).await?;
        let is_success = self.reply.first_line().starts_with(b"HTTP/1.1 2");
        ensure!(is_success, "{path}: {:.400}", String::from_utf8_lossy(self.reply.body()));
        Ok(self.reply.body())
    }

    pub(crate) async fn json(&mut self, path: &str) -> Result<Value> {
        Ok(serde_json::from_slice(self.get(path).await?)?)
    }
}

/// Answers a second, from many readers. `ask` is given a number, by which to vary its request.
pub(crate) async fn rate(
    address: SocketAddr,
    duration: Duration,
    ask: impl AsyncFn(&mut Reader, usize) -> Result<()>,
) -> Result<f64> {
    let began = Instant::now();
    let client = async |first| {
        let (mut reader, mut answers) = (Reader::connect(address).await?, 0u32);
        while began.elapsed() < duration {
            ask(&mut reader, (first + answers * READERS) as usize).await?;
            answers += 1;
        }
        anyhow::Ok(answers)
    };
    let answers: u32 = try_join_all((0..READERS).map(client)).await?.iter().sum();
    Ok(f64::from(answers) / began.elapsed().as_secs_f64())
}
