"""A cluster with nothing to do must let its disks sleep."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..expect import eventually, expect, tree_of
from ..lab import QUICK, Lab
from ..node import Node

# At the lab's timings: 40 heartbeats, and 20 each of the lease renewals, plans and volume checks.
IDLE_SECONDS = 20

# Memory answers these, for the index and for the free space that heartbeats tell, so they wake no disk.
READS = ("pread64(", "fcntl(", "fstat(", "newfstatat(", "statfs(")


def trace(lab: Lab, nodes: Sequence[Node], during: Callable[[], None]) -> list[str]:
    """The calls that the nodes make on files and sockets, with the path of each descriptor."""
    output = lab.folder / "trace"
    command = [
        "strace",
        "--follow-forks",
        "--decode-fds=path",
        "--trace=%file,%desc,%net",
        f"--output={output}",
    ]
    command += [f"--attach={node.process.pid}" for node in nodes]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as strace:
        try:
            for _ in nodes:
                said = strace.stderr.readline() if strace.stderr else ""
                expect("attached" in said, f"strace could not attach: {said}")
            during()
        finally:
            strace.terminate()
            strace.communicate()
    return [line.split(maxsplit=1)[-1] for line in output.read_text().splitlines()]


def volume_calls(node: Node, calls: list[str]) -> list[str]:
    return [call for call in calls if str(node.volume) in call]


def state_writes(node: Node, calls: list[str]) -> list[str]:
    return [call for call in calls if str(node.data) in call and not call.startswith(READS)]


def bytes_written(node: Node) -> str:
    """As the kernel counts them, which takes in writes to mapped files."""
    counts = Path(f"/proc/{node.process.pid}/io").read_text().splitlines()
    return next(line for line in counts if line.startswith("write_bytes:"))


def expect_rest(lab: Lab, nodes: Sequence[Node], seconds: float) -> None:
    before = [bytes_written(node) for node in nodes]
    calls = trace(lab, nodes, lambda: time.sleep(seconds))
    expect(any("<socket:" in call for call in calls), "the trace shows no heartbeats")
    for node, written in zip(nodes, before, strict=True):
        found = volume_calls(node, calls) + state_writes(node, calls)
        expect(not found, f"{node.name} made {len(found)} calls on its disks:\n" + "\n".join(found[:10]))
        expect(bytes_written(node) == written, f"{node.name} went from {written} to {bytes_written(node)}")


def idle(lab: Lab) -> None:
    """Between scheduled passes, idle nodes touch no volume and write nothing to their data folders."""
    a, b = nodes = lab.node("a"), lab.node("b")
    files = {f"/folder/{number}": os.urandom(1000) for number in range(10)}

    def work() -> None:
        for path, content in files.items():
            a.drive.put(path, content)
        b.drive.put("/trashed", b"in the trash")
        b.drive.remove("/trashed")
        lab.expect_mirrored(tree_of(files))
        lab.converge()

    calls = trace(lab, nodes, work)
    for node in nodes:
        expect(
            volume_calls(node, calls) and state_writes(node, calls), f"the trace misses {node.name}'s work"
        )
    eventually(lambda: expect_rest(lab, nodes, 5))
    expect_rest(lab, nodes, IDLE_SECONDS)


def window(lab: Lab) -> None:
    """Rescans and scrubs that are due every second wait for the node's window, and run once it opens."""
    node = lab.node("a", timing=QUICK | {"rescan": "1s", "scrub": "4s", "scrub_pass": "1s"})
    lab.node("peer", gateway=True)
    node.drive.put("/photo", os.urandom(1000))

    def set_window(opens_in_hours: int) -> None:
        ends = (time.gmtime(time.time() + hours * 3600) for hours in (opens_in_hours, opens_in_hours + 2))
        node.command(
            "node", "set", node.name, "--window", "-".join(time.strftime("%H:%M", at) for at in ends)
        )

    def oldest_check() -> str:
        return str(node.drive.status()["volumes"][0]["oldest_check"])

    set_window(2)
    eventually(lambda: expect_rest(lab, [node], 3))
    before = oldest_check()
    expect_rest(lab, [node], 6)
    set_window(-1)
    eventually(lambda: expect(oldest_check() != before, "the scrub has not run in the window"))
