//! Files through `/api/v1/`.

use covey_model::Digest;

use super::*;

/// The paths of a whole listing, fetched two at a time.
async fn paths(node: &Node, route: &str) -> Vec<String> {
    let (mut paths, mut after) = (Vec::new(), String::new());
    loop {
        let page = node.v1(&format!("GET /files/{route}&limit=2{after}")).ok().await;
        paths.extend(page["entries"].as_array().unwrap().iter().map(|entry| text(&entry["path"]).to_owned()));
        match page["next"].as_str() {
            Some(next) => after = format!("&after={next}"),
            None => return paths,
        }
    }
}

#[tokio::test]
async fn a_file_comes_back_with_its_name_date_digest_and_copies() {
    let node = Node::with_volume().await;
    let (path, digest) = ("/50%2525+a%2Bb+%231+%26%3F.html", Digest::of(b"<p>hello"));
    let put = format!("PUT /files/content?path={path}&modified=1234567890123456789&sha256={digest}");
    assert_eq!(node.v1(&put).body("<p>hello").send().await.status, 201);
    assert_eq!(node.v1(&put).body("<p>hello").send().await.status, 200);
    assert_eq!(node.v1(&put).body("<p>jello").refusal().await, "400 invalid");
    assert_eq!(
        node.v1(&format!("PUT /files/content?path={path}&size=9")).body("short").refusal().await,
        "400 invalid"
    );

    let stat = node.v1(&format!("GET /files/stat?path={path}")).ok().await;
    assert_eq!(stat["entry"]["path"], "/50%25 a+b #1 &?.html");
    assert_eq!(stat["entry"]["modified"], 1_234_567_890_123_456_789_i64);
    assert_eq!(stat["copies"][0]["health"], "verified");
    assert_eq!(stat["policy"]["write_copies"], 1);

    let answer = node.v1(&format!("GET /files/content?path={path}")).send().await;
    assert_eq!(answer.body, "<p>hello");
    assert_eq!(answer.headers["x-covey-sha256"], digest.to_string());
    assert_eq!(answer.headers["last-modified"], "Fri, 13 Feb 2009 23:31:30 GMT");
    assert_eq!(answer.headers["x-content-type-options"], "nosniff");
    assert_eq!(answer.headers["content-security-policy"], "sandbox");
    assert!(answer.headers["cache-control"].to_str().unwrap().starts_with("private"));
}

#[tokio::test]
async fn ranges_and_conditions_are_honoured() {
    let node = Node::standalone(Timing::default()).await;
    let entry = node.put("user:/a", "0123456789").await;
    let (etag, get) = (text(&entry["etag"]), || node.v1("GET /files/content?path=user:/a"));

    let part = get().header("range", "bytes=2-4").header("if-range", etag).send().await;
    assert_eq!((part.status, &part.body[..]), (206, &b"234"[..]));
    assert_eq!(part.headers["content-range"], "bytes 2-4/10");
    assert_eq!(
        get().header("range", "bytes=2-4").header("if-range", "\"old\"").send().await.body,
        "0123456789"
    );
    assert_eq!(get().header("range", "bytes=10-").refusal().await, "416 bad_range");
    assert_eq!(get().header("if-none-match", &format!("\"old\", W/{etag}")).send().await.status, 304);
    assert_eq!(get().header("if-match", "\"old\"").refusal().await, "412 precondition");
    let head = node.v1("HEAD /files/content?path=user:/a").send().await;
    assert!(head.body.is_empty() && head.headers["content-length"] == "10");

    let put = || node.v1("PUT /files/content?path=user:/a").body("new");
    for (name, value) in [("if-match", "\"old\""), ("if-match", ""), ("if-none-match", "*")] {
        assert_eq!(put().header(name, value).refusal().await, "412 precondition", "{name}: {value}");
    }
    put().header("if-match", etag).ok().await;
    assert_eq!(
        node.v1("DELETE /files?path=user:/a").header("if-match", etag).refusal().await,
        "412 precondition"
    );
    assert_eq!(node.get("user:/a").await, "new");
}

#[tokio::test]
async fn listings_come_in_pages() {
    let node = Node::with_volume().await;
    for path in ["/d/a.jpg", "/d/b.txt", "/d/c/e.jpg", "/d/f.jpg"] {
        node.put(path, "x").await;
    }
    assert_eq!(paths(&node, "list?path=/d").await, ["/d/a.jpg", "/d/b.txt", "/d/c", "/d/f.jpg"]);
    let sorted = |mut paths: Vec<String>| {
        paths.sort();
        paths
    };
    let walked = sorted(paths(&node, "walk?path=/d").await);
    assert_eq!(walked, ["/d/a.jpg", "/d/b.txt", "/d/c", "/d/c/e.jpg", "/d/f.jpg"]);
    assert_eq!(sorted(paths(&node, "glob?path=/**/*.jpg").await), ["/d/a.jpg", "/d/c/e.jpg", "/d/f.jpg"]);
}

#[tokio::test]
async fn files_are_made_moved_copied_and_removed() {
    let node = Node::with_volume().await;
    let post = |route: &str, body| node.v1(&format!("POST /files/{route}")).json(body);
    assert_eq!(post("mkdir", json!({ "path": "/a/b" })).refusal().await, "409 no_parent");
    post("mkdir", json!({ "path": "/a/b", "parents": true })).ok().await;
    assert_eq!(node.v1("GET /files/content?path=/a").refusal().await, "409 wrong_type");
    node.put("/a/b/c", "x").await;
    post("copy", json!({ "from": "/a", "to": "user:/kept" })).ok().await;
    assert_eq!(post("move", json!({ "from": "/a", "to": "user:/kept" })).refusal().await, "409 exists");
    post("move", json!({ "from": "/a", "to": "/z" })).ok().await;
    assert_eq!(node.v1("DELETE /files?path=/z").refusal().await, "409 not_empty");
    node.v1("DELETE /files?path=/z&recursive=true").ok().await;
    assert_eq!(node.v1("GET /files/stat?path=/z/b/c").refusal().await, "404 not_found");
    assert_eq!(node.get("user:/kept/b/c").await, "x");
}
