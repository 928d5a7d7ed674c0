//! The settler's SQL. Columns come in the order in which `rows` writes and reads them.

/// Surrounds the columns of a settlement: its id, what changes, and what does not.
macro_rules! with_settlement {
    ($before:literal, $after:literal) => {
        concat!(
            $before,
            " id, version, status, reason, transaction_hash, block_height, block_hash, accepted_at,
            deadline, review_at, unspent_height, min_height, attempts, booked, report_key,
            is_reissued, network, asset, payer, recipient, amount, valid_after, valid_before, nonce,
            signature, purpose_kind, purpose_reference ",
            $after
        )
    };
}

pub(super) const INSERT: &str = with_settlement!(
    "INSERT INTO settlements (",
    ") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,
        $19, $20, $21, $22, $23, $24, $25, $26, $27)
    ON CONFLICT DO NOTHING"
);

pub(super) const UPDATE: &str = "
    UPDATE settlements SET version = $2, status = $3, reason = $4, transaction_hash = $5,
        block_height = $6, block_hash = $7, accepted_at = $8, deadline = $9, review_at = $10,
        unspent_height = $11, min_height = $12, attempts = $13, booked = $14, report_key = $15,
        is_reissued = $16
    WHERE id = $1 AND version + 1 = $2";

pub(super) const FIND: &str = with_settlement!("SELECT", "FROM settlements WHERE id = $1");

pub(super) const PAGE: &str = with_settlement!(
    "SELECT serial,",
    "FROM settlements WHERE serial > $1 ORDER BY serial LIMIT $2"
);

pub(super) const DUE: &str = with_settlement!(
    "SELECT",
    "FROM settlements WHERE network = $1 AND review_at <= $2 ORDER BY review_at, serial LIMIT $3"
);

pub(super) const IN_FLIGHT: &str = with_settlement!(
    "SELECT",
    "FROM settlements
    WHERE network = $1 AND review_at IS NOT NULL AND status IN ('reserved', 'queued', 'sent')
    ORDER BY accepted_at, serial LIMIT $2"
);

pub(super) const REVERSED: &str = with_settlement!(
    "SELECT",
    "FROM settlements WHERE status = 'reversed' AND network = $1
    ORDER BY accepted_at DESC LIMIT $2"
);

/// Hops through the index from each block to the next. `DISTINCT` would visit every payment that
/// awaits finality, and there can be millions.
pub(super) const UNFINAL_BLOCKS: &str = "
    WITH RECURSIVE blocks (height, hash) AS (
        SELECT block_height, block_hash FROM settlements WHERE serial = (
            SELECT serial FROM settlements
            WHERE status = 'settled' AND network = $1 AND block_height >= 0
            ORDER BY block_height, block_hash LIMIT 1)
        UNION ALL
        SELECT block_height, block_hash FROM blocks JOIN settlements ON serial = COALESCE(
            (SELECT serial FROM settlements
            WHERE status = 'settled' AND network = $1
                AND block_height = blocks.height AND block_hash > blocks.hash
            ORDER BY block_hash LIMIT 1),
            (SELECT serial FROM settlements
            WHERE status = 'settled' AND network = $1 AND block_height > blocks.height
            ORDER BY block_height, block_hash LIMIT 1))
    )
    SELECT height, hash FROM blocks ORDER BY height, hash";

pub(super) const SETTLED_IN: &str = with_settlement!(
    "SELECT",
    "FROM settlements
    WHERE status = 'settled' AND network = $1 AND block_height = $2 AND block_hash = $3
    ORDER BY serial LIMIT $4"
);

pub(super) const INSERT_DISPATCH: &str = "
    INSERT INTO dispatches (network, sender, sequence, revision, hash, raw, max_gas_price, max_fee,
        payments, signed_at)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
    ON CONFLICT DO NOTHING";

pub(super) const DISPATCHES: &str = "
    SELECT network, sender, sequence, revision, hash, raw, max_gas_price, max_fee, payments,
        signed_at
    FROM dispatches WHERE network = $1 AND sender = $2 ORDER BY sequence, revision";

pub(super) const CLOSE_SLOT: &str =
    "DELETE FROM dispatches WHERE network = $1 AND sender = $2 AND sequence = $3";

pub(super) const BOOK: &str = "
    INSERT INTO ledger (kind, network, asset, payer, recipient, amount, reference, booked_at)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";

pub(super) const LEDGER: &str = "
    SELECT serial, kind, network, asset, payer, recipient, amount, reference, booked_at
    FROM ledger WHERE serial > $1 ORDER BY serial LIMIT $2";

pub(super) const GAS_PAGE: &str = "
    SELECT booked_at, serial, amount FROM ledger
    WHERE kind = 'gas' AND network = $1 AND (booked_at, serial) > ($2, $3)
    ORDER BY booked_at, serial LIMIT $4";

pub(super) const ANNOUNCE: &str =
    "INSERT INTO feed (settlement) VALUES ((SELECT serial FROM settlements WHERE id = $1))";

pub(super) const FEED: &str = with_settlement!(
    "SELECT feed.serial,",
    "FROM feed JOIN settlements ON settlements.serial = feed.settlement
    WHERE feed.serial > COALESCE((SELECT acknowledged FROM feed_cursors WHERE consumer = $1), 0)
    ORDER BY feed.serial LIMIT $2"
);

pub(super) const ACKNOWLEDGE: &str = "
    INSERT INTO feed_cursors (consumer, acknowledged) VALUES ($1, $2)
    ON CONFLICT (consumer) DO UPDATE SET acknowledged = $2 WHERE feed_cursors.acknowledged < $2";
