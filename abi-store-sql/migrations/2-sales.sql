CREATE TABLE sales (
    serial {key},
    id {bytes} NOT NULL UNIQUE,
    version {integer} NOT NULL,
    name {bytes},
    request {bytes} NOT NULL,
    -- Digests, end to end.
    keys {bytes} NOT NULL,
    stage TEXT NOT NULL,
    asked {integer} NOT NULL,
    paid_by TEXT,
    busy_until {integer} NOT NULL,
    keep_until {integer} NOT NULL,
    payment TEXT NOT NULL
);

CREATE UNIQUE INDEX sales_by_name ON sales (name) WHERE name IS NOT NULL;
CREATE INDEX sales_to_prune ON sales (keep_until);

-- Apart from its sale, so that updating a sale does not rewrite a body.
CREATE TABLE answers (
    sale {integer} PRIMARY KEY REFERENCES sales (serial) ON DELETE CASCADE,
    status {integer} NOT NULL,
    -- One name:value a line.
    headers {bytes} NOT NULL,
    body {bytes} NOT NULL
);
