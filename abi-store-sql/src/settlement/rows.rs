//! The settler's records as rows, in the column order of `queries`.

use std::sync::Arc;

use abi_core::{
    Amount, StoreError, Transfer,
    chain::{Block, SignedTransaction},
    ledger::Entry,
};
use abi_x402::settlement::{Dispatch, Purpose, Settlement, Slot};
use bytes::Bytes;

use crate::{
    Row,
    column::{Columns, row},
};

/// The id, and the columns that an update may change.
pub(super) fn from_state(settlement: &Settlement) -> Row {
    row![
        settlement.id,
        settlement.version,
        settlement.status,
        settlement.reason,
        settlement.transaction,
        settlement.block.map(|block| block.height),
        settlement.block.map(|block| block.hash),
        settlement.accepted_at,
        settlement.deadline,
        settlement.review_at,
        settlement.unspent_height,
        settlement.min_height,
        settlement.attempts,
        settlement.booked,
        settlement.report_key,
        settlement.is_reissued,
    ]
}

pub(super) fn from_settlement(settlement: &Settlement) -> Row {
    let Settlement { transfer, purpose, .. } = settlement;
    let mut row = from_state(settlement);
    row.extend(row![
        transfer.network,
        transfer.asset,
        transfer.from,
        transfer.to,
        transfer.amount,
        Amount(transfer.valid_after),
        Amount(transfer.valid_before),
        transfer.nonce,
        transfer.signature.0,
        purpose.kind,
        purpose.reference,
    ]);
    row
}

pub(super) fn to_settlement(row: &mut Columns) -> Result<Settlement, StoreError> {
    Ok(Settlement {
        id: row.read()?,
        version: row.read()?,
        status: row.read()?,
        reason: row.read()?,
        transaction: row.read()?,
        block: Option::zip(row.read()?, row.read()?).map(|(height, hash)| Block { height, hash }),
        accepted_at: row.read()?,
        deadline: row.read()?,
        review_at: row.read()?,
        unspent_height: row.read()?,
        min_height: row.read()?,
        attempts: row.read()?,
        booked: row.read()?,
        report_key: row.read()?,
        is_reissued: row.read()?,
        transfer: Arc::new(Transfer {
            network: row.read()?,
            asset: row.read()?,
            from: row.read()?,
            to: row.read()?,
            amount: row.read()?,
            valid_after: row.read::<Amount>()?.0,
            valid_before: row.read::<Amount>()?.0,
            nonce: row.read()?,
            signature: row.read::<Bytes>()?.into(),
        }),
        purpose: Purpose { kind: row.read()?, reference: row.read()? },
    })
}

pub(super) fn to_block(row: &mut Columns) -> Result<Block, StoreError> {
    Ok(Block { height: row.read()?, hash: row.read()? })
}

pub(super) fn from_slot(slot: &Slot) -> Row {
    row![slot.network, slot.sender, slot.sequence]
}

pub(super) fn from_dispatch(dispatch: &Dispatch) -> Row {
    let Dispatch { slot, revision, transaction, payments, signed_at } = dispatch;
    let SignedTransaction { hash, raw, max_gas_price, max_fee } = transaction;
    let mut row = from_slot(slot);
    row.extend(row![*revision, *hash, raw.0, *max_gas_price, *max_fee, *payments, *signed_at]);
    row
}

pub(super) fn to_dispatch(row: &mut Columns) -> Result<Dispatch, StoreError> {
    Ok(Dispatch {
        slot: Slot { network: row.read()?, sender: row.read()?, sequence: row.read()? },
        revision: row.read()?,
        transaction: SignedTransaction {
            hash: row.read()?,
            raw: row.read::<Bytes>()?.into(),
            max_gas_price: row.read()?,
            max_fee: row.read()?,
        },
        payments: row.read()?,
        signed_at: row.read()?,
    })
}

pub(super) fn from_entry(entry: &Entry) -> Row {
    let Entry { kind, network, asset, from, to, amount, reference, at } = entry;
    row![*kind, *network, *asset, *from, *to, *amount, *reference, *at]
}

pub(super) fn to_entry(row: &mut Columns) -> Result<Entry, StoreError> {
    Ok(Entry {
        kind: row.read()?,
        network: row.read()?,
        asset: row.read()?,
        from: row.read()?,
        to: row.read()?,
        amount: row.read()?,
        reference: row.read()?,
        at: row.read()?,
    })
}
