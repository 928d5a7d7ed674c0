//! Packing plans into a transaction, signing it, repricing it and sending it.

use abi_core::chain::{Broadcast, ChainError, Draft, GasPrice, Plan, SignedTransaction};
use abi_core::{Account, Amount, Key};
use alloy_consensus::{SignableTransaction, Signed, TxEip1559};
use alloy_primitives::{Address, B256, Bytes, U256, keccak256};
use alloy_sol_types::SolCall;

use super::EvmChain;
use super::contracts::{Call, MULTICALL3, tryAggregateCall};
use super::gas::Load;
use super::key::recover;
use super::node_error::NodeError;

/// A replacement offers this fraction more. Pools ask for a tenth.
const BUMP_FRACTION: u128 = 8;
/// For one more level of calls.
const JOINING_GAS: u64 = 20_000;

pub(super) async fn sign(
    chain: &EvmChain,
    draft: Draft<'_>,
) -> Result<(SignedTransaction, usize), ChainError> {
    let key = relayer(chain, draft.sender)?;
    let (count, gas_limit) = pack(chain, &draft)?;
    let (to, input) = encode(chain, key.address(), &draft.plans[..count])?;
    let transaction = TxEip1559 {
        chain_id: chain.rpc.chain.id(),
        nonce: draft.sequence,
        gas_limit,
        max_fee_per_gas: draft.price.max,
        max_priority_fee_per_gas: draft.price.tip.min(draft.price.max),
        to: to.into(),
        input,
        ..TxEip1559::default()
    };
    Ok((seal(key, transaction).await?, count))
}

/// A call of Multicall3 in which nothing may fail. A batch holds it like any other.
pub(super) fn join(chain: &EvmChain, first: &Plan, second: &Plan) -> Option<Plan> {
    // Each plan of a wallet that is not deployed yet would deploy it.
    let calls =
        first.calls.iter().chain(second.calls.iter().filter(|it| !first.calls.contains(it)));
    let data = tryAggregateCall::new((true, evm_calls(calls).filter(|_| chain.has_multicall)?))
        .abi_encode();
    let gas = first.gas.saturating_add(second.gas).saturating_add(JOINING_GAS);
    Some(Plan {
        calls: vec![(MULTICALL3.into(), data.into())],
        gas,
        alone: first.alone || second.alone,
    })
}

fn evm_calls<'a>(calls: impl Iterator<Item = &'a (Account, Bytes)>) -> Option<Vec<Call>> {
    calls.map(|(target, data)| Some(Call { target: target.evm()?, data: data.clone() })).collect()
}

/// How many leading plans go in the transaction, and its gas limit.
fn pack(chain: &EvmChain, draft: &Draft<'_>) -> Result<(usize, u64), ChainError> {
    let rules = &chain.gas_rules;
    let affords = |load| max_fee(rules.gas_limit(load), draft.price.max) <= draft.funds;
    let shares = |plan: &&Plan| chain.has_multicall && !plan.alone;

    let first = draft.plans.first();
    let mut load = first.into_iter().fold(Load::default(), Load::with);
    if !affords(load) {
        return Err(ChainError::Unaffordable);
    }
    let mut count = usize::from(first.is_some());
    for plan in draft.plans.iter().take_while(shares).skip(1) {
        let grown = load.with(plan);
        if !rules.fits(grown) || !affords(grown) {
            break;
        }
        (load, count) = (grown, count + 1);
    }
    Ok((count, rules.gas_limit(load)))
}

/// Where the transaction goes, and with what data.
fn encode(
    chain: &EvmChain,
    sender: Address,
    plans: &[Plan],
) -> Result<(Address, Bytes), ChainError> {
    let calls = evm_calls(plans.iter().flat_map(|plan| &plan.calls))
        .ok_or_else(|| unsigned("a plan is for another chain"))?;
    Ok(match calls.first() {
        None => (sender, Bytes::new()),
        // Without Multicall3 a wallet is deployed now, and pays once it is inspected again.
        Some(call) if calls.len() == 1 || !chain.has_multicall => (call.target, call.data.clone()),
        Some(_) => (MULTICALL3, tryAggregateCall::new((false, calls)).abi_encode().into()),
    })
}

pub(super) async fn replace(
    chain: &EvmChain,
    sender: Account,
    old: &SignedTransaction,
    market: GasPrice,
    empty: bool,
) -> Result<Option<SignedTransaction>, ChainError> {
    let key = relayer(chain, sender)?;
    let mut transaction = Signed::<TxEip1559>::eip2718_decode(&mut &old.raw[..])
        .map_err(|_| unsigned("the transaction to replace does not decode"))?
        .strip_signature();

    let ceiling = chain.config.max_gas_price;
    let max = bump(transaction.max_fee_per_gas).max(market.max.min(ceiling));
    let gives_up = empty && !transaction.input.is_empty();
    let is_pointless = empty && transaction.max_fee_per_gas >= market.current;
    // What is given up was refused, so it is in no pool and need not be outbid.
    if !gives_up && (max > ceiling || is_pointless) {
        return Ok(None);
    }
    let max = max.min(ceiling);
    let tip = bump(transaction.max_priority_fee_per_gas).max(market.tip).min(max);
    (transaction.max_fee_per_gas, transaction.max_priority_fee_per_gas) = (max, tip);
    if empty {
        transaction.to = key.address().into();
        transaction.input = Bytes::new();
        transaction.gas_limit = chain.gas_rules.gas_limit(Load::default());
    }
    seal(key, transaction).await.map(Some)
}

fn bump(price: u128) -> u128 {
    price.saturating_add(price.div_ceil(BUMP_FRACTION).max(1))
}

pub(super) async fn broadcast(
    chain: &EvmChain,
    transaction: &SignedTransaction,
) -> Result<Broadcast, ChainError> {
    let asked = chain.rpc.current();
    let is_answer = |error: &NodeError| error.broadcast().is_some();
    match chain.rpc.ask::<B256>("eth_sendRawTransaction", [&transaction.raw], is_answer).await? {
        Ok(_) => Ok(Broadcast::Accepted),
        Err(error) => {
            let answer = error.broadcast();
            if matches!(answer, Some(Broadcast::Rejected(_))) {
                chain.rpc.move_on(asked, "it refused a transaction");
            }
            answer.ok_or(ChainError::Node(error.text))
        }
    }
}

async fn seal(key: &dyn Key, transaction: TxEip1559) -> Result<SignedTransaction, ChainError> {
    let hash = transaction.signature_hash();
    let signature = key.sign_hash(hash).await?.normalized_s();
    // Another key's signature would be a valid transaction on another account's nonces.
    if recover(&signature.as_bytes(), hash) != Some(key.address()) {
        return Err(unsigned("the signature is not that of the key's address"));
    }
    let (gas_limit, price) = (transaction.gas_limit, transaction.max_fee_per_gas);
    let mut raw = Vec::new();
    transaction.into_signed(signature).eip2718_encode(&mut raw);
    Ok(SignedTransaction {
        hash: keccak256(&raw),
        raw: raw.into(),
        max_gas_price: price.into(),
        max_fee: max_fee(gas_limit, price),
    })
}

fn max_fee(gas_limit: u64, price: u128) -> Amount {
    Amount(U256::from(gas_limit) * U256::from(price))
}

fn relayer(chain: &EvmChain, sender: Account) -> Result<&dyn Key, ChainError> {
    let key = chain.config.relayers.iter().find(|key| sender == key.address().into());
    key.map(AsRef::as_ref).ok_or_else(|| unsigned(&format!("{sender} is not a configured relayer")))
}

fn unsigned(reason: &str) -> ChainError {
    ChainError::Signer(reason.to_owned())
}
