use std::{future::pending, net::SocketAddr};

use axum::routing::get;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    net::TcpStream,
    sync::{mpsc, oneshot},
    task::JoinHandle,
    time::Instant,
};

use super::{
    connection::MAX_HEADER_BYTES,
    phase::{HEADER_TIMEOUT, IDLE_TIMEOUT},
    *,
};

const REQUEST: &[u8] = b"GET / HTTP/1.1\r\n\r\n";
const PIPE_BYTES: usize = 1024;

/// A connection without a socket, so that a paused clock cannot run ahead of its bytes.
fn pipe(routes: Router) -> DuplexStream {
    let (client, server) = duplex(PIPE_BYTES);
    tokio::spawn(async {
        let (_stop, stopping) = watch::channel(false);
        connection::serve(server, ([127, 0, 0, 1], 1).into(), routes, stopping).await;
    });
    client
}

fn hello() -> Router {
    Router::new().route("/", get(async || "hello"))
}

async fn read_some(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut bytes = Vec::with_capacity(PIPE_BYTES);
    stream.read_buf(&mut bytes).await.unwrap();
    String::from_utf8(bytes).unwrap()
}

/// A server with room for one connection, whose requests wait to be handed their answers.
struct Server {
    address: SocketAddr,
    requests: mpsc::Receiver<oneshot::Sender<&'static str>>,
    task: JoinHandle<()>,
}

impl Server {
    async fn start(shutdown: impl Future<Output = ()> + Send + 'static) -> Self {
        let (arrived, requests) = mpsc::channel(1);
        let handler = async move || {
            let (reply, answer) = oneshot::channel();
            arrived.send(reply).await.unwrap();
            answer.await.unwrap()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = Router::new().route("/", get(handler));
        Self { address, requests, task: tokio::spawn(serve_up_to(1, listener, routes, shutdown)) }
    }

    async fn send(&self) -> TcpStream {
        let mut client = TcpStream::connect(self.address).await.unwrap();
        client.write_all(REQUEST).await.unwrap();
        client
    }
}

#[tokio::test(start_paused = true)]
async fn trickled_headers_get_408_even_after_a_good_request() {
    let mut client = pipe(hello());
    client.write_all(REQUEST).await.unwrap();
    assert!(read_some(&mut client).await.contains("content-length: 5"));
    sleep(IDLE_TIMEOUT / 2).await;

    let start = Instant::now();
    client.write_all(b"GET / HT").await.unwrap();
    sleep(HEADER_TIMEOUT / 2).await;
    client.write_all(b"TP/1.1\r\n").await.unwrap();
    let response = read_some(&mut client).await;
    assert!(response.starts_with("HTTP/1.1 408") && response.ends_with("within 10s"), "{response}");
    assert_eq!(start.elapsed(), HEADER_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn only_time_between_requests_counts_as_idle() {
    let mut client = pipe(Router::new().route("/", get(async || sleep(IDLE_TIMEOUT * 2).await)));
    client.write_all(REQUEST).await.unwrap();
    assert!(read_some(&mut client).await.starts_with("HTTP/1.1 200"));
    let start = Instant::now();
    assert_eq!(read_some(&mut client).await, "");
    assert_eq!(start.elapsed(), IDLE_TIMEOUT);
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_gets_the_whole_response() {
    let mut client = pipe(Router::new().route("/", get(async || "x".repeat(8 * PIPE_BYTES) + "!")));
    client.write_all(REQUEST).await.unwrap();
    loop {
        sleep(IDLE_TIMEOUT / 2).await;
        match read_some(&mut client).await.pop().expect("the response was cut short") {
            '!' => break,
            _ => continue,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn large_headers_get_431() {
    for (size, status) in [(MAX_HEADER_BYTES - 100, "200"), (MAX_HEADER_BYTES * 2, "431")] {
        let mut client = pipe(hello());
        let request = format!("GET / HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(size));
        client.write_all(request.as_bytes()).await.unwrap();
        assert_eq!(&read_some(&mut client).await[9..12], status);
    }
}

#[tokio::test]
async fn hanging_up_drops_the_request() {
    let mut server = Server::start(pending()).await;
    let client = server.send().await;
    let mut reply = server.requests.recv().await.unwrap();
    drop(client);
    timeout(Duration::from_secs(60), reply.closed()).await.unwrap();
}

#[tokio::test]
async fn a_connection_over_the_cap_gets_503_until_there_is_room() {
    let mut server = Server::start(pending()).await;
    let first = server.send().await;
    let mut reply = server.requests.recv().await.unwrap();
    let response = read_some(&mut server.send().await).await;
    assert!(response.starts_with("HTTP/1.1 503") && response.contains("retry-after"), "{response}");

    drop(first);
    reply.closed().await;
    let _third = server.send().await;
    timeout(Duration::from_secs(60), server.requests.recv()).await.unwrap();
}

#[tokio::test]
async fn an_idle_connection_gives_its_place_to_one_that_waits() {
    let mut server = Server::start(pending()).await;
    let mut silent = TcpStream::connect(server.address).await.unwrap();
    for _ in 0..2 {
        let mut client = server.send().await;
        server.requests.recv().await.unwrap().send("served").unwrap();
        assert!(read_some(&mut client).await.ends_with("served"));
        assert_eq!(read_some(&mut silent).await, "", "closed, and with no 408");
        silent = client;
    }
}

#[tokio::test]
async fn shutdown_lets_a_request_finish() {
    let (stop, stopped) = oneshot::channel();
    let mut server = Server::start(async { stopped.await.unwrap() }).await;
    let mut client = server.send().await;
    let reply = server.requests.recv().await.unwrap();
    stop.send(()).unwrap();
    tokio::task::yield_now().await;
    reply.send("done").unwrap();
    let response = read_some(&mut client).await;
    assert!(response.contains("connection: close") && response.ends_with("done"), "{response}");
    server.task.await.unwrap();
}

#[tokio::test]
async fn shutdown_gives_up_on_a_request_that_never_finishes() {
    let (stop, stopped) = oneshot::channel();
    let mut server = Server::start(async { stopped.await.unwrap() }).await;
    let _client = server.send().await;
    let reply = server.requests.recv().await.unwrap();
    tokio::time::pause();
    let start = Instant::now();
    stop.send(()).unwrap();
    server.task.await.unwrap();
    assert_eq!(start.elapsed().as_secs(), DRAIN_TIMEOUT.as_secs());
    assert!(reply.is_closed());
}

/// Serves an event stream that never ends, and says when that is dropped.
fn endless(dropped: mpsc::Sender<()>) -> Router {
    let events = async move || {
        let chunks = futures_util::stream::repeat_with(move || {
            let _ = &dropped;
            Ok::<_, std::io::Error>("data: 1\n\n")
        });
        ([("content-type", "text/event-stream")], axum::body::Body::from_stream(chunks))
    };
    Router::new().route("/", get(events))
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_dropped_once_its_reader_has_stalled_for_30_seconds() {
    let (alive, mut dropped) = mpsc::channel(1);
    let mut client = pipe(endless(alive));
    client.write_all(REQUEST).await.unwrap();
    for _ in 0..5 {
        sleep(Duration::from_secs(29)).await;
        assert!(!read_some(&mut client).await.is_empty(), "a slow reader is still served");
    }
    let stalled = Instant::now();
    dropped.recv().await;
    assert_eq!(stalled.elapsed().as_secs(), 30 + 1, "the wait, and then a second to close");
}

#[tokio::test(start_paused = true)]
async fn stopping_ends_a_stream_at_once_but_not_a_later_request_on_its_connection() {
    let slow = async || sleep(Duration::from_secs(5)).await;
    for (requests, seconds) in [("GET /", 0), ("HEAD / HTTP/1.1\r\n\r\nGET /slow", 4)] {
        let routes = endless(mpsc::channel(1).0).route("/slow", get(slow));
        let ((mut client, server), (stop, stopping)) = (duplex(PIPE_BYTES), watch::channel(false));
        let serving =
            tokio::spawn(connection::serve(server, ([127, 0, 0, 1], 1).into(), routes, stopping));
        client.write_all(format!("{requests} HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
        sleep(Duration::from_secs(1)).await;
        let stopped = Instant::now();
        stop.send_replace(true);
        serving.await.unwrap();
        assert_eq!(stopped.elapsed().as_secs(), seconds);
    }
}
