//! Who gets in, and what input is refused.

use futures_util::stream;

use super::*;
use crate::{system, v1, wire};

/// Every route of the tables, with whether it changes something.
fn every_route() -> Vec<(String, bool)> {
    let tables =
        [(wire::PREFIX, v1::routes()), (system::PREFIX, system::routes()), ("", crate::api::unprefixed())];
    let routes = tables.into_iter().flat_map(|(prefix, routes)| {
        routes.into_iter().map(move |route| {
            let (method, path) = (route.method.unwrap_or_default(), route.path.replace("{id}", "x"));
            (format!("{method} {prefix}{path}"), route.changes)
        })
    });
    routes
        .chain(["GET /api/v1/unknown", "GET /system/unknown"].map(|line| (line.to_owned(), false)))
        .collect()
}

#[tokio::test]
async fn no_route_answers_a_stranger() {
    let node = Node::founder(PASSWORD).await;
    for (line, _) in every_route() {
        let answer = node.anonymous(&line).send().await;
        assert_eq!(answer.status, if line.contains(wire::PREFIX) { 401 } else { 307 }, "{line}");
        let forged = node.anonymous(&line).header("cookie", "ao_auth=00").send().await;
        assert_eq!(forged.status, answer.status, "{line}");
        for wrong in
            [node.anonymous(&line).basic("wrong"), node.anonymous(&line).header("authorization", "Bearer 0")]
        {
            let answer = wrong.send().await;
            assert!(answer.status == 401 && answer.headers.contains_key("www-authenticate"), "{line}");
        }
    }
    let answer = node.anonymous("GET /system/cluster/status").send().await;
    assert_eq!(answer.headers["location"], "/login.html?redirect=%2Fsystem%2Fcluster%2Fstatus");
}

#[tokio::test]
async fn no_other_site_changes_anything_through_a_browser() {
    let node = Node::founder(PASSWORD).await;
    let login =
        node.anonymous("POST /system/auth/login").body("username=admin&password=open+sesame").send().await;
    let cookie = login.cookie().split(';').next().unwrap();
    for (line, changes) in every_route() {
        let mut signs = Vec::new();
        if changes || line.contains("/system/") {
            signs.extend([("sec-fetch-site", "cross-site"), ("origin", "http://other.test")]);
        }
        if changes && line.starts_with("GET") {
            signs.push(("user-agent", "Mozilla/5.0 Gecko/20100101 Firefox/140.0"));
        }
        for (name, value) in signs {
            for request in
                [node.anonymous(&line).header("cookie", cookie), node.anonymous(&line).basic(PASSWORD)]
            {
                assert_eq!(request.header(name, value).send().await.status, 403, "{line} with {name}");
            }
        }
    }
    let own_page = node.anonymous("POST /api/v1/tokens").header("origin", "http://node.test");
    own_page.header("cookie", cookie).ok().await;
}

#[tokio::test]
async fn a_session_runs_from_login_to_logout() {
    let node = Node::standalone(Timing::default()).await;
    let login = |form: &'static str| node.anonymous("POST /system/auth/login").body(form).send();
    let check = |cookie: &str| node.anonymous("GET /system/auth/checkLogin").header("cookie", cookie).ok();
    let wrong = login("username=admin&password=no").await;
    assert!(
        wrong.status == 200 && wrong.json()["error"].is_string() && !wrong.headers.contains_key("set-cookie")
    );
    assert_eq!(login("username=nobody&password=no").await.body, wrong.body);
    assert_eq!(check("").await, false);

    let right = login("username=admin&password=open+sesame&rmbme=true").await;
    assert!(right.json() == "OK" && right.cookie().contains("Max-Age=604800"));
    let cookie = right.cookie().split(';').next().unwrap();
    assert_eq!(check(cookie).await, true);
    assert_eq!(node.anonymous("GET /system/auth/logout").header("cookie", cookie).send().await.body, "OK");
    assert_eq!(check(cookie).await, false);
}

#[tokio::test]
async fn without_clustering_only_the_user_drive_is_there() {
    let node = Node::standalone(Timing::default()).await;
    for (line, _) in every_route().iter().filter(|(line, _)| line.contains("/system/cluster/")) {
        assert_eq!(node.admin(line).send().await.status, 404, "{line}");
    }
    assert_eq!(node.v1("GET /status").refusal().await, "404 cluster_disabled");
    assert_eq!(node.v1("PUT /files/content?path=/a").refusal().await, "404 cluster_disabled");
    node.put("user:/a", "mine").await;
    assert_eq!(node.get("user:/a").await, "mine");
}

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    let node = Node::standalone(Timing::default()).await;
    let endless = stream::repeat_with(|| Ok::<_, std::io::Error>(Bytes::from_static(&[b' '; 1000])));
    let deep = format!(r#"{{"path": "user:/a", "extra": {}{}}}"#, "[".repeat(5000), "]".repeat(5000));
    let mkdir = || node.v1("POST /files/mkdir");
    let cases = [
        (mkdir().body(" ".repeat(70_000)), 413, "larger than"),
        (mkdir().body(Body::from_stream(endless)), 413, "larger than"),
        (mkdir().body(deep), 400, "nested too deeply"),
        (mkdir().body("{"), 400, "not the JSON"),
        (mkdir(), 400, "missing field `path`"),
        (mkdir().json(json!({ "path": "user:/a/../b" })), 400, "`..`"),
        (mkdir().json(json!({ "path": "user:/.covey" })), 400, "reserved"),
        (node.v1("PUT /files/content?path=user:/%FF"), 400, "UTF-8"),
        (node.v1("GET /files/list?path=user:/&limit=-1"), 400, "bad parameters"),
        (node.v1("POST /files/list"), 405, "only GET"),
        (node.v1("GET /unknown"), 404, "openapi.json"),
    ];
    for (request, status, cause) in cases {
        let answer = request.send().await;
        assert!(
            answer.status == status && text(&answer.json()["message"]).contains(cause),
            "{:?}",
            answer.body
        );
    }
    assert_eq!(node.v1("GET /files/list?path=user:/").ok().await["entries"], json!([]));
    assert_eq!(node.v1("GET /openapi.json").ok().await["info"]["title"], "Covey");
}
