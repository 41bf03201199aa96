"""Power cuts under load. Unlike a kill, they take with them whatever was not synced."""

import os
from collections.abc import Sequence

from ..disks import Ext4
from ..expect import eventually, expect, expect_equal, expect_tree
from ..lab import Lab
from ..load import ALL_KINDS, WRITES, Load
from ..node import Node
from ..system import run

ROUNDS = 12


def cut_power(nodes: Sequence[Node], disks: Sequence[Ext4]) -> None:
    # The signal goes first so that no node lives to see a disk fail, but nothing waits for it.
    for node in nodes:
        node.process.kill()
    for disk in disks:
        disk.cut_power()
    for node in nodes:
        node.process.wait()
    for disk in disks:
        disk.restore_power()


def machine(lab: Lab, name: str, *, gateway: bool = False) -> tuple[Node, list[Ext4]]:
    """A node whose index and volume are on separate disks, so that syncing one does nothing for the other."""
    disks = [Ext4(lab.folder / f"disk-{name}{number}") for number in range(1 if gateway else 2)]
    return lab.node(name, data_on=disks[0].folder, volume_on=disks[-1].folder, gateway=gateway), disks


def check_recovery(lab: Lab, load: Load, nodes: Sequence[Node]) -> None:
    """Checks the drive as it comes back, and again after a rescan has had its chance to revive files."""
    lab.converge()
    for node in nodes:
        load.check(f"the listing on {node.name} after the cut", node.drive.listing())
    for node in nodes:
        node.drive.rescan()

    def check_volumes() -> None:
        for node in nodes:
            if node.volume:
                expect_tree(f"the volume of {node.name}", node.plain_files(), nodes[0].drive.listing())

    eventually(check_volumes)
    tree = nodes[0].drive.listing()
    load.carry_on_from(tree)
    lab.expect_everywhere(tree)


def check_history(load: Load, nodes: Sequence[Node]) -> None:
    kept = {sha256 for node in nodes for sha256 in node.plain_files(and_own=True).values()}
    expect_equal("acknowledged versions that are on no volume", load.contents() - kept, set())


def cut_in_turn(lab: Lab, nodes: Sequence[Node], turns: Sequence[tuple[list[Node], list[Ext4]]]) -> None:
    """Loads the first node, and in each round cuts the power of the next of `turns`."""
    load, in_doubt = Load(ALL_KINDS), 0
    for number in range(ROUNDS):
        victims, disks = turns[number % len(turns)]
        with load.midway(nodes[0].drive):
            cut_power(victims, disks)
        in_doubt += load.in_doubt()
        for node in victims:
            node.start()
        check_recovery(lab, load, nodes)
    eventually(lambda: check_history(load, nodes))
    expect(in_doubt, "no cut met a change on its way")
    print(f"{ROUNDS} cuts, {load.acknowledged()} changes acknowledged, {in_doubt} cut short")


def control(lab: Lab) -> None:
    """A power cut, as made here, keeps a synced file and drops an unsynced one."""
    disk = Ext4(lab.folder / "disk")
    (disk.folder / "synced").write_text("old")
    run("sync", disk.folder / "synced", disk.folder)
    (disk.folder / "unsynced").write_text("new")
    (disk.folder / "synced").rename(disk.folder / "renamed")
    with (disk.folder / "renamed").open("r+") as file:
        file.write("new")
    cut_power([], [disk])
    expect_equal("files", sorted(os.listdir(disk.folder)), ["lost+found", "synced"])
    expect_equal("content", (disk.folder / "synced").read_text(), "old")


def one_disk(lab: Lab) -> None:
    """No acknowledged change is lost, no file is torn and none revives, with index and volume on one disk."""
    disk = Ext4(lab.folder / "disk")
    node = lab.node("a", data_on=disk.folder, volume_on=disk.folder)
    cut_in_turn(lab, [node], [([node], [disk])])


def two_disks(lab: Lab) -> None:
    """The same with the index on one disk and the volume on another."""
    node, disks = machine(lab, "a")
    cut_in_turn(lab, [node], [([node], disks)])


def through_gateway(lab: Lab) -> None:
    """The same through a node without a volume, when it, the holder or both lose power."""
    holder, holder_disks = machine(lab, "holder")
    gateway, gateway_disks = machine(lab, "gateway", gateway=True)
    both = ([gateway, holder], gateway_disks + holder_disks)
    cut_in_turn(lab, [gateway, holder], [([holder], holder_disks), both, ([gateway], gateway_disks)])


def two_write_copies(lab: Lab) -> None:
    """With write_copies = 2 and both nodes cut, the one that did not take the writes has them all."""
    (a, a_disks), (b, b_disks) = machine(lab, "a"), machine(lab, "b")
    a.command("policy", "set", "/", "--copies=2", "--write-copies=2")
    lab.converge()
    load = Load(WRITES)
    for writer, survivor in [(a, b), (b, a)] * (ROUNDS // 2):
        with load.midway(writer.drive):
            cut_power([a, b], a_disks + b_disks)
        survivor.start()
        load.check(f"the drive through {survivor.name} alone", survivor.drive.tree())
        writer.start()
        check_recovery(lab, load, [a, b])
    eventually(lambda: check_history(load, [a, b]))
    print(f"{ROUNDS} cuts, {load.acknowledged()} writes acknowledged")
