//! What happens on a volume's disk behind Covey's back.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::harness::{Node, cluster, noise, tree, until, until_safe, write};

fn rescan(node: &Node) -> serde_json::Value {
    node.cli(&["--json", "volume", "rescan"]).objects().remove(0)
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
