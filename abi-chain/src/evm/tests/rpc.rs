use abi_devnet::{Fault, Node};

use super::*;

const SECRET: &str = "k3y-0f-the-operator";

/// Sends requests for the host `first.invalid` one way, and all others another.
struct TwoNodes(Faults, Faults);

#[async_trait]
impl Transport for TwoNodes {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        assert!(exchange.operator_chosen);
        let is_first = exchange.request.uri().host() == Some("first.invalid");
        if is_first { &self.0 } else { &self.1 }.send(exchange).await
    }
}

async fn connect_both(
    devnet: &Devnet,
    first: &Faults,
    second: &Faults,
) -> Result<EvmChain, ConnectError> {
    let mut config = config(devnet);
    config.rpc_urls = vec!["http://first.invalid".into(), "http://second.invalid".into()];
    connect(config, Arc::new(TwoNodes(first.clone(), second.clone()))).await
}

#[tokio::test]
async fn calls_move_to_the_url_that_works_and_stay_there() {
    let devnet = Devnet::usdg().await.unwrap();
    for fault in [
        Fault::Unreachable,
        Fault::LoseReply,
        Fault::Status(503),
        Fault::Status(429),
        Fault::Status(401),
        Fault::error(-32016, "slow down"),
    ] {
        let [first, second] = [(); 2].map(|()| Faults::new(devnet.transport()));
        let chain = connect_both(&devnet, &first, &second).await.unwrap();
        assert_eq!(second.counts(), [("eth_chainId".to_owned(), 1)].into());
        first.reset_counts();
        first.always(Faults::ANY, fault);
        for _ in 0..3 {
            assert!(chain.block_hash(1).await.unwrap().is_some());
        }
        assert_eq!(first.calls(Faults::ANY), 1);
    }
}

#[tokio::test]
async fn a_url_of_another_chain_is_never_used() {
    let devnet = Devnet::usdg().await.unwrap();
    let (right, wrong) = (Faults::new(devnet.transport()), Faults::new(Arc::new(Node::new(1))));
    let error = connect_both(&devnet, &right, &wrong).await.unwrap_err();
    assert_eq!(error, ConnectError::WrongChain { position: 2, expected: 46630, found: 1 });

    wrong.always(Faults::ANY, Fault::Unreachable);
    let chain = connect_both(&devnet, &wrong, &right).await.unwrap();
    wrong.clear();
    right.always(Faults::ANY, Fault::Unreachable);
    assert!(chain.block_hash(0).await.is_err());
    assert_eq!(wrong.calls(Faults::ANY), wrong.calls("eth_chainId"));
}

#[tokio::test]
async fn a_url_that_was_down_at_start_up_serves_later() {
    let devnet = Devnet::usdg().await.unwrap();
    let [first, second] = [(); 2].map(|()| Faults::new(devnet.transport()));
    second.always(Faults::ANY, Fault::Unreachable);
    let chain = connect_both(&devnet, &first, &second).await.unwrap();
    second.clear();
    first.always(Faults::ANY, Fault::Unreachable);
    assert!(chain.block_hash(1).await.unwrap().is_some());
}

#[tokio::test]
async fn the_url_is_in_no_error_and_no_debug_output() {
    let url = format!("https://node.invalid/v2/{SECRET}?token={SECRET}");
    let rig = Rig::configured(Setup::usdg(), |config| config.rpc_urls = vec![url.clone()]).await;
    let (transaction, _) = rig.sign(&[]).await;
    let mut shown = format!("{:?}", rig.chain);
    for message in [format!("no route to {url}"), format!("bad key {SECRET} ").repeat(500)] {
        rig.faults.clear();
        rig.faults.always(Faults::ANY, Fault::error(-32000, message));
        shown += &format!("{:?}", rig.chain.status().await.unwrap_err());
        shown += &format!("{:?}", rig.chain.broadcast(&transaction).await);
        shown += &format!("{:?}", connect(rig.chain.config.clone(), rig.faults.transport()).await);
    }
    assert!(shown.contains("no route to") && shown.len() < 2500, "{shown}");
    assert!(!shown.contains(&SECRET[..6]) && !shown.contains("node.invalid"), "{shown}");
}

#[tokio::test]
async fn a_reply_with_no_result_is_not_a_missing_receipt() {
    for body in [json!({}), json!({ "result": null, "error": { "message": "busy" } })] {
        let rig = Rig::rewriting(move |request, reply| {
            if request["method"] == "eth_getTransactionReceipt" {
                *reply = body.clone();
            }
        })
        .await;
        assert!(rig.chain.receipt(B256::ZERO).await.is_err());
    }
}

#[tokio::test]
async fn send_errors_are_read_by_their_words() {
    let rig = Rig::new(Setup::usdg()).await;
    let (transaction, _) = rig.sign(&[]).await;
    for (code, message, expected) in [
        (-32003, "transaction already imported", "Ok(Pooled"),
        (-32000, "replacement transaction underpriced", "Ok(Pooled"),
        (-32000, "nonce too low: next nonce 3, tx nonce 2", "Ok(Superseded"),
        (-32000, "transaction underpriced", "Ok(Underpriced"),
        (-32000, "transaction gas price below minimum", "Ok(Underpriced"),
        (-32000, "max fee per gas less than block base fee", "Ok(Underpriced"),
        (-32003, "Insufficient funds for gas * price + value", "Ok(Deferred"),
        (-32000, "nonce too high", "Ok(Deferred"),
        (-32000, "txpool is full", "Ok(Deferred"),
        (-32000, "intrinsic gas too low", "Ok(Rejected"),
        (-32603, "internal error", "Ok(Rejected"),
        (-32005, "limit exceeded", "Err(Node"),
        (429, "slow down", "Err(Node"),
    ] {
        rig.faults.clear();
        rig.faults.always("eth_sendRawTransaction", Fault::error(code, message));
        let answer = format!("{:?}", rig.chain.broadcast(&transaction).await);
        assert!(answer.starts_with(expected), "{message}: {answer}");
    }
}

/// Gives every JSON-RPC error this HTTP status.
struct ErrorStatus(Faults, u16);

#[async_trait]
impl Transport for ErrorStatus {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        let mut response = self.0.send(exchange).await?;
        if serde_json::from_slice::<Value>(response.body()).unwrap().get("error").is_some() {
            *response.status_mut() = self.1.try_into().unwrap();
        }
        Ok(response)
    }
}

#[tokio::test]
async fn an_error_is_read_whatever_its_http_status() {
    for (status, unknown_is_rejection) in [(400, true), (403, false), (500, false)] {
        let devnet = Devnet::usdg().await.unwrap();
        let (faults, config) = (Faults::new(devnet.transport()), config(&devnet));
        let rig = Rig::over(Arc::new(ErrorStatus(faults.clone(), status)), devnet, config).await;
        let (transaction, _) = rig.sign(&[]).await;
        rig.send(&transaction).await;
        assert_eq!(rig.chain.broadcast(&transaction).await, Ok(Broadcast::Superseded));
        faults.always(Faults::ANY, Fault::error(-32603, "internal error"));
        assert_eq!(rig.chain.broadcast(&transaction).await.is_ok(), unknown_is_rejection);
    }
}
