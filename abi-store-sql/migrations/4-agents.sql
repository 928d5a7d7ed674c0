-- The agents' index, which abi-agents alone reads. All of it can be rebuilt from the chain.
CREATE TABLE index_entries (
    key {bytes} PRIMARY KEY,
    value {bytes} NOT NULL
) {clustered};

-- Append-only.
CREATE TABLE blobs (
    hash {bytes} PRIMARY KEY,
    -- The bytes that this blob and all before it count as.
    total {integer} NOT NULL UNIQUE,
    body {bytes} NOT NULL
);
