-- Never deleted, so that a token is never given out twice.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    holder {bytes} NOT NULL,
    token {integer} NOT NULL,
    lapses_at {integer} NOT NULL
);
