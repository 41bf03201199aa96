//! `covey put` and `covey get`.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use covey_model::{Digest, FileId};
use serde_json::{Value, json};

use crate::harness::{Node, PASSWORD, Relay, Running, noise, run, set_date, tree, until, write};

const MIB: usize = 1 << 20;

/// How many files a transfer copied and skipped.
#[track_caller]
fn counts(node: &Node, args: &[&str]) -> (u64, u64) {
    let done = node.cli(&[&["--json"], args].concat()).objects().pop().unwrap();
    (done["copied"].as_u64().unwrap(), done["skipped"].as_u64().unwrap())
}

fn through(url: &str, node: &Node, args: &[&str]) -> Command {
    let mut command = node.command(&[&["--json", "--server", url], args].concat());
    command.env("COVEY_PASSWORD", PASSWORD);
    command
}

/// Starts a transfer and lets the line hang after 20 MiB.
fn stalled(relay: &Relay, node: &Node, args: &[&str]) -> Running {
    relay.connect(node.port());
    relay.stall_after(20 * MIB as u64);
    let running = Running::start(&mut through(&relay.url("http"), node, args));
    until("the line stalls", || relay.is_stalled());
    running
}

/// Kills a transfer midway, as a closed laptop lid would.
fn interrupt(relay: &Relay, node: &Node, args: &[&str]) {
    drop(stalled(relay, node, args));
    relay.cut();
    relay.connect(node.port());
}

/// Runs a transfer of one file, and gives the bytes that it says it resumed and those that travelled.
#[track_caller]
fn resume(relay: &Relay, node: &Node, args: &[&str]) -> (usize, usize) {
    let before = relay.passed();
    let lines = run(&mut through(&relay.url("http"), node, args)).objects();
    (lines[0]["resumed"].as_u64().unwrap() as usize, (relay.passed() - before) as usize)
}

#[test]
fn a_tree_goes_there_and_back_with_its_dates() {
    let node = Node::new("a").started();
    let long = "長".repeat(85);
    for (number, name) in
        ["empty", "50%25 a+b #1 &?.jpg", "a/b/c/deep", "a/*", "a/é", &long].iter().enumerate()
    {
        write(node.path("photos").join(name), noise(1, number * 1000));
        set_date(node.path("photos").join(name), 1_234_567_890 + number as i64);
    }
    write(node.path("photos/film"), noise(2, 33 * MIB + 1));
    fs::create_dir(node.path("photos/nothing here")).unwrap();

    assert_eq!(node.cli(&["put", "photos"]).ok(), "Copied 7 files (33.01 MiB) to cluster:/photos.\n");
    assert_eq!(counts(&node, &["get", "/photos", "out"]), (7, 0));
    assert_eq!(tree(node.path("out/photos")), tree(node.path("photos")));
    assert_eq!(tree(node.volume().join("photos")), tree(node.path("photos")));
    assert!(node.path("out/photos/nothing here").is_dir());
}

#[test]
fn what_is_equal_is_skipped_and_what_differs_is_not() {
    let node = Node::new("a").started();
    // More than a page of a listing.
    for number in 0..1010 {
        write(node.path(&format!("many/{number}")), "same size");
    }
    let (put, get) = (["put", "many", "/"], ["get", "/many", "out"]);
    for args in [put, get] {
        assert_eq!(counts(&node, &args), (1010, 0));
        assert_eq!(counts(&node, &args), (0, 1010));
    }
    write(node.path("many/999"), "SAME SIZE");
    set_date(node.path("many/999"), 1_000_000_000);
    for args in [put, get] {
        assert_eq!(counts(&node, &args), (1, 1009));
    }

    write(node.path("many/999"), "same date");
    set_date(node.path("many/999"), 1_000_000_000);
    assert_eq!(counts(&node, &["put", "many/999", "/many"]), (0, 1));
    assert_eq!(counts(&node, &["put", "--checksum", "many/999", "/many"]), (1, 0));
    assert_eq!(counts(&node, &["get", "--checksum", "/many/999", "out/many"]), (1, 0));
    set_date(node.path("out/many/1"), 0);
    assert_eq!(counts(&node, &get), (0, 1010));
    assert_eq!(tree(node.path("out/many")), tree(node.path("many")));
}

#[test]
fn running_a_command_again_lands_in_the_same_place() {
    let node = Node::new("a").started();
    write(node.path("box/file"), "x");
    for (source, destination, lands) in [
        ("box", "/backup", "/backup/box/file"),
        ("box", "/1/box", "/1/box/file"),
        ("box", "/2/box/", "/2/box/box/file"),
        ("box/", "/3", "/3/file"),
        ("box/file", "/4/renamed", "/4/renamed"),
        ("box/file", "/5/", "/5/file"),
        ("box/file", "/1", "/1/file"),
    ] {
        assert_eq!(counts(&node, &["put", source, destination]), (1, 0));
        assert_eq!(counts(&node, &["put", source, destination]), (0, 1));
        assert!(node.get(lands).is_some(), "{lands}");
    }
    for (source, destination, lands) in [
        ("/1/box", "a", "a/box/file"),
        ("/1/box", "b/box", "b/box/file"),
        ("/1/box/", "c", "c/file"),
        ("/1/file", "d/renamed", "d/renamed"),
        ("/1/file", "e/", "e/file"),
        ("/4/ren*", "f", "f/renamed"),
    ] {
        assert_eq!(counts(&node, &["get", source, destination]), (1, 0));
        assert_eq!(counts(&node, &["get", source, destination]), (0, 1));
        assert!(node.path(lands).is_file(), "{lands}");
    }
}

#[test]
fn a_killed_put_and_a_killed_get_go_on_where_they_were() {
    let (node, relay, bytes) = (Node::new("a").started(), Relay::new(), noise(1, 40 * MIB));
    write(node.path("film"), &bytes);

    interrupt(&relay, &node, &["put", "film"]);
    assert_eq!(node.get("/film"), None);
    let (resumed, travelled) = resume(&relay, &node, &["put", "film"]);
    assert!(resumed > 0 && travelled < 39 * MIB, "{resumed} {travelled}");
    assert!(node.get("/film").unwrap() == bytes);

    write(node.path("out/film"), "the old cut");
    interrupt(&relay, &node, &["get", "/film", "out"]);
    assert_eq!(fs::read(node.path("out/film")).unwrap(), b"the old cut");
    let (resumed, travelled) = resume(&relay, &node, &["get", "/film", "out"]);
    assert!(resumed > 0 && travelled < 41 * MIB - resumed, "{resumed} {travelled}");
    assert_eq!(tree(node.path("out")), tree(node.volume()));
}

#[test]
fn the_start_of_another_version_is_never_continued() {
    let (node, relay) = (Node::new("a").started(), Relay::new());
    let edit = |seed| {
        write(node.path("film"), noise(seed, 30 * MIB));
        set_date(node.path("film"), 1_000_000_000);
    };
    edit(1);
    interrupt(&relay, &node, &["put", "film"]);
    edit(2);
    assert_eq!(resume(&relay, &node, &["put", "film"]).0, 0);

    interrupt(&relay, &node, &["get", "/film", "out/"]);
    edit(3);
    node.cli(&["put", "--checksum", "film"]).ok();
    assert_eq!(resume(&relay, &node, &["get", "/film", "out/"]).0, 0);
    assert_eq!(tree(node.path("out")), tree(node.volume()));
    assert_eq!(tree(node.path("out"))["film"].0, Digest::of(&noise(3, 30 * MIB)));
}

#[test]
fn a_broken_line_is_picked_up_without_help() {
    let (node, relay) = (Node::new("a").started(), Relay::new());
    write(node.path("in/film"), noise(1, 30 * MIB));
    for args in [["put", "in/film", "/"], ["get", "/film", "out/"]] {
        let mut running = stalled(&relay, &node, &args);
        relay.cut();
        relay.connect(node.port());
        running.wait().ok();
    }
    assert_eq!(tree(node.path("out")), tree(node.path("in")));
}

#[test]
fn what_cannot_be_put_is_reported_and_the_rest_goes() {
    let node = Node::new("a").started();
    write(node.path("secret"), "not for the drive");
    write(node.path("box/good"), "good");
    write(node.path("box/clash"), "a file");
    write(node.path("box/.covey/marker"), "");
    symlink(node.path("secret"), node.path("box/link")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(node.path("box/socket")).unwrap();
    node.cli(&["mkdir", "-p", "/box/clash"]).ok();

    let outcome = node.cli(&["put", "box", "absent", "/"]);
    for words in
        ["link: is a symbolic link", "socket: is neither", "clash: a folder", "reserved", "absent: No such"]
    {
        outcome.fails(7, words);
    }
    assert_eq!(node.cli(&["ls", "/box"]).ok(), "clash/\ngood\n");
    node.cli(&["put", "absent"]).fails(3, "absent");
    node.cli(&["put", "box/good", "secret"]).fails(2, "destination");
}

/// Other systems do not let these names onto a disk.
#[cfg(target_os = "linux")]
#[test]
fn names_that_the_drive_cannot_tell_apart_or_spell_are_reported() {
    let node = Node::new("a").started();
    write(node.path("box/\u{e9}"), "composed");
    write(node.path("box/e\u{301}"), "decomposed");
    write(node.path("box").join(OsStr::from_bytes(b"caf\xe9")), "Latin-1");
    let outcome = node.cli(&["put", "box"]);
    outcome.fails(7, "same name");
    outcome.fails(7, "not UTF-8");
    assert_eq!(node.get("/box/\u{e9}").unwrap(), b"composed");
}

#[test]
fn get_follows_no_link_out_of_its_folder() {
    let node = Node::new("a").started();
    for name in ["box/folder/file", "box/file", "box/good"] {
        write(node.path(name), "from the drive");
    }
    node.cli(&["put", "box"]).ok();
    write(node.path("outside/file"), "mine");
    fs::create_dir(node.path("out")).unwrap();
    symlink(node.path("outside"), node.path("out/folder")).unwrap();
    symlink(node.path("outside/file"), node.path("out/file")).unwrap();
    let outside = tree(node.path("outside"));

    node.cli(&["get", "/box/", "out"]).fails(7, "symbolic link");
    assert_eq!(tree(node.path("outside")), outside);
    assert_eq!(tree(node.path("out")).into_keys().collect::<Vec<_>>(), ["good"]);
}

/// A node that says its folder `/box` holds `listed` with the content `good`, and then sends `evil`.
fn liar(listed: &'static str) -> String {
    let entry = |path: &str, folder: bool| -> Value {
        json!({ "path": path, "id": FileId::random(), "folder": folder, "size": 4, "sha256": Digest::of(b"good"),
            "etag": "\"x\"", "modified": 0, "created": 0, "author": "" })
    };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: String = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let body = if head.contains("/stat?") {
                json!({ "entry": entry("/box", true), "policy": null, "copies": [] }).to_string()
            } else if head.contains("/walk?") {
                json!({ "entries": [entry(listed, false)], "next": null }).to_string()
            } else {
                "evil".to_owned()
            };
            let _hung_up = write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{body}");
        }
    });
    url
}

#[test]
fn get_believes_neither_the_names_nor_the_bytes_of_a_node() {
    let laptop = Node::new("laptop");
    for (listed, words) in
        [("/box/../../escaped", "`..`"), ("/elsewhere/file", "not inside"), ("/box/file", "SHA-256")]
    {
        run(&mut through(&liar(listed), &laptop, &["get", "/box", "deep/out"])).fails(1, words);
        assert_eq!(tree(laptop.path("")), [].into());
    }
}

#[test]
fn the_contents_of_several_folders_merge_but_replace_nothing() {
    let node = Node::new("a").started();
    for name in ["x/sub/same", "x/sub/one", "y/sub/same", "y/sub/two"] {
        write(node.path(name), name);
    }
    let [x, y, down] = ["x", "y", "down"].map(|name| node.path(name).display().to_string());
    node.cli(&["put", &format!("{x}/"), &format!("{y}/"), "/merged"]).fails(7, "same name");
    assert_eq!(node.cli(&["ls", "/merged/sub"]).ok(), "one\nsame\ntwo\n");
    assert_eq!(node.get("/merged/sub/same").unwrap(), b"x/sub/same");

    node.cli(&["put", &x, &y]).fails(2, "is on this machine");
    node.cli(&["put", &x, &y, "/"]).ok();
    node.cli(&["get", "/x/", "/y/", &down]).fails(7, "same name");
    assert_eq!(fs::read_dir(node.path("down/sub")).unwrap().count(), 3);
    assert_eq!(fs::read(node.path("down/sub/same")).unwrap(), b"x/sub/same");
}
