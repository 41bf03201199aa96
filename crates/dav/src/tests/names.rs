//! Names, and moving them about.

use super::*;

#[tokio::test]
async fn moving_or_copying_onto_a_relative_destroys_nothing() {
    let session = Session::new().await;
    session.make(&["p/", "p/q/", "p/q/a", "p/b"]).await;
    for method in ["MOVE", "COPY"] {
        for (from, to, status) in [
            ("p/q/", "/webdav/user/p/", 403),
            ("p/", "/webdav/user/p/q/", 403),
            ("p/b", "/webdav/user/p/b", 403),
            ("p/b", "/elsewhere", 403),
            ("p/missing", "/webdav/user/p/b", 404),
            ("p/b", "/webdav/user/missing/b", 409),
        ] {
            assert_eq!(
                session.status(method, from, &[("destination", to)]).await,
                status,
                "{method} {from} {to}"
            );
        }
        for refusal in [("overwrite", "F"), ("if-match", "\"other\"")] {
            assert_eq!(
                session.status(method, "p/b", &[("destination", "/webdav/user/p/q"), refusal]).await,
                412
            );
        }
    }
    assert_eq!(session.get("p/q/a").await.text, "p/q/a");
    assert_eq!(session.get("p/b").await.text, "p/b");
}

#[tokio::test]
async fn depth_zero_means_the_folder_alone() {
    let session = Session::new().await;
    session.make(&["p/", "p/a"]).await;
    assert_eq!(session.status("COPY", "p", &[("destination", "/webdav/user/q"), ("depth", "0")]).await, 201);
    assert_eq!(session.status("DELETE", "p", &[("depth", "0")]).await, 409);
    assert_eq!(session.status("GET", "q/a", &[]).await, 404);
    assert_eq!(session.status("GET", "p/a", &[]).await, 200);
}

#[tokio::test]
async fn a_name_is_the_same_at_every_step() {
    let session = Session::new().await;
    let name = "50%2525%20a%2Bb%20%231%20%26%3F%01%3C.jpg";
    session.make(&["e%CC%81/", name]).await;
    let destination = format!("https://proxy.example/webdav/user/%C3%A9/{name}");
    let moved =
        session.send("MOVE", name, &[("destination", &destination), ("x-oc-mtime", "86400")], "").await;
    assert_eq!((moved.status, moved.header("x-oc-mtime")), (201, "accepted"));
    let request = "<propfind xmlns='DAV:'><prop><displayname/><getlastmodified/></prop></propfind>";
    let listing = session.send("PROPFIND", "e%CC%81", &[("depth", "1")], request).await;
    assert_eq!(listing.hrefs(), ["/webdav/user/%C3%A9/", &format!("/webdav/user/%C3%A9/{name}")]);
    assert_eq!(listing.value("displayname").unwrap(), "50%25 a+b #1 &?\u{fffd}<.jpg");
    assert_eq!(listing.value("getlastmodified").unwrap(), "Fri, 02 Jan 1970 00:00:00 GMT");
}

#[tokio::test]
async fn windows_reaches_a_name_that_it_cannot_hold() {
    let session = Session::new().await;
    session.make(&["a:b"]).await;
    let listing = session.send("PROPFIND", "", &[WINDOWS], "").await;
    assert_eq!(listing.hrefs()[1], "/webdav/user/a%EF%80%BAb");
    assert_eq!(session.send("GET", listing.hrefs()[1], &[WINDOWS], "").await.text, "a:b");
}

#[tokio::test]
async fn a_tag_on_the_destination_guards_it() {
    for method in ["MOVE", "COPY"] {
        let session = Session::new().await;
        session.make(&["a", "b", "c", "p/"]).await;
        for (from, name) in [("a", "b"), ("c", "p")] {
            let (to, old) = (format!("/webdav/user/{name}"), session.get(name).await);
            for (tag, status) in [("\"other\"", 412), (old.header("etag"), 204)] {
                assert_eq!(session.get(name).await.text, old.text);
                let headers = [("destination", to.as_str()), ("if", &format!("<{to}> ([{tag}])"))];
                assert_eq!(session.status(method, from, &headers).await, status, "{method} {name}");
            }
            assert_eq!(session.get(name).await.text, from);
        }
    }
}
