-- Rows lie in order of arrival, so that a batch of updates touches neighbouring pages.
-- The index on id is the only one with random keys.
CREATE TABLE settlements (
    serial {key},
    id {bytes} NOT NULL UNIQUE,

    -- Never updated.
    network TEXT NOT NULL,
    asset {bytes} NOT NULL,
    payer {bytes} NOT NULL,
    recipient {bytes} NOT NULL,
    amount TEXT NOT NULL,
    valid_after TEXT NOT NULL,
    valid_before TEXT NOT NULL,
    nonce {bytes} NOT NULL,
    signature {bytes} NOT NULL,
    purpose_kind TEXT NOT NULL,
    purpose_reference TEXT NOT NULL,

    version {integer} NOT NULL,
    status TEXT NOT NULL,
    reason TEXT,
    transaction_hash {bytes},
    block_height {integer},
    block_hash {bytes},
    accepted_at {integer} NOT NULL,
    deadline {integer} NOT NULL,
    review_at {integer},
    unspent_height {integer} NOT NULL,
    min_height {integer} NOT NULL,
    attempts {integer} NOT NULL,
    booked {integer} NOT NULL,
    report_key {bytes},
    is_reissued {integer} NOT NULL
);

-- A finished settlement is in neither of these.
CREATE INDEX settlements_to_review ON settlements (network, review_at)
    WHERE review_at IS NOT NULL;
CREATE INDEX settlements_not_final ON settlements (network, block_height, block_hash)
    WHERE status = 'settled';

CREATE INDEX settlements_reversed ON settlements (network, accepted_at) WHERE status = 'reversed';

CREATE TABLE dispatches (
    network TEXT NOT NULL,
    sender {bytes} NOT NULL,
    sequence {integer} NOT NULL,
    revision {integer} NOT NULL,
    hash {bytes} NOT NULL,
    max_gas_price TEXT NOT NULL,
    max_fee TEXT NOT NULL,
    signed_at {integer} NOT NULL,
    -- Proof ids, end to end.
    payments {bytes} NOT NULL,
    raw {bytes} NOT NULL,
    PRIMARY KEY (network, sender, sequence, revision)
);

-- Append-only.
CREATE TABLE ledger (
    serial {key},
    kind TEXT NOT NULL,
    network TEXT NOT NULL,
    asset {bytes},
    payer {bytes} NOT NULL,
    recipient {bytes},
    amount TEXT NOT NULL,
    reference {bytes} NOT NULL,
    booked_at {integer} NOT NULL
);

CREATE INDEX ledger_gas ON ledger (network, booked_at) WHERE kind = 'gas';

-- Append-only. Each row names a settlement by its serial.
CREATE TABLE feed (
    serial {key},
    settlement {integer} NOT NULL
);

CREATE TABLE feed_cursors (
    consumer TEXT PRIMARY KEY,
    acknowledged {integer} NOT NULL
);
