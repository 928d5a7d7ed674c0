//! The `abi` binary as a child process, in real time.

use std::{path::Path, process::Stdio, time::Duration};

use abi_core::{Clock, Transport, transport::Exchange};
use abi_devnet::{Devnet, Faults, Setup, test_key};
use abi_http::{HttpTransport, SystemClock};
use bytes::Bytes;
use http::Request;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    sync::watch,
};

use super::{Payment, RELAYER, Reply, TestClock, node, postgres};

/// Stands for the key that providers put in their URLs.
pub(crate) const URL_SECRET: &str = "s3cr3t-t0k3n";

pub(crate) fn abi(directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_abi"));
    command.args(arguments.split_whitespace()).current_dir(directory).kill_on_drop(true);
    command
        .env_remove("RUST_LOG")
        .env_remove("ABI_API_KEY")
        .env_remove("ABI_DB")
        .env_remove("ABI_RPC_URL")
        .env_remove("ABI_PRIVATE_KEY")
        .env_remove("ABI_GATEWAY_KEY")
        .env_remove("ABI_ESCROW_KEY")
        .env_remove("ABI_FEE_KEY")
        .env_remove("ABI_AGENT_KEY")
        .env_remove("ANTHROPIC_API_KEY")
        .stdout(Stdio::null());
    command.env("ABI_RELAYER_KEY", test_key(RELAYER).to_string());
    command
}

/// What it printed, or else what it complained of.
pub(crate) async fn output(mut command: Command) -> Result<String, String> {
    let output = command.stdout(Stdio::piped()).stderr(Stdio::piped()).output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub(crate) struct Server {
    pub(crate) process: Child,
    pub(crate) url: String,
    pub(crate) log: watch::Receiver<Vec<Value>>,
}

impl Server {
    pub(crate) async fn start(mut command: Command) -> Self {
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();
        let (logged, log) = watch::channel(Vec::new());
        tokio::spawn(async move {
            while let Some(line) = lines.next_line().await.unwrap() {
                let entry = line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"));
                logged.send_modify(|log| log.push(entry));
            }
        });
        let mut server = Self { process, url: String::new(), log };
        server.url = format!(
            "http://{}",
            server.until_logged("listening").await["address"].as_str().unwrap()
        );
        server
    }

    pub(crate) async fn until_logged(&mut self, message: &str) -> Value {
        let find = |log: &Vec<Value>| log.iter().find(|entry| entry["message"] == message).cloned();
        find(&self.log.wait_for(|log| find(log).is_some()).await.unwrap()).unwrap()
    }

    /// When it last took a relayer key's lease.
    pub(crate) fn took_a_key_at(&self) -> Option<String> {
        let log = self.log.borrow();
        Some(log.iter().rfind(|it| it["message"] == "took a relayer key")?["timestamp"].to_string())
    }

    pub(crate) async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    pub(crate) fn post(
        &self,
        path: &str,
        body: Value,
        api_key: &str,
    ) -> impl Future<Output = Option<Reply>> + use<> {
        post(format!("{}{path}", self.url), body, ("authorization", &format!("Bearer {api_key}")))
    }

    pub(crate) fn settle(&self, payment: &Payment) -> impl Future<Output = Option<Reply>> + use<> {
        self.post("/v1/x402/settle", payment.v2(), "")
    }
}

/// `None` if the connection breaks.
pub(crate) fn post(
    url: String,
    body: Value,
    (name, value): (&str, &str),
) -> impl Future<Output = Option<Reply>> + use<> {
    let request =
        Request::post(url).header(name, value).body(Bytes::from(body.to_string())).unwrap();
    let exchange = Exchange::new(request, Duration::from_secs(120), 1 << 20).operator_chosen();
    async { HttpTransport::new().send(exchange).await.ok().map(Reply::from) }
}

/// A chain that a child process can reach, and a directory for it.
pub(crate) struct Site {
    pub(crate) devnet: Devnet,
    pub(crate) faults: Faults,
    pub(crate) rpc: abi_devnet::Server,
    pub(crate) directory: TempDir,
    /// The flags that name it.
    pub(crate) database: String,
}

impl Site {
    pub(crate) async fn new(setup: Setup) -> Self {
        let devnet = node::start(setup, TestClock::new()).await;
        let faults = Faults::new(devnet.transport());
        let rpc = abi_devnet::serve(faults.transport(), devnet.url()).await.unwrap();
        let database = postgres::url().map_or("--db abi.db".into(), |url| {
            format!("--db {url} --db-schema {}", postgres::fresh_schema())
        });
        Self { database, devnet, faults, rpc, directory: TempDir::new().unwrap() }
    }

    pub(crate) fn rpc_url(&self) -> String {
        format!("{}/?key={URL_SECRET}", self.rpc.url())
    }

    pub(crate) fn flags(&self) -> String {
        format!(
            "{} --rpc-url {} --asset {}",
            self.database,
            self.rpc_url(),
            self.devnet.token().address
        )
    }

    pub(crate) fn command(&self) -> Command {
        abi(
            self.directory.path(),
            &format!("serve --listen 127.0.0.1:0 {} --no-rate-limit", self.flags()),
        )
    }

    /// Whether `abi audit` passes, and what it prints.
    pub(crate) async fn audit(&self) -> (bool, String) {
        let mut command = abi(self.directory.path(), &format!("audit {}", self.flags()));
        let output =
            command.env_remove("ABI_RELAYER_KEY").stdout(Stdio::piped()).output().await.unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    pub(crate) fn payment(&self, key: usize) -> Payment {
        Payment::new(&self.devnet, key, SystemClock.now())
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        let path = self.directory.path().join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}
