"""A node behind a proxy that ends TLS, and one with a certificate of its own."""

import json
import os
import subprocess
import time
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import quote

from .. import big
from ..capture import between_hosts, use_passwords
from ..client import PASSWORD
from ..disks import MIB
from ..expect import Failure, eventually, expect, expect_equal, tree_of
from ..lab import QUICK, Lab
from ..node import PORT, Node
from ..tls import WEBSOCKETS, Authority, Proxy

ROOMY = f"client_max_body_size 100m; {WEBSOCKETS}"
IDLE_CUT_SECONDS = 4


def behind_proxy(lab: Lab, directives: str, timing: Mapping[str, str] = QUICK) -> tuple[Proxy, Node, Node]:
    """The node `home` behind nginx, and `away`, which joins through that from behind NAT."""
    host, authority = lab.network.add_host("home"), Authority(lab.folder / "authority")
    proxy = Proxy(lab.folder / "nginx", lab.network.add_host("proxy"), f"{host.address}:{PORT}", authority)
    proxy.start(directives)
    trust = {"SSL_CERT_FILE": str(authority.certificate)}
    flags = [f"--url={proxy.url}", f"--trusted-proxy={proxy.host.address}"]
    home = lab.node("home", host=host, flags=flags, timing=timing, environment=trust)
    return proxy, home, lab.hidden_node("away", timing, trust)


def limits(lab: Lab) -> None:
    """Joining, the tunnel, a 1 GiB put and WebDAV work through a body cap, an idle cut and a cache."""
    cut = f"proxy_read_timeout {IDLE_CUT_SECONDS}s; proxy_send_timeout {IDLE_CUT_SECONDS}s;"
    # Heartbeats are rarer than the cut, so only its pings keep the tunnel open.
    rare = {"heartbeat": "15s", "online_window": "45s", "offline_window": "90s", "tunnel_ping": "1s"}
    proxy, home, away = behind_proxy(lab, ROOMY + cut, QUICK | rare)
    expect_equal("the route", home.route_to(away), "tunnel")
    expect_equal("problems", home.drive.problems() + away.drive.problems(), "")
    trials = proxy.requests("/cluster/acn/tunnel")
    time.sleep(IDLE_CUT_SECONDS * 2)

    film = lab.folder / "film"
    with film.open("wb") as file:
        file.writelines(big.pieces())
    put = [
        str(lab.covey),
        "--json",
        f"--server={proxy.url}",
        f"--data={lab.folder}/client",
        "put",
        str(film),
        "/",
    ]
    environment = os.environ | away.environment | {"COVEY_PASSWORD": PASSWORD}
    with subprocess.Popen(put, env=environment) as interrupted:
        eventually(lambda: expect(proxy.requests("PATCH") >= 4, "the upload has not got far"))
        interrupted.kill()
    resumed = subprocess.run(put, env=environment, capture_output=True, text=True)
    expect_equal(f"the second put ({resumed.stderr})", resumed.returncode, 0)
    expect(json.loads(resumed.stdout.splitlines()[0])["resumed"] >= 128 * MIB, resumed.stdout)
    film.unlink()

    name = "50%25 a+b #1 &?.jpg"
    picture = f"/webdav/cluster/{quote(name)}"
    moved = proxy.drive.status_of("MOVE", "/webdav/cluster/film", Destination=proxy.url + picture)
    expect_equal("MOVE", moved, 201)
    eventually(lambda: expect_equal("holders", away.drive.holders(f"/{name}"), ["away", "home"]))
    eventually(lambda: expect((lab.folder / "volume-away" / name).exists(), "the copy has not been renamed"))
    expect_equal("the copy", big.digest_of(lab.folder / "volume-away" / name), big.expected_digest())
    expect_equal("tunnels that were cut", proxy.requests("/cluster/acn/tunnel") - trials, 0)

    proxy.drive.put("/private.jpg", b"for admin alone")
    proxy.drive.call("POST", "users", {"name": "ann", "password": "her own password"})
    ann = replace(proxy.drive, user="ann", password="her own password")
    statuses = [it.status_of("GET", "/webdav/cluster/private.jpg") for it in (proxy.drive, proxy.drive, ann)]
    expect_equal("a cacheable picture, for admin twice and then for ann", statuses, [200, 200, 404])


def capture(lab: Lab) -> None:
    """A proxy that ends TLS sees files, but no password material, and cannot answer for its node."""
    with between_hosts(lab.folder / "packets") as seen:
        proxy, home, away = behind_proxy(lab, ROOMY)
        home.drive.put("/note", b"a telling content")
        lab.expect_mirrored(tree_of({"/note": b"a telling content"}))
        secrets = [*use_passwords(home, away), away.command("token").strip()]
    for visible in (b"a telling content", b"/cluster/acn/auth/verify", b"/cluster/acn/auth/directory"):
        expect(visible in seen.packets, f"the capture does not show {visible!r}, so it proves nothing")
    seen.expect_none_of(secrets)

    proxy.start(ROOMY + """location ~ /(ping|verify)$ { return 200 '"right"'; }""")
    try:
        raise AssertionError(f"a forged reply was taken, by the route {away.route_to(home)}")
    except Failure as failure:
        expect("was not signed by" in str(failure), str(failure))
    eventually(lambda: expect(away.drive.call("GET", "identity")["forwarding"], "the origin is out of touch"))
    expect_equal(
        "a wrong password", replace(away.drive, password="a guess").status_of("GET", "/api/v1/me"), 401
    )
    expect(proxy.requests("/auth/verify") > 1, "the proxy was not asked")


def doctor(lab: Lab) -> None:
    """The doctor names a proxy's small body cap, one that lets no WebSocket through, and one not trusted."""
    proxy, home, away = behind_proxy(lab, ROOMY)
    for directives, finding in [(WEBSOCKETS, "it is too large"), ("", "dropped the WebSocket upgrade")]:
        proxy.start(directives)
        for node in (home, away):
            found = node.drive.problems()
            expect(finding in found, f"{node.name} did not find {finding!r}, but: {found}")
    home.stop()
    home.flags = [flag for flag in home.flags if "trusted" not in flag]
    home.start()
    expect(f"a proxy at {proxy.host.address}" in home.drive.problems(), "the untrusted proxy went unnoticed")


def own_certificate(lab: Lab) -> None:
    """Clients get the user's certificate, and then its renewal, but never half of one."""
    old, new = Authority(lab.folder / "old"), Authority(lab.folder / "new")
    host, certificate, key = lab.network.add_host("a"), lab.folder / "cert.pem", lab.folder / "key.pem"
    old.issue(host.address, certificate, key)
    flags = [f"--cert={certificate}", f"--key={key}"]
    node = lab.node("a", host=host, flags=flags, timing=QUICK | {"certificate_check": "100ms"})
    lab.node("b")
    replace(node.drive, authority=old.certificate).status()

    renewed = lab.folder / "renewed.pem"
    new.issue(host.address, renewed, key)
    eventually(lambda: expect("keeping the old certificate" in node.log.read_text(), "nothing is logged"))
    replace(node.drive, authority=old.certificate).status()
    certificate.write_bytes(b"\xef\xbb\xbf" + renewed.read_bytes().replace(b"\n", b"\r\n"))
    eventually(replace(node.drive, authority=new.certificate).status)
    lab.converge()
