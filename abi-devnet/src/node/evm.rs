//! Runs one transaction on revm.

use alloy_consensus::Header;
use alloy_primitives::{Address, B256, U256};
use revm::context::result::{EVMError, InvalidTransaction, ResultAndState};
use revm::context::{BlockEnv, CfgEnv, TxEnv};
use revm::primitives::hardfork::SpecId;
use revm::state::{AccountInfo, Bytecode};
use revm::{Context, DatabaseRef, ExecuteEvm, MainBuilder, MainContext};

use super::chain::Chain;
use crate::RpcError;

pub(super) const RULES: SpecId = SpecId::PRAGUE;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    /// Every rule of consensus applies.
    Mining,
    /// Anyone may be the caller, with any nonce and no gas money.
    Simulation,
}

/// Runs `tx` in the block that `header` describes, on that block's state so far. Changes nothing.
pub(super) fn run(
    chain: &Chain,
    header: &Header,
    tx: TxEnv,
    mode: Mode,
) -> Result<ResultAndState, RpcError> {
    let mut config = CfgEnv::new_with_spec(RULES).with_chain_id(chain.id);
    if mode == Mode::Simulation {
        config.disable_balance_check = true;
        config.disable_block_gas_limit = true;
        config.disable_eip3607 = true;
        config.disable_nonce_check = true;
    }
    let block = BlockEnv {
        number: U256::from(header.number),
        timestamp: U256::from(header.timestamp),
        gas_limit: header.gas_limit,
        basefee: header.base_fee_per_gas.unwrap_or_default(),
        prevrandao: Some(header.mix_hash),
        ..BlockEnv::default()
    };
    let view = View { chain, block: header.number };
    Context::mainnet()
        .with_ref_db(view)
        .with_cfg(config)
        .with_block(block)
        .build_mainnet()
        .transact(tx)
        .map_err(refusal)
}

/// Clients match on geth's words.
fn refusal(error: EVMError<!>) -> RpcError {
    use InvalidTransaction::{
        CallGasCostMoreThanGasLimit, GasFloorMoreThanGasLimit, GasPriceLessThanBasefee,
    };
    match error {
        EVMError::Transaction(GasPriceLessThanBasefee) => {
            RpcError::refused("max fee per gas less than block base fee")
        }
        EVMError::Transaction(
            CallGasCostMoreThanGasLimit { .. } | GasFloorMoreThanGasLimit { .. },
        ) => RpcError::refused("intrinsic gas too low"),
        other => RpcError::refused(other.to_string()),
    }
}

/// The chain as of one block.
struct View<'a> {
    chain: &'a Chain,
    block: u64,
}

impl DatabaseRef for View<'_> {
    type Error = !;

    fn basic_ref(&self, address: Address) -> Result<Option<AccountInfo>, !> {
        Ok(self.chain.state.account(address, self.block).cloned())
    }

    /// Never needed: every account carries its code.
    fn code_by_hash_ref(&self, _: B256) -> Result<Bytecode, !> {
        Ok(Bytecode::default())
    }

    fn storage_ref(&self, address: Address, slot: U256) -> Result<U256, !> {
        Ok(self.chain.state.slot(address, slot, self.block))
    }

    fn block_hash_ref(&self, number: u64) -> Result<B256, !> {
        Ok(self.chain.block(number.into()).map(|block| block.header.hash()).unwrap_or_default())
    }
}
