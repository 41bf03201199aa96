"""What can be read off the wire."""

import hashlib
import json
import socket
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .client import PASSWORD
from .expect import eventually, expect, expect_equal
from .network import CLIENT, SUBNET
from .node import Node

END = b"the end of the capture"


@dataclass
class Capture:
    packets: bytes = b""

    def expect_none_of(self, secrets: list[str]) -> None:
        expect_equal("secrets on the wire", [it for it in secrets if it.encode() in self.packets], [])


@contextmanager
def between_hosts(file: Path) -> Iterator[Capture]:
    """Records what crosses the switch, but for the scenario's own requests."""
    wanted = f"not host {CLIENT} or udp port 9"
    command = ["tcpdump", "-i", "switch", "-Z", "root", "-B", "65536", "-U", "-w", str(file), wanted]
    capture = Capture()
    with subprocess.Popen(command, stderr=subprocess.PIPE) as tcpdump:
        try:
            expect(tcpdump.stderr and b"listening" in tcpdump.stderr.readline(), "tcpdump did not start")
            yield capture
            with socket.socket(type=socket.SOCK_DGRAM) as marker:
                marker.sendto(END, (f"{SUBNET}.1", 9))
            eventually(lambda: expect(END in file.read_bytes(), "the capture has not caught up"))
        finally:
            tcpdump.terminate()
    capture.packets = file.read_bytes()


def use_passwords(origin: Node, member: Node) -> list[str]:
    """Has passwords made, judged and changed on a member, and gives everything that would betray one."""
    first, second = "the first password", "the second password"
    origin.drive.call("POST", "users", {"name": "ann", "password": first})
    ann = replace(member.drive, user="ann", password=first)
    app = eventually(lambda: ann.call("POST", "me/app-passwords", {"name": "laptop"}))["password"]
    ann.call("PUT", "me/password", {"current": first, "password": second})
    eventually(lambda: replace(origin.drive, user="ann", password=second).call("GET", "me"))
    expect(member.drive.system("identity/status")["lastForward"], "no login was forwarded")

    typed = [PASSWORD, first, second, app]
    records = json.loads((origin.data / "accounts.json").read_text())["shared"].values()
    values = [record["value"] for record in records if isinstance(record["value"], dict)]
    stored = [value[key] for value in values for key in ("hash", "salt", "blake3") if key in value]
    expect_equal("stored hashes and salts", len(stored), 5)
    hashed = [hashlib.sha512(text.encode()).hexdigest() for text in typed]
    return typed + hashed + stored + [b64encode(f"ann:{text}".encode()).decode() for text in typed]
