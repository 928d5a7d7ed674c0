//! Reads the body of a JSON-RPC reply.

use serde::{Deserialize, de::DeserializeOwned};

/// Why a body holds no result.
pub(crate) enum Unread {
    Refused(ErrorObject),
    Malformed(serde_json::Error),
}

#[derive(Deserialize)]
pub(crate) struct ErrorObject {
    #[serde(default)]
    pub(crate) code: i64,
    pub(crate) message: String,
}

impl From<serde_json::Error> for Unread {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error)
    }
}

/// The result of a single call.
pub(crate) fn result<T: DeserializeOwned>(body: &[u8]) -> Result<T, Unread> {
    #[derive(Deserialize)]
    #[serde(bound = "T: DeserializeOwned")]
    struct Success<T> {
        // Spelled out so that a missing result is an error, even where null is not.
        #[serde(deserialize_with = "T::deserialize")]
        result: T,
        #[serde(rename = "error", default)]
        _no_error: (),
    }
    let success = serde_json::from_slice::<Success<T>>(body);
    success.map(|success| success.result).map_err(|error| unread(body, error))
}

/// The node's own error, if the body that failed to be read as a result is one.
pub(crate) fn unread(body: &[u8], error: serde_json::Error) -> Unread {
    #[derive(Deserialize)]
    struct Failure {
        error: ErrorObject,
    }
    serde_json::from_slice(body).map_or(error.into(), |Failure { error }| Unread::Refused(error))
}
