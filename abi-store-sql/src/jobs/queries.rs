//! The escrow's SQL.

macro_rules! select_jobs {
    ($rest:literal) => {
        concat!("SELECT id, version, terms, progress FROM jobs ", $rest)
    };
}

pub(super) const FIND: &str = select_jobs!("WHERE id = $1");
pub(super) const AFTER: &str = select_jobs!("WHERE id > $1 ORDER BY id LIMIT $2");
pub(super) const DUE: &str = select_jobs!("WHERE due_at <= $1 ORDER BY due_at LIMIT $2");
pub(super) const NEEDING: &str = select_jobs!("WHERE attention = $1 ORDER BY id LIMIT $2");
pub(super) const OWING: &str = select_jobs!("WHERE unpaid_worker = $1 ORDER BY id LIMIT $2");

pub(super) const BOARD: &str = select_jobs!(
    "WHERE listed_at >= 0 AND ($1 = '' OR currency = $1) AND worth BETWEEN $2 AND $3
    ORDER BY listed_at DESC, id DESC LIMIT $4 OFFSET $5"
);

pub(super) const BOARD_OF: &str = select_jobs!(
    "WHERE capability = $6 AND listed_at >= 0 AND ($1 = '' OR currency = $1) AND worth BETWEEN $2 AND $3
    ORDER BY listed_at DESC, id DESC LIMIT $4 OFFSET $5"
);

pub(super) const INSERT: &str = "
    INSERT INTO jobs (id, version, due_at, listed_at, attention, unpaid_worker, progress, capability,
        currency, worth, terms)
    VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING";

pub(super) const UPDATE: &str = "
    UPDATE jobs SET version = $2, due_at = $3, listed_at = $4, attention = $5, unpaid_worker = $6,
        progress = $7
    WHERE id = $1 AND version + 1 = $2";

pub(super) const HURRY: &str =
    "UPDATE jobs SET version = version + 1, due_at = 0 WHERE unpaid_worker = $1";

pub(super) const ADD_EVENT: &str =
    "INSERT INTO job_events (job, number, record) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
pub(super) const EVENTS: &str =
    "SELECT record FROM job_events WHERE job = $1 ORDER BY number DESC LIMIT $2";

pub(super) const DOCUMENT: &str = "SELECT body FROM job_documents WHERE job = $1 AND name = $2";
pub(super) const DELETE_DOCUMENT: &str = "DELETE FROM job_documents WHERE job = $1 AND name = $2";
pub(super) const PUT_DOCUMENT: &str = "
    INSERT INTO job_documents (job, name, body) VALUES ($1, $2, $3)
    ON CONFLICT (job, name) DO UPDATE SET body = $3";

pub(super) const PUT_OFFER: &str = "
    INSERT INTO offers (capability, member, record) VALUES ($1, $2, $3)
    ON CONFLICT (capability, member) DO UPDATE SET record = $3";
pub(super) const OFFERS: &str = "SELECT record FROM offers WHERE capability BETWEEN $1 AND $2 ORDER BY capability, member LIMIT $3 OFFSET $4";
pub(super) const OFFERS_OF: &str =
    "SELECT record FROM offers WHERE member = $1 ORDER BY capability";

pub(super) const INSERT_WITHDRAWAL: &str = "
    INSERT INTO withdrawals (currency, number, version, is_open, record) VALUES ($1, $2, $3, $4, $5)
    ON CONFLICT DO NOTHING";
pub(super) const UPDATE_WITHDRAWAL: &str = "
    UPDATE withdrawals SET version = $3, is_open = $4, record = $5
    WHERE currency = $1 AND number = $2 AND version + 1 = $3";
pub(super) const OPEN_WITHDRAWALS: &str =
    "SELECT record FROM withdrawals WHERE is_open = 1 ORDER BY currency, number";

pub(super) const PUT_CURRENCY: &str = "INSERT INTO currencies (name, record) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET record = $2";
pub(super) const CURRENCIES: &str = "SELECT record FROM currencies WHERE name > '' ORDER BY name";

pub(super) const PUT_RECEIPT_KEY: &str = "INSERT INTO receipt_keys (digest, public_key, since) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
pub(super) const RECEIPT_KEYS: &str =
    "SELECT public_key, since FROM receipt_keys WHERE serial > 0 ORDER BY serial DESC";
