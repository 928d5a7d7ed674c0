//! Signing and sending transactions.

use std::time::Duration;

use alloy_consensus::{SignableTransaction, TxEip1559, TxEnvelope};
use alloy_eips::eip2718::Encodable2718;
use alloy_primitives::{Address, B256, Bytes, TxKind, U64, U128, hex};
use alloy_sol_types::SolCall;
use serde_json::{Value, json};

use super::{ADMIN_KEY, Devnet};
use crate::{Error, address_of, sign};

const GWEI: u128 = 1_000_000_000;

/// Fixed and not estimated, so that a test can send a transaction that reverts.
const GAS_LIMIT: u64 = 5_000_000;

/// anvil mines a moment after it answers, even under automine. The pause doubles up to a second.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSE: Duration = Duration::from_secs(1);
const MAX_POLLS: u32 = 120;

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
        let hash = self.submit(key, to.into(), data.into(), GWEI).await?;
        if self.automine().await? {
            self.await_receipt(hash).await?;
        }
        Ok(hash)
    }

    /// Calls a contract in a transaction, and waits until that has succeeded.
    pub async fn execute(&self, key: B256, to: Address, call: impl SolCall) -> Result<B256, Error> {
        let _turn = self.shared.sending.lock().await;
        let hash = self.submit(key, to.into(), call.abi_encode().into(), GWEI).await?;
        self.await_success(hash).await.map(|_| hash)
    }

    /// Deploys a contract from its creation code, in hex, and its constructor's encoded arguments.
    pub async fn create(
        &self,
        key: B256,
        code: &str,
        arguments: Vec<u8>,
    ) -> Result<Address, Error> {
        let input = [hex::decode(code).map_err(Error::malformed)?, arguments].concat();
        let _turn = self.shared.sending.lock().await;
        let hash = self.submit(key, TxKind::Create, input.into(), GWEI).await?;
        let address = self.await_success(hash).await?["contractAddress"].take();
        serde_json::from_value(address).map_err(Error::malformed)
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
        let hash = self.submit(ADMIN_KEY, to.into(), call.abi_encode().into(), tip).await?;
        if !automine {
            self.mine(1).await?;
        }
        self.await_success(hash).await.map(drop)
    }

    async fn submit(&self, key: B256, to: TxKind, input: Bytes, tip: u128) -> Result<B256, Error> {
        let from = address_of(key);
        let nonce: U64 = self.request("eth_getTransactionCount", json!([from, "pending"])).await?;
        let gas_price: U128 = self.request("eth_gasPrice", json!([])).await?;
        let (gas_limit, tip) = if self.shared.is_foreign {
            let call = json!([{ "from": from, "to": to.to(), "data": input }]);
            let gas: u64 = self.request::<U64>("eth_estimateGas", call).await?.to();
            (gas.saturating_add(gas / 4), tip.min(gas_price.to()))
        } else {
            (GAS_LIMIT, tip)
        };
        let tx = TxEip1559 {
            chain_id: self.chain_id(),
            nonce: nonce.to(),
            gas_limit,
            max_fee_per_gas: gas_price.to::<u128>().saturating_mul(2).saturating_add(tip),
            max_priority_fee_per_gas: tip,
            to,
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

    async fn await_success(&self, hash: B256) -> Result<Value, Error> {
        let receipt = self.await_receipt(hash).await?;
        if receipt["status"] == "0x1" { Ok(receipt) } else { Err(Error::Reverted(hash)) }
    }

    async fn await_receipt(&self, hash: B256) -> Result<Value, Error> {
        let mut pause = FIRST_PAUSE;
        for _ in 0..MAX_POLLS {
            if let Some(receipt) = self.receipt(hash).await? {
                return Ok(receipt);
            }
            tokio::time::sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
        Err(Error::NotMined(hash))
    }
}
