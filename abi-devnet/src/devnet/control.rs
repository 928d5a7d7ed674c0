//! Steering the chain itself: accounts, mining, the pool, fees and time.

use std::collections::BTreeMap;

use alloy_primitives::{Address, B256, U64, U128, hex};
use serde::Deserialize;
use serde_json::json;

use super::Devnet;
use crate::Error;
use crate::jsonrpc::quantity;

/// A transaction that is in the pool.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct PendingTransaction {
    /// Its hash.
    pub hash: B256,
    /// Its sender.
    pub from: Address,
    /// Its nonce.
    #[serde(deserialize_with = "read_u64")]
    pub nonce: u64,
}

fn read_u64<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    U64::deserialize(deserializer).map(|number| number.to())
}

impl Devnet {
    /// Sets an account's gas balance, in wei. Zero drains it.
    pub async fn fund_gas(&self, account: Address, wei: u128) -> Result<(), Error> {
        self.command("anvil_setBalance", json!([account, quantity(wei)])).await
    }

    /// An account's gas balance, in wei.
    pub async fn gas_balance(&self, account: Address) -> Result<u128, Error> {
        Ok(self.request::<U128>("eth_getBalance", json!([account, "latest"])).await?.to())
    }

    /// Puts runtime code at an address.
    pub async fn set_code(&self, account: Address, code: &[u8]) -> Result<(), Error> {
        self.set_hex_code(account, &hex::encode(code)).await
    }

    pub(super) async fn set_hex_code(&self, account: Address, code: &str) -> Result<(), Error> {
        self.command("anvil_setCode", json!([account, format!("0x{code}")])).await
    }

    /// The number of the newest block.
    pub async fn block_number(&self) -> Result<u64, Error> {
        Ok(self.request::<U64>("eth_blockNumber", json!([])).await?.to())
    }

    /// Whether each transaction is mined as it arrives. Turning it on mines those that wait.
    pub async fn set_automine(&self, on: bool) -> Result<(), Error> {
        self.command("evm_setAutomine", json!([on])).await
    }

    /// Mines blocks, with whatever in the pool can be mined.
    pub async fn mine(&self, blocks: u64) -> Result<(), Error> {
        self.command("anvil_mine", json!([quantity(blocks)])).await
    }

    /// The pool by sender and nonce, those behind a nonce gap included.
    pub async fn pending(&self) -> Result<Vec<PendingTransaction>, Error> {
        type Groups = BTreeMap<String, BTreeMap<Address, BTreeMap<String, PendingTransaction>>>;
        let groups: Groups = self.request("txpool_content", json!([])).await?;
        let mut all: Vec<_> = groups
            .into_values()
            .flat_map(BTreeMap::into_values)
            .flat_map(BTreeMap::into_values)
            .collect();
        all.sort_by_key(|tx| (tx.from, tx.nonce));
        Ok(all)
    }

    /// Empties the pool.
    pub async fn drop_pending(&self) -> Result<(), Error> {
        self.command("anvil_dropAllTransactions", json!([])).await
    }

    /// Undoes the newest `depth` blocks, forgets their transactions, and mines `depth + 1` others.
    ///
    /// Those are empty unless the pool holds something that can be mined. Balances and code that
    /// were set while an undone block was the newest go with it.
    pub async fn reorg(&self, depth: u64) -> Result<(), Error> {
        self.command("anvil_rollback", json!([depth])).await?;
        self.mine(depth.saturating_add(1)).await
    }

    /// Sets the base fee, in wei, and mines a block so that clients see it.
    ///
    /// On a [`Node`](crate::Node) it stays; on anvil each empty block lowers it by an eighth.
    pub async fn set_base_fee(&self, wei: u64) -> Result<(), Error> {
        self.command("anvil_setNextBlockBaseFeePerGas", json!([quantity(wei)])).await?;
        self.mine(1).await
    }

    /// Moves the chain's clock forward for good, and mines a block so that clients see it.
    pub async fn warp(&self, seconds: u64) -> Result<(), Error> {
        self.skip(seconds).await?;
        self.mine(1).await
    }

    /// Moves the chain's clock forward for good. The next block shows it.
    pub async fn skip(&self, seconds: u64) -> Result<(), Error> {
        self.command("evm_increaseTime", json!([seconds])).await
    }
}
