-- A removed listing keeps its row, so that every replica hears of it. It has no key, provider or origin.
CREATE TABLE listings (
    serial {key},
    id {bytes} NOT NULL UNIQUE,
    version {integer} NOT NULL,
    -- One more than any other's, at each write.
    changed {integer} NOT NULL UNIQUE,
    endpoint_key {bytes} UNIQUE,
    provider {bytes},
    origin TEXT,
    record TEXT NOT NULL,
    history TEXT NOT NULL
);

CREATE INDEX listings_by_provider ON listings (provider, id);
CREATE INDEX listings_by_origin ON listings (origin, id);

CREATE TABLE listing_details (
    listing {bytes} PRIMARY KEY,
    body TEXT NOT NULL
);

{listing_words};

CREATE TABLE origins (
    origin TEXT PRIMARY KEY,
    owner {bytes} NOT NULL
);

CREATE TABLE intents (
    id {bytes} PRIMARY KEY,
    version {integer} NOT NULL,
    -- When it expires, until it has a claim.
    lapses_at {integer},
    due_at {integer},
    claim_key {bytes},
    record TEXT NOT NULL
);

CREATE INDEX intents_to_prune ON intents (lapses_at) WHERE lapses_at IS NOT NULL;
CREATE INDEX intents_due ON intents (due_at) WHERE due_at IS NOT NULL;
CREATE UNIQUE INDEX intents_by_key ON intents (claim_key) WHERE claim_key IS NOT NULL;
