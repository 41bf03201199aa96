//! The directory's routes on real nodes: frames in the drive, mailboxes across nodes, and watches.

mod signer;

use covey_directory::wire::{CellView, Doors, Presence};
use covey_directory::{Change, Code, Decision, Hash, LinkView, Rid, Saved};
use covey_model::{Digest, Time};
use serde_json::{Value, json};

pub(crate) use self::signer::DeviceSigner;
use self::signer::refusal;
use crate::harness::{
    Account, Node, PASSWORD, Request, Response, cluster, noise, tree, until, until_online, until_safe, write,
};

const AREA: &str = ".covey-workspaces";
const HEAD: Rid = Rid([1; 32]);
const BULK: Rid = Rid([2; 32]);

fn saved(frames: &[Rid]) -> Saved {
    Saved { head: Hash::of(b"head"), rid: HEAD, frames: frames.to_vec(), size: 0, class: String::new() }
}

/// The paths and digests of the frames on a node's volume.
fn frames_on(node: &Node) -> Vec<(String, Digest)> {
    let files = tree(node.volume()).into_iter().filter(|(path, _)| path.contains(AREA));
    files.map(|(path, (digest, _))| (path.trim_start_matches('/').to_owned(), digest)).collect()
}

fn post(node: &Node, route: &str, body: Value) -> Response {
    let request =
        node.request("POST", &format!("/api/v1/{route}")).header("Content-Type", "application/json");
    request.body(body.to_string()).send()
}

/// Tries every door, as the administrator.
fn assert_closed(node: &Node, frame: &str) {
    let dav = |method, path: &str| node.dav(method, path).header("Depth", 1);
    let api = |target: &str| node.request("GET", &format!("/api/v1/{target}"));
    let listings =
        ["files/list", "files/names", "files/walk", "files/zip", "trash"].map(|it| format!("{it}?path=/"));
    let searches =
        ["files/glob?path=/**", "files/glob?path=/.*/**", "files/search?path=/&name=0101", "conflicts"];
    write(node.path("list.agi"), r#"requirelib("filelib"); sendJSONResp(filelib.readdir("cluster:/"));"#);
    let script = node.cli(&["run", node.path("list.agi").to_str().unwrap()]).ok();
    let shown = listings.iter().map(String::as_str).chain(searches).map(api).chain([dav("PROPFIND", "/")]);
    let shown: Vec<_> =
        shown.map(|it| it.send().ok().text()).chain([script, node.cli(&["events"]).ok()]).collect();
    assert_eq!(shown.iter().find(|text| text.contains(AREA)), None);
    assert_eq!(shown.iter().filter(|text| text.contains("note.txt")).count(), 8, "{shown:#?}");

    for path in [format!("/{AREA}"), format!("/{frame}")] {
        let reads = ["files/stat", "files/content", "files/walk", "files/zip", "files/thumbnail", "versions"];
        let reads = reads.map(|route| api(&format!("{route}?path={path}")));
        for read in reads.into_iter().chain(["GET", "PROPFIND"].map(|method| dav(method, &path))) {
            assert_eq!(read.send().status, 404, "{path}");
        }
        let to = |path: &str| format!("/webdav/cluster{path}");
        let moves = ["MOVE", "COPY"].map(|method| {
            [
                dav(method, "/note.txt").header("Destination", to(&path)),
                dav(method, &path).header("Destination", to("/x")),
            ]
        });
        let changes = ["PUT", "MKCOL", "DELETE", "LOCK"].map(|method| node.dav(method, &path));
        for (number, change) in changes.into_iter().chain(moves.into_iter().flatten()).enumerate() {
            let status = change.send().status;
            assert!((400..500).contains(&status), "change {number} of {path}: {status}");
        }
        node.cli(&["policy", "set", &path, "--copies=1"]).fails(5, "is reserved");
        node.cli(&["permission", "set", &path, "read", "--everyone"]).fails(5, "is reserved");
        assert_eq!(post(node, "shares", json!({"path": path, "seconds": 60})).status, 404);
    }
}

#[test]
fn rule_34_frames_get_two_holders_and_no_door_or_policy_or_slip_on_a_disk_takes_one_away() {
    let [a, mut b] = cluster();
    a.put("/older", "than the frames");
    let (before, device) = (Time::now(), DeviceSigner::first(&a, "admin", PASSWORD));
    a.cli(&["policy", "set", "/", "--copies=1"]).ok();
    let bulk = noise(1, 5 << 20);
    device.put(&a, BULK, &bulk);
    assert_eq!(refusal(device.receipt(&b, &saved(&[BULK])).send()).err, Code::NotFound);
    [&b, &a].into_iter().for_each(|node| device.put(node, HEAD, b"head"));
    device.create(&b, saved(&[BULK]));
    assert_eq!(device.get(&b, BULK, "?from=1000&to=3000000").ok().body, bulk[1000..3_000_000]);
    assert_eq!(refusal(device.upload(&b, HEAD, b"other").send()).err, Code::Exists);
    assert_eq!(
        refusal(device.upload(&a, Rid([3; 32]), b"signed").body("forged").send()).err,
        Code::BadRequest
    );
    assert_eq!(refusal(device.upload(&a, Rid([3; 32]), &noise(2, 9 << 20)).send()).err, Code::Size);
    until("both volumes show both frames", || [&a, &b].iter().all(|node| frames_on(node).len() == 2));
    let frames = frames_on(&a);

    a.put("/note.txt", "hello");
    assert_closed(&a, &frames[0].0);
    post(&a, "restore", json!({"path": "/", "at": before})).ok();
    a.cli(&["trash", "empty", "--all"]).ok();
    assert_eq!(a.get("/note.txt"), None);

    write(a.volume().join(&frames[0].0), "someone has saved over it");
    std::fs::rename(a.volume().join(&frames[1].0), a.volume().join("tidied away")).unwrap();
    until("the frames are mended", || {
        a.cli(&["volume", "rescan"]).ok();
        a.get("/tidied away").is_some() && frames_on(&a) == frames
    });
    until_safe(&[&a, &b]);
    assert_eq!([&a, &b].map(frames_on), [frames.clone(), frames]);

    b.kill();
    let refused = refusal(device.upload(&a, Rid([3; 32]), b"new").send());
    assert!(
        refused.err == Code::Unavailable && refused.message.contains("on 2 node(s) and only 1"),
        "{refused}"
    );
    assert_eq!(device.get(&a, HEAD, "").ok().body, b"head");
}

#[test]
fn rule_20_and_78_devices_pair_and_watch_across_nodes_one_of_them_behind_nat() {
    let hub = Node::new("hub").without_volume().started();
    let ann = Account::add(&hub, "ann");
    let (local, app) = (Account::add(&hub, "lou --local"), ann.cli(&hub, "app-password add laptop").ok());
    for (name, password, why) in [
        ("ann", "wrong", "wrong"),
        ("ann", app.trim(), "app password"),
        ("lou", &local.password, "one node only"),
    ] {
        let refused = refusal(DeviceSigner::stranger().found(&hub, name, password));
        assert!(refused.err == Code::Unauthorized && refused.message.contains(why), "{refused}");
    }
    let first = DeviceSigner::first(&hub, "ann", &ann.password);
    assert!(refusal(first.upload(&hub, HEAD, b"head").send()).message.contains("covey volume add"));
    let mut hidden = Node::new("hidden").arg("--no-url").join(&hub);
    let c = Node::new("c").without_volume().join(&hub);
    until_online(&[&hub, &hidden, &c]);
    assert_eq!(first.ask(&hidden, "GET", "/v2/cluster/doors", b"").json::<Doors>().doors.len(), 2);

    // The mailbox, the long poll and the approval are each on a node of their own.
    let second = first.applicant(&hidden);
    let is_approved = |view: LinkView| matches!(view.decision, Some(Decision::Approved { .. }));
    std::thread::scope(|scope| {
        let poll = second.poll(&c, 25_000);
        let polling = scope.spawn(|| poll.send().json());
        first.bind(&hub, &second);
        first.approve(&hub, &second);
        assert!(is_approved(polling.join().unwrap()));
    });

    // A decision waits in the outbox for a device whose mailbox has forgotten it.
    let third = first.applicant(&hidden);
    first.bind(&c, &third);
    hidden.kill();
    first.approve(&c, &third);
    hidden.start();
    until_online(&[&hub, &hidden, &c]);
    assert_eq!(refusal(third.poll(&hidden, 0).send()).err, Code::Gone);
    third.apply(&hidden);
    until("the grant arrives", || is_approved(third.poll(&hidden, 25_000).send().json()));

    second.put(&c, HEAD, b"head");
    let made = second.create(&hub, saved(&[]));
    let expiry =
        |node| first.ask(node, "GET", "/v1/dir/cells/thesis", b"").json::<CellView>().cell.lease.expires;
    let mut watcher = second.watch(&hidden, "thesis:1");
    assert_eq!((watcher.next(), expiry(&hidden)), (Ok(made.version), made.cell.unwrap().expires));
    watcher.answer_ping();
    until("the pong has renewed the lease", || expiry(&c) > made.cell.unwrap().expires);
    let presence: Presence = first.ask(&c, "GET", "/v1/dir/presence", b"").json();
    assert_eq!(presence.devices.iter().filter(|device| device.online).count(), 1);
    let archived = first.change(&c, Change::Archive { cell: "thesis".into(), archived: true });
    assert_eq!(watcher.next(), Ok(archived.version));

    first.revoke(&hub, &second);
    for node in [&hidden, &c, &hub] {
        assert_eq!(refusal(second.get(node, HEAD, "")).err, Code::Revoked);
    }
    assert_eq!(watcher.next(), Err("revoked".to_owned()));

    // The founder goes, and hands its vote over first.
    hub.cli(&["leave"]).ok();
    assert_eq!(third.get(&c, HEAD, "").ok().body, b"head");
    c.cli(&["user", "remove", "ann"]).ok();
    assert!(refusal(third.get(&c, HEAD, "")).message.contains("has been removed"));
}

#[test]
fn rule_51_and_78_a_member_that_starts_delivers_what_is_in_the_outbox() {
    let [mut a, mut b] = cluster();
    let first = DeviceSigner::first(&a, "admin", PASSWORD);
    let second = first.applicant(&b);
    first.bind(&a, &second);
    b.kill();
    first.approve(&a, &second);
    a.kill();
    b.start();
    second.apply(&b);
    a.start();
    // A poll that does not wait wakes nobody.
    until("the grant arrives", || second.poll(&b, 0).send().json::<LinkView>().decision.is_some());
}

#[test]
fn a_node_without_a_copy_does_not_remove_the_one_that_has_it_unless_forced() {
    let [mut a, mut b] = cluster();
    DeviceSigner::first(&a, "admin", PASSWORD);
    a.kill();
    b.kill();
    std::fs::remove_dir_all(b.data.join("directory")).unwrap();
    b.start();
    b.cli(&["node", "remove", "a"]).fails(6, "majority");
}

#[test]
fn a_lone_node_does_not_leave_its_workspaces_behind_unless_forced() {
    let (mut lone, other) =
        (Node::new("a").without_volume().started(), Node::new("b").without_volume().started());
    DeviceSigner::first(&lone, "admin", PASSWORD);
    lone.cli(&["join", &other.token()]).fails(4, "workspaces");
    lone.cli(&["leave"]).fails(4, "workspaces");
    lone.stop();
    lone.args.push(format!("--join={}", other.token()));
    lone.refusal().fails(4, "workspaces");
    lone.args.pop();
    lone.start();
    assert!(lone.status().cluster.is_some());
    lone.cli(&["leave", "--force"]).ok();
    let refused = refusal(Request::new(lone.port(), "GET", "/v2/cluster/info").send());
    assert!(refused.message.contains("in no cluster"), "{refused}");
}
