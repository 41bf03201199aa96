//! The trash, versions, and going back in time.

use std::fs;
use std::net::Shutdown;
use std::path::Path;

use covey_api::wire::OldPage;
use covey_model::Time;
use serde_json::Value;

use crate::harness::{Node, cluster, noise, tree, until, until_online, until_safe};

/// Nodes whose nights are short.
fn sleepless() -> [Node; 2] {
    let a = Node::new("a").arg("--timing=nightly=200ms").started();
    let b = Node::new("b").arg("--timing=nightly=200ms").join(&a);
    until_online(&[&a, &b]);
    [a, b]
}

fn put_all(node: &Node, files: &[(&str, &str)]) {
    for (path, text) in files {
        node.request("PUT", &format!("/api/v1/files/content?parents=true&path={path}"))
            .body(text)
            .send()
            .ok();
    }
}

fn json(node: &Node, args: &[&str]) -> Vec<Value> {
    node.cli(&[&["--json"], args].concat()).objects()
}

fn trash(node: &Node, folder: &str) -> Vec<String> {
    let items = json(node, &["trash", "list", folder]);
    items.iter().map(|item| item["entry"]["path"].as_str().unwrap().to_owned()).collect()
}

/// `name=text` for each file below a folder.
fn contents(node: &Node, folder: &str) -> Vec<String> {
    let entries = json(node, &["ls", "-R", folder]);
    let files = entries.iter().filter(|entry| entry["folder"] == false).map(|file| {
        let path = file["path"].as_str().unwrap();
        format!("{}={}", &path[folder.len() + 1..], String::from_utf8(node.get(path).unwrap()).unwrap())
    });
    files.collect()
}

/// Whether a file with these bytes is anywhere below `folder`, in `.covey` too.
fn stores(folder: &Path, bytes: &[u8]) -> bool {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path()).any(|path| {
        if path.is_dir() { stores(&path, bytes) } else { fs::read(path).is_ok_and(|it| it == bytes) }
    })
}

fn now() -> String {
    jiff::Timestamp::from_nanosecond(Time::now().nanos().into()).unwrap().to_string()
}

#[test]
fn a_delete_after_a_broken_upload_is_undone_from_a_node_without_a_copy() {
    let a = Node::new("a").started();
    let gateway = Node::new("b").without_volume().join(&a);
    let old = noise(1, 3 << 20);
    a.put("/film", &old);
    let before = a.stat("/film").entry;
    let broken = a.dav("PUT", "/film").header("Content-Length", 4 << 20).body(noise(2, 2 << 20));
    broken.open().unwrap().shutdown(Shutdown::Both).unwrap();
    a.dav("DELETE", "/film").send().ok();

    until("the other node shows the trash", || trash(&gateway, "/") == ["/film"]);
    assert!(gateway.cli(&["trash", "restore", "/film"]).ok().starts_with("Restored 1 file at cluster:/film"));
    assert!(gateway.get("/film") == Some(old));
    let after = gateway.stat("/film").entry;
    assert_eq!((after.etag, after.modified), (before.etag, before.modified));
    assert!(trash(&gateway, "/").is_empty());
    gateway.cli(&["trash", "restore", "/film"]).fails(3, "is in the trash");
}

#[test]
fn the_longest_name_goes_through_the_trash() {
    let [a, b] = cluster();
    let name = "語".repeat(85);
    let path = format!("/{name}");
    a.put(&path, "first");
    a.put(&path, "second");
    until_safe(&[&a, &b]);
    a.cli(&["rm", &path]).ok();
    until("both disks let it go", || [&a, &b].iter().all(|node| tree(node.volume()).is_empty()));
    assert_eq!(trash(&b, "/"), [path.as_str()]);
    assert_eq!(json(&b, &["versions", &path]).len(), 2);
    b.cli(&["trash", "restore", &path, "--to", &format!("{path}x")]).fails(2, "256 bytes");
    b.cli(&["trash", "restore", &path]).ok();
    until("it is back on both disks", || {
        [&a, &b].iter().all(|node| fs::read(node.volume().join(&name)).is_ok_and(|it| it == b"second"))
    });
}

#[test]
fn versions_follow_a_rename_and_a_restore_keeps_what_it_replaces() {
    let node = Node::new("a").started();
    for drive in ["cluster:", "user:"] {
        let (draft, essay) = (format!("{drive}/draft"), format!("{drive}/essay"));
        put_all(&node, &[(&draft, "one"), (&draft, "two")]);
        node.cli(&["mv", &draft, &essay]).ok();
        put_all(&node, &[(&essay, "three")]);
        let ids = || -> Vec<String> {
            json(&node, &["versions", &essay])
                .iter()
                .map(|it| it["version"].as_str().unwrap().into())
                .collect()
        };
        let texts =
            || ids().iter().map(|id| node.cli(&["versions", &essay, "cat", id]).ok()).collect::<Vec<_>>();
        assert_eq!(texts(), ["two", "one"]);

        let page = |after: &str| -> OldPage {
            node.request("GET", &format!("/api/v1/versions?path={essay}&limit=1{after}")).send().json()
        };
        let second = page(&format!("&after={}", page("").next.unwrap()));
        assert_eq!(second.entries[0].version, ids()[1]);

        node.cli(&["versions", &essay, "restore", &ids()[1]]).ok();
        assert_eq!(node.cli(&["cat", &essay]).ok(), "one");
        assert_eq!(texts(), ["three", "two", "one"]);
        node.cli(&["versions", &essay, "restore", &ids()[0], "--to", "/new/place"]).ok();
        assert_eq!(node.cli(&["cat", "/new/place", &essay]).ok(), "threeone");
        node.cli(&["versions", &essay, "restore", "0000"]).fails(3, "has no version");
        node.cli(&["versions", &essay, "restore", &ids()[0], "--to", "/new"]).fails(4, "already exists");
    }
    node.cli(&["versions", "/nothing"]).fails(3, "does not exist");
}

#[test]
fn a_deleted_folder_comes_back_as_it_was_deleted() {
    let node = Node::new("a").started();
    put_all(&node, &[("/d/kept", "1"), ("/d/junk", "2"), ("/d/sub/deep", "3")]);
    node.cli(&["mkdir", "/d/empty"]).ok();
    node.cli(&["rm", "/d/junk"]).ok();
    node.cli(&["rm", "-r", "/d"]).ok();
    assert_eq!(trash(&node, "/"), ["/d"]);
    assert_eq!(trash(&node, "/d"), ["/d/empty", "/d/junk", "/d/kept", "/d/sub"]);

    node.cli(&["trash", "restore", "/d"]).ok();
    assert_eq!(contents(&node, "/d"), ["kept=1", "sub/deep=3"]);
    assert!(node.stat("/d/empty").entry.folder);
    assert_eq!(trash(&node, "/"), ["/d/junk"]);

    node.cli(&["rm", "/d/kept"]).ok();
    put_all(&node, &[("/d/kept", "newer")]);
    node.cli(&["trash", "restore", "/d"]).ok();
    assert_eq!(contents(&node, "/d"), ["junk=2", "kept=newer", "sub/deep=3"]);
}

#[test]
fn a_folder_goes_back_in_time_and_forward_again() {
    let node = Node::new("a").started();
    let too_early = now();
    let names = ["deleted", "edited", "moved", "renamed", "same", "swapped", "sub/file"];
    for name in names {
        put_all(&node, &[(&format!("/w/{name}"), name)]);
    }
    let (then, original) = (now(), contents(&node, "/w"));
    node.cli(&["rm", "-r", "/w/deleted", "/w/swapped", "/w/sub"]).ok();
    node.cli(&["mv", "/w/moved", "/elsewhere"]).ok();
    node.cli(&["mv", "/w/renamed", "/w/renamed.locked"]).ok();
    put_all(&node, &[("/w/edited", "x"), ("/w/renamed.locked", "x"), ("/w/new/file", "x")]);
    put_all(&node, &[("/w/swapped/file", "x"), ("/w/sub", "x")]);
    let (later, changed) = (now(), contents(&node, "/w"));

    node.cli(&["restore", "/w", "--at", &too_early]).fails(3, "nothing was at cluster:/w");
    let plan = &json(&node, &["restore", "/w", "--at", &then, "--dry-run"])[0];
    assert_eq!([&plan["restored"], &plan["unchanged"], &plan["failed"]], [6, 1, 0]);
    node.cli(&["restore", "/", "--at", &then, "--to", "/old"]).ok();
    assert_eq!(contents(&node, "/old/w"), original);
    assert_eq!(contents(&node, "/w"), changed);

    node.cli(&["restore", "/w", "--at", &then]).ok();
    assert_eq!(contents(&node, "/w"), original);
    assert_eq!(node.cli(&["cat", "/elsewhere"]).ok(), "moved");
    node.cli(&["restore", "/w", "--at", &later]).ok();
    assert_eq!(contents(&node, "/w"), changed);

    node.cli(&["trash", "empty", "/w/edited", "--versions"]).ok();
    node.cli(&["restore", "/w", "--at", &then]).fails(7, "/w/edited is no longer kept");
    assert_eq!(node.cli(&["cat", "/w/edited", "/w/new/file", "/w/deleted"]).ok(), "xxdeleted");
}

#[test]
fn emptying_the_trash_frees_the_disks_and_takes_nothing_else() {
    let [a, b] = cluster();
    let texts = ["the first draft", "the deleted draft", "an earlier version", "private and deleted"];
    put_all(&a, &[("/gone", texts[0]), ("/here", texts[2]), ("user:/mine", texts[3])]);
    until_safe(&[&a, &b]);
    put_all(&a, &[("/gone", texts[1]), ("/here", "the current version")]);
    until_safe(&[&a, &b]);
    a.cli(&["rm", "/gone", "user:/mine"]).ok();
    until_safe(&[&a, &b]);
    let on_a_disk = |text: &str| [&a, &b].iter().any(|node| stores(&node.volume(), text.as_bytes()));
    assert!(texts[..3].iter().all(|text| on_a_disk(text)));

    b.cli(&["trash", "empty"]).fails(2, "--all");
    assert_eq!(json(&b, &["trash", "empty", "--all"])[0]["files"], 2);
    until("the disks are freed", || !on_a_disk(texts[0]) && !on_a_disk(texts[1]));
    assert!(on_a_disk(texts[2]) && trash(&a, "/").is_empty());
    b.cli(&["trash", "empty", "/here", "--versions"]).ok();
    until("the version is gone too", || !on_a_disk(texts[2]));
    assert_eq!(b.cli(&["cat", "/here"]).ok(), "the current version");

    assert!(stores(&a.data.join("files"), texts[3].as_bytes()));
    a.cli(&["trash", "empty", "user:/"]).ok();
    assert!(!stores(&a.data.join("files"), texts[3].as_bytes()));
}

#[test]
fn history_expires_by_the_retention_on_both_drives() {
    let [a, b] = sleepless();
    assert!(a.cli(&["trash", "keep"]).ok().contains("30 days"));
    put_all(&b, &[("/shared", "shared bytes"), ("user:/mine", "private bytes")]);
    b.cli(&["rm", "/shared", "user:/mine"]).ok();
    assert_eq!([trash(&b, "/"), trash(&b, "user:/")], [["/shared"], ["/mine"]]);
    a.cli(&["trash", "keep", "1s"]).ok();
    until("both have expired", || trash(&b, "/").is_empty() && trash(&b, "user:/").is_empty());
    until("the disks are freed", || {
        [&a, &b].iter().all(|node| !stores(&node.volume(), b"shared bytes"))
            && !stores(&b.data.join("files"), b"private bytes")
    });
}

#[test]
fn a_node_that_returns_after_the_trash_has_expired_revives_nothing() {
    for wipe_index in [false, true] {
        let [a, mut b] = sleepless();
        put_all(&a, &[("/deleted", "deleted"), ("/folder/file", "file")]);
        until_safe(&[&a, &b]);
        until("b has both files", || tree(b.volume()).len() == 2);
        b.stop();
        a.cli(&["rm", "/deleted"]).ok();
        a.cli(&["mv", "/folder", "/renamed"]).ok();
        a.cli(&["trash", "keep", "1s"]).ok();
        until("the trash has expired", || trash(&a, "/").is_empty());
        if wipe_index {
            fs::remove_dir_all(b.data.join("index")).unwrap();
        }
        b.start();
        until_safe(&[&a, &b]);
        b.cli(&["volume", "rescan"]).ok();
        until("b's disk has followed", || tree(b.volume()).into_keys().eq(["renamed/file"]));
        until_safe(&[&a, &b]);
        for node in [&a, &b] {
            assert_eq!(node.cli(&["ls", "-R"]).ok(), "/renamed/\n/renamed/file\n");
        }
    }
}

#[test]
fn a_conflict_is_listed_until_someone_settles_it() {
    let [mut a, mut b] = cluster();
    assert!(a.cli(&["conflicts"]).ok().contains("no conflict"));
    b.stop();
    a.put("/plan.txt", "from a");
    a.stop();
    b.start();
    b.put("/plan.txt", "from b");
    a.start();
    until("the conflict is listed", || json(&a, &["conflicts"]).len() == 1);
    let copy = json(&a, &["conflicts"])[0]["path"].as_str().unwrap().to_owned();
    assert!(copy.starts_with("/plan (conflict "), "{copy}");
    a.cli(&["mv", &copy, "/other plan.txt"]).ok();
    assert!(json(&a, &["conflicts"]).is_empty());
}
