//! The JSON-RPC methods: Ethereum's for using the chain, anvil's for steering it.

use alloy_eips::BlockId;
use alloy_primitives::{B256, Bytes, U64, U256};
use revm::state::Bytecode;
use serde_json::{Value, json};

use super::block::Block;
use super::chain::Chain;
use super::logs::Filter;
use super::render::{self, SUGGESTED_TIP};
use super::simulate::Simulation;
use crate::RpcError;
use crate::jsonrpc::{Call, Outcome, quantity};

/// Keeps a mistyped count from using up the memory.
const MAX_BLOCKS_PER_CALL: u64 = 100_000;

pub(super) fn answer(chain: &mut Chain, call: &Call) -> Outcome {
    if call.method.starts_with("anvil_") || call.method.starts_with("evm_") {
        steer(chain, call)
    } else if call.method == "eth_sendRawTransaction" {
        Ok(json!(chain.submit(&call.param::<Bytes>(0)?)?))
    } else {
        read(chain, call)
    }
}

fn read(chain: &Chain, call: &Call) -> Outcome {
    let number_at = |index| block_at(chain, call, index).map(|block| block.header.number);
    Ok(match call.method.as_str() {
        "web3_clientVersion" => json!(concat!("abi-devnet/", env!("CARGO_PKG_VERSION"))),
        "net_version" => json!(chain.id.to_string()),
        "eth_chainId" => quantity(chain.id),
        "eth_accounts" => json!([]),
        "eth_syncing" => json!(false),
        "eth_blockNumber" => quantity(chain.head()),

        "eth_getBalance" => quantity(chain.state.balance(call.param(0)?, number_at(1)?)),
        "eth_getStorageAt" => {
            json!(B256::from(chain.state.slot(call.param(0)?, call.param(1)?, number_at(2)?)))
        }
        "eth_getTransactionCount" if call.params[1] == "pending" => {
            quantity(chain.pending_nonce(call.param(0)?))
        }
        "eth_getTransactionCount" => quantity(chain.state.nonce(call.param(0)?, number_at(1)?)),
        "eth_getCode" => {
            let code = chain
                .state
                .account(call.param(0)?, number_at(1)?)
                .and_then(|account| account.code.as_ref());
            json!(code.map(Bytecode::original_bytes).unwrap_or_default())
        }

        "eth_call" => json!(simulation(chain, call)?.output()?),
        "eth_estimateGas" => quantity(simulation(chain, call)?.estimate_gas()?),

        "eth_gasPrice" => quantity(chain.base_fee.saturating_add(SUGGESTED_TIP)),
        "eth_maxPriorityFeePerGas" => quantity(SUGGESTED_TIP),
        "eth_feeHistory" => {
            let percentiles = call.param::<Option<Vec<f64>>>(2)?.unwrap_or_default().len();
            // The caps are geth's.
            render::fee_history(
                chain,
                number(call, 0)?.min(1024),
                number_at(1)?,
                percentiles.min(100),
            )
        }

        "eth_getBlockByNumber" | "eth_getBlockByHash" => {
            let full = call.param::<Option<bool>>(1)?.unwrap_or_default();
            chain.block(call.param(0)?).map(|block| render::block(block, full)).into()
        }
        "eth_getTransactionByHash" => {
            let hash = call.param(0)?;
            let mined =
                chain.mined(hash).map(|(block, mined)| render::mined_transaction(block, mined));
            mined.or_else(|| chain.pool.get(hash).map(render::pooled_transaction)).into()
        }
        "eth_getTransactionReceipt" => {
            chain.mined(call.param(0)?).map(|(block, mined)| render::receipt(block, mined)).into()
        }
        "eth_getBlockReceipts" => {
            let receipts = |block: &Block| {
                block
                    .transactions
                    .iter()
                    .map(|mined| render::receipt(block, mined))
                    .collect::<Value>()
            };
            chain.block(call.param(0)?).map(receipts).into()
        }
        "eth_getLogs" => call.param::<Filter>(0)?.search(chain)?,
        "txpool_content" => render::pool(chain),
        _ => return Err(unknown(call)),
    })
}

/// Edits to the state belong to the newest block, so a rollback of that block undoes them.
fn steer(chain: &mut Chain, call: &Call) -> Outcome {
    let head = chain.head();
    match call.method.as_str() {
        "anvil_setBalance" => {
            let balance = call.param(1)?;
            chain.state.edit(call.param(0)?, head, |account| account.balance = balance);
        }
        "anvil_setNonce" => {
            let nonce = number(call, 1)?;
            chain.state.edit(call.param(0)?, head, |account| account.nonce = nonce);
        }
        "anvil_setCode" => {
            let code = Bytecode::new_raw_checked(call.param(1)?)
                .map_err(|cause| RpcError::invalid_params(format!("invalid code: {cause}")))?;
            chain.state.edit(call.param(0)?, head, |account| {
                account.set_code(code);
            });
        }
        "anvil_setStorageAt" => {
            chain.state.set_slot(call.param(0)?, call.param(1)?, head, call.param::<U256>(2)?);
            return Ok(json!(true));
        }

        "anvil_getAutomine" => return Ok(json!(chain.automine)),
        "evm_setAutomine" | "anvil_setAutomine" => {
            chain.automine = call.param(0)?;
            chain.mine_if_automatic();
        }
        "evm_mine" => {
            chain.mine();
            return Ok(quantity(0));
        }
        "anvil_mine" => mine(
            chain,
            optional_number(call, 0)?.unwrap_or(1),
            optional_number(call, 1)?.unwrap_or(0),
        )?,
        "anvil_rollback" => chain.roll_back(optional_number(call, 0)?.unwrap_or(1))?,

        "anvil_dropTransaction" => {
            let dropped = chain.pool.get(call.param(0)?).map(|tx| tx.hash());
            chain.pool.retain(|tx| Some(tx.hash()) != dropped);
            return Ok(json!(dropped));
        }
        "anvil_dropAllTransactions" => chain.pool.retain(|_| false),

        "anvil_setNextBlockBaseFeePerGas" => chain.base_fee = number(call, 0)?,
        "evm_increaseTime" | "anvil_increaseTime" => {
            chain.time_offset = chain.time_offset.saturating_add(number(call, 0)?);
            return Ok(json!(chain.time_offset));
        }
        _ => return Err(unknown(call)),
    }
    Ok(Value::Null)
}

fn mine(chain: &mut Chain, blocks: u64, seconds_apart: u64) -> Result<(), RpcError> {
    if blocks > MAX_BLOCKS_PER_CALL {
        return Err(RpcError::invalid_params(format!(
            "at most {MAX_BLOCKS_PER_CALL} blocks can be mined at once"
        )));
    }
    for _ in 0..blocks {
        chain.time_offset = chain.time_offset.saturating_add(seconds_apart);
        chain.mine();
    }
    Ok(())
}

fn simulation<'a>(chain: &'a Chain, call: &Call) -> Result<Simulation<'a>, RpcError> {
    if !call.params[2].is_null() || !call.params[3].is_null() {
        return Err(RpcError::invalid_params("state and block overrides are not supported"));
    }
    Simulation::new(chain, block_at(chain, call, 1)?, call.param(0)?)
}

/// The block that a parameter names, which is `latest` if it is left out.
fn block_at<'a>(chain: &'a Chain, call: &Call, index: usize) -> Result<&'a Block, RpcError> {
    let id = call.param::<Option<BlockId>>(index)?.unwrap_or_default();
    chain.block(id).ok_or_else(|| RpcError::refused("header not found"))
}

fn number(call: &Call, index: usize) -> Result<u64, RpcError> {
    Ok(call.param::<U64>(index)?.to())
}

fn optional_number(call: &Call, index: usize) -> Result<Option<u64>, RpcError> {
    Ok(call.param::<Option<U64>>(index)?.map(|number| number.to()))
}

fn unknown(call: &Call) -> RpcError {
    RpcError::new(-32601, format!("the method {} does not exist/is not available", call.method))
}
