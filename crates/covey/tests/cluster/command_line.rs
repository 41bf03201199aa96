//! The commands, but for `put` and `get`.

use std::process::Stdio;

use covey_model::Digest;
use serde_json::Value;

use crate::harness::{
    Node, Outcome, PASSWORD, Relay, Request, cluster, covey, noise, run, tree, until, until_safe, write,
};

fn everything(node: &Node) -> Vec<String> {
    let mut lines: Vec<_> = node.cli(&["ls", "-R"]).ok().lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

fn put_all(node: &Node, paths: &[&str]) {
    for path in paths {
        node.cli(&["mkdir", "-p", &format!("{}/", path.rsplit_once('/').unwrap().0)]).ok();
        node.put(path, path);
    }
}

#[test]
fn status_and_stat_show_where_the_copies_are() {
    let [a, b] = cluster();
    a.put("/note.txt", "hello");
    until_safe(&[&a, &b]);

    let status = b.cli(&["status"]).ok();
    assert!(
        status.starts_with("Safe: every file has its copies")
            && status.contains("\nCluster a: 2 of 2 nodes online\n1 file, 5 B; "),
        "{status}"
    );
    let stat = b.cli(&["stat", "note.txt"]).ok();
    assert!(stat.contains(&Digest::of(b"hello").to_string()), "{stat}");
    for node in [&a, &b] {
        assert!(
            stat.contains(&format!("verified on {}, in {}", node.name, node.volume().display())),
            "{stat}"
        );
    }
    assert_eq!(b.cli(&["cat", "cluster:/note.txt", "/note.txt"]).ok(), "hellohello");
    assert_eq!(b.stat("/note.txt").copies.len(), 2);
}

#[test]
fn json_is_one_object_a_line_wherever_the_flag_stands() {
    let node = Node::new("a").started();
    put_all(&node, &["/a", "/b"]);
    for command in
        [&["status"][..], &["token"], &["token", "list"], &["node"], &["volume"], &["policy"], &["stat", "/"]]
    {
        assert_eq!(node.cli(&[command, &["--json"]].concat()).objects().len(), 1, "{command:?}");
    }
    let listed = node.cli(&["--json", "ls"]).objects();
    assert_eq!(listed.iter().map(|entry| &entry["path"]).collect::<Vec<_>>(), ["/a", "/b"]);
    assert_eq!(run(covey().args(["ls", "--json", "--data"]).arg(&node.data)).objects(), listed);

    for (args, code) in [(["--json", "cat", "/c"], "not_found"), (["--json", "cat", "--nonsense"], "invalid")]
    {
        let outcome = node.cli(&args);
        assert_eq!(serde_json::from_str::<Value>(&outcome.stderr).unwrap()["code"], code);
        assert!(outcome.stdout.is_empty());
    }
}

#[test]
fn exit_codes_tell_failures_apart() {
    let mut node = Node::new("a").started();
    put_all(&node, &["/folder/file"]);
    node.cli(&["ls", "/folder/../x"]).fails(2, "`..`");
    node.cli(&["mkdir", "/.covey"]).fails(2, "reserved");
    node.cli(&["mkdir", &"n".repeat(256)]).fails(2, "255");
    node.cli(&["cat", "/absent"]).fails(3, "/absent");
    node.cli(&["ls", "/*.jpg"]).fails(3, "no file matches");
    node.cli(&["mkdir", "/a/b"]).fails(3, "/a");
    node.cli(&["mkdir", "/folder"]).fails(4, "/folder");
    node.cli(&["cat", "/folder"]).fails(4, "is a folder");
    node.cli(&["rm", "/folder"]).fails(4, "-r");
    node.cli(&["rm", "-r", "/"]).fails(5, "top of a drive");
    let some = node.cli(&["cat", "/absent", "/folder/file"]);
    some.fails(7, "/absent");
    assert_eq!(some.text(), "/folder/file");
    node.kill();
    node.cli(&["ls"]).fails(6, "no node is running");
}

#[test]
fn mv_and_cp_behave_like_their_namesakes() {
    let node = Node::new("a").started();
    put_all(&node, &["/one", "/two", "/box/old"]);
    node.cli(&["mv", "/one", "/first"]).ok();
    node.cli(&["cp", "/first", "/two", "/box"]).ok();
    node.cli(&["cp", "-r", "/box", "/crate"]).ok();
    node.cli(&["mv", "-n", "/first", "/two"]).ok();
    assert_eq!(node.get("/two").unwrap(), b"/two");
    node.cli(&["mv", "/first", "/two"]).ok();
    assert_eq!(node.get("/two").unwrap(), b"/one");
    node.cli(&["rm", "/crate/*o*", "-f", "/absent"]).ok();
    assert_eq!(
        everything(&node),
        ["/box/", "/box/first", "/box/old", "/box/two", "/crate/", "/crate/first", "/two"]
    );

    node.cli(&["mv", "/two", "user:/"]).ok();
    assert_eq!(node.cli(&["cat", "user:/two"]).ok(), "/one");
    node.cli(&["rm", "-rf", "/box", "/crate"]).ok();
    assert!(everything(&node).is_empty());
}

#[test]
fn mv_and_cp_never_replace_a_folder() {
    let node = Node::new("a").started();
    put_all(
        &node,
        &["/photos/new", "/photos/same", "/backup/photos/old", "/backup/photos/same", "/other/photos"],
    );
    let before = everything(&node);
    node.cli(&["mv", "/photos", "/backup"]).fails(4, "in the way");
    node.cli(&["mv", "/other/photos", "/backup"]).fails(4, "in the way");
    node.cli(&["mv", "/photos", "/other/photos"]).fails(4, "in the way");
    node.cli(&["mv", "/photos/new", "/photos/same", "/absent"]).fails(3, "mkdir");
    node.cli(&["mv", "/photos/new", "/absent/"]).fails(3, "mkdir");
    node.cli(&["cp", "/photos", "/"]).fails(2, "itself");
    assert_eq!(everything(&node), before);

    node.cli(&["cp", "/photos", "/backup"]).ok();
    assert_eq!(node.cli(&["ls", "/backup/photos"]).ok(), "new\nold\nsame\n");
    assert_eq!(node.get("/backup/photos/same").unwrap(), b"/photos/same");

    node.cli(&["mv", "/photos/same", "/backup/photos/same", "/other"]).fails(7, "same name");
    assert!(node.get("/backup/photos/same").is_some());
}

#[test]
fn names_do_not_reach_the_terminal_raw() {
    let node = Node::new("a").started();
    let name = "/\u{1b}]0;gotcha\u{7}\n\u{9b}.txt";
    node.put(name, "x");
    for args in
        [&["ls", "-l"][..], &["--json", "ls"], &["stat", name], &["mkdir", name], &["get", "-v", name]]
    {
        let outcome = node.cli(args);
        let printed = outcome.text() + &outcome.stderr;
        assert!(
            printed.contains("gotcha") && !printed.contains(['\u{1b}', '\u{7}', '\u{9b}']),
            "{printed:?}"
        );
    }
    assert_eq!(node.cli(&["--json", "ls"]).objects()[0]["path"], name);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let node = Node::new("a").started();
    node.put("/big", noise(1, 1 << 20));
    let mut child =
        node.command(&["cat", "/big"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), Vec::new()));
}

#[test]
fn policies_are_set_listed_and_unset() {
    let [a, b] = cluster();
    a.cli(&["policy", "set", "/", "--copies=2", "--write-copies=2"]).ok();
    a.put("/both", "x");
    // The answer waits for b's bytes to be durable, not for b to move them to their path. Hence this order.
    let (staged, placed) = (tree(b.volume().join(".covey/staging")), tree(b.volume()));
    assert!(staged.values().chain(placed.values()).any(|(digest, _)| *digest == Digest::of(b"x")));
    assert!(tree(a.volume()).contains_key("both"));
    until("it is at its path on b too", || tree(b.volume()).contains_key("both"));

    a.cli(&["policy", "set", "/scratch", "--copies", "1", "--write-copies", "1"]).ok();
    until("b has both policies", || b.cli(&["--json", "policy"]).objects().len() == 2);
    a.cli(&["policy", "unset", "/scratch"]).ok();
    assert!(!a.cli(&["policy", "list"]).ok().contains("scratch"));
    a.cli(&["policy", "set", "/"]).fails(2, "--copies");
    a.cli(&["policy", "set", "/", "--copies=0"]).fails(2, "copies");
}

#[test]
fn volumes_are_added_paused_and_removed() {
    let node = Node::new("a").without_volume().started();
    assert!(node.cli(&["volume"]).ok().contains("covey volume add"));
    write(node.path("photos/cat.jpg"), "miaow");
    node.cli(&["put", "photos"]).fails(6, "volume");

    node.cli(&["volume", "add", "photos"]).ok();
    until("the photo is adopted", || node.get("/cat.jpg").is_some());
    write(node.path("photos/dog.jpg"), "woof");
    until("a rescan finds the new photo", || {
        !node.cli(&["volume", "rescan"]).ok().is_empty() && node.get("/dog.jpg").is_some()
    });
    node.cli(&["volume", "read-only", "photos"]).ok();
    assert!(node.status().volumes[0].read_only);
    node.cli(&["volume", "writable", node.path("photos").to_str().unwrap()]).ok();
    assert!(!node.status().volumes[0].read_only);

    node.cli(&["volume", "remove", "music"]).fails(3, "no volume is called");
    assert_ne!(node.cli(&["volume", "remove", "photos"]).code, Some(0), "it holds the only copies");
    node.cli(&["volume", "remove", "photos", "--force"]).ok();
    assert!(node.status().volumes.is_empty());
    assert_eq!(tree(node.path("photos")).len(), 2);
}

#[test]
fn a_server_is_logged_in_to_and_recognised() {
    let (node, impostor, laptop) = (Node::new("a").started(), Node::new("b").started(), Node::new("laptop"));
    let address = Relay::new();
    let list = |password: &str| -> Outcome {
        run(laptop.command(&["ls", "--server", &address.url("https")]).env("COVEY_PASSWORD", password))
    };
    list(PASSWORD).fails(6, "cannot reach");

    address.connect(node.port());
    node.put("/note.txt", "hello");
    let first = list(PASSWORD);
    assert!(first.ok() == "note.txt\n" && first.stderr.contains("Trusting"));
    assert_eq!(list(PASSWORD).stderr, "");
    list("wrong").fails(5, "password");
    list("").fails(5, "COVEY_PASSWORD");

    address.connect(impostor.port());
    list(PASSWORD).fails(5, "no password was sent");
}

#[test]
fn only_the_health_check_answers_a_stranger() {
    let node = Node::new("a").started();
    let ask = |method, target| Request::new(node.port(), method, target).send();
    assert_eq!(ask("GET", "/healthz").status, 200);
    assert_eq!(ask("GET", "/nothing/here").status, 404);
    for (method, target) in
        [("GET", "/api/v1/status"), ("POST", "/cluster/acn/ping"), ("GET", "/webdav/user/")]
    {
        assert_eq!(ask(method, target).status, 401, "{target}");
    }
    let probe = ask("OPTIONS", "/");
    assert_eq!(probe.status, 401);
    assert!(probe.header("WWW-Authenticate").unwrap().starts_with("Basic") && probe.header("DAV").is_some());
}
