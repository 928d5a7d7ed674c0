//! The six ways in which a job's output is judged.

use abi_core::{B256, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{Error, schema::Schema};

pub(crate) const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_REASON_CHARS: usize = 500;

/// How a job is decided. It is fixed when the job is posted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "mode", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verification {
    /// The output fits a JSON Schema.
    Schema {
        /// That schema.
        schema: Value,
    },
    /// The output is the answer that the buyer knew beforehand.
    Hash {
        /// Of its canonical JSON.
        sha256: B256,
    },
    /// The output is an object with some fields, none of them null.
    Fields {
        /// Their names.
        required: Vec<String>,
    },
    /// The buyer accepts it, or stays silent for the review window.
    Buyer,
    /// The buyer does not dispute it in time.
    Timeout {
        /// That time. 0 is at once.
        accept_after_seconds: u64,
    },
    /// The buyer's verifier passes it, or gives no verdict for the review window.
    External {
        /// Where the verifier is.
        url: String,
    },
}

/// A worker's output, in the one spelling that is checked, hashed and delivered.
pub(crate) struct Output {
    pub(crate) json: String,
    pub(crate) sha256: B256,
}

impl Output {
    pub(crate) fn new(json: &str) -> Result<Self, Error> {
        let json = json::canonical(json.as_bytes()).map_err(|error| Error::bad("output", error))?;
        if json.len() > MAX_OUTPUT_BYTES || json == "null" {
            return Err(Error::bad("output", "give JSON other than null, of at most 1 MiB"));
        }
        Ok(Self { sha256: B256::new(Sha256::digest(&json).into()), json })
    }
}

impl Verification {
    /// Says why `output` fails, in a mode that a machine can check.
    pub(crate) fn check(&self, output: &Output) -> Result<(), String> {
        let parsed = || serde_json::from_str::<Value>(&output.json).map_err(|it| it.to_string());
        let checked = match self {
            Self::Schema { schema } => Schema::new(schema)?
                .check(&parsed()?, output.json.matches([',', '[', '{']).count() + 1),
            Self::Hash { sha256 } if *sha256 != output.sha256 => {
                Err("the SHA-256 of the output's canonical JSON is not the buyer's".into())
            }
            Self::Fields { required } => {
                let output = parsed()?;
                let missing = required.iter().filter(|name| output[name].is_null());
                match missing.map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ") {
                    none if none.is_empty() => Ok(()),
                    missing => Err(format!("the output lacks {missing}")),
                }
            }
            _ => Ok(()),
        };
        checked.map_err(|reason| clipped(&reason))
    }
}

/// As much of a reason as is kept.
pub(crate) fn clipped(reason: &str) -> String {
    reason.trim().chars().take(MAX_REASON_CHARS).collect()
}
