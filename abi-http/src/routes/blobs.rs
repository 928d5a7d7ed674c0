//! The routes that keep and show JSON documents.

use std::sync::Arc;

use abi_agents::{
    blobs::{Blob, BlobError, MAX_BYTES},
    report::Hash,
};
use abi_x402::Unavailable;
use axum::{
    Json,
    extract::{Request, State},
    response::IntoResponse,
};
use http::{
    StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Act, Context, Shared,
    document::shapes,
    params::{Named, hex},
};
use crate::{body, problem::Problem};

pub(super) fn routes() -> OpenApiRouter<Arc<Context>> {
    OpenApiRouter::new().routes(routes!(keep_blob)).routes(routes!(blob))
}

/// Where a blob is kept.
#[derive(Serialize, ToSchema)]
struct Kept {
    /// The Keccak-256 of its canonical form.
    hash: Hash,
    uri: String,
}

impl From<BlobError> for Problem {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Store(error) => Unavailable::from(error).into(),
            BlobError::Full => Self::unavailable(error),
            BlobError::TooLarge => {
                Self::new(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large", error)
            }
            _ => Self::bad_request("body", error),
        }
    }
}

/// Keep a JSON document, for a contract to point to
#[utoipa::path(
    post,
    path = "/v1/blobs",
    operation_id = "createBlob",
    tag = "protocol",
    request_body(content = shapes::Blob, description = "An object or an array"),
    responses(
        (status = CREATED, description = "It is kept for good", body = Kept),
    )
)]
async fn keep_blob(
    State(context): Shared,
    request: Request,
) -> Result<(StatusCode, Json<Kept>), Problem> {
    let (setup, (request, body)) = (context.index()?.setup(), request.into_parts());
    let (quotas, client) = (context.access.quotas.as_ref(), context.access.client(&request));
    let now = context.now();
    let limited =
        |wait| Problem::rate_limited("too many blobs; wait, or host the document elsewhere", wait);
    quotas.map_or(Ok(()), |quotas| quotas.count(Act::PostBlob, client, now)).map_err(limited)?;
    let blob = Blob::new(&body::read(body, MAX_BYTES).await?)?;
    if setup.store.blob(blob.hash()).await.map_err(Unavailable::from)?.is_none() {
        quotas
            .map_or(Ok(()), |it| it.count_bytes(client, blob.json().len(), now))
            .map_err(limited)?;
        blob.keep(&*setup.store, setup.blob_capacity).await?;
    }
    let uri = blob.uri(&context.access.proxies.origin(&request));
    Ok((StatusCode::CREATED, Json(Kept { hash: Hash(blob.hash()), uri })))
}

/// Give a document that was kept
#[utoipa::path(get, path = "/v1/blobs/{hash}", operation_id = "getBlob", tag = "protocol", params(("hash" = String, Path, description = "Its hash", pattern = "^0x[0-9a-fA-F]{64}$")),
    responses((status = OK, description = "Its canonical form", body = shapes::Blob)))]
async fn blob(State(context): Shared, Named(hash): Named) -> Result<impl IntoResponse, Problem> {
    let found = context.index()?.setup().store.blob(hex("hash", &hash)?).await;
    let blob = found
        .map_err(Unavailable::from)?
        .ok_or_else(|| Problem::not_found("no blob has that hash"))?;
    let headers = [
        (CONTENT_TYPE, "application/json"),
        (CACHE_CONTROL, "public, max-age=31536000, immutable"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, blob))
}
