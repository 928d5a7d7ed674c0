//! Stands between a server and anvil: delays each request and counts the calls in it.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    rc::Rc,
    time::Duration,
};

use anyhow::Result;
use serde::Deserialize;
use tokio::{
    io::{AsyncWriteExt, copy},
    net::{TcpListener, TcpSocket, TcpStream},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::wire::Message;

pub(crate) const RPC_DELAY: Duration = Duration::from_millis(20);

/// JSON-RPC calls by method. Each element of a batch is one.
pub(crate) type Calls = BTreeMap<String, u64>;

pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    calls: Rc<RefCell<Calls>>,
    _stops_on_drop: JoinSet<()>,
}

impl Proxy {
    pub(crate) fn start(node: SocketAddr, delay: Duration) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        // The peers open a connection per client. One that overflowed the backlog would lose a second.
        let listener = socket.listen(4096)?;
        let address = listener.local_addr()?;
        let calls = Rc::default();
        let mut task = JoinSet::new();
        task.spawn_local(accept(listener, node, delay, Rc::clone(&calls)));
        Ok(Self { address, calls, _stops_on_drop: task })
    }

    /// The calls since this was last asked.
    pub(crate) fn take_calls(&self) -> Calls {
        self.calls.take()
    }
}

async fn accept(
    listener: TcpListener,
    node: SocketAddr,
    delay: Duration,
    calls: Rc<RefCell<Calls>>,
) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((server, _)) => {
                connections.spawn_local(relay(server, node, delay, Rc::clone(&calls)))
            }
            Err(error) => return eprintln!("the RPC proxy stopped: {error}"),
        };
        // A connection always ends in an error: one side closes it.
        while connections.try_join_next().is_some() {}
    }
}

async fn relay(
    mut server: TcpStream,
    node: SocketAddr,
    delay: Duration,
    calls: Rc<RefCell<Calls>>,
) -> Result<()> {
    let mut node = TcpStream::connect(node).await?;
    server.set_nodelay(true)?;
    node.set_nodelay(true)?;
    let (mut from_server, mut to_server) = server.split();
    let (mut from_node, mut to_node) = node.split();
    let requests = async {
        let mut request = Message::new();
        loop {
            request.read(&mut from_server).await?;
            let due = Instant::now() + delay;
            count(request.body(), &mut calls.borrow_mut())?;
            sleep_until(due).await;
            to_node.write_all(request.bytes()).await?;
        }
    };
    tokio::select! {
        result = requests => result,
        result = copy(&mut from_node, &mut to_server) => Ok(result.map(drop)?),
    }
}

fn count(body: &[u8], calls: &mut Calls) -> Result<()> {
    #[derive(Deserialize)]
    struct Call {
        method: String,
    }

    let batch: Vec<Call> = match body.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice(body)?,
        _ => vec![serde_json::from_slice(body)?],
    };
    for call in batch {
        *calls.entry(call.method).or_default() += 1;
    }
    Ok(())
}
