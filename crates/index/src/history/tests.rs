use std::path::Path;
use std::time::Duration;

use covey_model::{Content, VolumeId};

use super::*;
use crate::{CopyState, Replace, Store};

const DAY: Duration = Duration::from_secs(86_400);
const TODAY: i64 = 1_800_000_000;

/// An index, and the wall clock that it goes by in Unix seconds.
struct Node(Store, i64);

fn path(text: &str) -> DrivePath {
    text.parse().unwrap()
}

fn volume(number: u8) -> VolumeId {
    VolumeId::from_bytes([number; 16])
}

fn paths(formers: Vec<Former>) -> Vec<String> {
    formers.iter().map(|former| former.path.to_string()).collect()
}

impl Node {
    fn new(seed: u8, clock: i64) -> Self {
        Self(Store::open(Path::new(":memory:"), &[], [seed; 32]).unwrap(), clock)
    }

    fn change<T>(&mut self, change: impl FnOnce(&mut Txn<'_>) -> Result<T, IndexError>) -> T {
        self.1 += 1;
        let value = self.0.change(Time::from_seconds(self.1), change).unwrap();
        self.0.commit().unwrap();
        value
    }

    /// A path that ends in a slash is a folder.
    fn put(&mut self, at: &str) {
        self.change(|txn| {
            let body = (!at.ends_with('/')).then(|| Body { content: Content::of(b"x"), born: txn.tick() });
            let version = Version::new(txn.new_id(), body, txn.now());
            txn.put(txn.slot(&path(at))?, &version, Replace::Shown)
        });
    }

    fn put_and_delete(&mut self, at: &str) {
        self.put(at);
        self.change(|txn| txn.remove(&path(at), Fate::Deleted));
    }

    fn hear(&mut self, other: &Self) {
        let changes = other.0.view().changes_for(&self.0.view().positions().unwrap()).unwrap().unwrap();
        self.change(|txn| txn.apply(&changes));
    }

    /// The nightly work, with 30 days' retention. Volumes 1 to 3 are on record.
    fn night(&mut self, elapsed: Duration) -> u32 {
        let on_record = [1, 2, 3].map(volume);
        self.change(|txn| {
            txn.age_history(elapsed).and_then(|_| txn.expire_history(30 * DAY, 100, &on_record))
        })
    }

    fn trash(&self, folder: &str) -> Vec<String> {
        paths(self.0.view().trash(&path(folder), None, 100).unwrap())
    }
}

#[test]
fn no_clock_makes_history_expire_early() {
    let clocks = [0, TODAY - 14 * 86_400, TODAY, TODAY + 365 * 86_400];
    for (writer_clock, leader_clock) in clocks.into_iter().flat_map(|one| clocks.map(|other| (one, other))) {
        let (mut writer, mut leader) = (Node::new(1, writer_clock), Node::new(2, TODAY));
        leader.put_and_delete("/earlier");
        assert_eq!((0..40).map(|_| leader.night(DAY)).sum::<u32>(), 1);
        writer.put_and_delete("/a");
        leader.hear(&writer);
        leader.1 = leader_clock;
        // The first night's time passed before the row came.
        assert_eq!((0..30).map(|_| leader.night(DAY)).sum::<u32>(), 0);
        assert_eq!(leader.night(DAY), 1);
        writer.hear(&leader);
        assert!(writer.trash("/").is_empty());
        assert!(writer.0.view().find_past(&path("/a"), |past| !past.kept).unwrap().is_some());
        assert_eq!(writer.0.head().digest, leader.0.head().digest);
    }
}

#[test]
fn a_version_stays_until_the_next_has_its_copies() {
    let mut node = Node::new(1, TODAY);
    let hold = |node: &mut Node, volume| {
        node.change(|txn| {
            let body = txn.slot(&path("/a"))?.body().unwrap();
            txn.set_copy(&body, VolumeId::from_bytes([volume; 16]), CopyState::Held)
        });
    };
    let kept_after_a_month = |node: &mut Node| {
        (0..32).for_each(|_| _ = node.night(DAY));
        node.0.view().kept_within(&path("/a"), None, 10).unwrap().len()
    };
    node.put("/a");
    (1..=3).for_each(|volume| hold(&mut node, volume));
    node.put("/a");
    hold(&mut node, 1);
    assert_eq!(kept_after_a_month(&mut node), 1);
    hold(&mut node, 9);
    assert_eq!(kept_after_a_month(&mut node), 1, "a volume that was removed holds nothing");
    hold(&mut node, 2);
    assert_eq!(kept_after_a_month(&mut node), 0);
}

#[test]
fn expired_bytes_stay_while_their_twin_is_only_on_a_dead_disk() {
    let mut node = Node::new(1, TODAY);
    let [expired, live] = [("/expired", 1), ("/live", 2)].map(|(at, number)| {
        node.put(at);
        let body = node.0.view().slot(&path(at)).unwrap().body().unwrap();
        node.change(|txn| txn.set_copy(&body, volume(number), CopyState::Held));
        body
    });
    node.change(|txn| txn.remove(&path("/expired"), Fate::Deleted));
    assert_eq!((0..32).map(|_| node.night(DAY)).sum::<u32>(), 1);
    let may_go = |node: &Node, present: &[VolumeId]| {
        node.0.view().expired_body(expired.content.sha256, expired.born, present).unwrap().is_some()
    };
    assert!(may_go(&node, &[1, 2].map(volume)) && !may_go(&node, &[volume(1)]));
    node.change(|txn| txn.set_copy(&live, volume(1), CopyState::Held));
    assert!(may_go(&node, &[volume(1)]));
}

#[test]
fn a_jump_of_the_monotonic_clock_counts_for_little() {
    let mut node = Node::new(1, TODAY);
    node.put_and_delete("/a");
    assert_eq!([node.night(DAY), node.night(365 * DAY), node.night(Duration::MAX)], [0; 3]);
}

#[test]
fn a_deleted_folder_is_one_item_on_any_page() {
    let mut node = Node::new(1, TODAY);
    for at in ["/a/x", "/a/sub/y", "/a/sub/", "/a/", "/a b", "/a0", "/live/z", "/again/"] {
        node.put_and_delete(at);
    }
    node.put("/live/");
    node.put("/again/");
    assert_eq!(node.trash("/"), ["/a", "/a b", "/a0", "/live/z"]);
    assert_eq!(node.trash("/a"), ["/a/sub", "/a/x"]);
    let next = |after: &DrivePath| node.0.view().trash(&DrivePath::root(), Some(after), 1).unwrap().pop();
    let singly = std::iter::successors(next(&DrivePath::root()), |last| next(&last.path));
    assert_eq!(paths(singly.collect()), node.trash("/"));
    let within = node.0.view().kept_within(&path("/a"), None, 100).unwrap();
    assert_eq!(
        paths(node.0.view().kept_within(&path("/a"), within.first(), 2).unwrap()),
        ["/a/sub", "/a/sub/y"]
    );
}

#[test]
fn a_new_date_does_not_make_a_file_new() {
    let mut node = Node::new(1, TODAY);
    node.put("/a");
    let written = Time::from_seconds(node.1);
    node.change(|txn| {
        let slot = txn.slot(&path("/a"))?;
        let dated = Version { modified: Time::default(), ..slot.file().unwrap().clone() };
        txn.put(slot, &dated, Replace::Shown)
    });
    node.change(|txn| txn.remove(&path("/a"), Fate::Moved));
    let shown_at = |time| node.0.view().former(&path("/a"), Sought::ShownAt(time)).unwrap().is_some();
    assert_eq!(
        [Time::from_seconds(TODAY), written, Time::from_seconds(node.1)].map(shown_at),
        [false, true, false]
    );
}
