//! Reading and writing files.

use super::*;

const SHA1_OF_ABC: &str = "SHA1:a9993e364706816aba3e25717850c26c9cd0d89d";

#[tokio::test]
async fn a_file_comes_back_with_its_date_tag_and_checksum() {
    let session = Session::new().await;
    let headers = [("x-oc-mtime", "1234567890.5"), ("oc-checksum", SHA1_OF_ABC)];
    let put = session.send("PUT", "a.html", &headers, "abc").await;
    assert_eq!((put.status, put.header("x-oc-mtime")), (201, "accepted"));
    for (method, text) in [("GET", "abc"), ("HEAD", "")] {
        let got = session.send(method, "a.html", &[], "").await;
        assert_eq!((got.status, got.text.as_str(), got.header("content-length")), (200, text, "3"));
        assert_eq!(got.header("etag"), put.header("etag"));
        assert_eq!(got.header("last-modified"), "Fri, 13 Feb 2009 23:31:30 GMT");
        assert_eq!(got.header("oc-checksum"), SHA1_OF_ABC);
        assert_eq!(
            (got.header("content-type"), got.header("x-content-type-options")),
            ("text/html", "nosniff")
        );
        assert!(got.header("content-security-policy").starts_with("sandbox;"));
        assert!(got.header("cache-control").starts_with("private"));
    }
}

#[tokio::test]
async fn reads_honour_ranges_and_conditions() {
    let session = Session::new().await;
    let put = session.send("PUT", "a", &[("x-oc-mtime", "1234567890")], "0123456789").await;
    let (etag, range) = (put.header("etag"), ("range", "bytes=2-4"));
    let (then, before) = ("Fri, 13 Feb 2009 23:31:30 GMT", "Fri, 13 Feb 2009 23:31:29 GMT");
    let part = session.send("GET", "a", &[range, ("if-range", etag)], "").await;
    assert_eq!((part.status, part.text.as_str(), part.header("content-range")), (206, "234", "bytes 2-4/10"));
    let beyond = session.send("GET", "a", &[("range", "bytes=10-")], "").await;
    assert_eq!((beyond.status, beyond.header("content-range")), (416, "bytes */10"));
    let cases: [(Headers<'_>, u16); 11] = [
        (&[range, ("if-range", "\"other\"")], 200),
        (&[range, ("if-range", then)], 206),
        (&[range, ("if-range", before)], 200),
        (&[("if-none-match", etag)], 304),
        (&[("if-modified-since", then)], 304),
        (&[("if-modified-since", then), ("if-none-match", "\"other\"")], 200),
        (&[("if-match", "\"other\"")], 412),
        (&[("if-unmodified-since", before)], 412),
        (&[("if-unmodified-since", then)], 200),
        (&[("if-modified-since", "Fri, 01 Jan 2100 00:00:00 GMT")], 200),
        (&[("if-unmodified-since", "Fri, 01 Jan 2100 00:00:00 GMT")], 412),
    ];
    for (headers, status) in cases {
        assert_eq!(session.status("GET", "a", headers).await, status, "{headers:?}");
    }
}

#[tokio::test]
async fn a_refused_write_says_why_and_changes_nothing() {
    let session = Session::new().await;
    session.make(&["old", "folder/"]).await;
    for (header, status, cause) in [
        (("oc-checksum", SHA1_OF_ABC), 400, "SHA1"),
        (("content-md5", "kAFQmDzST7DWlj99KOF/cg=="), 400, "MD5"),
        (("x-expected-entity-length", "4"), 400, "bytes"),
        (("x-expected-entity-length", "2"), 400, "bytes"),
        (("content-range", "bytes 0-2/9"), 400, "Content-Range"),
        (("content-encoding", "gzip"), 415, "Content-Encoding"),
        (("x-oc-mtime", "soon"), 400, "X-OC-Mtime"),
        (("if", "(oops)"), 400, "If"),
        (("if-none-match", "*"), 412, "old"),
        (("if-match", "\"other\""), 412, "old"),
    ] {
        let answer = session.send("PUT", "old", &[header], "new").await;
        assert!(answer.status == status && answer.text.contains(cause), "{header:?}: {answer:?}");
        assert_eq!(session.get("old").await.text, "old");
    }
    for (path, status) in
        [("folder", 405), ("new/", 405), ("missing/a", 409), ("old/a", 409), (".covey", 400)]
    {
        assert_eq!(session.status("PUT", path, &[]).await, status, "{path}");
    }
}

#[tokio::test]
async fn only_a_whole_body_is_published() {
    let mut session = Session::new().await;
    session.make(&["old"]).await;
    let mut broken = session.stream("old", &[]);
    broken.send("ne").await;
    broken.pieces.send(Err(io::ErrorKind::ConnectionReset.into())).await.unwrap();
    assert_eq!(broken.early_answer().await.status, 400);
    assert_eq!(session.get("old").await.text, "old");

    let whole = session.stream("old", &[("x-expected-entity-length", "3")]);
    whole.send("ne").await;
    whole.send("w").await;
    assert_eq!(whole.finish().await.status, 204);

    session.dav = session.dav.with_upload_idle(Duration::from_millis(1));
    assert_eq!(session.stream("old", &[]).early_answer().await.status, 408);
    assert_eq!(session.get("old").await.text, "new");
}

#[tokio::test]
async fn a_condition_is_checked_again_when_the_write_lands() {
    let session = Session::new().await;
    for (name, before, after) in [("if-match", "", ""), ("if", "([", "])")] {
        let etag = session.send("PUT", "a", &[], "first").await.header("etag").to_owned();
        let slow = session.stream("a", &[(name, &format!("{before}{etag}{after}"))]);
        slow.send("slow").await;
        assert_eq!(session.send("PUT", "a", &[("if-match", &etag)], "quick").await.status, 204);
        assert_eq!(slow.finish().await.status, 412);
        assert_eq!(session.get("a").await.text, "quick");
    }
}

#[tokio::test]
async fn a_refusal_comes_before_the_body_and_lets_the_client_finish_sending() {
    let session = Session::new().await;
    let cases: [(Headers<'_>, &str); 2] = [(&[], ""), (&[("expect", "100-continue")], "close")];
    for (headers, connection) in cases {
        let mut refused = session.stream("missing/a", headers);
        let answer = refused.early_answer().await;
        assert_eq!((answer.status, answer.header("connection")), (409, connection));
        for _ in 0..3 {
            refused.send("more").await;
        }
    }
}

#[tokio::test]
async fn finder_alone_finds_the_file_that_keeps_spotlight_out() {
    let session = Session::new().await;
    for path in [".metadata_never_index", "/webdav/.metadata_never_index"] {
        assert_eq!(session.status("PROPFIND", path, &[FINDER]).await, 207);
        assert_eq!(session.status("GET", path, &[FINDER]).await, 200);
        assert_eq!(session.status("GET", path, &[]).await, 404);
    }
    assert_eq!(session.send("PROPFIND", "", &[FINDER], "").await.hrefs(), ["/webdav/user/"]);
}
