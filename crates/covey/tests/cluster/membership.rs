//! Joining, leaving and coming back.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::harness::{Node, PASSWORD, Request, cluster, tree, until, until_online, until_safe};

fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-Rp").args([from, to]).status().unwrap().success());
}

fn members(node: &Node) -> usize {
    node.status().nodes.len()
}

#[test]
fn a_joined_node_has_the_accounts_and_the_files_at_once() {
    let a = Node::new("a").started();
    a.put("/note", "hello");
    let mut gateway = Node::new("b").without_volume();
    gateway.env.push(("COVEY_ADMIN_PASSWORD", "not this one".into()));
    let gateway = gateway.join(&a);
    assert!(gateway.said("password").is_null());
    assert_eq!(gateway.status().cluster, a.status().cluster);
    until("the gateway serves the file", || gateway.get("/note").is_some());
}

#[test]
fn a_bad_token_changes_nothing() {
    let a = Node::new("a").started();
    let expired = a.cli(&["token", "--ttl=1s"]).ok();
    let (spent, revoked) = (a.token(), a.cli(&["--json", "token"]).objects().remove(0));
    let _b = Node::new("b").arg(format!("--join={spent}")).started();
    a.cli(&["token", "revoke", revoked["id"].as_str().unwrap()]).ok();
    until("the token has expired", || !a.cli(&["token", "list"]).ok().contains("open"));
    let mut gone = Node::new("gone").started();
    let unreachable = gone.token();
    gone.stop();

    let mut c = Node::new("c");
    for (token, code, words) in [
        ("nonsense", 2, "token"),
        (&spent[..spent.len() - 9], 2, "token"),
        (&spent, 5, "used"),
        (&expired, 5, "expired"),
        (revoked["token"].as_str().unwrap(), 5, "token"),
        (&unreachable, 6, "127.0.0.1"),
    ] {
        c.args = vec![format!("--join={token}")];
        c.refusal().fails(code, words);
        assert!(!c.volume().exists());
    }
    assert_eq!(members(&a), 2);

    c.args.clear();
    let c = c.join(&a);
    until_online(&[&a, &c]);
}

#[test]
fn after_a_failed_join_a_node_can_still_found() {
    let a = Node::new("a").started();
    let token = a.cli(&["--json", "token"]).objects().remove(0);
    a.cli(&["token", "revoke", token["id"].as_str().unwrap()]).ok();
    let mut b = Node::new("b").arg(format!("--join={}", token["token"].as_str().unwrap()));
    b.refusal().fails(5, "token");
    b.args.clear();
    b.start();
    assert_ne!(b.status().cluster.unwrap().id, a.status().cluster.unwrap().id);
    b.put("/note", "hello");
}

#[test]
fn a_restart_with_the_spent_token_needs_nobody() {
    let [mut a, mut b] = cluster();
    let joined = b.status().cluster;
    a.kill();
    b.kill();
    b.start();
    assert_eq!(b.status().cluster, joined);
    a.start();
    until_online(&[&a, &b]);
}

#[test]
fn a_member_refuses_another_clusters_token() {
    let ([a, mut b], other) = (cluster(), Node::new("other").started());
    b.stop();
    b.args = vec![format!("--join={}", other.token())];
    b.refusal().fails(4, "leave");
    assert_eq!((members(&a), members(&other)), (2, 1));
}

#[test]
fn a_moved_or_restored_data_folder_just_works() {
    let [a, mut b] = cluster();
    b.put("/before", "1");
    until_safe(&[&a, &b]);
    b.stop();
    copy_folder(&b.data, &b.path("backup"));
    fs::rename(&b.data, b.path("moved")).unwrap();
    b.data = b.path("moved");
    b.start();
    b.put("/between", "2");
    until_safe(&[&a, &b]);

    b.stop();
    b.data = b.path("backup");
    b.start();
    b.put("/after", "3");
    until_safe(&[&a, &b]);
    for node in [&a, &b] {
        assert_eq!(node.cli(&["ls"]).ok(), "after\nbefore\nbetween\n");
        assert_eq!(node.status().warnings, [""; 0]);
    }
}

#[test]
fn a_cloned_install_is_reported() {
    let a = Node::new("a").started();
    let mut b = Node::new("b").without_volume().join(&a);
    let mut clone = Node::new("b").without_volume();
    b.stop();
    copy_folder(&b.data, &clone.data);
    b.start();
    clone.start();
    until("status warns of the clone", || a.cli(&["status"]).ok().contains("(cloned)"));
    assert!(a.cli(&["status"]).ok().contains("Warning: "));
}

#[test]
fn leaving_hands_over_sole_copies_and_keeps_the_files() {
    let [a, mut b] = cluster();
    b.cli(&["policy", "set", "/", "--copies=1"]).ok();
    b.put("/only", "copy");
    assert_eq!(b.stat("/only").copies[0].node_name, "b");
    b.cli(&["leave"]).ok();
    assert_eq!(a.get("/only").unwrap(), b"copy");
    assert!(tree(b.volume()).contains_key("only"));
    until("a is alone", || members(&a) == 1);

    b.restart();
    assert!(b.cli(&["status"]).ok().contains("no cluster"));
    b.cli(&["create", "Shed"]).ok();
    assert_eq!(b.status().cluster.unwrap().name, "Shed");
    until("the file is on the new drive", || b.get("/only").is_some());
}

#[test]
fn leaving_loses_no_write_that_was_acknowledged_meanwhile() {
    let a = Node::new("a").started();
    let b = Node::new("b").join(&a);
    let gateway = Node::new("c").without_volume().join(&a);
    until_online(&[&a, &b, &gateway]);
    b.cli(&["policy", "set", "/", "--copies=1"]).ok();
    a.cli(&["node", "state", "a", "maintenance"]).ok();
    let (left, written) = (AtomicBool::new(false), Mutex::new(Vec::new()));
    std::thread::scope(|threads| {
        for (writer, port) in [b.port(), b.port(), gateway.port(), gateway.port()].into_iter().enumerate() {
            let (left, written) = (&left, &written);
            threads.spawn(move || {
                for number in (0..5000).take_while(|_| !left.load(Ordering::Relaxed)) {
                    let path = format!("/{writer}-{number}");
                    let put = Request::new(port, "PUT", &format!("/webdav/cluster{path}"));
                    match put.login("admin", PASSWORD).body(path.clone()).send().status {
                        201 => written.lock().unwrap().push(path),
                        status => assert_eq!(status, 503),
                    }
                }
            });
        }
        until("writes are flowing", || written.lock().unwrap().len() > 20);
        let outcome = b.cli(&["leave"]);
        left.store(true, Ordering::Relaxed);
        outcome.ok();
    });
    for path in written.into_inner().unwrap() {
        until(&format!("{path} can be read"), || a.get(&path).is_some_and(|bytes| bytes == path.as_bytes()));
    }
}

#[test]
fn only_copies_hold_back_a_leave_and_a_removal() {
    let a = Node::new("a").without_volume().started();
    let mut b = Node::new("b").join(&a);
    b.put("/only", "copy");
    b.cli(&["leave"]).fails(4, "only copy");
    b.put("/still", "writable");
    until("a knows of the files", || a.get("/still").is_some());
    b.kill();
    a.cli(&["node", "remove", "b"]).fails(4, "--force");
    assert_eq!(members(&a), 2);
    a.cli(&["node", "remove", "b", "--force"]).ok();
    assert_eq!(members(&a), 1);
}

#[test]
fn a_join_leaves_no_complaint_in_the_founders_log() {
    let [mut a, _b] = cluster();
    let log = a.end(rustix::process::Signal::TERM).stderr;
    assert!(log.contains("a node joined") && !log.contains("wrong cluster"), "{log}");
}

#[test]
fn a_removed_node_learns_of_it_and_can_join_anew() {
    let [a, mut b] = cluster();
    a.cli(&["node", "probe", "b"]).ok();
    a.cli(&["node", "state", "b", "maintenance"]).ok();
    assert_eq!(a.state_of(&b).unwrap(), "maintenance");
    b.kill();
    a.cli(&["node", "probe", "b"]).fails(6, "does not answer");
    a.cli(&["node", "remove", "c"]).fails(3, "no node is called");
    a.cli(&["node", "remove", "b"]).ok();

    b.start();
    until("b knows that it is out", || b.status().cluster.is_none());
    assert_eq!(members(&a), 1);
    b.cli(&["join", &a.token()]).ok();
    assert_eq!(members(&a), 2);
}

#[test]
fn a_sole_member_joins_with_its_volume() {
    let [a, b, mut c] = ["a", "b", "c"].map(|name| Node::new(name).started());
    for node in [&a, &b, &c] {
        node.put(&format!("/from-{}", node.name), "x");
    }
    b.cli(&["join", &a.token()]).ok();
    c.args.push(format!("--join={}", a.token()));
    c.restart();
    for node in [&a, &b, &c] {
        until("every file is everywhere", || node.cli(&["ls"]).ok() == "from-a\nfrom-b\nfrom-c\n");
    }
    until_safe(&[&a, &b, &c]);
}
