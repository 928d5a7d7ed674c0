//! Takes a copy of a response if it is small and soon complete, and otherwise lets it stream.

use std::time::Duration;

use abi_x402::paywall::Answer;
use axum::{body::Body, response::Response};
use bytes::BytesMut;
use futures_util::{StreamExt, stream};
use http::header::CONTENT_TYPE;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::time::{Instant, timeout_at};

/// A body of unknown length that has not ended by then is taken for a stream.
const STREAM_AFTER: Duration = Duration::from_secs(1);

/// The same response, and its copy. An error means that the body broke.
pub(super) async fn capture(
    response: Response,
    max_bytes: usize,
) -> Result<(Response, Option<Answer>), axum::Error> {
    let size = response.body().size_hint();
    let content_type = response.headers().get(CONTENT_TYPE);
    let is_events = content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
    if is_events || response.status().is_informational() || size.lower() > max_bytes as u64 {
        return Ok((response, None));
    }

    let (head, mut body) = response.into_parts();
    let (mut taken, stream_at) = (BytesMut::new(), Instant::now() + STREAM_AFTER);
    let mut trailers = None;
    while taken.len() <= max_bytes && trailers.is_none() {
        let frame = match size.exact() {
            Some(_) => Ok(body.frame().await),
            None => timeout_at(stream_at, body.frame()).await,
        };
        let Ok(frame) = frame else { break };
        match frame.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => taken.extend_from_slice(&data),
            Some(Err(frame)) => trailers = Some(frame),
            None => {
                let body = taken.freeze();
                let copy = Answer { status: head.status, headers: head.headers.clone(), body };
                return Ok((Response::from_parts(head, copy.body.clone().into()), Some(copy)));
            }
        }
    }
    let taken = stream::iter([Some(Frame::data(taken.freeze())), trailers].into_iter().flatten());
    let body = StreamBody::new(taken.map(Ok).chain(BodyStream::new(body)));
    Ok((Response::from_parts(head, Body::new(body)), None))
}
