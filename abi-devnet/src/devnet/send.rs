//! Signing and sending transactions.

use std::time::Duration;

use alloy_consensus::{SignableTransaction, TxEip1559, TxEnvelope};
use alloy_eips::eip2718::Encodable2718;
use alloy_primitives::{Address, B256, Bytes, U64, U128, hex};
use alloy_sol_types::SolCall;
use serde_json::{Value, json};

use super::{ADMIN_KEY, Devnet};
use crate::{Error, address_of, sign};

const GWEI: u128 = 1_000_000_000;

/// Fixed and not estimated, so that a test can send a transaction that reverts.
const GAS_LIMIT: u64 = 5_000_000;

/// anvil mines a moment after it answers, even under automine.
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const MAX_POLLS: u32 = 2_000;

impl Devnet {
    /// Sends a plain transaction with a 1 gwei tip and 5,000,000 gas, and returns its hash.
    ///
    /// Under automine it has been mined on return, though it may have reverted. Otherwise it waits in the pool.
    pub async fn send(
        &self,
        key: B256,
        to: Address,
        data: impl Into<Bytes>,
    ) -> Result<B256, Error> {
        let _turn = self.shared.sending.lock().await;
        let hash = self.submit(key, to, data.into(), GWEI).await?;
        if self.automine().await? {
            self.await_receipt(hash).await?;
        }
        Ok(hash)
    }

    /// A transaction's receipt as the node gives it, if it has been mined.
    pub async fn receipt(&self, hash: B256) -> Result<Option<Value>, Error> {
        self.request("eth_getTransactionReceipt", json!([hash])).await
    }

    /// Makes a call take effect now. Without automine that takes a block, in which a high tip puts
    /// the call ahead of whatever waits in the pool.
    pub(super) async fn administer(&self, to: Address, call: impl SolCall) -> Result<(), Error> {
        let _turn = self.shared.sending.lock().await;
        let automine = self.automine().await?;
        // Anvil goes on to suggest whatever tip it has seen.
        let tip = if automine { GWEI } else { 20 * GWEI };
        let hash = self.submit(ADMIN_KEY, to, call.abi_encode().into(), tip).await?;
        if !automine {
            self.mine(1).await?;
        }
        let succeeded = self.await_receipt(hash).await?["status"] == "0x1";
        if succeeded { Ok(()) } else { Err(Error::Reverted(hash)) }
    }

    async fn submit(&self, key: B256, to: Address, input: Bytes, tip: u128) -> Result<B256, Error> {
        let nonce: U64 =
            self.request("eth_getTransactionCount", json!([address_of(key), "pending"])).await?;
        let gas_price: U128 = self.request("eth_gasPrice", json!([])).await?;
        let tx = TxEip1559 {
            chain_id: self.chain_id(),
            nonce: nonce.to(),
            gas_limit: GAS_LIMIT,
            max_fee_per_gas: gas_price.to::<u128>().saturating_mul(2).saturating_add(tip),
            max_priority_fee_per_gas: tip,
            to: to.into(),
            input,
            ..TxEip1559::default()
        };
        let signature = sign(key, tx.signature_hash())?;
        let raw = TxEnvelope::from(tx.into_signed(signature)).encoded_2718();
        self.request("eth_sendRawTransaction", json!([hex::encode_prefixed(raw)])).await
    }

    async fn automine(&self) -> Result<bool, Error> {
        self.request("anvil_getAutomine", json!([])).await
    }

    async fn await_receipt(&self, hash: B256) -> Result<Value, Error> {
        for _ in 0..MAX_POLLS {
            if let Some(receipt) = self.receipt(hash).await? {
                return Ok(receipt);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Err(Error::NotMined(hash))
    }
}
