//! Uploads in pieces.

use covey_drive::{Condition, ResumableUploads, ResumeError, UploadPlan};
use covey_model::{Digest, Principal, Time};
use futures_util::{FutureExt, StreamExt, stream};

use super::*;

async fn begin(node: &Node, path: &str, bytes: &[u8]) -> (String, u64) {
    let plan = json!({ "path": path, "size": bytes.len(), "modified": 7, "sha256": Digest::of(bytes) });
    let upload = node.v1("POST /uploads").json(plan).ok().await;
    (format!("/uploads/{}", text(&upload["id"])), upload["offset"].as_u64().unwrap())
}

fn plan(size: usize) -> UploadPlan {
    let (at, modified) = ("user:/a".parse().unwrap(), Time::default());
    UploadPlan {
        at,
        size: size as u64,
        modified,
        sha256: None,
        condition: Condition::default(),
        make_parents: false,
    }
}

#[tokio::test]
async fn an_upload_goes_on_after_a_broken_and_a_hung_connection() {
    let node = Node::with_volume().await;
    let (upload, _) = begin(&node, "/a", b"0123456789").await;
    let append = |offset: u64| node.v1(&format!("PATCH {upload}?offset={offset}"));
    let broken = stream::iter([Ok("012"), Err(std::io::Error::other("reset"))]);
    assert_eq!(append(0).body(Body::from_stream(broken)).refusal().await, "400 invalid");
    assert_eq!(begin(&node, "/a", b"0123456789").await, (upload.clone(), 3));
    assert_eq!(begin(&node, "/a", b"9876543210").await.1, 0, "other bytes are another upload");

    let hung = stream::iter([Ok::<_, std::io::Error>("345")]).chain(stream::pending());
    let _hung = AbortOnDropHandle::new(tokio::spawn(append(3).body(Body::from_stream(hung)).send()));
    until(async || node.v1(&format!("GET {upload}")).ok().await["offset"] == 6).await;

    let finish = || node.v1(&format!("POST {upload}/finish"));
    assert_eq!(append(3).body("345").refusal().await, "409 wrong_offset");
    assert_eq!(append(6).body("6789!").refusal().await, "400 invalid");
    assert_eq!(finish().refusal().await, "409 wrong_offset");
    assert_eq!(node.v1("GET /files/stat?path=/a").refusal().await, "404 not_found");
    append(6).body("6789").ok().await;
    assert_eq!(finish().ok().await["modified"], 7);
    assert_eq!(node.get("/a").await, "0123456789");
    assert_eq!(finish().refusal().await, "404 not_found");
    node.api.stop().await;
}

#[tokio::test]
async fn wrong_bytes_and_aborted_uploads_publish_nothing() {
    let node = Node::standalone(Timing::default()).await;
    let (upload, _) = begin(&node, "user:/a", b"right").await;
    node.v1(&format!("PATCH {upload}?offset=0")).body("wrong").ok().await;
    assert_eq!(node.v1(&format!("POST {upload}/finish")).refusal().await, "400 invalid");

    let (upload, offset) = begin(&node, "user:/a", b"right").await;
    assert_eq!(offset, 0);
    node.v1(&format!("DELETE {upload}")).ok().await;
    assert_eq!(node.v1(&format!("GET {upload}")).refusal().await, "404 not_found");
    assert_eq!(node.v1("GET /files/stat?path=user:/a").refusal().await, "404 not_found");
}

#[tokio::test]
async fn a_caller_dropped_in_mid_write_tears_nothing() {
    let node = Node::standalone(Timing::default()).await;
    let (uploads, who) =
        (ResumableUploads::new(node.drive.clone(), Duration::from_secs(600)), Principal::admin());
    let bytes: Bytes = (0..12_000_000_u32).map(|number| (number % 251) as u8).collect();
    let id = uploads.begin(&who, plan(bytes.len())).await.unwrap().id;
    assert!(uploads.append(&who, &id, 0, bytes.slice(..11_000_000)).now_or_never().is_none());
    assert_eq!(uploads.progress(&who, &id).await.unwrap().offset, 11_000_000);
    uploads.append(&who, &id, 11_000_000, bytes.slice(11_000_000..)).await.unwrap();
    assert_eq!(uploads.finish(&who, &id).await.unwrap().entry.sha256(), Some(Digest::of(&bytes)));
}

#[tokio::test]
async fn uploads_are_private_bounded_and_dropped_when_idle() {
    let node = Node::standalone(Timing::default()).await;
    let (uploads, who) =
        (ResumableUploads::new(node.drive.clone(), Duration::from_secs(600)), Principal::admin());
    let id = uploads.begin(&who, plan(0)).await.unwrap().id;
    let other = Principal { admin: true, ..Principal::named("other") };
    assert!(matches!(uploads.finish(&other, &id).await, Err(ResumeError::Unknown)));
    assert_ne!(uploads.begin(&other, plan(0)).await.unwrap().id, id);
    for size in 2..64 {
        uploads.begin(&who, plan(size)).await.unwrap();
    }
    assert!(matches!(uploads.begin(&who, plan(64)).await, Err(ResumeError::TooMany)));
    assert_eq!(uploads.begin(&who, plan(0)).await.unwrap().id, id);

    let impatient = ResumableUploads::new(node.drive.clone(), Duration::from_millis(50));
    impatient.begin(&who, plan(1)).await.unwrap();
    until(async || impatient.count() == 0).await;
}
