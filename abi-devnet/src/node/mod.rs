//! An EVM chain in the process, behind JSON-RPC.

mod block;
mod chain;
mod evm;
mod logs;
mod methods;
mod pool;
mod render;
mod simulate;
mod state;
#[cfg(test)]
mod tests;
mod transaction;

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use abi_core::transport::{Exchange, Transport, TransportError};
use async_trait::async_trait;
use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;

use self::chain::Chain;
use crate::jsonrpc::{self, Request};

/// A chain with nothing on it, which mines each transaction as it arrives. Clones share the chain.
///
/// It is steered with anvil's RPC methods; [`Devnet`](crate::Devnet) wraps those and installs tokens.
#[derive(Clone)]
pub struct Node {
    chain: Arc<Mutex<Chain>>,
}

impl Node {
    /// A stand-in for where a URL is needed. A node ignores it, and it never resolves.
    pub const URL: &str = "http://devnet.invalid/";

    /// A chain whose timestamps follow the wall clock.
    pub fn new(chain_id: u64) -> Self {
        Self::with_clock(chain_id, || {
            SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
        })
    }

    /// A chain whose timestamps follow `clock`, in Unix seconds. Nothing else in it varies between runs.
    pub fn with_clock(chain_id: u64, clock: impl Fn() -> u64 + Send + 'static) -> Self {
        Self { chain: Arc::new(Mutex::new(Chain::new(chain_id, Box::new(clock)))) }
    }

    /// Answers a JSON-RPC body: one call or a batch.
    pub fn handle(&self, body: &[u8]) -> Vec<u8> {
        let response = match Request::parse(body) {
            Ok(request) => {
                let mut chain = self.chain.lock();
                request.respond(
                    request
                        .calls
                        .iter()
                        .map(|call| call.reply(methods::answer(&mut chain, call)))
                        .collect(),
                )
            }
            Err(error) => jsonrpc::reply(&Value::Null, Err(error)),
        };
        response.to_string().into_bytes()
    }

    /// Serves JSON-RPC at `POST /`.
    pub fn router(&self) -> axum::Router {
        crate::router(Arc::new(self.clone()), Self::URL)
    }
}

#[async_trait]
impl Transport for Node {
    async fn send(&self, exchange: Exchange) -> Result<http::Response<Bytes>, TransportError> {
        // As a network would, so that a caller that polls in a loop cannot starve other tasks.
        tokio::task::yield_now().await;
        let body = self.handle(exchange.request.body());
        if body.len() > exchange.max_response_bytes {
            return Err(TransportError::TooLarge(exchange.max_response_bytes));
        }
        Ok(jsonrpc::response(StatusCode::OK, body))
    }
}
