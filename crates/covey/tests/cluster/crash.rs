//! `kill -9` at any moment loses nothing that was acknowledged and shows nothing partial.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use covey_model::Digest;

use crate::harness::{Node, PASSWORD, Request, cluster, noise, tree, until, until_safe, write};

const WRITERS: u64 = 4;

/// One client with two paths of its own, which knows what they may hold: what the last acknowledged
/// request left, or what the request that was cut off would have left.
struct Client {
    paths: [String; 2],
    state: [Option<Digest>; 2],
    perhaps: Option<[Option<Digest>; 2]>,
    ever_sent: BTreeSet<Digest>,
    seed: u64,
}

impl Client {
    fn new(number: u64) -> Self {
        let paths = ["x", "y"].map(|name| format!("{name}{number}"));
        Self { paths, state: [None; 2], perhaps: None, ever_sent: BTreeSet::new(), seed: number << 32 }
    }

    /// Writes, deletes and renames until a request fails or it is told to stop.
    fn work(&mut self, port: u16, acknowledged: &AtomicUsize, stop: &AtomicBool) {
        while self.perhaps.is_none() && !stop.load(Relaxed) {
            self.seed += 1;
            let dice = noise(self.seed, 3);
            let (at, mut next) = (usize::from(dice[0] % 2), self.state);
            let url = |at: usize| format!("/webdav/cluster/{}", self.paths[at]);
            let request = |method| Request::new(port, method, &url(at)).login("admin", PASSWORD);
            let request = match (dice[1] % 5, next[at].take()) {
                (0, Some(_)) => request("DELETE"),
                (1, Some(moved)) => {
                    next[1 - at] = Some(moved);
                    request("MOVE").header("Destination", url(1 - at))
                }
                _ => {
                    let bytes = noise(self.seed, [9, 5_000, 70_000, 2_500_000][usize::from(dice[2] % 4)]);
                    next[at] = Some(Digest::of(&bytes));
                    self.ever_sent.insert(Digest::of(&bytes));
                    request("PUT").body(bytes)
                }
            };
            if request.try_send().is_ok_and(|answer| answer.status < 300) {
                self.state = next;
                acknowledged.fetch_add(1, Relaxed);
            } else {
                self.perhaps = Some(next);
            }
        }
    }

    fn check(&mut self, node: &Node) {
        let found = self.paths.each_ref().map(|path| {
            let answer = node.dav("GET", &format!("/{path}")).send();
            (answer.status != 404).then(|| Digest::of(&answer.ok().body))
        });
        let perhaps = self.perhaps.take();
        assert!(
            found == self.state || Some(found) == perhaps,
            "{found:?}, not {:?} or {perhaps:?}",
            self.state
        );
        self.state = found;
    }
}

/// Has the clients write through `nodes[door]`, and kills `nodes[victim]` in the thick of it.
fn kill_under_load(nodes: &mut [Node], door: usize, victim: usize, clients: &mut [Client], after: usize) {
    let (port, acknowledged, stop) = (nodes[door].port(), AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|threads| {
        for client in clients.iter_mut() {
            threads.spawn(|| client.work(port, &acknowledged, &stop));
        }
        until("the load is under way", || acknowledged.load(Relaxed) >= after);
        nodes[victim].kill();
        stop.store(true, Relaxed);
    });
    for (path, (digest, _)) in tree(nodes[victim].path("volume")) {
        assert!(clients.iter().any(|client| client.ever_sent.contains(&digest)), "{path} is partial");
    }
    nodes[victim].start();
}

/// Waits until every file, and nothing else, is on `copies` of the volumes.
fn until_on_disk(nodes: &[Node], clients: &[Client], copies: usize) {
    let files = clients.iter().flat_map(|client| client.paths.iter().zip(client.state));
    let expected: BTreeMap<_, _> =
        files.filter_map(|(path, digest)| Some(((path.clone(), digest?), copies))).collect();
    until("the volumes hold what was acknowledged", || {
        let mut found = BTreeMap::new();
        for (path, (digest, _)) in nodes.iter().flat_map(|node| tree(node.path("volume"))) {
            *found.entry((path, digest)).or_default() += 1;
        }
        found == expected
    });
}

#[test]
fn a_lone_node_keeps_every_acknowledged_change() {
    let mut nodes = cluster::<1>();
    let mut clients: Vec<_> = (0..WRITERS).map(Client::new).collect();
    for round in 0..20 {
        kill_under_load(&mut nodes, 0, 0, &mut clients, 1 + round * 7 % 23);
        clients.iter_mut().for_each(|client| client.check(&nodes[0]));
    }
    until_on_disk(&nodes, &clients, 1);
    nodes[0].cli(&["volume", "rescan"]).ok();
    clients.iter_mut().for_each(|client| client.check(&nodes[0]));
    let files = clients.iter().flat_map(|client| client.state).flatten().count();
    assert_eq!(
        nodes[0].status().index.unwrap().files,
        files as u64,
        "a crash made a conflict or revived a file"
    );
}

#[test]
fn a_cluster_keeps_every_acknowledged_change_whichever_node_dies() {
    let [a, b] = cluster();
    let gateway = Node::new("c").without_volume().join(&a);
    let mut nodes = [a, b, gateway];
    let mut clients: Vec<_> = (0..WRITERS).map(Client::new).collect();
    for round in 0..9 {
        let write_copies = format!("--write-copies={}", 1 + round % 2);
        nodes[round % 3].cli(&["policy", "set", "/", &write_copies]).ok();
        kill_under_load(&mut nodes, round % 3, round / 3, &mut clients, 5 + round * 7 % 23);
        until_safe(&nodes.each_ref());
        clients.iter_mut().for_each(|client| client.check(&nodes[(round + 1) % 3]));
    }
    until_on_disk(&nodes, &clients, 2);
}

#[test]
fn a_big_folder_is_renamed_whole_or_not_at_all() {
    const FILES: usize = 1500;
    let mut node = Node::new("a");
    (0..FILES).for_each(|number| {
        write(node.volume().join(format!("old/{}/{number}", number % 7)), number.to_string())
    });
    node.start();
    node.cli(&["volume", "rescan"]).ok();

    let _rename = node.dav("MOVE", "/old").header("Destination", "/webdav/cluster/new").open().unwrap();
    until("the rename has begun", || node.dav("PROPFIND", "/new").header("Depth", 0).send().status == 207);
    node.kill();
    node.start();

    assert_eq!(node.dav("PROPFIND", "/old").header("Depth", 0).send().status, 404);
    until("the files have moved on disk", || !node.volume().join("old").exists());
    assert_eq!(tree(node.volume().join("new")).len(), FILES);
    assert_eq!(node.status().index.unwrap().files, FILES as u64);
}
