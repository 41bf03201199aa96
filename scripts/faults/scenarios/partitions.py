"""Links that drop every packet without a word, and later work again."""

import os
import time

from ..expect import Tree, digest, eventually, expect, expect_equal, expect_tree, tree_of
from ..lab import Lab
from ..node import Node

TAKEOVER_SECONDS = 45


def shared_start(lab: Lab, files: dict[str, bytes]) -> tuple[Node, Node]:
    a, b = lab.node("a"), lab.node("b")
    for path, content in files.items():
        a.drive.put(path, content)
    lab.expect_mirrored(tree_of(files))
    lab.converge()
    return a, b


def healed(lab: Lab, a: Node, b: Node) -> tuple[Tree, str]:
    """Waits for both nodes to show one conflict copy. Returns the other files, and that copy's digest."""
    lab.converge()
    tree = a.drive.listing()
    lab.expect_everywhere(tree)
    lab.expect_mirrored(tree)
    copies = [path for path in tree if " (conflict " in path]
    expect(len(copies) == 1, f"expected one conflict copy among {list(tree)}")
    for node in (a, b):
        expect_equal(f"conflicts that {node.name} reports", node.drive.status()["index"]["conflicts"], 1)
    copy = tree.pop(copies[0])
    return tree, copy


def edits(lab: Lab) -> None:
    """Edits of one file on both sides both survive, and an edit beats a delete."""
    a, b = shared_start(lab, {"/both.txt": b"1", "/kept-by-a": b"2", "/kept-by-b": b"3", "/deleted": b"4"})
    with lab.network.isolated(b.host):
        a.drive.put("/both.txt", b"from a")
        b.drive.put("/both.txt", b"from b")
        a.drive.put("/kept-by-a", b"edited on a")
        b.drive.remove("/kept-by-a")
        a.drive.remove("/kept-by-b")
        b.drive.put("/kept-by-b", b"edited on b")
        b.drive.remove("/deleted")
        expect_equal("a's side of the split", a.drive.digest("/both.txt"), digest(b"from a"))
        expect_equal("b's side of the split", b.drive.digest("/both.txt"), digest(b"from b"))
    tree, loser = healed(lab, a, b)
    expect_equal("the two versions", {tree.pop("/both.txt"), loser}, {digest(b"from a"), digest(b"from b")})
    expect_tree("the rest", tree, tree_of({"/kept-by-a": b"edited on a", "/kept-by-b": b"edited on b"}))


def file_and_folder(lab: Lab) -> None:
    """A name that became a file on one side and a folder on the other heals with both readable."""
    a, b = shared_start(lab, {})
    children = {"/x/one": b"child", "/x/below/two": b"grandchild"}
    with lab.network.isolated(b.host):
        a.drive.put("/x", b"a file")
        for path, content in children.items():
            b.drive.put(path, content)
    tree, loser = healed(lab, a, b)
    expect_tree("the folder", tree, tree_of(children))
    expect_equal("the file", loser, digest(b"a file"))


def silent_holder(lab: Lab) -> None:
    """At default timing, reads and writes go on while either holder is silent but still counts as online."""
    a, b = lab.node("a", timing={}), lab.node("b", timing={})
    gateway = lab.node("gateway", gateway=True, timing={})
    files = {f"/before/{number}": os.urandom(number * 300_000) for number in range(8)}
    for path, content in files.items():
        gateway.drive.put(path, content)
    for silent in (a, b):
        lab.expect_mirrored(tree_of(files))
        lab.expect_everywhere(tree_of(files))
        with lab.network.isolated(silent.host):
            began = time.monotonic()
            # Whichever comes first finds the holder gone, and spares the other that.
            if silent is a:
                expect_tree("the drive", gateway.drive.tree(), tree_of(files))
            for number in range(8):
                path = f"/without-{silent.name}/{number}"
                files[path] = os.urandom(number * 300_000)
                gateway.drive.put(path, files[path])
            expect_tree("the drive", gateway.drive.tree(), tree_of(files))
            print(f"without {silent.name}, the reads and writes took {time.monotonic() - began:.1f} s")
    lab.expect_mirrored(tree_of(files))
    lab.expect_everywhere(tree_of(files))


def one_leader(a: Node, b: Node) -> Node:
    leaders = {a.drive.leader(), b.drive.leader()}
    expect(leaders in ({a.name}, {b.name}), f"the leaders are {leaders}")
    return a if leaders == {a.name} else b


def split_and_meet(lab: Lab, leader: Node, heir: Node) -> Node:
    """Returns the node that leads afterwards."""
    with lab.network.isolated(leader.host):
        began = time.monotonic()
        eventually(lambda: expect_equal(f"the leader on {heir.name}", heir.drive.leader(), heir.name))
        seconds = time.monotonic() - began
        expect(seconds <= TAKEOVER_SECONDS, f"{heir.name} took over only after {seconds:.0f} s")
        expect_equal(f"the leader on {leader.name}", leader.drive.leader(), leader.name)
    began = time.monotonic()
    survivor = eventually(lambda: one_leader(leader, heir))
    print(
        f"{heir.name} took over in {seconds:.0f} s; one leader {time.monotonic() - began:.0f} s after healing"
    )
    return survivor


def leaders(lab: Lab) -> None:
    """At default timing either of two nodes takes over within 45 s, and two leaders become one."""
    a, b = lab.node("a", timing={}), lab.node("b", timing={})
    first = eventually(lambda: one_leader(a, b))
    second = b if first is a else a
    expect_equal("the leader after healing", split_and_meet(lab, first, second).name, second.name)
    split_and_meet(lab, second, first)
