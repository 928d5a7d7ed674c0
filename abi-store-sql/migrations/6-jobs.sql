-- Each `record` is JSON. The columns beside it are copies, for the indexes.
CREATE TABLE members (
    id {bytes} PRIMARY KEY,
    version {integer} NOT NULL,
    key_digest {bytes} NOT NULL UNIQUE,
    record TEXT NOT NULL
);

CREATE TABLE offers (
    -- Bytes, so that every database sorts them alike.
    capability {bytes} NOT NULL,
    member {bytes} NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (capability, member)
);

CREATE INDEX offers_by_member ON offers (member, capability);

-- An id begins with its time, so rows and index entries lie in order of arrival.
CREATE TABLE jobs (
    id {bytes} PRIMARY KEY,
    version {integer} NOT NULL,
    due_at {integer},
    -- When it was posted, while it is on the board.
    listed_at {integer},
    attention TEXT,
    unpaid_worker {bytes},

    -- Never updated.
    capability TEXT NOT NULL,
    currency TEXT NOT NULL,
    -- 32 bytes, big-endian, so that they sort as numbers.
    worth {bytes} NOT NULL,
    terms TEXT NOT NULL,

    progress TEXT NOT NULL
);

-- A finished job is in none of these. Those of the board hold all that it filters by.
CREATE INDEX jobs_due ON jobs (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX jobs_listed ON jobs (listed_at, id, currency, worth) WHERE listed_at IS NOT NULL;
CREATE INDEX jobs_listed_by_capability ON jobs (capability, listed_at, id, currency, worth)
    WHERE listed_at IS NOT NULL;
CREATE INDEX jobs_needing ON jobs (attention, id) WHERE attention IS NOT NULL;
CREATE INDEX jobs_owing ON jobs (unpaid_worker, id) WHERE unpaid_worker IS NOT NULL;

-- Append-only.
CREATE TABLE job_events (
    job {bytes} NOT NULL,
    number {integer} NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (job, number)
) {clustered};

CREATE TABLE job_documents (
    job {bytes} NOT NULL,
    name TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (job, name)
);

-- SQL cannot add wide numbers, so an amount is four digits of 28 bits, lowest first. Each is summed
-- by itself, with no carry, and may be negative.
CREATE TABLE totals (
    name TEXT PRIMARY KEY,
    count {integer} NOT NULL,
    digit_0 {integer} NOT NULL,
    digit_1 {integer} NOT NULL,
    digit_2 {integer} NOT NULL,
    digit_3 {integer} NOT NULL
) {clustered};

CREATE TABLE withdrawals (
    currency TEXT NOT NULL,
    number {integer} NOT NULL,
    version {integer} NOT NULL,
    is_open {integer} NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (currency, number)
);

CREATE INDEX withdrawals_open ON withdrawals (is_open, currency, number);

CREATE TABLE currencies (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
);

CREATE TABLE receipt_keys (
    serial {key},
    -- A whole key is too long for an index.
    digest {bytes} NOT NULL UNIQUE,
    public_key {bytes} NOT NULL,
    since {integer} NOT NULL
);
