//! The faults that change what a call answers.

use abi_core::transport::{Exchange, Transport, TransportError};
use alloy_primitives::{B256, Bytes, keccak256};
use http::StatusCode;
use serde_json::{Value, json};

use super::{Fault, lag};
use crate::RpcError;
use crate::jsonrpc::{self, Call, Request, read_quantity};

/// Why a call has no result.
pub(super) enum Failure {
    /// The call's own reply is an error.
    Rpc(RpcError),
    /// The whole exchange fails.
    Transport(TransportError),
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

/// The node behind the faults, reached with the URL and limits of the client's exchange.
pub(super) struct Upstream<'a> {
    transport: &'a dyn Transport,
    exchange: &'a Exchange,
}

impl<'a> Upstream<'a> {
    pub(super) fn new(transport: &'a dyn Transport, exchange: &'a Exchange) -> Self {
        Self { transport, exchange }
    }

    /// Answers each call of a request under the faults that it drew.
    pub(super) async fn answer_all(
        &self,
        request: &Request,
        drawn: &[Vec<Fault>],
    ) -> Result<http::Response<bytes::Bytes>, TransportError> {
        let mut replies = Vec::new();
        for (call, faults) in request.calls.iter().zip(drawn) {
            replies.push(match self.answer(call, faults).await {
                Ok(result) => call.reply(Ok(result)),
                Err(Failure::Rpc(error)) => call.reply(Err(error)),
                Err(Failure::Transport(error)) => return Err(error),
            });
        }
        Ok(jsonrpc::response(StatusCode::OK, request.respond(replies).to_string()))
    }

    async fn answer(&self, call: &Call, faults: &[Fault]) -> Result<Value, Failure> {
        let mut behind = 0;
        for fault in faults {
            match fault {
                Fault::Error(error) => return Err(error.clone().into()),
                Fault::Swallow => return Ok(json!(keccak256(call.param::<Bytes>(0)?))),
                Fault::LogRange(limit) => self.check_range(&call.params[0], *limit).await?,
                Fault::Lag(blocks) => behind = behind.max(*blocks),
                _ => {}
            }
        }
        let mut result = if behind > 0 {
            lag::answer(self, call, behind).await?
        } else {
            self.ask(call).await?
        };
        if faults.contains(&Fault::Provisional) {
            make_provisional(&mut result);
        }
        Ok(result)
    }

    pub(super) async fn ask(&self, call: &Call) -> Result<Value, Failure> {
        let mut exchange = self.exchange.clone();
        *exchange.request.body_mut() = call.to_body();
        exchange.request.headers_mut().remove(http::header::CONTENT_LENGTH);
        let response = self.transport.send(exchange).await.map_err(Failure::Transport)?;
        let outcome = jsonrpc::read_reply(response.body()).map_err(|_| {
            Failure::Transport(TransportError::Broken(format!(
                "HTTP {} with no JSON-RPC reply",
                response.status()
            )))
        })?;
        Ok(outcome?)
    }

    /// The number of the block that a parameter names. Null names the latest.
    pub(super) async fn number_of(&self, block: &Value) -> Result<u64, Failure> {
        if let Some(number) = read_quantity(block) {
            return Ok(number);
        }
        let tag = block.as_str().unwrap_or("latest");
        let header = self.ask(&Call::new("eth_getBlockByNumber", json!([tag, false]))).await?;
        Ok(read_quantity(&header["number"]).ok_or_else(|| RpcError::refused("header not found"))?)
    }

    async fn check_range(&self, filter: &Value, limit: u64) -> Result<(), Failure> {
        let first = self.number_of(&filter["fromBlock"]).await?;
        let last = self.number_of(&filter["toBlock"]).await?;
        if filter["blockHash"].is_null() && last.saturating_sub(first) >= limit {
            // In reth's words.
            return Err(
                RpcError::invalid_params(format!("query exceeds max block range {limit}")).into()
            );
        }
        Ok(())
    }
}

fn make_provisional(receipt: &mut Value) {
    let Some(receipt) = receipt.as_object_mut() else { return };
    receipt.insert("provisional".into(), json!(true));
    receipt.insert("blockHash".into(), json!(B256::ZERO));
    let logs = receipt.get_mut("logs").and_then(Value::as_array_mut).into_iter().flatten();
    for hash in logs.filter_map(|log| log.get_mut("blockHash")) {
        *hash = json!(B256::ZERO);
    }
}
