//! `eth_call` and `eth_estimateGas`.

use alloy_consensus::{Header, TxType};
use alloy_eips::eip2930::AccessList;
use alloy_eips::eip7702::SignedAuthorization;
use alloy_primitives::{Address, Bytes, U64, U128, U256};
use alloy_sol_types::{Revert, SolError};
use revm::context::TxEnv;
use revm::context::result::ExecutionResult;
use serde::Deserialize;
use serde_json::json;

use super::block::{BLOCK_GAS_LIMIT, Block};
use super::chain::Chain;
use super::evm::{self, Mode};
use super::transaction::recover_authorities;
use crate::RpcError;

/// The most gas that a call may ask for, as on geth.
const GAS_CAP: u64 = 50_000_000;

/// An unsigned transaction.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallRequest {
    from: Option<Address>,
    to: Option<Address>,
    gas: Option<U64>,
    gas_price: Option<U128>,
    max_fee_per_gas: Option<U128>,
    max_priority_fee_per_gas: Option<U128>,
    value: Option<U256>,
    input: Option<Bytes>,
    data: Option<Bytes>,
    access_list: Option<AccessList>,
    authorization_list: Option<Vec<SignedAuthorization>>,
}

/// A request, ready to run on the state after a block.
pub(super) struct Simulation<'a> {
    chain: &'a Chain,
    header: Header,
    tx: TxEnv,
}

impl<'a> Simulation<'a> {
    pub(super) fn new(
        chain: &'a Chain,
        block: &Block,
        request: CallRequest,
    ) -> Result<Self, RpcError> {
        let authorizations = request.authorization_list.unwrap_or_default();
        let tx = TxEnv {
            tx_type: if authorizations.is_empty() { TxType::Eip1559 } else { TxType::Eip7702 }
                .into(),
            caller: request.from.unwrap_or_default(),
            kind: request.to.into(),
            gas_limit: request.gas.map_or(BLOCK_GAS_LIMIT, |gas| GAS_CAP.min(gas.to())),
            gas_price: request.gas_price.or(request.max_fee_per_gas).unwrap_or_default().to(),
            gas_priority_fee: Some(
                request.gas_price.or(request.max_priority_fee_per_gas).unwrap_or_default().to(),
            ),
            value: request.value.unwrap_or_default(),
            data: request.input.or(request.data).unwrap_or_default(),
            chain_id: Some(chain.id),
            access_list: request.access_list.unwrap_or_default(),
            authorization_list: recover_authorities(&authorizations),
            ..TxEnv::default()
        };

        let mut header = block.header.inner().clone();
        let gas_money =
            U256::from(request.gas.map_or(0, |_| tx.gas_limit)) * U256::from(tx.gas_price);
        if chain.state.balance(tx.caller, header.number) < gas_money.saturating_add(tx.value) {
            return Err(RpcError::refused("insufficient funds for gas * price + value"));
        }
        // A live chain's head is never old, so time must pass on an idle one too.
        if header.number == chain.head() {
            header.timestamp = chain.now();
        }
        // As on geth, a call that offers no fee sees no base fee.
        if tx.gas_price == 0 {
            header.base_fee_per_gas = Some(0);
        }
        Ok(Self { chain, header, tx })
    }

    /// What the call returns. With no `to`, that is the code that it would deploy.
    pub(super) fn output(&self) -> Result<Bytes, RpcError> {
        Ok(self.run(self.tx.gas_limit)?.into_output().unwrap_or_default())
    }

    /// The least gas at which the outer call succeeds, overshooting by at most 1/64.
    pub(super) fn estimate_gas(&self) -> Result<u64, RpcError> {
        let mut enough = self.tx.gas_limit;
        let gas = *self.run(enough)?.gas();
        let spent = gas.total_gas_spent().max(gas.floor_gas());
        if self.run(spent).is_ok() {
            return Ok(spent);
        }
        let mut too_little = spent;
        while enough.saturating_sub(too_little) > enough / 64 {
            // The answer is nearly always just above what was spent, so look there first.
            let guess = too_little.midpoint(enough).min(too_little + too_little / 8);
            if self.run(guess).is_ok() {
                enough = guess;
            } else {
                too_little = guess;
            }
        }
        Ok(enough)
    }

    /// Anything but success is an error.
    fn run(&self, gas_limit: u64) -> Result<ExecutionResult, RpcError> {
        let tx = TxEnv { gas_limit, ..self.tx.clone() };
        match evm::run(self.chain, &self.header, tx, Mode::Simulation)?.result {
            ExecutionResult::Revert { output, .. } => Err(reverted(&output)),
            ExecutionResult::Halt { reason, .. } => Err(RpcError::refused(reason.to_string())),
            success => Ok(success),
        }
    }
}

fn reverted(output: &Bytes) -> RpcError {
    let message = match Revert::abi_decode(output) {
        Ok(revert) => format!("execution reverted: {}", revert.reason),
        Err(_) => "execution reverted".to_owned(),
    };
    RpcError { code: 3, message, data: Some(json!(output)) }
}
