//! Rot: bytes that change under their old size and date.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Node, cluster, noise, tree, until, until_online, until_safe, until_some};

/// Flips the last byte. The file stays open until it has its date again, so that this is never an edit.
fn rot(path: impl AsRef<Path>) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (before, mut byte) = (file.metadata().unwrap(), [0]);
    file.read_exact_at(&mut byte, before.len() - 1).unwrap();
    file.write_all_at(&[!byte[0]], before.len() - 1).unwrap();
    file.set_modified(before.modified().unwrap()).unwrap();
}

fn verify(node: &Node, query: &str) -> Value {
    node.request("POST", &format!("/system/cluster/repl/verify{query}")).send().json()
}

fn holds(node: &Node, name: &str, bytes: &[u8]) -> bool {
    fs::read(node.volume().join(name)).is_ok_and(|found| found == bytes)
}

fn own_volume(node: &Node) -> covey_api::wire::Volume {
    node.status().volumes.into_iter().find(|volume| volume.local).unwrap()
}

fn parked(node: &Node) -> PathBuf {
    let history = node.volume().join(".covey/history");
    history.join(until_some("a version is in history", || tree(&history).into_keys().next()))
}

#[test]
fn rot_is_never_served_or_copied_and_is_repaired() {
    let ([a, b], bytes) = (cluster(), noise(1, 3 << 20));
    for name in ["read", "ranged", "copied", "verified"] {
        a.put(&format!("/{name}"), &bytes);
        until("b has it", || holds(&b, name, &bytes));
        rot(b.volume().join(name));
    }
    assert!(b.get("/read").unwrap() == bytes);
    assert!(b.dav("GET", "/ranged").header("Range", "bytes=-10").send().body == bytes[bytes.len() - 10..]);
    until("the reads have had them repaired", || holds(&b, "read", &bytes) && holds(&b, "ranged", &bytes));

    let c = Node::new("c").join(&a);
    a.cli(&["policy", "set", "/copied", "--copies", "3"]).ok();
    until("c has a third copy", || c.volume().join("copied").exists());
    assert!(holds(&c, "copied", &bytes));

    let report = verify(&b, "");
    assert!(report["checked"] == 4 && report["stale"].as_u64().unwrap() >= 1, "{report}");
    until("all are repaired", || holds(&b, "verified", &bytes) && holds(&b, "copied", &bytes));
    until_safe(&[&a, &b, &c]);
    assert_eq!((verify(&b, "")["stale"].as_u64(), own_volume(&b).damaged), (Some(0), 0));
}

#[test]
fn a_rotten_last_copy_is_kept_and_reported_and_history_is_checked_too() {
    let [mut node] = cluster();
    node.put("/photo", "the old one");
    node.put("/photo", "the new one");
    rot(parked(&node));
    rot(node.volume().join("photo"));
    let rotten = tree(node.volume());

    let report = verify(&node, "");
    assert_eq!(
        ["checked", "bytes", "verified", "stale"].map(|it| report[it].as_u64().unwrap()),
        [2, 22, 0, 2]
    );
    node.restart();
    assert_eq!((own_volume(&node).damaged, node.get("/photo")), (2, None));
    assert_eq!((tree(node.volume()), tree(node.volume().join(".covey/damaged")).len()), (rotten, 1));
}

#[test]
fn a_budget_goes_to_what_was_checked_longest_ago_across_restarts() {
    let [mut node] = cluster();
    for number in 0..3 {
        node.put(&format!("/{number}"), noise(number, 1 << 20));
    }
    rot(node.volume().join("2"));
    let oldest = own_volume(&node).oldest_check;
    for stale in [0, 0, 1] {
        assert_eq!(own_volume(&node).oldest_check, oldest);
        let report = verify(&node, "?budget=1");
        assert!(report["checked"] == 1 && report["stale"] == stale, "{report}");
        node.restart();
    }
    assert!(own_volume(&node).oldest_check > oldest);
}

#[test]
fn the_scrub_finds_and_repairs_rot_unasked() {
    let scrubbing = |name| Node::new(name).arg("--timing=scrub=3s").arg("--timing=scrub_pass=300ms");
    let a = scrubbing("a").started();
    let b = scrubbing("b").join(&a);
    until_online(&[&a, &b]);
    for number in 0..20 {
        a.put(&format!("/{number}"), noise(number, 1000));
    }
    until("b has everything", || tree(b.volume()).len() == 20);
    let sound = tree(b.volume());
    rot(b.volume().join("7"));
    rot(a.volume().join("19"));
    until("both are repaired", || tree(a.volume()) == sound && tree(b.volume()) == sound);
}

#[test]
fn damage_that_has_passed_is_forgotten() {
    let [node] = cluster();
    node.put("/photo", "the old one");
    node.put("/photo", "the new one");
    rot(parked(&node));
    rot(node.volume().join("photo"));
    assert_eq!(verify(&node, "")["stale"], 2);

    let damaged = node.volume().join(".covey/damaged");
    rot(damaged.join(tree(&damaged).into_keys().next().unwrap()));
    rot(node.volume().join("photo"));
    assert_eq!(verify(&node, "")["stale"], 0);
    until("both count again", || own_volume(&node).damaged == 0);
    assert_eq!(node.stat("/photo").copies[0].health, "verified");
}
