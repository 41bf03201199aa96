"""The local network."""

import json
import socket
from contextlib import ExitStack

from ..expect import PATIENCE_SECONDS, eventually, expect_equal
from ..lab import Lab
from ..network import Host
from ..system import run


class WholeHost(Host):
    """Has its own /sys too, where a node finds its network cards."""

    def enter(self) -> list[str]:
        return ["ip", "netns", "exec", self.name]


def neighbours(lab: Lab) -> None:
    """Nodes find each other by mDNS, remember one that has gone, and send it a wake-up packet."""
    hosts = [WholeHost(name, lab.network.add_host(name).address) for name in ("a", "silent", "b")]
    flags = {"silent": ["--allow-mdns=false"]}
    a, silent, b = (lab.node(it.name, gateway=True, host=it, flags=flags.get(it.name, [])) for it in hosts)
    mac = json.loads(run(*b.host.enter(), "ip", "-json", "link", "show", "eth0"))[0]["address"]

    def nearby() -> list[tuple[str, list[str], list[str]]]:
        found = a.drive.system("scan")["NearbyHosts"] or []
        return [(host["HostName"], host["IPv4"], host["MacAddr"]) for host in found]

    eventually(lambda: expect_equal("a's neighbours", nearby(), [("b", [b.host.address], [mac])]))
    expect_equal("a itself", a.drive.system("scan")["ThisHost"]["IPv4"], [a.host.address])
    expect_equal("a scan without mDNS", silent.drive.status_of("GET", "/system/cluster/scan"), 404)

    b.stop()
    eventually(lambda: expect_equal("a's neighbours", nearby(), []))
    a.stop()
    a.start()
    expect_equal(
        "the record", [(it["Name"], it["MacAddr"]) for it in a.drive.system("record")], [("b", [mac])]
    )

    with ExitStack() as sockets:
        listeners = [sockets.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2)]
        for listener, port in zip(listeners, (7, 9), strict=True):
            listener.settimeout(PATIENCE_SECONDS)
            listener.bind(("255.255.255.255", port))
        a.command("wake", "b")
        expect_equal("wol", a.drive.system(f"wol?mac={mac}"), "OK")
        magic = b"\xff" * 6 + bytes.fromhex(mac.replace(":", "")) * 16
        expect_equal("the packets", [listener.recv(200) for listener in listeners * 2], [magic] * 4)
