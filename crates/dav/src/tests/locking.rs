//! Locks, as clients use them.

use super::*;

const EXCLUSIVE: &str = "<lockinfo xmlns='DAV:'><lockscope><exclusive/></lockscope>\
    <locktype><write/></locktype><owner><href>Ann &amp; co</href></owner></lockinfo>";

/// Takes a lock, and gives an `If` header that submits it.
async fn lock(session: &Session, path: &str, headers: Headers<'_>) -> String {
    let answer = session.send("LOCK", path, headers, EXCLUSIVE).await;
    assert!(matches!(answer.status, 200 | 201), "{answer:?}");
    format!("({})", answer.header("lock-token"))
}

#[tokio::test]
async fn windows_uploads_a_file_with_its_date() {
    let session = Session::new().await;
    assert_eq!(session.status("PUT", "a", &[WINDOWS]).await, 201);
    let key = lock(&session, "a", &[WINDOWS]).await;
    assert_eq!(session.send("PUT", "a", &[WINDOWS], "stray").await.status, 423);
    assert_eq!(session.send("PUT", "a", &[WINDOWS, ("if", &key)], "photo").await.status, 204);
    let date = "Fri, 13 Feb 2009 23:31:30 GMT";
    let patch = set(&format!("<Z:Win32LastModifiedTime>{date}</Z:Win32LastModifiedTime>"));
    assert_eq!(session.send("PROPPATCH", "a", &[], &patch).await.status, 423);
    assert_eq!(
        session.send("PROPPATCH", "a", &[WINDOWS], &patch).await.status_of("Win32LastModifiedTime"),
        Some(200)
    );
    assert_eq!(
        session.status("UNLOCK", "a", &[("lock-token", key.trim_matches(['(', '<', '>', ')']))]).await,
        204
    );
    let got = session.get("a").await;
    assert_eq!((got.text.as_str(), got.header("last-modified")), ("photo", date));
    assert_eq!(session.status("DELETE", "a", &[]).await, 204);
}

#[tokio::test]
async fn a_lock_on_a_new_path_makes_an_empty_file_or_leaves_no_trace() {
    let session = Session::new().await;
    assert_eq!(session.send("LOCK", "p/a", &[], EXCLUSIVE).await.status, 409);
    session.make(&["p/"]).await;
    assert_eq!(session.send("LOCK", "p/a", &[], EXCLUSIVE).await.status, 201);
    assert_eq!(session.get("p/a").await.text, "");
    let listing = session.send("PROPFIND", "p", &[], "").await;
    assert!(listing.value("lockdiscovery").unwrap().contains("Ann & co"));
    assert_eq!(session.status("DELETE", "p", &[]).await, 423);
}

#[tokio::test]
async fn a_lock_taken_during_an_upload_stops_it() {
    let session = Session::new().await;
    session.make(&["old"]).await;
    let upload = session.stream("old", &[]);
    upload.send("new").await;
    lock(&session, "old", &[]).await;
    assert_eq!(upload.finish().await.status, 423);
    assert_eq!(session.get("old").await.text, "old");
}

#[tokio::test]
async fn a_lock_waits_for_a_change_that_is_landing() {
    let session = Session::new().await;
    session.make(&["a"]).await;
    let at = "user:/a".parse().unwrap();
    let change =
        session.dav.locks.begin(&session.who, &at, locks::Reach::Content, &locks::Keys::Waived).unwrap();
    let wanted = locks::Lock {
        token: "token".into(),
        root: at.path.clone(),
        on_folder: false,
        deep: false,
        exclusive: true,
        user: session.who.user.clone(),
        owner_xml: String::new(),
        expires: std::time::Instant::now() + Duration::from_secs(3600),
    };
    let mut grant = Box::pin(session.dav.locks.grant(&session.who, at.space, &wanted));
    assert!(futures_util::FutureExt::now_or_never(&mut grant).is_none());
    drop(change);
    grant.await.unwrap().keep();
    assert_eq!(session.status("PUT", "a", &[]).await, 423);
}

#[tokio::test]
async fn an_editor_saves_by_moving_onto_its_locked_file() {
    let session = Session::new().await;
    session.make(&["report", "draft"]).await;
    let (key, destination) = (lock(&session, "report", &[]).await, ("destination", "/webdav/user/report"));
    assert_eq!(session.status("MOVE", "draft", &[destination]).await, 423);
    assert_eq!(session.status("MOVE", "draft", &[destination, ("if", &key)]).await, 204);
    let refresh = async |agent| {
        session.send("LOCK", "report", &[agent, ("if", &key), ("timeout", "Second-60")], "").await
    };
    let seconds = |answer: Answer| {
        answer.text.split_once("Second-").unwrap().1.split_once('<').unwrap().0.parse::<u32>().unwrap()
    };
    assert!(seconds(refresh(FINDER).await) <= 60 && seconds(refresh(WINDOWS).await) > 60);

    // A lock does not travel with its file.
    assert_eq!(
        session.status("MOVE", "report", &[("destination", "/webdav/user/final"), ("if", &key)]).await,
        201
    );
    assert_eq!(refresh(FINDER).await.status, 412);
    assert_eq!(
        (session.status("PUT", "report", &[]).await, session.status("PUT", "final", &[]).await),
        (201, 204)
    );
}

#[tokio::test]
async fn a_shallow_lock_on_a_folder_stops_only_new_and_removed_names() {
    let session = Session::new().await;
    session.make(&["p/", "p/a"]).await;
    let key = lock(&session, "p", &[("depth", "0")]).await;
    for (method, path, status) in
        [("PUT", "p/a", 204), ("PUT", "p/b", 423), ("MKCOL", "p/b", 423), ("DELETE", "p/a", 423)]
    {
        assert_eq!(session.status(method, path, &[]).await, status, "{method} {path}");
    }
    assert_eq!(session.status("PUT", "p/b", &[("if", &format!("</webdav/user/p/> {key}"))]).await, 201);
}

#[tokio::test]
async fn the_if_header_can_test_another_file() {
    let session = Session::new().await;
    session.make(&["a"]).await;
    let test = format!("<http://proxy.example/webdav/user/a> ([{}])", session.get("a").await.header("etag"));
    assert_eq!(session.status("PUT", "b", &[("if", &test)]).await, 201);
    session.send("PUT", "a", &[], "changed").await;
    assert_eq!(session.status("PUT", "b", &[("if", &test)]).await, 412);
}

#[tokio::test]
async fn each_home_has_its_own_locks() {
    let ann = Session::new().await.as_user("ann");
    let bob = ann.as_user("bob");
    lock(&ann, "", &[]).await;
    bob.make(&["a"]).await;
    assert_eq!(bob.send("PROPFIND", "", &[("depth", "0")], "").await.value("lockdiscovery").unwrap(), "");
    assert_eq!(ann.status("PUT", "a", &[]).await, 423);
}
