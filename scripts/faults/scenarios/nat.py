"""Nodes that accept no connection, and slow lines."""

import os
from concurrent.futures import ThreadPoolExecutor

from .. import big
from ..capture import between_hosts, use_passwords
from ..disks import MIB
from ..expect import digest, eventually, expect, expect_equal, tree_of
from ..lab import QUICK, Lab


def relay(lab: Lab) -> None:
    """Two nodes behind NAT copy 1 GiB through a third, and carry on through a fourth when that is killed."""
    first, second = lab.node("first", gateway=True), lab.node("second", gateway=True)
    c, d = lab.hidden_node("c"), lab.hidden_node("d")
    for node in (c, d):
        node.command("node", "tunnel-via", first.name)
    eventually(lambda: expect_equal("routes", {c.route_to(d), d.route_to(c)}, {"relay via first"}))

    # So that the kill comes in the middle, however fast the machine is.
    c.command("node", "set", d.name, "--bandwidth", "100M")
    c.drive.put_stream("/film", big.pieces(), big.SIZE)
    eventually(lambda: expect(d.host.received_bytes() > big.SIZE // 3, "a third has not yet arrived"))
    first.kill()
    at_the_kill = d.host.received_bytes()
    expect(at_the_kill < big.SIZE * 0.9, "the copy was all but done before the kill")

    eventually(lambda: expect_equal("the route", d.route_to(c), "relay via second"))
    eventually(lambda: expect_equal("holders", second.drive.holders("/film"), ["c", "d"]))
    expect_equal("d's copy", big.digest_of(lab.folder / "volume-d/film"), big.expected_digest())
    received = d.host.received_bytes()
    print(f"{at_the_kill // MIB} MiB had arrived at the kill, and {received // MIB} MiB in all")
    expect(received < big.SIZE * 1.1, "the copy began again")


def slow_uplink(lab: Lab) -> None:
    """Calls pass through a tunnel that bulk reads keep full."""
    hub = lab.node("hub", gateway=True, timing=QUICK | {"request_timeout": "60s"})
    guest = lab.hidden_node("guest")
    film = os.urandom(5 * MIB)
    guest.drive.put("/film", film)
    lab.converge()
    # At this rate the chunks in flight take 16 s, and a probe gives up after 4.
    guest.host.limit_uplink(megabits=8)
    with ThreadPoolExecutor() as pool:
        reads, probes = [pool.submit(hub.drive.digest, "/film") for _ in range(4)], 0
        while not all(read.done() for read in reads):
            expect_equal("the route", hub.route_to(guest), "tunnel")
            probes += 1
        expect_equal("what was read", {read.result() for read in reads}, {digest(film)})
    print(f"{probes} probes got through meanwhile")


def capture(lab: Lab) -> None:
    """Nothing of a file or a password can be read off the wire, on any of the three routes."""
    name, text = "a-telling-name", "a telling content"
    files = {f"/{name}-{number}": text.encode() * 100_000 for number in range(3)}
    with between_hosts(lab.folder / "packets") as seen:
        nodes = [lab.node("a"), lab.hidden_node("b"), lab.hidden_node("c")]
        nodes[0].command("policy", "set", "/", "--copies=3")
        for node, (path, content) in zip(nodes, files.items(), strict=True):
            node.drive.put(path, content)
        lab.expect_mirrored(tree_of(files))
        secrets = use_passwords(nodes[0], nodes[1])
    expect(len(seen.packets) > 6 * len(text) * 100_000, "the capture lacks the copies")
    seen.expect_none_of([name, text, "/cluster/acn/", *secrets])


def slow_copy(lab: Lab) -> None:
    """A copy gets through a line on which its chunks in flight take longer than a request may."""
    impatient = QUICK | {"request_timeout": "2s"}
    a, _ = lab.node("a", timing=impatient), lab.node("b", timing=impatient)
    a.host.limit_uplink(megabits=4)
    film = os.urandom(5 * MIB)
    a.drive.put("/film", film)
    lab.expect_mirrored(tree_of({"/film": film}))
