//! Reads a request's body, within a size and a time.

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::StatusCode;
use http_body::Body as _;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use crate::problem::Problem;

const BASE_TIME: Duration = Duration::from_secs(10);
/// A larger limit brings more time, at this many bytes a second.
const SLOWEST_UPLOAD: usize = 128 * 1024;
/// A body below this, as a payment is, needs no room.
const BLOCK_BYTES: usize = 16 * 1024;
/// So that a body under any limit can arrive.
const MOST_COUNTED: usize = 16 << 20;

/// The room for bodies that are still arriving, in the whole process.
static BLOCKS: Semaphore = Semaphore::const_new((64 << 20) / BLOCK_BYTES);

pub(crate) async fn read(mut body: Body, max_bytes: usize) -> Result<Bytes, Problem> {
    let too_large = || {
        let message = format!("the body is over {max_bytes} bytes");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", message)
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let time = BASE_TIME + Duration::from_secs((max_bytes / SLOWEST_UPLOAD) as u64);
    let reading = async {
        let (mut bytes, mut room) = (Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| Problem::bad_request("body", error))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > max_bytes {
                return Err(too_large());
            }
            while room.len() < (bytes.len() + data.len()).min(MOST_COUNTED) / BLOCK_BYTES {
                let busy = |_| {
                    Problem::unavailable("too many large bodies are arriving; try again shortly")
                };
                room.push(BLOCKS.try_acquire().map_err(busy)?);
            }
            bytes.extend_from_slice(&data);
        }
        Ok(bytes.into())
    };
    tokio::time::timeout(time, reading).await.unwrap_or_else(|_| {
        let message = format!("the body did not arrive within {time:?}");
        Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", message))
    })
}

pub(crate) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, Problem> {
    abi_core::json::parse(json).map_err(|error| {
        // Only an error with a position comes from text that is safe to read again.
        if error.line() == 0 {
            return Problem::bad_request("body", error);
        }
        // Tracking the path costs time, so only a body that has failed is read that way.
        let tracked = &mut serde_json::Deserializer::from_slice(json);
        match serde_path_to_error::deserialize::<_, T>(tracked) {
            Err(at) if error.is_data() && at.path().iter().len() > 0 => {
                Problem::bad_request(at.path(), error)
            }
            _ => Problem::bad_request("body", error),
        }
    })
}
