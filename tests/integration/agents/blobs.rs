//! Keeping and showing JSON documents.

use alloy_primitives::keccak256;
use serde_json::json;

use super::world::{Server, World};
use crate::rig::Call;

fn upload(server: &Server, body: impl ToString) -> Call {
    Call::post(&server.router, "/v1/blobs", body)
}

/// A different document of exactly that size for each number.
fn sized(number: usize, bytes: usize) -> String {
    format!(r#"["{number:04}{}"]"#, "x".repeat(bytes - 8))
}

#[tokio::test(start_paused = true)]
async fn a_blob_is_kept_in_canonical_form_under_its_hash() {
    let server = World::new().await.serve().await;
    let canonical = r#"{"a":[0.08,123456789012345678901234567890],"b":"<é>"}"#;
    let hash = keccak256(canonical);
    let spaced = "{ \"b\": \"<\\u00e9>\",\r\n \"a\": [8e-2, 123456789012345678901234567890] }\n";
    for body in [spaced, canonical] {
        let reply = upload(&server, body).await;
        let uri = format!("http://shop.example/v1/blobs/{hash}");
        assert_eq!((reply.status, reply.json), (201, json!({ "hash": hash, "uri": uri })));
    }
    let reply = server.call(&format!("/v1/blobs/{}", hash.to_string().to_uppercase())).await;
    assert_eq!(reply.text, canonical);
    assert_eq!(reply.headers["content-type"], "application/json");
    assert_eq!(reply.headers["cache-control"], "public, max-age=31536000, immutable");

    for body in ["", "7", r#""text""#, "{", r#"{"a":1,"a":2}"#, &"[".repeat(100_000)] {
        let reply = upload(&server, body).await;
        assert_eq!((reply.status, reply.outcome()), (400, "bad_request"), "{body:.20}");
    }
    assert_eq!(upload(&server, sized(0, 256 << 10)).await.status, 201);
    let swells = format!("[{}0]", "1e20,".repeat(20_000));
    for body in [sized(0, (256 << 10) + 1), swells] {
        let reply = upload(&server, body).await;
        assert_eq!((reply.status, reply.outcome()), (413, "payload_too_large"));
    }
}

#[tokio::test(start_paused = true)]
async fn strangers_cannot_fill_the_disk() {
    let server = World::new().await.serve().await;
    let status =
        async |peer, number| upload(&server, sized(number, 256 << 10)).peer(peer).await.status;
    // 4 MiB a day for each client.
    for number in 0..16 {
        assert_eq!(status("192.0.2.1", number).await, 201);
    }
    let refused = upload(&server, "[]").peer("192.0.2.1").await;
    assert_eq!((refused.status, refused.headers.contains_key("retry-after")), (429, true));
    assert_eq!(status("192.0.2.1", 0).await, 201, "what is kept already costs nothing");
    // This server has 6 MiB in all, and each blob takes a little more than its length.
    for number in 16..23 {
        assert_eq!(status("192.0.2.2", number).await, 201);
    }
    assert_eq!(status("192.0.2.2", 23).await, 503);
}
