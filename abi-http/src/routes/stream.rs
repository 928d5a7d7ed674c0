//! The protocol's events, as server-sent events.

use std::{io::Write, sync::Arc, time::Duration};

use abi_agents::Subscription;
use axum::{body::Body, extract::State, response::IntoResponse};
use futures_util::{StreamExt, stream};
use http::request::Parts;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, Interval, MissedTickBehavior, interval_at},
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Context, Shared};
use crate::problem::Problem;

/// Leaves connections for everything else.
pub(super) const MAX_READERS: usize = 8_000;
const PING_INTERVAL: Duration = Duration::from_secs(15);

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(events))
}

struct Reader {
    subscription: Subscription,
    pings: Interval,
    /// Among all streams, and among its client's.
    _places: (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>),
}

impl Reader {
    /// `None` ends the stream. The client then connects again, and says where it was.
    async fn next(mut self) -> Option<(Vec<u8>, Self)> {
        let mut chunk = Vec::new();
        let events =
            self.subscription.next(|event| frame(&mut chunk, event.id, event.name, &event.data));
        tokio::select! {
            taken = events => taken.ok()?,
            _ = self.pings.tick() => return Some((b": ping\n\n".into(), self)),
        }
        Some((chunk, self))
    }
}

fn frame(chunk: &mut Vec<u8>, id: u64, name: &str, data: &str) {
    let _ = write!(chunk, "id: {id}\nevent: {name}\ndata: {data}\n\n");
}

/// Follow the protocol's events
///
/// The first is `ready`, with the health object.
#[utoipa::path(
    get,
    path = "/v1/stream",
    operation_id = "streamEvents",
    tag = "protocol",
    params(("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Resume after this event")),
    responses((status = OK, description = "Events", body = String, content_type = "text/event-stream"))
)]
async fn events(State(context): Shared, request: Parts) -> Result<impl IntoResponse, Problem> {
    let last = request.headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let id = id.to_str().ok().and_then(|id| id.trim().parse().ok());
        id.ok_or_else(|| Problem::bad_request("Last-Event-ID", "give the id of an event"))
    });
    let place = context.streams.clone().try_acquire_owned().map_err(|_| {
        Problem::unavailable("this server has too many streams open").retry_after(PING_INTERVAL)
    })?;
    // Loopback is the operator's own programs, or a proxy that stands for everyone.
    let client = context.access.client(&request);
    let own_place =
        context.access.quotas.as_ref().filter(|_| !client.is_loopback()).map(|quotas| {
            let limited =
                || Problem::rate_limited("this address has too many streams open", PING_INTERVAL);
            quotas.open_stream(client).ok_or_else(limited)
        });
    let _places = (place, own_place.transpose()?);
    let subscription = context.index()?.subscribe(last.transpose()?).await?;

    let (mut ready, health) = (Vec::new(), serde_json::json!(context.health()));
    frame(&mut ready, subscription.position(), "ready", &health.to_string());
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let rest = stream::unfold(Reader { subscription, pings, _places }, Reader::next);
    let body = Body::from_stream(stream::iter([ready]).chain(rest).map(Ok::<_, !>));
    // The last keeps nginx from holding events back.
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-cache"),
        ("x-accel-buffering", "no"),
    ];
    Ok((headers, body))
}
