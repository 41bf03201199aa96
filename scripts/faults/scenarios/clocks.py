"""A node whose wall clock is wrong. Its monotonic clock and the dates on its disk stay true."""

import time
from pathlib import Path

from ..disks import MIB, mount_tmpfs
from ..expect import digest, eventually, expect, expect_equal, tree_of
from ..lab import QUICK, Lab
from ..node import Node
from ..system import find_libfaketime

DAY = 86_400
NIGHT_SECONDS = 0.5


class Clock:
    """The wall clock of whatever runs with its `environment`. It can be set while that runs."""

    def __init__(self, file: Path) -> None:
        # libfaketime leaves files there, named by pid.
        mount_tmpfs(Path("/dev/shm"), MIB)
        self._file = file
        self.environment = {
            "LD_PRELOAD": str(find_libfaketime()),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKE_UTIME": "0",
            "NO_FAKE_STAT": "1",
        }
        self.set_ahead(0)

    def set_ahead(self, seconds: int) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+}\n")
        draft.replace(self._file)


def expect_skew(observer: Node, other: Node, seconds: int) -> None:
    status = observer.drive.status()
    skew_ms = next(node["clock_skew_ms"] for node in status["nodes"] if node["name"] == other.name) or 0
    expect(
        abs(skew_ms / 1000 - seconds) < 30, f"{observer.name} sees a skew of {skew_ms} ms, not {seconds} s"
    )
    named = any("clock" in warning for warning in status["warnings"])
    expect_equal(f"whether {observer.name} names a skew in {status['warnings']}", named, seconds != 0)


def take_turns(lab: Lab, nodes: list[Node], when: str) -> None:
    """Each edit has seen the one before, so it must win, and without a conflict."""
    for turn, node in enumerate(nodes * 2):
        files = {"/diary": f"turn {turn}, by {node.name}, {when}".encode()}
        node.drive.put("/diary", files["/diary"])
        lab.expect_mirrored(tree_of(files))
        lab.expect_everywhere(tree_of(files))


def put_in_trash(node: Node, path: str) -> None:
    node.drive.put(path, path.encode())
    node.drive.remove(path)


def expect_leader(node: Node) -> None:
    expect_equal(f"the leader on {node.name}", node.drive.leader(), node.name)


def lead_for_some_nights(lab: Lab, node: Node, other: Node) -> None:
    """It is the leader that expires history."""
    other.kill()
    eventually(lambda: expect_leader(node))
    time.sleep(6 * NIGHT_SECONDS)
    other.start()
    lab.converge()


def expect_trash_lasts(node: Node, paths: list[str]) -> None:
    for path in paths:
        node.command("trash", "restore", path)
        expect_equal(f"{path}, restored", node.drive.digest(path), digest(path.encode()))
    # The nights were real: they do expire what is due.
    put_in_trash(node, "/due")
    node.command("trash", "keep", "1s")
    eventually(lambda: expect_equal("the trash", node.command("--json", "trash", "list"), ""))


def wrong_by(lab: Lab, seconds: int) -> None:
    clock = Clock(lab.folder / "clock")
    timing = QUICK | {"nightly": f"{NIGHT_SECONDS}s"}
    right = lab.node("right", timing=timing)
    wrong = lab.node("wrong", timing=timing, environment=clock.environment)
    # Shorter than any of the errors.
    right.command("trash", "keep", "7")
    put_in_trash(right, "/deleted-before")
    take_turns(lab, [right, wrong], "before")

    wrong.kill()
    clock.set_ahead(seconds)
    wrong.start()
    eventually(lambda: expect_skew(right, wrong, seconds))
    eventually(lambda: expect_skew(wrong, right, -seconds))
    put_in_trash(wrong, "/deleted-meanwhile")
    take_turns(lab, [right, wrong], "with the clock wrong")
    lead_for_some_nights(lab, wrong, right)

    clock.set_ahead(0)
    eventually(lambda: expect_skew(right, wrong, 0))
    eventually(lambda: expect_skew(wrong, right, 0))
    take_turns(lab, [wrong, right], "with the clock put right")
    lead_for_some_nights(lab, wrong, right)
    lead_for_some_nights(lab, right, wrong)
    expect_trash_lasts(right, ["/deleted-before", "/deleted-meanwhile"])


def at_1970(lab: Lab) -> None:
    """A node that starts in 1970 stays reachable, its skew is named, later edits win and the trash lasts."""
    wrong_by(lab, 60 - int(time.time()))


def two_weeks_back(lab: Lab) -> None:
    """The same two weeks back."""
    wrong_by(lab, -14 * DAY)


def a_year_ahead(lab: Lab) -> None:
    """The same a year ahead."""
    wrong_by(lab, 365 * DAY)
