//! One keep-alive connection, which sends payments.

use std::{
    fmt::{self, Write},
    net::SocketAddr,
};

use anyhow::{Result, bail, ensure};
use memchr::memmem;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::wire::Message;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Verify,
    Settle,
    /// A buyer's paid call, whose payment is a header.
    Call,
    /// Both legs of a quote.
    Purchase,
}

impl Operation {
    fn success(self) -> &'static [u8] {
        match self {
            Self::Verify => br#""isValid":true"#,
            Self::Settle => br#""success":true"#,
            Self::Call => br#""output":"#,
            Self::Purchase => br#""status":"settled""#,
        }
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Verify => "verify",
            Self::Settle => "settle",
            Self::Call => "call",
            Self::Purchase => "purchase",
        })
    }
}

/// Where requests go.
#[derive(Clone, Copy)]
pub(crate) struct Route {
    pub(crate) address: SocketAddr,
    pub(crate) prefix: &'static str,
    pub(crate) operation: Operation,
}

pub(crate) struct Client {
    route: Route,
    /// `None` after it broke.
    stream: Option<TcpStream>,
    /// Starts with the part of the head that never changes.
    request: String,
    fixed_length: usize,
    reply: Message,
}

impl Client {
    /// Asks for something free first, so that the server has accepted the connection before any clock
    /// starts.
    pub(crate) async fn connect(route: Route) -> Result<Self> {
        let Route { address, prefix, operation } = route;
        let mut stream = open(address).await?;
        let mut reply = Message::new();
        let free = if matches!(operation, Operation::Call | Operation::Purchase) {
            "/health".into()
        } else {
            format!("{prefix}/supported")
        };
        let supported = format!("GET {free} HTTP/1.1\r\nhost: {address}\r\n\r\n");
        stream.write_all(supported.as_bytes()).await?;
        reply.read(&mut stream).await?;
        ensure!(reply.first_line().starts_with(b"HTTP/1.1 200"), "{}", describe(&reply));

        let request = format!(
            "POST {prefix}/{operation} HTTP/1.1\r\nhost: {address}\r\n\
             content-type: application/json\r\ncontent-length: "
        );
        let fixed_length = request.len();
        Ok(Self { route, stream: Some(stream), request, fixed_length, reply })
    }

    /// Fails unless the reply reports success.
    pub(crate) async fn send(&mut self, payment: &str) -> Result<()> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => open(self.route.address).await?,
        };
        self.request.truncate(self.fixed_length);
        if self.route.operation == Operation::Call {
            let order = r#"{"skill":"bench","input":"a question"}"#;
            write!(self.request, "{}\r\npayment-signature: {payment}\r\n\r\n{order}", order.len())?;
        } else {
            write!(self.request, "{}\r\n\r\n{payment}", payment.len())?;
        }
        stream.write_all(self.request.as_bytes()).await?;
        self.reply.read(&mut stream).await?;
        self.stream = Some(stream);
        if memmem::find(self.reply.body(), self.route.operation.success()).is_none() {
            bail!(describe(&self.reply));
        }
        Ok(())
    }
}

async fn open(address: SocketAddr) -> Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

fn describe(reply: &Message) -> String {
    let [status, body] = [reply.first_line(), reply.body()].map(String::from_utf8_lossy);
    format!("{status} {body:.400}")
}
