//! The trash and versions: their shapes, their pages, and whose they are.

use covey_drive::{DriveError, ErrorKind, RestoreOptions};
use covey_model::{Principal, Time, Vpath};

use super::*;

#[tokio::test]
async fn history_longer_than_a_batch_is_restored_listed_and_emptied_whole() {
    let node = Node::standalone(Timing::default()).await;
    let paths: Vec<_> = (0..250).map(|number| format!("user:/d/{number}")).collect();
    futures_util::future::join_all(paths.iter().map(|path| node.put(path, "old"))).await;
    let then = Time::now();
    node.v1("DELETE /files?path=user:/d&recursive=true").ok().await;
    let first = node.v1("GET /trash?path=user:/d&limit=200").ok().await;
    let rest = node.v1(&format!("GET /trash?path=user:/d&after={}", text(&first["next"]))).ok().await;
    assert_eq!((rest["entries"].as_array().unwrap().len(), &rest["next"]), (50, &Value::Null));

    let restore = |body| node.v1("POST /restore").json(body).ok();
    assert_eq!(restore(json!({ "path": "user:/d", "at": then, "dry_run": true })).await["restored"], 250);
    assert_eq!(restore(json!({ "path": "user:/d" })).await["restored"], 250);
    assert_eq!(node.v1("GET /trash?path=user:/").ok().await["entries"], json!([]));
    assert_eq!(
        node.v1("DELETE /trash?path=user:/&versions=true").ok().await,
        json!({ "files": 250, "bytes": 750 })
    );
    assert_eq!(node.get("user:/d/249").await, "old");

    for _ in 0..250 {
        node.put("user:/d/0", "new").await;
    }
    node.v1("DELETE /files?path=user:/d/0").ok().await;
    assert_eq!(node.v1("DELETE /trash?path=user:/").ok().await["files"], 251);
    assert_eq!(node.v1("GET /versions?path=user:/d/0").refusal().await, "404 not_found");
}

#[tokio::test]
async fn bad_requests_change_no_history() {
    let node = Node::with_volume().await;
    node.put("/a", "first").await;
    node.v1("DELETE /files?path=/a").ok().await;
    let both = json!({ "path": "/a", "version": "x", "at": 1 });
    assert_eq!(node.v1("POST /restore").json(both).refusal().await, "400 invalid");
    for line in
        ["DELETE /trash", "DELETE /trash?path=", "GET /versions?path=/a&after=x", "PUT /trash/retention"]
    {
        assert_eq!(node.v1(line).refusal().await, "400 invalid", "{line}");
    }
    let version = &node.v1("GET /versions?path=/a").ok().await["entries"][0]["version"];
    assert_eq!(node.get(&format!("/a&version={}", text(version))).await, "first");
    let forever = json!({ "seconds": u64::MAX });
    assert_eq!(node.v1("PUT /trash/retention").json(forever.clone()).ok().await, forever);
    assert_eq!(node.drive.expire_shared_history().await.unwrap(), 0);
    assert_eq!(node.v1("GET /conflicts").ok().await["entries"], json!([]));
}

#[tokio::test]
async fn a_user_sees_only_their_own_history_and_cannot_empty_the_shared_one() {
    let node = Node::with_volume().await;
    node.put("user:/secret", "mine").await;
    node.v1("DELETE /files?path=user:/secret").ok().await;
    let version = &node.v1("GET /trash?path=user:/").ok().await["entries"][0]["version"];

    let (drive, other) = (&node.drive, &Principal::named("adm"));
    let [home, secret, shared] = ["user:/", "user:/secret", "/"].map(|path| path.parse::<Vpath>().unwrap());
    assert!(drive.trash(other, &home, None, 10).await.unwrap().is_empty());
    assert_eq!(drive.version(other, &secret, text(version)).await.unwrap_err().kind(), ErrorKind::NotFound);
    let restored = drive.restore_deleted(other, &home, RestoreOptions::default()).await;
    assert!(matches!(restored, Err(DriveError::NotInTrash(_))));
    assert_eq!(drive.empty_trash(other, &home, true).await.unwrap().files, 0);
    assert!(matches!(drive.empty_trash(other, &shared, false).await, Err(DriveError::NotAdmin)));
    assert!(matches!(drive.set_retention(other, Duration::ZERO).await, Err(DriveError::NotAdmin)));
}
