use std::time::Duration;

use abi_core::transport::{Transport, TransportError};
use alloy_primitives::B256;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::Instant;

use crate::jsonrpc::{self, Call, quantity};
use crate::{Devnet, Error, Fault, Faults, Node, RpcError, Setup, address_of, test_key};

const SEND: &str = "eth_sendRawTransaction";

/// A devnet whose own calls go through the faults.
async fn faulty() -> (Devnet, Faults) {
    let faults = Faults::new(std::sync::Arc::new(Node::new(Setup::usdg().chain_id())));
    let net = Devnet::install(faults.transport(), Node::URL, Setup::usdg()).await.unwrap();
    faults.reset_counts();
    (net, faults)
}

async fn send(net: &Devnet) -> Result<B256, Error> {
    net.send(test_key(0), address_of(test_key(1)), []).await
}

#[tokio::test]
async fn fates_play_out_in_turn_and_only_a_lost_reply_reaches_the_node() {
    let (net, faults) = faulty().await;
    net.set_automine(false).await.unwrap();
    faults.next(2, SEND, Fault::Status(429));
    for fault in
        [Fault::Unreachable, Fault::error(-32005, "slow down"), Fault::Swallow, Fault::LoseReply]
    {
        faults.next(1, SEND, fault);
    }
    assert!(matches!(send(&net).await, Err(Error::Status(429))));
    assert!(matches!(send(&net).await, Err(Error::Status(429))));
    assert!(matches!(send(&net).await, Err(Error::Transport(TransportError::Connect(_)))));
    assert!(matches!(send(&net).await, Err(Error::Rpc(RpcError { code: -32005, .. }))));
    let swallowed = send(&net).await.unwrap();
    assert!(net.pending().await.unwrap().is_empty());

    assert!(matches!(send(&net).await, Err(Error::Transport(TransportError::Broken(_)))));
    assert_eq!(net.pending().await.unwrap()[0].hash, swallowed);
    send(&net).await.unwrap();
    assert_eq!(faults.calls(SEND), 7);
}

#[tokio::test]
async fn a_lasting_fault_ends_when_cleared() {
    let (net, faults) = faulty().await;
    faults.always(Faults::ANY, Fault::Status(503));
    assert!(net.block_number().await.is_err() && net.pending().await.is_err());
    faults.clear();
    net.block_number().await.unwrap();
    assert_eq!((faults.calls("eth_blockNumber"), faults.calls(Faults::ANY)), (2, 3));
}

#[tokio::test]
async fn an_error_hits_only_its_own_call_in_a_batch() {
    let (net, faults) = faulty().await;
    faults.always("eth_gasPrice", Fault::error(-1, "no"));
    let body = r#"[{"id":1,"method":"eth_gasPrice"},{"id":2,"method":"eth_chainId"}]"#;
    let response = faults.send(jsonrpc::post(net.url(), body.into()).unwrap()).await.unwrap();
    let replies: Value = serde_json::from_slice(response.body()).unwrap();
    assert_eq!([&replies[0]["error"]["message"], &replies[1]["result"]], ["no", "0xb626"]);
}

#[tokio::test(start_paused = true)]
async fn a_delay_takes_its_time_and_respects_the_deadline() {
    let (net, faults) = faulty().await;
    faults.always(Faults::ANY, Fault::Delay(Duration::from_secs(3)));
    let start = Instant::now();
    net.block_number().await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 3);

    let mut exchange =
        jsonrpc::post(net.url(), Call::new("eth_chainId", json!([])).to_body()).unwrap();
    exchange.timeout = Duration::from_secs(1);
    assert_eq!(faults.send(exchange).await.unwrap_err(), TransportError::Timeout);
}

#[tokio::test]
async fn a_hold_comes_before_or_after_the_node_acts() {
    for (fault, mined_while_held) in [(Fault::Hold, 0), (Fault::HoldReply, 1)] {
        let (net, faults) = faulty().await;
        let height = net.block_number().await.unwrap();
        faults.always(SEND, fault);
        let sender = net.clone();
        let sending = tokio::spawn(async move { send(&sender).await });

        faults.wait_for_held(1).await;
        assert_eq!(net.block_number().await.unwrap(), height + mined_while_held);
        assert!(!sending.is_finished());
        faults.release();
        sending.await.unwrap().unwrap();
        send(&net).await.unwrap();
    }
}

#[tokio::test]
async fn a_lagging_node_has_not_seen_the_newest_blocks() {
    let (net, faults) = faulty().await;
    let (holder, zero) = (address_of(test_key(20)), alloy_primitives::Address::ZERO);
    let (height, mints) =
        (net.block_number().await.unwrap(), net.transfers_from(zero).await.unwrap().len());
    net.mint(holder, 5).await.unwrap();
    let hash = send(&net).await.unwrap();

    faults.always(Faults::ANY, Fault::Lag(2));
    assert_eq!(net.block_number().await.unwrap(), height);
    assert_eq!(net.balance(holder).await.unwrap(), 0);
    assert_eq!(net.receipt(hash).await.unwrap(), None);
    assert_eq!(net.transfers_from(zero).await.unwrap().len(), mints);
    assert_eq!(
        net.rpc("eth_getTransactionCount", json!([address_of(test_key(0)), "pending"]))
            .await
            .unwrap(),
        "0x0"
    );
    assert_eq!(
        net.rpc("eth_getBlockByNumber", json!([quantity(height + 1), false])).await.unwrap(),
        Value::Null
    );
    let beyond =
        net.rpc("eth_getBalance", json!([holder, quantity(height + 1)])).await.unwrap_err();
    assert!(beyond.to_string().contains("header not found"));

    net.mine(2).await.unwrap();
    assert_eq!(net.balance(holder).await.unwrap(), 5);
    assert!(net.receipt(hash).await.unwrap().is_some());
}

#[tokio::test]
async fn a_log_query_may_span_only_so_many_blocks() {
    let (net, faults) = faulty().await;
    faults.always(Faults::ANY, Fault::LogRange(10));
    for (to, allowed) in [("0xa", true), ("0xb", false), ("latest", false)] {
        assert_eq!(
            net.rpc("eth_getLogs", json!([{ "fromBlock": "0x1", "toBlock": to }])).await.is_ok(),
            allowed
        );
    }
}

#[tokio::test]
async fn a_provisional_receipt_has_no_block_hash() {
    let (net, faults) = faulty().await;
    let hash = send(&net).await.unwrap();
    faults.next(1, Faults::ANY, Fault::Provisional);
    net.block_number().await.unwrap();

    let receipt = net.receipt(hash).await.unwrap().unwrap();
    assert_eq!(
        [&receipt["blockHash"], &receipt["provisional"]],
        [&json!(B256::ZERO), &json!(true)]
    );
    assert_ne!(net.receipt(hash).await.unwrap().unwrap()["blockHash"], json!(B256::ZERO));
}

#[tokio::test]
async fn over_http_a_lost_reply_is_a_closed_connection() {
    let (net, faults) = faulty().await;
    let server = crate::serve(faults.transport(), net.url()).await.unwrap();
    let post = async || {
        let body = r#"{"id":1,"method":"eth_chainId"}"#;
        let request = format!(
            "POST / HTTP/1.1\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut connection =
            TcpStream::connect(server.url().trim_start_matches("http://")).await.unwrap();
        connection.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).await.unwrap();
        response
    };
    faults.next(1, Faults::ANY, Fault::Status(429));
    faults.next(1, Faults::ANY, Fault::LoseReply);
    assert!(post().await.starts_with("HTTP/1.1 429"));
    assert_eq!(post().await, "");
    assert!(post().await.contains("0xb626"));
}
