//! The chain under test: the devnet's own node, or anvil.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use abi_core::{
    Clock, Transport, async_trait,
    transport::{Exchange, TransportError},
};
use abi_devnet::{Devnet, Node, Setup};
use abi_http::HttpTransport;
use bytes::Bytes;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::time::{TestClock, in_no_time};

pub(crate) async fn start(setup: Setup, clock: TestClock) -> Devnet {
    let Some(program) = std::env::var_os("ABI_TEST_ANVIL") else {
        let node = Node::with_clock(setup.chain_id(), move || clock.now().seconds());
        return Devnet::install(Arc::new(node), Node::URL, setup).await.unwrap();
    };
    let mut process = Command::new(program)
        .args(["--port", "0", "--chain-id", &setup.chain_id().to_string()])
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let url = loop {
        let line = in_no_time(lines.next_line()).await.unwrap().unwrap();
        if let Some(address) = line.strip_prefix("Listening on ") {
            break format!("http://{address}");
        }
    };
    tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
    let anvil = Anvil { _process: process, http: HttpTransport::new(), clock, told: 0.into() };
    Devnet::install(Arc::new(anvil), &url, setup).await.unwrap()
}

struct Anvil {
    _process: Child,
    http: HttpTransport,
    clock: TestClock,
    /// The second that anvil's clock was last set to.
    told: AtomicU64,
}

#[async_trait]
impl Transport for Anvil {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let now = self.clock.now().seconds();
        let told = self.told.swap(now, Relaxed);
        in_no_time(async {
            if told != 0 && told < now {
                let call = json!({
                    "jsonrpc": "2.0", "id": 1, "method": "evm_increaseTime", "params": [now - told],
                });
                let mut telling = exchange.clone();
                *telling.request.body_mut() = call.to_string().into();
                self.http.send(telling).await?;
            }
            self.http.send(exchange).await
        })
        .await
    }
}
