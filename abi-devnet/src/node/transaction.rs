//! A signed transaction, decoded and with its sender known.

use alloy_consensus::{Transaction, TxEnvelope};
use alloy_eips::eip2718::Decodable2718;
use alloy_eips::eip7702::{RecoveredAuthority, RecoveredAuthorization, SignedAuthorization};
use alloy_primitives::{Address, B256, U256};
use revm::context::TxEnv;
use revm::context_interface::cfg::gas::calculate_initial_tx_gas_for_tx;
use revm::context_interface::either::Either;

use super::block::BLOCK_GAS_LIMIT;
use super::evm::RULES;
use crate::{RpcError, keys};

const MAX_BYTES: usize = 128 * 1024;

pub(super) struct SignedTx {
    pub(super) envelope: TxEnvelope,
    pub(super) sender: Address,
}

impl SignedTx {
    /// Decodes, and makes the checks that need no state. The refusals are in geth's words.
    pub(super) fn decode(raw: &[u8], chain_id: u64) -> Result<Self, RpcError> {
        let require = |holds: bool, otherwise: &str| {
            holds.then_some(()).ok_or_else(|| RpcError::refused(otherwise))
        };

        require(raw.len() <= MAX_BYTES, "oversized data")?;
        let envelope = TxEnvelope::decode_2718_exact(raw)
            .map_err(|cause| RpcError::invalid_params(format!("invalid transaction: {cause}")))?;
        require(!envelope.is_eip4844(), "transaction type not supported")?;
        require(
            envelope.chain_id().is_none_or(|id| id == chain_id),
            "invalid sender: invalid chain id for signer",
        )?;
        require(envelope.gas_limit() <= BLOCK_GAS_LIMIT, "exceeds block gas limit")?;
        require(
            envelope.priority_fee_or_price() <= envelope.max_fee_per_gas(),
            "max priority fee per gas higher than max fee per gas",
        )?;
        require(
            envelope.authorization_list().is_none_or(|list| !list.is_empty()),
            "set code tx must have at least one authorization tuple",
        )?;
        let sender = keys::recover(envelope.signature(), envelope.signature_hash())
            .ok_or_else(|| RpcError::refused("invalid sender"))?;

        let tx = Self { envelope, sender };
        let least = calculate_initial_tx_gas_for_tx(tx.to_env(), RULES, None);
        require(tx.envelope.gas_limit() >= least.initial_total_gas(), "intrinsic gas too low")?;
        require(
            tx.envelope.gas_limit() >= least.floor_gas(),
            "insufficient gas for floor data gas cost",
        )?;
        Ok(tx)
    }

    pub(super) fn hash(&self) -> B256 {
        *self.envelope.tx_hash()
    }

    /// The most that it can take from its sender.
    pub(super) fn cost(&self) -> U256 {
        let gas =
            U256::from(self.envelope.gas_limit()) * U256::from(self.envelope.max_fee_per_gas());
        gas.saturating_add(self.envelope.value())
    }

    pub(super) fn to_env(&self) -> TxEnv {
        let tx = &self.envelope;
        TxEnv {
            tx_type: tx.tx_type().into(),
            caller: self.sender,
            gas_limit: tx.gas_limit(),
            gas_price: tx.max_fee_per_gas(),
            gas_priority_fee: tx.max_priority_fee_per_gas(),
            kind: tx.kind(),
            value: tx.value(),
            data: tx.input().clone(),
            nonce: tx.nonce(),
            chain_id: tx.chain_id(),
            access_list: tx.access_list().cloned().unwrap_or_default(),
            authorization_list: recover_authorities(tx.authorization_list().unwrap_or_default()),
            ..TxEnv::default()
        }
    }
}

/// Finds the signer of each EIP-7702 authorization. The EVM skips those that have none.
pub(super) fn recover_authorities(
    list: &[SignedAuthorization],
) -> Vec<Either<SignedAuthorization, RecoveredAuthorization>> {
    let recover = |signed: &SignedAuthorization| {
        let signer = signed
            .signature()
            .ok()
            .and_then(|signature| keys::recover(&signature, signed.signature_hash()));
        let authority = signer.map_or(RecoveredAuthority::Invalid, RecoveredAuthority::Valid);
        Either::Right(RecoveredAuthorization::new_unchecked(signed.inner().clone(), authority))
    };
    list.iter().map(recover).collect()
}
