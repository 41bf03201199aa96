//! What WebDAV clients do, followed all the way to every holder's disk.

use std::io::Write;

use covey_model::{Digest, Time};

use crate::harness::{Node, cluster, noise, tree, until, until_safe};

const LOCK: &str =
    "<lockinfo xmlns='DAV:'><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>";

fn lock(node: &Node, path: &str) -> String {
    node.dav("LOCK", path).body(LOCK).send().ok().header("Lock-Token").unwrap().to_owned()
}

fn bytes_below(folder: &std::path::Path) -> u64 {
    let size = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes_below(&entry.path()),
        found => found.map_or(0, |found| found.len()),
    };
    folder.read_dir().into_iter().flatten().flatten().map(size).sum()
}

#[test]
fn an_upload_is_staged_on_its_volume_and_a_broken_one_changes_nothing() {
    let [holder] = cluster();
    let gateway = Node::new("b").without_volume().join(&holder);
    let etag = gateway.put("/film", "the old one").header("ETag").unwrap().to_owned();
    let staging = holder.volume().join(".covey/staging");

    for door in [&holder, &gateway] {
        let before = bytes_below(&door.data);
        let mut upload = door.dav("PUT", "/film").header("Content-Length", 64 << 20).open().unwrap();
        upload.write_all(&noise(1, 32 << 20)).unwrap();
        until("the bytes are on the volume", || bytes_below(&staging) > 24 << 20);
        assert!(bytes_below(&door.data) < before + (8 << 20), "the upload was spooled in the data folder");
        drop(upload);

        until("the part is gone", || bytes_below(&staging) == 0);
        let answer = door.dav("GET", "/film").send();
        assert_eq!((answer.text().as_str(), answer.header("ETag")), ("the old one", Some(etag.as_str())));
        assert_eq!(tree(holder.volume()).into_keys().collect::<Vec<_>>(), ["film"]);
    }
}

#[test]
fn a_chunked_upload_must_have_its_expected_length() {
    let [node] = cluster();
    let put = |length: usize, text: &str| {
        let request = node.dav("PUT", "/note").header("Transfer-Encoding", "chunked");
        request
            .header("X-Expected-Entity-Length", length)
            .body(format!("{:x}\r\n{text}\r\n0\r\n\r\n", text.len()))
            .send()
    };
    put(5, "whole").ok();
    let refusal = put(50, "short");
    assert!(refusal.status == 400 && refusal.text().contains("50 bytes"), "{}", refusal.text());
    assert_eq!(node.get("/note").unwrap(), b"whole");
}

#[test]
fn windows_leaves_one_file_with_its_date_on_every_copy() {
    let [a, b] = cluster();
    a.put("/old.doc", "");
    let token = lock(&a, "/old.doc");
    let with_token = |method| a.dav(method, "/old.doc").header("If", format!("({token})"));
    with_token("PUT").body("written in 2009").send().ok();
    let patch = "<propertyupdate xmlns='DAV:' xmlns:Z='urn:schemas-microsoft-com:'><set><prop>\
        <Z:Win32LastModifiedTime>Fri, 13 Feb 2009 23:31:30 GMT</Z:Win32LastModifiedTime></prop></set></propertyupdate>";
    with_token("PROPPATCH").body(patch).send().ok();
    a.dav("UNLOCK", "/old.doc").header("Lock-Token", &token).send().ok();

    let expected =
        [("old.doc".to_owned(), (Digest::of(b"written in 2009"), Time::from_seconds(1_234_567_890)))];
    until("both copies have the date", || {
        [&a, &b].iter().all(|node| tree(node.volume()) == expected.clone().into())
    });
}

#[test]
fn odd_and_long_names_are_the_same_on_every_node_and_disk() {
    let [a, b] = cluster();
    let gateway = Node::new("c").without_volume().join(&a);
    let names = ["50%25 a+b #1 &?.jpg".to_owned(), "語".repeat(85), "\u{e9}.jpg".to_owned()];
    for name in &names {
        gateway.put(&format!("/{name}"), name);
    }
    let token = lock(&gateway, "/e\u{301}.jpg");
    assert_eq!(gateway.dav("PUT", "/\u{e9}.jpg").body("locked out").send().status, 423);
    gateway.dav("PUT", "/e\u{301}.jpg").header("If", format!("({token})")).body(&names[2]).send().ok();
    until_safe(&[&a, &b, &gateway]);

    let mut sorted = names.to_vec();
    sorted.sort();
    until("both disks have the names", || {
        [&a, &b].iter().all(|node| tree(node.volume()).into_keys().eq(sorted.clone()))
    });
    for name in &names {
        assert_eq!(gateway.get(&format!("/{name}")).unwrap(), name.as_bytes());
        a.dav("DELETE", &format!("/{name}")).send().ok();
    }
    until("both disks are empty", || [&a, &b].iter().all(|node| tree(node.volume()).is_empty()));
    let refusal = a.dav("PUT", &format!("/{}", "x".repeat(256))).send();
    assert!(refusal.status / 100 == 4 && refusal.text().contains("limit is 255"), "{}", refusal.text());
}

#[test]
fn a_probe_outside_the_share_finds_webdav_and_no_redirect() {
    let [node] = cluster();
    node.dav("MKCOL", "/folder").send().ok();
    assert_eq!(node.request("OPTIONS", "/").send().ok().header("DAV"), Some("1, 2"));
    for target in ["/", "/webdav", "/webdav/cluster", "/webdav/cluster/folder"] {
        assert_eq!(node.request("PROPFIND", target).header("Depth", 1).send().status, 207, "{target}");
    }
}

#[test]
fn of_many_conditional_writes_exactly_one_lands() {
    let [node] = cluster();
    let etag = node.put("/counter", "0").header("ETag").unwrap().to_owned();
    let statuses: Vec<u16> = std::thread::scope(|threads| {
        let put = |number: u8| node.dav("PUT", "/counter").header("If-Match", &etag).body([number]);
        let writers: Vec<_> =
            (1..9).map(put).map(|request| threads.spawn(|| request.send().status)).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });
    assert_eq!(statuses.iter().filter(|status| **status == 412).count(), 7, "{statuses:?}");
    let winner = statuses.iter().position(|status| *status == 204).unwrap();
    assert_eq!(node.get("/counter").unwrap(), [winner as u8 + 1]);
    assert_eq!(tree(node.volume().join(".covey/staging")), [].into());
}
