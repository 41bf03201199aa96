"""A volume on exFAT, which is blind to case and cannot hold every name."""

import re
import shutil
from pathlib import PurePath

from ..disks import mount_exfat
from ..expect import Tree, eventually, expect, expect_equal, tree_of
from ..lab import Lab
from ..node import Node

# The FUSE driver lets some of these through, but Windows could not then open the files.
ILLEGAL_ON_WINDOWS = re.compile(r'[<>:"\\|?*\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I)


def expect_stored(lab: Lab, node: Node, tree: Tree) -> None:
    """Each file has a plain file of its own on the volume, under whatever name, and a rescan agrees."""

    def check_volume() -> None:
        expect_equal("contents of the volume", sorted(node.plain_files().values()), sorted(tree.values()))

    eventually(check_volume)
    node.drive.rescan()
    lab.expect_everywhere(tree)
    check_volume()


def case(lab: Lab) -> None:
    """Names that differ only in case stay apart through renames, overwrites and deletes."""
    node = lab.node("a", volume_on=mount_exfat(lab.folder / "disk"))
    paths = ["/abc", "/a.jpg", "/A.jpg", "/b.jpg", "/B.jpg", "/trip/x", "/Trip/x", "/album/y"]
    files = {path: f"first called {path}".encode() for path in paths}
    for path, content in files.items():
        node.drive.put(path, content)
    expect_stored(lab, node, tree_of(files))

    node.drive.move("/abc", "/Abc")
    files["/Abc"] = files.pop("/abc")
    node.drive.move("/album", "/Album")
    files["/Album/y"] = files.pop("/album/y")
    files["/A.jpg"] = b"overwritten"
    node.drive.put("/A.jpg", files["/A.jpg"])
    expect_stored(lab, node, tree_of(files))

    for path in ["/a.jpg", "/B.jpg", "/trip/x"]:
        node.drive.remove(path)
        del files[path]
    expect_stored(lab, node, tree_of(files))
    node.kill()
    node.start()
    expect_stored(lab, node, tree_of(files))


def windows(lab: Lab) -> None:
    """Names that Windows forbids get their second copy, under escapes that the volume alone can undo."""
    a = lab.node("a")
    b = lab.node("b", volume_on=mount_exfat(lab.folder / "disk"))
    paths = ["/con.trip.mp4", "/a:b.txt", "/a%3Ab.txt", "/end.", "/why?/<so> ", "/plain.txt"]
    files = {path: f"called {path}".encode() for path in paths}
    for path, content in files.items():
        a.drive.put(path, content)
    expect_stored(lab, b, tree_of(files))
    for path in paths:
        expect_equal(f"holders of {path}", a.drive.holders(path), ["a", "b"])
    names = {name for path in b.plain_files() for name in PurePath(path).parts}
    expect_equal("names that Windows refuses", list(filter(ILLEGAL_ON_WINDOWS.search, names)), [])

    a.kill()
    b.kill()
    shutil.rmtree(b.data / "index")
    b.start()
    b.command("node", "remove", "--force", a.name)
    eventually(lambda: expect_equal("the drive, rebuilt from exFAT", b.drive.tree(), tree_of(files)))


def too_long_to_escape(lab: Lab) -> None:
    """A name that outgrows the disk's limit when escaped still gets its copy, and the volume names it."""
    a = lab.node("a")
    b = lab.node("b", volume_on=mount_exfat(lab.folder / "disk"))
    path = "/" + ":" * 200
    a.drive.put(path, b"kept twice")
    eventually(lambda: expect_equal("holders", a.drive.holders(path), ["a", "b"]))
    eventually(lambda: expect(path in b.command("volume"), "`covey volume` does not name the file"))
    a.kill()
    expect_equal("the drive through b", b.drive.tree(), tree_of({path: b"kept twice"}))
    b.drive.move(path, "/short")
    eventually(lambda: expect_equal("b's volume", b.plain_files(), tree_of({"/short": b"kept twice"})))
