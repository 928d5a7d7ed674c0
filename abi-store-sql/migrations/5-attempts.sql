-- The calls that gateways forwarded in the last week or so.
CREATE TABLE attempts (
    serial {key},
    made_at {integer} NOT NULL,
    agent {integer} NOT NULL,
    skill TEXT NOT NULL,
    latency_ms {integer},
    is_demo {integer} NOT NULL
);
