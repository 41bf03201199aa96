//! Starting nodes, talking to them, and waiting for things to come true.
//!
//! ```text
//! let [mut a, b, c] = cluster();                     // three nodes, each with a volume
//! let gateway = Node::new("d").without_volume().join(&a);
//! a.put("/note.txt", "hello");                       // WebDAV
//! until_safe(&[&a, &b, &c]);                         // equal digests, no file short of copies
//! a.kill();
//! assert_eq!(gateway.cli(&["cat", "/note.txt"]).ok(), "hello");
//! ```
//!
//! A node ends with its value, and prints its log if the test is failing.

mod account;
mod command;
mod device;
mod files;
mod http;
mod jobs;
mod node;
mod relay;

use std::time::{Duration, Instant};

pub(crate) use self::account::Account;
pub(crate) use self::command::{Outcome, Running, covey, run};
pub(crate) use self::device::Device;
pub(crate) use self::files::{noise, set_date, tree, write};
pub(crate) use self::http::{Request, Response};
pub(crate) use self::jobs::{AWAIT_FILE, STEADY, example, output};
pub(crate) use self::node::{Node, PASSWORD};
pub(crate) use self::relay::Relay;

/// Only a failing test waits this long, so it can afford to allow for a very busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `probe` gives a value. `what` completes "timed out waiting until …".
#[track_caller]
pub(crate) fn until_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)),
        );
    }
}

/// Polls until `holds` does.
#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_some(what, || holds().then_some(()));
}

/// Nodes called `a`, `b`, … with a volume each, which all see each other.
pub(crate) fn cluster<const N: usize>() -> [Node; N] {
    pool(|node| node)
}

/// The same, with `prepare` run on each node before it starts.
pub(crate) fn pool<const N: usize>(prepare: impl Fn(Node) -> Node) -> [Node; N] {
    let mut nodes: [Node; N] =
        std::array::from_fn(|number| prepare(Node::new(&char::from(b'a' + number as u8).to_string())));
    let (founder, others) = nodes.split_first_mut().unwrap();
    founder.start();
    for node in others {
        node.args.push(format!("--join={}", founder.token()));
        node.start();
    }
    until_online(&nodes.each_ref());
    nodes
}

/// Waits until each of the nodes has heard from all the others.
#[track_caller]
pub(crate) fn until_online(nodes: &[&Node]) {
    until("the nodes see each other", || nodes.iter().all(|node| nodes.iter().all(|other| node.sees(other))));
}

/// Waits until the nodes hold the same index and no file is short of copies.
#[track_caller]
pub(crate) fn until_safe(nodes: &[&Node]) {
    until("the digests agree and every file has its copies", || {
        let indexes: Vec<_> = nodes.iter().map(|node| node.status().index).collect();
        let Some(first) = &indexes[0] else { return false };
        indexes.iter().all(|index| {
            index.as_ref().is_some_and(|index| index.digest == first.digest && index.short_files == 0)
        })
    });
}
