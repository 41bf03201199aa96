//! What happens on a volume's disk behind Covey's back.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;

use crate::harness::{Node, cluster, noise, set_date, tree, until, until_online, until_safe, write};

fn rescan(node: &Node) -> serde_json::Value {
    node.cli(&["--json", "volume", "rescan"]).objects().remove(0)
}

/// A file that was copied again has another number.
fn inodes(folder: impl AsRef<Path>) -> BTreeMap<String, u64> {
    let inode = |name: String| Some((name.clone(), folder.as_ref().join(name).metadata().ok()?.ino()));
    tree(&folder).into_keys().filter_map(inode).collect()
}

fn names(node: &Node) -> Vec<String> {
    let listing = node.cli(&["--json", "ls", "/"]).objects();
    listing.iter().map(|entry| entry["path"].as_str().unwrap().to_owned()).collect()
}

fn has_history(node: &Node) -> bool {
    !tree(node.volume().join(".covey/history")).is_empty()
}

/// Two nodes whose volumes both hold `count` files below `photos` before they first start. Many of the
/// files are alike.
fn mirrors(count: usize) -> [Node; 2] {
    let [a, b] = [Node::new("a"), Node::new("b")];
    for node in [&a, &b] {
        for number in 0..count {
            let file = node.volume().join(format!("photos/{}/{number}.jpg", number % 20));
            write(&file, if number % 10 == 0 { Vec::new() } else { noise(number as u64, 100) });
            set_date(&file, 1_000_000_000);
        }
        fs::create_dir(node.volume().join("photos/empty")).unwrap();
    }
    let before = [&a, &b].map(|node| inodes(node.volume()));
    let a = a.started();
    let b = b.join(&a);
    until_online(&[&a, &b]);
    for node in [&a, &b] {
        rescan(node);
    }
    until_safe(&[&a, &b]);
    assert!([&a, &b].map(|node| inodes(node.volume())) == before, "a file was copied or moved");
    assert!(
        [&a, &b].iter().all(|node| tree(node.volume().join(".covey/staging")).is_empty()),
        "a file was fetched"
    );
    [a, b]
}

#[test]
fn an_edit_or_rename_on_disk_spreads_and_a_removal_is_repaired() {
    let [a, b] = cluster();
    for path in ["/edited", "/renamed", "/removed"] {
        a.put(path, path);
    }
    until("b has everything", || tree(b.volume()).len() == 3);
    let inode = a.volume().join("renamed").metadata().unwrap().ino();

    write(b.volume().join("edited"), "by hand");
    fs::rename(b.volume().join("renamed"), b.volume().join("elsewhere")).unwrap();
    fs::remove_file(b.volume().join("removed")).unwrap();
    rescan(&b);

    until("the disks agree", || tree(a.volume()) == tree(b.volume()));
    assert_eq!(tree(a.volume()).into_keys().collect::<Vec<_>>(), ["edited", "elsewhere", "removed"]);
    assert_eq!(a.get("/edited").unwrap(), b"by hand");
    assert_eq!(
        a.volume().join("elsewhere").metadata().unwrap().ino(),
        inode,
        "the file was copied, not renamed"
    );
}

#[test]
fn an_unscanned_edit_survives_an_overwrite_and_a_delete() {
    let [a, mut b] = cluster();
    a.put("/overwritten", "old");
    a.put("/deleted", "old too");
    until("b has both", || tree(b.volume()).len() == 2);
    b.stop();
    write(b.volume().join("overwritten"), "by hand");
    write(b.volume().join("deleted"), "by hand too");
    a.put("/overwritten", "through the drive");
    a.dav("DELETE", "/deleted").send().ok();
    b.start();

    until("both disks have all three", || {
        tree(a.volume()).len() == 3 && tree(a.volume()) == tree(b.volume())
    });
    let mut texts: Vec<_> =
        tree(a.volume()).keys().map(|path| fs::read_to_string(a.volume().join(path)).unwrap()).collect();
    texts.sort();
    assert_eq!(texts, ["by hand", "by hand too", "through the drive"]);
}

#[test]
fn a_volume_swapped_for_an_empty_folder_is_missing_and_left_alone() {
    let [a, mut b] = cluster();
    a.put("/photo", "precious");
    until("b has it", || b.volume().join("photo").exists());
    let inode = b.volume().join("photo").metadata().unwrap().ino();
    fs::rename(b.volume(), b.path("unmounted")).unwrap();
    fs::create_dir(b.volume()).unwrap();

    b.restart();
    until("a hears of it", || a.status().volumes.iter().any(|volume| volume.missing));
    b.put("/new", "goes to a");
    assert_eq!(b.get("/photo").unwrap(), b"precious");
    assert_eq!(fs::read_dir(b.volume()).unwrap().count(), 0);

    fs::rename(b.path("unmounted"), b.volume()).unwrap();
    until("the disks agree", || tree(b.volume()).len() == 2 && tree(a.volume()) == tree(b.volume()));
    assert_eq!(b.volume().join("photo").metadata().unwrap().ino(), inode);
}

#[test]
fn a_lost_index_is_refilled_and_revives_nothing() {
    let [a, mut b] = cluster();
    for path in ["/kept", "/deleted", "/old name"] {
        a.put(path, path);
    }
    until("b has everything", || tree(b.volume()).len() == 3);
    b.stop();
    fs::remove_dir_all(b.data.join("index")).unwrap();
    a.dav("DELETE", "/deleted").send().ok();
    a.dav("MOVE", "/old name").header("Destination", "/webdav/cluster/new").send().ok();
    b.start();
    rescan(&b);

    until("the disks agree", || tree(a.volume()) == tree(b.volume()));
    until_safe(&[&a, &b]);
    assert_eq!(tree(b.volume()).into_keys().collect::<Vec<_>>(), ["kept", "new"]);
}

#[test]
fn names_keep_their_spelling_on_disk_and_twins_are_both_kept() {
    let mut node = Node::new("a");
    let volume = node.volume();
    write(volume.join("e\u{301}te\u{301}/photo.jpg"), "from a Mac");
    write(volume.join("\u{e9}.jpg"), "composed");
    write(volume.join("e\u{301}.jpg"), "decomposed");
    write(volume.join(std::ffi::OsStr::from_bytes(b"latin\xe9")), "not UTF-8");
    let before = tree(&volume);
    node.start();

    assert!(rescan(&node)["warnings"][0].as_str().unwrap().contains("two spellings of one name"));
    assert_eq!(tree(&volume), before);
    assert_eq!(node.get("/\u{e9}t\u{e9}/photo.jpg").unwrap(), b"from a Mac");
    assert_eq!(node.get("/e\u{301}.jpg").unwrap(), b"composed");
    assert_eq!(node.get("/latin\u{fffd}").unwrap(), b"not UTF-8");
    let listing = node.cli(&["--json", "ls", "/"]).objects();
    let twin =
        listing.iter().filter_map(|entry| entry["path"].as_str()).find(|path| path.contains("(spelling "));
    assert_eq!(node.get(twin.unwrap()).unwrap(), b"decomposed");

    node.put("/\u{e9}t\u{e9}/second.jpg", "beside it");
    assert!(volume.join("e\u{301}te\u{301}/second.jpg").exists() && !volume.join("\u{e9}t\u{e9}").exists());
}

#[test]
fn a_link_out_of_a_volume_is_neither_read_nor_written_through() {
    let mut node = Node::new("a");
    write(node.path("outside/secret"), "not for the drive");
    fs::create_dir(node.volume()).unwrap();
    symlink(node.path("outside"), node.volume().join("door")).unwrap();
    symlink(node.path("outside/secret"), node.volume().join("hatch")).unwrap();
    node.start();

    assert!(rescan(&node)["warnings"][0].as_str().unwrap().contains("symbolic link"));
    for path in ["/door/secret", "/hatch"] {
        assert_eq!(node.dav("GET", path).send().status, 404);
    }
    for request in [
        node.dav("MKCOL", "/door"),
        node.dav("PUT", "/hatch").body("x"),
        node.dav("PUT", "/hatch").body(noise(1, 2 << 20)),
    ] {
        let refusal = request.send();
        assert!(refusal.status == 403 && refusal.text().contains("symbolic link"), "{}", refusal.text());
    }
    assert_eq!(node.status().index.map(|index| index.files + index.folders), Some(0));
    assert_eq!(fs::read(node.path("outside/secret")).unwrap(), b"not for the drive");
}

#[test]
fn lost_chunk_digests_are_computed_again() {
    let [node] = cluster();
    let bytes = noise(1, 3 << 20);
    node.put("/film", &bytes);
    fs::remove_dir_all(node.volume().join(".covey/digests")).unwrap();
    assert!(node.get("/film") == Some(bytes));
}

#[test]
fn changes_on_disk_appear_without_a_rescan() {
    let [a, b] = cluster();
    let (volume, is_on_b) =
        (a.volume(), |path, text: &str| b.get(path).is_some_and(|it| it == text.as_bytes()));
    rescan(&a);
    write(volume.join("new/deep/note"), "first");
    until("the new tree is on the drive", || is_on_b("/new/deep/note", "first"));
    write(volume.join("new/deep/note"), "second");
    until("the edit is", || is_on_b("/new/deep/note", "second"));

    until_safe(&[&a, &b]);
    fs::rename(volume.join("new"), volume.join("moved")).unwrap();
    until("the folder has only its new name", || names(&b) == ["/moved"]);
    write(volume.join("moved/deep/note"), "third");
    until("an edit in the renamed folder is seen", || is_on_b("/moved/deep/note", "third"));

    fs::create_dir(volume.join("untitled")).unwrap();
    until("an empty folder is seen", || names(&b) == ["/moved", "/untitled"]);
    fs::rename(volume.join("untitled"), volume.join("named")).unwrap();
    until("and so is its new name", || names(&b) == ["/moved", "/named"]);

    write(volume.join("draft"), "fourth");
    until("the draft is seen", || is_on_b("/draft", "fourth"));
    fs::rename(volume.join("draft"), volume.join("moved/deep/note")).unwrap();
    until("it has replaced the note", || is_on_b("/moved/deep/note", "fourth") && b.get("/draft").is_none());

    until_safe(&[&a, &b]);
    fs::remove_dir_all(volume.join("moved")).unwrap();
    until("a removal is repaired", || {
        fs::read(volume.join("moved/deep/note")).is_ok_and(|it| it == b"fourth")
    });
}

#[test]
fn a_preallocated_file_is_adopted_only_when_its_writer_is_done() {
    let [a, b] = cluster();
    let bytes = noise(1, 4 << 20);
    rescan(&a);
    let file = fs::File::create(a.volume().join("download")).unwrap();
    file.set_len(bytes.len() as u64).unwrap();
    for (number, part) in bytes.chunks(1 << 20).enumerate() {
        file.write_all_at(part, (number << 20) as u64).unwrap();
        // A later file that has been adopted shows that this one has had its chance.
        write(a.volume().join(number.to_string()), "later");
        until("the later file is adopted", || a.get(&format!("/{number}")).is_some());
        rescan(&a);
        assert_eq!(a.dav("HEAD", "/download").send().status, 404);
    }
    drop(file);

    until("b has the final bytes", || fs::read(b.volume().join("download")).is_ok_and(|it| it == bytes));
    assert!(!has_history(&a) && !has_history(&b));
}

#[test]
fn an_edit_in_place_is_not_repaired_away_by_a_read_that_meets_it() {
    let [a, b] = cluster();
    let (old, new) = (noise(1, 2 << 20), noise(2, 2 << 20));
    a.put("/film", &old);
    until("b has it", || b.volume().join("film").exists());
    rescan(&a);
    let file = fs::File::options().write(true).open(a.volume().join("film")).unwrap();
    file.write_all_at(&new[..1 << 20], 0).unwrap();
    assert!(a.get("/film") == Some(old));
    rescan(&a);
    file.write_all_at(&new[1 << 20..], 1 << 20).unwrap();
    drop(file);

    until("b has the edit", || fs::read(b.volume().join("film")).is_ok_and(|it| it == new));
    assert!(fs::read(a.volume().join("film")).unwrap() == new);
    assert_eq!(tree(b.volume().join(".covey/history")).len(), 1, "only the old version is in history");
}

#[test]
fn mirrors_join_without_copying() {
    let [a, b] = mirrors(300);
    assert_eq!(a.status().index.map(|index| index.files), Some(300));
    assert!(!has_history(&a) && !has_history(&b));
}

#[test]
fn renaming_a_big_folder_moves_no_bytes_and_keeps_every_copy() {
    let [mut a, mut b] = mirrors(10_000);
    a.cli(&["policy", "set", "/photos", "--copies", "2"]).ok();
    let before = [&a, &b].map(|node| inodes(node.volume().join("photos")));
    let copies = |node: &Node, folder: &str| {
        let since =
            |file| node.stat(&format!("/{folder}/{file}.jpg")).copies.into_iter().map(|copy| copy.updated);
        ["0/0", "1/1", "10/5010", "9/9989"].into_iter().flat_map(since).collect::<Vec<_>>()
    };
    let first_copies = copies(&a, "photos");
    let is_only = |node: &Node, folder: &str| {
        let on_disk = fs::read_dir(node.volume()).unwrap().map(|entry| entry.unwrap().file_name());
        on_disk.filter(|name| name != ".covey").eq([folder]) && names(node) == [format!("/{folder}")]
    };
    b.stop();

    a.dav("MOVE", "/photos").header("Destination", "/webdav/cluster/by-drive").send().ok();
    until("a's disk follows the drive", || is_only(&a, "by-drive"));
    fs::rename(a.volume().join("by-drive"), a.volume().join("by-hand")).unwrap();
    // A read that misses its file must not have it given up.
    a.get("/by-drive/9/9989.jpg");
    until("the drive follows a's disk", || is_only(&a, "by-hand"));
    b.start();
    until("b follows too", || is_only(&b, "by-hand"));

    a.stop();
    fs::rename(a.volume().join("by-hand"), a.volume().join("unwatched")).unwrap();
    a.start();
    until("a rescan finds the rename", || is_only(&a, "unwatched") && is_only(&b, "unwatched"));
    until_safe(&[&a, &b]);
    for (node, before) in [&a, &b].into_iter().zip(before) {
        let now = inodes(node.volume().join("unwatched"));
        let copied: Vec<_> = before
            .iter()
            .filter(|(name, inode)| now.get(*name) != Some(inode))
            .map(|(name, inode)| (name, inode, now.get(name)))
            .take(20)
            .collect();
        assert!(copied.is_empty() && now.len() == before.len(), "{} copied {copied:?}", node.name);
    }
    assert_eq!(copies(&b, "unwatched"), first_copies, "a copy was given up for a while");
    assert!(b.volume().join("unwatched/empty").is_dir());
    let policies = a.cli(&["policy", "list"]).ok();
    assert!(policies.contains("/unwatched") && !policies.contains("/by-"), "{policies}");
}

#[test]
fn a_volume_swapped_during_a_rescan_loses_nothing_and_is_watched_again() {
    let [a, b] = mirrors(1000);
    let (before, is_missing) =
        (inodes(b.volume()), || a.status().volumes.iter().any(|volume| volume.missing));
    std::thread::scope(|scope| {
        let rescans = scope.spawn(|| {
            until("a hears of it", || {
                let _may_fail = b.cli(&["volume", "rescan"]);
                is_missing()
            })
        });
        until("a rescan is under way", || {
            b.request("GET", "/api/v1/volumes").send().text().contains(r#""running":true"#)
        });
        fs::rename(b.volume(), b.path("unmounted")).unwrap();
        fs::create_dir(b.volume()).unwrap();
        rescans.join().unwrap();
    });
    assert_eq!(fs::read_dir(b.volume()).unwrap().count(), 0);
    assert_eq!(a.status().index.map(|index| index.files), Some(1000));

    fs::rename(b.path("unmounted"), b.volume()).unwrap();
    until("it is back", || !is_missing());
    until_safe(&[&a, &b]);
    assert!(inodes(b.volume()) == before, "a file was copied");
    for name in ["first", "second"] {
        write(b.volume().join("photos/1").join(name), name);
        until("a new file is seen", || a.volume().join("photos/1").join(name).exists());
    }

    fs::rename(b.volume(), b.path("unmounted")).unwrap();
    until("it is missed with nobody looking", is_missing);
}

#[test]
fn a_delete_holds_against_a_returning_node_after_the_trash_is_gone() {
    for loses_index in [false, true] {
        let [a, mut b] = cluster();
        a.dav("MKCOL", "/old").send().ok();
        a.put("/old/kept", "kept");
        a.put("/deleted", "deleted");
        until("b has both", || tree(b.volume()).len() == 2);
        b.stop();
        a.dav("DELETE", "/deleted").send().ok();
        a.dav("MOVE", "/old").header("Destination", "/webdav/cluster/new").send().ok();
        a.cli(&["trash", "empty", "--all"]).ok();
        if loses_index {
            fs::remove_dir_all(b.data.join("index")).unwrap();
        }
        b.start();
        rescan(&b);

        until("b's disk follows", || {
            tree(b.volume()).into_keys().eq(["new/kept"]) && !b.volume().join("old").exists()
        });
        rescan(&b);
        until_safe(&[&a, &b]);
        assert_eq!(names(&a), ["/new"]);
    }
}

fn cut_index(node: &Node) {
    let index = fs::File::options().write(true).open(node.data.join("index/cluster.db")).unwrap();
    index.set_len(index.metadata().unwrap().len() / 2).unwrap();
}

#[test]
fn an_index_that_is_cut_short_is_set_aside_and_refilled_from_a_peer() {
    let [a, mut b] = mirrors(300);
    b.restart();
    b.put("/last", "acknowledged");
    until_safe(&[&a, &b]);
    b.kill();
    cut_index(&b);
    a.dav("DELETE", "/photos/1").send().ok();
    b.start();

    until("the disks agree", || tree(a.volume()) == tree(b.volume()));
    rescan(&b);
    until_safe(&[&a, &b]);
    assert_eq!(b.status().index.map(|index| index.files), Some(286));
    assert_eq!(b.get("/last").unwrap(), b"acknowledged");
    assert!(b.data.join("index/cluster.db.damaged").exists());
}

#[test]
fn a_lone_node_rebuilds_a_damaged_index_from_its_volume() {
    let [mut node] = cluster();
    node.dav("MKCOL", "/folder").send().ok();
    node.put("/folder/kept", "kept");
    node.put("/deleted", "deleted");
    node.dav("DELETE", "/deleted").send().ok();
    until("the disk follows", || tree(node.volume()).len() == 1);
    let before = tree(node.volume());
    node.stop();
    cut_index(&node);
    node.start();

    until("the file is back on the drive", || node.get("/folder/kept").is_some_and(|it| it == b"kept"));
    assert_eq!((names(&node), tree(node.volume())), (vec!["/folder".to_owned()], before));
    assert!(node.end(rustix::process::Signal::TERM).stderr.contains("was set aside"));
}

#[test]
fn a_policy_follows_a_rename_on_disk_though_new_files_are_found_first() {
    let [mut node] = cluster();
    node.cli(&["mkdir", "/photos"]).ok();
    node.put("/photos/old.jpg", "old");
    node.cli(&["policy", "set", "/photos", "--copies=3"]).ok();
    node.cli(&["mkdir", "/pictures"]).ok();
    node.put("/pictures/new.jpg", "new");
    node.stop();
    fs::rename(node.volume().join("photos/old.jpg"), node.volume().join("pictures/old.jpg")).unwrap();
    fs::remove_dir(node.volume().join("photos")).unwrap();
    node.start();
    rescan(&node);
    assert_eq!(node.stat("/pictures/old.jpg").policy.unwrap().copies, 3);
}
