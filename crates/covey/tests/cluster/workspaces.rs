//! Devices and their workspaces, through the command line.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Device, Node, Running, noise, pool, run, tree, until, until_some, write};

const INVALID: i32 = 2;
const NOT_FOUND: i32 = 3;
const CONFLICT: i32 = 4;
const DENIED: i32 = 5;
const UNAVAILABLE: i32 = 6;

/// An election on a busy machine can outlast the usual wait.
fn patient(node: Node) -> Node {
    node.arg("--timing=directory_wait=30s")
}

/// The leader's place in `nodes`, once all three vote.
fn until_three_vote(nodes: &[Node; 3]) -> usize {
    until_some("three nodes vote", || {
        let status: Value =
            serde_json::from_slice(&nodes[0].cli(&["--json", "directory", "status"]).stdout).ok()?;
        nodes.iter().position(|node| status["leader"] == node.id() && status["survives_loss"] == true)
    })
}

#[track_caller]
fn git(folder: &Path, words: &str) -> String {
    let mut git = Command::new("git");
    git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "user.name=Ann", "-c", "user.email=ann@example.org", "-c", "maintenance.auto=false"]);
    let outcome = run(git.current_dir(folder).args(words.split(' ')));
    outcome.ok() + &outcome.stderr
}

#[track_caller]
fn assert_clean(checkout: &Path, commits: &str) {
    assert_eq!(git(checkout, "fsck --full --strict"), "");
    assert_eq!(git(checkout, "status --porcelain"), "");
    assert_eq!(git(checkout, "log --format=%s"), commits);
}

/// While these are held a device can read, and waits before its first change. For a take that is the claim.
fn lock_sessions(device: &Device) -> [fs::File; 8] {
    std::array::from_fn(|slot| {
        let file = fs::File::create(device.path(&format!("data/device/locks/session-{slot}"))).unwrap();
        file.lock().unwrap();
        file
    })
}

/// Asserts that no file of a stopped node has one of `secrets` in its name or its bytes. Gives their total size.
fn assert_ignorant(node: &Node, secrets: &[&str]) -> usize {
    let (mut waiting, mut total) = (vec![node.data.clone(), node.volume()], 0);
    while let Some(path) = waiting.pop() {
        let mut bytes = path.as_os_str().as_encoded_bytes().to_vec();
        if path.is_dir() {
            waiting.extend(fs::read_dir(&path).unwrap().map(|child| child.unwrap().path()));
        } else {
            bytes.extend(fs::read(&path).unwrap());
        }
        let text = String::from_utf8_lossy(&bytes);
        for secret in secrets {
            assert!(!text.contains(secret), "{} has {secret:?}", path.display());
        }
        total += bytes.len();
    }
    total
}

#[test]
fn a_git_checkout_goes_there_and_back_while_the_leader_dies_and_no_node_can_read_it() {
    let mut nodes: [Node; 3] = pool(patient);
    let leader = until_three_vote(&nodes);
    let desk = Device::new("walnut-desk");
    desk.init(&nodes[leader]);
    let laptop = Device::new("silver-laptop").paired(&nodes[(leader + 1) % 3], &desk);

    let (here, there) = (desk.path("work"), laptop.path("work"));
    let data = hex::encode(noise(1, 300_000));
    write(here.join("chapters/migration-of-swifts.tex"), "Swifts sleep on the wing.");
    write(here.join("measurements.csv"), &data);
    write(here.join("build.sh"), "#!/bin/sh\n");
    fs::set_permissions(here.join("build.sh"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink("chapters", here.join("latest")).unwrap();
    for words in ["init -q", "add .", "commit -qm first", "gc -q"] {
        git(&here, words);
    }
    assert_eq!(desk.does("workspace create ornithology work")["event"], "created");
    laptop.cli("workspace take ornithology work").fails(CONFLICT, "walnut-desk holds");
    desk.does("workspace release ornithology");

    let sessions = lock_sessions(&laptop);
    let mut taking = Running::start(&mut laptop.command("workspace take ornithology work"));
    until("the take is staging", || there.join(".covey-stage").exists());
    nodes[leader].kill();
    assert!(!taking.has_ended() && !there.join(".git").exists(), "the take is not midway");
    drop(sessions);
    taking.wait().ok();
    assert_clean(&there, "first\n");
    write(there.join("measurements.csv"), data.clone() + "\n1,2\n");
    git(&there, "commit -qam second");
    laptop.does("workspace release ornithology");

    // The desk's own server is the dead one.
    assert_eq!(desk.does("workspace take ornithology work")["children"], serde_json::json!([]));
    assert_clean(&here, "second\nfirst\n");

    desk.does("device revoke silver-laptop");
    write(there.join("build.sh"), "stolen");
    for words in [
        "list",
        "log ornithology",
        "restore ornithology --to copy",
        "save ornithology",
        "take ornithology -f",
    ] {
        laptop.cli(&format!("workspace {words}")).fails(DENIED, "revoked");
    }
    assert_eq!(desk.does("workspace list")["held_here"], true);

    let secrets =
        ["ornithology", "migration-of-swifts", "Swifts sleep", "walnut-desk", "silver-laptop", &data[..40]];
    let mut stored = 0;
    for (place, node) in nodes.iter_mut().enumerate() {
        if place != leader {
            node.kill();
        }
        stored += assert_ignorant(node, &secrets);
    }
    assert!(stored > 2 * data.len(), "only {stored} bytes were searched");
}

#[test]
fn without_a_majority_workspaces_pause_and_say_why_while_the_drive_carries_on() {
    let mut nodes: [Node; 3] = pool(|node| node);
    until_three_vote(&nodes);
    let [a, b, c] = &mut nodes;
    // The node's own data folder needs no password.
    a.cli(&["device", "init"]).ok();
    write(a.path("work/note.txt"), "before");
    a.cli(&["workspace", "create", "notes", "work"]).ok();

    b.kill();
    c.kill();
    write(a.path("work/note.txt"), "during");
    let commands =
        [&["workspace", "save", "notes"][..], &["workspace", "list"], &["workspace", "take", "notes", "new"]];
    let refused = commands.map(|words| Running::start(&mut a.command(words)));
    a.put("/drive.txt", "still writable");
    assert_eq!(a.get("/drive.txt").unwrap(), b"still writable");
    for mut command in refused {
        command.wait().fails(UNAVAILABLE, "majority");
    }

    b.start();
    until("the save goes through", || a.cli(&["workspace", "save", "notes"]).code == Some(0));
    a.cli(&["workspace", "restore", "notes", "--to", "copy"]).ok();
    assert_eq!(tree(a.path("copy")), tree(a.path("work")));
}

#[test]
fn a_watch_saves_changes_through_a_restart_and_a_displaced_writer_is_told_where_its_work_is() {
    let mut node = patient(Node::new("a")).started();
    node.args.push(format!("--port={}", node.port()));
    let desk = Device::new("desk");
    desk.init(&node);
    let laptop = Device::new("laptop").paired(&node, &desk);
    write(desk.path("work/large.bin"), noise(1, 2 << 20));
    write(desk.path("work/.coveyignore"), "\u{feff}target/\r\n");
    desk.does("workspace create the\u{300}se work");

    let mut watch = Running::start(&mut desk.command("workspace watch"));
    watch.until_it_prints(|line| line["event"] == "watching");
    node.kill();
    write(desk.path("work/target/ignored.o"), "object");
    write(desk.path("work/note.txt"), "watched");
    node.start();
    let saved = watch.until_it_prints(|line| line["event"] == "saved");
    assert_eq!(saved["files"], 3);
    assert!((1..32 << 10).contains(&saved["uploaded"].as_u64().unwrap()), "{saved}");
    write(desk.path("work/note.txt"), "at the last moment");
    watch.signal(Signal::TERM);
    watch.wait().ok();

    let mut watch = Running::start(&mut desk.command("workspace watch thèse"));
    watch.until_it_prints(|line| line["event"] == "watching");
    laptop.does("workspace take thèse work --force");
    assert_eq!(fs::read_to_string(laptop.path("work/note.txt")).unwrap(), "at the last moment");
    watch.wait().fails(CONFLICT, "laptop has taken");

    let idle = desk.cli("workspace watch");
    idle.fails(NOT_FOUND, "holds no workspace");
    let skipped: Value = serde_json::from_slice(&idle.stdout).unwrap();
    assert_eq!([&skipped["event"], &skipped["name"]], ["skipped", "thèse"]);

    write(desk.path("work/note.txt"), "unsaved");
    let refused = desk.cli("workspace save thèse");
    let child =
        serde_json::from_slice::<Value>(&refused.stdout).unwrap()["child"].as_str().unwrap().to_owned();
    refused.fails(CONFLICT, &child);
    laptop.does(&format!("workspace take {child} child"));
    assert_eq!(fs::read_to_string(laptop.path("child/note.txt")).unwrap(), "unsaved");

    laptop.does(&format!("workspace archive {child}"));
    assert_eq!(
        ["list", "list --all"].map(|words| laptop.cli(&format!("workspace {words}")).objects().len()),
        [1, 2]
    );
    let first = laptop.does("workspace log thèse")["head"].as_str().unwrap()[..12].to_owned();
    assert_eq!(laptop.does(&format!("workspace restore thèse {first}"))["files"], 2);
    assert!(!laptop.path("work/note.txt").exists());

    fs::rename(laptop.path("work"), laptop.path("former")).unwrap();
    write(laptop.path("work/note.txt"), "another folder");
    laptop.cli("workspace save thèse").fails(CONFLICT, "--allow-replaced");
    assert_eq!(laptop.does("workspace save thèse --allow-replaced")["files"], 1);
}

#[test]
fn devices_are_paired_denied_recovered_and_rotated() {
    let node = patient(Node::new("a")).started();
    let [first, second, third] = ["first", "second", "third"].map(Device::new);
    first.cli("workspace list").fails(NOT_FOUND, "covey device init");
    run(first.enrolling("init", &node).env("COVEY_PASSWORD", "wrong")).fails(DENIED, "password");
    let phrase = first.init(&node);
    run(&mut first.enrolling("pair", &node)).fails(CONFLICT, "holds a device already");
    write(first.path("work/note.txt"), "text");
    first.does("workspace create notes work");

    let (mut pairing, code) = second.ask_to_pair(&node);
    let answer = |code: &str, text| {
        Running::start(&mut first.command(&format!("device approve {code}"))).feed(text).wait()
    };
    answer(&code, "").fails(INVALID, "--yes");
    first.does(&format!("device deny {}", code.to_lowercase()));
    pairing.wait().fails(DENIED, "denied");
    answer(&code, "y\n").fails(CONFLICT, "already been answered");
    let (mut pairing, code) = second.ask_to_pair(&node);
    let (approved, paired) = (answer(&code, " Yes\r\n").objects(), pairing.wait().objects());
    assert_eq!(approved[0]["check"].as_str().unwrap(), paired[0]["check"]);
    assert_eq!(approved[0]["identity"].as_str().unwrap(), paired[1]["identity"]);

    let recover = |device: &Device, text: &str| {
        Running::start(&mut device.enrolling("recover", &node)).feed(text).wait()
    };
    recover(&third, &format!("{phrase} zoo")).fails(INVALID, "this has 25");
    let pasted: String =
        phrase.split(' ').zip(1..).map(|(word, n)| format!("{n}. {}\r\n", word.to_uppercase())).collect();
    recover(&third, &format!("\u{feff}{pasted}")).ok();
    let names =
        BTreeSet::from_iter(third.cli("device list").objects().iter().map(|it| it["name"].to_string()));
    assert_eq!(Vec::from_iter(names), [r#""first""#, r#""second""#, r#""third""#]);

    third.cli("device revoke third").fails(INVALID, "cannot revoke itself");
    third.does("device revoke second");
    Running::start(&mut third.command("device rotate")).feed("n\n").wait().fails(INVALID, "not confirmed");
    let rotated = third.cli("device rotate --yes --grace 1h").objects();
    let carried = rotated[0]["carried"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(carried), ["first", "third"].into());
    assert_eq!([&rotated[0]["left"], &rotated[0]["stranded"]], [&serde_json::json!([]); 2]);
    write(first.path("work/note.txt"), "under the new keys");
    assert_eq!(first.does("workspace save notes")["event"], "saved");
    second.cli("workspace list").fails(DENIED, "revoked");

    recover(&second, &phrase).fails(DENIED, "was replaced");
    run(second.enrolling("recover", &node).env("COVEY_PHRASE", rotated[0]["phrase"].as_str().unwrap())).ok();
    second.does("workspace restore notes --to copy");
    assert_eq!(tree(second.path("copy")), tree(first.path("work")));

    let fourth = Device::new("fourth");
    let (mut pairing, code) = fourth.ask_to_pair(&node);
    let check = pairing.until_it_prints(|line| line["code"] == code)["check"].as_str().unwrap().to_owned();
    let wrong = if check == "0000" { "0001" } else { "0000" };
    first.cli(&format!("device approve {code} --yes --check {wrong}")).fails(DENIED, "other check digits");
    first.does(&format!("device approve {code} --check {check}"));
    pairing.wait().ok();
    let alone = first.cli("device rotate --yes --alone").objects();
    assert!(alone[0]["left"].as_array().unwrap().iter().any(|it| it["name"] == "fourth"));
}
